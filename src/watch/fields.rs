//! The fields of an object's JSON that the run reads. serde skips all others, and borrows text where it can.
//!
//! No field may be a plain `&str`: serde cannot borrow a text that has an escape, and would refuse the whole object.

use std::{borrow::Cow, collections::HashMap};

use serde::{Deserialize, de::IgnoredAny};

use crate::{
    names::{FAKE, FAKE_NODE_KEY},
    state::Container,
};

#[derive(Default, Deserialize)]
#[serde(default, bound = "Spec: Default + Deserialize<'de>, Status: Default + Deserialize<'de>, 'de: 'a")]
pub(super) struct Object<'a, Spec, Status> {
    pub metadata: Metadata<'a>,
    pub spec: Spec,
    pub status: Status,
}

pub(super) type AnyObject<'a> = Object<'a, IgnoredAny, IgnoredAny>;
pub(super) type Pod<'a> = Object<'a, PodSpec<'a>, PodStatus<'a>>;
pub(super) type Node<'a> = Object<'a, NodeSpec, NodeStatus<'a>>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata<'a> {
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    #[serde(borrow)]
    pub namespace: Cow<'a, str>,
    #[serde(borrow)]
    pub uid: Cow<'a, str>,
    #[serde(borrow)]
    pub resource_version: Cow<'a, str>,
    pub generation: i64,
    #[serde(borrow)]
    pub creation_timestamp: Option<Text<'a>>,
    pub deletion_timestamp: Option<IgnoredAny>,
    pub deletion_grace_period_seconds: Option<i64>,
    #[serde(borrow)]
    pub labels: Labels<'a>,
    pub annotations: Annotations,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<Owner>,
}

impl Metadata<'_> {
    /// The owner that is the object's controller, or else the first one.
    pub fn main_owner(&self) -> Option<&Owner> {
        let controller = self.owner_references.iter().find(|owner| owner.controller);
        controller.or(self.owner_references.first())
    }

    /// The time of creation in seconds since the Unix epoch.
    pub fn created(&self) -> Option<i64> {
        let time: jiff::Timestamp = self.creation_timestamp.as_ref()?.0.parse().ok()?;
        Some(time.as_second())
    }
}

/// serde borrows a `Cow` only if it is a field of its own, and not inside an `Option`.
#[derive(Deserialize)]
#[serde(transparent)]
pub(super) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

#[derive(Default, Deserialize)]
pub(super) struct Labels<'a> {
    #[serde(rename = "kwok.x-k8s.io/kwokctl-scale", borrow)]
    pub group: Option<Text<'a>>,
    #[serde(rename = "kwok-sim/run", borrow)]
    pub run: Option<Text<'a>>,
}

/// An object of which every label is read, and nothing else.
#[derive(Deserialize)]
pub(super) struct Labelled {
    pub metadata: AllLabels,
}

#[derive(Deserialize)]
pub(super) struct AllLabels {
    pub labels: Option<HashMap<String, String>>,
}

#[derive(Default, Deserialize)]
pub(super) struct Annotations {
    #[serde(rename = "kwok.x-k8s.io/node")]
    pub node: Option<String>,
    #[serde(rename = "pod-ready.stage.kwok.x-k8s.io/delay")]
    pub start_time: Option<String>,
    #[serde(rename = "pod-ready.stage.kwok.x-k8s.io/jitter-delay")]
    pub longest_start_time: Option<String>,
    #[serde(rename = "pod-complete.stage.kwok.x-k8s.io/delay")]
    pub run_time: Option<String>,
    #[serde(rename = "pod-complete.stage.kwok.x-k8s.io/jitter-delay")]
    pub longest_run_time: Option<String>,
    #[serde(rename = "kwok-sim/failure-chance")]
    pub failure_chance: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Owner {
    pub kind: String,
    pub uid: String,
    pub controller: bool,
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

#[derive(Default, Deserialize)]
#[serde(transparent)]
pub(super) struct Conditions<'a>(#[serde(borrow)] Vec<Condition<'a>>);

impl Conditions<'_> {
    pub fn holds(&self, name: &str) -> bool {
        self.find(name).is_some_and(|condition| condition.status == "True")
    }

    /// The condition's message, if it does not hold and has one.
    pub fn why_not(&self, name: &str) -> Option<&str> {
        let condition = self.find(name)?;
        if condition.status == "True" || condition.message.is_empty() {
            return None;
        }
        Some(&condition.message)
    }

    fn find(&self, name: &str) -> Option<&Condition<'_>> {
        self.0.iter().find(|condition| condition.r#type == name)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodSpec<'a> {
    #[serde(borrow)]
    pub node_name: Cow<'a, str>,
    #[serde(borrow)]
    pub restart_policy: Cow<'a, str>,
    pub host_network: bool,
    pub active_deadline_seconds: Option<u64>,
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    pub readiness_gates: Vec<ReadinessGate>,
    pub node_selector: Option<NodeSelector>,
    #[serde(borrow)]
    pub tolerations: Option<Vec<Toleration<'a>>>,
}

impl PodSpec<'_> {
    pub fn asks_for_fake_node(&self) -> bool {
        let selected = self.node_selector.as_ref().and_then(|selector| selector.node.as_deref());
        let mut tolerations = self.tolerations.iter().flatten();
        selected == Some(FAKE) && tolerations.any(|toleration| toleration.key == FAKE_NODE_KEY)
    }
}

#[derive(Deserialize)]
pub(super) struct NodeSelector {
    #[serde(rename = "kwok.x-k8s.io/node")]
    node: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Toleration<'a> {
    #[serde(borrow)]
    key: Cow<'a, str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ReadinessGate {
    pub condition_type: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct PodStatus<'a> {
    #[serde(borrow)]
    pub phase: Cow<'a, str>,
    #[serde(rename = "podIP", borrow)]
    pub address: Cow<'a, str>,
    #[serde(borrow)]
    pub conditions: Conditions<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct NodeSpec {
    #[serde(rename = "podCIDRs")]
    pub pod_ranges: Vec<String>,
    pub taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Taint {
    pub key: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct NodeStatus<'a> {
    #[serde(borrow)]
    pub conditions: Conditions<'a>,
    pub addresses: Vec<NodeAddress>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct NodeAddress {
    pub address: String,
}
