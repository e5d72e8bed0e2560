//! The kinds that need no file, and the check of their parameters.

use serde_json::{Value, json};

use super::{Kind, jinja, parameters::merge};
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
    let rows = [
        ("node", include_str!("node.j2").to_owned(), node),
        ("pod", with_pod_spec(include_str!("pod.j2")), pod),
        ("namespace", include_str!("namespace.j2").to_owned(), json!({})),
        ("configmap", include_str!("configmap.j2").to_owned(), json!({"data": {}})),
    ];
    rows.into_iter().map(|(name, source, mut defaults)| {
        merge(&mut defaults, json!({"labels": {}, "annotations": {}}));
        let template = jinja::Template::new(&format!("built-in {name}"), &source).expect("built-in templates parse");
        Kind { name: name.to_owned(), source, defaults, template, is_builtin: true }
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
        if name == "data" && !entry.is_string() {
            return Err(Error::input(format!("{key:?} must be a string, not {}", type_of(entry))));
        }
    }
    match (name, value.as_array()) {
        ("containers", Some(items)) if items.is_empty() => Err(Error::input("needs at least one container")),
        ("containers" | "initContainers" | "taints", Some(items)) if !items.iter().all(Value::is_object) => {
            Err(Error::input("must be a list of maps"))
        }
        _ => Ok(()),
    }
}
