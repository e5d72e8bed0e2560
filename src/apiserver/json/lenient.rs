//! Reading and changing JSON objects by field.

use super::{Map, Text, Value};

/// Access that treats a missing or mistyped value as an empty one, as Go does.
pub(in crate::apiserver) trait Lenient {
    /// The string, or `""`.
    fn text(&self) -> &str;
    /// The items of a list, or none.
    fn items(&self) -> &[Value];
    /// The entries of a map, or none.
    fn entries(&self) -> impl Iterator<Item = (&Text, &Value)>;
    /// The items of the list at `key`, or none. It does not add the key.
    fn items_mut(&mut self, key: &str) -> &mut [Value];
    /// Sets `key`, or removes it if `value` is null. Anything but a map becomes one first.
    fn set(&mut self, key: &str, value: impl Into<Value>);
    /// Like [`Self::set`], at a dotted path whose maps are made if need be.
    fn set_at(&mut self, path: &str, value: impl Into<Value>);
    /// Sets `key` if it is missing or null.
    fn set_default(&mut self, key: &str, value: impl Into<Value>);
    /// The map at `key`, made if need be.
    fn child(&mut self, key: &str) -> &mut Value;
    /// Removes `key` and returns its value, or null.
    fn remove(&mut self, key: &str) -> Value;
    /// The value at a dotted path, or null.
    fn at(&self, path: &str) -> &Value;
    /// Applies a JSON merge patch, in which null removes a key.
    fn merge(&mut self, patch: &Value);
}

/// Replaces anything but a map with an empty one.
pub(super) fn as_map(value: &mut Value) -> &mut Map {
    if !value.is_object() {
        *value = Map::new().into();
    }
    value.as_object_mut().expect("it was just made a map")
}

impl Lenient for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn entries(&self) -> impl Iterator<Item = (&Text, &Value)> {
        self.as_object().into_iter().flatten()
    }

    fn items_mut(&mut self, key: &str) -> &mut [Value] {
        self.get_mut(key).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
    }

    fn set(&mut self, key: &str, value: impl Into<Value>) {
        match value.into() {
            Value::Null => drop(self.remove(key)),
            value => drop(as_map(self).insert(key.into(), value)),
        }
    }

    fn set_at(&mut self, path: &str, value: impl Into<Value>) {
        let (parents, key) = path.rsplit_once('.').unwrap_or(("", path));
        let parent = parents.split('.').filter(|step| !step.is_empty()).fold(self, Self::child);
        parent.set(key, value);
    }

    fn set_default(&mut self, key: &str, value: impl Into<Value>) {
        if self[key].is_null() {
            self.set(key, value);
        }
    }

    fn child(&mut self, key: &str) -> &mut Value {
        let child = as_map(self).entry(key.into()).or_insert(Value::Null);
        as_map(child);
        child
    }

    fn remove(&mut self, key: &str) -> Value {
        // A map that lacks the key stays shared.
        let map = self.as_object_mut().filter(|map| map.contains_key(key));
        map.and_then(|map| map.remove(key)).unwrap_or_default()
    }

    fn at(&self, path: &str) -> &Value {
        path.split('.').filter(|step| !step.is_empty()).fold(self, |value, step| &value[step])
    }

    fn merge(&mut self, patch: &Value) {
        let Value::Object(changes) = patch else { return self.clone_from(patch) };

        as_map(self);
        for (key, change) in changes {
            if change.is_null() {
                self.remove(key);
            } else {
                self[key].merge(change);
            }
        }
    }
}

/// Appends to a list. Anything but a list becomes an empty one first.
pub(in crate::apiserver) fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        other => *other = vec![item].into(),
    }
}

/// Whether Go's `omitempty` would leave the value out.
pub(in crate::apiserver) fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_i64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apiserver::json::json;

    #[test]
    fn setting_null_removes_the_key() {
        let mut value = json!({"a": 1, "b": 2});
        value.set("a", Value::Null);
        assert_eq!(value, json!({"b": 2}));
    }

    #[test]
    fn a_child_replaces_what_is_not_a_map() {
        let mut value = json!({"a": "text"});
        value.child("a").set("b", 1);
        assert_eq!(value, json!({"a": {"b": 1}}));
    }
}
