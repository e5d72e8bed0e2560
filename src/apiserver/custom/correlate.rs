//! Finds the part of an old object that a part of the new one replaces.

use std::collections::HashMap;

use crate::apiserver::json::{Lenient, Value};

/// What no two items of the list may share, or `None` if the list allows duplicates.
pub(super) fn item_identity(list_schema: &Value, item: &Value) -> Option<String> {
    match list_schema["x-kubernetes-list-type"].text() {
        "set" => Some(item.to_string()),
        "map" => {
            let keys = list_schema["x-kubernetes-list-map-keys"].items();
            Some(keys.iter().map(|key| format!("{},", item[key.text()])).collect())
        }
        _ => None,
    }
}

pub(super) fn is_keyed(list_schema: &Value) -> bool {
    list_schema["x-kubernetes-list-type"] == "map"
}

pub(super) fn field_schema<'a>(schema: &'a Value, key: &str) -> Option<&'a Value> {
    schema["properties"].get(key).or(schema.get("additionalProperties"))
}

/// The old item for each of `items`. Only a list with keys has any.
pub(super) fn old_items<'a>(schema: &Value, items: &[Value], old: Option<&'a Value>) -> Vec<Option<&'a Value>> {
    let Some(old) = old.filter(|_| is_keyed(schema)) else { return vec![None; items.len()] };

    let by_key: HashMap<_, _> = old.items().iter().map(|item| (item_identity(schema, item), item)).collect();
    items.iter().map(|item| by_key.get(&item_identity(schema, item)).copied()).collect()
}

/// Puts the sets and keyed lists of `old` into the order that they have in `new`, since their order is no change.
pub(super) fn align(schema: &Value, old: &mut Value, new: &Value) {
    match old {
        Value::Object(map) => {
            for (key, entry) in map {
                if let Some(field) = field_schema(schema, key) {
                    align(field, entry, &new[key]);
                }
            }
        }
        Value::Array(items) => {
            let identities = new.items().iter().filter_map(|item| item_identity(schema, item));
            let positions: HashMap<String, usize> = identities.zip(0..).collect();
            items.sort_by_cached_key(|item| positions.get(&item_identity(schema, item)?).copied());

            for (item, new_item) in items.iter_mut().zip(new.items()) {
                align(&schema["items"], item, new_item);
            }
        }
        _ => {}
    }
}
