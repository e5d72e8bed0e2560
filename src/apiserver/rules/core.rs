//! The rules of nodes, namespaces and other small kinds.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{PLAIN, Rules, inert::pod_security_limitations, metadata::KEY_RULE, pod_spec::validate_resources};
use crate::{
    apiserver::{
        json::{Lenient, Path, Value, json, push},
        registry::Registry,
        status::{Faults, Outcome},
    },
    names::{self, NOT_READY_TAINT},
};

/// The most that a ConfigMap or a Secret may hold.
const MAX_DATA_BYTES: usize = 1 << 20;
/// Higher priorities are reserved for the classes whose names start with `system-`.
const MAX_USER_PRIORITY: i64 = 1_000_000_000;

pub(in crate::apiserver) const SERVICE_ACCOUNT: Rules =
    Rules { subresources: &["token"], returns_deleted: true, ..PLAIN };

pub(in crate::apiserver) const LEASE: Rules =
    Rules { is_created_by_put: true, needs_version_on_put: true, validate: validate_lease, ..PLAIN };

fn validate_lease(lease: &Value, _: Option<&Value>, faults: &mut Faults) {
    let seconds = &lease["spec"]["leaseDurationSeconds"];
    if seconds.as_i64().is_some_and(|seconds| seconds <= 0) {
        faults.invalid("spec.leaseDurationSeconds", seconds.clone(), "must be greater than 0");
    }
}

pub(in crate::apiserver) const PRIORITY_CLASS: Rules =
    Rules { fields: &["globalDefault"], generation_fields: &["value"], validate: validate_priority_class, ..PLAIN };

fn validate_priority_class(class: &Value, old: Option<&Value>, faults: &mut Faults) {
    let is_system_class = class["metadata"]["name"].text().starts_with("system-");
    let is_reserved = class["value"].as_i64().is_some_and(|value| value > MAX_USER_PRIORITY);
    if is_reserved && !is_system_class {
        faults.forbidden(
            "value",
            format_args!("maximum allowed value of a user defined priority is {MAX_USER_PRIORITY}"),
        );
    }

    if old.is_some_and(|old| old["value"] != class["value"]) {
        faults.forbidden("value", "may not be changed in an update");
    }
}

pub(in crate::apiserver) const CONFIG_MAP: Rules = Rules { validate: validate_data, ..PLAIN };

pub(in crate::apiserver) const SECRET: Rules =
    Rules { fields: &["type"], default: encode_string_data, validate: validate_secret, ..PLAIN };

/// `stringData` is never stored: its entries go into `data`, as base64.
fn encode_string_data(secret: &mut Value) {
    let string_data = secret.remove("stringData");
    for (key, value) in string_data.entries() {
        secret.child("data").set(key, BASE64_STANDARD.encode(value.text()));
    }
}

fn validate_secret(secret: &Value, old: Option<&Value>, faults: &mut Faults) {
    validate_data(secret, old, faults);
    if let Some(old) = old {
        faults.immutable("type", &secret["type"], &old["type"]);
    }
}

/// Checks the entries of a ConfigMap or a Secret.
fn validate_data(object: &Value, old: Option<&Value>, faults: &mut Faults) {
    let is_secret = object["kind"] == "Secret";

    let mut bytes = 0;
    for field in ["data", "binaryData"] {
        let is_base64 = is_secret || field == "binaryData";
        for (key, value) in object[field].entries() {
            if !is_data_key(key) {
                let why = "must consist of alphanumeric characters, '-', '_' or '.'";
                faults.invalid(format_args!("{field}[{key}]"), key.as_str(), why);
            }
            bytes += if is_base64 { value.text().len() / 4 * 3 } else { value.text().len() };
        }
    }

    if bytes > MAX_DATA_BYTES {
        let field = if is_secret { "data" } else { "[]" };
        faults.invalid(field, "", format!("may not be more than {MAX_DATA_BYTES} bytes"));
    }

    let Some(old) = old else { return };
    for field in ["immutable", "data", "binaryData"] {
        if old["immutable"] == true && object[field] != old[field] {
            faults.forbidden(field, "field is immutable when `immutable` is set");
        }
    }
}

/// A key must be able to name a file in a volume.
fn is_data_key(key: &str) -> bool {
    let has_valid_bytes = key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    has_valid_bytes && (1..=253).contains(&key.len()) && key != "." && !key.starts_with("..")
}

pub(in crate::apiserver) const NAMESPACE: Rules = Rules {
    is_valid_name: names::is_dns_label,
    fields: &["status.phase"],
    subresources: &["finalize"],
    default: label_with_name,
    on_create: prepare_namespace,
    on_update: keep_finalizers,
    limitations: pod_security_limitations,
    ..PLAIN
};

/// The spec holds only the finalizers, which change through their own subresource.
fn keep_finalizers(namespace: &mut Value, old: &Value, _: &Registry) -> Outcome<()> {
    namespace.set("spec", old["spec"].clone());
    Ok(())
}

fn label_with_name(namespace: &mut Value) {
    let metadata = namespace.child("metadata");
    if let Some(name) = metadata.get("name").cloned() {
        metadata.child("labels").set("kubernetes.io/metadata.name", name);
    }
}

fn prepare_namespace(namespace: &mut Value, _: &Registry) -> Outcome<()> {
    // A generated name was not known yet when the defaults were set.
    label_with_name(namespace);

    let finalizer = json!("kubernetes");
    if !namespace["spec"]["finalizers"].items().contains(&finalizer) {
        push(&mut namespace.child("spec")["finalizers"], finalizer);
    }
    Ok(())
}

pub(in crate::apiserver) const NODE: Rules = Rules {
    fields: &["spec.unschedulable"],
    keeps_status_on_create: true,
    default: default_node,
    admit: taint_as_not_ready,
    validate: validate_node,
    ..PLAIN
};

fn default_node(node: &mut Value) {
    let status = node.child("status");
    status.set_default("allocatable", status["capacity"].clone());

    // `podCIDR` is the first of `podCIDRs`. Where they disagree, `podCIDR` wins, since older clients set only that.
    let spec = node.child("spec");
    let ranges = match spec.get("podCIDR") {
        Some(single) if spec["podCIDRs"][0] != *single => vec![single.clone()],
        _ => spec["podCIDRs"].items().to_vec(),
    };
    spec.set("podCIDR", ranges.first().cloned());
    if ranges.is_empty() {
        spec.remove("podCIDRs");
    } else {
        spec.set("podCIDRs", ranges);
    }
}

/// Does what the TaintNodesByCondition admission plugin does.
fn taint_as_not_ready(node: &mut Value, old: Option<&Value>, _: &Registry) -> Outcome<()> {
    let is_not_ready = |taint: &Value| taint["key"] == NOT_READY_TAINT && taint["effect"] == "NoSchedule";
    if old.is_none() && !node["spec"]["taints"].items().iter().any(is_not_ready) {
        push(&mut node.child("spec")["taints"], json!({"key": NOT_READY_TAINT, "effect": "NoSchedule"}));
    }
    Ok(())
}

fn validate_node(node: &Value, old: Option<&Value>, faults: &mut Faults) {
    let spec = &node["spec"];
    for (index, range) in spec["podCIDRs"].items().iter().enumerate() {
        if range.text().parse::<ipnet::IpNet>().is_err() {
            faults.invalid(format_args!("spec.podCIDRs[{index}]"), range.clone(), "must be a valid CIDR value");
        }
    }

    validate_taints(spec["taints"].items(), faults);
    for list in ["status.capacity", "status.allocatable"] {
        validate_resources(node.at(list), Path::Root(list), faults);
    }

    let Some(old) = old else { return };
    for field in ["podCIDRs", "providerID"] {
        if old["spec"].get(field).is_some_and(|before| *before != spec[field]) {
            faults.forbidden(format_args!("spec.{field}"), "node updates may not change it except from \"\" to valid");
        }
    }
}

fn validate_taints(taints: &[Value], faults: &mut Faults) {
    for (index, taint) in taints.iter().enumerate() {
        // kube-apiserver names this path too, though taints are in the spec.
        let path = format!("metadata.taints[{index}]");
        if !names::is_qualified_name(taint["key"].text()) {
            faults.invalid(format_args!("{path}.key"), taint["key"].clone(), KEY_RULE);
        }

        let effects = ["NoSchedule", "PreferNoSchedule", "NoExecute"].map(Value::from);
        if !effects.contains(&taint["effect"]) {
            faults.unsupported(format_args!("{path}.effect"), &taint["effect"], &effects);
        }

        let is_same = |other: &Value| other["key"] == taint["key"] && other["effect"] == taint["effect"];
        if taints[..index].iter().any(is_same) {
            faults.duplicate(path, taint);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apiserver::rules::fixtures::{assert_creates, assert_updates, created, defaulted};

    #[test]
    fn a_lease_needs_a_positive_duration() {
        let cases = json!([
            {"patch": {"spec": {"leaseDurationSeconds": 1}}},
            {"patch": {"spec": {"leaseDurationSeconds": 0}}, "fault": "spec.leaseDurationSeconds"},
        ]);
        assert_creates(&LEASE, &json!({}), cases);
    }

    #[test]
    fn only_system_classes_have_the_highest_priorities() {
        let cases = json!([
            {"patch": {"value": MAX_USER_PRIORITY}},
            {"patch": {"value": MAX_USER_PRIORITY + 1, "metadata": {"name": "system-x"}}},
            {"patch": {"value": MAX_USER_PRIORITY + 1}, "fault": "value"},
        ]);
        assert_creates(&PRIORITY_CLASS, &json!({}), cases);
    }

    #[test]
    fn a_priority_class_keeps_its_value() {
        assert_updates(&PRIORITY_CLASS, &json!({"value": 1}), json!([{"patch": {"value": 2}, "fault": "value"}]));
    }

    #[test]
    fn a_data_key_must_be_a_file_name() {
        let cases = json!([
            {"patch": {"data": {".a-B_1": ""}}},
            {"patch": {"data": {"a/b": ""}}, "fault": "data[a/b]"},
            {"patch": {"binaryData": {"..a": ""}}, "fault": "binaryData[..a]"},
        ]);
        assert_creates(&CONFIG_MAP, &json!({}), cases);
    }

    #[test]
    fn the_size_limit_counts_decoded_bytes() {
        let text = "A".repeat(MAX_DATA_BYTES + 4);
        let cases = json!([{"patch": {"binaryData": {"a": text}}}, {"patch": {"data": {"a": text}}, "fault": "[]"}]);
        assert_creates(&CONFIG_MAP, &json!({}), cases);
    }

    #[test]
    fn an_immutable_config_map_keeps_its_data() {
        let cases = json!([
            {"patch": {"metadata": {"labels": {"a": "b"}}}},
            {"patch": {"data": {"a": "b"}}, "fault": "data"},
            {"patch": {"immutable": false}, "fault": "immutable"},
        ]);
        assert_updates(&CONFIG_MAP, &json!({"immutable": true}), cases);
    }

    #[test]
    fn string_data_overrides_data() {
        let secret = defaulted(&SECRET, json!({"data": {"a": "", "b": ""}, "stringData": {"a": "abc"}}));
        assert_eq!(secret, json!({"data": {"a": "YWJj", "b": ""}}));
    }

    #[test]
    fn a_secret_keeps_its_type() {
        assert_updates(&SECRET, &json!({"type": "Opaque"}), json!([{"patch": {"type": "other"}, "fault": "type"}]));
    }

    #[test]
    fn a_new_namespace_gets_its_label_and_finalizer() {
        let namespace = created(&NAMESPACE, json!({"metadata": {"name": "a"}}));
        assert_eq!(namespace["metadata"]["labels"], json!({"kubernetes.io/metadata.name": "a"}));
        assert_eq!(namespace["spec"]["finalizers"], json!(["kubernetes"]));
    }

    #[test]
    fn allocatable_defaults_to_capacity() {
        let node = defaulted(&NODE, json!({"status": {"capacity": {"cpu": "1"}}}));
        assert_eq!(node["status"]["allocatable"], json!({"cpu": "1"}));
    }

    #[test]
    fn a_nodes_single_range_is_the_first_of_its_ranges() {
        let cases = [
            (json!({}), json!({})),
            (json!({"podCIDRs": ["a", "b"]}), json!({"podCIDR": "a", "podCIDRs": ["a", "b"]})),
            (json!({"podCIDR": "c", "podCIDRs": ["a", "b"]}), json!({"podCIDR": "c", "podCIDRs": ["c"]})),
        ];
        for (given, expected) in cases {
            assert_eq!(defaulted(&NODE, json!({"spec": given}))["spec"], expected, "{given}");
        }
    }

    #[test]
    fn a_new_node_has_the_not_ready_taint_once() {
        let node = created(&NODE, created(&NODE, json!({})));
        assert_eq!(node["spec"]["taints"], json!([{"key": NOT_READY_TAINT, "effect": "NoSchedule"}]));
    }

    #[test]
    fn each_broken_rule_of_a_node_names_its_field() {
        let taint = json!({"key": "k", "effect": "NoExecute"});
        let cases = json!([
            {"patch": {"spec": {"podCIDRs": ["10.0.0.0/24"], "taints": [taint]}}},
            {"patch": {"spec": {"podCIDRs": ["10.0.0.0"]}}, "fault": "spec.podCIDRs[0]"},
            {"patch": {"spec": {"taints": [{"effect": "NoExecute"}]}}, "fault": "metadata.taints[0].key"},
            {"patch": {"spec": {"taints": [{"key": "k"}]}}, "fault": "metadata.taints[0].effect"},
            {"patch": {"spec": {"taints": [taint, taint]}}, "fault": "metadata.taints[1]"},
            {"patch": {"status": {"capacity": {"cpu": "-1"}}}, "fault": "status.capacity[cpu]"},
        ]);
        assert_creates(&NODE, &json!({}), cases);
    }

    #[test]
    fn a_nodes_ranges_and_provider_are_set_only_once() {
        let cases = json!([
            {"patch": {"spec": {"podCIDRs": ["10.0.0.0/24"]}}},
            {"patch": {"spec": {"providerID": "other"}}, "fault": "spec.providerID"},
        ]);
        assert_updates(&NODE, &json!({"spec": {"providerID": "first"}}), cases);
    }
}
