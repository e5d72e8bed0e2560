//! A stand-in for a scheduler: each pod goes to the next node in turn on which it fits.

mod fit;

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    ops::Bound,
    sync::Arc,
    time::Duration,
};

use fit::{Amounts, Demand, Offer};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    ApiServer,
    json::Lenient,
    registry::ResourceType,
    rules::set_condition,
    store::Object,
    write::{Part, Write},
};

const BATCH: usize = 32;
/// Pods that did not fit are tried again at most this often, since nodes come and pods go in floods.
const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// For a pod that asks for something which the binder does not do.
pub(super) fn warning(object: &Value) -> Option<String> {
    let asks =
        |spec: &Value| spec["affinity"].entries().next().is_some() || spec["topologySpreadConstraints"].is_array();
    (asks(&object["spec"]) || asks(object.at("spec.template.spec")))
        .then(|| "the embedded binder ignores affinity and topology spread; they need --with scheduler".to_owned())
}

struct Pod {
    demand: Arc<Demand>,
    node: Option<String>,
    /// Why it did not fit when it was last tried.
    complaint: Option<Arc<str>>,
}

pub(super) struct Binder {
    server: Arc<ApiServer>,
    pod_type: Arc<ResourceType>,
    nodes: BTreeMap<String, Offer>,
    used: HashMap<String, Amounts>,
    pods: HashMap<Arc<str>, Pod>,
    last_demand: Arc<Demand>,
    last_node: String,
    queue: VecDeque<Arc<str>>,
    unfit: HashSet<Arc<str>>,
    /// Why each demand fits nowhere, until a node changes or a pod leaves one.
    complaints: HashMap<Arc<Demand>, Arc<str>>,
    retry_at: Option<Instant>,
}

impl Binder {
    pub async fn run(server: Arc<ApiServer>) {
        // It starts afresh if it ever falls behind the history.
        loop {
            let pod_type = server.registry.builtin("v1", "pods");
            let binder = Self {
                server: server.clone(),
                pod_type,
                nodes: BTreeMap::new(),
                used: HashMap::new(),
                pods: HashMap::new(),
                last_demand: Arc::default(),
                last_node: String::new(),
                queue: VecDeque::new(),
                unfit: HashSet::new(),
                complaints: HashMap::new(),
                retry_at: None,
            };
            binder.follow().await;
        }
    }

    async fn follow(mut self) -> Option<()> {
        let (nodes, pods) =
            (self.server.registry.builtin("v1", "nodes").collection.clone(), self.pod_type.collection.clone());
        let ((all_nodes, mut node_version), (all_pods, mut pod_version)) =
            (nodes.all("", |_| true), pods.all("", |_| true));
        all_nodes.into_iter().for_each(|node| self.see_node(&node, false));
        all_pods.into_iter().for_each(|pod| self.see_pod(&pod, false));
        loop {
            let (node_changed, pod_changed) = (nodes.changed(), pods.changed());
            let (node_events, pod_events);
            (node_events, node_version) = nodes.events_after(node_version, usize::MAX).ok()?;
            (pod_events, pod_version) = pods.events_after(pod_version, usize::MAX).ok()?;
            node_events.into_iter().for_each(|event| self.see_node(&event.object, event.is_deletion));
            pod_events.into_iter().for_each(|event| self.see_pod(&event.object, event.is_deletion));
            if self.retry_at.take_if(|at| *at <= Instant::now()).is_some() {
                let mut unfit: Vec<_> = self.unfit.drain().collect();
                unfit.sort();
                self.queue.extend(unfit);
            }
            for key in self.queue.drain(..BATCH.min(self.queue.len())).collect::<Vec<_>>() {
                self.place(&key);
            }
            tokio::select! {
                () = tokio::task::yield_now(), if !self.queue.is_empty() => {}
                () = node_changed, if self.queue.is_empty() => {}
                () = pod_changed, if self.queue.is_empty() => {}
                () = tokio::time::sleep_until(self.retry_at.unwrap_or_else(Instant::now)), if self.retry_at.is_some() => {}
            }
        }
    }

    fn room_changed(&mut self) {
        self.complaints.clear();
        if !self.unfit.is_empty() {
            self.retry_at.get_or_insert_with(|| Instant::now() + RETRY_PAUSE);
        }
    }

    fn see_node(&mut self, node: &Object, is_gone: bool) {
        let (name, offer) = (node.namespace_and_name().1, (!is_gone).then(|| Offer::of(&node.value())));
        if self.nodes.get(name) != offer.as_ref() {
            self.nodes.remove(name);
            self.nodes.extend(offer.map(|offer| (name.to_owned(), offer)));
            self.room_changed();
        }
    }

    fn see_pod(&mut self, object: &Object, is_gone: bool) {
        let (key, node) = (&object.key, object.field("spec.nodeName"));
        let is_for_another =
            node.is_empty() && (object.is_terminating || object.field("spec.schedulerName") != "default-scheduler");
        if is_gone || is_for_another || matches!(object.field("status.phase"), "Succeeded" | "Failed") {
            self.unfit.remove(key);
            if let Some(Pod { demand, node: Some(node), .. }) = self.pods.remove(key) {
                self.account(node, &demand, -1);
                self.room_changed();
            }
            return;
        }
        if self.pods.get(key).is_some_and(|pod| pod.node.is_some()) {
            return;
        }
        let demand = Demand::of(&object.json);
        if demand != *self.last_demand {
            self.last_demand = Arc::new(demand);
        }
        let (demand, known) = (self.last_demand.clone(), self.pods.remove(key));
        if !node.is_empty() {
            self.account(node.to_owned(), &demand, 1);
        } else if known.as_ref().is_none_or(|pod| pod.demand != demand) {
            self.queue.push_back(key.clone());
        }
        let node = (!node.is_empty()).then(|| node.to_owned());
        self.pods.insert(key.clone(), Pod { demand, node, complaint: known.and_then(|pod| pod.complaint) });
    }

    fn account(&mut self, node: String, demand: &Demand, sign: i128) {
        let used = self.used.entry(node.clone()).or_default();
        for (name, amount) in &demand.amounts {
            let so_far = used.entry(name.clone()).or_default();
            *so_far = so_far.saturating_add(sign * amount);
        }
        if used.get("pods") == Some(&0) {
            self.used.remove(&node);
        }
    }

    fn place(&mut self, key: &Arc<str>) -> Option<()> {
        let demand = self.pods.get(key).filter(|pod| pod.node.is_none() && !pod.demand.is_gated)?.demand.clone();
        let (server, pod_type, (namespace, name)) = (self.server.clone(), self.pod_type.clone(), key.split_once('/')?);
        let mut write = Write::new(&server.registry, &pod_type, namespace, name);
        // A write fails only if the pod has changed or gone, and its event then tells.
        match self.choose(&demand) {
            Ok(node) => {
                write.bind(&node, &Value::Null).ok()?;
                self.account(node.clone(), &demand, 1);
                self.pods.get_mut(key)?.node = Some(node.clone());
                self.last_node = node;
            }
            Err(complaint) => {
                self.unfit.insert(key.clone());
                if self.pods.get_mut(key)?.complaint.replace(complaint.clone()).as_ref() != Some(&complaint) {
                    let condition = json!({
                        "type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": &*complaint,
                    });
                    let complain = |_: &mut Write<'_>, old: &Value| {
                        let mut pod = old.clone();
                        if old["spec"]["nodeName"].is_null() {
                            set_condition(&mut pod, condition.clone());
                        }
                        Ok(pod)
                    };
                    write.update(Part::Internal, complain).ok()?;
                }
            }
        }
        Some(())
    }

    fn choose(&mut self, demand: &Arc<Demand>) -> Result<String, Arc<str>> {
        if let Some(complaint) = self.complaints.get(demand) {
            return Err(complaint.clone());
        }
        let last = self.last_node.as_str();
        let later = self.nodes.range::<str, _>((Bound::Excluded(last), Bound::Unbounded));
        let mut obstacles = BTreeMap::new();
        for (name, offer) in later.chain(self.nodes.range::<str, _>((Bound::Unbounded, Bound::Included(last)))) {
            match offer.obstacle(demand, self.used.get(name)) {
                Some(obstacle) => *obstacles.entry(obstacle).or_insert(0) += 1,
                None => return Ok(name.clone()),
            }
        }
        let counts: Vec<String> = obstacles.iter().map(|(obstacle, count)| format!("{count} {obstacle}")).collect();
        let complaint: Arc<str> = match self.nodes.len() {
            0 => "no nodes available to schedule pods".into(),
            nodes => format!("0/{nodes} nodes are available: {}.", counts.join(", ")).into(),
        };
        self.complaints.insert(demand.clone(), complaint.clone());
        Err(complaint)
    }
}
