//! Cluster API node groups, scaled by the rules of cluster-autoscaler.

mod controller;
mod group;
mod history;
mod install;
mod machine;
mod progress;
mod removal;
mod size;

use std::{collections::HashMap, sync::Arc, time::Duration};

pub(crate) use group::NodeGroup;
use history::History;
pub(crate) use install::NodeGroupSpec;
use parking_lot::Mutex;
pub(crate) use removal::NodeChoice;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    api::{Key, Resource},
    error::{Error, Result},
    load::Load,
    metrics::Scope,
    names::CLUSTER_API,
    template::GroupName,
};

const BOUND_PREFIX: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group";

/// The node groups of one run, and the tasks that work for them.
pub(crate) struct NodeGroups {
    load: Arc<Load>,
    /// By kind and key, so that all handles of one group share its history.
    histories: Mutex<HashMap<String, Arc<Mutex<History>>>>,
    slowest_boot: Mutex<Duration>,
    tasks: TaskTracker,
    stop: CancellationToken,
}

impl NodeGroups {
    pub fn new(load: Arc<Load>) -> Arc<Self> {
        Arc::new(Self {
            load,
            histories: Mutex::default(),
            slowest_boot: Mutex::default(),
            tasks: TaskTracker::new(),
            stop: CancellationToken::new(),
        })
    }

    /// `kind` is `MachineSet` or `MachineDeployment`. With a `spec`, the run makes the group and plays its controller.
    pub async fn open(
        self: &Arc<Self>,
        kind: &str,
        name: GroupName,
        spec: Option<NodeGroupSpec>,
        scope: Scope,
    ) -> Result<NodeGroup> {
        let load = &self.load;
        if let Some(spec) = &spec {
            self.install_cluster_api(scope).await?;
            let slowest = &mut *self.slowest_boot.lock();
            *slowest = spec.boot.most.max(*slowest);
        }

        let resource = self.cluster_api_resource(kind).await?;
        let key = Key::new(&load.namespaces.resolve(&resource, name.namespace)?.unwrap_or_default(), &name.name);
        let machines =
            load.cache.track_untimed("machine", self.cluster_api_resource("Machine").await?, key.clone()).await?;
        let nodes = load.cache.track("node", &[], Resource::nodes(), key.clone()).await?;
        let history = self.histories.lock().entry(format!("{kind} {key}")).or_default().clone();

        let group = NodeGroup { all: self.clone(), load: load.clone(), resource, key, machines, nodes, history };
        match spec {
            Some(spec) => group.create(spec, scope).await?,
            None => drop(group.read().await?),
        }
        Ok(group)
    }

    async fn cluster_api_resource(&self, kind: &str) -> Result<Resource> {
        let found = self.load.discovery.in_group(CLUSTER_API, kind).await?;
        found.ok_or_else(|| {
            Error::cluster(format!("the cluster has no {kind} in {CLUSTER_API}"))
                .hint("with a spec, nodegroup installs the CRDs and makes the group")
        })
    }

    /// The longest that a Machine of these groups can take to get its node.
    pub fn slowest_boot(&self) -> Duration {
        *self.slowest_boot.lock()
    }

    /// Returns once no machine controller and no removal has a request in flight.
    pub async fn stop(&self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Runs `work` in the background. Clean-up starts only once it is over.
    fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> tokio::task::JoinHandle<Result<T>> {
        let context = &self.load.context;
        self.tasks.spawn_on(context.halt.on_panic(work), &context.background)
    }
}
