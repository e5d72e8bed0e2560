//! Writing a node group's size.

use std::cmp::Ordering;

use serde_json::{Value, json};

use super::{NodeGroup, history::Goal, machine::Machine};
use crate::{
    api::{Key, Resource},
    error::{Error, Result},
    metrics::{Cause, Scope, Verb},
    request::{Revision, Write},
    state::Route,
};

impl NodeGroup {
    pub async fn resize(&self, size: u64, scope: Scope) -> Result<()> {
        let (object, machines) = self.machines().await?;
        self.check_bounds(&object, size)?;

        let before = self.size_of(&object);
        let ready = self.load.tracker.read(|state| self.count_ready(state, &machines));
        let nodes: Vec<Key> = machines.iter().filter_map(Machine::node).collect();
        let goal = match size.cmp(&before) {
            Ordering::Equal => None,
            // It takes back a shrink that has not happened yet, so no node has to boot.
            Ordering::Greater if ready >= size => None,
            Ordering::Greater => Some(Goal::Grown(size)),
            Ordering::Less => {
                self.load.writer.blame_pods_on(&nodes, scope);
                Some(Goal::Shrunk(size, nodes))
            }
        };

        let asked = self.cause(scope);
        let written = self.write_size(move |_| size, scope).await;
        let Ok(Some(cause)) = written else {
            goal.iter().for_each(|goal| self.fail_change(goal, asked));
            return written.map(drop);
        };

        self.supersede(before, size, &machines);
        if let Some(goal) = goal {
            self.time_change(&object, &machines, goal, cause);
        }
        Ok(())
    }

    pub(super) fn cause(&self, scope: Scope) -> Cause {
        Cause { scope, start: self.load.context.clock.now(), ..Cause::default() }
    }

    fn check_bounds(&self, object: &Value, size: u64) -> Result<()> {
        let (min, max) = self.bounds_of(object)?;
        if !(min..=max).contains(&size) {
            return Err(Error::input(format!("{self} cannot have {size} nodes: its bounds are {min} and {max}")));
        }
        Ok(())
    }

    /// Writes only onto the version that it read, and starts again if someone else has written since.
    pub(super) async fn write_size(
        &self,
        size_after: impl Fn(u64) -> u64 + Send + Sync + 'static,
        scope: Scope,
    ) -> Result<Option<Cause>> {
        let group = self.clone();
        let revise = move |object: &Value| {
            let before = group.size_of(object);
            let size = size_after(before);
            group.check_bounds(object, size)?;

            group.load.borrowed.note_size(&group.resource, &group.key, object, before);
            Ok(json!({"spec": {"replicas": size}}))
        };

        let revision = Revision::new(&self.resource, revise).through("scale");
        let write = Write::revising(&self.route(Verb::Scale, &self.resource), &self.key, revision);
        self.send("scale", write, scope).await
    }

    pub(super) fn route(&self, verb: Verb, resource: &Resource) -> std::sync::Arc<Route> {
        self.load.writer.route_without_states(verb, resource)
    }

    /// Gives the write's cause, or `None` if it failed and `on_error` passes over that.
    pub(super) async fn send(&self, action: &str, write: Write, scope: Scope) -> Result<Option<Cause>> {
        self.load.writer.send_one(format!("{action} {self}"), write, scope).await
    }
}
