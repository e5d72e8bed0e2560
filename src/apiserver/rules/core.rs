//! The rules of nodes, namespaces and other small kinds.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{PLAIN, Rules, metadata::KEY_RULE, pod_spec::validate_resources};
use crate::{
    apiserver::{
        json::{Lenient, Path, push},
        status::Faults,
    },
    names::{self, NOT_READY_TAINT},
};

const MAX_DATA_BYTES: usize = 1 << 20;

pub(in crate::apiserver) const SERVICE_ACCOUNT: Rules = Rules { returns_deleted: true, ..PLAIN };

pub(in crate::apiserver) const LEASE: Rules = Rules {
    is_created_by_put: true,
    needs_version_on_put: true,
    validate: |lease, _, faults| {
        let seconds = &lease["spec"]["leaseDurationSeconds"];
        if seconds.as_i64().is_some_and(|seconds| seconds <= 0) {
            faults.invalid("spec.leaseDurationSeconds", seconds.clone(), "must be greater than 0");
        }
    },
    ..PLAIN
};

pub(in crate::apiserver) const CONFIG_MAP: Rules = Rules { validate: validate_data, ..PLAIN };

pub(in crate::apiserver) const SECRET: Rules = Rules {
    fields: &["type"],
    default: |secret| {
        for (key, text) in secret.remove("stringData").entries() {
            secret.child("data").set(key, BASE64_STANDARD.encode(text.text()));
        }
    },
    validate: |secret, old, faults| {
        validate_data(secret, old, faults);
        old.into_iter().for_each(|old| faults.immutable("type", &secret["type"], &old["type"]));
    },
    ..PLAIN
};

pub(in crate::apiserver) const PRIORITY_CLASS: Rules = Rules {
    fields: &["globalDefault"],
    generation_fields: &["value"],
    validate: |class, old, faults| {
        if class["value"].as_i64() > Some(1_000_000_000) && !class["metadata"]["name"].text().starts_with("system-") {
            faults.forbidden("value", "maximum allowed value of a user defined priority is 1000000000");
        }
        if old.is_some_and(|old| old["value"] != class["value"]) {
            faults.forbidden("value", "may not be changed in an update");
        }
    },
    ..PLAIN
};

fn validate_data(object: &Value, old: Option<&Value>, faults: &mut Faults) {
    let mut bytes = 0;
    for field in ["data", "binaryData"] {
        let is_base64 = field == "binaryData" || object["kind"] == "Secret";
        for (key, value) in object[field].entries() {
            let is_valid = key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
            if !is_valid || !(1..=253).contains(&key.len()) || key == "." || key.starts_with("..") {
                faults.invalid(
                    format_args!("{field}[{key}]"),
                    key.as_str(),
                    "must consist of alphanumeric characters, '-', '_' or '.'",
                );
            }
            bytes += if is_base64 { value.text().len() / 4 * 3 } else { value.text().len() };
        }
    }
    if bytes > MAX_DATA_BYTES {
        faults.invalid(
            if object["kind"] == "Secret" { "data" } else { "[]" },
            "",
            format!("may not be more than {MAX_DATA_BYTES} bytes"),
        );
    }
    let Some(old) = old.filter(|old| old["immutable"] == true) else { return };
    for field in ["immutable", "data", "binaryData"].into_iter().filter(|field| object[field] != old[field]) {
        faults.forbidden(field, "field is immutable when `immutable` is set");
    }
}

pub(in crate::apiserver) const NAMESPACE: Rules = Rules {
    is_valid_name: names::is_dns_label,
    fields: &["status.phase"],
    subresources: &["finalize"],
    default: label_with_name,
    on_create: |namespace, _| {
        label_with_name(namespace);
        if !namespace["spec"]["finalizers"].items().contains(&json!("kubernetes")) {
            push(&mut namespace.child("spec")["finalizers"], json!("kubernetes"));
        }
        Ok(())
    },
    on_update: |namespace, old| namespace.set("spec", old["spec"].clone()),
    ..PLAIN
};

fn label_with_name(namespace: &mut Value) {
    let metadata = namespace.child("metadata");
    if let Some(name) = metadata.get("name").cloned() {
        metadata.child("labels").set("kubernetes.io/metadata.name", name);
    }
}

pub(in crate::apiserver) const NODE: Rules = Rules {
    fields: &["spec.unschedulable"],
    keeps_status_on_create: true,
    default: |node| {
        let (status, spec) = (node["status"]["capacity"].clone(), &node["spec"]);
        let ranges = match (spec.get("podCIDR"), spec["podCIDRs"].items()) {
            (Some(single), several) if several.first() != Some(single) => vec![single.clone()],
            (_, several) => several.to_vec(),
        };
        node.child("status").set_default("allocatable", status);
        node.child("spec").set("podCIDR", ranges.first().cloned());
        node.child("spec").set("podCIDRs", Some(ranges).filter(|ranges| !ranges.is_empty()));
    },
    on_create: |node, _| {
        let is_it = |taint: &Value| taint["key"] == NOT_READY_TAINT && taint["effect"] == "NoSchedule";
        if !node["spec"]["taints"].items().iter().any(is_it) {
            push(&mut node.child("spec")["taints"], json!({"key": NOT_READY_TAINT, "effect": "NoSchedule"}));
        }
        Ok(())
    },
    validate: validate_node,
    ..PLAIN
};

fn validate_node(node: &Value, old: Option<&Value>, faults: &mut Faults) {
    let spec = &node["spec"];
    for (index, range) in spec["podCIDRs"].items().iter().enumerate() {
        if range.text().parse::<ipnet::IpNet>().is_err() {
            faults.invalid(format_args!("spec.podCIDRs[{index}]"), range.clone(), "must be a valid CIDR value");
        }
    }
    let taints = spec["taints"].items();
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
        if taints[..index].iter().any(|other| other["key"] == taint["key"] && other["effect"] == taint["effect"]) {
            faults.duplicate(path, taint);
        }
    }
    for list in ["status.capacity", "status.allocatable"] {
        validate_resources(node.at(list), Path::Root(list), faults);
    }
    for field in ["podCIDRs", "providerID"] {
        if old.and_then(|old| old["spec"].get(field)).is_some_and(|before| *before != spec[field]) {
            faults.forbidden(format_args!("spec.{field}"), "node updates may not change it except from \"\" to valid");
        }
    }
}
