//! Whether a pod fits on a node, and why not.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::input::quantity::Quantity;

/// Billionths of a unit, by resource name.
pub(super) type Amounts = BTreeMap<String, i128>;

const ONE_POD: i128 = 1_000_000_000;

fn amounts(list: &BTreeMap<String, Value>) -> impl Iterator<Item = (String, i128)> {
    list.iter()
        .map(|(name, quantity)| (name.clone(), Quantity::from_json(quantity).map_or(0, |quantity| quantity.nanos)))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    overhead: BTreeMap<String, Value>,
    node_selector: BTreeMap<String, String>,
    tolerations: Vec<Taint>,
    scheduling_gates: Vec<Value>,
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
    requests: BTreeMap<String, Value>,
}

/// A taint, or with an operator a toleration.
#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
struct Taint {
    key: String,
    value: String,
    effect: String,
    operator: String,
}

/// What a pod asks of a node.
#[derive(Default, PartialEq, Eq, Hash)]
pub(super) struct Demand {
    pub amounts: Amounts,
    selector: BTreeMap<String, String>,
    tolerations: Vec<Taint>,
    pub is_gated: bool,
}

impl Demand {
    pub fn of(pod: &[u8]) -> Self {
        #[derive(Default, Deserialize)]
        struct Pod {
            spec: PodSpec,
        }
        let spec = serde_json::from_slice::<Pod>(pod).unwrap_or_default().spec;
        let (sidecars, initial): (Vec<_>, Vec<_>) =
            spec.init_containers.iter().partition(|container| container.restart_policy == "Always");
        let mut total = Amounts::from([("pods".to_owned(), ONE_POD)]);
        let mut combine = |list, how: fn(i128, i128) -> i128| {
            for (name, amount) in amounts(list) {
                let so_far = total.entry(name).or_default();
                *so_far = how(*so_far, amount);
            }
        };
        spec.containers
            .iter()
            .chain(sidecars)
            .for_each(|container| combine(&container.resources.requests, i128::saturating_add));
        initial.iter().for_each(|container| combine(&container.resources.requests, i128::max));
        combine(&spec.overhead, i128::saturating_add);
        total.retain(|_, amount| *amount > 0);
        Self {
            amounts: total,
            selector: spec.node_selector,
            tolerations: spec.tolerations,
            is_gated: !spec.scheduling_gates.is_empty(),
        }
    }

    fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| {
            (toleration.effect.is_empty() || toleration.effect == taint.effect)
                && (toleration.key.is_empty() || toleration.key == taint.key)
                && (toleration.operator == "Exists" || toleration.value == taint.value)
        })
    }
}

/// What a node offers.
#[derive(PartialEq)]
pub(super) struct Offer {
    allocatable: Amounts,
    labels: BTreeMap<String, String>,
    taints: Vec<Taint>,
    is_cordoned: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Obstacle<'a> {
    Cordoned,
    Taint(&'a str, &'a str),
    Selector,
    Short(&'a str),
}

impl std::fmt::Display for Obstacle<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Cordoned => f.write_str("node(s) were unschedulable"),
            Self::Taint(key, value) => write!(f, "node(s) had untolerated taint {{{key}: {value}}}"),
            Self::Selector => f.write_str("node(s) didn't match Pod's node affinity/selector"),
            Self::Short("pods") => f.write_str("Too many pods"),
            Self::Short(name) => write!(f, "Insufficient {name}"),
        }
    }
}

impl Offer {
    pub fn of(node: &Value) -> Self {
        fn read<'a, T: Default + Deserialize<'a>>(value: &'a Value) -> T {
            T::deserialize(value).unwrap_or_default()
        }
        let mut taints: Vec<Taint> = read(&node["spec"]["taints"]);
        taints.retain(|taint| taint.effect != "PreferNoSchedule");
        Self {
            allocatable: amounts(&read(&node["status"]["allocatable"])).collect(),
            labels: read(&node["metadata"]["labels"]),
            taints,
            is_cordoned: node["spec"]["unschedulable"] == true,
        }
    }

    pub fn obstacle<'a>(&'a self, demand: &'a Demand, used: Option<&Amounts>) -> Option<Obstacle<'a>> {
        if self.is_cordoned {
            return Some(Obstacle::Cordoned);
        }
        if let Some(taint) = self.taints.iter().find(|taint| !demand.tolerates(taint)) {
            return Some(Obstacle::Taint(&taint.key, &taint.value));
        }
        if demand.selector.iter().any(|(key, value)| self.labels.get(key) != Some(value)) {
            return Some(Obstacle::Selector);
        }
        let free = |name| {
            self.allocatable.get(name).unwrap_or(&0).saturating_sub(*used.and_then(|used| used.get(name)).unwrap_or(&0))
        };
        demand.amounts.iter().find(|(name, amount)| **amount > free(*name)).map(|(name, _)| Obstacle::Short(name))
    }
}
