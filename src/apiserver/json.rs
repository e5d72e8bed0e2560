//! Reading and changing JSON objects by field.

use std::fmt;

use serde_json::{Map, Value};

/// Reads that treat a missing or mistyped value as an empty one, as Go does.
pub(super) trait Lenient {
    fn text(&self) -> &str;
    fn items(&self) -> &[Value];
    fn entries(&self) -> impl Iterator<Item = (&String, &Value)>;
    fn items_mut(&mut self, key: &str) -> &mut [Value];
    /// Sets `key`, or removes it if `value` is null. Anything but a map becomes one first.
    fn set(&mut self, key: &str, value: impl Into<Value>);
    fn set_default(&mut self, key: &str, value: impl Into<Value>);
    /// The map at `key`, made if need be.
    fn child(&mut self, key: &str) -> &mut Value;
    fn remove(&mut self, key: &str) -> Value;
    /// The value at a dotted path.
    fn at(&self, path: &str) -> &Value;
}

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

pub(super) fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        other => *other = vec![item].into(),
    }
}

/// Now, in the whole seconds of an API timestamp.
pub(super) fn timestamp() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

/// Where a value is. It lives on the stack, and becomes text only for a message.
#[derive(Clone, Copy)]
pub(super) enum Path<'a> {
    Root(&'a str),
    Field(&'a Path<'a>, &'a str),
    Index(&'a Path<'a>, usize),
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

/// About the length of a value as JSON, or `None` if it nests deeper than `depth`.
pub(super) fn measure(value: &Value, depth: usize) -> Option<usize> {
    let below = depth.checked_sub(1);
    match value {
        Value::String(text) => Some(2 + text.len()),
        Value::Array(items) => {
            items.iter().try_fold(below.and(Some(2))?, |sum, item| Some(sum + measure(item, below?)?))
        }
        Value::Object(map) => map
            .iter()
            .try_fold(below.and(Some(2))?, |sum, (key, value)| Some(sum + key.len() + measure(value, below?)?)),
        _ => Some(2),
    }
}
