//! Cluster API node groups, scaled by the rules of cluster-autoscaler.
//!
//! This module owns what the run has asked of each group, and the background tasks that play a machine controller
//! or time a change. It reaches the cluster and the state only through `load`.

mod controller;
mod create;
mod group;
mod history;
mod machine;
mod manifests;
mod progress;
mod removal;
mod size;
mod spec;
mod tasks;

use std::{collections::HashMap, sync::Arc, time::Duration};

pub(crate) use group::{Bounds, NodeGroup};
use history::History;
use parking_lot::Mutex;
pub(crate) use removal::NodeChoice;
pub(crate) use spec::NodeGroupSpec;
use tasks::Tasks;

use crate::{
    api::{Key, Resource},
    error::Result,
    load::Load,
    metrics::Scope,
    names::CLUSTER_API,
    template::GroupName,
};

/// The node groups of one run.
pub(crate) struct NodeGroups {
    load: Arc<Load>,
    tasks: Tasks,
    /// Each group's history by its kind and key, so that all handles of one group share it.
    histories: Mutex<HashMap<String, Arc<Mutex<History>>>>,
    slowest_boot: Mutex<Duration>,
}

impl NodeGroups {
    pub fn new(load: Arc<Load>) -> Arc<Self> {
        let tasks = Tasks::new(load.shared.context.clone());
        Arc::new(Self { load, tasks, histories: Mutex::default(), slowest_boot: Mutex::default() })
    }

    /// `kind` is `MachineSet` or `MachineDeployment`. With a `spec`, the run makes the group and plays its controller.
    pub async fn open(
        &self,
        kind: &str,
        name: GroupName,
        spec: Option<NodeGroupSpec>,
        scope: Scope,
    ) -> Result<NodeGroup> {
        let Some(spec) = spec else {
            let group = self.handle(kind, name).await?;
            // A group that does not exist is an error here, and not only at its first use.
            group.read().await?;
            return Ok(group);
        };

        self.install_missing_definitions(scope).await?;
        self.note_boot_time(spec.boot.most);

        let group = self.handle(kind, name).await?;
        group.create(spec, &self.load, scope).await?;
        Ok(group)
    }

    /// The longest that a Machine of these groups can take to get its node.
    pub fn slowest_boot(&self) -> Duration {
        *self.slowest_boot.lock()
    }

    /// Returns once no machine controller and no removal has a request in flight.
    pub async fn stop(&self) {
        self.tasks.stop().await;
    }

    async fn install_missing_definitions(&self, scope: Scope) -> Result<()> {
        let mut missing = Vec::new();
        for kind in ["Machine", "MachineSet", "MachineDeployment"] {
            let served = self.load.shared.discovery.in_group(CLUSTER_API, kind).await?;
            if served.is_none() {
                missing.push(manifests::definition(kind));
            }
        }

        self.load.applier.apply(missing, scope).await?;
        Ok(())
    }

    fn note_boot_time(&self, boot: Duration) {
        let mut slowest = self.slowest_boot.lock();
        *slowest = boot.max(*slowest);
    }

    /// Starts the watches that a group needs, whether or not it exists yet.
    async fn handle(&self, kind: &str, name: GroupName) -> Result<NodeGroup> {
        let shared = &self.load.shared;
        let resource = group::cluster_api_resource(shared, kind).await?;
        let namespace = shared.namespaces.resolve(&resource, name.namespace)?.unwrap_or_default();
        let key = Key::new(&namespace, &name.name);

        let machine_resource = group::cluster_api_resource(shared, "Machine").await?;
        let machines = shared.cache.track_untimed("machine", machine_resource, key.clone()).await?;
        let nodes = shared.cache.track("node", &[], Resource::nodes(), key.clone()).await?;

        let history = self.histories.lock().entry(format!("{kind} {key}")).or_default().clone();
        Ok(NodeGroup { shared: shared.clone(), tasks: self.tasks.clone(), resource, key, machines, nodes, history })
    }
}
