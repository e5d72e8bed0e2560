//! The objects of someone who shares the cluster. Their names and labels are close to those of the scenarios.

use serde_json::{Value, json};

use crate::support::{Kubectl, eventually};

pub const NAMESPACES: [&str; 2] = ["default", "theirs"];

/// Makes the objects, and returns once the controllers have nothing more to add.
pub fn move_in(kubectl: &Kubectl) {
    kubectl.run("create namespace theirs");
    kubectl.create(&definition());
    kubectl.run("wait --for condition=Established crd/things.theirs.example.com");

    for namespace in NAMESPACES {
        eventually("the namespace is set up", || {
            kubectl.succeeds(&format!("get -n {namespace} serviceaccount/default configmap/kube-root-ca.crt"))
        });
        kubectl.create(&json!({"apiVersion": "v1", "kind": "List", "items": objects_in(namespace)}));
    }
}

fn definition() -> Value {
    let version = json!({
        "name": "v1",
        "served": true,
        "storage": true,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
        "subresources": {"scale": {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}},
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "things.theirs.example.com"},
        "spec": {
            "group": "theirs.example.com",
            "scope": "Namespaced",
            "names": {"kind": "Thing", "plural": "things"},
            "versions": [version],
        },
    })
}

fn objects_in(namespace: &str) -> Vec<Value> {
    let labels = json!({"app": "theirs"});
    let object = |api_version: &str, kind: &str, name: &str, mut fields: Value| {
        fields["apiVersion"] = api_version.into();
        fields["kind"] = kind.into();
        fields["metadata"] = json!({"name": name, "namespace": namespace, "labels": labels});
        fields
    };

    // No node has this label, so the pod does not end with a fake node that it has landed on.
    let pod = json!({"nodeSelector": {"pool": "theirs"}, "containers": [{"name": "app", "image": "app:1"}]});
    // A paused Deployment makes no pods, whose names would change with each resize.
    let deployment = json!({
        "paused": true,
        "replicas": 2,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    });
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});

    vec![
        object("v1", "ConfigMap", "theirs", json!({"data": {"key": "value"}})),
        object("v1", "ConfigMap", "maps-000004", json!({})),
        object("v1", "Pod", "pods-000004", json!({"spec": pod})),
        object("v1", "PersistentVolumeClaim", "data-db-000000-1", json!({"spec": claim})),
        object("apps/v1", "Deployment", "theirs", json!({"spec": deployment})),
        object("theirs.example.com/v1", "Thing", "theirs", json!({"spec": {"replicas": 1}})),
    ]
}
