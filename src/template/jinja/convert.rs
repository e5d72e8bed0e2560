//! Converts between JSON values and minijinja's.

use minijinja::{Error, ErrorKind, Value as Jinja, value::ValueKind};
use serde_json::{Map, Number, Value};

use super::TOO_LARGE;
use crate::input::{MAX_DEPTH, MAX_OBJECT_BYTES, json_number};

/// The error with which a filter or a function stops the rendering.
pub(super) fn invalid(message: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.to_string())
}

/// The keys and values of a map.
pub(super) fn entries(map: &Jinja) -> impl Iterator<Item = (Jinja, Jinja)> {
    map.as_object().and_then(|map| map.try_iter_pairs()).into_iter().flatten()
}

pub(super) fn from_json(value: &Value) -> Jinja {
    match value {
        Value::Null => ().into(),
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number_from_json(number),
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().map(from_json).collect(),
        Value::Object(map) => Jinja::from_pairs(map.iter().map(|(key, value)| (key, from_json(value)))),
    }
}

fn number_from_json(number: &Number) -> Jinja {
    if let Some(signed) = number.as_i64() {
        return signed.into();
    }
    if let Some(unsigned) = number.as_u64() {
        return unsigned.into();
    }
    number.as_f64().into()
}

pub(super) fn to_json(value: &Jinja) -> Result<Value, Error> {
    to_json_counting(value, &mut 0)
}

/// Converts the value and adds its size to `bytes`. It fails once `bytes` is more than an object may have.
pub(super) fn to_json_counting(value: &Jinja, bytes: &mut usize) -> Result<Value, Error> {
    convert(value, bytes, 0)
}

fn convert(value: &Jinja, bytes: &mut usize, depth: usize) -> Result<Value, Error> {
    *bytes += 2 + value.as_str().map_or(0, str::len);
    if *bytes > MAX_OBJECT_BYTES {
        return Err(invalid(TOO_LARGE));
    }
    if depth > MAX_DEPTH {
        return Err(invalid(format!("a value nests deeper than the limit of {MAX_DEPTH}")));
    }

    match value.kind() {
        ValueKind::Undefined | ValueKind::None => Ok(Value::Null),
        ValueKind::Bool => Ok(value.is_true().into()),
        ValueKind::Number => number_to_json(value).ok_or_else(|| invalid(format!("{value} cannot be written as JSON"))),
        ValueKind::Seq | ValueKind::Iterable => {
            value.try_iter()?.map(|item| convert(&item, bytes, depth + 1)).collect()
        }
        ValueKind::Map => {
            let mut map = Map::new();
            for (key, entry) in entries(value) {
                let name = key.as_str().map_or_else(|| key.to_string(), str::to_owned);
                *bytes += name.len();
                map.insert(name, convert(&entry, bytes, depth + 1)?);
            }
            Ok(Value::Object(map))
        }
        _ => Ok(value.to_string().into()),
    }
}

fn number_to_json(number: &Jinja) -> Option<Value> {
    if let Some(signed) = number.as_i64() {
        return Some(signed.into());
    }
    if let Ok(unsigned) = u64::try_from(number.clone()) {
        return Some(unsigned.into());
    }

    let float = f64::try_from(number.clone()).ok()?;
    json_number(float)
}

/// A lower bound on the value's length as JSON, in bytes.
pub(super) fn size(value: &Value) -> usize {
    match value {
        Value::String(text) => 1 + text.len(),
        Value::Array(items) => 1 + items.iter().map(size).sum::<usize>(),
        Value::Object(map) => 1 + map.iter().map(|(key, value)| key.len() + size(value)).sum::<usize>(),
        _ => 1,
    }
}
