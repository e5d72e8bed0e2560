//! Makes the most of an object that does not have the form which its kind should have.

use std::collections::BTreeMap;

use serde_json::{Value, value::RawValue};

use super::fields::Metadata;

type Fields<'a> = BTreeMap<String, &'a RawValue>;

/// The object without its nulls. Go writes null for an empty list or map, and reads it as if it were left out.
pub(super) fn without_nulls(json: &str) -> Option<String> {
    let mut object = serde_json::from_str(json).ok()?;
    remove_nulls(&mut object);
    Some(object.to_string())
}

fn remove_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(remove_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_nulls),
        _ => {}
    }
}

/// The JSON of those fields of the object's metadata that can be decoded. `None` means that it has no name.
pub(super) fn readable_metadata(json: &str) -> Option<String> {
    let object: Fields<'_> = serde_json::from_str(json).ok()?;
    let mut metadata: Fields<'_> = serde_json::from_str(object.get("metadata")?.get()).ok()?;

    metadata.retain(|name, value| {
        let alone = format!("{{{}: {value}}}", Value::from(name.as_str()));
        serde_json::from_str::<Metadata<'_>>(&alone).is_ok()
    });
    if !metadata.contains_key("name") {
        return None;
    }
    serde_json::to_string(&metadata).ok()
}
