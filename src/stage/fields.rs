//! The fields of an object that its rules look at.

use std::sync::Arc;

use serde_json::Value;

use super::{
    condition::Condition,
    rule::{Rule, Source, Trigger, Wait},
};
use crate::{
    error::{Error, Result},
    template::{self, Jq},
};

/// What says which object it is, for requests and for random draws.
const IDENTITY: [&str; 4] = ["name", "namespace", "uid", "ownerReferences"];

pub(super) struct Fields(template::Fields);

impl Fields {
    pub fn all() -> Self {
        Self(template::Fields::All)
    }

    pub fn identity() -> Self {
        let mut fields = template::Fields::default();
        for name in IDENTITY {
            fields.add(&["metadata", name]);
        }
        Self(fields)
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
            Condition::Entry { map, key, .. } => self.0.add(&["metadata", map, key.as_str()]),
            Condition::Cel(_) => *self = Self::all(),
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
            Some(Source::Cel(_)) => *self = Self::all(),
        }
    }

    fn add_input_of(&mut self, expression: &Jq) {
        self.0.add_all_of(expression.fields_seen());
    }

    /// An object with at least these fields.
    pub fn read(&self, json: &str) -> Result<Value> {
        self.0.read(json).map_err(|error| Error::cluster("it cannot be read").because(error))
    }
}
