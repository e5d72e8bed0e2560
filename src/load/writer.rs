//! Hands measured writes to the request layer, and tells the state what they are the cause of.

use std::{collections::HashSet, sync::Arc};

use tracing::info;

use super::target::Target;
use crate::{
    api::{Api, Failure, Key, Resource},
    context::Clock,
    error::{Error, Result},
    metrics::{Cause, Scope, Verb},
    names::{GROUP_LABEL, RUN_LABEL},
    request::{Operation, OwnerCheck, Requests, Witnesses, Write},
    schedule::Pace,
    state::{Objects, Route, Tracker, not_a_member},
};

/// A call that writes to the members of a target.
pub(super) struct Action<'a> {
    /// The verb for progress and warnings, such as `create`.
    pub name: &'a str,
    pub target: &'a Target,
    pub pace: Pace,
    pub scope: Scope,
}

pub(crate) struct Writer {
    requests: Arc<Requests>,
    tracker: Arc<Tracker>,
    control: Api,
    clock: Clock,
    run_id: Option<String>,
}

impl Writer {
    pub(super) fn new(
        requests: Arc<Requests>,
        tracker: Arc<Tracker>,
        control: Api,
        clock: Clock,
        run_id: Option<String>,
    ) -> Self {
        Self { requests, tracker, control, clock, run_id }
    }

    /// The route of writes that also start the clocks of the target's states.
    pub(super) fn route(&self, verb: Verb, target: &Target) -> Arc<Route> {
        let objects = Objects { table: target.table, lifecycle: target.lifecycle.clone() };
        self.tracker.edit(|state| state.route(verb, &target.resource, Some(objects)))
    }

    /// The route of writes of which only the requests are timed.
    pub fn route_without_states(&self, verb: Verb, resource: &Resource) -> Arc<Route> {
        self.tracker.edit(|state| state.route(verb, resource, None))
    }

    /// The cause of a change that begins now and has no place in a schedule.
    pub fn cause_now(&self, scope: Scope) -> Cause {
        Cause { scope, start: self.clock.now(), ..Cause::default() }
    }

    /// Notes that these nodes are about to go or to evict their pods. The pods that replace those belong to `scope`.
    pub fn blame_pods_on<'a>(&self, nodes: impl IntoIterator<Item = &'a Key>, scope: Scope) {
        let nodes: HashSet<&Key> = nodes.into_iter().collect();
        let cause = self.cause_now(scope);
        self.tracker.edit(|state| state.blame_pods_on(|node| nodes.contains(node), cause));
    }

    /// Sends every write and returns once all are answered.
    pub(super) async fn perform(
        self: &Arc<Self>,
        Action { name, target, pace, scope }: Action<'_>,
        writes: impl ExactSizeIterator<Item = Result<Write>>,
    ) -> Result<()> {
        let label = format!("{name} {target}");
        self.send_all(Operation { label, pace, scope, owner_check: Some(self.owner_check(target)) }, writes).await
    }

    pub(super) async fn send_all(
        &self,
        operation: Operation,
        writes: impl ExactSizeIterator<Item = Result<Write>>,
    ) -> Result<()> {
        info!(requests = writes.len(), "{}", operation.label);
        self.requests.perform(operation, writes).await?;
        Ok(())
    }

    /// Sends one write at the default pace, and gives its cause.
    ///
    /// `None` means that the write failed and that `on_error` passes over that.
    pub async fn send_one(&self, label: String, write: Write, scope: Scope) -> Result<Option<Cause>> {
        info!(requests = 1, "{label}");

        let operation = Operation { label, pace: Pace::default(), scope, owner_check: None };
        let tally = self.requests.perform(operation, [Ok(write)].into_iter()).await?;
        Ok(if tally.passed_over == 0 { tally.cause } else { None })
    }

    pub(super) fn witnesses(&self) -> &Witnesses {
        &self.requests.witnesses
    }

    pub(super) async fn finish(&self) {
        self.requests.finish().await;
    }

    fn owner_check(self: &Arc<Self>, target: &Target) -> OwnerCheck {
        let writer = self.clone();
        let target = target.clone();
        Box::new(move |key, refusal| Box::pin(writer.clone().check_owner(target.clone(), key, refusal)))
    }

    /// Gives the object's uid if a refused create was stored after all, by an earlier attempt whose answer was lost.
    async fn check_owner(self: Arc<Self>, target: Target, key: Key, refusal: Failure) -> Result<String> {
        let Some(found) = self.control.metadata(&target.resource, &key).await? else {
            return Err(refusal.into());
        };

        let is_member = found.labels.get(GROUP_LABEL).is_some_and(|group| group == target.name());
        if !is_member {
            return Err(not_a_member(&target.resource.kind, &key, target.name()));
        }

        let is_of_this_run = self.run_id.is_none() || found.labels.get(RUN_LABEL) == self.run_id.as_ref();
        if refusal.follows_lost_answer && is_of_this_run {
            return Ok(found.uid);
        }
        Err(Error::from(refusal).hint("something else is scaling this group"))
    }
}
