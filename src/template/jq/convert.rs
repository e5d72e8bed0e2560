//! Between JSON values and jaq's.

use jaq_json::{Num, Val};
use serde_json::Value;

use super::budget;
use crate::{
    error::{Error, Result},
    input::json_number,
};

pub(super) fn to_jaq(value: &Value) -> Val {
    match value {
        Value::Null => Val::Null,
        Value::Bool(flag) => Val::Bool(*flag),
        Value::Number(number) => Val::Num(match number.as_i128() {
            Some(whole) => Num::from_integral(whole),
            None => Num::Float(number.as_f64().unwrap_or(f64::NAN)),
        }),
        Value::String(text) => Val::from(text.clone()),
        Value::Array(items) => items.iter().map(to_jaq).collect(),
        Value::Object(map) => {
            Val::obj(map.iter().map(|(key, value)| (Val::from(key.clone()), to_jaq(value))).collect())
        }
    }
}

pub(super) fn from_jaq(value: &Val) -> Result<Value> {
    budget::weigh(value).map_err(Error::input)?;
    convert(value)
}

fn convert(value: &Val) -> Result<Value> {
    Ok(match value {
        Val::Null => Value::Null,
        Val::Bool(flag) => Value::Bool(*flag),
        Val::Num(number) => {
            let text = number.to_string();
            let whole = text.parse::<i64>().map(Value::from).or_else(|_| text.parse::<u64>().map(Value::from));
            whole.ok().or_else(|| json_number(text.parse().ok()?)).ok_or_else(|| not_json(value))?
        }
        Val::TStr(bytes) | Val::BStr(bytes) => str::from_utf8(bytes).map_err(|_| not_json(value))?.into(),
        Val::Arr(items) => items.iter().map(convert).collect::<Result<_>>()?,
        Val::Obj(map) => {
            let entries = map.iter().map(|(key, value)| match convert(key)? {
                Value::String(key) => Ok((key, convert(value)?)),
                _ => Err(Error::input(format!("a key must be a string, not {key}"))),
            });
            Value::Object(entries.collect::<Result<_>>()?)
        }
    })
}

fn not_json(value: &Val) -> Error {
    Error::input(format!("{} cannot be written as JSON", crate::input::excerpt(&value.to_string(), 40)))
}
