//! Objects as the rows that `kubectl get` prints.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{json::Lenient, registry::ResourceType};

/// A title and a cell. A title that starts with `+` shows only under `-o wide`.
type Cells = Vec<(String, Value)>;

pub(super) fn columns(resource: &ResourceType) -> Value {
    let column = |(title, _): (String, Value)| {
        let format = if title == "Name" { "name" } else { "" };
        json!({
            "name": title.trim_start_matches('+'), "type": "string", "format": format, "description": "",
            "priority": i32::from(title.starts_with('+')),
        })
    };
    cells(resource, &Value::Null).into_iter().map(column).collect()
}

pub(super) fn row(resource: &ResourceType, object: &Value, has_whole_object: bool) -> Value {
    let shown = if has_whole_object {
        object.clone()
    } else {
        json!({"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": object["metadata"]})
    };
    json!({"cells": Value::from_iter(cells(resource, object).into_iter().map(|(_, cell)| cell)), "object": shown})
}

fn cells(resource: &ResourceType, object: &Value) -> Cells {
    let (name, age) =
        (("Name", object["metadata"]["name"].clone()), ("Age", since(&object["metadata"]["creationTimestamp"])));
    if let Some(columns) = resource.custom.as_ref().and_then(|custom| custom.columns.as_array()) {
        let cell = |column: &Value| {
            let (value, wide) = (
                follow(object, column["jsonPath"].text()),
                if column["priority"].as_i64() > Some(0) { "+" } else { "" },
            );
            (
                format!("{wide}{}", column["name"].text()),
                if column["type"] == "date" { since(value) } else { value.clone() },
            )
        };
        return [(name.0.to_owned(), name.1)].into_iter().chain(columns.iter().map(cell)).collect();
    }
    let count = |path: &str| object.at(path).as_i64().unwrap_or(0);
    let (number, ratio) = (|path| json!(count(path)), |have, want| json!(format!("{}/{}", count(have), count(want))));
    let text = |path: &str| json!(object.at(path).as_str().unwrap_or("<none>"));
    let containers = |field: &str| {
        joined(object.at("spec.template.spec.containers").items().iter().map(|it| it[field].text().to_owned()))
    };
    let selector = super::selector::Labels::from_json(&object["spec"]["selector"]).unwrap_or_default();
    let template = [
        ("+Containers", containers("name")),
        ("+Images", containers("image")),
        ("+Selector", json!(selector.to_string())),
    ];
    let rest = match if resource.custom.is_some() { "" } else { resource.kind.as_str() } {
        "Pod" => [
            &pod(object)[..],
            &[
                age,
                ("+IP", text("status.podIP")),
                ("+Node", text("spec.nodeName")),
                ("+Nominated Node", text("status.nominatedNodeName")),
            ],
        ]
        .concat(),
        "Node" => node(object, age),
        "Deployment" => {
            let counts = [
                ("Ready", ratio("status.readyReplicas", "spec.replicas")),
                ("Up-to-date", number("status.updatedReplicas")),
                ("Available", number("status.availableReplicas")),
                age,
            ];
            [&counts[..], &template].concat()
        }
        "ReplicaSet" | "ReplicationController" => [
            &[
                ("Desired", number("spec.replicas")),
                ("Current", number("status.replicas")),
                ("Ready", number("status.readyReplicas")),
                age,
            ][..],
            &template,
        ]
        .concat(),
        "StatefulSet" => {
            [&[("Ready", ratio("status.readyReplicas", "spec.replicas")), age][..], &template[..2]].concat()
        }
        "DaemonSet" => {
            let counts = [
                ("Desired", "status.desiredNumberScheduled"),
                ("Current", "status.currentNumberScheduled"),
                ("Ready", "status.numberReady"),
                ("Up-to-date", "status.updatedNumberScheduled"),
                ("Available", "status.numberAvailable"),
            ];
            let nodes = joined(
                object
                    .at("spec.template.spec.nodeSelector")
                    .entries()
                    .map(|(key, value)| format!("{key}={}", value.text())),
            );
            [&counts.map(|(title, path)| (title, number(path)))[..], &[("Node Selector", nodes), age], &template]
                .concat()
        }
        "Job" => {
            let state = ["Complete", "Failed", "Suspended"]
                .into_iter()
                .find(|name| condition(object, name) == "True")
                .unwrap_or("Running");
            let duration = between(
                object.at("status.startTime"),
                time(object.at("status.completionTime")).unwrap_or_else(Timestamp::now),
            );
            [
                &[
                    ("Status", json!(state)),
                    ("Completions", ratio("status.succeeded", "spec.completions")),
                    ("Duration", json!(duration.unwrap_or_default())),
                    age,
                ][..],
                &template,
            ]
            .concat()
        }
        "Service" => {
            let ports = joined(
                object["spec"]["ports"]
                    .items()
                    .iter()
                    .map(|port| format!("{}/{}", port["port"], port["protocol"].text())),
            );
            vec![
                ("Type", text("spec.type")),
                ("Cluster-IP", text("spec.clusterIP")),
                ("External-IP", text("spec.externalName")),
                ("Port(s)", ports),
                age,
            ]
        }
        "Namespace" => vec![("Status", text("status.phase")), age],
        "ConfigMap" => {
            vec![("Data", json!(object["data"].entries().chain(object["binaryData"].entries()).count())), age]
        }
        "Secret" => vec![("Type", text("type")), ("Data", json!(object["data"].entries().count())), age],
        "Lease" => vec![("Holder", text("spec.holderIdentity")), age],
        "Event" if resource.group.is_empty() => {
            let about = format!(
                "{}/{}",
                object["involvedObject"]["kind"].text().to_lowercase(),
                object["involvedObject"]["name"].text()
            );
            let cells = [
                ("Last Seen", age.1),
                ("Type", text("type")),
                ("Reason", text("reason")),
                ("Object", json!(about)),
                ("Message", text("message")),
            ];
            return cells.map(|(title, cell)| (title.to_owned(), cell)).into();
        }
        _ => vec![age],
    };
    [name].into_iter().chain(rest).map(|(title, cell)| (title.to_owned(), cell)).collect()
}

fn pod(pod: &Value) -> [(&'static str, Value); 3] {
    let statuses = pod["status"]["containerStatuses"].items();
    let ready = statuses.iter().filter(|status| status["ready"] == true).count();
    let of_container =
        statuses.iter().find_map(|status| status["state"].entries().find_map(|(_, state)| state["reason"].as_str()));
    let has_ended = matches!(pod["status"]["phase"].text(), "Succeeded" | "Failed");
    let state = match of_container.or(pod["status"]["reason"].as_str()) {
        _ if pod["metadata"]["deletionTimestamp"].is_string() && !has_ended => "Terminating",
        _ if pod["spec"]["schedulingGates"].is_array() => "SchedulingGated",
        reason => reason.unwrap_or(pod["status"]["phase"].text()),
    };
    let restarts: i64 = statuses.iter().filter_map(|status| status["restartCount"].as_i64()).sum();
    [
        ("Ready", json!(format!("{ready}/{}", pod["spec"]["containers"].items().len()))),
        ("Status", json!(state)),
        ("Restarts", json!(restarts.to_string())),
    ]
}

fn node(node: &Value, age: (&'static str, Value)) -> Vec<(&'static str, Value)> {
    let state = match condition(node, "Ready") {
        "" => "Unknown",
        "True" => "Ready",
        _ => "NotReady",
    };
    let cordoned = if node["spec"]["unschedulable"] == true { ",SchedulingDisabled" } else { "" };
    let roles = node["metadata"]["labels"].entries().filter_map(|(key, value)| {
        match key.strip_prefix("node-role.kubernetes.io/") {
            None => (key == "kubernetes.io/role").then(|| value.text().to_owned()),
            role => role.map(str::to_owned),
        }
    });
    let address = follow(node, r#".status.addresses[?(@.type=="InternalIP")].address"#).as_str().unwrap_or("<none>");
    let roles = joined(roles.collect::<std::collections::BTreeSet<_>>().into_iter());
    vec![
        ("Status", json!(format!("{state}{cordoned}"))),
        ("Roles", roles),
        age,
        ("Version", json!(node.at("status.nodeInfo.kubeletVersion").text())),
        ("+Internal-IP", json!(address)),
    ]
}

fn condition<'a>(object: &'a Value, name: &str) -> &'a str {
    object["status"]["conditions"].items().iter().find(|it| it["type"] == name).map_or("", |it| it["status"].text())
}

fn joined(parts: impl Iterator<Item = String>) -> Value {
    Some(parts.collect::<Vec<_>>().join(",")).filter(|text| !text.is_empty()).unwrap_or("<none>".into()).into()
}

/// The JSONPath that printer columns use: fields, `[0]`, and `[?(@.field=="text")]`.
fn follow<'a>(mut value: &'a Value, mut path: &str) -> &'a Value {
    while let Some((fields, rest)) = path.split_once('[') {
        let (inside, rest) = rest.split_once(']').unwrap_or_default();
        value = match inside.trim_start_matches("?(@").trim_end_matches(')').split_once("==") {
            Some((field, wanted)) => {
                let is_it = |item: &&Value| item.at(field.trim()) == wanted.trim().trim_matches(['"', '\'']);
                value.at(fields).items().iter().find(is_it).unwrap_or(&Value::Null)
            }
            None => &value.at(fields)[inside.parse().unwrap_or(0usize)],
        };
        path = rest;
    }
    value.at(path)
}

fn time(value: &Value) -> Option<Timestamp> {
    value.text().parse().ok()
}

fn since(value: &Value) -> Value {
    between(value, Timestamp::now()).unwrap_or("<unknown>".into()).into()
}

/// In two units while the first is small, as kubectl shows an age.
fn between(start: &Value, end: Timestamp) -> Option<String> {
    let seconds = (end.as_second() - time(start)?.as_second()).max(0);
    let two = |large: i64, unit: &str, small: i64, other: &str| {
        if small == 0 { format!("{large}{unit}") } else { format!("{large}{unit}{small}{other}") }
    };
    Some(match seconds / 60 {
        ..2 => format!("{seconds}s"),
        minutes @ ..10 => two(minutes, "m", seconds % 60, "s"),
        minutes @ ..180 => format!("{minutes}m"),
        minutes @ ..480 => two(minutes / 60, "h", minutes % 60, "m"),
        minutes @ ..2880 => format!("{}h", minutes / 60),
        minutes => format!("{}d", minutes / 1440),
    })
}
