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
    on_update,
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
        spec.items_mut(list).iter_mut().for_each(default_requests_to_limits);
    }

    default_addresses(pod.child("status"));
}

fn default_requests_to_limits(container: &mut Value) {
    let limits = container["resources"]["limits"].clone();
    for (name, limit) in limits.entries() {
        container.child("resources").child("requests").set_default(name, limit.clone());
    }
}

/// `podIP` is the first of `podIPs`. Where they disagree, `podIP` wins, since older clients set only that.
fn default_addresses(status: &mut Value) {
    let first = status["podIPs"][0].get("ip");
    match status.get("podIP") {
        Some(single) if first != Some(single) => status.set("podIPs", json!([{"ip": single}])),
        _ => status.set("podIP", first.cloned()),
    }
}

fn on_create(pod: &mut Value, registry: &Registry) -> Outcome<()> {
    resolve_priority(pod, registry)?;

    let spec = pod.child("spec");
    tolerate_failing_nodes(spec);
    let qos_class = quality_of_service(spec);
    let is_gated = spec["schedulingGates"].is_array();

    pod.set("status", json!({"phase": "Pending", "qosClass": qos_class}));
    if is_gated {
        let condition = json!({
            "type": "PodScheduled", "status": "False", "reason": "SchedulingGated",
            "message": "Scheduling is blocked due to non-empty scheduling gates",
        });
        set_condition(pod, condition);
    }
    Ok(())
}

/// Restores what admission added on the create, so that an update which leaves it out is not a change.
fn on_update(pod: &mut Value, old: &Value) {
    let spec = pod.child("spec");
    for field in ["priority", "preemptionPolicy"] {
        spec.set_default(field, old["spec"][field].clone());
    }
    tolerate_failing_nodes(spec);
}

/// Does what the Priority admission plugin does: a pod's priority comes from its class alone.
fn resolve_priority(pod: &mut Value, registry: &Registry) -> Outcome<()> {
    let name = pod["metadata"]["name"].text().to_owned();
    let refuse = |why: String| Status::forbidden(&registry.builtin("v1", "pods"), &name, why);

    let spec = pod.child("spec");
    let class = priority_class(spec["priorityClassName"].as_str(), registry).map_err(refuse)?;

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

/// The class with this name. Without a name it is the global default, or else a nameless class of priority 0.
fn priority_class(name: Option<&str>, registry: &Registry) -> Result<Value, String> {
    let classes = registry.builtin("scheduling.k8s.io/v1", "priorityclasses");

    if let Some(name) = name {
        return match classes.collection.get(&key_of("", name)) {
            Some(class) => Ok(class.value()),
            None => Err(format!("no PriorityClass with name {name} was found")),
        };
    }

    let defaults = classes.collection.select("", |class| class.field("globalDefault") == "true").objects;
    Ok(match defaults.last() {
        Some(class) => class.value(),
        None => json!({"value": 0, "preemptionPolicy": "PreemptLowerPriority"}),
    })
}

/// Does what the DefaultTolerationSeconds admission plugin does: a pod stays on a failed node for five minutes.
fn tolerate_failing_nodes(spec: &mut Value) {
    for key in [NOT_READY_TAINT, "node.kubernetes.io/unreachable"] {
        // An empty key or effect matches any.
        let covers_taint = |toleration: &Value| {
            ["", key].contains(&toleration["key"].text()) && ["", "NoExecute"].contains(&toleration["effect"].text())
        };
        if spec["tolerations"].items().iter().any(covers_taint) {
            continue;
        }

        let toleration = json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
        push(&mut spec["tolerations"], toleration);
    }
}

fn quality_of_service(spec: &Value) -> &'static str {
    let mut asks_for_nothing = true;
    let mut requests_equal_limits = true;

    for container in CONTAINER_LISTS.iter().flat_map(|list| spec[list].items()) {
        for resource in ["cpu", "memory"] {
            let request = nanos(&container["resources"]["requests"][resource]);
            let limit = nanos(&container["resources"]["limits"][resource]);
            asks_for_nothing &= request == 0 && limit == 0;
            requests_equal_limits &= limit > 0 && request == limit;
        }
    }

    if asks_for_nothing {
        "BestEffort"
    } else if requests_equal_limits {
        "Guaranteed"
    } else {
        "Burstable"
    }
}

/// Adds or replaces the pod's condition of this type. Its transition time changes only with its status.
pub(in crate::apiserver) fn set_condition(pod: &mut Value, mut condition: Value) {
    let status = pod.child("status");
    let existing = status.items_mut("conditions").iter_mut().find(|existing| existing["type"] == condition["type"]);

    let transition_time = match &existing {
        Some(existing) if existing["status"] == condition["status"] => existing["lastTransitionTime"].clone(),
        _ => timestamp().into(),
    };
    condition.set("lastTransitionTime", transition_time);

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

    if let Some(old) = old {
        validate_spec_update(spec, &old["spec"], faults);
    } else if spec["schedulingGates"].is_array() && spec["nodeName"].is_string() {
        faults.forbidden("spec.nodeName", "cannot be set until all schedulingGates have been cleared");
    }
}

fn validate_spec_update(spec: &Value, old: &Value, faults: &mut Faults) {
    if spec["containers"].items().len() != old["containers"].items().len() {
        faults.forbidden("spec.containers", "pod updates may not add or remove containers");
        return;
    }

    let is_kept = |before: &Value| spec["tolerations"].items().iter().any(|now| is_same_toleration(before, now));
    if !old["tolerations"].items().iter().all(is_kept) {
        faults.forbidden("spec.tolerations", "existing toleration can not be modified except its tolerationSeconds");
    }

    let is_new_gate = |gate: &Value| !old["schedulingGates"].items().contains(gate);
    if let Some(index) = spec["schedulingGates"].items().iter().position(is_new_gate) {
        faults.forbidden(format_args!("spec.schedulingGates[{index}].name"), "only deletion is allowed");
    }

    let deadline = &spec["activeDeadlineSeconds"];
    if let Some(before) = old["activeDeadlineSeconds"].as_i64()
        && deadline.as_i64().is_none_or(|now| now > before)
    {
        faults.invalid("spec.activeDeadlineSeconds", deadline.clone(), "must be less than or equal to previous value");
    }

    let was_gated = old["schedulingGates"].is_array();
    if immutable_part(spec, was_gated) != immutable_part(old, was_gated) {
        let why = "pod updates may change only images, activeDeadlineSeconds, tolerations and schedulingGates";
        faults.forbidden("spec", why);
    }
}

/// Compares everything but `tolerationSeconds`.
fn is_same_toleration(a: &Value, b: &Value) -> bool {
    ["key", "operator", "value", "effect"].iter().all(|field| a[field] == b[field])
}

/// The spec without what an update may change. While a pod is gated, that includes where it may run.
fn immutable_part(spec: &Value, is_gated: bool) -> Value {
    let mut immutable = spec.clone();

    for field in ["activeDeadlineSeconds", "tolerations", "schedulingGates"] {
        immutable.remove(field);
    }
    if is_gated {
        immutable.remove("nodeSelector");
        immutable.remove("affinity");
    }

    for list in CONTAINER_LISTS {
        for container in immutable.items_mut(list) {
            container.remove("image");
        }
    }
    immutable
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apiserver::rules::fixtures::{assert_creates, assert_updates, created, defaulted, patched};

    /// A valid pod, with `spec` merged into its own.
    fn pod(spec: Value) -> Value {
        patched(&json!({"spec": {"containers": [{"name": "a", "image": "x"}]}}), &json!({"spec": spec}))
    }

    #[test]
    fn missing_requests_default_to_the_limits() {
        let resources = json!({"limits": {"cpu": "2", "memory": "1Gi"}, "requests": {"cpu": "1"}});
        let pod = defaulted(&POD, pod(json!({"containers": [{"resources": resources}]})));
        assert_eq!(pod["spec"]["containers"][0]["resources"]["requests"], json!({"cpu": "1", "memory": "1Gi"}));
    }

    #[test]
    fn the_single_address_is_the_first_of_the_addresses() {
        let cases =
            [json!({"podIP": "a"}), json!({"podIPs": [{"ip": "a"}]}), json!({"podIP": "a", "podIPs": [{"ip": "b"}]})];
        for given in cases {
            let pod = defaulted(&POD, json!({"status": given}));
            assert_eq!(pod["status"], json!({"podIP": "a", "podIPs": [{"ip": "a"}]}), "{given}");
        }
    }

    #[test]
    fn the_quality_of_service_follows_cpu_and_memory() {
        let cases = [
            (json!({"limits": {"example.com/gpu": "1"}}), "BestEffort"),
            (json!({"limits": {"cpu": "1"}}), "Burstable"),
            (json!({"limits": {"cpu": "2", "memory": "1Gi"}, "requests": {"cpu": "1"}}), "Burstable"),
            (json!({"limits": {"cpu": "1", "memory": "1Gi"}}), "Guaranteed"),
        ];
        for (resources, class) in cases {
            let pod = created(&POD, pod(json!({"containers": [{"resources": resources}]})));
            assert_eq!(pod["status"]["qosClass"], class, "{resources}");
        }
    }

    #[test]
    fn default_tolerations_are_added_only_where_none_covers_them() {
        let cases =
            [(json!({"key": "other"}), 2), (json!({"key": NOT_READY_TAINT}), 1), (json!({"operator": "Exists"}), 0)];
        for (toleration, added) in cases {
            let pod = created(&POD, pod(json!({"tolerations": [toleration]})));
            assert_eq!(pod["spec"]["tolerations"].items().len(), 1 + added, "{toleration}");
        }
    }

    #[test]
    fn a_pod_without_a_class_has_priority_zero() {
        assert_eq!(created(&POD, pod(json!({})))["spec"]["priority"], 0);
    }

    #[test]
    fn a_priority_that_no_class_gives_is_forbidden() {
        for spec in [json!({"priority": 5}), json!({"priorityClassName": "missing"})] {
            let status = on_create(&mut pod(spec.clone()), &Registry::new()).unwrap_err();
            assert_eq!(status.code, 403, "{spec}");
        }
    }

    #[test]
    fn an_update_gets_back_what_admission_added() {
        let old = created(&POD, pod(json!({})));
        let mut new = defaulted(&POD, pod(json!({})));
        on_update(&mut new, &old);
        assert_eq!(new["spec"], old["spec"]);
    }

    #[test]
    fn a_gated_pod_says_why_it_is_not_scheduled() {
        let pod = created(&POD, pod(json!({"schedulingGates": [{"name": "g"}]})));
        assert_eq!(pod["status"]["conditions"][0]["reason"], "SchedulingGated");
    }

    #[test]
    fn a_gated_pod_may_not_name_a_node() {
        let cases = json!([{"patch": {"spec": {"nodeName": "n"}}, "fault": "spec.nodeName"}]);
        assert_creates(&POD, &pod(json!({"schedulingGates": [{"name": "g"}]})), cases);
    }

    #[test]
    fn a_transition_time_changes_only_with_the_status() {
        for (status, is_kept) in [("False", true), ("True", false)] {
            let mut pod =
                json!({"status": {"conditions": [{"type": "T", "status": "False", "lastTransitionTime": "old"}]}});
            set_condition(&mut pod, json!({"type": "T", "status": status}));
            assert_eq!(pod["status"]["conditions"][0]["lastTransitionTime"] == "old", is_kept, "{status}");
        }
    }

    #[test]
    fn an_update_may_change_only_a_few_fields() {
        let two_containers = json!([{"name": "a", "image": "x"}, {"name": "b", "image": "x"}]);
        let cases = json!([
            {"patch": {"spec": {"containers": [{"name": "a", "image": "other"}], "activeDeadlineSeconds": 5}}},
            {"patch": {"spec": {"tolerations": [{"key": "new"}, {"key": "k"}]}}},
            {"patch": {"spec": {"containers": two_containers}}, "fault": "spec.containers"},
            {"patch": {"spec": {"tolerations": null}}, "fault": "spec.tolerations"},
            {"patch": {"spec": {"schedulingGates": [{"name": "g"}]}}, "fault": "spec.schedulingGates[0].name"},
            {"patch": {"spec": {"activeDeadlineSeconds": 11}}, "fault": "spec.activeDeadlineSeconds"},
            {"patch": {"spec": {"nodeSelector": {"a": "b"}}}, "fault": "spec"},
        ]);
        assert_updates(&POD, &pod(json!({"activeDeadlineSeconds": 10, "tolerations": [{"key": "k"}]})), cases);
    }

    #[test]
    fn a_gated_pod_may_change_its_node_selector() {
        let cases = json!([{"patch": {"spec": {"nodeSelector": {"a": "b"}, "schedulingGates": null}}}]);
        assert_updates(&POD, &pod(json!({"schedulingGates": [{"name": "g"}]})), cases);
    }
}
