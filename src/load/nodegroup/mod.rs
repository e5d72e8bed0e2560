//! Cluster API node groups, scaled by the rules of cluster-autoscaler.

mod controller;
mod history;
mod install;
mod machine;
mod progress;
mod removal;

use std::{cmp::Ordering, fmt, sync::Arc};

use history::Goal;
pub(super) use history::History;
pub(crate) use install::NodeGroupSpec;
use machine::Machine;
use parking_lot::Mutex;
pub(crate) use removal::NodeChoice;
use serde_json::{Value, json};

use super::{Load, Target, target::Chosen};
use crate::{
    api::{Backoff, Call, Key, Patch, Resource},
    error::{Error, Result},
    metrics::{Cause, MetricKey, Scope, Verb},
    names::CLUSTER_API,
    state::GroupKey,
    template::GroupName,
};

const BOUND_PREFIX: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group";

/// A MachineSet or MachineDeployment.
#[derive(Clone)]
pub(crate) struct NodeGroup {
    load: Arc<Load>,
    resource: Resource,
    key: Key,
    /// These two stand for the tables of all Machines and all nodes.
    machines: Target,
    nodes: Target,
    history: Arc<Mutex<History>>,
}

impl fmt::Display for NodeGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.resource.kind, self.key)
    }
}

impl Load {
    /// `kind` is `MachineSet` or `MachineDeployment`. With a `spec`, the run makes the group and plays its controller.
    pub async fn node_group(
        self: &Arc<Self>,
        kind: &str,
        name: GroupName,
        spec: Option<NodeGroupSpec>,
        scope: Scope,
    ) -> Result<NodeGroup> {
        if spec.is_some() {
            self.install_cluster_api(scope).await?;
        }
        let resource = self.cluster_api_resource(kind).await?;
        let key = Key::new(&self.namespace_for(&resource, name.namespace)?.unwrap_or_default(), &name.name);
        let label = GroupKey::new("", key.name());
        let machines = self.track_alone("machine", self.cluster_api_resource("Machine").await?, label.clone()).await?;
        let history = self.node_groups.lock().entry(format!("{kind} {key}")).or_default().clone();
        let group = NodeGroup {
            load: self.clone(),
            resource,
            key,
            machines,
            history,
            nodes: self.track("node", &[], Resource::nodes(), label).await?,
        };
        match spec {
            Some(spec) => group.create(spec, scope).await?,
            None => drop(group.read().await?),
        }
        Ok(group)
    }

    async fn cluster_api_resource(&self, kind: &str) -> Result<Resource> {
        let found = self.discovery.in_group(CLUSTER_API, kind).await?;
        found.ok_or_else(|| {
            Error::cluster(format!("the cluster has no {kind} in {CLUSTER_API}"))
                .hint("with a spec, nodegroup installs the CRDs and makes the group")
        })
    }
}

impl NodeGroup {
    async fn read(&self) -> Result<Value> {
        match self.load.control.read(&Call::read(&self.resource, &self.key)).await {
            Err(failure) if failure.is(404) => Err(Error::cluster(format!("there is no {self}"))),
            object => Ok(object?),
        }
    }

    pub async fn bounds(&self) -> Result<(u64, u64)> {
        self.bounds_of(&self.read().await?)
    }

    fn bounds_of(&self, object: &Value) -> Result<(u64, u64)> {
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

    fn size_of(&self, object: &Value) -> u64 {
        object["spec"]["replicas"].as_u64().unwrap_or_else(|| {
            self.load
                .context
                .audit
                .warn(format!("{self} has no spec.replicas, so its size is taken from status.replicas"));
            object["status"]["replicas"].as_u64().unwrap_or(0)
        })
    }

    pub async fn resize(&self, size: u64, scope: Scope) -> Result<()> {
        let (object, machines) = self.machines().await?;
        let (before, cause) = (self.size_of(&object), self.cause(scope));
        self.write_size(|_| size, scope).await?;
        self.history.lock().supersede(before, size, &machines);
        let goal = match size.cmp(&before) {
            Ordering::Equal => return Ok(()),
            Ordering::Greater => Goal::Grown(size),
            Ordering::Less => Goal::Shrunk(size, machines.iter().filter_map(Machine::node).collect()),
        };
        self.time_change(&object, &machines, goal, cause);
        Ok(())
    }

    fn cause(&self, scope: Scope) -> Cause {
        Cause { scope, start: self.load.context.clock.now(), ..Cause::default() }
    }

    /// Writes only onto the version that it read, and starts again if someone else has written since.
    async fn write_size(&self, size_after: impl Fn(u64) -> u64, scope: Scope) -> Result<()> {
        let Load { api, context, tracker, limits, .. } = &*self.load;
        let (mut backoff, mut unanswered, mut clock) = (Backoff::new(limits.retry_for), None, None);
        let metric =
            tracker.lock().metrics.metric(MetricKey::Api { verb: Verb::Scale, resource: self.resource.plural.clone() });
        let attempts = async {
            loop {
                let object = self.read().await?;
                let (now, (min, max)) = (self.size_of(&object), self.bounds_of(&object)?);
                let size = size_after(now);
                if unanswered == Some(now) {
                    return Ok(());
                } else if !(min..=max).contains(&size) {
                    return Err(Error::input(format!(
                        "{self} cannot have {size} nodes: its bounds are {min} and {max}"
                    )));
                }
                self.load.note_borrowed_size(&self.resource, &self.key, &object, now).await;
                clock.get_or_insert_with(|| {
                    let cause = self.cause(scope);
                    tracker.lock().metrics.begin(metric, cause);
                    cause
                });
                let patch = json!({
                    "metadata": {"resourceVersion": object["metadata"]["resourceVersion"]},
                    "spec": {"replicas": size},
                });
                let Err(failure) =
                    api.send(&Call::patch(&self.resource, &self.key, Patch::Merge, &patch).subresource("scale")).await
                else {
                    return Ok(());
                };
                // It must not be done twice.
                unanswered = failure.may_have_acted().then_some(size).or(unanswered);
                context.audit.evidence().conflicts += u64::from(failure.is_lost_race());
                tokio::time::sleep(backoff.after(if failure.is_lost_race() {
                    failure.worth_a_retry()
                } else {
                    failure
                })?)
                .await;
                context.audit.evidence().retries += 1;
            }
        };
        let outcome = attempts.await;
        clock
            .into_iter()
            .for_each(|cause| tracker.lock().metrics.end(metric, cause, outcome.is_ok(), context.clock.now()));
        outcome
    }

    /// The group and its Machines, read afresh.
    async fn machines(&self) -> Result<(Value, Vec<Machine>)> {
        let object = self.read().await?;
        self.load.listed(&self.machines, &self.machines.resource, self.key.namespace(), "").await?;
        let machines = self.end_clocks(&mut self.load.tracker.lock(), &object);
        Ok((object, machines))
    }

    async fn provider_id(&self, machine: &Machine) -> Result<String> {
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
        self.load.listed(&self.nodes, &self.nodes.resource, "", "").await?;
        let state = self.load.tracker.lock();
        Ok(self.nodes.selecting(
            machines
                .iter()
                .filter_map(|machine| state.object(self.nodes.table, &machine.node()?))
                .map(Chosen::of)
                .collect(),
        ))
    }
}
