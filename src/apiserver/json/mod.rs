//! The server's JSON tree, in which a write costs only as much as the part that it changes.
//!
//! Most writes change little, such as a pod's node or its status. So a map of a stored object stays the store's text
//! until someone looks into it, and copies share it until someone changes it. Such a map is copied, compared and
//! written out again without being parsed. In all else, [`Value`] behaves as `serde_json::Value` does.

mod convert;
mod index;
mod lenient;
mod map;
mod path;
mod scan;
#[cfg(test)]
mod tests;
mod write;

pub(super) use lenient::{Lenient, is_zero, push};
pub(super) use map::Map;
pub(super) use path::Path;
use serde_json::Number;
/// A string that needs no allocation if it is short, as most keys and values are.
pub(super) use smol_str::SmolStr as Text;

use crate::input::quantity::Quantity;

/// Like `serde_json::json!`. It copies each value that it is given in full.
macro_rules! tree {
    ($($json:tt)+) => {
        $crate::apiserver::json::Value::from(&serde_json::json!($($json)+))
    };
}
pub(super) use tree as json;

#[derive(Clone, Default, PartialEq)]
pub(super) enum Value {
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    String(Text),
    Array(Vec<Value>),
    Object(Map),
}

impl Value {
    /// Whether this is a map of a stored object, which nothing has changed since.
    pub fn is_stored(&self) -> bool {
        self.as_object().is_some_and(|map| map.stored_text().is_some())
    }

    /// A copy in which no map counts as stored, for a value that is put into another place than it had.
    pub fn rebuilt(&self) -> Self {
        match self {
            Self::Array(items) => items.iter().map(Self::rebuilt).collect(),
            Self::Object(map) => Self::Object(map.iter().map(|(key, entry)| (key.clone(), entry.rebuilt())).collect()),
            scalar => scalar.clone(),
        }
    }

    /// Leaves null in the value's place.
    pub fn take(&mut self) -> Self {
        std::mem::take(self)
    }

    pub fn as_object(&self) -> Option<&Map> {
        let Self::Object(map) = self else { return None };
        Some(map)
    }

    pub fn as_object_mut(&mut self) -> Option<&mut Map> {
        let Self::Object(map) = self else { return None };
        Some(map)
    }

    pub fn as_array(&self) -> Option<&Vec<Self>> {
        let Self::Array(items) = self else { return None };
        Some(items)
    }

    pub fn as_array_mut(&mut self) -> Option<&mut Vec<Self>> {
        let Self::Array(items) = self else { return None };
        Some(items)
    }

    pub fn as_str(&self) -> Option<&str> {
        let Self::String(text) = self else { return None };
        Some(text)
    }

    pub fn as_bool(&self) -> Option<bool> {
        let Self::Bool(flag) = self else { return None };
        Some(*flag)
    }

    fn as_number(&self) -> Option<&Number> {
        let Self::Number(number) = self else { return None };
        Some(number)
    }

    pub fn as_i64(&self) -> Option<i64> {
        self.as_number()?.as_i64()
    }

    pub fn as_u64(&self) -> Option<u64> {
        self.as_number()?.as_u64()
    }

    pub fn as_f64(&self) -> Option<f64> {
        self.as_number()?.as_f64()
    }

    pub fn as_quantity(&self) -> Option<Quantity> {
        match self {
            Self::String(text) => Quantity::parse(text.trim()),
            other => Quantity::parse(&other.as_number()?.to_string()),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn is_boolean(&self) -> bool {
        matches!(self, Self::Bool(_))
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Number(_))
    }

    pub fn is_i64(&self) -> bool {
        self.as_i64().is_some()
    }

    pub fn is_string(&self) -> bool {
        matches!(self, Self::String(_))
    }

    pub fn is_array(&self) -> bool {
        matches!(self, Self::Array(_))
    }

    pub fn is_object(&self) -> bool {
        matches!(self, Self::Object(_))
    }
}

/// The current time as an API timestamp, which has whole seconds.
pub(super) fn timestamp() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

pub(super) fn random_uid() -> String {
    uuid::Builder::from_random_bytes(rand::random()).into_uuid().to_string()
}

/// Roughly the bytes that a value takes as JSON, or `None` if its lists and maps nest deeper than `depth`.
///
/// A stored map counts with the length of its text, which is somewhat more. Its depth was checked when it was stored.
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
        Value::Object(map) if let Some(text) = map.stored_text() => bytes = text.len(),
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
