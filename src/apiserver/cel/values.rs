//! JSON as the values of CEL.

use std::{collections::HashMap, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::{DateTime, TimeDelta};
use kube_cel::cel::{Value, objects::OptionalValue};

use crate::apiserver::json::{Lenient, Value as Json};

pub(in crate::apiserver) fn optional(value: Option<Value>) -> Value {
    Value::Opaque(Arc::new(value.map_or_else(OptionalValue::none, OptionalValue::of)))
}

pub(in crate::apiserver) fn untyped(json: &Json) -> Value {
    typed(&Json::Null, json)
}

/// A value with the types that its OpenAPI schema gives it. A field that is null counts as absent.
pub(in crate::apiserver) fn typed(schema: &Json, json: &Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => match number.as_i64() {
            Some(whole) if schema["type"] != "number" => Value::Int(whole),
            _ if schema["type"] == "integer" => Value::Int(number.as_f64().unwrap_or_default() as i64),
            _ => Value::Float(number.as_f64().unwrap_or_default()),
        },
        Json::String(text) => formatted(schema["format"].text(), text).unwrap_or_else(|| text.as_str().into()),
        Json::Array(items) => Value::List(Arc::new(items.iter().map(|item| typed(&schema["items"], item)).collect())),
        Json::Object(map) => {
            let mut fields = HashMap::new();
            for (key, entry) in map {
                match schema["properties"].get(key) {
                    Some(_) if entry.is_null() => None,
                    Some(field) => fields.insert(key.to_string(), typed(field, entry)),
                    None => fields.insert(key.to_string(), typed(&schema["additionalProperties"], entry)),
                };
            }
            fields.into()
        }
    }
}

fn formatted(format: &str, text: &str) -> Option<Value> {
    match format {
        "byte" => BASE64_STANDARD.decode(text).ok().map(Value::from),
        "date-time" => DateTime::parse_from_rfc3339(text).ok().map(Value::Timestamp),
        "date" => formatted("date-time", &format!("{text}T00:00:00Z")),
        "duration" => {
            let span: jiff::Span = text.parse().ok()?;
            let duration = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?;
            Some(Value::Duration(TimeDelta::nanoseconds(duration.as_nanos().try_into().ok()?)))
        }
        _ => None,
    }
}
