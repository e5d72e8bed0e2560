//! Reading what users write: files, durations, quantities, tables, YAML, and names with typos.
//!
//! It imports only `error`. `text` reads files and `folder` lists them, and everything else is pure.

pub(crate) mod controls;
pub(crate) mod duration;
pub(crate) mod folder;
pub(crate) mod quantity;
pub(crate) mod suggest;
pub(crate) mod table;
pub(crate) mod text;
pub(crate) mod yaml;

/// How deeply any value that a user gives may nest.
pub(crate) const MAX_DEPTH: usize = 128;
/// The size of the largest object, which is kube-apiserver's limit on a request body.
pub(crate) const MAX_OBJECT_BYTES: usize = 3 << 20;

/// A finite number as JSON. A whole one becomes an integer, since Kubernetes refuses `3.0` for one.
pub(crate) fn json_number(number: f64) -> Option<serde_json::Value> {
    if number.fract() == 0.0 && number.abs() < i64::MAX as f64 {
        return Some((number as i64).into());
    }
    serde_json::Number::from_f64(number).map(Into::into)
}

/// The start of `text`, short enough for a message.
pub(crate) fn excerpt(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// The type of a value, worded for a message.
pub(crate) fn type_of(value: &serde_json::Value) -> &'static str {
    use serde_json::Value;
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a map",
    }
}

/// Two lower-case hexadecimal digits for each byte.
pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
