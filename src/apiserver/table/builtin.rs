//! The columns of built-in kinds. A kind that is not listed here shows its name and its age.

use std::collections::BTreeSet;

use super::{Cell, age, at_json_path};
use crate::apiserver::{
    json::{Lenient, Value},
    registry::ResourceType,
    selector::Labels,
};

const NONE: &str = "<none>";

pub(super) fn cells(resource: &ResourceType, object: &Value) -> Vec<Cell> {
    let mut cells = match resource.kind.as_str() {
        // Only this kind has no column for the name.
        "Event" => return event(object),
        "Pod" => pod(object),
        "Node" => node(object),
        "Deployment" => deployment(object),
        "ReplicaSet" | "ReplicationController" => replica_set(object),
        "StatefulSet" => stateful_set(object),
        "DaemonSet" => daemon_set(object),
        "Job" => job(object),
        "HorizontalPodAutoscaler" => autoscaler(object),
        "Service" => service(object),
        "ConfigMap" => config_map(object),
        "Secret" => secret(object),
        "Namespace" => vec![Cell::new("Status", text(object, "status.phase")), Cell::age(object)],
        "Lease" => vec![Cell::new("Holder", text(object, "spec.holderIdentity")), Cell::age(object)],
        _ => vec![Cell::age(object)],
    };

    cells.insert(0, Cell::name(object));
    cells
}

fn event(event: &Value) -> Vec<Cell> {
    // The newer version of events has other names for two fields.
    let involved = event.get("involvedObject").unwrap_or(&event["regarding"]);
    let message = event.get("message").unwrap_or(&event["note"]);

    vec![
        Cell::new("Last Seen", age::since(&event["metadata"]["creationTimestamp"])),
        Cell::new("Type", text(event, "type")),
        Cell::new("Reason", text(event, "reason")),
        Cell::new("Object", format!("{}/{}", involved["kind"].text().to_lowercase(), involved["name"].text())),
        Cell::new("Message", message.as_str().unwrap_or(NONE)),
    ]
}

fn pod(pod: &Value) -> Vec<Cell> {
    let statuses = pod["status"]["containerStatuses"].items();
    let ready = statuses.iter().filter(|status| status["ready"] == true).count();
    let restarts: i64 = statuses.iter().filter_map(|status| status["restartCount"].as_i64()).sum();

    vec![
        Cell::new("Ready", format!("{ready}/{}", pod["spec"]["containers"].items().len())),
        Cell::new("Status", pod_state(pod)),
        Cell::new("Restarts", restarts.to_string()),
        Cell::age(pod),
        Cell::wide("IP", text(pod, "status.podIP")),
        Cell::wide("Node", text(pod, "spec.nodeName")),
        Cell::wide("Nominated Node", text(pod, "status.nominatedNodeName")),
    ]
}

fn pod_state(pod: &Value) -> &str {
    let status = &pod["status"];
    let phase = status["phase"].text();

    let has_ended = matches!(phase, "Succeeded" | "Failed");
    if pod["metadata"]["deletionTimestamp"].is_string() && !has_ended {
        return "Terminating";
    }
    if pod["spec"]["schedulingGates"].is_array() {
        return "SchedulingGated";
    }

    let mut states = status["containerStatuses"].items().iter().flat_map(|container| container["state"].entries());
    let container_reason = states.find_map(|(_, state)| state["reason"].as_str());
    container_reason.or(status["reason"].as_str()).unwrap_or(phase)
}

fn node(node: &Value) -> Vec<Cell> {
    let readiness = match condition_status(node, "Ready") {
        "" => "Unknown",
        "True" => "Ready",
        _ => "NotReady",
    };
    let cordon = if node["spec"]["unschedulable"] == true { ",SchedulingDisabled" } else { "" };
    let address = at_json_path(node, r#".status.addresses[?(@.type=="InternalIP")].address"#);

    vec![
        Cell::new("Status", format!("{readiness}{cordon}")),
        Cell::new("Roles", joined(node_roles(node))),
        Cell::age(node),
        Cell::new("Version", node.at("status.nodeInfo.kubeletVersion").text()),
        Cell::wide("Internal-IP", address.as_str().unwrap_or(NONE)),
    ]
}

fn node_roles(node: &Value) -> BTreeSet<String> {
    let mut roles = BTreeSet::new();
    for (key, value) in node["metadata"]["labels"].entries() {
        if let Some(role) = key.strip_prefix("node-role.kubernetes.io/") {
            roles.insert(role.to_owned());
        } else if key == "kubernetes.io/role" {
            roles.insert(value.text().to_owned());
        }
    }
    roles
}

fn deployment(deployment: &Value) -> Vec<Cell> {
    vec![
        Cell::new("Ready", ratio(deployment, "status.readyReplicas", "spec.replicas")),
        Cell::new("Up-to-date", count(deployment, "status.updatedReplicas")),
        Cell::new("Available", count(deployment, "status.availableReplicas")),
        Cell::age(deployment),
        containers(deployment),
        images(deployment),
        selector(deployment),
    ]
}

fn replica_set(set: &Value) -> Vec<Cell> {
    vec![
        Cell::new("Desired", count(set, "spec.replicas")),
        Cell::new("Current", count(set, "status.replicas")),
        Cell::new("Ready", count(set, "status.readyReplicas")),
        Cell::age(set),
        containers(set),
        images(set),
        selector(set),
    ]
}

fn stateful_set(set: &Value) -> Vec<Cell> {
    let ready = ratio(set, "status.readyReplicas", "spec.replicas");
    vec![Cell::new("Ready", ready), Cell::age(set), containers(set), images(set)]
}

fn daemon_set(set: &Value) -> Vec<Cell> {
    let node_labels = set.at("spec.template.spec.nodeSelector").entries();
    let node_selector = joined(node_labels.map(|(key, value)| format!("{key}={}", value.text())));

    vec![
        Cell::new("Desired", count(set, "status.desiredNumberScheduled")),
        Cell::new("Current", count(set, "status.currentNumberScheduled")),
        Cell::new("Ready", count(set, "status.numberReady")),
        Cell::new("Up-to-date", count(set, "status.updatedNumberScheduled")),
        Cell::new("Available", count(set, "status.numberAvailable")),
        Cell::new("Node Selector", node_selector),
        Cell::age(set),
        containers(set),
        images(set),
        selector(set),
    ]
}

fn job(job: &Value) -> Vec<Cell> {
    let state = ["Complete", "Failed", "Suspended"].into_iter().find(|name| condition_status(job, name) == "True");
    let duration = age::between(&job["status"]["startTime"], &job["status"]["completionTime"]);

    vec![
        Cell::new("Status", state.unwrap_or("Running")),
        Cell::new("Completions", ratio(job, "status.succeeded", "spec.completions")),
        Cell::new("Duration", duration.unwrap_or_default()),
        Cell::age(job),
        containers(job),
        images(job),
        selector(job),
    ]
}

fn autoscaler(autoscaler: &Value) -> Vec<Cell> {
    let target = &autoscaler["spec"]["scaleTargetRef"];
    vec![
        Cell::new("Reference", format!("{}/{}", target["kind"].text(), target["name"].text())),
        Cell::new("MinPods", count(autoscaler, "spec.minReplicas")),
        Cell::new("MaxPods", count(autoscaler, "spec.maxReplicas")),
        Cell::new("Replicas", count(autoscaler, "status.currentReplicas")),
        Cell::age(autoscaler),
    ]
}

fn service(service: &Value) -> Vec<Cell> {
    let ports = service["spec"]["ports"].items().iter();
    let ports = joined(ports.map(|port| match port["nodePort"].as_i64() {
        Some(node_port) => format!("{}:{node_port}/{}", port["port"], port["protocol"].text()),
        None => format!("{}/{}", port["port"], port["protocol"].text()),
    }));

    vec![
        Cell::new("Type", text(service, "spec.type")),
        Cell::new("Cluster-IP", text(service, "spec.clusterIP")),
        Cell::new("External-IP", text(service, "spec.externalName")),
        Cell::new("Port(s)", ports),
        Cell::age(service),
    ]
}

fn config_map(map: &Value) -> Vec<Cell> {
    let keys = map["data"].entries().count() + map["binaryData"].entries().count();
    vec![Cell::new("Data", keys), Cell::age(map)]
}

fn secret(secret: &Value) -> Vec<Cell> {
    let keys = secret["data"].entries().count();
    vec![Cell::new("Type", text(secret, "type")), Cell::new("Data", keys), Cell::age(secret)]
}

fn containers(workload: &Value) -> Cell {
    Cell::wide("Containers", of_each_container(workload, "name"))
}

fn images(workload: &Value) -> Cell {
    Cell::wide("Images", of_each_container(workload, "image"))
}

fn of_each_container(workload: &Value, field: &str) -> String {
    let containers = workload.at("spec.template.spec.containers").items();
    joined(containers.iter().map(|container| container[field].text().to_owned()))
}

fn selector(workload: &Value) -> Cell {
    let labels = Labels::from_json(&workload["spec"]["selector"]).unwrap_or_default();
    Cell::wide("Selector", labels.to_string())
}

fn text<'a>(object: &'a Value, path: &str) -> &'a str {
    object.at(path).as_str().unwrap_or(NONE)
}

fn count(object: &Value, path: &str) -> i64 {
    object.at(path).as_i64().unwrap_or(0)
}

fn ratio(object: &Value, actual_path: &str, wanted_path: &str) -> String {
    format!("{}/{}", count(object, actual_path), count(object, wanted_path))
}

/// The status of the condition of this type, which is empty if the object has none.
fn condition_status<'a>(object: &'a Value, name: &str) -> &'a str {
    let conditions = object["status"]["conditions"].items();
    let condition = conditions.iter().find(|condition| condition["type"] == name);
    condition.map_or("", |condition| condition["status"].text())
}

fn joined(parts: impl IntoIterator<Item = String>) -> String {
    let text = Vec::from_iter(parts).join(",");
    if text.is_empty() { NONE.to_owned() } else { text }
}
