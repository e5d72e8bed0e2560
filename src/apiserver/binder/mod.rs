//! A stand-in for a scheduler: each pod goes to the next node in turn on which it fits.
//!
//! The binder is one task that owns all of its state, so it has no lock of its own. It follows the store's events for
//! nodes, pods and claims, and changes pods through the write pipeline. `affinity`, `fit` and `nodes` are pure.

mod affinity;
mod claims;
mod fit;
mod nodes;
mod waiting;

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use claims::{Claims, Hindrance};
use fit::{Demand, Offer};
use nodes::Nodes;
use tokio::time::Instant;
use waiting::Waiting;

use super::{
    ApiServer,
    json::{Lenient, Value, json},
    registry::ResourceType,
    rules::set_condition,
    status::Outcome,
    store::{Expired, Object},
    write::{Part, Write},
};

/// How many pods are placed before the binder lets requests run. With fewer, a burst of creates would outrun it.
const BATCH: usize = 128;

const IGNORED: &str = "the embedded binder ignores affinity and topology spread, except required node affinity; \
    they need --with scheduler";

/// A warning, if the object is a pod or a workload that asks for something which the binder does not do.
pub(super) fn warning(object: &Value) -> Option<String> {
    if !needs_real_scheduler(&object["spec"]) && !needs_real_scheduler(object.at("spec.template.spec")) {
        return None;
    }
    Some(IGNORED.to_owned())
}

fn needs_real_scheduler(pod_spec: &Value) -> bool {
    let affinity = &pod_spec["affinity"];
    let is_between_pods =
        ["podAffinity", "podAntiAffinity"].iter().any(|kind| affinity[kind].entries().next().is_some());
    let has_preference = affinity["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"].is_array();
    is_between_pods || has_preference || pod_spec["topologySpreadConstraints"].is_array()
}

/// A pod that takes room on a node, or waits for the binder to find it one.
struct Pod {
    demand: Arc<Demand>,
    /// The generation from which the demand was read. A resize raises it.
    generation: i64,
    node: Option<String>,
    /// Why the pod did not fit when it was last tried.
    unschedulable_message: Option<Arc<str>>,
}

pub(super) struct Binder {
    server: Arc<ApiServer>,
    pod_type: Arc<ResourceType>,
    nodes: Nodes,
    claims: Claims,
    /// By the pod's key in the store.
    pods: HashMap<Arc<str>, Pod>,
    /// The demand of the last pod seen. Pods come in runs of equal ones, which share it.
    last_demand: Arc<Demand>,
    /// The keys of the pods to place next.
    queue: VecDeque<Arc<str>>,
    waiting: Waiting,
}

impl Binder {
    pub async fn run(server: Arc<ApiServer>) {
        loop {
            let binder = Self::new(server.clone());
            if let Err(Expired) = binder.follow().await {
                tracing::debug!("the embedded binder fell behind the store's history, and starts afresh");
            }
        }
    }

    fn new(server: Arc<ApiServer>) -> Self {
        Self {
            pod_type: server.registry.builtin("v1", "pods"),
            claims: Claims::new(&server.registry),
            server,
            nodes: Nodes::default(),
            pods: HashMap::new(),
            last_demand: Arc::default(),
            queue: VecDeque::new(),
            waiting: Waiting::default(),
        }
    }

    /// Lists nodes and pods, and then places pods as events come. It ends only by falling behind the history.
    async fn follow(mut self) -> Result<(), Expired> {
        let nodes = self.server.registry.builtin("v1", "nodes").collection.clone();
        let pods = self.pod_type.collection.clone();

        let claims = [&self.claims.volume_claims, &self.claims.volumes, &self.claims.device_claims].map(Arc::clone);

        let listed_nodes = nodes.select("", |_| true);
        let listed_pods = pods.select("", |_| true);
        let mut node_version = listed_nodes.version;
        let mut pod_version = listed_pods.version;

        for node in listed_nodes.objects {
            self.on_node(&node, false);
        }
        for pod in listed_pods.objects {
            self.on_pod(&pod, false);
        }

        loop {
            // The wake-ups are registered before the events are read, so that no change falls between the two.
            let node_changed = nodes.changed();
            let pod_changed = pods.changed();
            let [volume_claim_changed, volume_changed, device_claim_changed] = claims.each_ref().map(|it| it.changed());

            let node_changes = nodes.events_after(node_version, usize::MAX)?;
            let pod_changes = pods.events_after(pod_version, usize::MAX)?;
            node_version = node_changes.reached;
            pod_version = pod_changes.reached;

            for event in node_changes.events {
                self.on_node(&event.object, event.is_deletion);
            }
            for event in pod_changes.events {
                self.on_pod(&event.object, event.is_deletion);
            }

            if self.claims.have_changed()? {
                self.waiting.note_claims();
            }

            self.waiting.choose_retries(&self.nodes);
            self.place_batch();

            if !self.queue.is_empty() || self.waiting.has_due() {
                tokio::task::yield_now().await;
                continue;
            }

            let retry_at = self.waiting.retry_at;
            tokio::select! {
                () = node_changed => {}
                () = pod_changed => {}
                () = volume_claim_changed => {}
                () = volume_changed => {}
                () = device_claim_changed => {}
                () = tokio::time::sleep_until(retry_at.unwrap_or_else(Instant::now)), if retry_at.is_some() => {}
            }
        }
    }

    fn on_node(&mut self, node: &Object, is_gone: bool) {
        let offer = if is_gone { None } else { Some(Offer::of(&node.value())) };

        let has_changed = self.nodes.update(node.name(), offer);
        if has_changed {
            self.waiting.note_node(node.name());
        }
    }

    fn on_pod(&mut self, object: &Object, is_gone: bool) {
        let key = &object.key;
        if is_gone || !concerns_binder(object) {
            self.forget_pod(key);
            return;
        }

        // A bound pod stays on its node, and is counted again only if it may have been resized.
        if let Some(pod) = self.pods.get(key).filter(|pod| pod.node.is_some()) {
            let is_bound_now = !object.field("spec.nodeName").is_empty();
            if pod.generation == object.generation || object.is_terminating || !is_bound_now {
                return;
            }
            self.forget_pod(key);
        }

        let demand = self.shared_demand(Demand::of(object.name(), &object.json.bytes()));
        let known = self.pods.remove(key);
        let node = match object.field("spec.nodeName") {
            "" => None,
            node => Some(node.to_owned()),
        };

        let has_other_demand = known.as_ref().is_none_or(|pod| pod.demand != demand);
        if let Some(known) = known.as_ref().filter(|_| has_other_demand || node.is_some()) {
            self.waiting.leave(key, &known.demand, false);
        }

        if let Some(node) = &node {
            self.nodes.reserve(node, &demand);
        } else if has_other_demand {
            self.queue.push_back(key.clone());
        }

        let unschedulable_message = known.and_then(|pod| pod.unschedulable_message);
        self.pods.insert(key.clone(), Pod { demand, generation: object.generation, node, unschedulable_message });
    }

    fn forget_pod(&mut self, key: &str) {
        let Some(Pod { demand, node, .. }) = self.pods.remove(key) else { return };
        match node {
            Some(node) => {
                self.nodes.release(&node, &demand);
                self.waiting.note_node(&node);
            }
            None => self.waiting.leave(key, &demand, false),
        }
    }

    fn shared_demand(&mut self, demand: Demand) -> Arc<Demand> {
        if demand != *self.last_demand {
            self.last_demand = Arc::new(demand);
        }
        self.last_demand.clone()
    }

    fn place_batch(&mut self) {
        for _ in 0..BATCH {
            let Some(key) = self.waiting.next_due().or_else(|| self.queue.pop_front()) else { return };

            // A write fails only if the pod has changed or gone, and the event for that is still to come.
            _ = self.place(&key);
        }
    }

    /// Binds a pod to a node, or marks it as unschedulable.
    fn place(&mut self, key: &Arc<str>) -> Outcome<()> {
        let Some(pod) = self.pods.get_mut(key) else { return Ok(()) };
        if pod.node.is_some() || pod.demand.is_gated {
            return Ok(());
        }

        let Some((namespace, name)) = key.split_once('/') else { return Ok(()) };
        let mut write = Write::new(&self.server.registry, &self.pod_type, namespace, name);

        let chosen = match with_volumes(&pod.demand, namespace, &self.claims) {
            Ok(demand) => self.nodes.choose(&demand),
            Err(Hindrance { message, needs_scheduler }) => {
                if needs_scheduler {
                    self.server.notices.add(&message);
                }
                Err(message.into())
            }
        };

        match chosen {
            Ok(node) => {
                self.waiting.leave(key, &pod.demand, true);
                write.bind(&node, &Value::Null)?;
                self.nodes.take_turn(&node, &pod.demand);
                pod.node = Some(node);
            }
            Err(message) => {
                self.waiting.join(key, &pod.demand);

                let previous = pod.unschedulable_message.replace(message.clone());
                if previous.as_ref() != Some(&message) {
                    mark_unschedulable(&mut write, &message)?;
                }
            }
        }
        Ok(())
    }
}

/// The demand, narrowed to the nodes that reach its volumes.
fn with_volumes(demand: &Arc<Demand>, namespace: &str, claims: &Claims) -> Result<Arc<Demand>, Hindrance> {
    let mut demand = demand.clone();
    for index in 0..demand.claims.len() {
        if let Some(affinity) = claims.check(namespace, &demand.claims[index])? {
            Arc::make_mut(&mut demand).volume_affinities.push(affinity);
        }
    }
    Ok(demand)
}

/// Whether a pod takes room on a node, or is the binder's to place.
fn concerns_binder(pod: &Object) -> bool {
    if matches!(pod.field("status.phase"), "Succeeded" | "Failed") {
        return false;
    }

    let is_bound = !pod.field("spec.nodeName").is_empty();
    is_bound || (!pod.is_terminating && pod.field("spec.schedulerName") == "default-scheduler")
}

/// Sets the pod's `PodScheduled` condition to false, unless someone has bound the pod meanwhile.
fn mark_unschedulable(write: &mut Write<'_>, message: &str) -> Outcome<()> {
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});

    write.update(Part::Internal, |_, old| {
        let mut pod = old.clone();
        if old["spec"]["nodeName"].is_null() {
            set_condition(&mut pod, condition.clone());
        }
        Ok(pod)
    })?;
    Ok(())
}
