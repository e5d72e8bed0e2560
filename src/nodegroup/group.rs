//! One node group, and what can be read of it.

use std::{fmt, sync::Arc};

use parking_lot::Mutex;
use serde_json::Value;

use super::{BOUND_PREFIX, History, NodeGroups, machine::Machine};
use crate::{
    api::{Call, Key, Query, Resource},
    error::{Error, Result},
    load::{Chosen, Load, Target},
};

/// A MachineSet or MachineDeployment.
#[derive(Clone)]
pub(crate) struct NodeGroup {
    pub(super) all: Arc<NodeGroups>,
    pub(super) load: Arc<Load>,
    pub(super) resource: Resource,
    pub(super) key: Key,
    /// These two stand for the tables of all Machines and all nodes.
    pub(super) machines: Target,
    pub(super) nodes: Target,
    /// Taken after the state, and never before it.
    pub(super) history: Arc<Mutex<History>>,
}

impl fmt::Display for NodeGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.resource.kind, self.key)
    }
}

impl NodeGroup {
    pub(super) async fn read(&self) -> Result<Value> {
        match self.load.control.read(&Call::read(&self.resource, &self.key)).await {
            Err(failure) if failure.is(404) => Err(Error::cluster(format!("there is no {self}"))),
            object => Ok(object?),
        }
    }

    pub async fn bounds(&self) -> Result<(u64, u64)> {
        self.bounds_of(&self.read().await?)
    }

    pub(super) fn bounds_of(&self, object: &Value) -> Result<(u64, u64)> {
        let bound = |end: &str| {
            let name = format!("{BOUND_PREFIX}-{end}-size");
            let Some(text) = object["metadata"]["annotations"][&name].as_str() else { return Ok(0) };
            text.parse().map_err(|_| {
                Error::cluster(format!("{self}: the annotation {name} is {text:?}, not a whole number from 0"))
            })
        };
        match (bound("min")?, bound("max")?) {
            (min, max) if max < min => {
                Err(Error::cluster(format!("{self}: its max size, {max}, is below its min size, {min}")))
            }
            bounds => Ok(bounds),
        }
    }

    pub async fn size(&self) -> Result<u64> {
        Ok(self.size_of(&self.read().await?))
    }

    pub(super) fn size_of(&self, object: &Value) -> u64 {
        object["spec"]["replicas"].as_u64().unwrap_or_else(|| {
            self.load
                .context
                .audit
                .warn(format!("{self} has no spec.replicas, so its size is taken from status.replicas"));
            object["status"]["replicas"].as_u64().unwrap_or(0)
        })
    }

    /// The group and its Machines, read afresh.
    pub(super) async fn machines(&self) -> Result<(Value, Vec<Machine>)> {
        let object = self.read().await?;
        self.load
            .cache
            .list_and_catch_up(
                &self.machines,
                Query { resource: &self.machines.resource, namespace: self.key.namespace(), labels: "" },
            )
            .await?;
        let machines = self.load.tracker.edit(|state| self.end_clocks(state, &object));
        Ok((object, machines))
    }

    pub(super) async fn provider_id(&self, machine: &Machine) -> Result<String> {
        match (machine.provider_id(), machine.node()) {
            (None, Some(node)) => {
                let node: Value = self.load.control.read(&Call::read(&self.nodes.resource, &node)).await?;
                Ok(node["spec"]["providerID"].as_str().unwrap_or_default().to_owned())
            }
            (id, _) => Ok(id.unwrap_or_default()),
        }
    }

    pub async fn provider_ids(&self) -> Result<Vec<String>> {
        let mut ids = Vec::new();
        for machine in self.machines().await?.1 {
            ids.extend(Some(self.provider_id(&machine).await?).filter(|id| !id.is_empty()));
        }
        Ok(ids)
    }

    pub async fn nodes(&self) -> Result<Target> {
        let (_, machines) = self.machines().await?;
        self.load.cache.list_and_catch_up(&self.nodes, Query::all(&self.nodes.resource)).await?;

        let nodes = self.load.tracker.read(|state| {
            let nodes = machines.iter().filter_map(|machine| state.object(self.nodes.table, &machine.node()?));
            nodes.map(Chosen::of).collect()
        });
        Ok(self.nodes.selecting(nodes))
    }
}
