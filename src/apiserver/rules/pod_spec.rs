//! The rules for a pod's spec, whether in a pod or in a workload's template.

use std::{
    fmt::Display,
    sync::{Arc, LazyLock},
};

use super::metadata::{KEY_RULE, NAME_RULE, validate_labels};
use crate::{
    apiserver::{
        json::{Lenient, Path, Value, json},
        schema::{self, Schema},
        status::Faults,
    },
    names,
};

pub(super) const CONTAINER_LISTS: [&str; 2] = ["initContainers", "containers"];

static POD_SPEC_SCHEMA: LazyLock<Arc<Schema>> = LazyLock::new(|| schema::builtin("core.v1.PodSpec"));

pub(super) fn default_pod_spec(spec: &mut Value) {
    for list in ["initContainers", "containers", "ephemeralContainers"] {
        for container in spec.items_mut(list) {
            let policy = default_pull_policy(container["image"].text());
            container.set_default("imagePullPolicy", policy);
        }
    }

    for volume in spec.items_mut("volumes") {
        let has_source = volume.entries().any(|(key, _)| key != "name");
        if !has_source {
            volume.set("emptyDir", json!({}));
        }
    }

    // `serviceAccount` is a deprecated alias, which always equals `serviceAccountName`.
    let account = spec.get("serviceAccountName").or(spec.get("serviceAccount")).cloned();
    spec.set("serviceAccountName", account.clone());
    spec.set("serviceAccount", account);
}

fn default_pull_policy(image: &str) -> &'static str {
    // Only the last part can hold a tag or a digest. A colon before it belongs to a registry's port.
    let last_part = image.rsplit('/').next().unwrap_or_default();
    let is_untagged = !last_part.is_empty() && !last_part.contains([':', '@']);

    let without_digest = last_part.split('@').next().unwrap_or_default();
    if is_untagged || without_digest.ends_with(":latest") { "Always" } else { "IfNotPresent" }
}

/// A quantity in billionths of its unit, or 0 if it is missing.
pub(in crate::apiserver) fn nanos(quantity: &Value) -> i128 {
    quantity.as_quantity().map_or(0, |quantity| quantity.nanos)
}

/// Refuses the negative quantities in a map of resources.
pub(super) fn validate_resources(list: &Value, path: Path<'_>, faults: &mut Faults) {
    for (name, quantity) in list.entries() {
        if quantity.text().starts_with('-') {
            faults.invalid(Path::Key(&path, name), quantity.clone(), "must be greater than or equal to 0");
        }
    }
}

pub(super) fn validate_port_number(port: &Value, path: impl Display, faults: &mut Faults) {
    if !matches!(port.as_i64(), Some(1..=65535)) {
        faults.invalid(path, port.clone(), "must be between 1 and 65535, inclusive");
    }
}

pub(super) fn validate_pod_spec(spec: &Value, path: Path<'_>, faults: &mut Faults) {
    validate_containers(spec, path, faults);

    let mut volume_names = Vec::new();
    for (index, volume) in spec["volumes"].items().iter().enumerate() {
        validate_name(&volume["name"], &mut volume_names, path.field("volumes").index(index), faults);
    }

    validate_labels(&spec["nodeSelector"], path.field("nodeSelector"), faults);
    if let Some(node) = spec["nodeName"].as_str()
        && !names::is_dns_subdomain(node)
    {
        faults.invalid(path.field("nodeName"), node, NAME_RULE);
    }

    let deadline = &spec["activeDeadlineSeconds"];
    if deadline.as_i64().is_some_and(|seconds| seconds < 1) {
        faults.invalid(path.field("activeDeadlineSeconds"), deadline.clone(), "must be at least 1");
    }

    for (index, toleration) in spec["tolerations"].items().iter().enumerate() {
        validate_toleration(toleration, path.field("tolerations").index(index), faults);
    }
    for (index, constraint) in spec["topologySpreadConstraints"].items().iter().enumerate() {
        validate_spread(constraint, path.field("topologySpreadConstraints").index(index), faults);
    }

    validate_choices(&POD_SPEC_SCHEMA, spec, path, faults);
}

/// Checks every field, at any depth, whose schema lists the allowed values.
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

/// Checks the name of a container or volume, which must differ from those in `taken`, and adds it to them.
fn validate_name<'a>(name: &'a Value, taken: &mut Vec<&'a Value>, owner: Path<'_>, faults: &mut Faults) {
    match name.text() {
        "" => faults.required(owner.field("name")),
        text if !names::is_dns_label(text) => faults.invalid(owner.field("name"), text, NAME_RULE),
        _ if taken.contains(&name) => faults.duplicate(owner.field("name"), name),
        _ => taken.push(name),
    }
}

fn validate_containers(spec: &Value, path: Path<'_>, faults: &mut Faults) {
    if spec["containers"].items().is_empty() {
        faults.required(path.field("containers"));
    }

    // Names are unique across the lists.
    let mut taken_names = Vec::new();
    for list in ["containers", "initContainers", "ephemeralContainers"] {
        let path = path.field(list);
        for (index, container) in spec[list].items().iter().enumerate() {
            validate_name(&container["name"], &mut taken_names, path.index(index), faults);
            validate_container(container, spec["volumes"].items(), path.index(index), faults);
        }
    }
}

fn validate_container(container: &Value, volumes: &[Value], path: Path<'_>, faults: &mut Faults) {
    if container["image"].text().is_empty() {
        faults.required(path.field("image"));
    }

    validate_requirements(&container["resources"], path.field("resources"), faults);

    for (index, port) in container["ports"].items().iter().enumerate() {
        validate_port_number(&port["containerPort"], path.field("ports").index(index).field("containerPort"), faults);
    }

    for (index, variable) in container["env"].items().iter().enumerate() {
        if variable["name"].text().is_empty() {
            faults.required(path.field("env").index(index).field("name"));
        }
    }

    for (index, mount) in container["volumeMounts"].items().iter().enumerate() {
        if !volumes.iter().any(|volume| volume["name"] == mount["name"]) {
            faults.not_found(path.field("volumeMounts").index(index).field("name"), &mount["name"]);
        }
    }
}

/// Checks a container's requests and limits.
fn validate_requirements(resources: &Value, path: Path<'_>, faults: &mut Faults) {
    for list in ["limits", "requests"] {
        validate_resources(&resources[list], path.field(list), faults);
    }

    for (name, request) in resources["requests"].entries() {
        // An extended resource, such as a GPU, cannot be overcommitted. Its request needs an equal limit.
        let is_extended = name.contains('/') && !name.contains("kubernetes.io/");
        let Some(limit) = resources["limits"].get(name) else {
            if is_extended {
                faults.required(path.field("limits"));
            }
            continue;
        };

        let fits = if is_extended { nanos(request) == nanos(limit) } else { nanos(request) <= nanos(limit) };
        if !fits {
            let why = format!("must be less than or equal to {name} limit of {}", limit.text());
            faults.invalid(path.field("requests"), request.clone(), why);
        }
    }
}

fn validate_toleration(toleration: &Value, path: Path<'_>, faults: &mut Faults) {
    let key = toleration["key"].text();
    if !key.is_empty() && !names::is_qualified_name(key) {
        faults.invalid(path.field("key"), key, KEY_RULE);
    }

    let operator = &toleration["operator"];
    let operator_fits = if operator == "Exists" { !toleration["value"].is_string() } else { !key.is_empty() };
    if !operator_fits {
        let why = "Exists takes no value, and is needed when `key` is empty";
        faults.invalid(path.field("operator"), operator.clone(), why);
    }

    let effect = &toleration["effect"];
    if toleration["tolerationSeconds"].is_number() && effect != "NoExecute" {
        let why = "effect must be 'NoExecute' when `tolerationSeconds` is set";
        faults.invalid(path.field("effect"), effect.clone(), why);
    }
}

fn validate_spread(constraint: &Value, path: Path<'_>, faults: &mut Faults) {
    let max_skew = &constraint["maxSkew"];
    if max_skew.as_i64().is_none_or(|skew| skew < 1) {
        faults.invalid(path.field("maxSkew"), max_skew.clone(), "must be greater than zero");
    }

    if constraint["topologyKey"].text().is_empty() {
        faults.required(path.field("topologyKey"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apiserver::rules::fixtures::assert_cases;

    fn container() -> Value {
        json!({"name": "a", "image": "x"})
    }

    #[test]
    fn only_the_latest_image_is_always_pulled() {
        for image in ["web", "web:latest", "registry:5000/web"] {
            assert_eq!(default_pull_policy(image), "Always", "{image}");
        }
        for image in ["", "web:1", "web@sha256:00"] {
            assert_eq!(default_pull_policy(image), "IfNotPresent", "{image}");
        }
    }

    #[test]
    fn a_volume_without_a_source_is_an_empty_dir() {
        let mut spec = json!({"volumes": [{"name": "a"}, {"name": "b", "secret": {}}]});
        default_pod_spec(&mut spec);
        assert_eq!(spec["volumes"], json!([{"name": "a", "emptyDir": {}}, {"name": "b", "secret": {}}]));
    }

    #[test]
    fn the_service_account_has_both_of_its_names() {
        for given in [json!({"serviceAccount": "a"}), json!({"serviceAccount": "b", "serviceAccountName": "a"})] {
            let mut spec = given.clone();
            default_pod_spec(&mut spec);
            assert_eq!(spec, json!({"serviceAccount": "a", "serviceAccountName": "a"}), "{given}");
        }
    }

    #[test]
    fn each_broken_rule_of_a_spec_names_its_field() {
        let cases = json!([
            {"patch": {"tolerations": [{"operator": "Exists"}]}},
            {"patch": {"containers": null}, "fault": "containers"},
            {"patch": {"initContainers": [container()]}, "fault": "initContainers[0].name"},
            {"patch": {"volumes": [{"name": "A"}]}, "fault": "volumes[0].name"},
            {"patch": {"nodeSelector": {"a": "b c"}}, "fault": "nodeSelector"},
            {"patch": {"nodeName": "Node"}, "fault": "nodeName"},
            {"patch": {"activeDeadlineSeconds": 0}, "fault": "activeDeadlineSeconds"},
            {"patch": {"restartPolicy": "Sometimes"}, "fault": "restartPolicy"},
            {"patch": {"tolerations": [{"key": "a b"}]}, "fault": "tolerations[0].key"},
            {"patch": {"tolerations": [{}]}, "fault": "tolerations[0].operator"},
            {"patch": {"tolerations": [{"operator": "Exists", "value": "v"}]}, "fault": "tolerations[0].operator"},
            {"patch": {"tolerations": [{"key": "k", "tolerationSeconds": 1}]}, "fault": "tolerations[0].effect"},
            {
                "patch": {"topologySpreadConstraints": [{"topologyKey": "zone"}]},
                "fault": "topologySpreadConstraints[0].maxSkew",
            },
        ]);
        let valid = json!({"containers": [container()]});
        assert_cases(&valid, cases, |spec, faults| validate_pod_spec(spec, Path::Root(""), faults));
    }

    #[test]
    fn each_broken_rule_of_a_container_names_its_field() {
        let cases = json!([
            {"patch": {"ports": [{"containerPort": 65535}], "volumeMounts": [{"name": "data"}]}},
            {"patch": {"image": null}, "fault": "image"},
            {"patch": {"ports": [{"containerPort": 65536}]}, "fault": "ports[0].containerPort"},
            {"patch": {"env": [{"value": "v"}]}, "fault": "env[0].name"},
            {"patch": {"volumeMounts": [{"name": "other"}]}, "fault": "volumeMounts[0].name"},
        ]);
        let volumes = [json!({"name": "data"})];
        assert_cases(&container(), cases, |new, faults| validate_container(new, &volumes, Path::Root(""), faults));
    }

    #[test]
    fn a_request_must_fit_its_limit() {
        let cases = json!([
            {"patch": {"requests": {"cpu": "500m", "memory": "1Gi", "example.com/gpu": "2"}}},
            {"patch": {"requests": {"cpu": "1001m"}}, "fault": "requests"},
            {"patch": {"requests": {"cpu": "-1"}}, "fault": "requests[cpu]"},
            {"patch": {"requests": {"example.com/gpu": "1"}}, "fault": "requests"},
            {"patch": {"requests": {"example.com/other": "1"}}, "fault": "limits"},
        ]);
        let valid = json!({"limits": {"cpu": "1", "example.com/gpu": "2"}});
        assert_cases(&valid, cases, |resources, faults| validate_requirements(resources, Path::Root(""), faults));
    }
}
