//! The handle of one node group, and what can be read through it.

use std::{fmt, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    history::History,
    machine::{Machine, Ownership},
    manifests::{MAX_SIZE, MIN_SIZE},
    tasks::Tasks,
};
use crate::{
    api::{Call, Key, Query, Resource},
    error::{Error, Result},
    load::{Chosen, Shared, Target},
    names::CLUSTER_API,
};

/// A MachineSet or MachineDeployment.
#[derive(Clone)]
pub(crate) struct NodeGroup {
    pub(super) shared: Arc<Shared>,
    pub(super) tasks: Tasks,
    pub(super) resource: Resource,
    pub(super) key: Key,
    /// The table of all Machines in the cluster, and not only of this group's.
    pub(super) machines: Target,
    /// The table of all nodes in the cluster.
    pub(super) nodes: Target,
    /// Whoever needs both this lock and the state's takes the state's first.
    pub(super) history: Arc<Mutex<History>>,
}

/// The sizes between which an autoscaler may scale a group.
pub(crate) struct Bounds {
    pub min: u64,
    pub max: u64,
}

/// A group and its Machines as they were read at one time.
pub(super) struct Reading {
    pub object: Value,
    pub ownership: Ownership,
    /// Sorted by name.
    pub machines: Vec<Machine>,
}

/// An object that the run has created for a group.
#[derive(Clone)]
pub(super) struct Created {
    pub resource: Resource,
    pub key: Key,
    pub uid: String,
}

impl Created {
    pub fn owner_reference(&self) -> OwnerReference {
        OwnerReference {
            api_version: self.resource.api_version.to_string(),
            kind: self.resource.kind.to_string(),
            name: self.key.name().to_owned(),
            uid: self.uid.clone(),
            controller: Some(true),
            block_owner_deletion: None,
        }
    }
}

pub(super) async fn cluster_api_resource(shared: &Shared, kind: &str) -> Result<Resource> {
    let found = shared.discovery.in_group(CLUSTER_API, kind).await?;
    found.ok_or_else(|| {
        Error::cluster(format!("the cluster has no {kind} in {CLUSTER_API}"))
            .hint("with a spec, nodegroup installs the CRDs and makes the group")
    })
}

impl fmt::Display for NodeGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.resource.kind, self.key)
    }
}

impl NodeGroup {
    pub(super) async fn read(&self) -> Result<Value> {
        match self.shared.control.read(&Call::read(&self.resource, &self.key)).await {
            Ok(object) => Ok(object),
            Err(failure) if failure.is(404) => Err(Error::cluster(format!("there is no {self}"))),
            Err(failure) => Err(failure.into()),
        }
    }

    pub async fn bounds(&self) -> Result<Bounds> {
        self.bounds_of(&self.read().await?)
    }

    pub(super) fn bounds_of(&self, object: &Value) -> Result<Bounds> {
        let min = self.bound(object, MIN_SIZE)?;
        let max = self.bound(object, MAX_SIZE)?;
        if max < min {
            return Err(Error::cluster(format!("{self}: its max size, {max}, is below its min size, {min}")));
        }
        Ok(Bounds { min, max })
    }

    /// A missing annotation means 0, as it does to cluster-autoscaler.
    fn bound(&self, object: &Value, annotation: &str) -> Result<u64> {
        let Some(text) = object["metadata"]["annotations"][annotation].as_str() else { return Ok(0) };
        text.parse::<u64>().map_err(|error| {
            let message = format!("{self}: the annotation {annotation} is {text:?}, not a whole number from 0");
            Error::cluster(message).with_source(error)
        })
    }

    pub async fn size(&self) -> Result<u64> {
        Ok(self.size_of(&self.read().await?))
    }

    pub(super) fn size_of(&self, object: &Value) -> u64 {
        if let Some(replicas) = object["spec"]["replicas"].as_u64() {
            return replicas;
        }

        self.shared
            .context
            .audit
            .warn(format!("{self} has no spec.replicas, so its size is taken from status.replicas"));
        object["status"]["replicas"].as_u64().unwrap_or(0)
    }

    pub(super) fn ownership(&self, object: &Value) -> Result<Ownership> {
        Ownership::of(object, self.key.namespace()).map_err(|error| error.at(self))
    }

    /// Reads the group and its Machines afresh, and ends the clocks of the changes that they complete.
    pub(super) async fn read_with_machines(&self) -> Result<Reading> {
        let object = self.read().await?;
        let ownership = self.ownership(&object)?;

        let query =
            Query { resource: &self.machines.resource, namespace: self.key.namespace(), labels: "", fields: "" };
        self.shared.cache.list_and_catch_up(&self.machines, query).await?;

        let machines = self.shared.tracker.edit(|state| self.end_clocks(state, &ownership));
        Ok(Reading { object, ownership, machines })
    }

    /// The result is empty if neither the Machine nor its node has an id.
    pub(super) async fn provider_id(&self, machine: &Machine) -> Result<String> {
        if let Some(id) = machine.provider_id() {
            return Ok(id);
        }
        let Some(node) = machine.node() else { return Ok(String::new()) };

        let node: Value = self.shared.control.read(&Call::read(&self.nodes.resource, &node)).await?;
        Ok(node["spec"]["providerID"].as_str().unwrap_or_default().to_owned())
    }

    pub async fn provider_ids(&self) -> Result<Vec<String>> {
        let mut ids = Vec::new();
        for machine in self.read_with_machines().await?.machines {
            let id = self.provider_id(&machine).await?;
            if !id.is_empty() {
                ids.push(id);
            }
        }
        Ok(ids)
    }

    /// Selects the nodes that the group's Machines have now.
    pub async fn nodes(&self) -> Result<Target> {
        let machines = self.read_with_machines().await?.machines;
        self.shared.cache.list_and_catch_up(&self.nodes, Query::all(&self.nodes.resource)).await?;

        let nodes = self.shared.tracker.read(|state| {
            let nodes = machines.iter().filter_map(|machine| state.object(self.nodes.table, &machine.node()?));
            nodes.map(Chosen::of).collect()
        });
        Ok(self.nodes.selecting(nodes))
    }

    /// Gives `object` its type, its name and the run's labels, and creates it.
    pub(super) async fn create_object(&self, resource: &Resource, key: &Key, mut object: Value) -> Result<Created> {
        let identity =
            json!({"apiVersion": &*resource.api_version, "kind": &*resource.kind, "metadata": {"name": key.name()}});
        json_patch::merge(&mut object, &identity);
        self.shared.creations.stamp(&mut object)?;

        let Some(created) = self.shared.creations.create(resource, key, &object).await? else {
            let message = format!("{} {key} exists, and the run drives only what it makes", resource.kind);
            return Err(Error::cluster(message));
        };
        Ok(Created { resource: resource.clone(), key: key.clone(), uid: created.uid })
    }
}
