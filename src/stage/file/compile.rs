//! From the fields of a Stage document to a rule.

use std::time::Duration;

use super::document::{self, ExpressionFrom, MatchExpression, Next, Operator, PatchType, Requirement, Selector, Spec};
use crate::{
    api::Patch,
    apiserver::StageExpression,
    error::{Error, Result},
    input::duration::LONGEST,
    names::is_dns_label,
    stage::{
        condition::Condition,
        rule::{End, Event, Finalizers, Rendered, Rule, Source, Step, Trigger, Wait},
    },
    template::{Jq, StageTemplate},
};

pub(super) struct Compiler<'a> {
    /// `Pod` or `Node`, if the Stage is for one of those. kwok reads them as Go types, and all other kinds as JSON.
    pub go_type: Option<&'static str>,
    /// Hears of a field that kwok ignores too.
    pub warn: &'a mut dyn FnMut(&str),
}

impl Compiler<'_> {
    /// Gives `None` for a Stage that fits no object.
    pub fn rule(&mut self, name: String, salt: String, spec: Spec) -> Result<Option<Rule>> {
        let Some(selector) = spec.selector else {
            (self.warn)("has no selector, so it fits no object; `selector: {}` fits all");
            return Ok(None);
        };

        let steps = match (spec.steps.filter(|steps| !steps.is_empty()), spec.next) {
            (Some(steps), next) => {
                if next.is_some() {
                    (self.warn)("has steps, so its next has no effect");
                }
                steps
            }
            (None, Some(next)) => self.steps_of(next),
            (None, None) => Vec::new(),
        };

        let delay = spec.delay.unwrap_or_default();
        Ok(Some(Rule {
            name,
            salt,
            conditions: self.conditions(selector).map_err(|error| error.at("selector"))?,
            trigger: Trigger::Drawn {
                weight: spec.weight.unwrap_or(0).into(),
                weight_from: self.source(spec.weight_from).map_err(|error| error.at("weightFrom"))?,
            },
            wait: Wait::Jittered {
                least: self.end(delay.duration_milliseconds, delay.duration_from)?,
                most: self.end(delay.jitter_duration_milliseconds, delay.jitter_duration_from)?,
            },
            steps: self.steps(steps)?,
        }))
    }

    fn conditions(&self, selector: Selector) -> Result<Vec<Condition>> {
        let mut conditions = Vec::new();
        for (map, entries) in [("labels", selector.match_labels), ("annotations", selector.match_annotations)] {
            conditions.extend(entries.into_iter().flatten().map(|(key, value)| Condition::Entry { map, key, value }));
        }
        for expression in selector.match_expressions.into_iter().flatten() {
            conditions.push(self.condition(expression)?);
        }

        // As in kwok, CEL comes last, so it may rely on what the other conditions have found.
        conditions.sort_by_key(|condition| matches!(condition, Condition::Cel(_)));
        Ok(conditions)
    }

    fn condition(&self, expression: MatchExpression) -> Result<Condition> {
        let MatchExpression { cel, jq, key, operator, values } = expression;
        let requirement = match (cel, jq, key, operator) {
            (Some(cel), None, None, None) => return self.cel(&cel.expression).map(Condition::Cel),
            // A Stage that kwok has written out has both forms, and kwok reads the newer one.
            (None, Some(requirement), ..) => requirement,
            (None, None, Some(key), Some(operator)) => Requirement { key, operator, values },
            _ => {
                return Err(Error::input("each of matchExpressions needs either cel, or jq, or a key and an operator"));
            }
        };

        let Requirement { key, operator, values } = requirement;
        let values = values.unwrap_or_default();
        let takes_values = matches!(operator, Operator::In | Operator::NotIn);
        if takes_values == values.is_empty() {
            let needs = if takes_values { "needs" } else { "takes no" };
            return Err(Error::input(format!("the operator {operator:?} {needs} values")).at(key));
        }

        let is_wanted = matches!(operator, Operator::In | Operator::Exists);
        Ok(Condition::Gives { expression: Jq::compile(&key)?, values, is_wanted })
    }

    fn cel(&self, code: &str) -> Result<StageExpression> {
        StageExpression::compile(code, self.go_type)
    }

    fn source(&self, from: Option<ExpressionFrom>) -> Result<Option<Source>> {
        let Some(ExpressionFrom { cel, jq, expression_from }) = from else { return Ok(None) };

        match (cel, jq.map(|jq| jq.expression).or(expression_from)) {
            (Some(cel), None) => Ok(Some(Source::Cel(Box::new(self.cel(&cel.expression)?)))),
            (None, Some(code)) => Ok(Some(Source::Jq(Jq::compile(&code)?))),
            _ => Err(Error::input("it needs either cel, or jq, or expressionFrom")),
        }
    }

    fn end(&self, milliseconds: Option<u64>, from: Option<ExpressionFrom>) -> Result<End> {
        let fixed = milliseconds.map(|milliseconds| Duration::from_millis(milliseconds).min(LONGEST));
        Ok(End { fixed, from: self.source(from).map_err(|error| error.at("delay"))? })
    }

    /// The steps that the older form stands for, in kwok's order.
    fn steps_of(&mut self, next: Next) -> Vec<document::Step> {
        let template = next.status_template.filter(|template| !template.is_empty());
        let mut patches = next.patches.unwrap_or_default();
        if template.is_some() && !patches.is_empty() {
            (self.warn)("has patches, so its statusTemplate has no effect");
        } else if let Some(template) = template {
            patches.push(document::Patch {
                template,
                root: Some("status".to_owned()),
                subresource: next.status_subresource.or(Some("status".to_owned())),
                r#type: None,
                impersonation: next.status_patch_as,
            });
        }

        let mut steps = vec![document::Step { event: next.event, finalizers: next.finalizers, ..Default::default() }];
        steps.extend(patches.into_iter().map(|patch| document::Step { patch: Some(patch), ..Default::default() }));
        steps.push(document::Step { delete: next.delete, ..Default::default() });
        steps
    }

    fn steps(&mut self, given: Vec<document::Step>) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        for document::Step { event, finalizers, delete, patch, apply } in given {
            steps.extend(event.map(event_step));
            steps.extend(finalizers.map(finalizers_step));
            if delete == Some(true) {
                steps.push(Step::Delete { at_once: true });
            }
            if let Some(patch) = patch {
                steps.push(Step::Render(self.patch(patch)?));
            }
            if let Some(apply) = apply {
                steps.push(Step::Apply(self.apply(apply)?));
            }
        }

        let mut after_delete = steps.iter().skip_while(|step| !matches!(step, Step::Delete { .. })).skip(1);
        if after_delete.any(|step| !matches!(step, Step::Event(_))) {
            (self.warn)("has steps after its delete, of which only events have an effect");
        }
        Ok(steps)
    }

    fn patch(&self, given: document::Patch) -> Result<Rendered> {
        let patch = match given.r#type {
            Some(PatchType::Json) => Patch::Json,
            Some(PatchType::Strategic) => Patch::Strategic,
            None if self.go_type.is_some() => Patch::Strategic,
            None | Some(PatchType::Merge) => Patch::Merge,
            Some(PatchType::Apply) => return Err(Error::input("the type of a patch is json, merge or strategic")),
        };
        rendered(given, patch, "its patch's template")
    }

    fn apply(&self, given: document::Patch) -> Result<Rendered> {
        if given.root.is_some() {
            return Err(Error::input("an apply has no root"));
        }
        let patch = match given.r#type {
            None | Some(PatchType::Apply) => Patch::Apply,
            Some(PatchType::Merge) => Patch::Merge,
            Some(PatchType::Strategic) => Patch::Strategic,
            Some(PatchType::Json) => return Err(Error::input("the type of an apply is apply, merge or strategic")),
        };
        rendered(given, patch, "its apply's template")
    }
}

fn rendered(given: document::Patch, patch: Patch, place: &str) -> Result<Rendered> {
    if given.impersonation.is_some() {
        let error = Error::input("impersonation and statusPatchAs are not supported");
        return Err(error.hint("without them, the Stage writes as the kubeconfig's user"));
    }

    let subresource = given.subresource.filter(|name| !name.is_empty());
    if let Some(name) = subresource.as_ref().filter(|name| !is_dns_label(name)) {
        return Err(Error::input(format!("{name:?} cannot name a subresource")));
    }

    let template = StageTemplate::new(place, &given.template)?;
    Ok(Rendered { template, root: given.root.unwrap_or_default(), subresource: subresource.map(Into::into), patch })
}

fn event_step(event: document::Event) -> Step {
    Step::Event(Event {
        r#type: event.r#type.unwrap_or_else(|| "Normal".to_owned()),
        reason: event.reason.unwrap_or_default(),
        message: event.message.unwrap_or_default(),
    })
}

fn finalizers_step(given: document::Finalizers) -> Step {
    let names = |items: Option<Vec<document::Finalizer>>| items.into_iter().flatten().map(|item| item.value).collect();
    let removes_all = given.empty.unwrap_or(false);
    Step::Finalizers(Finalizers { removes_all, remove: names(given.remove), add: names(given.add) })
}
