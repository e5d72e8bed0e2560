//! Splits what `kubectl apply -f` takes into single objects, each with its place.

use std::{fmt, path::Path};

use serde_json::Value;

use super::{json::documents_of_json_or_yaml, read::weight_of};
use crate::{
    error::{Error, Result},
    input::type_of,
};

/// Roughly how much memory the texts and objects of one [`Manifests`] may take.
const MAX_WEIGHT: usize = 256 << 20;

/// One object. It has a type and a name, or the prefix of a name.
#[derive(Debug)]
pub(crate) struct Manifest {
    pub object: Value,
    pub origin: Origin,
}

/// Where an object was written, such as `a.yaml:7: document 2: item 3`. A lone table has no place.
#[derive(Clone, Debug, Default)]
pub(crate) struct Origin(Option<String>);

impl Origin {
    fn document(file: &str, line: usize, number: usize) -> Self {
        Self(Some(format!("{file}:{line}: document {number}")))
    }

    fn then(&self, step: impl fmt::Display) -> Self {
        match &self.0 {
            Some(place) => Self(Some(format!("{place}: {step}"))),
            None => Self(Some(step.to_string())),
        }
    }

    /// Puts the place before the error's message.
    pub fn mark(&self, error: Error) -> Error {
        match &self.0 {
            Some(place) => error.at(place),
            None => error,
        }
    }
}

/// The objects of any number of files and tables, in their order.
#[derive(Default)]
pub(crate) struct Manifests {
    found: Vec<Manifest>,
    weight: usize,
}

impl Manifests {
    pub fn add_file(&mut self, file: &str, text: &str) -> Result<()> {
        self.add_weight(text.len()).map_err(|error| error.at(file))?;

        let documents = documents_of_json_or_yaml(&with_plain_separators(text))
            .map_err(|error| Origin::document(file, error.line, error.document).mark(Error::input(error.message)))?;

        for (index, document) in documents.into_iter().enumerate() {
            let origin = Origin::document(file, document.line, index + 1);
            if is_kustomization(file, &document.value) {
                let error = Error::input("a kustomization is not an object");
                return Err(origin.mark(error.hint("save what `kubectl kustomize` prints, and apply that file")));
            }
            self.add(document.value, origin)?;
        }
        Ok(())
    }

    pub fn add_table(&mut self, table: Value) -> Result<()> {
        self.add(table, Origin::default())
    }

    pub fn into_vec(self) -> Vec<Manifest> {
        self.found
    }

    /// Adds an object, or the objects in an array or a list.
    fn add(&mut self, value: Value, origin: Origin) -> Result<()> {
        if let Value::Array(items) = value {
            return self.add_items(items, &Value::Null, &origin);
        }
        if is_list(&value) {
            return self.add_list(value, &origin);
        }

        check_identity(&value).map_err(|error| origin.mark(error))?;
        self.add_weight(weight_of(&value)).map_err(|error| origin.mark(error))?;
        self.found.push(Manifest { object: value, origin });
        Ok(())
    }

    fn add_list(&mut self, mut list: Value, origin: &Origin) -> Result<()> {
        match list["items"].take() {
            Value::Array(items) => self.add_items(items, &list, origin),
            Value::Null => Ok(()),
            // This is how Lua's `{}` arrives.
            Value::Object(map) if map.is_empty() => Ok(()),
            other => Err(origin.mark(Error::input(format!("items must be a list, not {}", type_of(&other))))),
        }
    }

    fn add_items(&mut self, items: Vec<Value>, list: &Value, origin: &Origin) -> Result<()> {
        for (index, mut item) in items.into_iter().enumerate() {
            take_type_from_list(&mut item, list);
            self.add(item, origin.then(format_args!("item {}", index + 1)))?;
        }
        Ok(())
    }

    fn add_weight(&mut self, weight: usize) -> Result<()> {
        self.weight += weight;
        if self.weight > MAX_WEIGHT {
            return Err(Error::input("the objects of one call take more memory than the limit of 256 MiB"));
        }
        Ok(())
    }
}

/// kubectl cuts a file at each `---` and reads the parts alone, so it takes two things there that YAML does not.
fn with_plain_separators(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    let mut follows_separator = false;

    for mut line in text.split_inclusive('\n') {
        // Files that were joined keep their byte-order marks.
        if follows_separator {
            line = line.trim_start_matches('\u{FEFF}');
        }
        follows_separator = line.starts_with("---");

        match line.strip_prefix("---#") {
            Some(comment) => plain.extend(["--- #", comment]),
            None => plain.push_str(line),
        }
    }
    plain
}

/// To kubectl, anything with `items` is a list. Here a named object may have a field of that name too.
fn is_list(value: &Value) -> bool {
    if value["kind"] == "List" {
        return true;
    }
    let Some(items) = value.get("items") else { return false };

    let has_kind_of_list = value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    let holds_objects = items.as_array().is_some_and(|items| items.iter().any(is_named));
    !is_named(value) || (has_kind_of_list && holds_objects)
}

/// A server leaves the type out of the items of a list such as a `PodList`.
fn take_type_from_list(item: &mut Value, list: &Value) {
    let Some(list_kind) = list["kind"].as_str() else { return };

    let lacks_type = is_blank(&item["kind"]) && is_blank(&item["apiVersion"]);
    if item.is_object() && lacks_type {
        item["kind"] = list_kind.strip_suffix("List").unwrap_or(list_kind).into();
        item["apiVersion"] = list["apiVersion"].clone();
    }
}

/// A kustomization may leave out its type, and other programs have real objects of its kind.
fn is_kustomization(file: &str, document: &Value) -> bool {
    match document["apiVersion"].as_str() {
        Some(api_version) => api_version.starts_with("kustomize.config.k8s.io/"),
        None => Path::new(file).file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("kustomization")),
    }
}

/// Checks the fields that say which object this is.
fn check_identity(object: &Value) -> Result<()> {
    if !object.is_object() {
        return Err(Error::input(format!("an object to apply must be a map, not {}", type_of(object))));
    }

    for field in ["apiVersion", "kind", "metadata.name", "metadata.generateName", "metadata.namespace"] {
        let value = field.split('.').fold(object, |parent, key| &parent[key]);
        if !value.is_string() && !value.is_null() {
            return Err(Error::input(format!("{field} must be a string, not {}", type_of(value))));
        }
    }

    for field in ["apiVersion", "kind"] {
        if is_blank(&object[field]) {
            return Err(Error::input(format!("an object to apply needs {field}")));
        }
    }
    if !is_named(object) {
        return Err(Error::input("an object to apply needs metadata.name or metadata.generateName"));
    }
    Ok(())
}

fn is_named(object: &Value) -> bool {
    !is_blank(&object["metadata"]["name"]) || !is_blank(&object["metadata"]["generateName"])
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || value == ""
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const A: &str = "{apiVersion: v1, kind: Secret, metadata: {name: a}}";

    fn split(file: &str, text: &str) -> Result<Vec<Value>> {
        let mut manifests = Manifests::default();
        manifests.add_file(file, text)?;
        Ok(manifests.into_vec().into_iter().map(|manifest| manifest.object).collect())
    }

    fn refusal(text: &str) -> String {
        split("a.yaml", text).unwrap_err().to_string()
    }

    #[test]
    fn every_form_of_list_gives_its_items() {
        let lists = [
            format!("[{A}]"),
            format!("kind: List\nitems: [{A}]"),
            format!("kind: List\nitems: [{{kind: List, items: [{A}]}}, {{kind: PodList, items: []}}]"),
            format!("apiVersion: v1\nkind: PodList\nitems: [{A}]"),
            format!("apiVersion: v1\nkind: SecretList\nmetadata: {{name: all}}\nitems: [{A}]"),
            "apiVersion: v1\nkind: SecretList\nitems: [{metadata: {name: a}}]".to_owned(),
            format!("---\n# none\n---\nkind: PodList\nitems: null\n---\n{A}\n---\n"),
        ];
        for list in lists {
            let expected = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}});
            assert_eq!(split("a.yaml", &list).unwrap(), [expected], "{list}");
        }
    }

    #[test]
    fn a_comment_or_a_byte_order_mark_may_touch_a_separator() {
        assert_eq!(split("a.yaml", &format!("---#one\n{A}\n---\n\u{FEFF}{A}")).unwrap().len(), 2);
    }

    #[test]
    fn a_named_object_may_look_like_a_list() {
        let object = json!({"apiVersion": "a.io/v1", "kind": "AllowList", "metadata": {"name": "a"}, "items": ["x"]});
        assert_eq!(split("a.json", &object.to_string()).unwrap(), [object]);
    }

    #[test]
    fn an_error_names_the_file_the_document_and_the_item() {
        let cases = [
            ("a: b: c", "a.yaml:3: document 2: "),
            ("words", "a.yaml:3: document 2: an object to apply must be a map, not a string"),
            ("kind: Pod", "a.yaml:3: document 2: an object to apply needs apiVersion"),
            ("{apiVersion: v1, kind: Pod}", "a.yaml:3: document 2: an object to apply needs metadata.name or"),
            ("metadata: {namespace: 7}", "a.yaml:3: document 2: metadata.namespace must be a string, not a number"),
            ("{kind: List, items: 1}", "a.yaml:3: document 2: items must be a list, not a number"),
            (&format!("{{kind: List, items: [{A}, null]}}"), "a.yaml:3: document 2: item 2: an object to apply must"),
        ];
        for (second, start) in cases {
            let message = refusal(&format!("{A}\n---\n{second}"));
            assert!(message.starts_with(start), "{message}");
        }
    }

    #[test]
    fn a_kustomization_is_refused_with_a_way_out() {
        let typed = "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization";
        for (file, text) in [("a.yaml", typed), ("base/kustomization.yml", "resources: [a.yaml]")] {
            assert!(split(file, text).unwrap_err().to_string().contains("kubectl kustomize"), "{file}");
        }
    }

    #[test]
    fn an_object_may_have_the_kind_of_a_kustomization() {
        let text = "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: a}}";
        assert_eq!(split("kustomization.yaml", text).unwrap().len(), 1);
    }

    #[test]
    fn the_type_that_items_inherit_counts_towards_the_limit() {
        let items = vec![json!({"metadata": {"name": "a"}}); 300];
        let list = json!({"apiVersion": "v".repeat(1 << 20), "kind": "PodList", "items": items});
        assert!(Manifests::default().add_table(list).unwrap_err().to_string().contains("limit of 256 MiB"));
    }
}
