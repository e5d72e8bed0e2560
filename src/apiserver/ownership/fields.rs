//! The set of fields that a value has, and the sets in which two values differ.

use std::collections::HashMap;

use smol_str::SmolStrBuilder;

use super::set::{Node, Set};
use crate::apiserver::{
    json::{Map, Text, Value},
    schema::{ListType, Schema},
};

static NO_ITEMS: Value = Value::Array(Vec::new());

/// Whether a field that holds a filled map or list is in a set itself, beside what it holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Containers {
    /// An update owns the maps and lists that it makes.
    Owned,
    /// An apply owns only what is in them.
    Unowned,
}

/// A field or item that can have owners of its own.
struct Part<'a> {
    /// The part's key in a [`Set`].
    key: Text,
    value: Typed<'a>,
}

/// A value with its schema.
#[derive(Clone, Copy)]
struct Typed<'a> {
    schema: &'a Schema,
    json: &'a Value,
}

fn field_key(name: &str) -> Text {
    let mut key = SmolStrBuilder::new();
    key.push_str("f:");
    key.push_str(name);
    key.finish()
}

/// The key of a list's item in a [`Set`], or `None` if the list is owned as a whole.
pub(super) fn item_key(list: &Schema, item: &Value) -> Option<String> {
    match &list.list_type {
        ListType::Atomic => None,
        ListType::Set => Some(format!("v:{item}")),
        ListType::Map(names) => Some(format!("k:{}", key_fields(list.item(), item, names))),
    }
}

/// The fields that identify an item. One that the item lacks counts with its default, as a port's `protocol` does.
fn key_fields(schema: &Schema, item: &Value, names: &[String]) -> Value {
    let mut fields = Map::new();
    for name in names {
        let default = || schema.child(name)?.default.as_ref();
        if let Some(value) = item.get(name).or_else(default) {
            fields.insert(name.into(), value.clone());
        }
    }
    fields.into()
}

/// The parts of a value. One that is owned as a whole has none.
fn parts<'a>(schema: &'a Schema, value: &'a Value) -> Vec<Part<'a>> {
    let field = |name: &str, json| {
        let value = Typed { schema: schema.child_or_unknown(name), json };
        Part { key: field_key(name), value }
    };
    let item = |json| {
        let value = Typed { schema: schema.item(), json };
        Some(Part { key: item_key(schema, json)?.into(), value })
    };

    match value {
        Value::Object(map) if !schema.is_atomic => map.iter().map(|(name, json)| field(name, json)).collect(),
        Value::Array(items) if schema.list_type != ListType::Atomic => items.iter().filter_map(item).collect(),
        _ => Vec::new(),
    }
}

/// Every field of a value.
pub(super) fn all(schema: &Schema, value: &Value, containers: Containers) -> Set {
    let mut set = Set::new();
    for Part { key, value } in parts(schema, value) {
        let children = all(value.schema, value.json, containers);
        let is_list_item = !key.starts_with("f:");
        let is_member = children.is_empty() || is_list_item || containers == Containers::Owned;

        Node { is_member, children }.put_into(&mut set, &key);
    }
    set
}

/// The node for a part that has come or gone, with everything in it.
fn whole(part: Typed<'_>) -> Node {
    Node { is_member: true, children: all(part.schema, part.json, Containers::Owned) }
}

#[derive(Default)]
pub(super) struct Difference {
    /// The fields that were added, or given another value.
    pub changed: Set,
    pub removed: Set,
}

pub(super) fn difference(schema: &Schema, old: &Value, new: &Value) -> Difference {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) if !schema.is_atomic => difference_of_maps(schema, old, new),
        _ => difference_of_parts(schema, old, new),
    }
}

/// Most fields stay as they are, so this builds a key only for those that do not.
fn difference_of_maps(schema: &Schema, old: &Map, new: &Map) -> Difference {
    let mut difference = Difference::default();
    let typed = |name: &str, json| Typed { schema: schema.child_or_unknown(name), json };

    for (name, now) in new {
        let was = old.get(name);
        if was != Some(now) {
            difference.compare(&field_key(name), was, typed(name, now));
        }
    }
    for (name, gone) in old.iter().filter(|(name, _)| !new.contains_key(*name)) {
        whole(typed(name, gone)).put_into(&mut difference.removed, &field_key(name));
    }
    difference
}

fn difference_of_parts(schema: &Schema, old: &Value, new: &Value) -> Difference {
    let mut difference = Difference::default();
    let mut old_parts: HashMap<_, _> = parts(schema, old).into_iter().map(|part| (part.key, part.value)).collect();

    for Part { key, value: now } in parts(schema, new) {
        let was = old_parts.remove(&key).map(|part| part.json);
        difference.compare(&key, was, now);
    }
    for (key, gone) in old_parts {
        whole(gone).put_into(&mut difference.removed, &key);
    }
    difference
}

impl Difference {
    /// Adds how the part with this key has changed. `was` is `None` if the part is new.
    fn compare(&mut self, key: &str, was: Option<&Value>, now: Typed<'_>) {
        let Some(was) = was.or_else(|| implicit_zero(now)) else {
            return whole(now).put_into(&mut self.changed, key);
        };
        if was == now.json {
            return;
        }

        if are_compared_by_part(now.schema, was, now.json) {
            let inside = difference(now.schema, was, now.json);
            Node { is_member: false, children: inside.changed }.put_into(&mut self.changed, key);
            Node { is_member: false, children: inside.removed }.put_into(&mut self.removed, key);
        } else {
            Node { is_member: true, children: Set::new() }.put_into(&mut self.changed, key);
        }
    }
}

/// A field that Go always writes was there, empty, before anyone set it. This gives that empty value.
fn implicit_zero(field: Typed<'_>) -> Option<&Value> {
    if !field.schema.is_always_written {
        return None;
    }

    match &field.schema.default {
        Some(default) if default == "" || default.as_object().is_some_and(Map::is_empty) => Some(default),
        _ if field.json.is_array() => Some(&NO_ITEMS),
        _ => None,
    }
}

fn are_compared_by_part(schema: &Schema, old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Object(_), Value::Object(_)) => !schema.is_atomic,
        (Value::Array(_), Value::Array(_)) => schema.list_type != ListType::Atomic,
        _ => false,
    }
}
