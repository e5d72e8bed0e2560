//! Writes a node group's size.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::OwnedMutexGuard;

use super::{
    group::{Bounds, NodeGroup, Reading},
    history::Goal,
    machine::Machine,
};
use crate::{
    api::Metadata,
    error::{Error, Result},
    load::Part,
    metrics::{Cause, Scope, Verb},
    request::{Journal, Revision, Write},
};

impl NodeGroup {
    pub async fn resize(&self, size: u64, scope: Scope) -> Result<()> {
        let _turn = self.turn_to_resize().await;
        let Reading { object, ownership, machines } = self.read_with_machines().await?;
        self.check_bounds(&object, size)?;

        let before = self.size_of(&object);
        let goal = self.goal_of_resize(before, size, &machines);
        if let Some(Goal::Shrunk { nodes, .. }) = &goal {
            self.shared.writer.blame_pods_on(nodes, scope);
        }

        let asked = self.shared.writer.cause_now(scope);
        let written = self.write_size(move |_| size, scope).await;
        let Ok(Some(cause)) = written else {
            if let Some(goal) = &goal {
                self.fail_change(goal, asked);
            }
            return written.map(drop);
        };

        self.supersede(before, size, &machines);
        if let Some(goal) = goal {
            self.time_change(&ownership, &machines, goal, cause);
        }
        Ok(())
    }

    /// Waits until no other branch is changing the group's size.
    pub(super) async fn turn_to_resize(&self) -> OwnedMutexGuard<()> {
        let resizing = self.history.lock().resizing.clone();
        resizing.lock_owned().await
    }

    /// `None` means that no node has to come or go, so there is nothing to time.
    fn goal_of_resize(&self, before: u64, size: u64, machines: &[Machine]) -> Option<Goal> {
        if size < before {
            let nodes = machines.iter().filter_map(Machine::node).collect();
            return Some(Goal::Shrunk { size, nodes });
        }

        // Growth may only take back a shrink that has not happened yet, and then the nodes are still there.
        let ready = self.shared.tracker.read(|state| self.count_ready(state, machines));
        (size > before && size > ready).then_some(Goal::Grown(size))
    }

    fn check_bounds(&self, object: &Value, size: u64) -> Result<()> {
        let Bounds { min, max } = self.bounds_of(object)?;
        if !(min..=max).contains(&size) {
            return Err(Error::input(format!("{self} cannot have {size} nodes: its bounds are {min} and {max}")));
        }
        Ok(())
    }

    /// Writes only onto the version that it read, and starts again if someone else has written since.
    ///
    /// Gives the write's cause, or `None` if it failed and `on_error` passes over that.
    pub(super) async fn write_size(
        &self,
        size_after: impl Fn(u64) -> u64 + Send + Sync + 'static,
        scope: Scope,
    ) -> Result<Option<Cause>> {
        let group = self.clone();
        let revise = move |object: &Value| {
            let size = size_after(group.size_of(object));
            group.check_bounds(object, size)?;
            Ok(json!({"spec": {"replicas": size}}))
        };

        let writer = &self.shared.writer;
        let route = writer.route_without_states(Verb::Scale, &self.resource);
        let revision = Revision::new(&self.resource, revise).through("scale").noted_in(self.journal());
        writer.send_one(format!("scale {self}"), Write::revising(&route, &self.key, revision), scope).await
    }

    /// Notes the size of a group that the run did not make, so that clean-up can put it back.
    fn journal(&self) -> Journal {
        let group = self.clone();
        Arc::new(move |object, patch, _| {
            let shared = &group.shared;
            let metadata = Metadata::deserialize(&object["metadata"]);
            let is_own = metadata.is_ok_and(|metadata| shared.creations.is_own(&group.resource, &metadata));
            (!is_own).then(|| shared.borrowed.note(&group.resource, &group.key, Part::Scale, object, patch))
        })
    }
}
