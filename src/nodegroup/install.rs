//! Making a node group, and the CRDs for it.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    BOUND_PREFIX, NodeGroup, NodeGroups,
    controller::Controller,
    history::Goal,
    machine::{DEPLOYMENT_LABEL, SET_LABEL},
};
use crate::{
    api::{Key, Resource},
    error::{Error, Result},
    metrics::Scope,
    names::CLUSTER_API,
    schedule::Delay,
    template::{Blueprint, GroupName, Kind},
};

const CLUSTER_NAME: &str = "kwok-sim";
const CAPACITY_PREFIX: &str = "capacity.cluster-autoscaler.kubernetes.io";

pub(crate) struct NodeGroupSpec {
    pub min: u64,
    pub max: u64,
    pub replicas: u64,
    pub boot: Delay,
    pub node: Arc<Kind>,
    /// For each serial in turn, and then from the start again.
    pub parameters: Vec<Arc<Value>>,
}

impl NodeGroups {
    /// Only those that the cluster lacks.
    pub(super) async fn install_cluster_api(&self, scope: Scope) -> Result<()> {
        let mut missing = Vec::new();
        for kind in ["Machine", "MachineSet", "MachineDeployment"] {
            if self.load.discovery.in_group(CLUSTER_API, kind).await?.is_none() {
                missing.push(definition(kind));
            }
        }
        self.load.apply(missing, scope).await.map(drop)
    }
}

fn definition(kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let mut subresources = json!({"status": {}});
    if kind != "Machine" {
        subresources["scale"] = json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
    }
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = |name: &str| {
        json!({
            "name": name, "served": true, "storage": name == "v1beta2", "schema": schema, "subresources": subresources,
        })
    };
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {
            "name": format!("{plural}.{CLUSTER_API}"),
        },
        "spec": {
            "group": CLUSTER_API, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [version("v1beta2"), version("v1beta1")],
        },
    })
}

/// What an autoscaler needs to know about the nodes of a group that has none.
fn capacity_annotations(node: &Value) -> Vec<(String, String)> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let labels = node["metadata"]["labels"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| *key != "kubernetes.io/hostname");
    let taints = node["spec"]["taints"].as_array().into_iter().flatten();
    let taint = |taint: &Value| {
        format!("{}={}:{}", text(&taint["key"]), taint["value"].as_str().unwrap_or_default(), text(&taint["effect"]))
    };
    let amounts = [("cpu", "cpu"), ("memory", "memory"), ("maxPods", "pods")].into_iter();
    let amounts =
        amounts.filter_map(|(name, resource)| Some((name, text(node["status"]["allocatable"].get(resource)?))));
    let lists = [
        ("labels", labels.map(|(key, value)| format!("{key}={}", text(value))).collect::<Vec<_>>()),
        ("taints", taints.map(taint).collect()),
    ];
    let lists = lists.into_iter().filter(|(_, items)| !items.is_empty()).map(|(name, items)| (name, items.join(",")));
    amounts.chain(lists).map(|(name, value)| (format!("{CAPACITY_PREFIX}/{name}"), value)).collect()
}

impl NodeGroup {
    pub(super) async fn create(&self, spec: NodeGroupSpec, scope: Scope) -> Result<()> {
        let (load, name) = (&self.load, self.key.name());
        // Nodes have no namespace, so groups of one name in two namespaces would make the same ones.
        let node_name = match load.namespaces.resolve(&self.resource, None)? {
            Some(usual) if usual != self.key.namespace() => format!("{}-{name}", self.key.namespace()),
            _ => name.to_owned(),
        };
        let mut blueprint = Blueprint::new(spec.node.clone(), GroupName::parse(&node_name), &spec.parameters[0])?;
        blueprint.stamp = load.stamp.clone();
        let sample: Value = serde_json::from_slice(&blueprint.render(0, &spec.parameters[0])?).unwrap_or_default();
        blueprint.addresses = load.scaler.free_addresses(&self.nodes);
        let is_deployment = &*self.resource.kind == "MachineDeployment";
        let labels = json!({
            "cluster.x-k8s.io/cluster-name": CLUSTER_NAME,
            if is_deployment { DEPLOYMENT_LABEL } else { SET_LABEL }: name,
        });
        let mut infrastructure = json!({"kind": "FakeMachineTemplate", "name": name});
        let (field, group) =
            if self.resource.api_version.ends_with("v1beta2") { ("apiGroup", "") } else { ("apiVersion", "/v1beta1") };
        infrastructure[field] = format!("infrastructure.{CLUSTER_API}{group}").into();
        let template = json!({
            "metadata": {"labels": labels},
            "spec": {
                "clusterName": CLUSTER_NAME, "bootstrap": {"dataSecretName": "none"},
                "infrastructureRef": infrastructure,
            },
        });
        let body = json!({
            "clusterName": CLUSTER_NAME, "replicas": spec.replicas, "selector": {"matchLabels": labels},
            "template": template,
        });
        let bounds = [("min", spec.min), ("max", spec.max)]
            .map(|(end, size)| (format!("{BOUND_PREFIX}-{end}-size"), size.to_string()));
        let annotations: Value = bounds.into_iter().chain(capacity_annotations(&sample)).collect();
        load.namespaces.prepare(self.key.namespace()).await?;
        let (cause, object) = (self.cause(scope), json!({"metadata": {"annotations": annotations}, "spec": body}));
        let group = self.make(&self.resource, &self.key, object).await?;
        // An autoscaler gets from a Machine to its MachineDeployment through a MachineSet.
        let set = match is_deployment {
            true => {
                let (resource, key) = (
                    self.all.cluster_api_resource("MachineSet").await?,
                    Key::new(self.key.namespace(), &format!("{name}-set")),
                );
                let owner = self
                    .make(
                        &resource,
                        &key,
                        json!({"metadata": {"labels": labels, "ownerReferences": [group]}, "spec": body}),
                    )
                    .await?;
                (resource, key, owner)
            }
            false => (self.resource.clone(), self.key.clone(), group.clone()),
        };
        load.creations.note_resource(&self.nodes.resource);
        let table = load.cache.follow(&self.resource).await?;
        if spec.replicas > 0 {
            self.time_change(&self.read().await?, &[], Goal::Grown(spec.replicas), cause);
        }
        Controller::start(self.clone(), table, &group, set, template, blueprint, spec);
        Ok(())
    }

    /// Creates an object of the run, and returns a reference to it as an owner.
    pub(super) async fn make(&self, resource: &Resource, key: &Key, mut object: Value) -> Result<Value> {
        json_patch::merge(
            &mut object,
            &json!({"apiVersion": &*resource.api_version, "kind": &*resource.kind, "metadata": {"name": key.name()}}),
        );
        object.as_object_mut().map(|object| self.load.stamp.apply(object)).transpose()?;
        let made = self.load.creations.create(resource, key, &object).await?;
        let made = made.ok_or_else(|| {
            Error::cluster(format!("{} {key} exists, and the run drives only what it makes", resource.kind))
        })?;
        Ok(json!({
            "apiVersion": &*resource.api_version, "kind": &*resource.kind, "name": key.name(), "uid": made.uid,
            "controller": true,
        }))
    }
}
