//! The kinds that need no file: their templates and default parameters. The templates are compiled into the crate.

mod check;
mod kubelet;
#[cfg(test)]
mod tests;

pub(super) use check::check;
use serde_json::{Value, json};

use super::{Catalog, Kind, parameters::merge};

/// Sets the variable `pod_spec`. It goes before each template that has pods.
const POD_SPEC: &str = include_str!("pod-spec.j2");

pub(super) fn kinds() -> [Kind; 12] {
    [
        node("10.0.0.0/24"),
        workload("deployment", "Deployment"),
        workload("replicaset", "ReplicaSet"),
        workload("statefulset", "StatefulSet"),
        workload("job", "Job"),
        workload("daemonset", "DaemonSet"),
        pod(),
        claim(),
        service(),
        builtin("secret", include_str!("secret.j2"), json!({"data": {}, "type": "Opaque"})),
        builtin("namespace", include_str!("namespace.j2"), json!({})),
        builtin("configmap", include_str!("configmap.j2"), json!({"data": {}})),
    ]
}

impl Catalog {
    /// Takes the default `podCIDR` from the built-in node. A kind of the user's that has replaced it stays as it is.
    ///
    /// A kube-controller-manager that allocates ranges cannot start while a node has one outside the cluster's.
    pub fn adapt_to_real_nodes(&mut self) {
        if self.kinds.get("node").is_some_and(|kind| kind.is_builtin) {
            self.add([node("")]);
        }
    }
}

/// Makes a kind that takes `labels` and `annotations` besides the parameters in `defaults`.
fn builtin(name: &str, source: &str, mut defaults: Value) -> Kind {
    merge(&mut defaults, json!({"labels": {}, "annotations": {}}));

    let kind = Kind::from_jinja(name, &format!("built-in {name}"), source).expect("built-in templates parse");
    Kind { defaults, is_builtin: true, ..kind }
}

fn node(pod_range: &str) -> Kind {
    let defaults = json!({
        "allocatable": {"cpu": 32, "memory": "256Gi", "pods": 110},
        "capacity": {},
        "nodeInfo": {"architecture": "amd64", "operatingSystem": "linux"},
        "podCIDR": pod_range,
        "podCIDRs": [],
        "nodeIPs": [],
        "taints": [],
        "spec": {},
    });
    builtin("node", include_str!("node.j2"), defaults)
}

fn pod_defaults() -> Value {
    json!({
        "containers": [{"name": "container-0", "image": "busybox"}],
        "initContainers": [],
        "hostNetwork": false,
        "nodeName": "",
        "requests": {},
        "limits": {},
        "kubelet": {},
        "spec": {},
    })
}

fn pod() -> Kind {
    let source = [POD_SPEC, include_str!("pod.j2")].concat();
    builtin("pod", &source, pod_defaults())
}

/// The workloads share one template, which reads `object_kind` from its variable `kind`.
fn workload(name: &str, object_kind: &str) -> Kind {
    let set_kind = format!("{{%- set kind = {object_kind:?} %}}");
    let source = [&set_kind, POD_SPEC, include_str!("workload.j2")].concat();

    let mut defaults = pod_defaults();
    if object_kind != "DaemonSet" {
        defaults["replicas"] = 1.into();
    }

    builtin(name, &source, defaults)
}

fn service() -> Kind {
    let defaults = json!({"type": "ClusterIP", "ports": [{"port": 80}], "selector": {}, "spec": {}});
    builtin("service", include_str!("service.j2"), defaults)
}

fn claim() -> Kind {
    let defaults =
        json!({"requests": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "", "spec": {}});
    builtin("persistentvolumeclaim", include_str!("persistentvolumeclaim.j2"), defaults)
}
