//! From an object's JSON to what the run keeps of it, skipping all the rest.

use std::{borrow::Cow, collections::HashSet, sync::Arc};

use serde::{Deserialize, de::IgnoredAny};

use super::workload;
use crate::{
    api::{Key, Resource},
    input::excerpt,
    names::{CLUSTER_API, FAKE, NOT_READY_TAINT},
    state::{Container, Detail, NodeDetail, Observed, PodDetail, PodPhase, PodSpec, Shape, States},
    template::Jq,
};

/// Shared values are forgotten beyond this many, so that churn cannot grow them without end.
const MAX_SHARED: usize = 20_000;

#[derive(Default, Deserialize)]
#[serde(default, bound = "Spec: Default + Deserialize<'de>, Status: Default + Deserialize<'de>, 'de: 'a")]
struct Object<'a, Spec, Status> {
    metadata: Metadata<'a>,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow)]
    namespace: Cow<'a, str>,
    #[serde(borrow)]
    uid: Cow<'a, str>,
    #[serde(borrow)]
    resource_version: Cow<'a, str>,
    generation: i64,
    creation_timestamp: Option<&'a str>,
    deletion_timestamp: Option<IgnoredAny>,
    deletion_grace_period_seconds: Option<i64>,
    labels: Labels<'a>,
    annotations: Annotations,
    finalizers: Vec<String>,
    owner_references: Vec<Owner>,
}

/// Label values need no escaping, so they can always be borrowed.
#[derive(Default, Deserialize)]
struct Labels<'a> {
    #[serde(rename = "kwok.x-k8s.io/kwokctl-scale")]
    group: Option<&'a str>,
    #[serde(rename = "kwok-sim/run")]
    run: Option<&'a str>,
}

#[derive(Default, Deserialize)]
struct Annotations {
    #[serde(rename = "kwok.x-k8s.io/node")]
    node: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Owner {
    kind: String,
    uid: String,
    controller: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    #[serde(borrow)]
    status: Cow<'a, str>,
    #[serde(borrow)]
    message: Cow<'a, str>,
}

fn condition<'a>(conditions: &'a [Condition<'a>], name: &str) -> (bool, Option<&'a str>) {
    let found = conditions.iter().find(|condition| condition.r#type == name);
    let holds = found.is_some_and(|condition| condition.status == "True");
    (holds, found.map(|condition| &*condition.message).filter(|message| !holds && !message.is_empty()))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpecIn<'a> {
    node_name: &'a str,
    restart_policy: &'a str,
    host_network: bool,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    readiness_gates: Vec<Gate>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Gate {
    condition_type: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodStatus<'a> {
    phase: &'a str,
    #[serde(rename = "podIP")]
    address: &'a str,
    conditions: Vec<Condition<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    #[serde(rename = "podCIDRs")]
    pod_ranges: Vec<String>,
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Taint {
    key: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeStatus<'a> {
    #[serde(borrow)]
    conditions: Vec<Condition<'a>>,
    addresses: Vec<NodeAddress>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeAddress {
    address: String,
}

/// The states that `define` has given a resource, in the order of their bits.
pub(super) type Predicates = Arc<parking_lot::RwLock<Vec<(States, Jq)>>>;

pub(crate) struct Decoder {
    resource: Resource,
    predicates: Predicates,
    texts: HashSet<Arc<str>>,
    specs: HashSet<Arc<PodSpec>>,
    /// The resourceVersion of the last object.
    pub version: String,
}

impl Decoder {
    pub fn new(resource: Resource, predicates: Predicates) -> Self {
        Self { resource, predicates, texts: HashSet::new(), specs: HashSet::new(), version: String::new() }
    }

    pub fn object(&mut self, json: &str) -> serde_json::Result<Observed> {
        if self.texts.len() + self.specs.len() > MAX_SHARED {
            self.texts.clear();
            self.specs.clear();
        }
        let mut object = match Shape::of(&self.resource) {
            Shape::Workload => self.workload(&serde_json::from_str(json)?),
            Shape::Pod => self.pod(serde_json::from_str(json)?),
            Shape::Node => self.node(&serde_json::from_str(json)?),
            Shape::Other => {
                self.common(&serde_json::from_str::<Object<'_, IgnoredAny, IgnoredAny>>(json)?.metadata, None)
            }
        };
        if self.resource.api_version.starts_with(CLUSTER_API) {
            object.detail = Detail::Whole(serde_json::from_str(json)?);
        }
        let predicates = self.predicates.read();
        if !predicates.is_empty() {
            let whole = serde_json::from_str(json)?;
            for (state, predicate) in predicates.iter() {
                match predicate.holds_for(&whole) {
                    Ok(holds) => object.holds = object.holds | state.when(holds),
                    // Often only because a field is not there yet. A wait that times out shows it.
                    Err(error) => object.reason = Some(error.to_string().into()),
                }
            }
        }
        Ok(object)
    }

    fn workload(
        &mut self,
        Object { metadata, spec, status }: &Object<'_, workload::Spec, workload::Status>,
    ) -> Observed {
        let workload::Judgement { holds, missed, reason } =
            workload::judge(&self.resource.kind, metadata.generation, spec, status);
        let common = self.common(metadata, Some(&reason));
        let detail = Detail::Workload { wanted_pods: spec.replicas.unwrap_or(0).try_into().unwrap_or(0) };
        Observed { holds: common.holds | holds, missed, detail, ..common }
    }

    /// A bookmark is an empty object, with null where a real one must have a list.
    pub fn bookmark(&mut self, json: &str) -> serde_json::Result<()> {
        let object: Object<'_, IgnoredAny, IgnoredAny> = serde_json::from_str(json)?;
        self.version = object.metadata.resource_version.into_owned();
        Ok(())
    }

    fn shared(&mut self, text: &str) -> Arc<str> {
        self.texts.get(text).cloned().unwrap_or_else(|| {
            let text: Arc<str> = text.into();
            self.texts.insert(text.clone());
            text
        })
    }

    fn common(&mut self, metadata: &Metadata<'_>, reason: Option<&str>) -> Observed {
        let is_terminating = metadata.deletion_timestamp.is_some();
        let reason = match (is_terminating, metadata.finalizers.as_slice()) {
            (false, _) => reason.map(|reason| excerpt(reason, 400)),
            (true, []) => None,
            (true, finalizers) => Some(format!("held by the finalizer {}", finalizers.join(", "))),
        };
        let created = metadata.creation_timestamp.and_then(|text| text.parse::<jiff::Timestamp>().ok());
        self.version.replace_range(.., &metadata.resource_version);
        Observed {
            key: Key::new(&metadata.namespace, &metadata.name),
            uid: Arc::from(&*metadata.uid),
            version: metadata.resource_version.parse().unwrap_or_default(),
            generation: metadata.generation,
            owner: metadata
                .owner_references
                .iter()
                .min_by_key(|owner| !owner.controller)
                .map(|owner| self.shared(&owner.uid)),
            created: created.map_or(0, |time| time.as_second()),
            group: metadata.labels.group.map(|group| self.shared(group)),
            run: metadata.labels.run.map(|run| self.shared(run)),
            holds: States::TERMINATING.when(is_terminating),
            missed: States::NONE,
            lacks: States::NONE,
            reason: reason.map(|reason| self.shared(&reason)),
            detail: Detail::None,
        }
    }

    fn pod(&mut self, Object { metadata, spec, status }: Object<'_, PodSpecIn<'_>, PodStatus<'_>>) -> Observed {
        let (is_ready, why_unready) = condition(&status.conditions, "Ready");
        let is_bound = !spec.node_name.is_empty();
        let (phase, reason) = match status.phase {
            "Succeeded" => (PodPhase::Finished, Some("the pod has finished")),
            "Failed" => (PodPhase::Finished, Some("the pod has failed")),
            "Running" => (PodPhase::Running, why_unready),
            _ if is_bound => (PodPhase::Pending, why_unready),
            _ => (PodPhase::Pending, condition(&status.conditions, "PodScheduled").1),
        };
        let common = self.common(&metadata, reason);
        let controller = metadata.owner_references.into_iter().find(|owner| owner.controller);
        let shared = PodSpec {
            containers: spec.containers,
            init_containers: spec.init_containers,
            readiness_gates: spec.readiness_gates.into_iter().map(|gate| gate.condition_type).collect(),
            host_network: spec.host_network,
            restarts: !matches!(spec.restart_policy, "Never" | "OnFailure"),
            controller_kind: controller.map(|owner| owner.kind),
        };
        let shared = self.specs.get(&shared).cloned().unwrap_or_else(|| Arc::new(shared));
        self.specs.insert(shared.clone());
        let is_done = phase == PodPhase::Finished;
        Observed {
            holds: common.holds
                | States::SCHEDULED.when(is_bound)
                | States::READY.when(is_ready)
                | States::DONE.when(is_done),
            missed: (States::SCHEDULED.when(!is_bound) | States::READY.when(!is_ready)).when(is_done)
                | States::DONE.when(status.phase == "Failed"),
            lacks: States::DONE.when(shared.restarts),
            detail: Detail::Pod(PodDetail {
                node: is_bound.then(|| Key::from(self.shared(spec.node_name))),
                phase,
                address: status.address.parse().ok(),
                is_released: metadata.deletion_grace_period_seconds == Some(0),
                spec: shared,
            }),
            ..common
        }
    }

    fn node(&mut self, Object { metadata, spec, status }: &Object<'_, NodeSpec, NodeStatus<'_>>) -> Observed {
        let (reports_ready, why_unready) = condition(&status.conditions, "Ready");
        let not_ready_taint = spec.taints.iter().position(|taint| taint.key == NOT_READY_TAINT);
        let reason = match reports_ready {
            true => not_ready_taint.map(|_| "it still has the not-ready taint"),
            false => why_unready.or(Some("no kubelet has reported it Ready")),
        };
        let common = self.common(metadata, reason);
        let detail = NodeDetail {
            is_fake: metadata.annotations.node.as_deref() == Some(FAKE),
            reports_ready,
            not_ready_taint,
            pod_ranges: spec.pod_ranges.iter().filter_map(|range| range.parse().ok()).collect(),
            addresses: status.addresses.iter().filter_map(|entry| entry.address.parse().ok()).collect(),
        };
        Observed {
            holds: common.holds | States::READY.when(reports_ready && not_ready_taint.is_none()),
            detail: Detail::Node(Box::new(detail)),
            ..common
        }
    }
}
