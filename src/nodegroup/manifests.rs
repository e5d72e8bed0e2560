//! The JSON of the Cluster API objects that the run makes. Nothing here does I/O.

use serde_json::{Map, Value, json};

use super::{
    machine::{DEPLOYMENT_LABEL, SET_LABEL},
    spec::NodeGroupSpec,
};
use crate::{api::Resource, names::CLUSTER_API};

pub(super) const MIN_SIZE: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size";
pub(super) const MAX_SIZE: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";

const CLUSTER_NAME: &str = "kwok-sim";
const CAPACITY_PREFIX: &str = "capacity.cluster-autoscaler.kubernetes.io";
/// The name of each capacity annotation, and the node's resource that it stands for.
const CAPACITIES: [(&str, &str); 4] =
    [("cpu", "cpu"), ("memory", "memory"), ("maxPods", "pods"), ("ephemeral-disk", "ephemeral-storage")];

/// A CRD that accepts any fields, for a cluster without Cluster API.
pub(super) fn definition(kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());

    let mut subresources = json!({"status": {}});
    if kind != "Machine" {
        subresources["scale"] = json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
    }

    let version = |name: &str| {
        json!({
            "name": name,
            "served": true,
            "storage": name == "v1beta2",
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            "subresources": subresources,
        })
    };

    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{CLUSTER_API}")},
        "spec": {
            "group": CLUSTER_API,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version("v1beta2"), version("v1beta1")],
        },
    })
}

/// The `spec` of a MachineSet or MachineDeployment.
pub(super) fn group_spec(resource: &Resource, name: &str, replicas: u64) -> Value {
    let name_label = if &*resource.kind == "MachineDeployment" { DEPLOYMENT_LABEL } else { SET_LABEL };
    let labels = json!({"cluster.x-k8s.io/cluster-name": CLUSTER_NAME, name_label: name});

    let mut infrastructure = json!({"kind": "FakeMachineTemplate", "name": name});
    if resource.api_version.ends_with("v1beta2") {
        infrastructure["apiGroup"] = format!("infrastructure.{CLUSTER_API}").into();
    } else {
        infrastructure["apiVersion"] = format!("infrastructure.{CLUSTER_API}/v1beta1").into();
    }

    json!({
        "clusterName": CLUSTER_NAME,
        "replicas": replicas,
        "selector": {"matchLabels": labels},
        "template": {
            "metadata": {"labels": labels},
            "spec": {
                "clusterName": CLUSTER_NAME,
                "bootstrap": {"dataSecretName": "none"},
                "infrastructureRef": infrastructure,
            },
        },
    })
}

/// A group's bounds, and what an autoscaler must know about its nodes to scale it up from none.
pub(super) fn group_annotations(spec: &NodeGroupSpec, node: &Value) -> Value {
    let mut annotations = Map::new();
    annotations.insert(MIN_SIZE.into(), spec.min.to_string().into());
    annotations.insert(MAX_SIZE.into(), spec.max.to_string().into());

    let mut add_capacity = |name: &str, value: String| {
        annotations.insert(format!("{CAPACITY_PREFIX}/{name}"), value.into());
    };
    let allocatable = &node["status"]["allocatable"];
    for (name, resource) in CAPACITIES {
        if let Some(amount) = allocatable.get(resource) {
            add_capacity(name, text(amount));
        }
    }
    if let Some(resource) = gpu_resource(allocatable) {
        add_capacity("gpu-type", resource.to_owned());
        add_capacity("gpu-count", text(&allocatable[resource]));
    }
    for (name, items) in [("labels", labels_of(node)), ("taints", taints_of(node))] {
        if !items.is_empty() {
            add_capacity(name, items.join(","));
        }
    }

    annotations.into()
}

/// The resource that stands for the node's GPUs, such as `nvidia.com/gpu` or `gpu.intel.com/i915`.
///
/// The annotations have room for one. The shortest name wins, since `nvidia.com/gpu-memory` counts no devices.
fn gpu_resource(allocatable: &Value) -> Option<&str> {
    let resources = allocatable.as_object()?.keys().map(String::as_str);
    resources.filter(|name| name.contains("gpu")).min_by_key(|name| name.len())
}

/// The labels that all nodes of the group share, as `key=value`.
fn labels_of(node: &Value) -> Vec<String> {
    let labels = node["metadata"]["labels"].as_object().into_iter().flatten();
    let shared = labels.filter(|(key, _)| *key != "kubernetes.io/hostname");
    shared.map(|(key, value)| format!("{key}={}", text(value))).collect()
}

/// The node's taints, as `key=value:effect`.
fn taints_of(node: &Value) -> Vec<String> {
    let mut taints = Vec::new();
    for taint in node["spec"]["taints"].as_array().into_iter().flatten() {
        let value = taint["value"].as_str().unwrap_or_default();
        taints.push(format!("{}={value}:{}", text(&taint["key"]), text(&taint["effect"])));
    }
    taints
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
