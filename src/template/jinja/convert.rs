//! Between JSON values and minijinja's.

use minijinja::{Error, ErrorKind, Value as Jinja, value::ValueKind};
use serde_json::Value;

use crate::input::{MAX_DEPTH, MAX_OBJECT_BYTES, json_number};

pub(super) fn invalid(message: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.to_string())
}

pub(super) fn from_json(value: &Value) -> Jinja {
    match value {
        Value::Null => ().into(),
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(signed), _) => signed.into(),
            (_, Some(unsigned)) => unsigned.into(),
            _ => number.as_f64().into(),
        },
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().map(from_json).collect(),
        Value::Object(map) => Jinja::from_pairs(map.iter().map(|(key, value)| (key, from_json(value)))),
    }
}

pub(super) fn to_json(value: &Jinja) -> Result<Value, Error> {
    to_json_counting(value, &mut 0)
}

/// Adds the value's size to `bytes`, and fails once that is more than an object may have.
pub(super) fn to_json_counting(value: &Jinja, bytes: &mut usize) -> Result<Value, Error> {
    convert(value, bytes, 0)
}

fn convert(value: &Jinja, bytes: &mut usize, depth: usize) -> Result<Value, Error> {
    *bytes += 2 + value.as_str().map_or(0, str::len);
    if *bytes > MAX_OBJECT_BYTES {
        return Err(invalid(super::TOO_LARGE));
    }
    if depth > MAX_DEPTH {
        return Err(invalid(format!("a value nests deeper than the limit of {MAX_DEPTH}")));
    }
    Ok(match value.kind() {
        ValueKind::Undefined | ValueKind::None => Value::Null,
        ValueKind::Bool => value.is_true().into(),
        ValueKind::Number => {
            let whole = value.as_i64().map(Value::from).or_else(|| u64::try_from(value.clone()).ok().map(Value::from));
            whole
                .or_else(|| json_number(f64::try_from(value.clone()).ok()?))
                .ok_or_else(|| invalid(format!("{value} cannot be written as JSON")))?
        }
        ValueKind::Seq | ValueKind::Iterable => {
            value.try_iter()?.map(|item| convert(&item, bytes, depth + 1)).collect::<Result<_, _>>()?
        }
        ValueKind::Map => {
            let entries =
                value.try_iter()?.map(|key| Ok((key.to_string(), convert(&value.get_item(&key)?, bytes, depth + 1)?)));
            Value::Object(entries.collect::<Result<_, Error>>()?)
        }
        _ => value.to_string().into(),
    })
}

/// At most the length of the value as JSON.
pub(super) fn size(value: &Value) -> usize {
    match value {
        Value::String(text) => 1 + text.len(),
        Value::Array(items) => 1 + items.iter().map(size).sum::<usize>(),
        Value::Object(map) => 1 + map.iter().map(|(key, value)| key.len() + size(value)).sum::<usize>(),
        _ => 1,
    }
}
