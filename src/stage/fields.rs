//! The fields of an object that its rules look at.
//!
//! Every version of every object is judged, and most of a version is of no interest to any rule. Reading only these
//! fields takes a fraction of the time that the whole tree would.

use std::{borrow::Cow, collections::BTreeMap, fmt, sync::Arc};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor},
};
use serde_json::{Map, Value};

use super::{
    condition::Condition,
    rule::{Rule, Source, Trigger, Wait},
};
use crate::{
    error::{Error, Result},
    template::Jq,
};

/// What says which object it is, for requests and for random draws.
const IDENTITY: [&str; 4] = ["name", "namespace", "uid", "ownerReferences"];

pub(super) enum Fields {
    All,
    Only(BTreeMap<String, Fields>),
}

impl Fields {
    pub fn identity() -> Self {
        let mut fields = Self::Only(BTreeMap::new());
        for name in IDENTITY {
            fields.add(&["metadata", name]);
        }
        fields
    }

    /// What it takes to tell which of the rules fit, which is drawn, and how long it waits.
    pub fn judged_by(rules: &[Arc<Rule>]) -> Self {
        let mut fields = Self::identity();
        for rule in rules {
            for condition in &rule.conditions {
                fields.add_condition(condition);
            }
            if let Trigger::Drawn { weight_from, .. } = &rule.trigger {
                fields.add_source(weight_from.as_ref());
            }
            fields.add_wait(&rule.wait);
        }
        fields
    }

    fn add_condition(&mut self, condition: &Condition) {
        match condition {
            Condition::State(_) => {}
            Condition::Holds(expression) | Condition::Gives { expression, .. } => self.add_input_of(expression),
            Condition::Entry { map, key, .. } => self.add(&["metadata", map, key.as_str()]),
            Condition::Cel(_) => *self = Self::All,
        }
    }

    fn add_wait(&mut self, wait: &Wait) {
        match wait {
            Wait::Within(_) => {}
            Wait::Computed(expression) => self.add_input_of(expression),
            Wait::Jittered { least, most } => {
                self.add_source(least.from.as_ref());
                self.add_source(most.from.as_ref());
            }
        }
    }

    fn add_source(&mut self, source: Option<&Source>) {
        match source {
            None => {}
            Some(Source::Jq(expression)) => self.add_input_of(expression),
            Some(Source::Cel(_)) => *self = Self::All,
        }
    }

    fn add_input_of(&mut self, expression: &Jq) {
        self.add(expression.only_path_read());
    }

    /// Adds all that lies under the path.
    fn add(&mut self, path: &[impl AsRef<str>]) {
        let Self::Only(fields) = self else { return };
        match path {
            [] => *self = Self::All,
            [name, rest @ ..] => {
                let field = fields.entry(name.as_ref().to_owned()).or_insert(Self::Only(BTreeMap::new()));
                field.add(rest);
            }
        }
    }

    /// An object with at least these fields.
    pub fn read(&self, json: &str) -> Result<Value> {
        // A path may lead through something that is no map, and an expression must then meet that too.
        let outcome = self.deserialize(&mut serde_json::Deserializer::from_str(json));
        let outcome = outcome.or_else(|_| serde_json::from_str(json));
        outcome.map_err(|error| Error::cluster("it cannot be read").because(error))
    }
}

impl<'de> DeserializeSeed<'de> for &Fields {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        match self {
            Fields::All => Value::deserialize(deserializer),
            Fields::Only(wanted) => deserializer.deserialize_map(Picker { wanted }),
        }
    }
}

struct Picker<'a> {
    wanted: &'a BTreeMap<String, Fields>,
}

/// A key that is borrowed unless it has an escape.
#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for Picker<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut picked = Map::new();
        while let Some(Name(name)) = entries.next_key()? {
            if let Some(fields) = self.wanted.get(&*name) {
                picked.insert(name.into_owned(), entries.next_value_seed(fields)?);
            } else {
                entries.next_value::<IgnoredAny>()?;
            }
        }
        Ok(picked.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod() -> Value {
        json!({
            "metadata": {"name": "a", "labels": {"app": "web"}, "managedFields": [{"manager": "m"}]},
            "spec": {"nodeName": "n", "containers": [{"name": "c"}]},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
        })
    }

    fn read_for(expression: &Jq) -> Value {
        let mut fields = Fields::identity();
        fields.add_input_of(expression);
        fields.read(&pod().to_string()).unwrap()
    }

    #[test]
    fn a_path_reads_nothing_beside_it() {
        let read = read_for(&Jq::compile(".status.phase").unwrap());
        assert_eq!(read, json!({"metadata": {"name": "a"}, "status": {"phase": "Running"}}));
    }

    #[test]
    fn an_expression_gives_the_same_on_its_fields_as_on_the_whole() {
        let expressions = [
            ".",
            ".status.phase.deeper",
            ".status.missing.deeper",
            r#".status.conditions.[] | select(.type == "Ready") | .status"#,
            r#".metadata.labels["app"]"#,
            ".metadata | keys",
            ".spec.containers[0].name",
            ".spec.containers[.spec.containers | length - 1].name",
            ".status.missing // .spec.nodeName",
            ".status.phase as $phase | .spec.nodeName",
            "[.status.phase, .spec.nodeName]",
            ".status.phase + .spec.nodeName | length",
            ".status.phase |= 1",
            ".metadata.labels[.metadata.name]",
            r#".metadata.labels["\(.spec.nodeName[:0])app"]"#,
        ];
        for code in expressions {
            let expression = Jq::compile(code).unwrap();
            let outcome = |object: &Value| expression.project(object).map_err(|error| error.to_string());
            assert_eq!(outcome(&read_for(&expression)), outcome(&pod()), "{code}");
        }
    }
}
