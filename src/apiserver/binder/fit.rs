//! Whether a pod fits on a node, and why not.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, de::DeserializeOwned};

use super::{affinity::NodeSelector, claims::Claim};
use crate::apiserver::{
    json::{Lenient, Value},
    rules::nanos,
};

/// Billionths of a unit, by resource name.
pub(super) type Amounts = BTreeMap<String, i128>;

/// What each pod takes of a node's `pods` resource, in billionths.
const ONE_POD: i128 = 1_000_000_000;

/// Quantities as objects hold them, by resource name.
type ResourceList = BTreeMap<String, Value>;

/// Replaces each amount of `total` that `list` names with `operation` of the two.
fn combine(total: &mut Amounts, list: &ResourceList, operation: fn(i128, i128) -> i128) {
    for (name, quantity) in list {
        let amount = total.entry(name.clone()).or_default();
        *amount = operation(*amount, nanos(quantity));
    }
}

fn raise(total: &mut Amounts, floor: Amounts) {
    for (name, least) in floor {
        let amount = total.entry(name).or_default();
        *amount = least.max(*amount);
    }
}

#[derive(Default, Deserialize)]
struct Pod {
    spec: PodSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    overhead: ResourceList,
    node_selector: BTreeMap<String, String>,
    tolerations: Vec<Toleration>,
    scheduling_gates: Vec<Value>,
    resources: Resources,
    affinity: Value,
    volumes: Vec<Value>,
    resource_claims: Vec<Value>,
}

impl PodSpec {
    /// The resources that the pod takes on its node.
    fn total_requests(&self) -> Amounts {
        // Sidecars keep running, so each later container's requests come on top of theirs.
        let mut total = Amounts::from([("pods".to_owned(), ONE_POD)]);
        let mut peak_at_start = Amounts::new();
        for container in &self.init_containers {
            let mut with_this = total.clone();
            combine(&mut with_this, &container.resources.requests, i128::saturating_add);

            if container.restart_policy == "Always" {
                total = with_this;
            } else {
                raise(&mut peak_at_start, with_this);
            }
        }

        for container in &self.containers {
            combine(&mut total, &container.resources.requests, i128::saturating_add);
        }
        raise(&mut total, peak_at_start);

        // The pod's own requests count in place of its containers'.
        combine(&mut total, &self.resources.requests, |_, of_pod| of_pod);
        combine(&mut total, &self.overhead, i128::saturating_add);
        total.retain(|_, amount| *amount > 0);
        total
    }

    /// The claim of an ephemeral volume is named after the pod and the volume.
    fn claims(&self, pod_name: &str) -> Vec<Claim> {
        let mut claims = Vec::new();
        for volume in &self.volumes {
            if let Some(name) = volume["persistentVolumeClaim"]["claimName"].as_str() {
                claims.push(Claim::Volume(name.to_owned()));
            } else if volume["ephemeral"].is_object() {
                claims.push(Claim::Volume(format!("{pod_name}-{}", volume["name"].text())));
            }
        }

        for claim in &self.resource_claims {
            claims.push(Claim::Devices(claim["resourceClaimName"].as_str().map(str::to_owned)));
        }
        claims
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    resources: Resources,
    restart_policy: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    requests: ResourceList,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
struct Taint {
    key: String,
    value: String,
    effect: String,
}

#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
struct Toleration {
    key: String,
    value: String,
    effect: String,
    operator: String,
}

impl Toleration {
    /// An empty effect or key matches any.
    fn matches(&self, taint: &Taint) -> bool {
        (self.effect.is_empty() || self.effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && (self.operator == "Exists" || self.value == taint.value)
    }
}

/// What a pod asks of a node.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Demand {
    pub amounts: Amounts,
    selector: BTreeMap<String, String>,
    affinity: Option<NodeSelector>,
    tolerations: Vec<Toleration>,
    pub claims: Vec<Claim>,
    /// From where the volumes of those claims can be reached. This is filled in when the pod is placed.
    pub volume_affinities: Vec<NodeSelector>,
    /// The pod has scheduling gates, so it may not be placed yet.
    pub is_gated: bool,
}

impl Demand {
    /// Reads the demand from a pod's JSON.
    pub fn of(name: &str, pod: &[u8]) -> Self {
        let Pod { spec } = serde_json::from_slice(pod).unwrap_or_default();
        Self {
            amounts: spec.total_requests(),
            claims: spec.claims(name),
            volume_affinities: Vec::new(),
            affinity: read_or_default(&spec.affinity["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]),
            selector: spec.node_selector,
            tolerations: spec.tolerations,
            is_gated: !spec.scheduling_gates.is_empty(),
        }
    }

    /// The one node that the pod's affinity allows, if it names one.
    pub fn only_node(&self) -> Option<&str> {
        self.affinity.as_ref()?.only_node()
    }

    fn tolerates_cordon(&self) -> bool {
        self.tolerates(&Taint {
            key: "node.kubernetes.io/unschedulable".into(),
            value: String::new(),
            effect: "NoSchedule".into(),
        })
    }

    fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.matches(taint))
    }
}

/// What a node offers.
#[derive(PartialEq)]
pub(super) struct Offer {
    name: String,
    allocatable: Amounts,
    labels: BTreeMap<String, String>,
    /// Only the taints that keep pods away.
    taints: Vec<Taint>,
    is_cordoned: bool,
}

/// Why a pod does not fit on a node. It displays in kube-scheduler's words.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Obstacle<'a> {
    Cordoned,
    Taint {
        key: &'a str,
        value: &'a str,
    },
    Selector,
    /// The node has too little left of the resource with this name.
    Insufficient(&'a str),
    Volume,
}

impl fmt::Display for Obstacle<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cordoned => f.write_str("node(s) were unschedulable"),
            Self::Taint { key, value } => write!(f, "node(s) had untolerated taint {{{key}: {value}}}"),
            Self::Selector => f.write_str("node(s) didn't match Pod's node affinity/selector"),
            Self::Volume => f.write_str("node(s) didn't match PersistentVolume's node affinity"),
            Self::Insufficient("pods") => f.write_str("Too many pods"),
            Self::Insufficient(name) => write!(f, "Insufficient {name}"),
        }
    }
}

fn read_or_default<T: Default + DeserializeOwned>(value: &Value) -> T {
    value.to().unwrap_or_default()
}

impl Offer {
    pub fn of(node: &Value) -> Self {
        let allocatable: ResourceList = read_or_default(&node["status"]["allocatable"]);

        let mut taints: Vec<Taint> = read_or_default(&node["spec"]["taints"]);
        taints.retain(|taint| taint.effect != "PreferNoSchedule");

        Self {
            name: node["metadata"]["name"].text().to_owned(),
            allocatable: allocatable.into_iter().map(|(name, quantity)| (name, nanos(&quantity))).collect(),
            labels: read_or_default(&node["metadata"]["labels"]),
            taints,
            is_cordoned: node["spec"]["unschedulable"] == true,
        }
    }

    /// The first reason why the demand does not fit, or `None` if it fits. `used` is what the node's pods take.
    pub fn obstacle<'a>(&'a self, demand: &'a Demand, used: Option<&Amounts>) -> Option<Obstacle<'a>> {
        if self.is_cordoned && !demand.tolerates_cordon() {
            return Some(Obstacle::Cordoned);
        }
        if let Some(taint) = self.taints.iter().find(|taint| !demand.tolerates(taint)) {
            return Some(Obstacle::Taint { key: &taint.key, value: &taint.value });
        }

        let is_outside = |selector: &NodeSelector| !selector.matches(&self.name, &self.labels);
        let lacks_label = demand.selector.iter().any(|(key, value)| self.labels.get(key) != Some(value));
        if lacks_label || demand.affinity.as_ref().is_some_and(is_outside) {
            return Some(Obstacle::Selector);
        }

        for (resource, amount) in &demand.amounts {
            if *amount > self.free(resource, used) {
                return Some(Obstacle::Insufficient(resource));
            }
        }
        demand.volume_affinities.iter().any(is_outside).then_some(Obstacle::Volume)
    }

    fn free(&self, resource: &str, used: Option<&Amounts>) -> i128 {
        let allocatable = self.allocatable.get(resource).unwrap_or(&0);
        let taken = used.and_then(|used| used.get(resource)).unwrap_or(&0);
        allocatable.saturating_sub(*taken)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apiserver::json::json;

    const CORE: i128 = 1_000_000_000;

    fn demand(spec: &Value) -> Demand {
        Demand::of("pod", json!({"spec": spec}).to_string().as_bytes())
    }

    fn container(cpu: &str) -> Value {
        json!({"resources": {"requests": {"cpu": cpu}}})
    }

    /// A node with the label `zone=a`, and room for two cores and two pods.
    fn node(spec: Value) -> Offer {
        let allocatable = json!({"cpu": "2", "pods": "2"});
        Offer::of(&json!({"metadata": {"labels": {"zone": "a"}}, "spec": spec, "status": {"allocatable": allocatable}}))
    }

    fn obstacle(node: &Offer, pod_spec: &Value, used: Option<&Amounts>) -> Option<String> {
        node.obstacle(&demand(pod_spec), used).map(|obstacle| obstacle.to_string())
    }

    #[test]
    fn containers_sidecars_and_overhead_add_up() {
        let mut sidecar = container("4");
        sidecar["restartPolicy"] = "Always".into();
        let containers = [container("1"), container("2")];

        let spec = json!({"containers": containers, "initContainers": [sidecar], "overhead": {"cpu": "8"}});
        assert_eq!(demand(&spec).amounts["cpu"], 15 * CORE);
    }

    #[test]
    fn an_init_container_counts_only_if_it_is_the_largest() {
        for (cpu, cores) in [("1", 2), ("3", 3)] {
            let spec = json!({"containers": [container("2")], "initContainers": [container(cpu), container("1")]});
            assert_eq!(demand(&spec).amounts["cpu"], cores * CORE, "an init container of {cpu}");
        }
    }

    #[test]
    fn a_pod_may_take_exactly_what_is_left() {
        let used = Amounts::from([("cpu".to_owned(), CORE)]);
        let asking = |cpu| obstacle(&node(json!({})), &json!({"containers": [container(cpu)]}), Some(&used));

        assert_eq!(asking("1"), None);
        assert_eq!(asking("1001m").unwrap(), "Insufficient cpu");
    }

    #[test]
    fn a_pod_without_requests_still_needs_a_place() {
        let used = Amounts::from([("pods".to_owned(), 2 * ONE_POD)]);
        assert_eq!(obstacle(&node(json!({})), &json!({}), Some(&used)).unwrap(), "Too many pods");
    }

    #[test]
    fn a_cordoned_node_takes_no_pod() {
        let cordoned = node(json!({"unschedulable": true}));
        assert_eq!(obstacle(&cordoned, &json!({}), None).unwrap(), "node(s) were unschedulable");
    }

    #[test]
    fn the_node_selector_must_match_the_labels() {
        let selecting = |zone| obstacle(&node(json!({})), &json!({"nodeSelector": {"zone": zone}}), None);

        assert_eq!(selecting("a"), None);
        assert_eq!(selecting("b").unwrap(), "node(s) didn't match Pod's node affinity/selector");
    }

    #[test]
    fn a_taint_needs_a_matching_toleration() {
        let tainted = node(json!({"taints": [{"key": "k", "value": "v", "effect": "NoSchedule"}]}));
        let refusal = Some("node(s) had untolerated taint {k: v}");
        let cases = [
            (json!({"key": "k", "value": "v"}), None),
            (json!({"key": "k", "operator": "Exists", "effect": "NoSchedule"}), None),
            (json!({"operator": "Exists"}), None),
            (json!({"key": "k", "value": "other"}), refusal),
            (json!({"key": "other", "operator": "Exists"}), refusal),
            (json!({"operator": "Exists", "effect": "NoExecute"}), refusal),
        ];

        for (toleration, expected) in cases {
            let found = obstacle(&tainted, &json!({"tolerations": [toleration]}), None);
            assert_eq!(found.as_deref(), expected, "{toleration}");
        }
    }

    #[test]
    fn prefer_no_schedule_keeps_no_pod_away() {
        let tainted = node(json!({"taints": [{"key": "k", "effect": "PreferNoSchedule"}]}));
        assert_eq!(obstacle(&tainted, &json!({}), None), None);
    }
}
