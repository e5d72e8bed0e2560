//! Label and field selectors: which objects a list, a watch or a delete of a collection is about.
//!
//! This module only computes. It reads a stored object's labels and fields from the index, and never parses its JSON.

mod labels;

pub(super) use labels::Labels;
use serde_json::Value;

use super::{
    status::{Outcome, Status},
    store::{Object, key_of},
};

/// All that picks the objects of a request: its namespace, its label selector and its field selector.
#[derive(Default)]
pub(super) struct Selector {
    /// What the objects' keys start with.
    pub prefix: String,
    labels: Labels,
    fields: Vec<FieldRequirement>,
}

impl Selector {
    /// `path_of` gives the stored path of a field, or `None` if a selector may not name it.
    pub fn parse(
        namespace: &str,
        labels: &str,
        fields: &str,
        path_of: impl Fn(&str) -> Option<String>,
    ) -> Outcome<Self> {
        let prefix = if namespace.is_empty() { String::new() } else { format!("{namespace}/") };
        Ok(Self { prefix, labels: Labels::parse(labels)?, fields: parse_fields(fields, path_of)? })
    }

    /// If only one name can match, this spares a list the walk through all the others in the namespace.
    pub fn narrow_to_name(&mut self, namespace: &str) {
        if let Some(name) = self.fields.iter().find(|field| field.path == "metadata.name" && !field.is_negated) {
            self.prefix = key_of(namespace, &name.value);
        }
    }

    /// The path and the value of a field that every matching object has.
    pub fn required_field(&self) -> Option<(&str, &str)> {
        let is_exact = |field: &&FieldRequirement| !field.is_negated && field.value != zero_of(&field.path);
        self.fields.iter().find(is_exact).map(|field| (&*field.path, &*field.value))
    }

    /// Whether every object with the prefix matches.
    pub fn takes_all(&self) -> bool {
        self.labels.is_empty() && self.fields.is_empty()
    }

    pub fn matches(&self, object: &Object) -> bool {
        object.key.starts_with(&self.prefix)
            && self.labels.matches(|key| object.label(key))
            && self.fields.iter().all(|requirement| requirement.accepts(object.field(&requirement.path)))
    }
}

/// The same selectors for a client, which must know what a watch is going to show it.
pub(crate) struct JsonSelector(Selector);

impl JsonSelector {
    pub fn parse(labels: &str, fields: &str) -> Option<Self> {
        Selector::parse("", labels, fields, |path| Some(path.to_owned())).ok().map(Self)
    }

    pub fn takes_all(&self) -> bool {
        self.0.takes_all()
    }

    pub fn matches(&self, object: &Value) -> bool {
        let Selector { labels, fields, .. } = &self.0;
        labels.matches(|key| object["metadata"]["labels"][key].as_str())
            && fields.iter().all(|requirement| requirement.accepts(&Self::field(object, &requirement.path)))
    }

    pub fn required_field(&self) -> Option<(&str, &str)> {
        self.0.required_field()
    }

    pub fn field(object: &Value, path: &str) -> String {
        match path.split('.').fold(object, |value, key| &value[key]) {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        }
    }
}

struct FieldRequirement {
    path: String,
    value: String,
    /// Whether the field must differ from the value.
    is_negated: bool,
}

impl FieldRequirement {
    fn accepts(&self, found: &str) -> bool {
        let is_equal = found == self.value || (found.is_empty() && self.value == zero_of(&self.path));
        is_equal != self.is_negated
    }
}

/// What a field reads as when the object leaves it out, as Go does with a false flag or a count of 0.
fn zero_of(path: &str) -> &'static str {
    match path {
        "spec.unschedulable" | "spec.hostNetwork" => "false",
        "status.succeeded" => "0",
        _ => "",
    }
}

fn parse_fields(text: &str, path_of: impl Fn(&str) -> Option<String>) -> Outcome<Vec<FieldRequirement>> {
    let mut requirements = Vec::new();
    for term in text.split(',').filter(|term| !term.is_empty()) {
        // `=` is last, because the other two contain it.
        let operator = ["!=", "==", "="].into_iter().find(|operator| term.contains(operator));
        let Some((name, value)) = operator.and_then(|operator| term.split_once(operator)) else {
            return Err(Status::bad_request(format!("invalid selector: {text:?}; can't understand {term:?}")));
        };
        let Some(path) = path_of(name) else {
            return Err(Status::bad_request(format!("field label not supported: {name}")));
        };

        requirements.push(FieldRequirement { path, value: value.to_owned(), is_negated: operator == Some("!=") });
    }
    Ok(requirements)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apiserver::{
        json::json,
        store::{Collection, Revision, Swap},
    };

    fn parse(namespace: &str, fields: &str) -> Outcome<Selector> {
        Selector::parse(namespace, "", fields, |field| (field != "unknown").then(|| field.to_owned()))
    }

    /// Whether a selector takes the pod `team/web`, which is on the node `a`.
    fn takes(namespace: &str, fields: &str) -> bool {
        let selectable = ["spec.nodeName", "spec.hostNetwork", "status.podIP"].map(String::from);
        let pods = Collection::new(Revision::default(), selectable.into());
        let pod = pods
            .swap("team/web", None, &mut json!({"spec": {"nodeName": "a"}}), Swap::Put { fits_generation: None })
            .unwrap();

        parse(namespace, fields).unwrap().matches(&pod)
    }

    #[test]
    fn each_field_operator_compares_the_field() {
        for fields in ["spec.nodeName=a", "spec.nodeName==a", "spec.nodeName!=b", "spec.nodeName!="] {
            assert!(takes("", fields), "{fields}");
        }
        for fields in ["spec.nodeName=b", "spec.nodeName==b", "spec.nodeName!=a", "spec.nodeName="] {
            assert!(!takes("", fields), "{fields}");
        }
    }

    #[test]
    fn every_field_requirement_must_hold() {
        assert!(takes("", "metadata.name=web,metadata.namespace=team"));
        assert!(!takes("", "metadata.name=web,metadata.namespace=other"));
    }

    #[test]
    fn a_field_that_is_left_out_reads_as_its_zero() {
        assert!(takes("", "status.podIP="));
        assert!(takes("", "spec.hostNetwork=false"));
        assert!(!takes("", "spec.hostNetwork!=false"));
    }

    #[test]
    fn a_namespace_does_not_match_one_that_it_is_a_prefix_of() {
        assert!(takes("team", ""));
        assert!(!takes("tea", ""));
    }

    #[test]
    fn a_field_that_is_not_selectable_is_refused() {
        let refusal = parse("", "unknown=a").err().unwrap();
        assert_eq!(refusal.to_json()["message"], "field label not supported: unknown");
    }

    #[test]
    fn a_field_without_an_operator_is_refused() {
        assert_eq!(parse("", "spec.nodeName").err().unwrap().code, 400);
    }
}
