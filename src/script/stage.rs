//! `stage`: a rule that acts on the run's objects of one kind.

use std::rc::Rc;

use mlua::Value;
use serde_json::json;

use super::{
    Session,
    binding::Values,
    branch::Branch,
    change::describe,
    failure::Place,
    json,
    options::delay,
    value::{self, Fields},
};
use crate::{
    api::Resource,
    error::{Error, Result},
    input::{duration, suggest},
    schedule::Delay,
    stage::{Condition, Rule, Step, Trigger, Wait},
    state::{Shape, States},
    template::{Edit, Jq, StateDefinition},
};

const FIELDS: [&str; 6] = ["when", "after", "create", "patch", "status", "delete"];
/// Each version of an object is judged by every stage of its kind.
const MAX_STAGES: usize = 1000;

impl Session {
    pub(super) async fn stage(self: Rc<Self>, place: Place, given: Values) -> Result<()> {
        let [kind, definition] = given.at_most("stage")?;
        let kind = value::text("a kind", &kind)?;
        let fields = Fields::of("a stage", &definition, &FIELDS)?;

        let when = fields.optional("when", value::text)?;
        let wait = fields.optional("after", |what, given| self.wait_of(what, given))?;
        let wait = wait.unwrap_or(Wait::Within(Delay::default()));
        let steps = self.steps_of(&fields)?;
        let description =
            json!(["stage", kind, when, describe_wait(&wait), Vec::from_iter(steps.iter().map(describe_step))]);
        self.declared.spend_on_value(&description)?;

        let number = self.stage_count.get() + 1;
        if number > MAX_STAGES {
            return Err(Error::input(format!("a run may have at most {MAX_STAGES} stages")));
        }
        self.stage_count.set(number);

        let known = self.known_kind(&kind)?;
        let connected = self.connect().await?;
        let resource = connected.load.finder.resource_of(&kind, known.as_ref()).await?;
        let defined = known.as_ref().map_or(&[][..], |known| &known.kind.states);
        let condition = when.map(|when| self.condition(&when, &kind, &resource, defined)).transpose()?;
        self.note_call(&description);

        let rule = Rule {
            name: place.line().map_or(format!("the stage for {kind}"), |line| format!("the stage for {kind} ({line})")),
            salt: Branch::current().next_step(),
            conditions: Vec::from_iter(condition),
            trigger: Trigger::Edge,
            wait,
            steps,
        };
        connected.stages.add(&resource, rule).await
    }

    /// Reads `when`. A bare word is the name of a state, and anything else is jq.
    fn condition(&self, when: &str, kind: &str, resource: &Resource, defined: &[StateDefinition]) -> Result<Condition> {
        if let Some(state) = defined.iter().find(|state| state.name == when) {
            return Ok(Condition::Holds(state.predicate.clone()));
        }
        if when == "gone" {
            return Err(
                Error::input("a stage cannot act on an object that is gone").hint(r#"use when = "terminating""#)
            );
        }

        let mut built_in = Shape::states(resource);
        built_in.retain(|state| state.bit != States::GONE);
        if let Some(state) = built_in.iter().find(|state| state.name == when) {
            return Ok(Condition::State(state.bit));
        }

        let is_word = when.chars().all(|character| character.is_alphanumeric() || matches!(character, '_' | '-'));
        if is_word && when != "true" {
            let names = built_in.iter().map(|state| state.name).chain(defined.iter().map(|state| &*state.name));
            return Err(suggest::unknown(&format!("{kind} state"), when, names));
        }
        Ok(Condition::Holds(self.jq(when).map_err(|error| error.at("when"))?))
    }

    /// Reads `after`. A string is a duration if it starts as a number does, or else jq.
    fn wait_of(&self, what: &str, given: &Value) -> Result<Wait> {
        let Value::String(_) = given else { return delay(what, given).map(Wait::Within) };
        let text = value::text(what, given)?;

        match (duration::parse(&text), self.jq(&text)) {
            (Ok(length), _) => Ok(Wait::Within(Delay::exactly(length))),
            (Err(error), _) if text.parse::<f64>().is_ok() => Err(error.at(what)),
            (_, Ok(expression)) => Ok(Wait::Computed(expression)),
            (Err(error), _) if text.starts_with(|first: char| first.is_alphanumeric() || first == '-') => {
                Err(error.at(what))
            }
            (_, Err(error)) => Err(error.at(what)),
        }
    }

    fn steps_of(&self, fields: &Fields) -> Result<Vec<Step>> {
        let create = fields.optional("create", |what, given| match given {
            Value::Table(_) => json::from_lua(what, given).map(Edit::Merge),
            _ => self.edit(what, given),
        })?;
        let patch = fields.optional("patch", |what, given| self.edit(what, given))?;
        let status = fields.optional("status", |what, given| self.status_step(what, given))?;
        let delete =
            fields.optional("delete", value::flag)?.unwrap_or(false).then_some(Step::Delete { at_once: false });

        let steps = [create.map(Step::Create), patch.map(Step::Patch), status, delete];
        let steps: Vec<Step> = steps.into_iter().flatten().collect();
        if steps.is_empty() {
            return Err(Error::input("a stage needs at least one of create, patch, status and delete = true"));
        }
        Ok(steps)
    }

    fn status_step(&self, what: &str, given: &Value) -> Result<Step> {
        if given.is_string() {
            return Jq::compile_for_status(&value::text(what, given)?).map(Step::Status);
        }
        let status = describe(&self.edit(what, given)?);
        Ok(Step::Patch(Edit::Merge(json!({"status": status}))))
    }
}

/// This and the next give the parts of a stage as the plan's hash takes them.
fn describe_wait(wait: &Wait) -> serde_json::Value {
    match wait {
        Wait::Within(delay) => json!([delay.least, delay.most]),
        Wait::Computed(expression) => expression.source().into(),
        Wait::Jittered { .. } => serde_json::Value::Null,
    }
}

fn describe_step(step: &Step) -> serde_json::Value {
    match step {
        Step::Create(edit) => json!({"create": describe(edit)}),
        Step::Patch(edit) => json!({"patch": describe(edit)}),
        Step::Status(expression) => json!({"status": expression.source()}),
        _ => "delete".into(),
    }
}
