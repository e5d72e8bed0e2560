//! The schemas of built-in types: what `tools/record-schemas` recorded, and what OpenAPI does not say.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use serde_json::{Value, json};

use super::Schema;
use crate::apiserver::json::Lenient;

/// Numbers and flags that are no pointers in Go, so that 0 and false are left out.
const PLAIN_FIELDS: [&str; 30] = [
    "generation",
    "observedGeneration",
    "hostNetwork",
    "hostPID",
    "hostIPC",
    "hostPort",
    "nodePort",
    "unschedulable",
    "paused",
    "minReadySeconds",
    "readOnly",
    "stdin",
    "stdinOnce",
    "tty",
    "globalDefault",
    "publishNotReadyAddresses",
    "initialDelaySeconds",
    "timeoutSeconds",
    "periodSeconds",
    "successThreshold",
    "failureThreshold",
    "replicas",
    "readyReplicas",
    "availableReplicas",
    "unavailableReplicas",
    "updatedReplicas",
    "fullyLabeledReplicas",
    "active",
    "succeeded",
    "failed",
];

/// Defaults that are constants. Those that depend on other fields are with each kind's rules.
fn constant_defaults() -> Value {
    let container = json!({"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"});
    let mode = json!({"defaultMode": 420});
    json!({
        "core.v1.PodSpec": {
            "dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "schedulerName": "default-scheduler",
            "securityContext": {}, "terminationGracePeriodSeconds": 30,
        },
        "core.v1.Container": container,
        "core.v1.Probe": {"failureThreshold": 3, "periodSeconds": 10, "successThreshold": 1, "timeoutSeconds": 1},
        "core.v1.HTTPGetAction": {"path": "/", "scheme": "HTTP"},
        "core.v1.ObjectFieldSelector": {"apiVersion": "v1"},
        "core.v1.ConfigMapVolumeSource": mode,
        "core.v1.SecretVolumeSource": mode,
        "core.v1.ProjectedVolumeSource": mode,
        "core.v1.DownwardAPIVolumeSource": mode,
        "core.v1.Secret": {"type": "Opaque"},
        "core.v1.ServiceSpec": {"sessionAffinity": "None", "type": "ClusterIP"},
        "core.v1.NamespaceStatus": {"phase": "Active"},
        "core.v1.PersistentVolumeClaimSpec": {"volumeMode": "Filesystem"},
        "core.v1.PersistentVolumeClaimStatus": {"phase": "Pending"},
        "core.v1.PersistentVolumeSpec": {"volumeMode": "Filesystem", "persistentVolumeReclaimPolicy": "Retain"},
        "core.v1.PersistentVolumeStatus": {"phase": "Pending"},
        "apps.v1.DeploymentSpec": {"replicas": 1, "revisionHistoryLimit": 10, "progressDeadlineSeconds": 600},
        "apps.v1.DeploymentStrategy": {"type": "RollingUpdate"},
        "apps.v1.RollingUpdateDeployment": {"maxSurge": "25%", "maxUnavailable": "25%"},
        "apps.v1.ReplicaSetSpec": {"replicas": 1},
        "apps.v1.StatefulSetSpec": {
            "replicas": 1, "revisionHistoryLimit": 10, "podManagementPolicy": "OrderedReady",
            "persistentVolumeClaimRetentionPolicy": {},
        },
        "apps.v1.StatefulSetPersistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain", "whenScaled": "Retain"},
        "apps.v1.RollingUpdateStatefulSetStrategy": {"partition": 0},
        "apps.v1.DaemonSetSpec": {"revisionHistoryLimit": 10},
        "apps.v1.DaemonSetUpdateStrategy": {"type": "RollingUpdate"},
        "apps.v1.RollingUpdateDaemonSet": {"maxSurge": 0, "maxUnavailable": 1},
        "batch.v1.CronJobSpec": {
            "concurrencyPolicy": "Allow", "suspend": false, "successfulJobsHistoryLimit": 3, "failedJobsHistoryLimit": 1,
        },
        "scheduling.v1.PriorityClass": {"preemptionPolicy": "PreemptLowerPriority"},
        "storage.v1.StorageClass": {"reclaimPolicy": "Delete", "volumeBindingMode": "Immediate"},
        "apiextensions.v1.CustomResourceDefinitionSpec": {"conversion": {"strategy": "None"}},
    })
}

static SCHEMAS: LazyLock<HashMap<String, Arc<Schema>>> = LazyLock::new(|| {
    let mut sources: Value = serde_json::from_str(include_str!("builtin.json")).expect("builtin.json is JSON");
    let defaults = constant_defaults();
    for (name, source) in sources.as_object_mut().into_iter().flatten() {
        annotate(name, source, &defaults[name]);
    }
    let mut schemas = HashMap::new();
    for (name, _) in sources.entries() {
        resolve(name, &sources, &mut schemas);
    }
    schemas
});

fn annotate(type_name: &str, source: &mut Value, defaults: &Value) {
    let required = source["required"].clone();
    for (name, field) in source.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        let is_always_written = required.items().iter().any(|it| it == name)
            || [json!(0), json!(""), json!(false)].contains(&field["default"]);
        let is_pointer = match field["type"].text() {
            "integer" | "boolean" => {
                !PLAIN_FIELDS.contains(&name.as_str())
                    || name == "replicas" && type_name.ends_with("Spec") && !type_name.ends_with("ScaleSpec")
            }
            _ => name == "storageClassName",
        };
        let is_plain_zero = !is_pointer && (!is_always_written || type_name.ends_with("ScaleSpec"));
        field.set("always-written", is_always_written || field["default"] == json!({}));
        field.set("omits-zero", is_plain_zero);
        if type_name.ends_with("ScaleSpec") {
            field.remove("default");
        }
        if let Some(default) = defaults.get(name) {
            field.set("default", default.clone());
        }
    }
}

fn resolve(name: &str, sources: &Value, schemas: &mut HashMap<String, Arc<Schema>>) -> Schema {
    if !schemas.contains_key(name) {
        let schema = Schema::parse(&sources[name], &mut |other| resolve(other, sources, schemas));
        schemas.insert(name.to_owned(), Arc::new(schema));
    }
    Schema::clone(&schemas[name])
}

/// By the short name of its Go type, such as `apps.v1.Deployment`.
pub(in crate::apiserver) fn builtin(name: &str) -> Arc<Schema> {
    SCHEMAS.get(name).unwrap_or_else(|| panic!("builtin.json has no {name}")).clone()
}
