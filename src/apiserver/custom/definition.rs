//! The rules of CustomResourceDefinitions themselves.

use serde_json::{Value, json};

use crate::{
    apiserver::{
        json::{Lenient, Path, push, timestamp},
        registry::Registry,
        rules::{PLAIN, Rules},
        status::{Faults, Outcome},
    },
    names,
};

pub(in crate::apiserver) const CLEANUP_FINALIZER: &str = "customresourcecleanup.apiextensions.k8s.io";

pub(in crate::apiserver) const DEFINITION: Rules = Rules {
    default: |definition| {
        let names = definition.child("spec").child("names");
        let kind = names["kind"].text().to_owned();
        names.set_default("singular", kind.to_lowercase());
        names.set_default("listKind", format!("{kind}List"));
    },
    on_create: establish,
    on_update: |definition, _| note_versions_and_names(definition),
    validate,
    generation_fields: &["spec"],
    needs_version_on_put: true,
    returns_deleted: true,
    ..PLAIN
};

/// For a definition that asks for something which this server does not do.
pub(in crate::apiserver) fn warning(object: &Value) -> Option<String> {
    let asks = || {
        object["spec"]["conversion"]["strategy"] == "Webhook"
            || object["spec"].to_string().contains("\"x-kubernetes-validations\"")
    };
    (object["kind"] == "CustomResourceDefinition" && asks())
        .then(|| "the embedded cluster runs neither CEL rules nor conversion webhooks".to_owned())
}

pub(super) fn is_established(definition: &Value) -> bool {
    definition["status"]["conditions"].items().iter().any(|it| it["type"] == "Established" && it["status"] == "True")
}

fn establish(definition: &mut Value, registry: &Registry) -> Outcome<()> {
    let spec = &definition["spec"];
    let is_taken = registry.all().iter().any(|it| {
        spec["group"] == *it.group && (spec["names"]["kind"] == *it.kind || spec["names"]["plural"] == *it.plural)
    });
    let reasons = if is_taken {
        [("False", "KindConflict"), ("False", "NotAccepted")]
    } else {
        [("True", "NoConflicts"), ("True", "InitialNamesAccepted")]
    };
    let conditions = ["NamesAccepted", "Established"].into_iter().zip(reasons);
    let conditions = conditions.map(|(name, (status, reason))| {
        json!({
            "type": name, "status": status, "reason": reason, "lastTransitionTime": timestamp(),
        })
    });
    definition.child("status").set("conditions", Value::from_iter(conditions));
    note_versions_and_names(definition);
    Ok(())
}

fn note_versions_and_names(definition: &mut Value) {
    let spec = definition["spec"].clone();
    let status = definition.child("status");
    status.set("acceptedNames", spec["names"].clone());
    for version in spec["versions"].items().iter().filter(|version| version["storage"] == true) {
        if !status["storedVersions"].items().contains(&version["name"]) {
            push(&mut status["storedVersions"], version["name"].clone());
        }
    }
}

fn validate(definition: &Value, old: Option<&Value>, faults: &mut Faults) {
    let (spec, name) = (&definition["spec"], &definition["metadata"]["name"]);
    let group = spec["group"].text();
    if *name != format!("{}.{group}", spec["names"]["plural"].text()) {
        faults.invalid("metadata.name", name.clone(), "must be spec.names.plural+\".\"+spec.group");
    }
    if !names::is_dns_subdomain(group) || !group.contains('.') {
        faults.invalid("spec.group", group, "should be a domain with at least one dot");
    }
    let is_protected =
        ["k8s.io", "kubernetes.io"].iter().any(|domain| format!(".{group}").ends_with(&format!(".{domain}")));
    if is_protected && definition["metadata"]["annotations"]["api-approved.kubernetes.io"].is_null() {
        faults.required("metadata.annotations[api-approved.kubernetes.io]");
    }
    for field in ["plural", "singular", "kind", "listKind"] {
        let value = spec["names"][field].text();
        if !names::is_dns_label(&if field.ends_with("ind") { value.to_lowercase() } else { value.to_owned() }) {
            faults.invalid(format_args!("spec.names.{field}"), value, "must be a DNS label");
        }
    }
    let scopes = ["Cluster", "Namespaced"].map(Value::from);
    if !scopes.contains(&spec["scope"]) {
        faults.unsupported("spec.scope", &spec["scope"], &scopes);
    }
    validate_versions(spec["versions"].items(), faults);
    for field in ["group", "scope", "names.plural", "names.kind"] {
        old.into_iter()
            .for_each(|old| faults.immutable(format_args!("spec.{field}"), spec.at(field), old["spec"].at(field)));
    }
}

fn validate_versions(versions: &[Value], faults: &mut Faults) {
    if versions.iter().filter(|version| version["storage"] == true).count() != 1 {
        faults.invalid("spec.versions", "", "must have exactly one version marked as storage version");
    }
    for (index, version) in versions.iter().enumerate() {
        if !names::is_dns_label(version["name"].text())
            || versions[..index].iter().any(|other| other["name"] == version["name"])
        {
            faults.invalid(
                format_args!("spec.versions[{index}].name"),
                version["name"].clone(),
                "must be a unique DNS label",
            );
        }
        // kube-apiserver names what all versions share by its older, single place.
        let place = |field: &str, shared: &str| match versions.iter().all(|other| other[field] == version[field]) {
            true => format!("spec.{shared}"),
            false => format!("spec.versions[{index}].{field}"),
        };
        match version["schema"].get("openAPIV3Schema") {
            Some(schema) => validate_structure(
                schema,
                Path::Root(&format!("{}.openAPIV3Schema", place("schema", "validation"))),
                faults,
            ),
            None => faults.required(format_args!("spec.versions[{index}].schema.openAPIV3Schema")),
        }
        let Some(scale) = version["subresources"].get("scale") else { continue };
        for (field, root) in [("specReplicasPath", ".spec."), ("statusReplicasPath", ".status.")] {
            if !scale[field].text().starts_with(root) || scale[field].text().len() > 256 {
                faults.invalid(
                    format_args!("{}.scale.{field}", place("subresources", "subresources")),
                    scale[field].clone(),
                    format!("should be a json path under {root}"),
                );
            }
        }
    }
}

/// Every field must say its type, or pruning could not tell what to keep.
fn validate_structure(schema: &Value, path: Path<'_>, faults: &mut Faults) {
    let is_open =
        schema["x-kubernetes-preserve-unknown-fields"] == true || schema["x-kubernetes-int-or-string"] == true;
    if schema["type"].text().is_empty() && !is_open {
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
    for keyword in ["items", "additionalProperties"].into_iter().filter(|keyword| schema[keyword].is_object()) {
        validate_structure(&schema[keyword], path.field(keyword), faults);
    }
}
