//! The little that a run keeps of each object that it sees.

use std::{collections::BTreeMap, net::IpAddr, ops, sync::Arc};

use ipnet::IpNet;
use serde::Deserialize;

use crate::{
    api::{Key, Resource},
    schedule::Delay,
};

/// A set of states, one bit each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct States(u64);

impl States {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(u64::MAX);
    pub const TERMINATING: Self = Self(1);
    pub const GONE: Self = Self(1 << 1);
    pub const SCHEDULED: Self = Self(1 << 2);
    pub const READY: Self = Self(1 << 3);
    pub const DONE: Self = Self(1 << 4);
    pub const REMOVAL: Self = Self(Self::TERMINATING.0 | Self::GONE.0);
    /// Every state that can follow from a create or an update.
    pub const ARRIVAL: Self = Self(!Self::REMOVAL.0);
    /// Every state that a script can add with `define`.
    pub const DEFINED: Self = Self(u64::MAX << BUILT_IN_STATES.len());

    /// The bit of a resource's defined state, counted from 0. `None` means that no bit is left.
    pub fn defined(number: usize) -> Option<Self> {
        let position = u32::try_from(BUILT_IN_STATES.len() + number).ok()?;
        1u64.checked_shl(position).map(Self)
    }

    pub fn is_built_in(name: &str) -> bool {
        BUILT_IN_STATES.iter().any(|state| state.name == name)
    }

    /// Whether the two sets have a state in common.
    pub fn has(self, state: Self) -> bool {
        self.0 & state.0 != 0
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// These states if the condition holds, and none otherwise.
    pub fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::NONE }
    }
}

impl ops::BitOr for States {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl ops::BitAnd for States {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

/// One state, with the name that scripts and metrics know it by.
#[derive(Clone, Copy)]
pub(crate) struct NamedState<'a> {
    pub name: &'a str,
    pub bit: States,
}

const BUILT_IN_STATES: [NamedState; 5] = [
    NamedState { name: "scheduled", bit: States::SCHEDULED },
    NamedState { name: "ready", bit: States::READY },
    NamedState { name: "done", bit: States::DONE },
    NamedState { name: "terminating", bit: States::TERMINATING },
    NamedState { name: "gone", bit: States::GONE },
];

/// What a run understands about the objects of a resource.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Shape {
    Pod,
    Node,
    Workload,
    Other,
}

impl Shape {
    pub fn of(resource: &Resource) -> Self {
        match (&*resource.api_version, &*resource.kind) {
            ("v1", "Pod") => Self::Pod,
            ("v1", "Node") => Self::Node,
            ("apps/v1", "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet")
            | ("v1", "ReplicationController")
            | ("batch/v1", "Job" | "CronJob") => Self::Workload,
            _ => Self::Other,
        }
    }

    /// The built-in states of a resource.
    pub fn states(resource: &Resource) -> Vec<NamedState<'static>> {
        let arrival = match (Self::of(resource), &*resource.kind) {
            (Self::Pod, _) => States::SCHEDULED | States::READY | States::DONE,
            (Self::Workload, "Job") => States::DONE,
            (Self::Workload, "CronJob") | (Self::Other, _) => States::NONE,
            (Self::Node | Self::Workload, _) => States::READY,
        };

        let all = arrival | States::REMOVAL;
        BUILT_IN_STATES.into_iter().filter(|state| all.has(state.bit)).collect()
    }

    /// The built-in states that an object has to reach anew with each generation.
    pub fn states_of_a_generation(self) -> States {
        States::READY.when(self == Self::Workload)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Observed {
    pub key: Key,
    pub uid: Arc<str>,
    pub version: u64,
    pub generation: i64,
    /// The uid of its controller, or else of its first owner.
    pub owner: Option<Arc<str>>,
    /// The creation timestamp, in seconds since 1970.
    pub created: i64,
    /// The value of its group label.
    pub group: Option<Arc<str>>,
    /// The value of its run label.
    pub run: Option<Arc<str>>,
    /// The value of the label that metrics are split by.
    pub split: Option<Arc<str>>,
    /// The states that the object is in.
    pub holds: States,
    /// States that the object can no longer reach, as a failed pod cannot become ready.
    pub missed: States,
    /// States that the object does not have, as a pod that restarts is never done.
    pub lacks: States,
    /// Why the object has not come further, as its status or finalizers say.
    pub reason: Option<Arc<str>>,
    pub detail: Detail,
    /// The whole object, if its resource has stages. The state hands it on to those, and does not keep it.
    pub json: Option<Arc<String>>,
}

impl Observed {
    /// The node that a pod is bound to.
    pub fn node(&self) -> Option<&Key> {
        if let Detail::Pod(pod) = &self.detail { pod.node.as_ref() } else { None }
    }

    /// The addresses that a pod or a node reports.
    pub(super) fn addresses(&self) -> &[IpAddr] {
        match &self.detail {
            Detail::Pod(pod) => pod.address.as_slice(),
            Detail::Node(node) => &node.addresses,
            _ => &[],
        }
    }

    pub fn is_terminating(&self) -> bool {
        self.holds.has(States::TERMINATING)
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Detail {
    Pod(PodDetail),
    Node(Box<NodeDetail>),
    Workload {
        wanted_pods: u32,
    },
    /// Cluster API's objects are few, and node groups read much of them.
    Whole(Arc<WholeObject>),
    None,
}

#[derive(Debug)]
pub(crate) struct WholeObject {
    pub json: serde_json::Value,
    /// The labels in the form that a selector takes, so that matching them allocates nothing under the state's lock.
    pub labels: BTreeMap<String, String>,
}

impl WholeObject {
    pub fn new(json: serde_json::Value) -> Self {
        let labels = BTreeMap::deserialize(&json["metadata"]["labels"]).unwrap_or_default();
        Self { json, labels }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum PodPhase {
    Pending,
    Running,
    Finished,
}

#[derive(Clone, Debug)]
pub(crate) struct PodDetail {
    pub node: Option<Key>,
    pub phase: PodPhase,
    pub address: Option<IpAddr>,
    /// The pod is deleted with no grace period left, so only finalizers hold it.
    pub is_released: bool,
    pub has_finalizers: bool,
    /// It has the condition `PodScheduled`, which no scheduler gives to a pod that was made with its node's name.
    pub reports_scheduled: bool,
    pub wishes: Option<Box<PodWishes>>,
    pub spec: Arc<PodSpec>,
}

/// What a pod's annotations ask of the kubelet.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PodWishes {
    pub start: Option<Delay>,
    pub run: Option<Delay>,
    /// The chance that the pod fails, from 0 to 1.
    pub failure: Option<f64>,
}

/// A pod's `restartPolicy`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Restart {
    #[default]
    Always,
    OnFailure,
    Never,
}

/// What the kubelet needs of a pod's spec. All pods that are alike share one copy.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct PodSpec {
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    pub readiness_gates: Vec<String>,
    pub host_network: bool,
    /// It selects the label of fake nodes and tolerates their taint by name, as every pod does that is held to them.
    pub asks_for_fake_node: bool,
    pub restart: Restart,
    pub active_deadline_seconds: Option<u64>,
    pub controller_kind: Option<String>,
}

#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Container {
    pub name: String,
    pub image: String,
    /// `Always` makes an init container a sidecar.
    pub restart_policy: Option<String>,
    pub resources: Resources,
}

#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub(crate) struct Resources {
    pub requests: BTreeMap<String, String>,
    pub limits: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
pub(crate) struct NodeDetail {
    pub is_fake: bool,
    pub reports_ready: bool,
    /// The position, among the node's taints, of the not-ready taint that admission adds.
    pub not_ready_taint: Option<usize>,
    pub pod_ranges: Vec<IpNet>,
    pub addresses: Vec<IpAddr>,
}
