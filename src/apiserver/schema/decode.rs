//! Gives a built-in object the form that decoding it into Go's types and encoding it again would.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value};

use super::{Schema, Type};
use crate::{
    apiserver::json::Path,
    input::{excerpt, quantity::Quantity, type_of},
};

/// Drops unknown fields into `unknown`, and fills in defaults. A value of the wrong type is an error.
pub(in crate::apiserver) fn decode(
    schema: &Schema,
    value: &mut Value,
    path: Path<'_>,
    unknown: &mut Vec<String>,
) -> Result<(), String> {
    if !schema.of.admits(value) {
        return Err(format!(
            "{path} must be of type {}, not {}",
            format!("{:?}", schema.of).to_lowercase(),
            type_of(value)
        ));
    }
    match value {
        Value::Object(_) | Value::Array(_) if schema.keeps_unknown => Ok(()),
        Value::Object(map) if schema.of == Type::Object => match &schema.element {
            Some(element) => map
                .iter_mut()
                .try_for_each(|(key, entry)| decode_element(element, entry, Path::Key(&path, key), unknown)),
            None => decode_fields(schema, map, path, unknown),
        },
        Value::Array(items) if schema.of == Type::Array => items
            .iter_mut()
            .enumerate()
            .try_for_each(|(index, item)| decode_element(schema.item(), item, path.index(index), unknown)),
        _ if schema.format.is_empty() => Ok(()),
        _ => canonicalize(&schema.format, value)
            .map_err(|wanted| format!("{path} is {}, not {wanted}", excerpt(&value.to_string(), 80))),
    }
}

/// Go reads a null in a list or map as the type's zero value.
fn decode_element(schema: &Schema, value: &mut Value, path: Path<'_>, unknown: &mut Vec<String>) -> Result<(), String> {
    if value.is_null() {
        *value = match schema.of {
            Type::Object => Map::new().into(),
            Type::String => "".into(),
            _ => 0.into(),
        };
    }
    decode(schema, value, path, unknown)
}

fn decode_fields(
    schema: &Schema,
    map: &mut Map<String, Value>,
    path: Path<'_>,
    unknown: &mut Vec<String>,
) -> Result<(), String> {
    map.retain(|name, value| match schema.properties.get(name) {
        Some(field) => !(value.is_null() || field.omits_zero && field.of.admits(value) && is_zero(value)),
        None => {
            unknown.push(path.field(name).to_string());
            false
        }
    });
    for name in &schema.defaulted {
        if !map.contains_key(name) {
            map.extend(schema.properties[name].default.clone().map(|default| (name.clone(), default)));
        }
    }
    map.iter_mut().try_for_each(|(name, value)| decode(&schema.properties[name], value, path.field(name), unknown))
}

fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_i64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty(),
    }
}

/// On failure, says what the format is.
fn canonicalize(format: &str, value: &mut Value) -> Result<(), &'static str> {
    let text = value.as_str().unwrap_or_default();
    let time = || text.parse::<jiff::Timestamp>().ok().filter(|_| text.as_bytes().get(10) == Some(&b'T'));
    let canonical = match format {
        "quantity" => {
            Quantity::from_json(value).ok_or("a quantity such as 100m or 1Gi")?.rounded_up_to_millis().to_string()
        }
        "date-time" if text.len() == "2000-01-01T00:00:00Z".len() => return time().map(drop).ok_or("an RFC 3339 time"),
        "date-time" => format!("{:.0}", time().ok_or("an RFC 3339 time")?),
        "micro-time" => {
            let decimals =
                text.split_once('.').map_or(0, |(_, rest)| rest.bytes().take_while(u8::is_ascii_digit).count());
            format!("{:.6}", time().filter(|_| decimals == 6).ok_or("an RFC 3339 time with six decimals")?)
        }
        "byte" => return BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).map(drop).map_err(|_| "base64"),
        "int32" => {
            return value.as_i64().and_then(|number| i32::try_from(number).ok()).map(drop).ok_or("a 32-bit integer");
        }
        _ => return Ok(()),
    };
    *value = canonical.into();
    Ok(())
}
