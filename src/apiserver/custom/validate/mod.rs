//! Validation of a custom resource against its OpenAPI schema.

mod formats;

use std::collections::HashSet;

use super::{
    correlate::{field_schema, item_identity, old_items},
    rules,
};
use crate::apiserver::{
    json::{Lenient, Path, Value},
    re2,
    registry::{Custom, ScalePaths},
    status::Faults,
};

impl Custom {
    /// Adds to `faults` whatever breaks the schema. `old` is the stored object, on an update.
    pub fn validate(&self, object: &Value, old: Option<&Value>, scale: Option<&ScalePaths>, faults: &mut Faults) {
        check(&self.source, object, old, Path::Root(""), faults);

        if let Some(scale) = scale {
            check_replicas(object, &scale.wanted, faults);
            check_replicas(object, &scale.actual, faults);
        }

        let Some(with_rules) = &self.with_rules else { return };
        if faults.has_broken_shape() {
            let why = "some validation rules were not checked because the object was invalid; \
                correct the existing errors to complete validation";
            faults.invalid("<nil>", Value::Null, why);
        } else {
            rules::check_object(with_rules, object, old, faults);
        }
    }
}

/// A field that the scale subresource shows must fit a Scale's 32-bit count.
fn check_replicas(object: &Value, path: &str, faults: &mut Faults) {
    let replicas = object.at(path);
    let is_count = replicas.as_i64().is_some_and(|count| (0..=i32::MAX.into()).contains(&count));
    if !replicas.is_null() && !is_count {
        faults.invalid(path, replicas.clone(), "should be a non-negative integer");
    }
}

fn check(schema: &Value, value: &Value, old: Option<&Value>, path: Path<'_>, faults: &mut Faults) {
    // A value that an update leaves as it was passes ("ratcheting"), so that a stricter schema locks nobody out.
    if old == Some(value) {
        return;
    }
    if value.is_null() && (schema["nullable"] == true || schema["type"].is_null()) {
        return;
    }
    if let Some(wanted) = wrong_type(schema, value) {
        faults.wrong_type(path, wanted, type_name(value));
        return;
    }

    if let Some(choices) = schema["enum"].as_array()
        && !choices.contains(value)
    {
        faults.unsupported(path, value, choices);
    }
    for keyword in broken_keywords(schema, value) {
        report(keyword, schema, value, path, faults);
    }

    match value {
        Value::Object(_) => check_fields(schema, value, old, path, faults),
        Value::Array(items) => check_items(schema, items, old, path, faults),
        _ => {}
    }
    for part in schema["allOf"].items() {
        check(part, value, None, path, faults);
    }
}

fn check_fields(schema: &Value, map: &Value, old: Option<&Value>, path: Path<'_>, faults: &mut Faults) {
    for name in schema["required"].items() {
        if map.get(name.text()).is_none() {
            faults.required(path.field(name.text()));
        }
    }

    for (key, entry) in map.entries() {
        let Some(field) = field_schema(schema, key) else { continue };
        let old_entry = old.and_then(|old| old.get(key));
        check(field, entry, old_entry, path.field(key), faults);
    }
}

fn check_items(schema: &Value, items: &[Value], old: Option<&Value>, path: Path<'_>, faults: &mut Faults) {
    let old_items = old_items(schema, items, old);

    let mut seen = HashSet::new();
    for (index, item) in items.iter().enumerate() {
        check(&schema["items"], item, old_items[index], path.index(index), faults);

        let Some(identity) = item_identity(schema, item) else { continue };
        let is_new = seen.insert(identity);
        if !is_new {
            faults.duplicate(path.index(index), item);
        }
    }
}

/// The keywords of `schema` that `value` breaks, in the order in which they are reported.
fn broken_keywords(schema: &Value, value: &Value) -> Vec<&'static str> {
    let mut broken = Vec::new();

    if let Some(size) = Size::of(value) {
        if size.is_too_small(schema) {
            broken.push(size.lower_keyword);
        }
        if size.is_too_large(schema) {
            broken.push(size.upper_keyword);
        }
    }

    if !is_multiple(schema, value) {
        broken.push("multipleOf");
    }
    if !matches_pattern(schema, value) {
        broken.push("pattern");
    }
    if value.as_str().is_some_and(|text| !formats::fits(schema["format"].text(), text)) {
        broken.push("format");
    }

    let passing = |keyword: &str| schema.get(keyword).map(|parts| count_passing(parts, value));
    if passing("anyOf") == Some(0) {
        broken.push("anyOf");
    }
    if passing("oneOf").is_some_and(|count| count != 1) {
        broken.push("oneOf");
    }
    if passing("not") == Some(1) {
        broken.push("not");
    }

    broken
}

/// How many of `schemas`, which is a list or a single schema, `value` satisfies.
fn count_passing(schemas: &Value, value: &Value) -> usize {
    let schemas = match schemas {
        Value::Array(several) => several.as_slice(),
        single => std::slice::from_ref(single),
    };
    schemas.iter().filter(|schema| passes(schema, value)).count()
}

fn passes(schema: &Value, value: &Value) -> bool {
    let mut faults = Faults::default();
    check(schema, value, None, Path::Root(""), &mut faults);
    faults.verdict("", "", "").is_ok()
}

/// A pattern that does not compile matches everything. Its definition drew a warning.
fn matches_pattern(schema: &Value, value: &Value) -> bool {
    let Some(text) = value.as_str() else { return true };
    let Some(pattern) = schema["pattern"].as_str() else { return true };

    re2::compile(pattern).is_none_or(|regex| regex.is_match(text))
}

/// A number, or the length of another value, with the keywords that bound it.
struct Size {
    amount: f64,
    lower_keyword: &'static str,
    upper_keyword: &'static str,
}

impl Size {
    fn of(value: &Value) -> Option<Self> {
        let size = |amount, lower_keyword, upper_keyword| Some(Self { amount, lower_keyword, upper_keyword });
        match value {
            Value::Number(number) => size(number.as_f64().unwrap_or_default(), "minimum", "maximum"),
            Value::String(text) => size(text.chars().count() as f64, "minLength", "maxLength"),
            Value::Array(items) => size(items.len() as f64, "minItems", "maxItems"),
            Value::Object(map) => size(map.len() as f64, "minProperties", "maxProperties"),
            _ => None,
        }
    }

    fn is_too_small(&self, schema: &Value) -> bool {
        let Some(limit) = schema[self.lower_keyword].as_f64() else { return false };
        if schema["exclusiveMinimum"] == true { self.amount <= limit } else { self.amount < limit }
    }

    fn is_too_large(&self, schema: &Value) -> bool {
        let Some(limit) = schema[self.upper_keyword].as_f64() else { return false };
        if schema["exclusiveMaximum"] == true { self.amount >= limit } else { self.amount > limit }
    }
}

/// Checks `multipleOf`, with a tolerance for steps such as 0.1 that a float cannot hold exactly.
fn is_multiple(schema: &Value, value: &Value) -> bool {
    let Some(number) = value.as_f64() else { return true };
    let Some(step) = schema["multipleOf"].as_f64() else { return true };

    let steps = number / step;
    let has_remainder = (steps - steps.round()).abs() > 1e-9;
    !has_remainder
}

/// Says in kube-apiserver's words that `value` breaks a keyword, since operators' tests look for those words.
fn report(keyword: &str, schema: &Value, value: &Value, path: Path<'_>, faults: &mut Faults) {
    let limit = &schema[keyword];
    let count = value.items().len() + value.entries().count();
    let or_equal = |exclusive: &str| if schema[exclusive] == true { "" } else { " or equal to" };

    let demand = match keyword {
        "maxLength" => return faults.too_long(path, limit),
        "maxItems" | "maxProperties" => return faults.too_many(path, count, limit),
        "format" => return faults.wrong_type(path, limit.text(), value.text()),
        "minimum" => format!("should be greater than{} {limit}", or_equal("exclusiveMinimum")),
        "maximum" => format!("should be less than{} {limit}", or_equal("exclusiveMaximum")),
        "minLength" => format!("should be at least {limit} chars long"),
        "minItems" => format!("should have at least {limit} items"),
        "minProperties" => format!("should have at least {limit} properties"),
        "multipleOf" => format!("should be a multiple of {limit}"),
        "pattern" => format!("should match '{}'", limit.text()),
        "anyOf" => "must validate at least one schema (anyOf)".into(),
        "oneOf" => "must validate one and only one schema (oneOf)".into(),
        _ => "must not validate the schema (not)".into(),
    };

    let shown = if matches!(keyword, "minItems" | "minProperties") { count.into() } else { value.clone() };
    faults.invalid(path, shown, format!("{path} in body {demand}"));
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// The type that the schema wants, if `value` is of another.
fn wrong_type<'a>(schema: &'a Value, value: &Value) -> Option<&'a str> {
    let is_whole = value.as_f64().is_some_and(|number| number.fract() == 0.0);
    let wanted = if schema["x-kubernetes-int-or-string"] == true { "integer,string" } else { schema["type"].text() };

    let fits = match wanted {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "integer" => is_whole,
        "number" => value.is_number(),
        "boolean" => value.is_boolean(),
        "integer,string" => is_whole || value.is_string(),
        _ => true,
    };
    (!fits).then_some(wanted)
}

#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;
