//! Changes to a kind's parameters.

use serde_json::Value;

use super::Jq;
use crate::error::Result;

/// One change to a kind's parameters.
#[derive(Clone)]
pub(crate) enum Edit {
    /// Merges this value over the parameters.
    Merge(Value),
    /// Replaces the parameters with the expression's result.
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

/// Merges `overlay` into `base`. Two maps merge key by key, and any other value replaces the base.
pub(super) fn merge(base: &mut Value, overlay: Value) {
    match (base, overlay) {
        (Value::Object(base), Value::Object(overlay)) => {
            for (key, value) in overlay {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        // Lua writes an empty list and an empty map alike, so an empty map over a list means an empty list.
        (Value::Array(items), Value::Object(empty)) if empty.is_empty() => items.clear(),
        (base, overlay) => *base = overlay,
    }
}
