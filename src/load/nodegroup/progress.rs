//! Timing and waiting for a node group to reach its size.

use std::time::Duration;

use serde_json::Value;

use super::{Machine, NodeGroup};
use crate::{
    api::Key,
    error::{Error, Result},
    input::{duration, suggest},
    metrics::Cause,
    state::{State, States},
};

impl NodeGroup {
    /// How many Machines there are, and how many of them stay and have a ready node.
    fn counts(&self, state: &State, group: &Value) -> (u64, u64) {
        let machines = self.machines_in(state, group);
        let is_ready = |node: Key| {
            state
                .object(self.nodes.table, &node)
                .is_some_and(|node| node.holds.has(States::READY) && !node.is_terminating())
        };
        (
            machines.len() as u64,
            machines.iter().filter(|machine| !machine.is_deleting() && machine.node().is_some_and(is_ready)).count()
                as u64,
        )
    }

    /// Times growth as `<kind>.ready` and shrinking as `<kind>.gone`, whether or not the script waits.
    pub(super) fn time_change(&self, group: &Value, machines: &[Machine], from: u64, to: u64, cause: Cause) {
        if from == to {
            return;
        }
        let (this, group, nodes) =
            (self.clone(), group.clone(), machines.iter().filter_map(Machine::node).collect::<Vec<_>>());
        let metric = {
            let metrics = &mut self.load.tracker.lock().metrics;
            let metric = metrics.metric(format!(
                "{}.{}",
                self.resource.kind.to_lowercase(),
                if to > from { "ready" } else { "gone" }
            ));
            metrics.begin(metric, cause);
            metric
        };
        self.load.node_group_nodes.lock().entry(self.to_string()).or_default().extend(nodes.iter().cloned());
        self.load.context.background.spawn(async move {
            let is_reached = |state: &mut State| {
                let ((machines, ready), left) = (
                    this.counts(state, &group),
                    nodes.iter().filter(|node| state.object(this.nodes.table, node).is_some()),
                );
                let is_reached = if to > from { ready >= to } else { machines <= to && left.count() as u64 <= to };
                is_reached.then(|| state.metrics.finish(metric, cause, this.load.context.clock.now()))
            };
            this.load.tracker.until(duration::LONGEST, is_reached).await;
        });
    }

    /// `ready`: as many Machines as the size, each with a ready node.
    /// `gone`: no more than that, and no node of a former one.
    pub async fn wait(&self, state_name: &str, timeout: Option<Duration>) -> Result<()> {
        if !matches!(state_name, "ready" | "gone") {
            return Err(suggest::unknown("node group state", state_name, ["ready", "gone"]));
        }
        let (timeout, (group, _)) = (timeout.unwrap_or(self.load.limits.wait_timeout), self.machines().await?);
        let (size, known) = (
            self.size_of(&group),
            self.load.node_group_nodes.lock().get(&self.to_string()).cloned().unwrap_or_default(),
        );
        let activity = self.load.context.board.begin(format!("wait for {self} to be {state_name}"), 0);
        let is_reached = |state: &mut State| {
            let ((machines, ready), current) = (self.counts(state, &group), self.machines_in(state, &group));
            let current: std::collections::HashSet<Key> = current.iter().filter_map(Machine::node).collect();
            let has_strays =
                known.iter().any(|node| !current.contains(node) && state.object(self.nodes.table, node).is_some());
            activity.set(ready as usize, size as usize);
            (machines <= size && !has_strays && (state_name == "gone" || ready == size)).then_some(())
        };
        if self.load.tracker.until(timeout, is_reached).await.is_some() {
            return Ok(());
        }
        let (machines, ready) = self.counts(&self.load.tracker.lock(), &group);
        let error = Error::cluster(format!("{self} was not {state_name} after {}", duration::show(timeout)));
        Err(error
            .detail(format!("its size is {size}, and it has {machines} Machines, {ready} of them with a ready node")))
    }
}
