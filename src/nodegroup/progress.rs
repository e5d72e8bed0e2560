//! Timing and waiting for a node group to reach its size.

use std::{collections::HashSet, time::Duration};

use serde_json::Value;

use super::{
    NodeGroup,
    history::{Change, Goal},
    machine::Machine,
};
use crate::{
    api::Key,
    error::{Error, Result},
    input::{duration, suggest},
    metrics::{Cause, End, MetricId, MetricKey, Queue},
    state::{State, States},
};

impl NodeGroup {
    /// How many of the Machines stay and have a ready node.
    pub(super) fn count_ready(&self, state: &State, machines: &[Machine]) -> u64 {
        let is_ready = |node: Key| {
            state
                .object(self.nodes.table, &node)
                .is_some_and(|node| node.holds.has(States::READY) && !node.is_terminating())
        };
        machines.iter().filter(|machine| !machine.is_deleting() && machine.node().is_some_and(is_ready)).count() as u64
    }

    fn has_node(&self, state: &State, node: &Key) -> bool {
        state.object(self.nodes.table, node).is_some()
    }

    /// Growth is timed as `<kind>.ready` and shrinking as `<kind>.gone`.
    fn start_clock(&self, state: &mut State, goal: &Goal, cause: Cause) -> MetricId {
        let ending = if matches!(goal, Goal::Grown(_)) { "ready" } else { "gone" };
        let metric = state.metrics.metric(MetricKey::state(&self.resource.kind.to_lowercase(), ending));
        state.metrics.begin(metric, cause);
        metric
    }

    /// Times a change that the server has stored, whether or not the script waits for it.
    pub(super) fn time_change(&self, group: &Value, machines: &[Machine], goal: Goal, cause: Cause) {
        let answered = self.load.context.clock.now();
        let was_followed = self.load.tracker.change(|state| {
            let metric = self.start_clock(state, &goal, cause);

            let history = &mut *self.history.lock();
            history.nodes.extend(machines.iter().filter_map(Machine::node));
            history.changes.push(Change { goal, metric, cause, answered, controller_wait: Duration::ZERO });
            std::mem::replace(&mut history.is_followed, true)
        });

        if !was_followed {
            self.all.spawn(self.clone().follow(group.clone()));
        }
    }

    /// Counts a change whose write failed as an error.
    pub(super) fn fail_change(&self, goal: &Goal, cause: Cause) {
        let now = self.load.context.clock.now();
        self.load.tracker.edit(|state| {
            let metric = self.start_clock(state, goal, cause);
            state.metrics.end(metric, cause, End::Failed(now));
        });
    }

    /// A change that a new size reverses stays unfinished.
    pub(super) fn supersede(&self, from: u64, to: u64, machines: &[Machine]) {
        let now = self.load.context.clock.now();
        self.load.tracker.edit(|state| {
            for Change { metric, cause, .. } in self.history.lock().supersede(from, to, machines) {
                state.metrics.end(metric, cause, End::Abandoned(now));
            }
        });
    }

    /// Looks at each change in the cluster, until the group has no clock running.
    async fn follow(self, group: Value) {
        let is_settled = |state: &mut State| {
            self.end_clocks(state, &group);

            let history = &mut *self.history.lock();
            history.is_followed = !history.changes.is_empty();
            (!history.is_followed).then_some(())
        };
        self.all.stop.run_until_cancelled(self.load.tracker.until(duration::LONGEST, is_settled)).await;
    }

    /// Ends the clocks of the changes that are complete, and returns the group's Machines.
    pub(super) fn end_clocks(&self, state: &mut State, group: &Value) -> Vec<Machine> {
        let machines = self.machines_in(state, group);
        let ready = self.count_ready(state, &machines);

        let is_reached = |change: &mut Change| match &change.goal {
            Goal::Grown(size) => ready >= *size,
            Goal::Shrunk(size, nodes) => {
                machines.len().max(nodes.iter().filter(|node| self.has_node(state, node)).count()) as u64 <= *size
            }
            Goal::Removed(chosen) => !chosen.iter().any(|chosen| {
                machines.iter().any(|machine| machine.uid() == chosen.uid())
                    || chosen.node().is_some_and(|node| self.has_node(state, &node))
            }),
        };
        let reached: Vec<Change> = self.history.lock().changes.extract_if(.., is_reached).collect();

        // The watch's own stamp, so that the time until this look is no part of a sample.
        let seen = state[self.machines.table].last_change().max(state[self.nodes.table].last_change());
        for Change { metric, cause, answered, controller_wait, .. } in reached {
            state.metrics.end(metric, cause, End::Reached(seen.max(answered)));
            state.metrics.note_wait(metric, cause, Queue::MachineController, controller_wait);
        }
        machines
    }

    /// Something that should be gone and is not: a Machine that was removed, or the node of a former one.
    fn leftover(&self, state: &State, machines: &[Machine]) -> Option<String> {
        let (history, current) =
            (self.history.lock(), machines.iter().filter_map(Machine::node).collect::<HashSet<_>>());
        let removed = machines.iter().find(|machine| history.removed.contains(machine.uid()));
        removed.map(|machine| format!("the removed Machine {}", machine.key)).or_else(|| {
            let stray = history.nodes.iter().find(|node| !current.contains(node) && self.has_node(state, node));
            stray.map(|node| format!("the node {node} of a former Machine"))
        })
    }

    /// `gone`: no more Machines than the size, and no leftover. `ready`: that, and a ready node for each replica.
    pub async fn wait(&self, state_name: &str, timeout: Option<Duration>) -> Result<()> {
        if !matches!(state_name, "ready" | "gone") {
            return Err(suggest::unknown("node group state", state_name, ["ready", "gone"]));
        }
        let (timeout, (group, _)) = (timeout.unwrap_or(self.load.wait_timeout), self.machines().await?);
        let (size, mut seen) = (self.size_of(&group), (0, 0, None));
        let activity = self.load.context.board.begin(format!("wait for {self} to be {state_name}"), 0);
        let is_reached = |state: &mut State| {
            let machines = self.end_clocks(state, &group);
            seen = (machines.len() as u64, self.count_ready(state, &machines), self.leftover(state, &machines));
            let (machines, ready, leftover) = &seen;
            activity.set(*ready as usize, size as usize);
            (*machines <= size && leftover.is_none() && (state_name == "gone" || *ready == size)).then_some(())
        };
        if self.load.tracker.until(timeout, is_reached).await.is_some() {
            return Ok(());
        }
        let (machines, ready, leftover) = seen;
        let error = Error::cluster(format!("{self} was not {state_name} after {}", duration::show(timeout)))
            .detail(format!("its size is {size}, and it has {machines} Machines, {ready} of them with a ready node"));
        Err(leftover.into_iter().fold(error, |error, leftover| error.detail(format!("{leftover} is still there"))))
    }
}
