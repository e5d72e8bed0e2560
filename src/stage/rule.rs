//! The one form that a script's `stage` and kwok's Stage documents both compile to.

use std::{fmt, sync::Arc, time::Duration};

use serde_json::Value;

use super::condition::Condition;
use crate::{
    api::Patch,
    apiserver::StageExpression,
    schedule::Delay,
    template::{Edit, Jq, StageTemplate},
};

pub(crate) struct Rule {
    /// How messages name the rule, such as `the Stage pod-ready (stages.yaml:1)`.
    pub name: String,
    /// This sets the rule's random draws apart from those of others. Moving a file or a line does not change it.
    pub salt: String,
    /// The rule fits an object for which all of these hold.
    pub conditions: Vec<Condition>,
    pub trigger: Trigger,
    pub wait: Wait,
    pub steps: Vec<Step>,
}

/// When a rule that fits is played.
pub(crate) enum Trigger {
    /// Each time it comes to fit, whatever other rules do. A script's stages work this way.
    Edge,
    /// At each version of the object, one of the Stages that fit is drawn by weight, and replaces the one before.
    Drawn { weight: i64, weight_from: Option<Source> },
}

pub(crate) enum Wait {
    Within(Delay),
    /// A jq expression that gives seconds or a duration.
    Computed(Jq),
    /// kwok's form, in which each end may come from the object. The upper end wins if it is below the lower one.
    Jittered {
        least: End,
        most: End,
    },
}

/// One end of a Stage's delay. The fixed length holds for an object from which none can be had.
#[derive(Default)]
pub(crate) struct End {
    pub fixed: Option<Duration>,
    pub from: Option<Source>,
}

/// An expression by which a Stage takes a number from the object.
pub(crate) enum Source {
    Jq(Jq),
    Cel(Box<StageExpression>),
}

pub(crate) enum Step {
    /// Creates other objects, unless the run has made them already.
    Create(Edit),
    /// Edits the object, with its status.
    Patch(Edit),
    /// A jq expression from the object to its new status.
    Status(Jq),
    Delete {
        at_once: bool,
    },
    /// Sends what a template makes as a patch of the object.
    Render(Rendered),
    /// Creates the object that a template makes, or patches it if it exists.
    Apply(Rendered),
    Finalizers(Finalizers),
    Event(Event),
}

/// A request whose body comes from a template.
pub(crate) struct Rendered {
    pub template: StageTemplate,
    /// The field of the object that the template's output is about. It is empty for the whole object.
    pub root: String,
    pub subresource: Option<Arc<str>>,
    pub patch: Patch,
}

pub(crate) struct Finalizers {
    pub removes_all: bool,
    pub remove: Vec<String>,
    pub add: Vec<String>,
}

pub(crate) struct Event {
    pub r#type: String,
    pub reason: String,
    pub message: String,
}

impl Rule {
    pub(super) fn is_drawn(&self) -> bool {
        matches!(self.trigger, Trigger::Drawn { .. })
    }

    /// Whether the rule may add or remove a finalizer of its object.
    pub(super) fn may_change_finalizers(&self) -> bool {
        self.steps.iter().any(|step| match step {
            Step::Finalizers(_) => true,
            Step::Patch(Edit::Merge(patch)) => patch["metadata"].get("finalizers").is_some(),
            Step::Patch(Edit::Jq(expression)) => expression.source().contains("finalizers"),
            Step::Render(rendered) => rendered.template.source().contains("finalizers"),
            _ => false,
        })
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Finalizers {
    /// The finalizers that an object has after this step.
    pub(super) fn applied_to(&self, before: &[String]) -> Vec<String> {
        let stays = |name: &&String| !self.removes_all && !self.remove.contains(name);
        let mut after: Vec<String> = before.iter().filter(stays).cloned().collect();

        for name in &self.add {
            if !after.contains(name) {
                after.push(name.clone());
            }
        }
        after
    }
}

pub(super) fn finalizers_of(object: &Value) -> Vec<String> {
    let names = object["metadata"]["finalizers"].as_array().into_iter().flatten();
    names.filter_map(Value::as_str).map(str::to_owned).collect()
}
