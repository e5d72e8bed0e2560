//! Reading and changing JSON objects by field.

use std::fmt;

use serde_json::{Map, Value};

/// Access that treats a missing or mistyped value as an empty one, as Go does.
pub(super) trait Lenient {
    /// The string, or `""`.
    fn text(&self) -> &str;
    /// The items of a list, or none.
    fn items(&self) -> &[Value];
    /// The entries of a map, or none.
    fn entries(&self) -> impl Iterator<Item = (&String, &Value)>;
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
}

/// Replaces anything but a map with an empty one.
fn as_map(value: &mut Value) -> &mut Map<String, Value> {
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

    fn entries(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_object().into_iter().flatten()
    }

    fn items_mut(&mut self, key: &str) -> &mut [Value] {
        self.get_mut(key).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
    }

    fn set(&mut self, key: &str, value: impl Into<Value>) {
        match value.into() {
            Value::Null => drop(self.remove(key)),
            value => drop(as_map(self).insert(key.to_owned(), value)),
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
        let child = as_map(self).entry(key).or_insert(Value::Null);
        as_map(child);
        child
    }

    fn remove(&mut self, key: &str) -> Value {
        self.as_object_mut().and_then(|map| map.remove(key)).unwrap_or_default()
    }

    fn at(&self, path: &str) -> &Value {
        path.split('.').filter(|step| !step.is_empty()).fold(self, |value, step| &value[step])
    }
}

/// Appends to a list. Anything but a list becomes an empty one first.
pub(super) fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        other => *other = vec![item].into(),
    }
}

/// Whether Go's `omitempty` would leave the value out.
pub(super) fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_i64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty(),
    }
}

/// The current time as an API timestamp, which has whole seconds.
pub(super) fn timestamp() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

pub(super) fn random_uid() -> String {
    uuid::Builder::from_random_bytes(rand::random()).into_uuid().to_string()
}

/// The place of a value in an object. It lives on the stack, and becomes text only for a message.
#[derive(Clone, Copy)]
pub(super) enum Path<'a> {
    Root(&'a str),
    Field(&'a Path<'a>, &'a str),
    Index(&'a Path<'a>, usize),
    /// A key of a map that users fill, shown as `limits[cpu]`.
    Key(&'a Path<'a>, &'a str),
}

impl<'a> Path<'a> {
    pub fn field(&'a self, name: &'a str) -> Self {
        Self::Field(self, name)
    }

    pub fn index(&'a self, index: usize) -> Self {
        Self::Index(self, index)
    }
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root(name) | Self::Field(Path::Root(""), name) => f.write_str(name),
            Self::Field(parent, name) => write!(f, "{parent}.{name}"),
            Self::Index(parent, index) => write!(f, "{parent}[{index}]"),
            Self::Key(parent, key) => write!(f, "{parent}[{key}]"),
        }
    }
}

/// Roughly the bytes that a value takes as JSON, or `None` if its lists and maps nest deeper than `depth`.
pub(super) fn measure(value: &Value, depth: usize) -> Option<usize> {
    // Two bytes stand for the quotes or brackets, or for the whole of any other scalar.
    let mut bytes = 2;

    match value {
        Value::String(text) => bytes += text.len(),
        Value::Array(items) => {
            let depth_left = depth.checked_sub(1)?;
            for item in items {
                bytes += measure(item, depth_left)?;
            }
        }
        Value::Object(map) => {
            let depth_left = depth.checked_sub(1)?;
            for (key, entry) in map {
                bytes += key.len() + measure(entry, depth_left)?;
            }
        }
        _ => {}
    }
    Some(bytes)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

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

    #[test]
    fn a_path_reads_as_in_kubernetes_messages() {
        let root = Path::Root("");
        assert_eq!(Path::Key(&root.field("items").index(0).field("limits"), "cpu").to_string(), "items[0].limits[cpu]");
    }

    #[test]
    fn a_value_deeper_than_the_limit_has_no_measure() {
        let value = json!({"key": ["text"]});
        assert_eq!(measure(&value, 2), Some(13));
        assert_eq!(measure(&value, 1), None);
    }
}
