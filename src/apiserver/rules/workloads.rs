//! The rules of kinds that make pods.

use serde_json::{Value, json};

use super::{
    PLAIN, Rules,
    metadata::validate_labels,
    pod_spec::{default_pod_spec, validate_pod_spec},
};
use crate::{
    apiserver::{
        json::{Lenient, Path},
        registry::Registry,
        selector::Labels,
        status::{Faults, Outcome},
    },
    names,
};

const WORKLOAD: Rules =
    Rules { default: default_template, validate, generation_fields: &["spec"], is_in_all: true, ..PLAIN };

pub(in crate::apiserver) const REPLICA_SET: Rules =
    Rules { fields: &["status.replicas"], is_scalable: true, ..WORKLOAD };

pub(in crate::apiserver) const DEPLOYMENT: Rules = Rules {
    default: |deployment| {
        default_template(deployment);
        default_rolling_update(
            deployment.child("spec").child("strategy"),
            json!({"maxSurge": "25%", "maxUnavailable": "25%"}),
        );
    },
    validate: |deployment, old, faults| {
        validate(deployment, old, faults);
        let (strategy, types) = (&deployment["spec"]["strategy"], ["Recreate", "RollingUpdate"].map(Value::from));
        if !types.contains(&strategy["type"]) {
            faults.unsupported("spec.strategy", strategy, &types);
        }
        if strategy["type"] == "Recreate" && strategy["rollingUpdate"].is_object() {
            faults.forbidden("spec.strategy.rollingUpdate", "may not be specified when strategy `type` is 'Recreate'");
        }
    },
    // Its annotations are copied to its ReplicaSets.
    generation_fields: &["spec", "metadata.annotations"],
    is_scalable: true,
    ..WORKLOAD
};

pub(in crate::apiserver) const STATEFUL_SET: Rules = Rules {
    is_valid_name: names::is_dns_label,
    default: |set| {
        default_template(set);
        let strategy = set.child("spec").child("updateStrategy");
        if strategy["type"].is_null() {
            strategy.set("type", "RollingUpdate");
            default_rolling_update(strategy, json!({"partition": 0}));
        }
    },
    validate: |set, old, faults| {
        validate(set, old, faults);
        let is_changed = |field: &&str| old.is_some_and(|old| old["spec"][field] != set["spec"][field]);
        if ["serviceName", "podManagementPolicy", "volumeClaimTemplates"].iter().any(is_changed) {
            faults.forbidden(
                "spec",
                "updates to a StatefulSet's serviceName, podManagementPolicy and volumeClaimTemplates are forbidden",
            );
        }
    },
    is_scalable: true,
    ..WORKLOAD
};

pub(in crate::apiserver) const DAEMON_SET: Rules = Rules {
    default: |set| {
        default_template(set);
        default_rolling_update(set.child("spec").child("updateStrategy"), json!({"maxSurge": 0, "maxUnavailable": 1}));
    },
    ..WORKLOAD
};

pub(in crate::apiserver) const REPLICATION_CONTROLLER: Rules = Rules {
    default: |controller| {
        default_template(controller);
        inherit_labels(controller);
        let labels = controller["spec"]["template"]["metadata"]["labels"].clone();
        controller.child("spec").set_default("selector", labels);
    },
    ..REPLICA_SET
};

pub(in crate::apiserver) const JOB: Rules = Rules {
    is_valid_name: |name| name.len() <= 63 && names::is_dns_subdomain(name),
    default: |job| {
        default_template(job);
        inherit_labels(job);
        let spec = job.child("spec");
        if spec["parallelism"].is_null() {
            spec.set_default("completions", 1);
        }
        let limit = if spec["backoffLimitPerIndex"].is_null() { 6 } else { i32::MAX };
        let replacement = if spec["podFailurePolicy"].is_null() { "TerminatingOrFailed" } else { "Failed" };
        let defaults = json!({
            "parallelism": 1, "backoffLimit": limit, "completionMode": "NonIndexed", "suspend": false,
            "manualSelector": false, "podReplacementPolicy": replacement,
        });
        defaults.entries().for_each(|(field, default)| spec.set_default(field, default.clone()));
    },
    on_create: select_own_pods,
    validate: |job, old, faults| {
        validate(job, old, faults);
        let fixed = ["template", "completionMode", "completions"].into_iter().filter(|field| match *field {
            "template" => old.is_some_and(|old| old["spec"]["suspend"] != true),
            "completions" => job["spec"]["completionMode"] != "Indexed",
            _ => true,
        });
        for field in fixed {
            old.into_iter().for_each(|old| {
                faults.immutable(format_args!("spec.{field}"), &job["spec"][field], &old["spec"][field])
            });
        }
    },
    ..WORKLOAD
};

pub(in crate::apiserver) const CRON_JOB: Rules = Rules {
    default: |cron| default_template(cron.child("spec").child("jobTemplate")),
    validate: |cron, _, faults| {
        if cron["spec"]["schedule"].text().is_empty() {
            faults.required("spec.schedule");
        }
        validate_pod_spec(
            cron.at("spec.jobTemplate.spec.template.spec"),
            Path::Root("spec.jobTemplate.spec.template.spec"),
            faults,
        );
    },
    ..WORKLOAD
};

fn default_template(workload: &mut Value) {
    default_pod_spec(workload.child("spec").child("template").child("spec"));
}

fn default_rolling_update(strategy: &mut Value, defaults: Value) {
    if strategy["type"] == "RollingUpdate" {
        strategy.set_default("rollingUpdate", defaults);
    }
}

fn inherit_labels(workload: &mut Value) {
    let labels = workload["spec"]["template"]["metadata"]["labels"].clone();
    workload.child("metadata").set_default("labels", labels);
}

fn select_own_pods(job: &mut Value, _: &Registry) -> Outcome<()> {
    if job["spec"]["manualSelector"] == true {
        return Ok(());
    }
    let (name, uid) = (job["metadata"]["name"].clone(), job["metadata"]["uid"].clone());
    let labels = job.child("spec").child("template").child("metadata").child("labels");
    for prefix in ["", "batch.kubernetes.io/"] {
        labels.set_default(&format!("{prefix}job-name"), name.clone());
        labels.set_default(&format!("{prefix}controller-uid"), uid.clone());
    }
    job.child("spec").child("selector").child("matchLabels").set_default("batch.kubernetes.io/controller-uid", uid);
    inherit_labels(job);
    Ok(())
}

fn validate(workload: &Value, old: Option<&Value>, faults: &mut Faults) {
    let spec = &workload["spec"];
    if old.is_some_and(|old| old["spec"] == *spec) {
        return;
    }
    for field in ["replicas", "minReadySeconds", "revisionHistoryLimit", "parallelism", "completions", "backoffLimit"] {
        faults.non_negative(format_args!("spec.{field}"), &spec[field]);
    }
    let (labels, is_controller) =
        (&spec["template"]["metadata"]["labels"], workload["kind"] == "ReplicationController");
    let selector = if is_controller { json!({"matchLabels": spec["selector"]}) } else { spec["selector"].clone() };
    let matches = match Labels::from_json(&selector) {
        _ if spec["selector"].is_null() => {
            faults.required("spec.selector");
            false
        }
        Some(selector) if !selector.is_empty() => selector.matches(|key| labels[key].as_str()),
        _ => {
            faults.invalid("spec.selector", selector, "the selector is empty or not valid");
            true
        }
    };
    if !matches {
        faults.invalid("spec.template.metadata.labels", labels.clone(), "`selector` does not match template `labels`");
    }
    validate_labels(labels, "spec.template.labels", faults);
    let pod = &spec["template"]["spec"];
    validate_pod_spec(pod, Path::Root("spec.template.spec"), faults);
    let policies =
        if workload["kind"] == "Job" { vec![json!("OnFailure"), json!("Never")] } else { vec![json!("Always")] };
    if !policies.contains(&pod["restartPolicy"]) {
        faults.unsupported("spec.template.spec.restartPolicy", &pod["restartPolicy"], &policies);
    }
    if let Some(old) = old.filter(|_| !is_controller) {
        faults.immutable("spec.selector", &spec["selector"], &old["spec"]["selector"]);
    }
}
