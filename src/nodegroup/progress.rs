//! Times a node group's changes of size, and waits for them.

use std::{collections::HashSet, time::Duration};

use tracing::info;

use super::{
    group::{NodeGroup, Reading},
    history::{Change, Goal, NextLook},
    machine::{Machine, Ownership},
};
use crate::{
    api::Key,
    error::{Error, Result},
    input::{duration, suggest},
    metrics::{Cause, End, MetricId, MetricKey, Queue, SplitId},
    state::{State, States},
};

/// What a wait found at its last look.
struct Progress {
    machines: u64,
    ready: u64,
    /// Names something that should be gone and is not.
    leftover: Option<String>,
    /// How many nodes of former Machines are still there.
    stray_nodes: u64,
}

impl Progress {
    /// How many Machines or nodes must at least change before a group of this size is in the state.
    fn missing_for(&self, state_name: &str, size: u64) -> u64 {
        let surplus = self.machines.saturating_sub(size);
        let leftovers = self.stray_nodes.max(self.leftover.is_some().into());
        let unready = if state_name == "ready" { size.abs_diff(self.ready) } else { 0 };
        surplus.max(leftovers).max(unready)
    }
}

impl NodeGroup {
    /// How many of the Machines stay and have a ready node.
    pub(super) fn count_ready(&self, state: &State, machines: &[Machine]) -> u64 {
        let staying = machines.iter().filter(|machine| !machine.is_deleting());
        let nodes = staying.filter_map(|machine| state.object(self.nodes.table, &machine.node()?));
        let ready = nodes.filter(|node| node.holds.has(States::READY) && !node.is_terminating());
        ready.count() as u64
    }

    fn node_exists(&self, state: &State, node: &Key) -> bool {
        state.object(self.nodes.table, node).is_some()
    }

    fn changes_shown(&self, state: &State) -> u64 {
        state[self.machines.table].changes() + state[self.nodes.table].changes()
    }

    fn split(&self, state: &mut State) -> Option<SplitId> {
        let table = state.table(&self.resource);
        let value = state.object(table, &self.key)?.split.clone()?;
        state.metrics.split_id(&value)
    }

    /// Growth is timed as `<kind>.ready` and shrinking as `<kind>.gone`.
    fn start_clock(&self, state: &mut State, goal: &Goal, cause: Cause) -> MetricId {
        let ending = if matches!(goal, Goal::Grown(_)) { "ready" } else { "gone" };
        let metric = state.metrics.metric(MetricKey::state(&self.resource.kind.to_lowercase(), ending));

        state.metrics.begin(metric, cause);
        metric
    }

    /// Times a change that the server has stored, whether or not the script waits for it.
    pub(super) fn time_change(&self, ownership: &Ownership, machines: &[Machine], goal: Goal, cause: Cause) {
        let answered = self.shared.context.clock.now();

        let was_followed = self.shared.tracker.change(|state| {
            let cause = Cause { split: self.split(state), ..cause };
            let metric = self.start_clock(state, &goal, cause);

            let history = &mut *self.history.lock();
            history.nodes.extend(machines.iter().filter_map(Machine::node));
            history.changes.push(Change { goal, metric, cause, answered, controller_wait: Duration::ZERO });
            history.next_look = NextLook::default();

            let was_followed = history.is_followed;
            history.is_followed = true;
            was_followed
        });

        if !was_followed {
            self.tasks.spawn(self.clone().follow(ownership.clone()));
        }
    }

    /// Counts a change whose write failed as an error.
    pub(super) fn fail_change(&self, goal: &Goal, cause: Cause) {
        let now = self.shared.context.clock.now();
        self.shared.tracker.edit(|state| {
            let metric = self.start_clock(state, goal, cause);
            state.metrics.end(metric, cause, End::Failed(now));
        });
    }

    /// Leaves the changes that a resize reverses unfinished.
    pub(super) fn supersede(&self, from: u64, to: u64, machines: &[Machine]) {
        let now = self.shared.context.clock.now();
        self.shared.tracker.edit(|state| {
            let reversed = self.history.lock().supersede(from, to, machines);
            for change in reversed {
                state.metrics.end(change.metric, change.cause, End::Abandoned(now));
            }
        });
    }

    /// Looks at the group after each change in the cluster, until it has no clock running.
    async fn follow(self, ownership: Ownership) {
        let is_settled = |state: &mut State| {
            let next_look = self.history.lock().next_look;
            if next_look.is_due(self.changes_shown(state)) {
                self.end_clocks(state, &ownership);
            }

            let history = &mut *self.history.lock();
            history.is_followed = !history.changes.is_empty();
            (!history.is_followed).then_some(())
        };

        let following = self.shared.tracker.until(duration::LONGEST, is_settled);
        self.tasks.stopping.run_until_cancelled(following).await;
    }

    /// Ends the clocks of the changes that are complete, and returns the group's Machines.
    pub(super) fn end_clocks(&self, state: &mut State, ownership: &Ownership) -> Vec<Machine> {
        let machines = ownership.machines_in(&state[self.machines.table]);
        let ready = self.count_ready(state, &machines);

        let mut least_missing = u64::MAX / 2;
        let is_reached = |change: &mut Change| {
            let missing = self.missing_for(&change.goal, state, &machines, ready);
            if missing > 0 {
                least_missing = least_missing.min(missing);
            }
            missing == 0
        };
        let reached: Vec<Change> = self.history.lock().changes.extract_if(.., is_reached).collect();
        self.history.lock().next_look = NextLook::after(self.changes_shown(state), least_missing);

        // The watch's own stamp ends a clock, so that the time until this look is no part of a sample.
        let seen = state[self.machines.table].last_change().max(state[self.nodes.table].last_change());
        for Change { metric, cause, answered, controller_wait, .. } in reached {
            state.metrics.end(metric, cause, End::Reached(seen.max(answered)));
            state.metrics.note_wait(metric, cause, Queue::MachineController, controller_wait);
        }
        machines
    }

    /// How many Machines or nodes have yet to change before the goal is reached.
    fn missing_for(&self, goal: &Goal, state: &State, machines: &[Machine], ready: u64) -> u64 {
        match goal {
            Goal::Grown(size) => size.saturating_sub(ready),
            Goal::Shrunk { size, nodes } => {
                let nodes_left = nodes.iter().filter(|node| self.node_exists(state, node)).count();
                (machines.len().max(nodes_left) as u64).saturating_sub(*size)
            }
            Goal::Removed(chosen) => {
                let uids: HashSet<&str> = machines.iter().map(Machine::uid).collect();
                let has_node = |chosen: &Machine| chosen.node().is_some_and(|node| self.node_exists(state, &node));
                chosen.iter().filter(|chosen| uids.contains(chosen.uid()) || has_node(chosen)).count() as u64
            }
        }
    }

    /// A group is `gone` when it has no more Machines than its size and nothing is left over.
    /// It is `ready` when it also has a ready node for each replica.
    pub async fn wait(&self, state_name: &str, timeout: Option<Duration>) -> Result<()> {
        if !matches!(state_name, "ready" | "gone") {
            return Err(suggest::unknown("node group state", state_name, ["ready", "gone"]));
        }
        let timeout = timeout.unwrap_or(self.shared.wait_timeout);

        let Reading { object, ownership, .. } = self.read_with_machines().await?;
        let size = self.size_of(&object);
        let label = format!("wait for {self} to be {state_name}");
        info!(timeout = %duration::show(timeout), "{label}");
        let activity = self.shared.context.board.begin(label, 0);

        let mut next_look = NextLook::default();
        let is_reached = |state: &mut State| {
            let changes = self.changes_shown(state);
            if !next_look.is_due(changes) {
                return None;
            }

            let progress = self.progress(state, &ownership);
            activity.set(progress.ready as usize, size as usize);

            let missing = progress.missing_for(state_name, size);
            next_look = NextLook::after(changes, missing);
            (missing == 0).then_some(())
        };
        let reached = self.shared.tracker.until(timeout, is_reached).await;
        if reached.is_some() {
            info!("{self} is {state_name}");
            return Ok(());
        }

        let progress = self.shared.tracker.edit(|state| self.progress(state, &ownership));
        let Progress { machines, ready, leftover, .. } = progress;
        let error = Error::cluster(format!("{self} was not {state_name} after {}", duration::show(timeout)))
            .detail(format!("its size is {size}, and it has {machines} Machines, {ready} of them with a ready node"));
        Err(match leftover {
            Some(leftover) => error.detail(format!("{leftover} is still there")),
            None => error,
        })
    }

    fn progress(&self, state: &mut State, ownership: &Ownership) -> Progress {
        let machines = self.end_clocks(state, ownership);
        let ready = self.count_ready(state, &machines);
        let history = self.history.lock();

        let current: HashSet<Key> = machines.iter().filter_map(Machine::node).collect();
        let strays: Vec<&Key> =
            history.nodes.difference(&current).filter(|node| self.node_exists(state, node)).collect();
        let leftover = match machines.iter().find(|machine| history.removed.contains(machine.uid())) {
            Some(removed) => Some(format!("the removed Machine {}", removed.key)),
            None => strays.first().map(|stray| format!("the node {stray} of a former Machine")),
        };

        Progress { machines: machines.len() as u64, ready, leftover, stray_nodes: strays.len() as u64 }
    }
}
