//! CEL as kwok's Stages have it: `self` is the object, and there are a few more functions.
//!
//! kwok reads a Pod or a Node into its Go type, so a field that the JSON leaves out has Go's zero value there.

use std::{
    collections::{HashMap, HashSet},
    fmt,
    sync::{Arc, LazyLock},
};

use chrono::DateTime;
use kube_cel::cel::{IdedExpr, common::ast::Expr};
use regex::Regex;

use super::{
    MAX_EXPRESSION_BYTES, Program, Scope, Unfit, Value,
    functions::{NOW, SINCE_SECOND, UNIX_SECOND},
    parse_unchanged,
    rewrite::{children_mut, rewrite},
    untyped,
};
use crate::{
    apiserver::{
        json::{Map, Value as Json},
        schema::{self, Schema, Type},
    },
    error::Error,
    input::excerpt,
};

/// The variable that stands for `Rand()`. No expression can spell its name.
const RANDOM: &str = "@random";

pub(crate) struct StageExpression {
    source: String,
    program: Program,
    go_type: Option<Arc<Schema>>,
    /// The fields that the expression reads, apart from those that it asks about with `has`.
    unguarded: HashSet<String>,
}

/// The result of an expression. A duration is its number of nanoseconds, as it is to kwok.
pub(crate) enum StageValue {
    Bool(bool),
    Number(f64),
    Text(String),
    Other,
}

impl StageExpression {
    /// `go_type` is `Pod` or `Node` for an expression on objects of those kinds.
    pub fn compile(source: &str, go_type: Option<&str>) -> Result<Self, Error> {
        let program = compile(source).map_err(|(Unfit::Invalid(cause) | Unfit::Unsupported(cause))| {
            Error::input(excerpt(&cause, 400)).at(describe(source))
        })?;

        let go_type = go_type.map(|kind| schema::builtin(&schema::type_name("v1", kind)));
        Ok(Self { source: source.to_owned(), program, go_type, unguarded: unguarded_fields(source) })
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// `random` is what `Rand()` gives.
    pub fn evaluate(&self, object: &serde_json::Value, random: f64) -> Result<StageValue, String> {
        let object = &Json::from(object);
        let mut scope = Scope::new();
        scope
            .set("self", self.go_type.as_ref().map_or_else(|| untyped(object), |schema| self.as_in_go(schema, object)));
        scope.set(RANDOM, Value::Float(random));

        Ok(match scope.evaluate(&self.program)? {
            Value::Bool(flag) => StageValue::Bool(flag),
            Value::Int(number) => StageValue::Number(number as f64),
            Value::UInt(number) => StageValue::Number(number as f64),
            Value::Float(number) if !number.is_nan() => StageValue::Number(number),
            Value::Duration(length) => StageValue::Number(length.as_seconds_f64() * 1e9),
            Value::String(text) => StageValue::Text(text.to_string()),
            _ => StageValue::Other,
        })
    }

    fn as_in_go(&self, schema: &Schema, json: &Json) -> Value {
        match (json, &schema.element) {
            (Json::String(text), _) if schema.format == "date-time" => {
                DateTime::parse_from_rfc3339(text).map_or_else(|_| untyped(json), Value::Timestamp)
            }
            (Json::Array(items), Some(element)) => {
                Value::List(Arc::new(items.iter().map(|item| self.as_in_go(element, item)).collect()))
            }
            (Json::Object(given), None) if !schema.properties.is_empty() => {
                let mut fields = HashMap::new();
                for (name, field) in schema.properties.iter() {
                    let value = match given.get(name).filter(|value| !value.is_null()) {
                        Some(value) => self.as_in_go(field, value),
                        None if self.unguarded.contains(name.as_str()) => self.zero_of(field),
                        None => continue,
                    };
                    fields.insert(name.to_string(), value);
                }
                fields.into()
            }
            _ => untyped(json),
        }
    }

    fn zero_of(&self, schema: &Schema) -> Value {
        let is_struct = !schema.properties.is_empty();
        match schema.of {
            Type::String if schema.format != "date-time" => "".into(),
            Type::Integer => Value::Int(0),
            Type::Boolean => Value::Bool(false),
            Type::Array => Value::List(Arc::default()),
            // Go writes every struct that is not behind a pointer.
            Type::Object if !is_struct || schema.is_always_written => self.as_in_go(schema, &Map::new().into()),
            _ => Value::Null,
        }
    }
}

impl fmt::Display for StageExpression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&describe(&self.source))
    }
}

fn describe(source: &str) -> String {
    format!("CEL expression `{}`", excerpt(source.trim(), 120))
}

fn compile(source: &str) -> Result<Program, Unfit> {
    if source.len() > MAX_EXPRESSION_BYTES {
        return Err(Unfit::Unsupported(format!("it is longer than {MAX_EXPRESSION_BYTES} bytes")));
    }

    let mut expression = parse_unchanged(source)?;
    link_kwoks_functions(&mut expression);
    rewrite(&mut expression)?;
    Ok(Program::new(expression))
}

/// These functions are in the library under names that a definition's rule cannot spell.
fn link_kwoks_functions(expression: &mut IdedExpr) {
    children_mut(&mut expression.expr).into_iter().for_each(link_kwoks_functions);

    let Expr::Call(call) = &mut expression.expr else { return };
    match call.func_name.as_str() {
        "Now" => call.func_name = NOW.into(),
        "UnixSecond" => call.func_name = UNIX_SECOND.into(),
        "SinceSecond" => call.func_name = SINCE_SECOND.into(),
        "Rand" => expression.expr = Expr::Ident(RANDOM.into()),
        _ => {}
    }
}

/// A field that `has` asks about must stay absent, since `has` is false for a zero value.
fn unguarded_fields(source: &str) -> HashSet<String> {
    static FIELD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\.\s*(\w+)").expect("the expression is valid"));
    static GUARDED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\bhas\s*\([^()]*\.\s*(\w+)\s*\)").expect("the expression is valid"));

    let names = |pattern: &Regex| -> HashSet<String> {
        pattern.captures_iter(source).map(|found| found[1].to_owned()).collect()
    };
    &names(&FIELD) - &names(&GUARDED)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn judge(source: &str, go_type: Option<&str>) -> Result<bool, String> {
        let metadata = json!({"name": "p", "creationTimestamp": "2020-01-01T00:00:00Z"});
        let pod = json!({"metadata": metadata, "spec": {"containers": [{"name": "c"}]}});
        let value =
            StageExpression::compile(source, go_type).map_err(|error| error.to_string())?.evaluate(&pod, 0.25)?;
        Ok(matches!(value, StageValue::Bool(true)))
    }

    /// kwok 0.8 finds each of these true of such a pod.
    #[test]
    fn a_pods_missing_fields_have_gos_zero_values() {
        let sources = [
            "self.status.podIP == ''",
            "!has(self.metadata.deletionTimestamp) && !has(self.status.podIP)",
            "size(self.status.conditions) == 0 && size(self.metadata.finalizers) == 0",
            "!('a' in self.metadata.labels)",
            "self.spec.hostNetwork == false && self.spec.affinity == null",
            "self.metadata.creationTimestamp < Now()",
            "self.SinceSecond() >= 0.0 && Now().UnixSecond() > 5.0 && Rand() < 1.0",
        ];
        for source in sources {
            assert_eq!(judge(source, Some("Pod")), Ok(true), "{source}");
        }
    }

    #[test]
    fn a_missing_field_of_any_other_kind_is_an_error() {
        assert_eq!(judge("self.status.podIP == ''", None), Err("no such key: status".into()));
    }

    #[test]
    fn a_function_that_is_missing_is_refused_by_its_name() {
        assert!(judge("Quantity('1') > Quantity('2')", None).unwrap_err().contains("'Quantity'"));
    }
}
