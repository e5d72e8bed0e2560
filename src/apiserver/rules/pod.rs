//! The rules of pods.

use serde_json::{Value, json};

use super::{
    PLAIN, Rules,
    pod_spec::{CONTAINER_LISTS, default_pod_spec, nanos, validate_pod_spec},
};
use crate::{
    apiserver::{
        json::{Lenient, Path, push, timestamp},
        registry::Registry,
        status::{Faults, Outcome, Status},
        store::key_of,
    },
    names::NOT_READY_TAINT,
};

pub(in crate::apiserver) const POD: Rules = Rules {
    fields: &[
        "spec.nodeName",
        "spec.restartPolicy",
        "spec.schedulerName",
        "spec.serviceAccountName",
        "spec.hostNetwork",
        "status.phase",
        "status.podIP",
        "status.nominatedNodeName",
    ],
    subresources: &["binding", "eviction"],
    default,
    on_create,
    on_update: |pod, old| {
        for field in ["priority", "preemptionPolicy"] {
            pod.child("spec").set_default(field, old["spec"][field].clone());
        }
        tolerate_failing_nodes(pod.child("spec"));
    },
    validate,
    generation_fields: &["spec"],
    returns_deleted: true,
    is_in_all: true,
    ..PLAIN
};

fn default(pod: &mut Value) {
    let spec = pod.child("spec");
    default_pod_spec(spec);
    spec.set_default("enableServiceLinks", true);
    for list in CONTAINER_LISTS {
        for container in spec.items_mut(list) {
            for (name, limit) in container["resources"]["limits"].clone().entries() {
                container.child("resources").child("requests").set_default(name, limit.clone());
            }
        }
    }
    let status = pod.child("status");
    match (status.get("podIP").cloned(), status["podIPs"][0].get("ip").cloned()) {
        (Some(single), first) if first.as_ref() != Some(&single) => status.set("podIPs", json!([{"ip": single}])),
        (_, first) => status.set("podIP", first),
    }
}

/// A pod's priority comes from its class alone.
fn resolve_priority(pod: &mut Value, registry: &Registry) -> Outcome<()> {
    let name = pod["metadata"]["name"].text().to_owned();
    let refuse = |why: String| Status::forbidden(&registry.builtin("v1", "pods"), &name, why);
    let (spec, classes) = (pod.child("spec"), registry.builtin("scheduling.k8s.io/v1", "priorityclasses"));
    let class = match spec["priorityClassName"].as_str() {
        Some(named) => Some(
            classes
                .collection
                .get(&key_of("", named))
                .ok_or_else(|| refuse(format!("no PriorityClass with name {named} was found")))?,
        ),
        None => classes.collection.all("", |class| class.field("globalDefault") == "true").0.pop(),
    };
    let class =
        class.map_or_else(|| json!({"value": 0, "preemptionPolicy": "PreemptLowerPriority"}), |class| class.value());
    for (field, value) in [("priority", &class["value"]), ("preemptionPolicy", &class["preemptionPolicy"])] {
        if spec.get(field).is_some_and(|given| given != value) {
            return Err(refuse(format!(
                "{field} must not be provided in pod spec; priority admission computed {value} from the PriorityClass"
            )));
        }
        spec.set(field, value.clone());
    }
    spec.set("priorityClassName", class["metadata"]["name"].clone());
    Ok(())
}

fn on_create(pod: &mut Value, registry: &Registry) -> Outcome<()> {
    resolve_priority(pod, registry)?;
    let spec = pod.child("spec");
    tolerate_failing_nodes(spec);
    let (class, is_gated) = (quality_of_service(spec), spec["schedulingGates"].is_array());
    pod.set("status", json!({"phase": "Pending", "qosClass": class}));
    if is_gated {
        let message = "Scheduling is blocked due to non-empty scheduling gates";
        set_condition(
            pod,
            json!({"type": "PodScheduled", "status": "False", "reason": "SchedulingGated", "message": message}),
        );
    }
    Ok(())
}

fn tolerate_failing_nodes(spec: &mut Value) {
    for key in [NOT_READY_TAINT, "node.kubernetes.io/unreachable"] {
        let covers =
            |it: &Value| ["", key].contains(&it["key"].text()) && ["", "NoExecute"].contains(&it["effect"].text());
        if !spec["tolerations"].items().iter().any(covers) {
            push(
                &mut spec["tolerations"],
                json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}),
            );
        }
    }
}

fn quality_of_service(spec: &Value) -> &'static str {
    let containers = CONTAINER_LISTS.iter().flat_map(|list| spec[list].items());
    let amounts = containers.flat_map(|container| {
        ["cpu", "memory"].map(|name| ["requests", "limits"].map(|list| nanos(&container["resources"][list][name])))
    });
    let amounts: Vec<[i128; 2]> = amounts.collect();
    if amounts.iter().all(|amount| *amount == [0, 0]) {
        "BestEffort"
    } else if amounts.iter().all(|[request, limit]| *limit > 0 && request == limit) {
        "Guaranteed"
    } else {
        "Burstable"
    }
}

/// Adds or replaces the condition of this type.
pub(in crate::apiserver) fn set_condition(pod: &mut Value, mut condition: Value) {
    let status = pod.child("status");
    let existing = status.items_mut("conditions").iter_mut().find(|existing| existing["type"] == condition["type"]);
    let unchanged = existing.as_ref().filter(|existing| existing["status"] == condition["status"]);
    condition.set(
        "lastTransitionTime",
        unchanged.map_or_else(|| timestamp().into(), |existing| existing["lastTransitionTime"].clone()),
    );
    match existing {
        Some(existing) => *existing = condition,
        None => push(&mut status["conditions"], condition),
    }
}

fn validate(pod: &Value, old: Option<&Value>, faults: &mut Faults) {
    let spec = &pod["spec"];
    if old.is_some_and(|old| old["spec"] == *spec) {
        return;
    }
    validate_pod_spec(spec, Path::Root("spec"), faults);
    let Some(old) = old.map(|old| &old["spec"]) else {
        if spec["schedulingGates"].is_array() && spec["nodeName"].is_string() {
            faults.forbidden("spec.nodeName", "cannot be set until all schedulingGates have been cleared");
        }
        return;
    };
    if spec["containers"].items().len() != old["containers"].items().len() {
        return faults.forbidden("spec.containers", "pod updates may not add or remove containers");
    }
    let same_but_time =
        |a: &Value, b: &Value| ["key", "operator", "value", "effect"].iter().all(|field| a[field] == b[field]);
    if !old["tolerations"]
        .items()
        .iter()
        .all(|before| spec["tolerations"].items().iter().any(|now| same_but_time(before, now)))
    {
        faults.forbidden("spec.tolerations", "existing toleration can not be modified except its tolerationSeconds");
    }
    if let Some(index) =
        spec["schedulingGates"].items().iter().position(|gate| !old["schedulingGates"].items().contains(gate))
    {
        faults.forbidden(format_args!("spec.schedulingGates[{index}].name"), "only deletion is allowed");
    }
    let deadline = &spec["activeDeadlineSeconds"];
    if old["activeDeadlineSeconds"].as_i64().is_some_and(|before| deadline.as_i64().is_none_or(|now| now > before)) {
        faults.invalid("spec.activeDeadlineSeconds", deadline.clone(), "must be less than or equal to previous value");
    }
    if fixed_part(spec, old) != fixed_part(old, old) {
        faults.forbidden(
            "spec",
            "pod updates may change only images, activeDeadlineSeconds, tolerations and schedulingGates",
        );
    }
}

/// The spec without what an update of `old` may change.
fn fixed_part(spec: &Value, old: &Value) -> Value {
    let mut fixed = spec.clone();
    let while_gated = ["nodeSelector", "affinity"].into_iter().filter(|_| old["schedulingGates"].is_array());
    for field in ["activeDeadlineSeconds", "tolerations", "schedulingGates"].into_iter().chain(while_gated) {
        fixed.remove(field);
    }
    for list in CONTAINER_LISTS {
        fixed.items_mut(list).iter_mut().for_each(|container| _ = container.remove("image"));
    }
    fixed
}
