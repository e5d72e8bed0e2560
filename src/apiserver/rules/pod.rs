//! The rules of pods.

use super::{
    PLAIN, Rules, pod_admission,
    pod_spec::{CONTAINER_LISTS, default_pod_spec, nanos, validate_pod_spec},
};
use crate::{
    apiserver::{
        json::{Lenient, Path, Value, json, push, timestamp},
        registry::Registry,
        status::{Faults, Outcome},
    },
    input::quantity::Quantity,
};

/// The resources that a pod may ask for as a whole, and that decide its quality of service.
pub(super) const COMPUTE_RESOURCES: [&str; 2] = ["cpu", "memory"];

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
    subresources: &["binding", "ephemeralcontainers", "eviction", "resize"],
    default,
    admit: pod_admission::admit,
    on_create,
    on_status_update,
    validate,
    generation_fields: &["spec"],
    returns_deleted: true,
    is_in_all: true,
    ..PLAIN
};

fn default(pod: &mut Value) {
    if !pod["spec"].is_stored() {
        default_spec(pod.child("spec"));
    }
    default_addresses(pod.child("status"));
}

fn default_spec(spec: &mut Value) {
    default_pod_spec(spec);
    spec.set_default("enableServiceLinks", true);
    let is_on_host_network = spec["hostNetwork"] == true;
    for list in CONTAINER_LISTS {
        for container in spec.items_mut(list) {
            default_requests_to_limits(container);
            if is_on_host_network {
                default_host_ports(container);
            }
        }
    }
    default_pod_requests(spec);
}

fn default_requests_to_limits(container: &mut Value) {
    let limits = container["resources"]["limits"].clone();
    for (name, limit) in limits.entries() {
        container.child("resources").child("requests").set_default(name, limit.clone());
    }
}

fn default_host_ports(container: &mut Value) {
    for port in container.items_mut("ports") {
        port.set_default("hostPort", port["containerPort"].clone());
    }
}

/// A pod with limits of its own asks for what its containers do, or else for those limits.
fn default_pod_requests(spec: &mut Value) {
    if spec["resources"]["limits"].is_null() {
        return;
    }

    for resource in COMPUTE_RESOURCES {
        let of_containers = containers_request(spec, resource).map(|total| total.to_string().into());
        let request = of_containers.unwrap_or_else(|| spec["resources"]["limits"][resource].clone());
        spec.child("resources").child("requests").set_default(resource, request);
    }
}

/// The most of a resource that the containers request at any one time, or `None` if none of them names it.
fn containers_request(spec: &Value, resource: &str) -> Option<Quantity> {
    let mut total = None;
    let mut running = 0_i128;
    let mut peak = 0;

    for list in CONTAINER_LISTS {
        for container in spec[list].items() {
            let Some(request) = container["resources"]["requests"][resource].as_quantity() else { continue };
            total.get_or_insert(request);

            let with_this = running.saturating_add(request.nanos);
            peak = peak.max(with_this);
            if list == "containers" || container["restartPolicy"] == "Always" {
                running = with_this;
            }
        }
    }

    let mut total = total?;
    total.nanos = peak;
    Some(total)
}

/// `podIP` is the first of `podIPs`. Where they disagree, `podIP` wins, since older clients set only that.
fn default_addresses(status: &mut Value) {
    let first = status["podIPs"][0].get("ip");
    match status.get("podIP") {
        Some(single) if first != Some(single) => status.set("podIPs", json!([{"ip": single}])),
        _ => status.set("podIP", first.cloned()),
    }
}

fn on_create(pod: &mut Value, _: &Registry) -> Outcome<()> {
    merge_label_keys(pod);

    let spec = &pod["spec"];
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

fn on_status_update(pod: &mut Value, old: &Value) {
    pod.child("metadata").set("ownerReferences", old["metadata"]["ownerReferences"].clone());
    for field in ["qosClass", "observedGeneration"] {
        pod.child("status").set_default(field, old["status"][field].clone());
    }
}

/// Turns the `matchLabelKeys` of affinity terms and spread constraints into part of their selectors.
fn merge_label_keys(pod: &mut Value) {
    if pod["spec"]["affinity"].is_null() && pod["spec"]["topologySpreadConstraints"].is_null() {
        return;
    }
    let labels = pod["metadata"]["labels"].clone();
    let spec = pod.child("spec");

    for constraint in spec.items_mut("topologySpreadConstraints") {
        narrow_selector(constraint, &labels);
    }

    for kind in ["podAffinity", "podAntiAffinity"] {
        let Some(affinity) = spec.get_mut("affinity").and_then(|affinity| affinity.get_mut(kind)) else { continue };
        for term in affinity.items_mut("requiredDuringSchedulingIgnoredDuringExecution") {
            narrow_selector(term, &labels);
        }
        for weighted in affinity.items_mut("preferredDuringSchedulingIgnoredDuringExecution") {
            narrow_selector(weighted.child("podAffinityTerm"), &labels);
        }
    }
}

fn narrow_selector(term: &mut Value, labels: &Value) {
    if term["labelSelector"].is_null() {
        return;
    }

    for (field, operator) in [("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")] {
        for key in term[field].items().to_vec() {
            let Some(value) = labels.get(key.text()) else { continue };
            let requirement = json!({"key": key, "operator": operator, "values": [value]});
            push(&mut term["labelSelector"]["matchExpressions"], requirement);
        }
    }
}

pub(super) fn quality_of_service(spec: &Value) -> &'static str {
    let mut asks_for_nothing = true;
    let mut requests_equal_limits = true;

    // The pod's own resources count in place of its containers'.
    let mut holders: Vec<&Value> = CONTAINER_LISTS.iter().flat_map(|list| spec[list].items()).collect();
    if spec["resources"].entries().next().is_some() {
        holders = vec![spec];
    }

    for holder in holders {
        for resource in COMPUTE_RESOURCES {
            let request = nanos(&holder["resources"]["requests"][resource]);
            let limit = nanos(&holder["resources"]["limits"][resource]);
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
        return validate_spec_update(spec, &old["spec"], faults);
    }

    if spec["ephemeralContainers"].is_array() {
        faults.forbidden("spec.ephemeralContainers", "cannot be set on create");
    }
    if spec["schedulingGates"].is_array() && spec["nodeName"].is_string() {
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
        let why = "pod updates may not change fields other than images, activeDeadlineSeconds, tolerations and \
            schedulingGates";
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
    fn a_pod_with_limits_of_its_own_requests_what_its_containers_do() {
        let container = json!({"resources": {"requests": {"cpu": "300m"}}});
        let limits = json!({"cpu": "1", "memory": "1Gi"});
        let pod = defaulted(&POD, pod(json!({"containers": [container, container], "resources": {"limits": limits}})));
        assert_eq!(pod["spec"]["resources"]["requests"], json!({"cpu": "600m", "memory": "1Gi"}));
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
