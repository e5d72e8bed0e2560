//! Converts between JSON values and jaq's.

use jaq_json::{Num, Val};
use serde_json::Value;

use super::budget;
use crate::{
    error::{Error, Result},
    input::{excerpt, json_number},
};

pub(super) fn to_jaq(value: &Value) -> Val {
    match value {
        Value::Null => Val::Null,
        Value::Bool(flag) => Val::Bool(*flag),
        Value::Number(number) => match number.as_i128() {
            Some(whole) => Val::Num(Num::from_integral(whole)),
            None => Val::Num(Num::Float(number.as_f64().unwrap_or(f64::NAN))),
        },
        Value::String(text) => Val::from(text.clone()),
        Value::Array(items) => items.iter().map(to_jaq).collect(),
        Value::Object(map) => {
            let entries = map.iter().map(|(key, value)| (Val::from(key.clone()), to_jaq(value)));
            Val::obj(entries.collect())
        }
    }
}

/// Converts an expression's result. Weighing it first bounds the conversion's depth and size.
pub(super) fn from_jaq(value: &Val) -> Result<Value> {
    budget::weigh(value).map_err(Error::input)?;
    convert(value)
}

fn convert(value: &Val) -> Result<Value> {
    match value {
        Val::Null => Ok(Value::Null),
        Val::Bool(flag) => Ok(Value::Bool(*flag)),
        Val::Num(number) => convert_number(number).ok_or_else(|| not_json(value)),
        Val::TStr(bytes) | Val::BStr(bytes) => match str::from_utf8(bytes) {
            Ok(text) => Ok(text.into()),
            Err(error) => Err(not_json(value).with_source(error)),
        },
        Val::Arr(items) => items.iter().map(convert).collect(),
        Val::Obj(map) => {
            let entries = map.iter().map(|(key, value)| match convert(key)? {
                Value::String(key) => Ok((key, convert(value)?)),
                _ => Err(Error::input(format!("a key must be a string, not {key}"))),
            });
            entries.collect::<Result<_>>().map(Value::Object)
        }
    }
}

fn convert_number(number: &Num) -> Option<Value> {
    let text = number.to_string();
    if let Ok(signed) = text.parse::<i64>() {
        return Some(signed.into());
    }
    if let Ok(unsigned) = text.parse::<u64>() {
        return Some(unsigned.into());
    }

    let float = text.parse().ok()?;
    json_number(float)
}

fn not_json(value: &Val) -> Error {
    Error::input(format!("{} cannot be written as JSON", excerpt(&value.to_string(), 40)))
}
