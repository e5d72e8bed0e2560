//! The kinds that need no file, and the check of their parameters.

use serde_json::{Value, json};

use super::{Kind, MAX_REPLICAS, parameters::merge};
use crate::{
    error::{Error, Result},
    input::{quantity::Quantity, suggest, type_of},
};

/// Maps from a resource's name to a quantity.
const RESOURCE_LISTS: [&str; 4] = ["allocatable", "capacity", "requests", "limits"];

pub(super) fn kinds() -> impl Iterator<Item = Kind> {
    let node = json!({
        "allocatable": {"cpu": 32, "memory": "256Gi", "pods": 110},
        "capacity": {},
        "nodeInfo": {"architecture": "amd64", "operatingSystem": "linux"},
        "podCIDR": "10.0.0.0/24",
        "podCIDRs": [],
        "nodeIPs": [],
        "taints": [],
    });
    let pod = json!({
        "containers": [{"name": "container-0", "image": "busybox"}],
        "initContainers": [],
        "hostNetwork": false,
        "nodeName": "",
        "requests": {},
        "limits": {},
        "spec": {},
    });
    let with_pod_spec = |body| format!("{}{body}", include_str!("pod-spec.j2"));
    let workload = |name, kind: &str| {
        let mut defaults = pod.clone();
        defaults["replicas"] = 1.into();
        (name, format!("{{%- set kind = {kind:?} %}}{}", with_pod_spec(include_str!("workload.j2"))), defaults)
    };
    let rows = [
        ("node", include_str!("node.j2").to_owned(), node),
        workload("deployment", "Deployment"),
        workload("replicaset", "ReplicaSet"),
        workload("statefulset", "StatefulSet"),
        workload("job", "Job"),
        ("pod", with_pod_spec(include_str!("pod.j2")), pod.clone()),
        ("secret", include_str!("secret.j2").to_owned(), json!({"data": {}, "type": "Opaque"})),
        (
            "service",
            include_str!("service.j2").to_owned(),
            json!({"type": "ClusterIP", "ports": [{"port": 80}], "selector": {}, "spec": {}}),
        ),
        ("namespace", include_str!("namespace.j2").to_owned(), json!({})),
        ("configmap", include_str!("configmap.j2").to_owned(), json!({"data": {}})),
    ];
    rows.into_iter().map(|(name, source, mut defaults)| {
        merge(&mut defaults, json!({"labels": {}, "annotations": {}}));
        let kind = Kind::from_jinja(name, &format!("built-in {name}"), &source).expect("built-in templates parse");
        Kind { defaults, is_builtin: true, ..kind }
    })
}

/// Refuses unknown names and wrong types. A parameter that was deleted or set to null comes back empty.
pub(super) fn check(kind: &str, defaults: &Value, parameters: Value) -> Result<Value> {
    let (Value::Object(defaults), Value::Object(mut parameters)) = (defaults, parameters) else {
        return Err(Error::input(format!("the parameters of {kind} must be a map")));
    };
    if let Some(name) = parameters.keys().find(|name| !defaults.contains_key(*name)) {
        return Err(suggest::unknown(&format!("{kind} parameter"), name, defaults.keys()));
    }
    for (name, default) in defaults {
        let value = parameters.entry(name).or_insert(Value::Null);
        if value.is_null() {
            *value = emptied(default);
        }
        check_value(name, default, value).map_err(|error| error.at(format!("{kind} parameter {name:?}")))?;
    }
    Ok(parameters.into())
}

fn emptied(default: &Value) -> Value {
    match default {
        Value::Object(_) => json!({}),
        Value::Array(_) => json!([]),
        Value::String(_) => json!(""),
        other => other.clone(),
    }
}

fn check_value(name: &str, default: &Value, value: &Value) -> Result<()> {
    if type_of(value) != type_of(default) {
        return Err(Error::input(format!("must be {}, not {}", type_of(default), type_of(value))));
    }
    for (key, entry) in value.as_object().into_iter().flatten() {
        if RESOURCE_LISTS.contains(&name) && Quantity::from_json(entry).is_none_or(|quantity| quantity.nanos < 0) {
            return Err(Error::input(format!("{key} is {entry}, not a quantity such as 2, \"100m\" or \"1Gi\"")));
        }
        if matches!(name, "data" | "selector") && !entry.is_string() {
            return Err(Error::input(format!("{key:?} must be a string, not {}", type_of(entry))));
        }
    }
    match (name, value.as_array()) {
        ("replicas", _) if value.as_u64().is_none_or(|count| count > MAX_REPLICAS as u64) => {
            Err(Error::input(format!("must be a whole number from 0 to {MAX_REPLICAS}, not {value}")))
        }
        ("containers", Some(items)) if items.is_empty() => Err(Error::input("needs at least one container")),
        ("containers" | "initContainers" | "taints" | "ports", Some(items)) if !items.iter().all(Value::is_object) => {
            Err(Error::input("must be a list of maps"))
        }
        _ => Ok(()),
    }
}
