//! Reads, changes and checks the fields of a rendered object, whose shape is up to its template.

use serde_json::{Map, Value};

use crate::{
    error::{Error, Result},
    input::{MAX_DEPTH, excerpt, type_of},
    names,
};

/// A Kubernetes object, or a map inside one.
pub(super) type Object = Map<String, Value>;

/// The map at `key`, which is made if it is missing or null.
pub(super) fn map_at<'a>(parent: &'a mut Object, key: &str) -> Result<&'a mut Object> {
    let value = parent.entry(key).or_insert(Value::Null);
    if value.is_null() {
        *value = Object::new().into();
    }

    let found = type_of(value);
    value.as_object_mut().ok_or_else(|| Error::input(format!("{key} must be a map, not {found}")))
}

pub(super) fn set_label(object: &mut Object, key: &str, value: &str) -> Result<()> {
    let metadata = map_at(object, "metadata")?;
    map_at(metadata, "labels")?.insert(key.into(), value.into());
    Ok(())
}

pub(super) fn set_annotation(object: &mut Object, key: &str, value: &str) -> Result<()> {
    let metadata = map_at(object, "metadata")?;
    map_at(metadata, "annotations")?.insert(key.into(), value.into());
    Ok(())
}

pub(super) fn has_type(object: &Object, api_version: &str, kind: &str) -> bool {
    let has = |field: &str, expected: &str| object.get(field).is_some_and(|found| found == expected);
    has("kind", kind) && has("apiVersion", api_version)
}

/// The object's namespace, which is empty if it has none.
pub(super) fn namespace_of(object: &Object) -> &str {
    let Some(metadata) = object.get("metadata") else { return "" };
    metadata["namespace"].as_str().unwrap_or_default()
}

/// Fails if the object, counted as a level itself, nests `MAX_DEPTH` levels or more.
pub(super) fn check_depth(object: &Object) -> Result<()> {
    if object.values().any(|value| nests_deeper(value, MAX_DEPTH - 2)) {
        return Err(Error::input(format!("the object nests as deep as the limit of {MAX_DEPTH}")));
    }
    Ok(())
}

fn nests_deeper(value: &Value, depth: usize) -> bool {
    match value {
        Value::Array(items) => depth == 0 || items.iter().any(|item| nests_deeper(item, depth - 1)),
        Value::Object(map) => depth == 0 || map.values().any(|entry| nests_deeper(entry, depth - 1)),
        _ => false,
    }
}

/// Fails on an invalid label, or on an annotation that is not a string.
pub(super) fn check_metadata(metadata: &Object) -> Result<()> {
    let entries_of = |field: &str| metadata.get(field).and_then(Value::as_object).into_iter().flatten();

    for (key, value) in entries_of("labels") {
        check_label(key, value)?;
    }
    for (key, value) in entries_of("annotations") {
        check_is_string("annotation", key, value)?;
    }
    Ok(())
}

fn check_label(key: &str, value: &Value) -> Result<()> {
    if !names::is_qualified_name(key) {
        return Err(Error::input(format!("label {key:?} is not a valid name")));
    }

    if let Value::String(text) = value
        && !names::is_label_value(text)
    {
        let shown = excerpt(text, 80);
        let message = format!("label {key:?} is {shown:?}, but may have only up to 63 letters, digits and inner - _ .");
        return Err(Error::input(message));
    }

    check_is_string("label", key, value)
}

fn check_is_string(what: &str, key: &str, value: &Value) -> Result<()> {
    if value.is_string() || value.is_null() {
        return Ok(());
    }

    let found = type_of(value);
    let shown = excerpt(&value.to_string(), 40);
    Err(Error::input(format!("{what} {key:?} must be a string, not {found}: put {shown} in quotes")))
}
