//! Hands the writes of a call on a group to the request layer.

use std::sync::Arc;

use super::{Load, Target};
use crate::{
    api::{Failure, Key},
    error::{Error, Result},
    metrics::{Scope, Verb},
    names::{GROUP_LABEL, RUN_LABEL},
    request::{Operation, OwnerCheck, Write},
    schedule::Pace,
    state::{Objects, Route, not_a_member},
};

/// A call that writes to the members of a target.
pub(super) struct Action<'a> {
    /// For progress and warnings, such as `create`.
    pub name: &'a str,
    pub target: &'a Target,
    pub pace: Pace,
    pub scope: Scope,
}

impl Load {
    pub(super) fn route(&self, verb: Verb, target: &Target) -> Arc<Route> {
        let objects = Objects { table: target.table, lifecycle: target.lifecycle.clone() };
        self.tracker.edit(|state| state.route(verb, &target.resource, Some(objects)))
    }

    /// Sends every write and returns once all are answered.
    pub(super) async fn perform(
        self: &Arc<Self>,
        Action { name, target, pace, scope }: Action<'_>,
        writes: impl ExactSizeIterator<Item = Result<Write>>,
    ) -> Result<()> {
        let owner_check = Some(self.owner_check(target));
        let operation = Operation { label: format!("{name} {target}"), pace, scope, owner_check };
        self.requests.perform(operation, writes).await.map(drop)
    }

    fn owner_check(self: &Arc<Self>, target: &Target) -> OwnerCheck {
        let load = self.clone();
        let target = target.clone();
        Box::new(move |key, refusal| Box::pin(load.clone().check_owner(target.clone(), key, refusal)))
    }

    /// An earlier attempt at a create may have been stored though its answer was lost.
    async fn check_owner(self: Arc<Self>, target: Target, key: Key, refusal: Failure) -> Result<()> {
        let Some(found) = self.control.metadata(&target.resource, &key).await? else { return Err(refusal.into()) };
        if found.labels.get(GROUP_LABEL).is_none_or(|group| group != target.name()) {
            return Err(not_a_member(&target.resource.kind, &key, target.name()));
        }

        let is_of_this_run = self.stamp.run_id.as_ref().is_none_or(|id| found.labels.get(RUN_LABEL) == Some(id));
        if refusal.follows_lost_answer && is_of_this_run {
            return Ok(());
        }
        Err(Error::from(refusal).hint("something else is scaling this group"))
    }
}
