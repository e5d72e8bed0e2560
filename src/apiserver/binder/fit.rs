//! Whether a pod fits on a node, and why not.

use std::{collections::BTreeMap, fmt};

use serde::Deserialize;
use serde_json::Value;

use crate::apiserver::rules::nanos;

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
}

impl PodSpec {
    /// The resources that the pod takes on its node.
    fn total_requests(&self) -> Amounts {
        let mut total = Amounts::from([("pods".to_owned(), ONE_POD)]);
        let is_sidecar = |container: &&Container| container.restart_policy == "Always";

        // Containers and sidecars run side by side, so their requests add up.
        let sidecars = self.init_containers.iter().filter(is_sidecar);
        for container in self.containers.iter().chain(sidecars) {
            combine(&mut total, &container.resources.requests, i128::saturating_add);
        }

        // The other init containers run first and one at a time, so only the largest counts.
        for container in self.init_containers.iter().filter(|container| !is_sidecar(container)) {
            combine(&mut total, &container.resources.requests, i128::max);
        }

        combine(&mut total, &self.overhead, i128::saturating_add);
        total.retain(|_, amount| *amount > 0);
        total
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

#[derive(Default, PartialEq, Eq, Hash, Deserialize)]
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
#[derive(Default, PartialEq, Eq, Hash)]
pub(super) struct Demand {
    pub amounts: Amounts,
    selector: BTreeMap<String, String>,
    tolerations: Vec<Toleration>,
    /// The pod has scheduling gates, so it may not be placed yet.
    pub is_gated: bool,
}

impl Demand {
    /// Reads the demand from a pod's JSON.
    pub fn of(pod: &[u8]) -> Self {
        let Pod { spec } = serde_json::from_slice(pod).unwrap_or_default();
        Self {
            amounts: spec.total_requests(),
            selector: spec.node_selector,
            tolerations: spec.tolerations,
            is_gated: !spec.scheduling_gates.is_empty(),
        }
    }

    fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.matches(taint))
    }
}

/// What a node offers.
#[derive(PartialEq)]
pub(super) struct Offer {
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
}

impl fmt::Display for Obstacle<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cordoned => f.write_str("node(s) were unschedulable"),
            Self::Taint { key, value } => write!(f, "node(s) had untolerated taint {{{key}: {value}}}"),
            Self::Selector => f.write_str("node(s) didn't match Pod's node affinity/selector"),
            Self::Insufficient("pods") => f.write_str("Too many pods"),
            Self::Insufficient(name) => write!(f, "Insufficient {name}"),
        }
    }
}

fn read_or_default<'a, T: Default + Deserialize<'a>>(value: &'a Value) -> T {
    T::deserialize(value).unwrap_or_default()
}

impl Offer {
    pub fn of(node: &Value) -> Self {
        let allocatable: ResourceList = read_or_default(&node["status"]["allocatable"]);

        let mut taints: Vec<Taint> = read_or_default(&node["spec"]["taints"]);
        taints.retain(|taint| taint.effect != "PreferNoSchedule");

        Self {
            allocatable: allocatable.into_iter().map(|(name, quantity)| (name, nanos(&quantity))).collect(),
            labels: read_or_default(&node["metadata"]["labels"]),
            taints,
            is_cordoned: node["spec"]["unschedulable"] == true,
        }
    }

    /// The first reason why the demand does not fit, or `None` if it fits. `used` is what the node's pods take.
    pub fn obstacle<'a>(&'a self, demand: &'a Demand, used: Option<&Amounts>) -> Option<Obstacle<'a>> {
        if self.is_cordoned {
            return Some(Obstacle::Cordoned);
        }
        if let Some(taint) = self.taints.iter().find(|taint| !demand.tolerates(taint)) {
            return Some(Obstacle::Taint { key: &taint.key, value: &taint.value });
        }
        if demand.selector.iter().any(|(key, value)| self.labels.get(key) != Some(value)) {
            return Some(Obstacle::Selector);
        }

        for (resource, amount) in &demand.amounts {
            if *amount > self.free(resource, used) {
                return Some(Obstacle::Insufficient(resource));
            }
        }
        None
    }

    fn free(&self, resource: &str, used: Option<&Amounts>) -> i128 {
        let allocatable = self.allocatable.get(resource).unwrap_or(&0);
        let taken = used.and_then(|used| used.get(resource)).unwrap_or(&0);
        allocatable.saturating_sub(*taken)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const CORE: i128 = 1_000_000_000;

    fn demand(spec: &Value) -> Demand {
        Demand::of(json!({"spec": spec}).to_string().as_bytes())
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
