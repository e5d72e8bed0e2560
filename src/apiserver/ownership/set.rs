//! Sets of fields, kept in the `FieldsV1` form that objects carry: a tree in which a node is a
//! member if it has no children, or has the child `.`.

use serde_json::{Map, Value};

use crate::apiserver::{
    json::Lenient,
    schema::{ListType, Schema, UNKNOWN},
};

pub(super) type Set = Map<String, Value>;

static NO_ITEMS: Value = Value::Array(Vec::new());

fn is_member(node: &Value) -> bool {
    node.as_object().is_some_and(|node| node.is_empty() || node.contains_key("."))
}

fn children(node: &Value) -> impl Iterator<Item = (&String, &Value)> {
    node.entries().filter(|(key, _)| *key != ".")
}

/// `None` for a node that is no member and has none below it.
fn node(is_member: bool, mut children: Set) -> Option<Value> {
    children.remove(".");
    if is_member && !children.is_empty() {
        children.insert(".".into(), Set::new().into());
    }
    (is_member || !children.is_empty()).then(|| children.into())
}

fn take_apart(node: Option<Value>) -> (bool, Set) {
    match node {
        Some(node) if node.is_object() => {
            (is_member(&node), if let Value::Object(set) = node { set } else { Set::new() })
        }
        _ => (false, Set::new()),
    }
}

pub(super) fn add(set: &mut Set, other: &Set) {
    for (key, theirs) in other.iter().filter(|(key, _)| *key != ".") {
        let (was_member, mut below) = take_apart(set.remove(key));
        theirs.as_object().into_iter().for_each(|theirs| add(&mut below, theirs));
        set.extend(node(was_member || is_member(theirs), below).map(|node| (key.clone(), node)));
    }
}

pub(super) fn subtract(set: &mut Set, other: &Set) {
    for (key, theirs) in other.iter().filter(|(key, _)| *key != ".") {
        let (was_member, mut below) = take_apart(set.remove(key));
        if !below.is_empty() {
            theirs.as_object().into_iter().for_each(|theirs| subtract(&mut below, theirs));
        }
        set.extend(node(was_member && !is_member(theirs), below).map(|node| (key.clone(), node)));
    }
}

pub(super) fn common(set: &Set, other: &Set) -> Set {
    let (mut only_here, mut both) = (set.clone(), set.clone());
    subtract(&mut only_here, other);
    subtract(&mut both, &only_here);
    both
}

/// Each member, as a conflict names it: `.spec.containers[name="a"].image`.
pub(super) fn paths(set: &Set, prefix: &str) -> Vec<String> {
    let nodes = set.iter().filter(|(key, _)| *key != ".").flat_map(|(key, node)| {
        let path = match key.split_at_checked(2).unwrap_or_default() {
            ("k:", keys) => {
                let keys: Value = serde_json::from_str(keys).unwrap_or_default();
                format!(
                    "{prefix}[{}]",
                    keys.entries().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(",")
                )
            }
            ("v:", value) => format!("{prefix}[={value}]"),
            (_, name) => format!("{prefix}.{name}"),
        };
        let below = node.as_object().map(|below| paths(below, &path)).unwrap_or_default();
        is_member(node).then_some(path).into_iter().chain(below)
    });
    nodes.collect()
}

/// How a list's item is named in a set. `None` in a list that is owned as a whole.
pub(super) fn item_key(list: &Schema, item: &Value) -> Option<String> {
    match &list.list_type {
        ListType::Atomic => None,
        ListType::Set => Some(format!("v:{item}")),
        ListType::Map(keys) => {
            let value_of = |key: &String| item.get(key).or_else(|| list.item().child(key)?.default.as_ref()).cloned();
            Some(format!("k:{}", Value::from_iter(keys.iter().filter_map(|key| Some((key.clone(), value_of(key)?))))))
        }
    }
}

/// The parts of a value that can have owners of their own. `None` if it is owned as a whole.
fn parts<'a>(schema: &'a Schema, value: &'a Value) -> Option<Vec<(String, &'a Schema, &'a Value)>> {
    match value {
        Value::Object(map) if !schema.is_atomic => Some(
            map.iter()
                .map(|(key, entry)| (["f:", key].concat(), schema.child(key).unwrap_or(&UNKNOWN), entry))
                .collect(),
        ),
        Value::Array(items) if schema.list_type != ListType::Atomic => {
            items.iter().map(|item| Some((item_key(schema, item)?, schema.item(), item))).collect()
        }
        _ => None,
    }
}

/// All fields of a value. An update owns the maps and lists that it makes; an apply only what is in them.
pub(super) fn fields(schema: &Schema, value: &Value, owns_containers: bool) -> Set {
    let parts = parts(schema, value).unwrap_or_default().into_iter();
    parts.filter_map(|(key, schema, part)| Some((key.clone(), whole(&key, schema, part, owns_containers)?))).collect()
}

fn whole(key: &str, schema: &Schema, value: &Value, owns_containers: bool) -> Option<Value> {
    let below = fields(schema, value, owns_containers);
    node(below.is_empty() || owns_containers || !key.starts_with("f:"), below)
}

#[derive(Default)]
pub(super) struct Difference {
    /// Added, or given another value.
    pub changed: Set,
    pub removed: Set,
}

pub(super) fn difference(schema: &Schema, old: &Value, new: &Value) -> Difference {
    let mut result = Difference::default();
    let mut before: std::collections::HashMap<_, _> =
        parts(schema, old).unwrap_or_default().into_iter().map(|(key, schema, part)| (key, (schema, part))).collect();
    for (key, schema, now) in parts(schema, new).unwrap_or_default() {
        // What Go always writes was there before anyone set it.
        let zero =
            schema.default.as_ref().filter(|default| *default == "" || default.as_object().is_some_and(Map::is_empty));
        let zero = zero.or(now.is_array().then_some(&NO_ITEMS));
        let (changed, removed) =
            match before.remove(&key).or(zero.filter(|_| schema.is_always_written).map(|zero| (schema, zero))) {
                None => (whole(&key, schema, now, true), None),
                Some((_, was)) if was == now => continue,
                Some((_, was))
                    if was.is_object() && now.is_object() && !schema.is_atomic
                        || was.is_array() && now.is_array() && schema.list_type != ListType::Atomic =>
                {
                    let below = difference(schema, was, now);
                    (node(false, below.changed), node(false, below.removed))
                }
                Some(_) => (node(true, Set::new()), None),
            };
        result.changed.extend(changed.map(|node| (key.clone(), node)));
        result.removed.extend(removed.map(|node| (key, node)));
    }
    result.removed.extend(
        before.into_iter().filter_map(|(key, (schema, was))| Some((key, node(true, fields(schema, was, true))?))),
    );
    result
}

/// Removes from `value` what is in `unwanted`, unless someone still owns it or a part of it.
pub(super) fn prune(schema: &Schema, value: &mut Value, unwanted: &Value, owned: &Value) {
    let keep = |key: &str, schema: &Schema, part: &mut Value| {
        let Some(unwanted) = unwanted.get(key) else { return true };
        let owned = &owned[key];
        if is_member(unwanted) && (owned.is_null() || key.starts_with("k:") && !is_member(owned)) {
            return false;
        }
        prune(schema, part, unwanted, owned);
        let is_emptied =
            children(unwanted).next().is_some() && part.entries().next().is_none() && part.items().is_empty();
        !(is_emptied && owned.is_null())
    };
    match value {
        Value::Object(map) => {
            map.retain(|key, entry| keep(&format!("f:{key}"), schema.child(key).unwrap_or(&UNKNOWN), entry))
        }
        Value::Array(items) => {
            items.retain_mut(|item| item_key(schema, item).is_none_or(|key| keep(&key, schema.item(), item)))
        }
        _ => {}
    }
}
