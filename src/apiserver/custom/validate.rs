//! Validation of a custom resource against its OpenAPI schema. CEL rules are not run.

use serde_json::Value;

use crate::apiserver::{
    json::{Lenient, Path},
    registry::{Custom, ScalePaths},
    status::Faults,
};

impl Custom {
    pub fn validate(&self, object: &Value, old: Option<&Value>, scale: Option<&ScalePaths>, faults: &mut Faults) {
        self.check(&self.source, object, old, Path::Root(""), faults);
        for path in scale.into_iter().flat_map(|paths| [&paths.wanted, &paths.actual]) {
            let replicas = object.at(path);
            if !replicas.is_null() && replicas.as_i64().is_none_or(|count| !(0..=i32::MAX.into()).contains(&count)) {
                faults.invalid(path, replicas.clone(), "should be a non-negative integer");
            }
        }
    }

    /// A value that an update leaves as it was passes, so that a stricter schema locks nobody out.
    fn check(&self, schema: &Value, value: &Value, old: Option<&Value>, path: Path<'_>, faults: &mut Faults) {
        if old == Some(value) || value.is_null() && (schema["nullable"] == true || schema["type"].is_null()) {
            return;
        }
        if let Some(wanted) = wrong_type(schema, value) {
            return faults.invalid(path, value.clone(), format!("{path} in body must be of type {wanted}"));
        }
        if schema["enum"].as_array().is_some_and(|choices| !choices.contains(value)) {
            faults.unsupported(path, value, schema["enum"].items());
        }
        for rule in self.broken_rules(schema, value) {
            faults.invalid(path, value.clone(), format!("{path} in body {rule}"));
        }
        for name in
            schema["required"].items().iter().filter(|name| value.is_object() && value.get(name.text()).is_none())
        {
            faults.required(path.field(name.text()));
        }
        for (key, entry) in value.entries() {
            let field = schema["properties"].get(key).or(schema.get("additionalProperties"));
            field
                .into_iter()
                .for_each(|field| self.check(field, entry, old.and_then(|old| old.get(key)), path.field(key), faults));
        }
        let identity = |item: &Value| match schema["x-kubernetes-list-type"].text() {
            "set" => Some(item.to_string()),
            "map" => Some(
                schema["x-kubernetes-list-map-keys"]
                    .items()
                    .iter()
                    .map(|key| format!("{},", item[key.text()]))
                    .collect(),
            ),
            _ => None,
        };
        let mut seen = std::collections::HashSet::new();
        for (index, item) in value.items().iter().enumerate() {
            self.check(&schema["items"], item, None, path.index(index), faults);
            if identity(item).is_some_and(|identity| !seen.insert(identity)) {
                faults.duplicate(path.index(index), item);
            }
        }
        schema["allOf"].items().iter().for_each(|part| self.check(part, value, None, path, faults));
    }

    fn broken_rules(&self, schema: &Value, value: &Value) -> Vec<String> {
        let (size, least, most) = match value {
            Value::Number(number) => (number.as_f64().unwrap_or_default(), "minimum", "maximum"),
            Value::String(text) => (text.chars().count() as f64, "minLength", "maxLength"),
            Value::Array(items) => (items.len() as f64, "minItems", "maxItems"),
            Value::Object(map) => (map.len() as f64, "minProperties", "maxProperties"),
            _ => (0.0, "", ""),
        };
        let passing = |keyword: &str| {
            let passes = |part: &&Value| {
                let mut faults = Faults::default();
                self.check(part, value, None, Path::Root(""), &mut faults);
                faults.verdict("", "", "").is_ok()
            };
            schema.get(keyword).map(|parts| {
                parts.as_array().map_or(std::slice::from_ref(parts), Vec::as_slice).iter().filter(passes).count()
            })
        };
        let limit = |keyword: &str| schema[keyword].as_f64();
        let rules = [
            (
                least,
                limit(least).is_some_and(|limit| size < limit || size == limit && schema["exclusiveMinimum"] == true),
            ),
            (
                most,
                limit(most).is_some_and(|limit| size > limit || size == limit && schema["exclusiveMaximum"] == true),
            ),
            (
                "multipleOf",
                value.is_number()
                    && limit("multipleOf").is_some_and(|step| (size / step - (size / step).round()).abs() > 1e-9),
            ),
            (
                "pattern",
                value
                    .as_str()
                    .zip(schema["pattern"].as_str())
                    .is_some_and(|(text, pattern)| !self.matches(pattern, text)),
            ),
            ("format", !has_format(schema["format"].text(), value)),
            ("anyOf", passing("anyOf") == Some(0)),
            ("oneOf", passing("oneOf").is_some_and(|count| count != 1)),
            ("not", passing("not") == Some(1)),
        ];
        rules
            .into_iter()
            .filter(|(_, is_broken)| *is_broken)
            .map(|(keyword, _)| format!("must satisfy {keyword}: {}", schema[keyword]))
            .collect()
    }

    fn matches(&self, pattern: &str, text: &str) -> bool {
        let mut patterns = self.patterns.lock();
        patterns
            .entry(pattern.to_owned())
            .or_insert_with(|| regex::Regex::new(pattern).ok())
            .as_ref()
            .is_none_or(|regex| regex.is_match(text))
    }
}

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

fn has_format(format: &str, value: &Value) -> bool {
    use base64::{Engine, prelude::BASE64_STANDARD};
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
