//! `apply`, `find` and `needs`: what a scenario takes from its surroundings.

use std::{path::Path, rc::Rc};

use mlua::{Lua, Value};
use serde_json::json;

use super::{
    Session,
    binding::Values,
    group::Group,
    json,
    value::{self, Fields},
};
use crate::{
    error::{Error, Result},
    input::{
        folder,
        yaml::{Manifest, Manifests},
    },
    load::{KnownKind, Search},
    names::{is_label_value, is_qualified_name},
    template::GroupName,
};

/// A real program that a scenario may need.
#[derive(Clone, Copy)]
struct Program {
    name: &'static str,
    is_running: bool,
}

impl Session {
    pub(super) async fn apply(self: Rc<Self>, _: Lua, given: Values) -> Result<Group> {
        let [source] = given.at_most("apply")?;
        let manifests = self.manifests(&source)?;
        if manifests.is_empty() {
            return Err(Error::input("there is nothing to apply"));
        }

        let load = self.load().await?;
        let objects: Vec<_> = manifests.iter().map(|manifest| &manifest.object).collect();
        self.note_call(&json!(["apply", objects]));

        let targets = load.applier.apply_manifests(manifests, self.setup.surroundings, self.scope()).await?;
        Ok(Group::selection(load, targets))
    }

    /// Reads the argument of `apply`, which is a table or a path.
    fn manifests(&self, source: &Value) -> Result<Vec<Manifest>> {
        let mut manifests = Manifests::default();
        if source.is_table() {
            manifests.add_table(json::from_lua("the object", source)?)?;
            return Ok(manifests.into_vec());
        }

        let path = value::text("what apply takes, unless it is a table,", source)?;
        for file in self.files_at(&path)? {
            manifests.add_file(&file, &self.read_file(&file)?)?;
        }
        Ok(manifests.into_vec())
    }

    /// The files to apply for a path that names a file or a folder.
    fn files_at(&self, path: &str) -> Result<Vec<String>> {
        let located = self.setup.scenario.locate(path);
        if !located.is_dir() {
            return Ok(vec![path.to_owned()]);
        }

        let listing = folder::list(&located)?;
        if let Some(warning) = listing.warning() {
            self.setup.context.audit.warn(format!("{path}: {warning}"));
        }
        if listing.manifests.is_empty() {
            return Err(Error::input(format!("{path} holds no file that ends in .json, .yaml or .yml")));
        }
        Ok(listing.manifests.iter().map(|name| Path::new(path).join(name).display().to_string()).collect())
    }

    pub(super) async fn find(self: Rc<Self>, _: Lua, given: Values) -> Result<Group> {
        let [kind, which] = given.at_most("find")?;
        let kind_name = value::text("a kind", &kind)?;
        let search = search(&which)?;

        let known = self.known_kind(&kind_name)?;

        let load = self.load().await?;
        let selectors =
            if search.fields.is_empty() { json!(search.labels) } else { json!([search.labels, search.fields]) };
        self.note_call(&json!(["find", kind_name, search.namespace, search.name, selectors]));
        let found = load.finder.find(&kind_name, known, search).await?;
        Ok(Group::selection(load, vec![found]))
    }

    /// A kind that the catalog lacks may still be a resource that the cluster serves.
    pub(super) fn known_kind(&self, name: &str) -> Result<Option<KnownKind>> {
        let Some(kind) = self.catalog.borrow().get(name).cloned() else { return Ok(None) };
        Ok(Some(KnownKind { parameters: kind.parameters(&[])?, kind }))
    }

    /// Fails unless the cluster runs each named program. A cluster that someone else runs is taken to have them all.
    pub(super) fn needs(&self, _: &Lua, given: Values) -> Result<()> {
        let surroundings = self.setup.surroundings;
        let programs = [
            Program { name: "scheduler", is_running: surroundings.has_scheduler },
            Program { name: "controllers", is_running: surroundings.has_controllers },
        ];
        let choices = programs.map(|program| (program.name, program));

        let needed = given.all().iter().map(|name| value::choice("program", name, &choices));
        let needed: Vec<Program> = needed.collect::<Result<_>>()?;
        if needed.iter().all(|program| program.is_running) {
            return Ok(());
        }

        let names: Vec<&str> = needed.iter().map(|program| program.name).collect();
        let error = Error::input(format!("this scenario needs the real {}", names.join(" and ")));
        Err(error.hint(format!("add --with {}, or use --cluster local", names.join(","))))
    }
}

/// Reads the second argument of `find`, which is a name or a table of filters.
fn search(which: &Value) -> Result<Search> {
    if !which.is_table() {
        let text = value::text("what to find", which)?;
        let GroupName { name, namespace, .. } = GroupName::parse(&text);
        return Ok(Search { namespace, name: Some(name), labels: String::new(), fields: String::new() });
    }

    filters(&Fields::of("a search", which, &["labels", "fields", "namespace"])?)
}

/// Reads the fields `namespace`, `labels` and `fields`.
pub(super) fn filters(fields: &Fields) -> Result<Search> {
    let namespace = fields.optional("namespace", value::text)?;
    let labels = fields.optional("labels", selector)?.unwrap_or_default();
    let fields = fields.optional("fields", field_selector)?.unwrap_or_default();
    Ok(Search { namespace, name: None, labels, fields })
}

/// Reads a label selector, which is given as its text or as a table of labels.
pub(super) fn selector(what: &str, given: &Value) -> Result<String> {
    let labels = match json::from_lua(what, given)? {
        serde_json::Value::String(selector) => return Ok(selector),
        serde_json::Value::Object(labels) => labels,
        _ => return Err(value::wrong(what, "a table of labels or a selector", given)),
    };

    let mut requirements = Vec::new();
    for (key, label) in &labels {
        match label.as_str() {
            Some(text) if is_qualified_name(key) && is_label_value(text) => requirements.push(format!("{key}={text}")),
            _ => return Err(Error::input(format!("{key} = {label} is not a label"))),
        }
    }
    Ok(requirements.join(","))
}

/// Reads a field selector, which is given as its text or as a table from paths to values.
pub(super) fn field_selector(what: &str, given: &Value) -> Result<String> {
    let fields = match json::from_lua(what, given)? {
        serde_json::Value::String(selector) => return Ok(selector),
        serde_json::Value::Object(fields) => fields,
        _ => return Err(value::wrong(what, "a table of fields or a selector", given)),
    };

    let mut requirements = Vec::new();
    for (path, wanted) in &fields {
        let text = match wanted {
            serde_json::Value::String(text) => text.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\="),
            serde_json::Value::Bool(_) | serde_json::Value::Number(_) => wanted.to_string(),
            _ => {
                return Err(Error::input(format!("the field {path} needs one value"))
                    .hint(r#"write { ["status.phase"] = "Pending" }"#));
            }
        };
        requirements.push(format!("{path}={text}"));
    }
    Ok(requirements.join(","))
}
