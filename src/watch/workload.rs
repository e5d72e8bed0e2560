//! When a workload is ready, or a Job done. Ready is what `kubectl rollout status` calls complete.

use serde::Deserialize;

use crate::state::States;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub replicas: Option<i64>,
    update_strategy: UpdateStrategy,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UpdateStrategy {
    r#type: String,
    rolling_update: Option<RollingUpdate>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RollingUpdate {
    partition: i64,
}

/// The server leaves out counters that are 0.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    observed_generation: i64,
    replicas: i64,
    ready_replicas: i64,
    available_replicas: i64,
    updated_replicas: i64,
    current_revision: String,
    update_revision: String,
    desired_number_scheduled: i64,
    number_available: i64,
    updated_number_scheduled: i64,
    succeeded: i64,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
}

impl Status {
    /// The condition of this type, if it is true.
    fn holding(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == name && condition.status == "True")
    }
}

pub(super) struct Judgement {
    /// The states that the workload is in.
    pub holds: States,
    /// The states that it has failed to reach, so that waiting for them is of no use.
    pub missed: States,
    /// Why the workload is not further, for the message of a wait that fails.
    pub reason: String,
}

/// A workload's pods, as its kind counts them.
struct Rollout {
    wanted: i64,
    existing: i64,
    /// The pods of a Deployment or a DaemonSet count only once they have been ready for `minReadySeconds`.
    ready: i64,
    updated: i64,
    /// Whether as many pods are updated as the strategy will update by itself.
    is_updated: bool,
}

pub(super) fn judge(kind: &str, generation: i64, spec: &Spec, status: &Status) -> Judgement {
    if kind == "Job" {
        return judge_job(status);
    }

    // Right after a change, the counters and conditions still describe the generation before.
    if status.observed_generation < generation {
        let reason = "no controller has seen its current generation".to_owned();
        return Judgement { holds: States::NONE, missed: States::NONE, reason };
    }
    if let Some(stalled) = status.conditions.iter().find(|condition| condition.reason == "ProgressDeadlineExceeded") {
        let reason = format!("it has exceeded its progress deadline: {}", stalled.message);
        return Judgement { holds: States::NONE, missed: States::READY, reason };
    }

    let Rollout { wanted, existing, ready, updated, is_updated } = rollout(kind, spec, status);
    let reason = match status.holding("ReplicaFailure") {
        Some(failure) => failure.message.clone(),
        None => format!("of {wanted} pods, {existing} exist, {updated} are updated and {ready} ready"),
    };

    // kubectl does not wait for surplus pods to go, but a scale-down has not happened until they have.
    let is_ready = is_updated && ready >= wanted && existing == wanted;
    Judgement { holds: States::READY.when(is_ready), missed: States::NONE, reason }
}

fn rollout(kind: &str, spec: &Spec, status: &Status) -> Rollout {
    let UpdateStrategy { r#type: strategy, rolling_update } = &spec.update_strategy;
    let updates_by_itself = strategy != "OnDelete";
    let wanted = spec.replicas.unwrap_or(1);
    let existing = status.replicas;
    let updated = status.updated_replicas;

    match kind {
        "Deployment" => {
            Rollout { wanted, existing, ready: status.available_replicas, updated, is_updated: updated >= wanted }
        }
        "StatefulSet" => {
            let is_updated = match rolling_update {
                _ if !updates_by_itself => true,
                Some(RollingUpdate { partition }) => updated >= wanted.saturating_sub(*partition),
                None => status.update_revision == status.current_revision,
            };
            Rollout { wanted, existing, ready: status.ready_replicas, updated, is_updated }
        }
        "DaemonSet" => {
            let wanted = status.desired_number_scheduled;
            let updated = status.updated_number_scheduled;
            let is_updated = !updates_by_itself || updated >= wanted;
            Rollout { wanted, existing: wanted, ready: status.number_available, updated, is_updated }
        }
        _ => Rollout { wanted, existing, ready: status.ready_replicas, updated: existing, is_updated: true },
    }
}

fn judge_job(status: &Status) -> Judgement {
    if let Some(failure) = status.holding("Failed") {
        return Judgement {
            holds: States::DONE,
            missed: States::DONE,
            reason: format!("it failed: {}", failure.message),
        };
    }

    let is_complete = status.holding("Complete").is_some();
    let reason = format!("{} of its pods have succeeded", status.succeeded);
    Judgement { holds: States::DONE.when(is_complete), missed: States::NONE, reason }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Judges a workload of generation 2 whose four pods all count, unless `changes` to its status say otherwise.
    fn judged(kind: &str, strategy: &Value, changes: &Value) -> Judgement {
        let mut status = json!({
            "observedGeneration": 2, "replicas": 4, "readyReplicas": 4, "availableReplicas": 4, "updatedReplicas": 4,
            "desiredNumberScheduled": 4, "numberAvailable": 4, "updatedNumberScheduled": 4,
        });
        json_patch::merge(&mut status, changes);
        let spec = serde_json::from_value(json!({"replicas": 4, "updateStrategy": strategy})).unwrap();
        judge(kind, 2, &spec, &serde_json::from_value(status).unwrap())
    }

    #[test]
    fn ready_follows_the_rollout_of_each_strategy() {
        let plain = json!({"type": "RollingUpdate"});
        let partitioned = json!({"type": "RollingUpdate", "rollingUpdate": {"partition": 3}});
        let on_delete = json!({"type": "OnDelete"});
        let cases = [
            ("Deployment", &plain, json!({}), true),
            ("Deployment", &plain, json!({"observedGeneration": 1}), false),
            ("Deployment", &plain, json!({"replicas": 5}), false),
            ("Deployment", &plain, json!({"updatedReplicas": 3}), false),
            ("Deployment", &plain, json!({"availableReplicas": 3}), false),
            ("StatefulSet", &partitioned, json!({"updatedReplicas": 1}), true),
            ("StatefulSet", &partitioned, json!({"updatedReplicas": 0}), false),
            ("StatefulSet", &on_delete, json!({"updatedReplicas": 0, "updateRevision": "b"}), true),
            ("StatefulSet", &on_delete, json!({"readyReplicas": 3}), false),
            ("StatefulSet", &plain, json!({"currentRevision": "a", "updateRevision": "b"}), false),
            ("DaemonSet", &plain, json!({"updatedNumberScheduled": 3}), false),
            ("DaemonSet", &plain, json!({"numberAvailable": 3}), false),
            ("DaemonSet", &on_delete, json!({"updatedNumberScheduled": 0}), true),
            ("ReplicaSet", &plain, json!({"updatedReplicas": 0}), true),
        ];
        for (kind, strategy, changes, is_ready) in cases {
            assert_eq!(
                judged(kind, strategy, &changes).holds == States::READY,
                is_ready,
                "{kind} {strategy} {changes}"
            );
        }
    }

    fn stalled() -> Value {
        json!([{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}])
    }

    #[test]
    fn a_deployment_past_its_progress_deadline_has_missed_ready() {
        assert_eq!(judged("Deployment", &json!({}), &json!({"conditions": stalled()})).missed, States::READY);
    }

    #[test]
    fn the_deadline_of_an_earlier_generation_does_not_count() {
        let earlier = json!({"conditions": stalled(), "observedGeneration": 1});
        assert_eq!(judged("Deployment", &json!({}), &earlier).missed, States::NONE);
    }
}
