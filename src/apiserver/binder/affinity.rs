//! The node selectors of required node affinity, which pods and volumes have alike.

use std::{cmp::Ordering, collections::BTreeMap};

use serde::Deserialize;

/// A node must match one of the terms.
#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct NodeSelector {
    node_selector_terms: Vec<Term>,
}

/// A node must meet all the requirements. A term without any matches no node.
#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Term {
    match_expressions: Vec<Requirement>,
    /// The only field is the node's name.
    match_fields: Vec<Requirement>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
struct Requirement {
    key: String,
    operator: String,
    values: Vec<String>,
}

impl NodeSelector {
    pub fn matches(&self, name: &str, labels: &BTreeMap<String, String>) -> bool {
        self.node_selector_terms.iter().any(|term| term.matches(name, labels))
    }

    /// The one node that can match, if the selector names it. That of a DaemonSet's pod does.
    pub fn only_node(&self) -> Option<&str> {
        let [term] = self.node_selector_terms.as_slice() else { return None };
        let named = term.match_fields.iter().find(|field| field.operator == "In" && field.values.len() == 1)?;
        Some(&named.values[0])
    }
}

impl Term {
    fn matches(&self, name: &str, labels: &BTreeMap<String, String>) -> bool {
        let is_empty = self.match_expressions.is_empty() && self.match_fields.is_empty();
        let label = |key: &String| labels.get(key).map(String::as_str);

        !is_empty
            && self.match_expressions.iter().all(|requirement| requirement.accepts(label(&requirement.key)))
            && self.match_fields.iter().all(|requirement| requirement.accepts(Some(name)))
    }
}

impl Requirement {
    fn accepts(&self, value: Option<&str>) -> bool {
        let is_listed = self.values.iter().any(|listed| Some(listed.as_str()) == value);

        match self.operator.as_str() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => self.compare(value).is_some_and(Ordering::is_gt),
            "Lt" => self.compare(value).is_some_and(Ordering::is_lt),
            _ => false,
        }
    }

    /// How the value compares to the requirement's, if both are integers.
    fn compare(&self, value: Option<&str>) -> Option<Ordering> {
        let number: i64 = value?.parse().ok()?;
        let limit: i64 = self.values.first()?.parse().ok()?;
        Some(number.cmp(&limit))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apiserver::json::{Value, json};

    /// Whether the node `n`, whose `size` is 10, matches.
    fn matches(terms: &Value) -> bool {
        let selector: NodeSelector = json!({"nodeSelectorTerms": terms}).to().unwrap();
        selector.matches("n", &BTreeMap::from([("size".into(), "10".into())]))
    }

    #[test]
    fn each_operator_accepts_and_refuses() {
        for (operator, good, bad) in [("In", "10", "9"), ("NotIn", "9", "10"), ("Gt", "9", "10"), ("Lt", "11", "x")] {
            let terms =
                |value| json!([{"matchExpressions": [{"key": "size", "operator": operator, "values": [value]}]}]);
            assert!(matches(&terms(good)) && !matches(&terms(bad)), "{operator}");
        }
    }

    #[test]
    fn one_term_must_match_as_a_whole() {
        let named = json!([{"key": "metadata.name", "operator": "In", "values": ["n"]}]);
        let zoned = json!([{"key": "zone", "operator": "Exists"}]);

        assert!(matches(&json!([{"matchExpressions": zoned}, {"matchFields": named}])));
        assert!(!matches(&json!([{"matchExpressions": zoned, "matchFields": named}])));
        assert!(!matches(&json!([{}])));
    }
}
