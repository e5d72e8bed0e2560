//! Label selectors, as kube's expressions.
//!
//! kube converts and prints them. It has no parser for their text, and no `>` or `<`, so those are here.

use std::{cmp::Ordering, collections::BTreeSet, fmt};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use kube::core::{Expression, Selector};

use crate::{
    apiserver::{
        json::Value,
        status::{Outcome, Status},
    },
    names,
};

/// A label selector. Labels match it if they meet all its requirements.
#[derive(Clone, Debug, Default)]
pub(in crate::apiserver) struct Labels(Vec<Requirement>);

#[derive(Clone, Debug)]
enum Requirement {
    Expression(Expression),
    /// `key>limit` or `key<limit`. The label must be an integer that compares to the limit as `wanted`.
    Comparison {
        key: String,
        wanted: Ordering,
        limit: i64,
    },
}

impl Labels {
    /// Reads the text of a `labelSelector` parameter.
    pub fn parse(text: &str) -> Outcome<Self> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }

        let mut requirements = Vec::new();
        for term in split_terms(text) {
            let Some(requirement) = parse_requirement(term) else {
                return Err(Status::bad_request(format!("unable to parse requirement: {term:?}")));
            };
            requirements.push(requirement);
        }
        Ok(Self(requirements))
    }

    /// Reads a `LabelSelector`. Gives `None` if it has an unknown operator, or the wrong number of values for one.
    pub fn from_json(selector: &Value) -> Option<Self> {
        let selector = selector.to::<Option<LabelSelector>>().ok()?.unwrap_or_default();
        if !selector.match_expressions.iter().flatten().all(has_right_number_of_values) {
            return None;
        }

        // kube-apiserver prints a selector in the order of its keys.
        let mut expressions: Vec<Expression> = Selector::try_from(selector).ok()?.into_iter().collect();
        expressions.sort_by(|a, b| key_of(a).cmp(key_of(b)));
        Some(Self(expressions.into_iter().map(Requirement::Expression).collect()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether an object matches. `label` gives the value of one of its labels.
    ///
    /// kube's `SelectorExt` needs a map of owned strings. A list would build one per object, under a lock.
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|requirement| requirement.accepts(label(requirement.key())))
    }
}

impl Requirement {
    fn key(&self) -> &str {
        match self {
            Self::Expression(expression) => key_of(expression),
            Self::Comparison { key, .. } => key,
        }
    }

    /// Whether the requirement holds for an object whose label has the value `found`.
    fn accepts(&self, found: Option<&str>) -> bool {
        match self {
            Self::Expression(Expression::Equal(_, value)) => found == Some(value),
            Self::Expression(Expression::NotEqual(_, value)) => found != Some(value),
            Self::Expression(Expression::In(_, values)) => found.is_some_and(|found| values.contains(found)),
            Self::Expression(Expression::NotIn(_, values)) => found.is_none_or(|found| !values.contains(found)),
            Self::Expression(Expression::Exists(_)) => found.is_some(),
            Self::Expression(Expression::DoesNotExist(_)) => found.is_none(),
            Self::Comparison { wanted, limit, .. } => {
                let number = found.and_then(|found| found.parse::<i64>().ok());
                number.is_some_and(|number| number.cmp(limit) == *wanted)
            }
        }
    }
}

impl fmt::Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = self.0.iter().map(|requirement| match requirement {
            Requirement::Expression(expression) => expression.to_string(),
            Requirement::Comparison { key, wanted: Ordering::Greater, limit } => format!("{key}>{limit}"),
            Requirement::Comparison { key, limit, .. } => format!("{key}<{limit}"),
        });
        f.write_str(&terms.collect::<Vec<_>>().join(","))
    }
}

fn key_of(expression: &Expression) -> &str {
    match expression {
        Expression::Equal(key, _)
        | Expression::NotEqual(key, _)
        | Expression::In(key, _)
        | Expression::NotIn(key, _)
        | Expression::Exists(key)
        | Expression::DoesNotExist(key) => key,
    }
}

/// kube takes `In` with an empty list and `Exists` with values, which kube-apiserver refuses.
fn has_right_number_of_values(requirement: &LabelSelectorRequirement) -> bool {
    let needs_values = matches!(requirement.operator.as_str(), "In" | "NotIn");
    let has_values = requirement.values.as_ref().is_some_and(|values| !values.is_empty());
    needs_values == has_values
}

/// Splits a selector at the commas outside parentheses.
fn split_terms(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let ends_a_term = move |character| {
        match character {
            '(' => depth += 1,
            ')' => depth -= 1,
            _ => {}
        }
        character == ',' && depth == 0
    };
    text.split(ends_a_term).map(str::trim)
}

fn parse_requirement(term: &str) -> Option<Requirement> {
    if let Some(key) = term.strip_prefix('!') {
        return Some(Requirement::Expression(Expression::DoesNotExist(parse_key(key)?)));
    }

    let key_length = term.find([' ', '=', '!', '<', '>']).unwrap_or(term.len());
    let key = parse_key(&term[..key_length])?;
    let rest = term[key_length..].trim();
    if rest.is_empty() {
        return Some(Requirement::Expression(Expression::Exists(key)));
    }

    let operator = ["==", "=", "!=", "notin", "in", ">", "<"].into_iter().find(|it| rest.starts_with(it))?;
    let operand = rest[operator.len()..].trim();
    let expression = match operator {
        ">" => return Some(Requirement::Comparison { key, wanted: Ordering::Greater, limit: operand.parse().ok()? }),
        "<" => return Some(Requirement::Comparison { key, wanted: Ordering::Less, limit: operand.parse().ok()? }),
        "in" => Expression::In(key, parse_set(operand)?),
        "notin" => Expression::NotIn(key, parse_set(operand)?),
        "!=" => Expression::NotEqual(key, parse_value(operand)?),
        _ => Expression::Equal(key, parse_value(operand)?),
    };
    Some(Requirement::Expression(expression))
}

fn parse_key(text: &str) -> Option<String> {
    let key = text.trim();
    names::is_qualified_name(key).then(|| key.to_owned())
}

fn parse_value(text: &str) -> Option<String> {
    let value = text.trim();
    names::is_label_value(value).then(|| value.to_owned())
}

/// Reads `(a, b)`.
fn parse_set(text: &str) -> Option<BTreeSet<String>> {
    let values = text.strip_prefix('(')?.strip_suffix(')')?;
    values.split(',').map(parse_value).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use kube::core::SelectorExt;

    use super::*;
    use crate::apiserver::json::json;

    /// Whether a selector takes an object with the labels `app=web` and `rank=5`.
    fn takes(text: &str) -> bool {
        let labels = json!({"app": "web", "rank": "5"});
        Labels::parse(text).unwrap().matches(|key| labels[key].as_str())
    }

    #[test]
    fn an_empty_selector_takes_everything() {
        assert!(takes(" "));
    }

    #[test]
    fn each_operator_takes_what_it_should() {
        for text in ["app=web", "app == web", "app!=db", "app in (db, web)", "app notin (db)", "app", "!tier"] {
            assert!(takes(text), "{text}");
        }
    }

    #[test]
    fn each_operator_leaves_what_it_should() {
        for text in ["app=db", "app=", "app!=web", "app in (db)", "app notin (db,web)", "tier", "!app"] {
            assert!(!takes(text), "{text}");
        }
    }

    #[test]
    fn a_comparison_takes_only_an_integer_beyond_its_limit() {
        for text in ["rank>4", "rank < 6"] {
            assert!(takes(text), "{text}");
        }
        for text in ["rank>5", "rank<5", "app>0", "tier<9"] {
            assert!(!takes(text), "{text}");
        }
    }

    #[test]
    fn a_comma_outside_parentheses_starts_another_requirement() {
        assert!(takes("app in (db,web),rank=5"));
        assert!(!takes("app in (db,web),rank=6"));
    }

    #[test]
    fn matching_agrees_with_kube() {
        for text in ["a=x", "a!=x", "a in (x,y)", "a notin (x,y)", "a", "!a"] {
            let requirement = parse_requirement(text).unwrap();
            let Requirement::Expression(expression) = &requirement else { panic!("{text} is no expression") };

            for found in [None, Some(""), Some("x"), Some("z")] {
                let labels = BTreeMap::from_iter(found.map(|value| ("a".to_owned(), value.to_owned())));
                assert_eq!(requirement.accepts(found), expression.matches(&labels), "{text} on {found:?}");
            }
        }
    }

    #[test]
    fn malformed_text_is_refused() {
        for text in ["=a", "a b", "a=b c", "a in b", "a in (b", "a>b", "a,,b", "!", "!a=b"] {
            assert_eq!(Labels::parse(text).err().map(|refusal| refusal.code), Some(400), "{text}");
        }
    }

    #[test]
    fn a_label_selector_prints_in_the_order_of_its_keys() {
        let selector = json!({
            "matchLabels": {"b": "1"},
            "matchExpressions": [
                {"key": "c", "operator": "DoesNotExist"},
                {"key": "a", "operator": "In", "values": ["y", "x"]},
            ],
        });
        assert_eq!(Labels::from_json(&selector).unwrap().to_string(), "a in (x,y),b=1,!c");
    }

    #[test]
    fn a_missing_label_selector_is_an_empty_one() {
        for selector in [Value::Null, json!({}), json!({"matchLabels": null})] {
            assert!(Labels::from_json(&selector).is_some_and(|labels| labels.is_empty()), "{selector}");
        }
    }

    #[test]
    fn a_malformed_expression_is_refused() {
        let expressions = [
            json!({"key": "a", "operator": "In", "values": []}),
            json!({"key": "a", "operator": "Exists", "values": ["x"]}),
            json!({"key": "a", "operator": "Near"}),
        ];
        for expression in expressions {
            assert!(Labels::from_json(&json!({"matchExpressions": [expression]})).is_none(), "{expression}");
        }
    }
}

#[cfg(test)]
mod properties {
    use kube::core::SelectorExt;
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn expression() -> impl Strategy<Value = Expression> {
        let key = || "a|in|x\\.io/notin";
        let value = || "|1|in";
        let values = || prop::collection::btree_set(value(), 1..3);
        prop_oneof![
            (key(), value()).prop_map(|(key, value)| Expression::Equal(key, value)),
            (key(), value()).prop_map(|(key, value)| Expression::NotEqual(key, value)),
            (key(), values()).prop_map(|(key, values)| Expression::In(key, values)),
            (key(), values()).prop_map(|(key, values)| Expression::NotIn(key, values)),
            key().prop_map(Expression::Exists),
            key().prop_map(Expression::DoesNotExist),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn a_selector_that_kube_prints_matches_what_it_does_in_kube(
            expressions in prop::collection::vec(expression(), 0..4),
            labels in prop::collection::btree_map(r"a|in|x\.io/notin", "|1|in", 0..4),
        ) {
            let selector = Selector::from_iter(expressions);
            let parsed = Labels::parse(&selector.to_string()).unwrap();
            prop_assert_eq!(parsed.matches(|key| labels.get(key).map(String::as_str)), selector.matches(&labels));
        }

        #[test]
        fn any_text_is_refused_or_prints_as_a_selector_that_reads_the_same(
            text in r"(a|1|é|in|notin|[ ,=!<>()/-]){0,8}"
        ) {
            let Ok(selector) = Labels::parse(&text) else { return Ok(()) };
            let printed = selector.to_string();
            prop_assert_eq!(Labels::parse(&printed).unwrap().to_string(), printed);
        }
    }
}
