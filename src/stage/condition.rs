//! Whether a rule fits an object.

use std::cell::OnceCell;

use serde_json::Value;

use crate::{
    apiserver::{StageExpression, StageValue},
    error::{Error, ErrorKind, Result},
    schedule::fractions,
    state::States,
    template::{Jq, JqInput},
};

pub(crate) enum Condition {
    /// The object is in a built-in state.
    State(States),
    Holds(Jq),
    /// A label or an annotation has this value. `map` is its field of the metadata.
    Entry {
        map: &'static str,
        key: String,
        value: String,
    },
    /// Whether a jq expression gives one of `values`, or with none listed anything but null, must equal `is_wanted`.
    Gives {
        expression: Jq,
        values: Vec<String>,
        is_wanted: bool,
    },
    Cel(StageExpression),
}

/// One version of an object, in the forms that expressions take.
pub(super) struct Subject<'a> {
    pub object: &'a Value,
    holds: States,
    seed: u64,
    /// With the seed, this decides all that is random about this version.
    identity: String,
    for_jq: OnceCell<JqInput>,
}

impl<'a> Subject<'a> {
    /// `plays` is how often rules have been played on the object, so that each play draws afresh.
    pub fn new(object: &'a Value, holds: States, seed: u64, plays: u64) -> Self {
        let metadata = &object["metadata"];
        let text = |field: &str| metadata[field].as_str().unwrap_or_default();

        // A StatefulSet makes a failed pod again under the same name, and must not fail for ever.
        let name = if metadata["ownerReferences"].is_array() { text("uid") } else { text("name") };
        let identity = format!("{}/{name} {plays}", text("namespace"));
        Self { object, holds, seed, identity, for_jq: OnceCell::new() }
    }

    /// A random fraction from 0 to below 1. Draws for different purposes are independent.
    pub fn draw(&self, purpose: &str) -> f64 {
        fractions(self.seed, &format!("{} {purpose}", self.identity))[0]
    }

    /// The results of an expression that are not null. As in kwok, one that fails on this object has none.
    pub fn results_of(&self, expression: &Jq) -> Result<Vec<Value>> {
        match expression.look_up(self.object) {
            Some(Value::Null) => Ok(Vec::new()),
            Some(value) => Ok(vec![value.clone()]),
            None => expression.results_or_none(self.for_jq()),
        }
    }

    pub fn evaluate(&self, expression: &StageExpression) -> Result<StageValue> {
        let outcome = expression.evaluate(self.object, self.draw(expression.source()));
        outcome.map_err(|cause| Error::input(cause).at(expression))
    }

    /// Fails if a condition cannot be judged, and no condition before it has decided.
    pub fn meets(&self, conditions: &[Condition]) -> Result<bool> {
        for condition in conditions {
            if !self.meets_one(condition)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn meets_one(&self, condition: &Condition) -> Result<bool> {
        match condition {
            Condition::State(state) => Ok(self.holds.has(*state)),
            Condition::Holds(predicate) => predicate.holds_for(self.for_jq()),
            Condition::Entry { map, key, value } => Ok(self.object["metadata"][map][key] == *value),
            Condition::Gives { expression, values, is_wanted } => {
                let results = self.results_of(expression)?;
                let is_given = results.iter().any(|result| values.is_empty() || is_among(result, values));
                Ok(is_given == *is_wanted)
            }
            Condition::Cel(expression) => match self.evaluate(expression)? {
                StageValue::Bool(holds) => Ok(holds),
                _ => Err(Error::input("it must give true or false").at(expression)),
            },
        }
    }

    fn for_jq(&self) -> &JqInput {
        self.for_jq.get_or_init(|| JqInput::new(self.object))
    }
}

fn is_among(result: &Value, values: &[String]) -> bool {
    match result {
        Value::String(text) => values.contains(text),
        Value::Bool(_) | Value::Number(_) => values.contains(&result.to_string()),
        _ => false,
    }
}

/// The messages of jq and of templates quote the values involved, which must not happen to a Secret's.
pub(super) fn without_secrets(error: Error, kind: &str) -> Error {
    if kind == "Secret" && error.kind() == ErrorKind::Input {
        return Error::input("it failed on a Secret, and the message is left out, since it may quote the content");
    }
    error
}
