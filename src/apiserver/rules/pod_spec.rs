//! The rules for a pod's spec, wherever it stands.

use serde_json::{Value, json};

use super::metadata::{KEY_RULE, NAME_RULE, validate_labels};
use crate::{
    apiserver::{
        json::{Lenient, Path},
        schema::{self, Schema},
        status::Faults,
    },
    input::quantity::Quantity,
    names,
};

pub(super) const CONTAINER_LISTS: [&str; 2] = ["initContainers", "containers"];

pub(super) fn default_pod_spec(spec: &mut Value) {
    for list in CONTAINER_LISTS {
        for container in spec.items_mut(list) {
            let last_part = container["image"].text().rsplit('/').next().unwrap_or_default();
            let is_latest =
                !last_part.is_empty() && (last_part.ends_with(":latest") || !last_part.contains([':', '@']));
            container.set_default("imagePullPolicy", if is_latest { "Always" } else { "IfNotPresent" });
        }
    }
    for volume in spec.items_mut("volumes").iter_mut().filter(|volume| volume.entries().all(|(key, _)| key == "name")) {
        volume.set("emptyDir", json!({}));
    }
    let account = spec.get("serviceAccountName").or(spec.get("serviceAccount")).cloned();
    spec.set("serviceAccountName", account.clone());
    spec.set("serviceAccount", account);
}

pub(super) fn nanos(quantity: &Value) -> i128 {
    Quantity::from_json(quantity).map_or(0, |quantity| quantity.nanos)
}

pub(super) fn validate_resources(list: &Value, path: Path<'_>, faults: &mut Faults) {
    for (name, quantity) in list.entries().filter(|(_, quantity)| quantity.text().starts_with('-')) {
        faults.invalid(Path::Key(&path, name), quantity.clone(), "must be greater than or equal to 0");
    }
}

pub(super) fn validate_pod_spec(spec: &Value, path: Path<'_>, faults: &mut Faults) {
    static SCHEMA: std::sync::LazyLock<std::sync::Arc<Schema>> =
        std::sync::LazyLock::new(|| schema::builtin("core.v1.PodSpec"));
    if spec["containers"].items().is_empty() {
        faults.required(path.field("containers"));
    }
    let mut names = Vec::new();
    for list in ["containers", "initContainers"] {
        let path = path.field(list);
        for (index, container) in spec[list].items().iter().enumerate() {
            validate_name(&container["name"], &mut names, path.index(index), faults);
            validate_container(container, spec["volumes"].items(), path.index(index), faults);
        }
    }
    let mut names = Vec::new();
    for (index, volume) in spec["volumes"].items().iter().enumerate() {
        validate_name(&volume["name"], &mut names, path.field("volumes").index(index), faults);
    }
    validate_labels(&spec["nodeSelector"], path.field("nodeSelector"), faults);
    if let Some(node) = spec["nodeName"].as_str().filter(|node| !names::is_dns_subdomain(node)) {
        faults.invalid(path.field("nodeName"), node, NAME_RULE);
    }
    if spec["activeDeadlineSeconds"].as_i64().is_some_and(|seconds| seconds < 1) {
        faults.invalid(
            path.field("activeDeadlineSeconds"),
            spec["activeDeadlineSeconds"].clone(),
            "must be at least 1",
        );
    }
    for (index, toleration) in spec["tolerations"].items().iter().enumerate() {
        validate_toleration(toleration, path.field("tolerations").index(index), faults);
    }
    for (index, spread) in spec["topologySpreadConstraints"].items().iter().enumerate() {
        let list = path.field("topologySpreadConstraints");
        if spread["maxSkew"].as_i64() < Some(1) {
            faults.invalid(list.index(index).field("maxSkew"), spread["maxSkew"].clone(), "must be greater than zero");
        }
        if spread["topologyKey"].text().is_empty() {
            faults.required(list.index(index).field("topologyKey"));
        }
    }
    validate_choices(&SCHEMA, spec, path, faults);
}

/// Every field whose type lists its values.
fn validate_choices(schema: &Schema, value: &Value, path: Path<'_>, faults: &mut Faults) {
    if !schema.choices.is_empty() && !schema.choices.contains(value) {
        faults.unsupported(path, value, &schema.choices);
    }
    for (index, item) in value.items().iter().enumerate() {
        validate_choices(schema.item(), item, path.index(index), faults);
    }
    for (name, field) in value.entries() {
        if let Some(schema) = schema.properties.get(name) {
            validate_choices(schema, field, path.field(name), faults);
        }
    }
}

fn validate_name<'a>(name: &'a Value, taken: &mut Vec<&'a Value>, owner: Path<'_>, faults: &mut Faults) {
    match name.text() {
        "" => faults.required(owner.field("name")),
        text if !names::is_dns_label(text) => faults.invalid(owner.field("name"), text, NAME_RULE),
        _ if taken.contains(&name) => faults.duplicate(owner.field("name"), name),
        _ => taken.push(name),
    }
}

fn validate_container(container: &Value, volumes: &[Value], path: Path<'_>, faults: &mut Faults) {
    if container["image"].text().is_empty() {
        faults.required(path.field("image"));
    }
    let (resources, place) = (&container["resources"], path.field("resources"));
    for list in ["limits", "requests"] {
        validate_resources(&resources[list], place.field(list), faults);
    }
    for (name, request) in resources["requests"].entries() {
        let is_extended = name.contains('/') && !name.contains("kubernetes.io/");
        match resources["limits"].get(name) {
            Some(limit) if nanos(request) > nanos(limit) || is_extended && nanos(request) != nanos(limit) => {
                faults.invalid(
                    place.field("requests"),
                    request.clone(),
                    format!("must be less than or equal to {name} limit of {}", limit.text()),
                );
            }
            None if is_extended => faults.required(place.field("limits")),
            _ => {}
        }
    }
    for (index, port) in container["ports"].items().iter().enumerate() {
        if !(1..=65535).contains(&port["containerPort"].as_i64().unwrap_or(0)) {
            let list = path.field("ports");
            faults.invalid(
                list.index(index).field("containerPort"),
                port["containerPort"].clone(),
                "must be between 1 and 65535, inclusive",
            );
        }
    }
    for (index, _) in
        container["env"].items().iter().enumerate().filter(|(_, variable)| variable["name"].text().is_empty())
    {
        faults.required(path.field("env").index(index).field("name"));
    }
    for (index, mount) in container["volumeMounts"].items().iter().enumerate() {
        if !volumes.iter().any(|volume| volume["name"] == mount["name"]) {
            faults.not_found(path.field("volumeMounts").index(index).field("name"), &mount["name"]);
        }
    }
}

fn validate_toleration(toleration: &Value, path: Path<'_>, faults: &mut Faults) {
    let (key, exists) = (toleration["key"].text(), toleration["operator"] == "Exists");
    if !key.is_empty() && !names::is_qualified_name(key) {
        faults.invalid(path.field("key"), key, KEY_RULE);
    }
    if key.is_empty() && !exists || exists && toleration["value"].is_string() {
        faults.invalid(
            path.field("operator"),
            toleration["operator"].clone(),
            "Exists takes no value, and is needed when `key` is empty",
        );
    }
    if toleration["tolerationSeconds"].is_number() && toleration["effect"] != "NoExecute" {
        faults.invalid(
            path.field("effect"),
            toleration["effect"].clone(),
            "effect must be 'NoExecute' when `tolerationSeconds` is set",
        );
    }
}
