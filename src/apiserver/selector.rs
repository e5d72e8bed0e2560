//! Label and field selectors.

use serde_json::Value;

use super::{
    json::Lenient,
    status::{Outcome, Status},
    store::Object,
};
use crate::names;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Test {
    Equals(String),
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    Absent,
    Above(i64),
    Below(i64),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Labels(Vec<(String, Test)>);

impl Labels {
    pub fn parse(text: &str) -> Outcome<Self> {
        let mut depth = 0;
        let outside_parentheses = |character| {
            depth += i32::from(character == '(') - i32::from(character == ')');
            character == ',' && depth == 0
        };
        let parts = text.split(outside_parentheses).filter(|_| !text.trim().is_empty());
        let requirements = parts.map(|part| {
            requirement(part.trim())
                .ok_or_else(|| Status::bad_request(format!("unable to parse requirement: {:?}", part.trim())))
        });
        Ok(Self(requirements.collect::<Outcome<_>>()?))
    }

    /// From a `LabelSelector`. `None` if it has an unknown operator, or the wrong number of values for one.
    pub fn from_json(selector: &Value) -> Option<Self> {
        let equal = selector["matchLabels"]
            .entries()
            .map(|(key, value)| Some((key.clone(), Test::Equals(value.text().to_owned()))));
        let expressions = selector["matchExpressions"].items().iter().map(|expression| {
            let mut values: Vec<String> =
                expression["values"].items().iter().map(|value| value.text().to_owned()).collect();
            values.sort();
            let test = match (expression["operator"].text(), values.is_empty()) {
                ("In", false) => Test::In(values),
                ("NotIn", false) => Test::NotIn(values),
                ("Exists", true) => Test::Exists,
                ("DoesNotExist", true) => Test::Absent,
                _ => return None,
            };
            Some((expression["key"].text().to_owned(), test))
        });
        let mut requirements: Vec<_> = equal.chain(expressions).collect::<Option<_>>()?;
        requirements.sort();
        Some(Self(requirements))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|(key, test)| {
            let found = label(key);
            let is_among = |values: &[String]| values.iter().any(|value| Some(value.as_str()) == found);
            let number = || found.and_then(|text| text.parse::<i64>().ok());
            match test {
                Test::Equals(value) => found == Some(value),
                Test::In(values) => is_among(values),
                Test::NotIn(values) => !is_among(values),
                Test::Exists => found.is_some(),
                Test::Absent => found.is_none(),
                Test::Above(limit) => number().is_some_and(|number| number > *limit),
                Test::Below(limit) => number().is_some_and(|number| number < *limit),
            }
        })
    }
}

impl std::fmt::Display for Labels {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let parts = self.0.iter().map(|(key, test)| match test {
            Test::Equals(value) => format!("{key}={value}"),
            Test::In(values) => format!("{key} in ({})", values.join(",")),
            Test::NotIn(values) => format!("{key} notin ({})", values.join(",")),
            Test::Exists => key.clone(),
            Test::Absent => format!("!{key}"),
            Test::Above(limit) => format!("{key}>{limit}"),
            Test::Below(limit) => format!("{key}<{limit}"),
        });
        f.write_str(&parts.collect::<Vec<_>>().join(","))
    }
}

fn requirement(text: &str) -> Option<(String, Test)> {
    let value = |text: &str| Some(text.trim().to_owned()).filter(|value| names::is_label_value(value));
    let set = |text: &str| {
        text.trim().strip_prefix('(')?.strip_suffix(')')?.split(',').map(value).collect::<Option<Vec<_>>>()
    };
    let (key, test) = match text.strip_prefix('!') {
        Some(key) => (key.trim(), Test::Absent),
        None => {
            let (key, rest) = text.split_at(text.find([' ', '=', '!', '<', '>']).unwrap_or(text.len()));
            let rest = rest.trim();
            let sign =
                ["==", "=", "!=", "notin", "in", ">", "<", ""].into_iter().find(|sign| rest.starts_with(sign))?;
            let operand = &rest[sign.len()..];
            let test = match sign {
                "==" | "=" => Test::Equals(value(operand)?),
                "!=" => Test::NotIn(vec![value(operand)?]),
                "in" => Test::In(set(operand)?),
                "notin" => Test::NotIn(set(operand)?),
                ">" => Test::Above(operand.trim().parse().ok()?),
                "<" => Test::Below(operand.trim().parse().ok()?),
                _ => operand.is_empty().then_some(Test::Exists)?,
            };
            (key, test)
        }
    };
    names::is_qualified_name(key).then(|| (key.to_owned(), test))
}

/// All that picks the objects of a list or watch.
#[derive(Default)]
pub(super) struct Selector {
    /// What their keys start with.
    pub prefix: String,
    labels: Labels,
    /// A path, a value, and whether the two must be equal or differ.
    fields: Vec<(String, String, bool)>,
}

impl Selector {
    /// `path_of` gives the stored path of a field that may be selected.
    pub fn parse(
        namespace: &str,
        labels: &str,
        fields: &str,
        path_of: impl Fn(&str) -> Option<String>,
    ) -> Outcome<Self> {
        let fields = fields.split(',').filter(|part| !part.is_empty()).map(|part| {
            let split = ["!=", "==", "="].into_iter().find_map(|sign| Some((part.split_once(sign)?, sign != "!=")));
            let ((name, value), is_equal) = split.ok_or_else(|| {
                Status::bad_request(format!("invalid selector: {fields:?}; can't understand {part:?}"))
            })?;
            let path =
                path_of(name).ok_or_else(|| Status::bad_request(format!("field label not supported: {name}")))?;
            Ok((path, value.to_owned(), is_equal))
        });
        let prefix = if namespace.is_empty() { String::new() } else { format!("{namespace}/") };
        Ok(Self { prefix, labels: Labels::parse(labels)?, fields: fields.collect::<Outcome<_>>()? })
    }

    pub fn takes_all(&self) -> bool {
        self.labels.is_empty() && self.fields.is_empty()
    }

    pub fn matches(&self, object: &Object) -> bool {
        // A flag or count that is left out reads as its zero.
        let is_same = |found: &str, wanted: &str, path: &str| {
            found == wanted
                || found.is_empty()
                    && matches!(
                        (path, wanted),
                        ("spec.unschedulable" | "spec.hostNetwork", "false") | ("status.succeeded", "0")
                    )
        };
        object.key.starts_with(&self.prefix)
            && self.labels.matches(|key| object.label(key))
            && self.fields.iter().all(|(path, value, is_equal)| is_same(object.field(path), value, path) == *is_equal)
    }
}
