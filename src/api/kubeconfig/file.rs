//! Reading one kubeconfig file into its named entries.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

use serde_json::{Value, json};

use super::{entry, shape};
use crate::{
    error::{Error, Result},
    input::{text, yaml},
};

/// The fields of clusters and users that name a file.
const FILE_FIELDS: [&str; 4] = ["certificate-authority", "client-certificate", "client-key", "tokenFile"];

/// The clusters, users or contexts, by name. Each is a map whose fields have the right types and are not empty.
pub(super) type Entries = BTreeMap<String, Value>;

/// The content of one file or of several. Every path in it is absolute.
#[derive(Clone, Default)]
pub(super) struct Kubeconfig {
    /// It is empty if none is set.
    pub current_context: String,
    pub clusters: Entries,
    pub users: Entries,
    pub contexts: Entries,
}

impl Kubeconfig {
    pub fn read(path: &Path) -> Result<Self> {
        let source = text::read(path).map_err(|error| error.at("kubeconfig"))?;

        let in_file = |error: Error| error.at(format!("kubeconfig {}", path.display()));
        let mut kubeconfig = Self::parse(&source).map_err(in_file)?;
        kubeconfig.make_paths_absolute(path).map_err(in_file)?;
        Ok(kubeconfig)
    }

    fn parse(source: &str) -> Result<Self> {
        // The parser's own message may quote the text.
        let documents = yaml::documents(first_document(source))
            .map_err(|error| Error::input(format!("line {} is not valid in a kubeconfig", error.line)))?;
        let mut root = documents.into_iter().next().map(|document| document.value).unwrap_or_default();
        shape::normalize(&mut root)?;

        for (field, expected) in [("kind", "Config"), ("apiVersion", "v1")] {
            if root.get(field).is_some_and(|found| found != expected) {
                return Err(Error::input(format!("it is not a kubeconfig, since its {field} is not {expected}")));
            }
        }

        Ok(Self {
            current_context: root["current-context"].as_str().unwrap_or_default().to_owned(),
            clusters: by_name(&root["clusters"], "cluster")?,
            users: by_name(&root["users"], "user")?,
            contexts: by_name(&root["contexts"], "context")?,
        })
    }

    /// A relative path starts at the folder of the file that holds it.
    fn make_paths_absolute(&mut self, file: &Path) -> Result<()> {
        let file = std::path::absolute(file).map_err(|error| Error::input("cannot find its folder").because(error))?;
        let folder = file.parent().unwrap_or(&file);

        for fields in self.clusters.values_mut().chain(self.users.values_mut()) {
            for name in FILE_FIELDS {
                if let Some(Value::String(path)) = fields.get_mut(name) {
                    make_absolute(path, folder)?;
                }
            }

            // A command without a slash is looked up on `PATH`.
            if let Some(Value::String(command)) = fields.pointer_mut("/exec/command")
                && command.contains('/')
            {
                make_absolute(command, folder)?;
            }
        }
        Ok(())
    }

    /// The form that a file has.
    pub fn to_json(&self) -> Value {
        let as_list = |entries: &Entries, kind: &str| -> Value {
            entries.iter().map(|(name, fields)| json!({"name": name, kind: fields})).collect()
        };

        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": self.current_context,
            "clusters": as_list(&self.clusters, "cluster"),
            "users": as_list(&self.users, "user"),
            "contexts": as_list(&self.contexts, "context"),
        })
    }
}

/// The text of the first YAML document, which may be empty. kubectl does not look at the others.
fn first_document(source: &str) -> &str {
    let mut has_started = false;
    let mut length = 0;

    for line in source.split_inclusive('\n') {
        let first_word = line.split([' ', '\t', '\n']).next();
        if has_started && matches!(first_word, Some("---" | "...")) {
            break;
        }

        let is_preamble = line.trim().is_empty() || line.trim_start().starts_with('#') || line.starts_with('%');
        has_started |= !is_preamble;
        length += line.len();
    }
    &source[..length]
}

/// `kind` is the field that holds each entry of the list, such as `user`.
fn by_name(list: &Value, kind: &str) -> Result<Entries> {
    let mut entries = Entries::new();
    for item in list.as_array().into_iter().flatten() {
        let name = item["name"].as_str().unwrap_or_default();
        if entries.contains_key(name) {
            return Err(Error::input(format!("{} is there twice", entry(kind, name))));
        }

        let fields = item.get(kind).cloned().unwrap_or_else(|| json!({}));
        entries.insert(name.to_owned(), fields);
    }
    Ok(entries)
}

/// As in Go, `..` removes the name before it, even if that is the name of a link.
fn make_absolute(path: &mut String, folder: &Path) -> Result<()> {
    if Path::new(path).is_absolute() {
        return Ok(());
    }

    let mut absolute = PathBuf::new();
    for component in folder.join(&path).components() {
        if component == Component::ParentDir {
            absolute.pop();
        } else {
            absolute.push(component);
        }
    }

    let Some(text) = absolute.to_str() else {
        return Err(Error::input("it has a relative path, and the name of its folder is not UTF-8"));
    };
    *path = text.to_owned();
    Ok(())
}
