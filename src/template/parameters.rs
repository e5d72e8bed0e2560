//! Changes to a kind's parameters.

use serde_json::Value;

use super::Jq;
use crate::error::Result;

#[derive(Clone)]
pub(crate) enum Edit {
    Merge(Value),
    Jq(Jq),
}

impl Edit {
    pub(super) fn apply(&self, mut parameters: Value) -> Result<Value> {
        match self {
            Self::Merge(overlay) => {
                merge(&mut parameters, overlay.clone());
                Ok(parameters)
            }
            Self::Jq(expression) => expression.transform(&parameters),
        }
    }
}

/// Maps merge deeply; anything else replaces.
pub(super) fn merge(base: &mut Value, overlay: Value) {
    match (base, overlay) {
        (Value::Object(base), Value::Object(overlay)) => {
            for (key, value) in overlay {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        // Lua writes an empty list and an empty map alike.
        (Value::Array(items), Value::Object(empty)) if empty.is_empty() => items.clear(),
        (base, overlay) => *base = overlay,
    }
}
