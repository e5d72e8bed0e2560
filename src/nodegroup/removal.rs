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
    load::{Target, Undo},
    metrics::{Cause, Scope, Verb},
    request::Write,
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

    fn mark_call(&self, machine: &Machine, mark: &Value) -> Call {
        let patch = json!({"metadata": {"uid": machine.uid(), "annotations": {DELETE_MARK: mark}}});
        Call::patch(&self.machines.resource, &machine.key, Patch::Merge, &patch)
    }

    async fn set_mark(&self, machine: &Machine, mark: &Value, scope: Scope) -> Result<Option<Cause>> {
        if machine.run() != self.load.stamp.run_id.as_deref() {
            let what = format!("the delete mark of {}", machine.key);
            self.load.borrowed.note_mark(machine.uid(), Undo { call: self.mark_call(machine, machine.mark()), what });
        }

        let route = self.route(Verb::Patch, &self.machines.resource);
        self.send("mark a Machine of", Write::fixed(&route, &machine.key, self.mark_call(machine, mark)), scope).await
    }

    pub async fn mark(&self, choice: &NodeChoice, is_marked: bool, scope: Scope) -> Result<()> {
        let (_, machines) = self.machines().await?;
        for machine in self.chosen(choice, &machines).await? {
            self.set_mark(&machine, &if is_marked { new_mark() } else { Value::Null }, scope).await?;
        }
        Ok(())
    }

    /// On a task of its own, so that an interrupt cannot leave a mark without its shrink.
    pub async fn remove(&self, choice: NodeChoice, scope: Scope) -> Result<()> {
        let this = self.clone();
        joined(self.all.spawn(async move { this.remove_each(&choice, scope).await })).await?
    }

    async fn remove_each(&self, choice: &NodeChoice, scope: Scope) -> Result<()> {
        let (object, machines) = self.machines().await?;
        let mut leaving = self.chosen(choice, &machines).await?;
        leaving.retain(|machine| !machine.is_deleting() && !self.history.lock().removed.contains(machine.uid()));

        let size = self.size_of(&object);
        let (min, _) = self.bounds_of(&object)?;
        let count = leaving.len() as u64;
        if count > 0 && size < min + count {
            return Err(Error::input(format!(
                "removing {count} of the {size} nodes of {self} would take it below its min size, {min}"
            )));
        }

        self.load.writer.blame_pods_on(&leaving.iter().filter_map(Machine::node).collect::<Vec<_>>(), scope);

        let asked = self.cause(scope);
        let mut first_cause = None;
        let mut removed = Vec::new();
        for machine in leaving {
            // A parallel branch may have taken it meanwhile.
            let is_first = self.history.lock().removed.insert(machine.uid().to_owned());
            if !is_first {
                continue;
            }

            let written = self.mark_and_shrink(&machine, scope).await;
            let Ok(Some(cause)) = written else {
                self.history.lock().removed.remove(machine.uid());
                self.fail_change(&Goal::Removed(vec![machine]), asked);
                written?;
                continue;
            };
            first_cause.get_or_insert(cause);
            removed.push(machine);
        }

        if let Some(cause) = first_cause {
            self.supersede(size, size - removed.len() as u64, &machines);
            self.time_change(&object, &machines, Goal::Removed(removed), cause);
        }
        Ok(())
    }

    /// Gives the cause of the mark. If either write fails, the Machine gets back the mark that it had.
    async fn mark_and_shrink(&self, machine: &Machine, scope: Scope) -> Result<Option<Cause>> {
        let writing = async {
            let Some(cause) = self.set_mark(machine, &new_mark(), scope).await? else { return Ok(None) };
            let shrunk = self.write_size(|size| size.saturating_sub(1), scope).await?;
            Ok(shrunk.and(Some(cause)))
        };
        let written: Result<Option<Cause>> = writing.await;
        if let Ok(Some(_)) = written {
            return written;
        }

        // Outside the request layer, which sends nothing more after an interrupt.
        match self.load.control.send_with_retries(&self.mark_call(machine, machine.mark())).await {
            Err(stuck) if !stuck.is_gone() => {
                let error = written.err().unwrap_or_else(|| Error::cluster(format!("{} was not removed", machine.key)));
                Err(error.detail(format!("and its mark may stay: {stuck}")))
            }
            _ => written,
        }
    }
}
