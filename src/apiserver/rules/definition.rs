//! The rules of CustomResourceDefinitions themselves.

use super::{
    PLAIN, Rules,
    webhooks::{NOT_ON_LOOPBACK, validate_client_config, validate_review_versions},
};
use crate::{
    apiserver::{
        callout, custom,
        json::{Lenient, Path, Value, json, push, timestamp},
        registry::{Registry, ResourceType},
        status::{Faults, Outcome},
    },
    names,
};

/// The finalizer that holds a deleted definition until its objects are gone.
pub(in crate::apiserver) const CLEANUP_FINALIZER: &str = "customresourcecleanup.apiextensions.k8s.io";

/// A group in one of these domains needs an annotation that says who approved it.
const PROTECTED_DOMAINS: [&str; 2] = [".k8s.io", ".kubernetes.io"];
const MAX_SCALE_PATH_BYTES: usize = 256;

pub(in crate::apiserver) const DEFINITION: Rules = Rules {
    default: default_names,
    on_create: establish,
    on_update: |definition, _, _| {
        note_versions_and_names(definition);
        Ok(())
    },
    validate,
    limitations,
    generation_fields: &["spec"],
    needs_version_on_put: true,
    returns_deleted: true,
    ..PLAIN
};

fn limitations(definition: &Value) -> Vec<String> {
    let name = definition["metadata"]["name"].text();
    let spec = &definition["spec"];

    let mut skipped = Vec::new();
    if let Some(webhook) = spec["conversion"].get("webhook")
        && !callout::is_on_loopback(&webhook["clientConfig"])
    {
        skipped.push(format!("the conversion webhook, {NOT_ON_LOOPBACK}"));
    }
    for version in spec["versions"].items() {
        skipped.extend(custom::skipped_checks(&version["schema"]["openAPIV3Schema"]));
    }

    skipped.iter().map(|what| format!("for {name}, the embedded cluster skips {what}")).collect()
}

pub(in crate::apiserver) fn is_established(definition: &Value) -> bool {
    let conditions = definition["status"]["conditions"].items();
    conditions.iter().any(|condition| condition["type"] == "Established" && condition["status"] == "True")
}

fn default_names(definition: &mut Value) {
    let names = definition.child("spec").child("names");
    let kind = names["kind"].text().to_owned();
    names.set_default("singular", kind.to_lowercase());
    names.set_default("listKind", format!("{kind}List"));
}

/// Establishes a new definition at once, unless its group already has its kind or its plural.
fn establish(definition: &mut Value, registry: &Registry) -> Outcome<()> {
    let is_taken = registry.all().iter().any(|resource| shares_a_name(&definition["spec"], resource));
    let conditions = if is_taken {
        [condition("NamesAccepted", "False", "KindConflict"), condition("Established", "False", "NotAccepted")]
    } else {
        [condition("NamesAccepted", "True", "NoConflicts"), condition("Established", "True", "InitialNamesAccepted")]
    };

    definition.child("status").set("conditions", Vec::from(conditions));
    note_versions_and_names(definition);
    Ok(())
}

fn shares_a_name(spec: &Value, resource: &ResourceType) -> bool {
    let names = &spec["names"];
    spec["group"] == *resource.group && (names["kind"] == *resource.kind || names["plural"] == *resource.plural)
}

fn condition(name: &str, status: &str, reason: &str) -> Value {
    json!({"type": name, "status": status, "reason": reason, "lastTransitionTime": timestamp()})
}

/// Brings `status.acceptedNames` and `status.storedVersions` up to date with the spec.
fn note_versions_and_names(definition: &mut Value) {
    let spec = definition["spec"].clone();
    let status = definition.child("status");
    status.set("acceptedNames", spec["names"].clone());

    for version in spec["versions"].items() {
        let is_noted = status["storedVersions"].items().contains(&version["name"]);
        if version["storage"] == true && !is_noted {
            push(&mut status["storedVersions"], version["name"].clone());
        }
    }
}

fn validate(definition: &Value, old: Option<&Value>, faults: &mut Faults) {
    let spec = &definition["spec"];
    validate_group(definition, faults);
    validate_names(&spec["names"], faults);

    let scopes = ["Cluster", "Namespaced"].map(Value::from);
    if !scopes.contains(&spec["scope"]) {
        faults.unsupported("spec.scope", &spec["scope"], &scopes);
    }

    validate_versions(spec["versions"].items(), faults);
    validate_conversion(&spec["conversion"], faults);

    let Some(old) = old else { return };
    for field in ["group", "scope", "names.plural", "names.kind"] {
        faults.immutable(format_args!("spec.{field}"), spec.at(field), old["spec"].at(field));
    }
}

/// The paths are those that kube-apiserver names, where its older API kept these fields.
fn validate_conversion(conversion: &Value, faults: &mut Faults) {
    let client_path = Path::Root("spec.conversion.webhookClientConfig");
    let webhook = &conversion["webhook"];

    match conversion["strategy"].text() {
        "Webhook" => {
            let versions_path = Path::Root("spec.conversion.conversionReviewVersions");
            validate_client_config(&webhook["clientConfig"], client_path, faults);
            validate_review_versions(&webhook["conversionReviewVersions"], versions_path, faults);
        }
        "None" if webhook["clientConfig"].is_null() => {}
        "None" => faults.forbidden(client_path, "should not be set when strategy is not set to Webhook"),
        _ => {
            faults.unsupported("spec.conversion.strategy", &conversion["strategy"], &["None".into(), "Webhook".into()])
        }
    }
}

fn validate_group(definition: &Value, faults: &mut Faults) {
    let metadata = &definition["metadata"];
    let group = definition["spec"]["group"].text();
    let plural = definition["spec"]["names"]["plural"].text();

    if metadata["name"] != format!("{plural}.{group}") {
        faults.invalid("metadata.name", metadata["name"].clone(), "must be spec.names.plural+\".\"+spec.group");
    }
    if !names::is_dns_subdomain(group) || !group.contains('.') {
        faults.invalid("spec.group", group, "should be a domain with at least one dot");
    }

    let dotted_group = format!(".{group}");
    let is_protected = PROTECTED_DOMAINS.iter().any(|domain| dotted_group.ends_with(domain));
    if is_protected && metadata["annotations"]["api-approved.kubernetes.io"].is_null() {
        faults.required("metadata.annotations[api-approved.kubernetes.io]");
    }
}

fn validate_names(given: &Value, faults: &mut Faults) {
    for field in ["plural", "singular", "kind", "listKind"] {
        let name = given[field].text();
        let may_have_capitals = matches!(field, "kind" | "listKind");
        let label = if may_have_capitals { name.to_lowercase() } else { name.to_owned() };

        if !names::is_dns_label(&label) {
            faults.invalid(format_args!("spec.names.{field}"), name, "must be a DNS label");
        }
    }
}

fn validate_versions(versions: &[Value], faults: &mut Faults) {
    let storage_versions = versions.iter().filter(|version| version["storage"] == true).count();
    if storage_versions != 1 {
        faults.invalid("spec.versions", "", "must have exactly one version marked as storage version");
    }

    for (index, version) in versions.iter().enumerate() {
        let name = &version["name"];
        let is_repeated = versions[..index].iter().any(|earlier| earlier["name"] == *name);
        if is_repeated || !names::is_dns_label(name.text()) {
            faults.invalid(format_args!("spec.versions[{index}].name"), name.clone(), "must be a unique DNS label");
        }

        if let Some(schema) = version["schema"].get("openAPIV3Schema") {
            let path = path_in_messages(versions, index, "schema", "validation") + ".openAPIV3Schema";
            validate_structure(schema, Path::Root(&path), faults);
            custom::vet_rules(schema, Path::Root(&path), faults);
        } else {
            faults.required(format_args!("spec.versions[{index}].schema.openAPIV3Schema"));
        }

        if let Some(scale) = version["subresources"].get("scale") {
            let path = path_in_messages(versions, index, "subresources", "subresources");
            validate_scale(scale, &path, faults);
        }
    }
}

/// The path by which kube-apiserver names a version's `field`. If all versions agree on it, that is `spec.{shared}`,
/// where the older API kept it.
fn path_in_messages(versions: &[Value], index: usize, field: &str, shared: &str) -> String {
    let is_shared = versions.iter().all(|other| other[field] == versions[index][field]);
    if is_shared { format!("spec.{shared}") } else { format!("spec.versions[{index}].{field}") }
}

fn validate_scale(scale: &Value, subresources_path: &str, faults: &mut Faults) {
    for (field, root) in [("specReplicasPath", ".spec."), ("statusReplicasPath", ".status.")] {
        let path = scale[field].text();
        if !path.starts_with(root) || path.len() > MAX_SCALE_PATH_BYTES {
            let why = format!("should be a json path under {root}");
            faults.invalid(format_args!("{subresources_path}.scale.{field}"), scale[field].clone(), why);
        }
    }
}

/// Every field must say its type, or pruning could not tell what to keep.
fn validate_structure(schema: &Value, path: Path<'_>, faults: &mut Faults) {
    let needs_no_type =
        schema["x-kubernetes-preserve-unknown-fields"] == true || schema["x-kubernetes-int-or-string"] == true;
    if schema["type"].text().is_empty() && !needs_no_type {
        faults.required(path.field("type"));
    }
    if schema["type"] == "array" && !schema["items"].is_object() {
        faults.required(path.field("items"));
    }
    if schema.get("$ref").is_some() {
        faults.forbidden(path.field("$ref"), "$ref is not supported");
    }

    for (name, field) in schema["properties"].entries() {
        validate_structure(field, Path::Key(&path.field("properties"), name), faults);
    }
    for keyword in ["items", "additionalProperties"] {
        if schema[keyword].is_object() {
            validate_structure(&schema[keyword], path.field(keyword), faults);
        }
    }
}
