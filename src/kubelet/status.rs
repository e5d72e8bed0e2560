//! The statuses that the kubelet reports.

use std::net::IpAddr;

use serde_json::{Value, json};

use crate::state::{Container, PodSpec};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    Running,
    Succeeded,
    Failed,
}

fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

fn truth(holds: bool) -> &'static str {
    if holds { "True" } else { "False" }
}

/// All of them each time: the controller-manager turns every one to Unknown on a silent node.
pub(super) fn node_conditions(is_ready: bool) -> Value {
    let now = now();
    let ready = match is_ready {
        true => ("Ready", true, "KubeletReady", "the fake kubelet is running"),
        false => ("Ready", false, "KubeletNotReady", "the scenario failed this node"),
    };
    let conditions = [
        ready,
        ("MemoryPressure", false, "KubeletHasSufficientMemory", "a fake node has memory to spare"),
        ("DiskPressure", false, "KubeletHasNoDiskPressure", "a fake node has disk to spare"),
        ("PIDPressure", false, "KubeletHasSufficientPID", "a fake node has process ids to spare"),
    ];
    let conditions = conditions.map(|(name, holds, reason, message)| {
        json!({
            "type": name, "status": truth(holds), "reason": reason, "message": message,
            "lastHeartbeatTime": now, "lastTransitionTime": now,
        })
    });
    conditions.into()
}

pub(super) fn pod(
    spec: &PodSpec,
    outcome: Outcome,
    is_starting: bool,
    addresses: &[IpAddr],
    host: Option<IpAddr>,
) -> Value {
    let now = now();
    let is_running = outcome == Outcome::Running;
    let mut conditions =
        vec![("ContainersReady", is_running), ("Ready", is_running), ("PodReadyToStartContainers", is_running)];
    if is_starting {
        conditions.push(("Initialized", true));
        // Nothing else on a fake node would ever open them.
        conditions.extend(spec.readiness_gates.iter().map(|gate| (gate.as_str(), true)));
    }
    let conditions = conditions
        .into_iter()
        .map(|(name, holds)| json!({"type": name, "status": truth(holds), "lastTransitionTime": now}));
    let containers = spec.containers.iter().map(|container| container_status(container, outcome, false, &now));
    let phase = match outcome {
        Outcome::Running => "Running",
        Outcome::Succeeded => "Succeeded",
        Outcome::Failed => "Failed",
    };
    let mut status = json!({
        "phase": phase, "conditions": Value::from_iter(conditions), "containerStatuses": Value::from_iter(containers),
    });
    if !spec.init_containers.is_empty() {
        let statuses = spec.init_containers.iter().map(|container| match container.restart_policy {
            Some(_) if is_running => container_status(container, Outcome::Running, false, &now),
            _ => container_status(container, Outcome::Succeeded, true, &now),
        });
        status["initContainerStatuses"] = statuses.collect();
    }
    if is_starting {
        status["startTime"] = now.into();
        for (single, list, addresses) in [("podIP", "podIPs", addresses), ("hostIP", "hostIPs", host.as_slice())] {
            if let Some(first) = addresses.first() {
                status[single] = json!(first);
                status[list] = addresses.iter().map(|address| json!({"ip": address})).collect();
            }
        }
    }
    status
}

fn container_status(container: &Container, outcome: Outcome, is_init: bool, now: &str) -> Value {
    let ended = |code: u8, reason: &str| {
        json!({
            "terminated": {"exitCode": code, "reason": reason, "startedAt": now, "finishedAt": now},
        })
    };
    let state = match outcome {
        Outcome::Running => json!({"running": {"startedAt": now}}),
        Outcome::Succeeded => ended(0, "Completed"),
        Outcome::Failed => ended(1, "Error"),
    };
    let is_running = outcome == Outcome::Running;
    json!({
        "name": container.name, "image": container.image, "imageID": "", "restartCount": 0,
        "ready": is_running || is_init, "started": is_running, "state": state,
    })
}
