//! Admission webhooks: which of them a request concerns, what they are sent, and what their answers mean.
//!
//! The write pipeline calls [`Admission::mutate`] before it validates an object, and [`Admission::validate`] after.
//! This module reads the registry and never writes to it. It holds no lock while it waits for a webhook.

mod hooks;
mod matching;
mod review;

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use hooks::Hooks;
pub(super) use hooks::Webhooks;
use matching::Invocation;

use super::{
    convert,
    json::{Lenient, Value},
    kinds,
    patch::{JSON_PATCH, Patch},
    registry::{Registry, ResourceType},
    schema::UNKNOWN,
    status::{Outcome, Status},
};

/// The webhooks that were in force when a request arrived, and what they are told about its sender.
#[derive(Clone)]
pub(super) struct Caller {
    pub hooks: Arc<Hooks>,
    /// A `UserInfo`.
    pub user: Value,
    /// The request's `CreateOptions`, `UpdateOptions` or `DeleteOptions`.
    pub options: Value,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verb {
    Create,
    Update,
    Delete,
}

/// One request, as admission sees it. Its object is passed beside it, and is null for a delete.
pub(super) struct Admission<'a> {
    pub caller: &'a Caller,
    pub registry: &'a Registry,
    pub resource: &'a ResourceType,
    pub subresource: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    pub verb: Verb,
    /// This is null for a create.
    pub old: &'a Value,
    pub is_dry_run: bool,
}

/// Which mutating webhooks have asked to be called again if a later one changes the object.
#[derive(Default)]
struct Reinvocation {
    /// The positions of those that have seen the object as it is now.
    current: Vec<usize>,
    outdated: Vec<usize>,
}

impl Reinvocation {
    fn note_change(&mut self) {
        self.outdated.append(&mut self.current);
    }
}

impl Admission<'_> {
    /// Calls the mutating webhooks in turn. If one changes the object, `plugins` and some of them get a second turn.
    pub fn mutate(
        &self,
        object: &mut Value,
        warnings: &mut Vec<String>,
        plugins: impl FnOnce(&mut Value) -> Outcome<()>,
    ) -> Outcome<()> {
        let mut reinvocation = Reinvocation::default();
        let has_changed = self.take_turns(object, warnings, &mut reinvocation, false)?;
        if !has_changed {
            return Ok(());
        }

        let before = object.clone();
        plugins(object)?;
        if *object != before {
            reinvocation.note_change();
        }

        self.take_turns(object, warnings, &mut reinvocation, true)?;
        Ok(())
    }

    /// Gives whether any webhook has changed the object.
    fn take_turns(
        &self,
        object: &mut Value,
        warnings: &mut Vec<String>,
        reinvocation: &mut Reinvocation,
        is_second_round: bool,
    ) -> Outcome<bool> {
        let mut has_changed = false;
        for (position, hook) in self.caller.hooks.mutating.iter().enumerate() {
            if is_second_round && !reinvocation.outdated.contains(&position) {
                continue;
            }
            let Some(invocation) = self.invocation(hook, object)? else { continue };

            if let Some(mutated) = self.call_mutating(invocation, object, warnings)? {
                *object = mutated;
                has_changed = true;
                reinvocation.note_change();
            }
            if hook.spec["reinvocationPolicy"] == "IfNeeded" {
                reinvocation.current.push(position);
            }
        }
        Ok(has_changed)
    }

    /// Gives the object that the webhook makes of `object`, if that is another.
    fn call_mutating(
        &self,
        invocation: Invocation<'_>,
        object: &Value,
        warnings: &mut Vec<String>,
    ) -> Outcome<Option<Value>> {
        let Invocation { hook, resource, mut review } = invocation;
        let answer = hook.endpoint.call(&review, hook.timeout)?.wait();
        let Some(response) = review::judge(hook, &review, answer, warnings)? else { return Ok(None) };

        let patch = match read_patch(&response) {
            Ok(Some(patch)) => patch,
            Ok(None) => return Ok(None),
            Err(why) => {
                return review::failure(hook, &format!("received undecodable patch in webhook response: {why}"));
            }
        };
        if self.verb == Verb::Delete {
            let name = &hook.spec["name"];
            let why = "attempted to modify the object, which is not supported for this operation";
            return Err(Status::internal(format!("admission webhook {name} {why}")));
        }

        let sent = review.child("request").remove("object");
        let mut mutated = patch.apply(&UNKNOWN, sent).map_err(|status| Status::internal(status.message))?;
        let resource = resource.as_deref().unwrap_or(self.resource);
        if self.is_of_resource(object) {
            kinds::normalize(resource, &mut mutated).map_err(Status::internal)?;
            convert::to_version(resource, std::slice::from_mut(&mut mutated), &self.resource.api_version)?;
        } else {
            kinds::normalize_as(object, &mut mutated).map_err(Status::internal)?;
        }
        Ok((mutated != *object).then_some(mutated))
    }

    /// Calls the validating webhooks all at once.
    pub fn validate(&self, object: &Value, warnings: &mut Vec<String>) -> Outcome<()> {
        let mut invocations = Vec::new();
        for hook in &self.caller.hooks.validating {
            invocations.extend(self.invocation(hook, object)?);
        }

        let mut calls = Vec::new();
        for Invocation { hook, review, .. } in &invocations {
            calls.push(hook.endpoint.call(review, hook.timeout)?);
        }

        // The first refusal counts, but so do the warnings of all.
        let mut outcome = Ok(());
        for (Invocation { hook, review, .. }, call) in invocations.iter().zip(calls) {
            let judged = review::judge(hook, review, call.wait(), warnings);
            outcome = outcome.and(judged.map(drop));
        }
        outcome
    }

    /// Whether an object is one of the resource, and not a Scale or another body of a subresource.
    fn is_of_resource(&self, object: &Value) -> bool {
        object["kind"] == *self.resource.kind && object["apiVersion"] == *self.resource.api_version
    }
}

/// Gives `None` for a response whose patch is absent or empty.
fn read_patch(response: &Value) -> Result<Option<Patch>, String> {
    let json = BASE64_STANDARD.decode(response["patch"].text()).map_err(|error| error.to_string())?;
    if json.is_empty() || json == b"null" {
        return Ok(None);
    }

    match Patch::parse(JSON_PATCH, &json).map_err(|status| status.message)? {
        Patch::Json(operations) if operations.is_empty() => Ok(None),
        patch => Ok(Some(patch)),
    }
}
