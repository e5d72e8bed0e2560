//! Removes chosen nodes as cluster-autoscaler does: it marks each one's Machine, and then shrinks the group by one.

use std::collections::{BTreeSet, HashSet};

use serde_json::{Value, json};

use super::{
    group::{NodeGroup, Reading},
    history::Goal,
    machine::{DELETE_MARK, Machine},
};
use crate::{
    api::{Call, Patch},
    context::joined,
    error::{Error, Result},
    load::{Chosen, Target},
    metrics::{Cause, Scope, Verb},
    request::Write,
};

/// How a script names nodes of a group.
pub(crate) enum NodeChoice {
    Nodes(Vec<Target>),
    ProviderIds(Vec<String>),
}

/// A mark's value is the time at which it was set.
fn new_mark() -> Value {
    jiff::Timestamp::now().to_string().into()
}

impl NodeGroup {
    pub async fn mark(&self, choice: &NodeChoice, scope: Scope) -> Result<()> {
        self.set_marks(choice, new_mark, scope).await
    }

    pub async fn unmark(&self, choice: &NodeChoice, scope: Scope) -> Result<()> {
        self.set_marks(choice, || Value::Null, scope).await
    }

    async fn set_marks(&self, choice: &NodeChoice, mark: fn() -> Value, scope: Scope) -> Result<()> {
        let machines = self.read_with_machines().await?.machines;

        for machine in self.chosen(choice, &machines).await? {
            self.set_mark(&machine, &mark(), scope).await?;
        }
        Ok(())
    }

    /// The removal has a task of its own, so that an interrupt cannot leave a mark without its shrink.
    pub async fn remove(&self, choice: NodeChoice, scope: Scope) -> Result<()> {
        let group = self.clone();
        let removal = self.tasks.spawn(async move { group.remove_each(&choice, scope).await });
        joined(removal).await?
    }

    /// The Machines of the chosen nodes. This fails, before anything is changed, if one is not in the group.
    async fn chosen(&self, choice: &NodeChoice, machines: &[Machine]) -> Result<Vec<Machine>> {
        let wanted = self.wanted_names(choice)?;

        let mut names = Vec::new();
        for machine in machines {
            names.push(match choice {
                NodeChoice::ProviderIds(_) => self.provider_id(machine).await?,
                NodeChoice::Nodes(_) => machine.node().map(|node| node.to_string()).unwrap_or_default(),
            });
        }

        let mut positions = BTreeSet::new();
        for name in wanted {
            // An empty name stands for a Machine without a node, which cannot be chosen.
            let position = names.iter().position(|known| !known.is_empty() && *known == name);
            let position = position.ok_or_else(|| Error::input(format!("the node {name:?} is not in {self}")))?;
            positions.insert(position);
        }
        Ok(positions.into_iter().map(|position| machines[position].clone()).collect())
    }

    fn wanted_names(&self, choice: &NodeChoice) -> Result<Vec<String>> {
        let targets = match choice {
            NodeChoice::ProviderIds(ids) => return Ok(ids.clone()),
            NodeChoice::Nodes(targets) => targets,
        };
        if targets.iter().any(|target| target.resource != self.nodes.resource) {
            return Err(Error::input("that is not a group of nodes"));
        }

        Ok(self.shared.tracker.read(|state| targets.iter().flat_map(|target| target.names(state)).collect()))
    }

    async fn remove_each(&self, choice: &NodeChoice, scope: Scope) -> Result<()> {
        // The nodes are looked up first, so that one which another branch removes meanwhile is no error.
        let before = self.read_with_machines().await?.machines;
        let mut leaving = self.chosen(choice, &before).await?;

        let _turn = self.turn_to_resize().await;
        let Reading { object, ownership, machines } = self.read_with_machines().await?;
        let staying: HashSet<&str> =
            machines.iter().filter(|machine| !machine.is_deleting()).map(Machine::uid).collect();
        leaving
            .retain(|machine| staying.contains(machine.uid()) && !self.history.lock().removed.contains(machine.uid()));

        let size = self.size_of(&object);
        let min = self.bounds_of(&object)?.min;
        let count = leaving.len() as u64;
        if count > 0 && size < min + count {
            return Err(Error::input(format!(
                "removing {count} of the {size} nodes of {self} would take it below its min size, {min}"
            )));
        }

        let nodes: Vec<_> = leaving.iter().filter_map(Machine::node).collect();
        self.shared.writer.blame_pods_on(&nodes, scope);

        let asked = self.shared.writer.cause_now(scope);
        let mut first_cause = None;
        let mut removed = Vec::new();
        for machine in leaving {
            let cause = self.remove_one(&machine, asked).await?;
            if let Some(cause) = cause {
                first_cause.get_or_insert(cause);
                removed.push(machine);
            }
        }

        if let Some(cause) = first_cause {
            self.supersede(size, size - removed.len() as u64, &machines);
            self.time_change(&ownership, &machines, Goal::Removed(removed), cause);
        }
        Ok(())
    }

    /// Gives the cause of the Machine's mark, or `None` if this call has not removed it.
    async fn remove_one(&self, machine: &Machine, asked: Cause) -> Result<Option<Cause>> {
        let written = self.mark_and_shrink(machine, asked.scope).await;
        if let Ok(Some(_)) = written {
            self.history.lock().removed.insert(machine.uid().to_owned());
            return written;
        }

        let outcome = self.restore_mark(machine, written).await;
        self.fail_change(&Goal::Removed(vec![machine.clone()]), asked);
        outcome
    }

    /// Gives the cause of the mark, or `None` if a write failed and `on_error` passes over that.
    async fn mark_and_shrink(&self, machine: &Machine, scope: Scope) -> Result<Option<Cause>> {
        let marked = self.set_mark(machine, &new_mark(), scope).await?;
        if marked.is_none() {
            return Ok(None);
        }

        let shrunk = self.write_size(|size| size.saturating_sub(1), scope).await?;
        Ok(shrunk.and(marked))
    }

    /// Gives a Machine back the mark that it had before a removal failed. If that fails too, the error says both.
    async fn restore_mark(&self, machine: &Machine, removal: Result<Option<Cause>>) -> Result<Option<Cause>> {
        // This goes past the request layer, which sends nothing more after an interrupt.
        let restored = self.shared.control.send_with_retries(&self.mark_call(machine, machine.mark())).await;

        match restored {
            Err(stuck) if !stuck.is_gone() => {
                let error = removal.err().unwrap_or_else(|| Error::cluster(format!("{} was not removed", machine.key)));
                Err(error.detail(format!("and its mark may stay: {stuck}")))
            }
            _ => removal,
        }
    }

    async fn set_mark(&self, machine: &Machine, mark: &Value, scope: Scope) -> Result<Option<Cause>> {
        let member = Chosen { key: machine.key.clone(), uid: machine.uid().into(), was_terminating: false };
        let patch = json!({"metadata": {"annotations": {DELETE_MARK: mark}}});
        let guarded = self.shared.guard.fixed_for(&self.machines, member, &patch).await?;

        let writer = &self.shared.writer;
        let route = writer.route_without_states(Verb::Patch, &self.machines.resource);
        let write = match guarded {
            Some(revision) => Write::revising(&route, &machine.key, *revision),
            None => Write::fixed(&route, &machine.key, self.mark_call(machine, mark)),
        };

        // A shrink that is still under way takes any marked Machine, so this one can go at once.
        let write = if mark.is_null() { write } else { write.leading_to_removal() };
        writer.send_one(format!("mark a Machine of {self}"), write, scope).await
    }

    fn mark_call(&self, machine: &Machine, mark: &Value) -> Call {
        let patch = json!({"metadata": {"uid": machine.uid(), "annotations": {DELETE_MARK: mark}}});
        Call::patch(&self.machines.resource, &machine.key, Patch::Merge, &patch)
    }
}
