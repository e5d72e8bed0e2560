//! When a workload is ready, or a Job done.

use serde::Deserialize;

use crate::state::States;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Spec {
    pub replicas: Option<i64>,
}

/// The server leaves out counters that are 0.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    observed_generation: i64,
    replicas: i64,
    ready_replicas: i64,
    updated_replicas: i64,
    desired_number_scheduled: i64,
    number_ready: i64,
    updated_number_scheduled: i64,
    succeeded: i64,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    message: String,
}

/// The states that hold, those that are missed, and why it is not further.
pub(super) fn judge(kind: &str, generation: i64, spec: &Spec, status: &Status) -> (States, States, String) {
    let condition = |name: &str| status.conditions.iter().find(|it| it.r#type == name && it.status == "True");
    if kind == "Job" {
        let failure = condition("Failed");
        let reason = failure.map_or_else(
            || format!("{} of its pods have succeeded", status.succeeded),
            |it| format!("it failed: {}", it.message),
        );
        return (
            States::DONE.when(failure.or(condition("Complete")).is_some()),
            States::DONE.when(failure.is_some()),
            reason,
        );
    }
    let (wanted, existing, ready, updated) = match kind {
        "DaemonSet" => (
            status.desired_number_scheduled,
            status.desired_number_scheduled,
            status.number_ready,
            status.updated_number_scheduled,
        ),
        "Deployment" | "StatefulSet" => {
            (spec.replicas.unwrap_or(1), status.replicas, status.ready_replicas, status.updated_replicas)
        }
        _ => (spec.replicas.unwrap_or(1), status.replicas, status.ready_replicas, status.replicas),
    };
    // Right after a change, the counters and `Available` still describe the generation before.
    let is_observed = status.observed_generation >= generation;
    let reason = match condition("ReplicaFailure") {
        _ if !is_observed => "no controller has seen its current generation".to_owned(),
        Some(failure) => failure.message.clone(),
        None => format!("of {wanted} pods, {existing} exist, {updated} are updated and {ready} ready"),
    };
    (States::READY.when(is_observed && [existing, ready, updated] == [wanted; 3]), States::NONE, reason)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn ready_needs_the_current_generation_and_every_replica() {
        let is_ready = |replicas, status| {
            judge("Deployment", 2, &Spec { replicas: Some(replicas) }, &serde_json::from_value(status).unwrap()).0
                == States::READY
        };
        assert!(is_ready(2, json!({"observedGeneration": 2, "replicas": 2, "readyReplicas": 2, "updatedReplicas": 2})));
        assert!(is_ready(0, json!({"observedGeneration": 2})));
        assert!(!is_ready(
            2,
            json!({"observedGeneration": 1, "replicas": 2, "readyReplicas": 2, "updatedReplicas": 2})
        ));
        assert!(!is_ready(
            2,
            json!({"observedGeneration": 2, "replicas": 3, "readyReplicas": 2, "updatedReplicas": 2})
        ));
        assert!(!is_ready(
            2,
            json!({"observedGeneration": 2, "replicas": 2, "readyReplicas": 2, "updatedReplicas": 1})
        ));
    }
}
