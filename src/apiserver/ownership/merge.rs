//! How an apply changes values: it merges its configuration in, and prunes the fields that it has given up.

use super::{
    fields::item_key,
    set::{has_children, is_member},
};
use crate::apiserver::{
    json::{Lenient, Value},
    schema::{ListType, Schema},
};

/// Merges `config` into `live`. Whatever is owned as a whole is replaced.
pub(super) fn merge(schema: &Schema, live: &mut Value, config: &Value) {
    match (live, config) {
        (live @ Value::Object(_), Value::Object(config)) if !schema.is_atomic => {
            for (key, entry) in config {
                merge(schema.child_or_unknown(key), &mut live[key], entry);
            }
        }
        (Value::Array(live), Value::Array(config)) if schema.list_type != ListType::Atomic => {
            merge_list(schema, live, config);
        }
        (live, _) => *live = config.clone(),
    }
}

/// An item of the configuration, merged with the live item that has the same key.
struct AppliedItem {
    value: Value,
    is_new: bool,
}

/// Applied items take the configuration's order, in the places of those that were there. The others stay put.
fn merge_list(schema: &Schema, live: &mut Vec<Value>, config: &[Value]) {
    let have_same_key = |a: &Value, b: &Value| item_key(schema, a) == item_key(schema, b);

    let mut applied = Vec::new();
    for given in config {
        let existing = live.iter().find(|item| have_same_key(item, given));
        let mut value = existing.cloned().unwrap_or_default();
        merge(schema.item(), &mut value, given);
        applied.push(AppliedItem { value, is_new: existing.is_none() });
    }

    let mut applied = applied.into_iter();
    for item in std::mem::take(live) {
        let is_applied = config.iter().any(|given| have_same_key(given, &item));
        if !is_applied {
            live.push(item);
            continue;
        }

        // This place goes to the next applied item that was there before, and to the new ones ahead of it.
        for AppliedItem { value, is_new } in applied.by_ref() {
            live.push(value);
            if !is_new {
                break;
            }
        }
    }
    live.extend(applied.map(|item| item.value));
}

/// Removes from `value` what is in `unwanted`, unless `owned` has it or a part of it.
///
/// `unwanted` and `owned` are the nodes of two sets that stand for `value`.
pub(super) fn prune(schema: &Schema, value: &mut Value, unwanted: &Value, owned: &Value) {
    let prune_by_key = |key: &str, schema: &Schema, part: &mut Value| match unwanted.get(key) {
        Some(unwanted) => prune_part(key, schema, part, unwanted, &owned[key]),
        None => Fate::Kept,
    };

    match value {
        Value::Object(map) => map.retain(|name, entry| {
            let fate = prune_by_key(&format!("f:{name}"), schema.child_or_unknown(name), entry);
            fate == Fate::Kept
        }),
        Value::Array(items) => items.retain_mut(|item| {
            let Some(key) = item_key(schema, item) else { return true };
            let fate = prune_by_key(&key, schema.item(), item);
            fate == Fate::Kept
        }),
        _ => {}
    }
}

#[derive(PartialEq)]
enum Fate {
    Kept,
    Removed,
}

/// Prunes inside a field or item, and says whether its parent keeps it.
fn prune_part(key: &str, schema: &Schema, part: &mut Value, unwanted: &Value, owned: &Value) -> Fate {
    // An owner of a field inside a list's item does not keep the item alive. Only an owner of the item does.
    let is_keyed_item = key.starts_with("k:");
    let has_owner = if is_keyed_item { is_member(owned) } else { !owned.is_null() };
    if is_member(unwanted) && !has_owner {
        return Fate::Removed;
    }

    prune(schema, part, unwanted, owned);

    let is_empty = part.entries().next().is_none() && part.items().is_empty();
    let was_emptied = is_empty && has_children(unwanted);
    if was_emptied && owned.is_null() { Fate::Removed } else { Fate::Kept }
}
