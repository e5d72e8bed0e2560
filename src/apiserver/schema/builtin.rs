//! The schemas of built-in types: what `tools/record-schemas` recorded, and what OpenAPI does not say.
//!
//! `defaults.json` has the defaults that are constants. Those that depend on other fields are with each kind's rules.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use super::Schema;
use crate::apiserver::json::{Lenient, Value, json};

static SCHEMAS: LazyLock<HashMap<String, Arc<Schema>>> = LazyLock::new(|| {
    let mut sources = read_recorded();
    let defaults: Value = serde_json::from_str(include_str!("defaults.json")).expect("defaults.json is JSON");
    for (name, source) in sources.as_object_mut().into_iter().flatten() {
        annotate(source, &defaults[name]);
    }

    let mut schemas = HashMap::new();
    for (name, _) in sources.entries() {
        resolve(name, &sources, &mut schemas);
    }
    schemas
});

fn read_recorded() -> Value {
    serde_json::from_str(include_str!("builtin.json")).expect("builtin.json is JSON")
}

/// A built-in type's OpenAPI schema as it was recorded. Its references have short names.
pub(in crate::apiserver) fn recorded(name: &str) -> &'static Value {
    static RECORDED: LazyLock<Value> = LazyLock::new(read_recorded);
    &RECORDED[name]
}

/// Adds to the fields of a recorded type their defaults, and how Go encodes them.
fn annotate(source: &mut Value, defaults: &Value) {
    let required = source["required"].clone();
    let Some(fields) = source.get_mut("properties").and_then(Value::as_object_mut) else { return };

    for (name, field) in fields {
        // OpenAPI gives a zero default to each field that lacks Go's `omitempty`, and `{}` to each plain struct.
        let is_required = required.items().iter().any(|it| it == name.as_str());
        let has_zero_default = [json!(0), json!(""), json!(false)].contains(&field["default"]);
        let is_struct = field["default"] == json!({});
        field.set("always-written", is_required || has_zero_default || is_struct);

        // Only behind a pointer can Go tell a zero from an absent value. Any other zero gives way to the default.
        let is_pointer = field["x-go-pointer"] == true;
        let has_default = defaults.get(name).is_some();
        field.set("omits-zero", !is_pointer && (has_default || !(is_required || has_zero_default)));

        if let Some(default) = defaults.get(name) {
            field.set("default", default.clone());
        }
    }
}

/// Parses a type, and the types that it refers to, once each.
fn resolve(name: &str, sources: &Value, schemas: &mut HashMap<String, Arc<Schema>>) -> Schema {
    if !schemas.contains_key(name) {
        let schema = Schema::parse(&sources[name], &mut |other| resolve(other, sources, schemas));
        schemas.insert(name.to_owned(), Arc::new(schema));
    }
    Schema::clone(&schemas[name])
}

/// The schema of a built-in type, by the short name of its Go type, such as `apps.v1.Deployment`.
pub(in crate::apiserver) fn builtin(name: &str) -> Arc<Schema> {
    SCHEMAS.get(name).unwrap_or_else(|| panic!("builtin.json has no {name}")).clone()
}

/// The short name of a built-in kind's Go type. Its package is named after the first word of the group.
pub(in crate::apiserver) fn type_name(api_version: &str, kind: &str) -> String {
    let (group, version) = api_version.split_once('/').unwrap_or(("core", api_version));
    let package = group.split('.').next().unwrap_or_default();
    format!("{package}.{version}.{kind}")
}
