//! The statuses that the kubelet reports, and the patches that carry them.

use std::net::IpAddr;

use k8s_openapi::{
    api::core::v1::{
        ContainerState, ContainerStateRunning, ContainerStateTerminated, ContainerStatus, HostIP, NodeCondition,
        NodeStatus, PodCondition, PodIP, PodStatus,
    },
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
    jiff::Timestamp,
};
use serde::Serialize;

use crate::{
    api::{Call, Patch, Resource},
    state::{Container, Observed, PodSpec},
};

/// What has become of a pod's containers.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    Running,
    Succeeded,
    Failed,
}

/// What only the first status of a pod reports.
pub(super) struct Start<'a> {
    pub pod_addresses: &'a [IpAddr],
    pub host_address: Option<IpAddr>,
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
pub(super) fn node(is_ready: bool) -> NodeStatus {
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
    NodeStatus { phase: Some("Running".to_owned()), conditions: Some(conditions), ..Default::default() }
}

/// A pod's status. `start` is given for the one that takes it out of Pending.
pub(super) fn pod(spec: &PodSpec, outcome: Outcome, start: Option<Start<'_>>) -> PodStatus {
    let now = Timestamp::now();
    let phase = match outcome {
        Outcome::Running => "Running",
        Outcome::Succeeded => "Succeeded",
        Outcome::Failed => "Failed",
    };
    let containers = spec.containers.iter().map(|container| container_status(container, outcome, now));
    let mut status = PodStatus {
        phase: Some(phase.to_owned()),
        conditions: Some(pod_conditions(spec, outcome, start.is_some(), now)),
        container_statuses: Some(containers.collect()),
        ..Default::default()
    };

    if !spec.init_containers.is_empty() {
        let containers = spec.init_containers.iter().map(|container| init_container_status(container, outcome, now));
        status.init_container_statuses = Some(containers.collect());
    }

    if let Some(start) = start {
        status.start_time = Some(Time(now));
        add_addresses(&mut status, &start);
    }
    status
}

fn pod_conditions(spec: &PodSpec, outcome: Outcome, is_starting: bool, now: Timestamp) -> Vec<PodCondition> {
    let condition = |name: &str, holds| PodCondition {
        type_: name.to_owned(),
        status: truth(holds),
        last_transition_time: Some(Time(now)),
        ..Default::default()
    };

    let is_running = outcome == Outcome::Running;
    let mut conditions = vec![
        condition("ContainersReady", is_running),
        condition("Ready", is_running),
        condition("PodReadyToStartContainers", is_running),
    ];

    if is_starting {
        conditions.push(condition("Initialized", true));
        // Nothing else on a fake node would ever open the readiness gates.
        conditions.extend(spec.readiness_gates.iter().map(|gate| condition(gate, true)));
    }
    conditions
}

fn add_addresses(status: &mut PodStatus, start: &Start<'_>) {
    if let Some(first) = start.pod_addresses.first() {
        status.pod_ip = Some(first.to_string());
        status.pod_ips = Some(start.pod_addresses.iter().map(|address| PodIP { ip: address.to_string() }).collect());
    }

    if let Some(host) = start.host_address {
        status.host_ip = Some(host.to_string());
        status.host_ips = Some(vec![HostIP { ip: host.to_string() }]);
    }
}

/// A sidecar runs as long as its pod does. Any other init container has succeeded, and counts as ready.
fn init_container_status(container: &Container, outcome: Outcome, now: Timestamp) -> ContainerStatus {
    let is_sidecar = container.restart_policy.is_some();
    if is_sidecar && outcome == Outcome::Running {
        return container_status(container, Outcome::Running, now);
    }
    ContainerStatus { ready: true, ..container_status(container, Outcome::Succeeded, now) }
}

fn container_status(container: &Container, outcome: Outcome, now: Timestamp) -> ContainerStatus {
    let terminated = |exit_code, reason: &str| ContainerStateTerminated {
        exit_code,
        reason: Some(reason.to_owned()),
        started_at: Some(Time(now)),
        finished_at: Some(Time(now)),
        ..Default::default()
    };

    let mut state = ContainerState::default();
    match outcome {
        Outcome::Running => state.running = Some(ContainerStateRunning { started_at: Some(Time(now)) }),
        Outcome::Succeeded => state.terminated = Some(terminated(0, "Completed")),
        Outcome::Failed => state.terminated = Some(terminated(1, "Error")),
    }

    let is_running = outcome == Outcome::Running;
    ContainerStatus {
        name: container.name.clone(),
        image: container.image.clone(),
        ready: is_running,
        started: Some(is_running),
        state: Some(state),
        // Without this field, the server takes the node for one that cannot resize a pod.
        resources: is_running.then(Default::default),
        ..Default::default()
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
        let container = Container { name: "c".into(), image: "i".into(), restart_policy: None };
        let spec = PodSpec { containers: vec![container], readiness_gates: vec!["gate".into()], ..Default::default() };
        let start = Start { pod_addresses: &["10.0.0.2".parse().unwrap()], host_address: "10.1.0.1".parse().ok() };
        let status = json!(pod(&spec, Outcome::Running, Some(start)));

        let now = &status["startTime"];
        let conditions = ["ContainersReady", "Ready", "PodReadyToStartContainers", "Initialized", "gate"]
            .map(|name| json!({"type": name, "status": "True", "lastTransitionTime": now}));
        let expected = json!({
            "phase": "Running", "startTime": now, "conditions": conditions,
            "podIP": "10.0.0.2", "podIPs": [{"ip": "10.0.0.2"}], "hostIP": "10.1.0.1", "hostIPs": [{"ip": "10.1.0.1"}],
            "containerStatuses": [{
                "name": "c", "image": "i", "imageID": "", "restartCount": 0, "ready": true, "started": true,
                "state": {"running": {"startedAt": now}}, "resources": {},
            }],
        });
        assert_eq!(status, expected);
    }
}
