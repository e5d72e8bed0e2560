//! Marking the Machines of chosen nodes, and removing them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    NodeGroup,
    history::Goal,
    machine::{DELETE_MARK, Machine},
};
use crate::{
    api::{Call, Patch},
    context::joined,
    error::{Error, Result},
    load::{Target, borrowed::Undo},
    metrics::Scope,
};

/// How a script names nodes of a group.
pub(crate) enum NodeChoice {
    Nodes(Vec<Target>),
    ProviderIds(Vec<String>),
}

fn new_mark() -> Value {
    jiff::Timestamp::now().to_string().into()
}

impl NodeGroup {
    /// Fails, before anything is changed, if one is not in the group.
    async fn chosen(&self, choice: &NodeChoice, machines: &[Machine]) -> Result<Vec<Machine>> {
        let (mut names, mut wanted) = (Vec::new(), Vec::new());
        match choice {
            NodeChoice::ProviderIds(ids) => {
                wanted.clone_from(ids);
                for machine in machines {
                    names.push(self.provider_id(machine).await?);
                }
            }
            NodeChoice::Nodes(targets) if targets.iter().all(|target| target.resource == self.nodes.resource) => {
                wanted.extend(targets.iter().flat_map(|target| self.load.names(target)));
                names.extend(
                    machines.iter().map(|machine| machine.node().map(|node| node.to_string()).unwrap_or_default()),
                );
            }
            NodeChoice::Nodes(_) => return Err(Error::input("that is not a group of nodes")),
        }
        let positions = wanted.iter().map(|name| {
            names
                .iter()
                .position(|known| known == name && !name.is_empty())
                .ok_or_else(|| Error::input(format!("the node {name:?} is not in {self}")))
        });
        let positions: BTreeSet<usize> = positions.collect::<Result<_>>()?;
        Ok(positions.into_iter().map(|position| machines[position].clone()).collect())
    }

    async fn set_mark(&self, machine: &Machine, mark: &Value) -> Result<()> {
        let write = |mark: &Value| {
            let patch = json!({"metadata": {"uid": machine.uid(), "annotations": {DELETE_MARK: mark}}});
            Call::patch(&self.machines.resource, &machine.key, Patch::Merge, &patch)
        };
        if machine.run() != self.load.stamp.run_id.as_deref() {
            let undo = Undo { call: write(machine.mark()), what: format!("the delete mark of {}", machine.key) };
            self.load.borrowed.lock().await.marks.entry(machine.uid().into()).or_insert(undo);
        }
        Ok(self.load.control.persist(&write(mark)).await.map(drop)?)
    }

    pub async fn mark(&self, choice: &NodeChoice, is_marked: bool) -> Result<()> {
        for machine in self.chosen(choice, &self.machines().await?.1).await? {
            self.set_mark(&machine, &if is_marked { new_mark() } else { Value::Null }).await?;
        }
        Ok(())
    }

    /// On a task of its own, so that an interrupt cannot leave a mark without its shrink.
    pub async fn remove(&self, choice: NodeChoice, scope: Scope) -> Result<()> {
        let this = self.clone();
        let removing = self.load.context.halt.on_panic(async move { this.remove_each(&choice, scope).await });
        joined(self.load.operations.spawn_on(removing, &self.load.context.background)).await?
    }

    async fn remove_each(&self, choice: &NodeChoice, scope: Scope) -> Result<()> {
        let (object, machines) = self.machines().await?;
        let mut leaving = self.chosen(choice, &machines).await?;
        leaving.retain(|machine| !machine.is_deleting() && !self.history.lock().removed.contains(machine.uid()));
        let (size, (min, _), count) = (self.size_of(&object), self.bounds_of(&object)?, leaving.len() as u64);
        if count > 0 && size < min + count {
            return Err(Error::input(format!(
                "removing {count} of the {size} nodes of {self} would take it below its min size, {min}"
            )));
        }
        let (cause, mut removed) = (self.cause(scope), Vec::new());
        for machine in leaving.into_iter().take_while(|_| !self.load.stop.is_cancelled()) {
            // A parallel branch may have taken it meanwhile.
            if self.history.lock().removed.insert(machine.uid().to_owned()) {
                let outcome = self.mark_and_shrink(&machine, scope).await;
                outcome.inspect_err(|_| _ = self.history.lock().removed.remove(machine.uid()))?;
                removed.push(machine);
            }
        }
        if !removed.is_empty() {
            self.history.lock().supersede(size, size - removed.len() as u64, &machines);
            self.time_change(&object, &machines, Goal::Removed(removed), cause);
        }
        Ok(())
    }

    async fn mark_and_shrink(&self, machine: &Machine, scope: Scope) -> Result<()> {
        self.set_mark(machine, &new_mark()).await?;
        let Err(error) = self.write_size(|size| size.saturating_sub(1), scope).await else { return Ok(()) };
        Err(match self.set_mark(machine, machine.mark()).await {
            Ok(()) => error,
            Err(stuck) => error.detail(format!("and its mark stays: {stuck}")),
        })
    }
}
