//! The commands that fail nodes or pods, and bring them back. The fake kubelet carries them out.

use std::{collections::HashSet, sync::Arc};

use tracing::info;

use super::{
    cache::Cache,
    shared::{Shared, Surroundings},
    target::Target,
    writer::Writer,
};
use crate::{
    api::{Key, Resource},
    context::Audit,
    error::{Error, Result},
    metrics::Scope,
    state::{Observed, Outage, Shape, State, States, Tracker},
};

pub(crate) struct Outages {
    audit: Arc<Audit>,
    tracker: Arc<Tracker>,
    cache: Arc<Cache>,
    writer: Arc<Writer>,
    surroundings: Surroundings,
}

impl Outages {
    pub(super) fn new(shared: &Shared, surroundings: Surroundings) -> Self {
        Self {
            audit: shared.context.audit.clone(),
            tracker: shared.tracker.clone(),
            cache: shared.cache.clone(),
            writer: shared.writer.clone(),
            surroundings,
        }
    }

    /// Fails the members, or with `None` brings them back.
    pub async fn set(&self, target: &Target, outage: Option<Outage>, scope: Scope) -> Result<()> {
        check_mode(target, outage)?;
        if self.surroundings.has_pod_stages && target.resource == Resource::pods() {
            let error = Error::input(format!("{target} cannot crash or recover, since Stages have taken pods over"));
            return Err(error.hint("patch a label that one of those Stages selects"));
        }

        let members = self.cache.members(target).await?;
        let action = if outage.is_some() { "fail" } else { "recover" };
        target.warn_if_empty(&members, action, &self.audit);
        info!(members = members.len(), "{action} {target}");

        let cause = self.writer.cause_now(scope);
        let keys = self.tracker.change(|state| {
            // A later object that has a member's name was not asked for.
            let present = members.iter().filter(|member| {
                state.object(target.table, &member.key).is_some_and(|object| object.uid == member.uid)
            });
            let keys: HashSet<Key> = present.map(|member| member.key.clone()).collect();

            self.check_driven_by_kubelet(state, target, &keys)?;
            state.set_outage(target.table, &keys, outage, &target.lifecycle, cause);
            Ok::<_, Error>(keys)
        })?;

        if matches!(outage, Some(Outage::NotReady | Outage::Crash)) {
            self.wait_until_not_ready(target, &keys).await?;
        }
        Ok(())
    }

    fn check_driven_by_kubelet(&self, state: &mut State, target: &Target, keys: &HashSet<Key>) -> Result<()> {
        let nodes = state.table(&Resource::nodes());
        let is_driven = |object: &Observed| {
            let is_own = state.is_own(object) || state.has_made(&object.key, &object.uid);
            let host = object.node().and_then(|node| state.object(nodes, node));
            is_own && host.is_none_or(|host| state.is_own(host))
        };

        let shape = Shape::of(&target.resource);
        let mut objects = keys.iter().filter_map(|key| state.object(target.table, key));
        if matches!(shape, Shape::Node | Shape::Pod) && self.surroundings.has_kubelet && objects.all(is_driven) {
            return Ok(());
        }

        Err(Error::input(format!(
            "{target} cannot fail or recover: that is for the run's own nodes, and its pods on them, \
             with the fake kubelet on"
        )))
    }

    /// Without this, a wait for `ready` that follows the failure could find the members still ready.
    async fn wait_until_not_ready(&self, target: &Target, keys: &HashSet<Key>) -> Result<()> {
        let none_is_ready = |state: &mut State| {
            let nodes = state.table(&Resource::nodes());
            // No kubelet reports on a pod whose node is down or gone.
            let has_kubelet = |node: &Key| state.object(nodes, node).is_some() && state.outage(nodes, node).is_none();

            let objects = keys.iter().filter_map(|key| state.object(target.table, key));
            let mut reported = objects.filter(|object| object.node().is_none_or(has_kubelet));
            reported.all(|object| !object.holds.has(States::READY)).then_some(())
        };
        self.cache.caught_up(target, none_is_ready).await
    }
}

fn check_mode(target: &Target, outage: Option<Outage>) -> Result<()> {
    let hint = match (Shape::of(&target.resource), outage) {
        (Shape::Node, Some(Outage::Crash)) => r#"a node fails as "notready" or "silent""#,
        (Shape::Pod, Some(Outage::NotReady | Outage::Silent)) => r#"a pod fails as "crash""#,
        (Shape::Workload, Some(Outage::Crash)) => r#"choose its pods, as in group:pods():fail "crash""#,
        _ => return Ok(()),
    };
    Err(Error::input(format!("{target} cannot fail in that way")).hint(hint))
}
