//! Checks the parameters of a built-in kind against its defaults.

use serde_json::{Map, Value, json};

use super::kubelet;
use crate::{
    error::{Error, Result},
    input::{quantity::Quantity, suggest, type_of},
    template::MAX_REPLICAS,
};

/// Refuses unknown names and wrong types. A parameter that was deleted or set to null comes back empty.
pub(in crate::template) fn check(kind: &str, defaults: &Value, parameters: Value) -> Result<Value> {
    let not_a_map = || Error::input(format!("the parameters of {kind} must be a map"));
    let Value::Object(defaults) = defaults else { return Err(not_a_map()) };
    let Value::Object(mut parameters) = parameters else { return Err(not_a_map()) };

    if let Some(name) = parameters.keys().find(|name| !defaults.contains_key(*name)) {
        return Err(suggest::unknown(&format!("{kind} parameter"), name, defaults.keys()));
    }

    for (name, default) in defaults {
        let value = parameters.entry(name).or_insert(Value::Null);
        if value.is_null() {
            *value = empty_like(default);
        }
        check_parameter(name, default, value).map_err(|error| error.at(format!("{kind} parameter {name:?}")))?;
    }

    let mut parameters = Value::from(parameters);
    let may_end = matches!(kind, "pod" | "job");
    kubelet::annotate(&mut parameters, may_end).map_err(|error| error.at(format!("{kind} parameter \"kubelet\"")))?;
    Ok(parameters)
}

/// The empty value of the default's type. A number or a boolean has none, and so keeps its default.
fn empty_like(default: &Value) -> Value {
    match default {
        Value::Object(_) => json!({}),
        Value::Array(_) => json!([]),
        Value::String(_) => json!(""),
        other => other.clone(),
    }
}

fn check_parameter(name: &str, default: &Value, value: &Value) -> Result<()> {
    if type_of(value) != type_of(default) {
        return Err(Error::input(format!("must be {}, not {}", type_of(default), type_of(value))));
    }

    match (name, value) {
        ("allocatable" | "capacity" | "requests" | "limits", Value::Object(map)) => check_quantities(map),
        ("data" | "selector", Value::Object(map)) => check_strings(map),
        ("replicas", _) => check_replicas(value),
        ("containers", Value::Array(items)) if items.is_empty() => Err(Error::input("needs at least one container")),
        ("containers" | "initContainers" | "taints" | "ports", Value::Array(items)) => check_maps(items),
        _ => Ok(()),
    }
}

fn check_quantities(resources: &Map<String, Value>) -> Result<()> {
    for (key, entry) in resources {
        let is_valid = Quantity::from_json(entry).is_some_and(|quantity| quantity.nanos >= 0);
        if !is_valid {
            return Err(Error::input(format!("{key} is {entry}, not a quantity such as 2, \"100m\" or \"1Gi\"")));
        }
    }
    Ok(())
}

fn check_strings(map: &Map<String, Value>) -> Result<()> {
    for (key, entry) in map {
        if !entry.is_string() {
            return Err(Error::input(format!("{key:?} must be a string, not {}", type_of(entry))));
        }
    }
    Ok(())
}

fn check_replicas(value: &Value) -> Result<()> {
    match value.as_u64() {
        Some(count) if count <= MAX_REPLICAS as u64 => Ok(()),
        _ => Err(Error::input(format!("must be a whole number from 0 to {MAX_REPLICAS}, not {value}"))),
    }
}

fn check_maps(items: &[Value]) -> Result<()> {
    if !items.iter().all(Value::is_object) {
        return Err(Error::input("must be a list of maps"));
    }
    Ok(())
}
