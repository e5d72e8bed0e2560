//! Strategic merge patch: a merge patch in which the schema says which lists merge, and by what key.

use serde_json::{Map, Value};

use crate::apiserver::{
    json::Lenient,
    schema::{Schema, UNKNOWN},
};

const DIRECTIVE: &str = "$patch";
const RETAIN_KEYS: &str = "$retainKeys";
const DELETE_FROM: &str = "$deleteFromPrimitiveList/";
const SET_ORDER: &str = "$setElementOrder/";

pub(super) fn merge(schema: &Schema, target: &mut Value, patch: &Value) -> Result<(), String> {
    match (patch, &schema.merge_key) {
        (Value::Object(patch), _) => merge_map(schema, target, patch),
        (Value::Array(patch), Some(key)) => merge_list(schema.item(), key, target, patch, None),
        _ => {
            *target = patch.clone();
            Ok(())
        }
    }
}

fn merge_map(schema: &Schema, target: &mut Value, patch: &Map<String, Value>) -> Result<(), String> {
    let directive = patch.get(DIRECTIVE).map(Lenient::text);
    if directive.is_some() || !target.is_object() {
        *target = Map::new().into();
    }
    match directive {
        None | Some("replace") => {}
        Some("delete") => return Ok(()),
        Some(other) => return Err(format!("unknown patch type: {other}")),
    }
    if let (Some(retained), Some(map)) = (patch.get(RETAIN_KEYS), target.as_object_mut()) {
        map.retain(|key, _| retained.items().iter().any(|name| name == key));
    }
    for (key, value) in patch.iter().filter(|(key, _)| ![DIRECTIVE, RETAIN_KEYS].contains(&key.as_str())) {
        if let Some(list) = key.strip_prefix(DELETE_FROM) {
            target
                .get_mut(list)
                .and_then(Value::as_array_mut)
                .into_iter()
                .for_each(|items| items.retain(|item| !value.items().contains(item)));
            continue;
        }
        let name = key.strip_prefix(SET_ORDER).unwrap_or(key);
        let field = schema.child(name).unwrap_or(&UNKNOWN);
        match (&field.merge_key, patch.get(&format!("{SET_ORDER}{name}"))) {
            // The order's own entry does both.
            (Some(_), Some(_)) if name == key && value.is_array() => {}
            (Some(merge_key), Some(order)) if name != key => {
                let changes = patch.get(name).map_or(&[][..], Lenient::items);
                merge_list(field.item(), merge_key, &mut target[name], changes, Some(order.items()))?;
            }
            _ if name != key => {}
            _ if value.is_null() => drop(target.remove(key)),
            _ => merge(field, &mut target[key], value)?,
        }
    }
    Ok(())
}

fn merge_list(
    schema: &Schema,
    key: &str,
    target: &mut Value,
    patch: &[Value],
    order: Option<&[Value]>,
) -> Result<(), String> {
    let identity = |item: &Value| if key.is_empty() { item.clone() } else { item[key].clone() };
    let mut items = match target.take() {
        Value::Array(items) if !patch.iter().any(|item| item[DIRECTIVE] == "replace") => items,
        _ => Vec::new(),
    };
    let before: Vec<Value> = items.iter().map(identity).collect();
    for change in patch.iter().filter(|item| item[DIRECTIVE] != "replace") {
        let id = identity(change);
        if id.is_null() {
            return Err(format!("map: {change} does not contain declared merge key: {key}"));
        }
        if change[DIRECTIVE] == "delete" {
            items.retain(|item| identity(item) != id);
            continue;
        }
        let position = items.iter().position(|item| identity(item) == id).unwrap_or_else(|| {
            items.push(Value::Null);
            items.len() - 1
        });
        merge(schema, &mut items[position], change)?;
    }
    let named: Vec<Value> = order.unwrap_or(patch).iter().map(identity).collect();
    *target = in_order(items, &named, &before, identity).into();
    Ok(())
}

/// Named items take the order of `named`. The others keep their place relative to those that were there before.
fn in_order(items: Vec<Value>, named: &[Value], before: &[Value], identity: impl Fn(&Value) -> Value) -> Vec<Value> {
    let position = |list: &[Value], item: &Value| {
        let id = identity(item);
        list.iter().position(|other| *other == id)
    };
    let (mut ordered, others): (Vec<_>, Vec<_>) = items.into_iter().partition(|item| position(named, item).is_some());
    ordered.sort_by_cached_key(|item| position(named, item));
    let (mut others, mut result) = (others.into_iter().peekable(), Vec::new());
    for item in ordered {
        let was_at = position(before, &item);
        result.extend(std::iter::from_fn(|| {
            others.next_if(|other| was_at.is_some() && position(before, other) < was_at)
        }));
        result.push(item);
    }
    result.into_iter().chain(others).collect()
}
