//! Validation of a custom resource against its OpenAPI schema. CEL rules are not run.

use std::collections::{HashMap, HashSet};

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use regex::Regex;
use serde_json::Value;

use crate::apiserver::{
    json::{Lenient, Path},
    registry::{Custom, ScalePaths},
    status::Faults,
};

impl Custom {
    /// Adds to `faults` whatever breaks the schema. `old` is the stored object, on an update.
    pub fn validate(&self, object: &Value, old: Option<&Value>, scale: Option<&ScalePaths>, faults: &mut Faults) {
        let validator = Validator { patterns: &self.patterns };
        validator.check(&self.source, object, old, Path::Root(""), faults);

        if let Some(scale) = scale {
            check_replicas(object, &scale.wanted, faults);
            check_replicas(object, &scale.actual, faults);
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

struct Validator<'a> {
    /// The compiled form of each `pattern` met so far, or `None` for one that does not compile.
    patterns: &'a Mutex<HashMap<String, Option<Regex>>>,
}

impl Validator<'_> {
    fn check(&self, schema: &Value, value: &Value, old: Option<&Value>, path: Path<'_>, faults: &mut Faults) {
        // A value that an update leaves as it was passes ("ratcheting"), so that a stricter schema locks nobody out.
        if old == Some(value) {
            return;
        }
        if value.is_null() && (schema["nullable"] == true || schema["type"].is_null()) {
            return;
        }
        if let Some(wanted) = wrong_type(schema, value) {
            faults.invalid(path, value.clone(), format!("{path} in body must be of type {wanted}"));
            return;
        }

        if let Some(choices) = schema["enum"].as_array()
            && !choices.contains(value)
        {
            faults.unsupported(path, value, choices);
        }
        for keyword in self.broken_keywords(schema, value) {
            faults.invalid(path, value.clone(), format!("{path} in body must satisfy {keyword}: {}", schema[keyword]));
        }

        match value {
            Value::Object(_) => self.check_fields(schema, value, old, path, faults),
            Value::Array(items) => self.check_items(schema, items, path, faults),
            _ => {}
        }
        for part in schema["allOf"].items() {
            self.check(part, value, None, path, faults);
        }
    }

    fn check_fields(&self, schema: &Value, map: &Value, old: Option<&Value>, path: Path<'_>, faults: &mut Faults) {
        for name in schema["required"].items() {
            if map.get(name.text()).is_none() {
                faults.required(path.field(name.text()));
            }
        }

        for (key, entry) in map.entries() {
            let Some(field) = schema["properties"].get(key).or(schema.get("additionalProperties")) else { continue };
            let old_entry = old.and_then(|old| old.get(key));
            self.check(field, entry, old_entry, path.field(key), faults);
        }
    }

    fn check_items(&self, schema: &Value, items: &[Value], path: Path<'_>, faults: &mut Faults) {
        let mut seen = HashSet::new();
        for (index, item) in items.iter().enumerate() {
            self.check(&schema["items"], item, None, path.index(index), faults);

            let Some(identity) = item_identity(schema, item) else { continue };
            let is_new = seen.insert(identity);
            if !is_new {
                faults.duplicate(path.index(index), item);
            }
        }
    }

    /// The keywords of `schema` that `value` breaks, in the order in which they are reported.
    fn broken_keywords(&self, schema: &Value, value: &Value) -> Vec<&'static str> {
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
        if !self.matches_pattern(schema, value) {
            broken.push("pattern");
        }
        if !has_format(schema["format"].text(), value) {
            broken.push("format");
        }

        let passing = |keyword: &str| schema.get(keyword).map(|parts| self.count_passing(parts, value));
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
    fn count_passing(&self, schemas: &Value, value: &Value) -> usize {
        let schemas = match schemas {
            Value::Array(several) => several.as_slice(),
            single => std::slice::from_ref(single),
        };
        schemas.iter().filter(|schema| self.passes(schema, value)).count()
    }

    fn passes(&self, schema: &Value, value: &Value) -> bool {
        let mut faults = Faults::default();
        self.check(schema, value, None, Path::Root(""), &mut faults);
        faults.verdict("", "", "").is_ok()
    }

    /// A pattern that does not compile matches everything.
    fn matches_pattern(&self, schema: &Value, value: &Value) -> bool {
        let Some(text) = value.as_str() else { return true };
        let Some(pattern) = schema["pattern"].as_str() else { return true };

        let mut patterns = self.patterns.lock();
        let compiled = patterns.entry(pattern.to_owned()).or_insert_with(|| Regex::new(pattern).ok());
        compiled.as_ref().is_none_or(|regex| regex.is_match(text))
    }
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

/// What no two items of the list may share, or `None` if the list allows duplicates.
fn item_identity(list_schema: &Value, item: &Value) -> Option<String> {
    match list_schema["x-kubernetes-list-type"].text() {
        "set" => Some(item.to_string()),
        "map" => {
            let keys = list_schema["x-kubernetes-list-map-keys"].items();
            Some(keys.iter().map(|key| format!("{},", item[key.text()])).collect())
        }
        _ => None,
    }
}

/// The type that the schema wants, if `value` is of another.
fn wrong_type<'a>(schema: &'a Value, value: &Value) -> Option<&'a str> {
    let is_whole = value.as_f64().is_some_and(|number| number.fract() == 0.0);
    let wanted = if schema["x-kubernetes-int-or-string"] == true { "integer or string" } else { schema["type"].text() };

    let fits = match wanted {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "integer" => is_whole,
        "number" => value.is_number(),
        "boolean" => value.is_boolean(),
        "integer or string" => is_whole || value.is_string(),
        _ => true,
    };
    (!fits).then_some(wanted)
}

/// A format that is not listed here accepts every value.
fn has_format(format: &str, value: &Value) -> bool {
    let Some(text) = value.as_str() else {
        return format != "int32" || value.as_i64().is_none_or(|number| i32::try_from(number).is_ok());
    };

    match format {
        "date-time" => text.parse::<jiff::Timestamp>().is_ok(),
        "date" => text.parse::<jiff::civil::Date>().is_ok(),
        "ipv4" => text.parse::<std::net::Ipv4Addr>().is_ok(),
        "ipv6" => text.parse::<std::net::Ipv6Addr>().is_ok(),
        "cidr" => text.parse::<ipnet::IpNet>().is_ok(),
        "byte" => BASE64_STANDARD.decode(text).is_ok(),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each fault that `find` adds, as `field: message`.
    fn listed(find: impl FnOnce(&mut Faults)) -> Vec<String> {
        let mut faults = Faults::default();
        find(&mut faults);

        let Err(status) = faults.verdict("", "", "") else { return Vec::new() };
        let line = |cause: &Value| format!("{}: {}", cause["field"].text(), cause["message"].text());
        status.to_json()["details"]["causes"].items().iter().map(line).collect()
    }

    fn faults_of(schema: &Value, value: &Value, old: Option<&Value>) -> Vec<String> {
        let validator = Validator { patterns: &Mutex::default() };
        listed(|faults| validator.check(schema, value, old, Path::Root("spec"), faults))
    }

    #[test]
    fn each_keyword_accepts_and_refuses() {
        let cases = json!([
            {"schema": {"type": "integer"}, "good": 2.0, "bad": 2.5},
            {"schema": {"type": "string"}, "good": "", "bad": null},
            {"schema": {"type": "string", "nullable": true}, "good": null, "bad": 1},
            {"schema": {"x-kubernetes-int-or-string": true}, "good": "5%", "bad": true},
            {"schema": {"enum": ["a"]}, "good": "a", "bad": "b"},
            {"schema": {"minimum": 1}, "good": 1, "bad": 0},
            {"schema": {"minimum": 1, "exclusiveMinimum": true}, "good": 2, "bad": 1},
            {"schema": {"maximum": 1}, "good": 1, "bad": 2},
            {"schema": {"maximum": 1, "exclusiveMaximum": true}, "good": 0, "bad": 1},
            {"schema": {"maxLength": 1}, "good": "é", "bad": "ab"},
            {"schema": {"minItems": 1}, "good": [1], "bad": []},
            {"schema": {"maxProperties": 0}, "good": {}, "bad": {"a": 1}},
            {"schema": {"multipleOf": 0.1}, "good": 0.3, "bad": 0.35},
            {"schema": {"pattern": "^a+$"}, "good": "aa", "bad": "ab"},
            {"schema": {"format": "ipv4"}, "good": "10.0.0.1", "bad": "10.0.0"},
            {"schema": {"format": "int32"}, "good": 1, "bad": 1u64 << 31},
            {"schema": {"required": ["a"]}, "good": {"a": 1}, "bad": {}},
            {"schema": {"additionalProperties": {"type": "string"}}, "good": {"a": ""}, "bad": {"a": 1}},
            {"schema": {"allOf": [{"minimum": 1}, {"maximum": 2}]}, "good": 2, "bad": 3},
            {"schema": {"anyOf": [{"maximum": 1}, {"minimum": 3}]}, "good": 3, "bad": 2},
            {"schema": {"oneOf": [{"minimum": 1}, {"minimum": 3}]}, "good": 2, "bad": 3},
            {"schema": {"not": {"minimum": 1}}, "good": 0, "bad": 1},
            {"schema": {"x-kubernetes-list-type": "set"}, "good": [1, 2], "bad": [1, 1]},
            {
                "schema": {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["k"]},
                "good": [{"k": 1}, {"k": 2}], "bad": [{"k": 1, "v": 1}, {"k": 1, "v": 2}],
            },
        ]);

        for case in cases.items() {
            assert_eq!(faults_of(&case["schema"], &case["good"], None).len(), 0, "the good value of {case}");
            assert_eq!(faults_of(&case["schema"], &case["bad"], None).len(), 1, "the bad value of {case}");
        }
    }

    #[test]
    fn a_fault_names_the_path_and_the_keyword() {
        let schema = json!({"properties": {"sizes": {"items": {"maximum": 3}}}});
        let faults = faults_of(&schema, &json!({"sizes": [3, 4]}), None);
        assert_eq!(faults, ["spec.sizes[1]: Invalid value: 4: spec.sizes[1] in body must satisfy maximum: 3"]);
    }

    #[test]
    fn an_update_is_judged_only_on_what_it_changes() {
        let schema = json!({"additionalProperties": {"maximum": 3}});
        let faults = faults_of(&schema, &json!({"kept": 9, "changed": 9}), Some(&json!({"kept": 9, "changed": 1})));
        assert_eq!(faults, ["spec.changed: Invalid value: 9: spec.changed in body must satisfy maximum: 3"]);
    }

    #[test]
    fn replicas_are_absent_or_a_32_bit_count() {
        let cases = [(json!(null), 0), (json!(0), 0), (json!(-1), 1), (json!("1"), 1), (json!(1u64 << 31), 1)];
        for (replicas, expected) in cases {
            let faults = listed(|faults| check_replicas(&json!({"replicas": replicas}), ".replicas", faults));
            assert_eq!(faults.len(), expected, "{replicas}");
        }
    }
}

#[cfg(test)]
mod properties {
    use proptest::{prelude::*, sample::select, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    fn value() -> impl Strategy<Value = Value> {
        let scalar = select(vec![json!(true), json!(0), json!(2), json!(-1.5), json!(1e308), json!(""), json!("éa")]);
        scalar.prop_recursive(2, 8, 3, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::vec(("[ab]", inner), 0..3).prop_map(Value::from_iter),
            ]
        })
    }

    fn schema() -> impl Strategy<Value = Value> {
        let keywords = json!([
            {"type": "integer"}, {"type": "string"}, {"type": "object"}, {"minimum": 1}, {"maxLength": 1},
            {"minItems": 1}, {"multipleOf": 0}, {"pattern": "^a"}, {"pattern": "("}, {"enum": [0, ""]},
            {"required": ["a"]}, {"format": "date"}, {"x-kubernetes-list-type": "set"},
            {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["a"]},
        ]);
        select(keywords.items().to_vec()).prop_recursive(3, 8, 2, |inner| {
            (0..4, inner.clone(), inner).prop_map(|(form, first, second)| match form {
                0 => json!({"properties": {"a": first}, "additionalProperties": second}),
                1 => json!({"items": first}),
                2 => json!({"allOf": [first], "not": second}),
                _ => json!({"oneOf": [first, second]}),
            })
        })
    }

    fn passes(schema: &Value, value: &Value) -> bool {
        Validator { patterns: &Mutex::default() }.passes(schema, value)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn schemas_combine_as_in_logic(first in schema(), second in schema(), value in value()) {
            let meets_first = passes(&first, &value);
            let meets_second = passes(&second, &value);

            prop_assert_eq!(passes(&json!({"not": first}), &value), !meets_first);
            prop_assert_eq!(passes(&json!({"allOf": [first, second]}), &value), meets_first && meets_second);
            prop_assert_eq!(passes(&json!({"anyOf": [first, second]}), &value), meets_first || meets_second);
            prop_assert_eq!(passes(&json!({"oneOf": [first, second]}), &value), meets_first != meets_second);
        }

        #[test]
        fn a_list_passes_if_each_item_does(schema in schema(), items in prop::collection::vec(value(), 0..4)) {
            let expected = items.iter().all(|item| passes(&schema, item));
            prop_assert_eq!(passes(&json!({"items": schema}), &items.into()), expected);
        }
    }
}
