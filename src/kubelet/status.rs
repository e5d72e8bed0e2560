//! The statuses that the kubelet reports, and the patches that carry them.

use std::{collections::BTreeMap, net::IpAddr};

use k8s_openapi::{
    api::core::v1::{
        ContainerState, ContainerStateRunning, ContainerStateTerminated, ContainerStateWaiting, ContainerStatus,
        HostIP, NodeAddress, NodeCondition, NodeStatus, PodCondition, PodIP, PodStatus, ResourceRequirements,
    },
    apimachinery::pkg::{
        api::resource::Quantity,
        apis::meta::v1::{ObjectMeta, Time},
    },
    jiff::Timestamp,
};
use serde::Serialize;

use crate::{
    api::{Call, Patch, Resource},
    state::{Container, Observed, PodSpec},
};

/// The exit code of a process that SIGKILL has ended.
const KILLED: i32 = 137;

/// What has become of a pod's containers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Outcome {
    Running,
    /// They have failed, and wait to be restarted.
    Crashed,
    Succeeded,
    Failed(Fault),
}

/// Why a pod has failed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    Error,
    DeadlineExceeded,
    Deleted,
}

/// What the kubelet has to say about a pod.
pub(super) struct PodReport<'a> {
    pub spec: &'a PodSpec,
    /// This is 0 on a server before 1.33, which does not know `observedGeneration`.
    pub generation: i64,
    pub outcome: Outcome,
    /// The outcome is new, and is not merely reported for a new generation.
    pub is_transition: bool,
    /// When the containers last started.
    pub started_at: Timestamp,
    pub restarts: i32,
    pub start: Option<Start>,
}

/// What only the status that takes a pod out of Pending reports.
pub(super) struct Start {
    pub pod_addresses: Vec<IpAddr>,
    pub host_addresses: Vec<IpAddr>,
    /// No scheduler has given the pod the condition `PodScheduled`.
    pub is_bound_by_hand: bool,
}

#[derive(Serialize)]
struct StatusPatch<Status> {
    metadata: ObjectMeta,
    status: Status,
}

/// The call that reports a status. The uid keeps it from changing another object that has taken the name.
///
/// It is a strategic patch, since a merge patch would erase the conditions of others, such as the scheduler's.
pub(super) fn patch(resource: &Resource, object: &Observed, status: impl Serialize) -> Call {
    let metadata = ObjectMeta { uid: Some(object.uid.to_string()), ..Default::default() };
    Call::patch(resource, &object.key, Patch::Strategic, &StatusPatch { metadata, status }).subresource("status")
}

/// A node's status has every condition each time, since the controller-manager turns all to Unknown on a silent node.
///
/// `address` is given for a node that has none.
pub(super) fn node(is_ready: bool, address: Option<IpAddr>) -> NodeStatus {
    let now = Timestamp::now();
    let condition = |name: &str, holds, reason: &str, message: &str| NodeCondition {
        type_: name.to_owned(),
        status: truth(holds),
        reason: Some(reason.to_owned()),
        message: Some(message.to_owned()),
        last_heartbeat_time: Some(Time(now)),
        last_transition_time: Some(Time(now)),
    };

    let ready = if is_ready {
        condition("Ready", true, "KubeletReady", "the fake kubelet is running")
    } else {
        condition("Ready", false, "KubeletNotReady", "the scenario failed this node")
    };
    let conditions = vec![
        ready,
        condition("MemoryPressure", false, "KubeletHasSufficientMemory", "a fake node has memory to spare"),
        condition("DiskPressure", false, "KubeletHasNoDiskPressure", "a fake node has disk to spare"),
        condition("PIDPressure", false, "KubeletHasSufficientPID", "a fake node has process ids to spare"),
    ];
    let addresses = address.map(|ip| vec![NodeAddress { type_: "InternalIP".to_owned(), address: ip.to_string() }]);
    NodeStatus { phase: Some("Running".to_owned()), conditions: Some(conditions), addresses, ..Default::default() }
}

impl PodReport<'_> {
    pub fn status(&self) -> PodStatus {
        let now = Timestamp::now();
        let phase = match self.outcome {
            Outcome::Running | Outcome::Crashed => "Running",
            Outcome::Succeeded => "Succeeded",
            Outcome::Failed(_) => "Failed",
        };
        let containers = self.spec.containers.iter().map(|container| self.container(container, self.outcome, now));
        let mut status = PodStatus {
            phase: Some(phase.to_owned()),
            observed_generation: self.observed_generation(),
            conditions: Some(self.conditions(now)),
            container_statuses: Some(containers.collect()),
            ..Default::default()
        };

        if !self.spec.init_containers.is_empty() {
            let containers = self.spec.init_containers.iter().map(|container| self.init_container(container, now));
            status.init_container_statuses = Some(containers.collect());
        }
        if self.outcome == Outcome::Failed(Fault::DeadlineExceeded) {
            status.reason = Some("DeadlineExceeded".to_owned());
            status.message = Some("the pod was active for longer than its activeDeadlineSeconds".to_owned());
        }
        if let Some(start) = &self.start {
            status.start_time = Some(Time(now));
            add_addresses(&mut status, start);
        }
        status
    }

    fn observed_generation(&self) -> Option<i64> {
        (self.generation > 0).then_some(self.generation)
    }

    fn conditions(&self, now: Timestamp) -> Vec<PodCondition> {
        let condition = |name: &str, holds| PodCondition {
            type_: name.to_owned(),
            status: truth(holds),
            last_transition_time: self.is_transition.then_some(Time(now)),
            observed_generation: self.observed_generation(),
            ..Default::default()
        };

        let reason = match self.outcome {
            // The patch is merged into the condition, so only an empty reason removes an earlier one.
            Outcome::Running => self.start.is_none().then_some(""),
            Outcome::Crashed => Some("ContainersNotReady"),
            Outcome::Succeeded => Some("PodCompleted"),
            Outcome::Failed(_) => Some("PodFailed"),
        };
        let is_ready = self.outcome == Outcome::Running;
        let readiness = |name| PodCondition { reason: reason.map(str::to_owned), ..condition(name, is_ready) };

        let has_sandbox = is_ready || self.outcome == Outcome::Crashed;
        let mut conditions =
            vec![readiness("ContainersReady"), readiness("Ready"), condition("PodReadyToStartContainers", has_sandbox)];

        let Some(start) = &self.start else { return conditions };
        conditions.push(condition("Initialized", true));
        if start.is_bound_by_hand {
            conditions.push(condition("PodScheduled", true));
        }
        // Nothing else on a fake node would ever open the readiness gates.
        conditions.extend(self.spec.readiness_gates.iter().map(|gate| condition(gate, true)));
        conditions
    }

    /// A sidecar runs as long as its pod does. Any other init container has succeeded, and counts as ready.
    fn init_container(&self, container: &Container, now: Timestamp) -> ContainerStatus {
        let is_sidecar = container.restart_policy.as_deref() == Some("Always");
        let is_pod_running = matches!(self.outcome, Outcome::Running | Outcome::Crashed);

        let outcome = if is_sidecar && is_pod_running { Outcome::Running } else { Outcome::Succeeded };
        let finished_at = if is_sidecar { now } else { self.started_at };
        let status = self.container(container, outcome, finished_at);
        ContainerStatus { ready: true, restart_count: 0, last_state: None, ..status }
    }

    fn container(&self, container: &Container, outcome: Outcome, now: Timestamp) -> ContainerStatus {
        let started_at = Some(Time(self.started_at));
        let terminated = |exit_code| {
            let reason = Some(if exit_code == 0 { "Completed" } else { "Error" }.to_owned());
            let started_at = started_at.clone();
            let finished_at = Some(Time(now));
            let state = ContainerStateTerminated { exit_code, reason, started_at, finished_at, ..Default::default() };
            ContainerState { terminated: Some(state), ..Default::default() }
        };

        let state = match outcome {
            Outcome::Running => {
                let running = ContainerStateRunning { started_at: started_at.clone() };
                ContainerState { running: Some(running), ..Default::default() }
            }
            Outcome::Crashed => {
                let waiting = ContainerStateWaiting { reason: Some("CrashLoopBackOff".to_owned()), message: None };
                ContainerState { waiting: Some(waiting), ..Default::default() }
            }
            Outcome::Succeeded => terminated(0),
            Outcome::Failed(Fault::Error) => terminated(1),
            Outcome::Failed(Fault::DeadlineExceeded | Fault::Deleted) => terminated(KILLED),
        };

        let is_running = outcome == Outcome::Running;
        let mut status = ContainerStatus {
            name: container.name.clone(),
            image: container.image.clone(),
            ready: is_running,
            started: Some(is_running),
            restart_count: self.restarts,
            state: Some(state),
            last_state: (self.restarts > 0).then(|| terminated(1)),
            ..Default::default()
        };

        // Without `resources`, the server takes the node for one that cannot resize a pod.
        if is_running || outcome == Outcome::Crashed {
            let requests = quantities(&container.resources.requests);
            let limits = quantities(&container.resources.limits);
            status.allocated_resources = requests.clone();
            status.resources = Some(ResourceRequirements { requests, limits, claims: None });
        }
        status
    }
}

fn quantities(amounts: &BTreeMap<String, String>) -> Option<BTreeMap<String, Quantity>> {
    let quantities = amounts.iter().map(|(name, amount)| (name.clone(), Quantity(amount.clone())));
    (!amounts.is_empty()).then(|| quantities.collect())
}

fn add_addresses(status: &mut PodStatus, start: &Start) {
    if let Some(first) = start.pod_addresses.first() {
        status.pod_ip = Some(first.to_string());
        status.pod_ips = Some(start.pod_addresses.iter().map(|address| PodIP { ip: address.to_string() }).collect());
    }

    if let Some(first) = start.host_addresses.first() {
        status.host_ip = Some(first.to_string());
        status.host_ips = Some(start.host_addresses.iter().map(|address| HostIP { ip: address.to_string() }).collect());
    }
}

/// The `status` of a condition.
fn truth(holds: bool) -> String {
    String::from(if holds { "True" } else { "False" })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_first_status_has_the_fields_of_a_started_pod_and_no_others() {
        let container = json!({"name": "c", "image": "i", "resources": {"requests": {"cpu": "1"}}});
        let containers = vec![serde_json::from_value(container).unwrap()];
        let spec = PodSpec { containers, readiness_gates: vec!["gate".into()], ..Default::default() };
        let start = Start {
            pod_addresses: vec!["10.0.0.2".parse().unwrap()],
            host_addresses: vec!["10.1.0.1".parse().unwrap()],
            is_bound_by_hand: true,
        };
        let report = PodReport {
            spec: &spec,
            generation: 2,
            outcome: Outcome::Running,
            is_transition: true,
            started_at: Timestamp::UNIX_EPOCH,
            restarts: 0,
            start: Some(start),
        };
        let status = json!(report.status());

        let now = &status["startTime"];
        let conditions =
            ["ContainersReady", "Ready", "PodReadyToStartContainers", "Initialized", "PodScheduled", "gate"].map(
                |name| json!({"type": name, "status": "True", "lastTransitionTime": now, "observedGeneration": 2}),
            );
        let expected = json!({
            "phase": "Running", "startTime": now, "conditions": conditions, "observedGeneration": 2,
            "podIP": "10.0.0.2", "podIPs": [{"ip": "10.0.0.2"}], "hostIP": "10.1.0.1", "hostIPs": [{"ip": "10.1.0.1"}],
            "containerStatuses": [{
                "name": "c", "image": "i", "imageID": "", "restartCount": 0, "ready": true, "started": true,
                "state": {"running": {"startedAt": "1970-01-01T00:00:00Z"}},
                "resources": {"requests": {"cpu": "1"}}, "allocatedResources": {"cpu": "1"},
            }],
        });
        assert_eq!(status, expected);
    }
}
