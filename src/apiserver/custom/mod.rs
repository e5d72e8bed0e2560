//! Custom resources: the types that a CustomResourceDefinition describes, and pruning and validating their objects.
//!
//! This module only computes. It changes neither the registry nor the store.

mod correlate;
mod prune;
mod rules;
mod validate;
mod vet;

use std::{cmp::Reverse, collections::HashMap, sync::Arc};

use kube::core::Version;
pub(super) use prune::decode;
pub(super) use vet::{skipped_checks, vet_rules};

use super::json::{Value, json};

use super::{
    callout::{self, Endpoint},
    json::Lenient,
    registry::{ConversionWebhook, Custom, ResourceType, ScalePaths, Versions},
    schema::{self, Schema},
    store::Collection,
};

/// A type for each served version of a definition. The most stable and newest is first, as clients prefer the first.
pub(super) fn served_types(definition: &Value, collection: &Arc<Collection>) -> Vec<ResourceType> {
    let versions = definition["spec"]["versions"].items();
    let mut served: Vec<&Value> = versions.iter().filter(|version| version["served"] == true).collect();
    served.sort_by_key(|version| Reverse(Version::parse(version["name"].text()).priority()));

    let shared = Arc::new(shared_by_versions(&definition["spec"]));
    served.into_iter().map(|version| resource_type(definition, version, shared.clone(), collection.clone())).collect()
}

fn shared_by_versions(spec: &Value) -> Versions {
    let mut shared = Versions { storage: String::new(), schemas: HashMap::new(), webhook: conversion_webhook(spec) };
    for version in spec["versions"].items() {
        if version["storage"] == true {
            shared.storage = api_version(spec, version);
        }
        let schema = root_schema(&version["schema"]["openAPIV3Schema"]);
        shared.schemas.insert(api_version(spec, version), Arc::new(schema));
    }
    shared
}

/// The definition's own warning, or else one that names the best version that is newer.
fn deprecation(spec: &Value, version: &Value) -> Option<String> {
    if version["deprecated"] != true {
        return None;
    }
    if let Some(warning) = version["deprecationWarning"].as_str() {
        return Some(warning.to_owned());
    }

    let priority = |version: &Value| Version::parse(version["name"].text()).priority();
    let current =
        spec["versions"].items().iter().filter(|other| other["served"] == true && other["deprecated"] != true);
    let better = current.max_by_key(|other| priority(other)).filter(|best| priority(best) > priority(version));

    let kind = spec["names"]["kind"].text();
    let advice = better.map(|better| format!("; use {} {kind}", api_version(spec, better)));
    Some(format!("{} {kind} is deprecated{}", api_version(spec, version), advice.unwrap_or_default()))
}

/// A webhook that is not on loopback is skipped. Its definition drew a warning.
fn conversion_webhook(spec: &Value) -> Option<ConversionWebhook> {
    let webhook = &spec["conversion"]["webhook"];
    Some(ConversionWebhook {
        endpoint: Endpoint::new(&webhook["clientConfig"])?,
        review_version: callout::review_version(&webhook["conversionReviewVersions"])?.to_owned(),
    })
}

fn api_version(spec: &Value, version: &Value) -> String {
    format!("{}/{}", spec["group"].text(), version["name"].text())
}

/// The dotted paths that a field selector may name in any version of a definition.
pub(super) fn selectable_fields(definition: &Value) -> Vec<String> {
    let versions = definition["spec"]["versions"].items();
    let fields = versions.iter().flat_map(|version| version["selectableFields"].items());
    fields.map(|field| field["jsonPath"].text().trim_start_matches('.').to_owned()).collect()
}

fn resource_type(
    definition: &Value,
    version: &Value,
    versions: Arc<Versions>,
    collection: Arc<Collection>,
) -> ResourceType {
    let spec = &definition["spec"];
    let names = &spec["names"];
    let source = &version["schema"]["openAPIV3Schema"];
    let api_version = api_version(spec, version);
    let schema = versions.schemas[&api_version].clone();
    let subresources = &version["subresources"];

    let scale = subresources.get("scale").map(|scale| ScalePaths {
        wanted: scale["specReplicasPath"].text().into(),
        actual: scale["statusReplicasPath"].text().into(),
        selector: scale["labelSelectorPath"].text().into(),
    });
    let custom = Custom {
        definition_uid: definition["metadata"]["uid"].text().into(),
        definition_version: definition["metadata"]["resourceVersion"].text().into(),
        definition_generation: definition["metadata"]["generation"].as_i64().unwrap_or(0),
        is_terminating: definition["metadata"]["deletionTimestamp"].is_string(),
        list_kind: names["listKind"].text().into(),
        deprecation: deprecation(spec, version),
        versions,
        columns: version["additionalPrinterColumns"].clone(),
        source: source.clone(),
        with_rules: rules::marked(source),
    };

    ResourceType {
        api_version,
        group: spec["group"].text().into(),
        kind: names["kind"].text().into(),
        plural: names["plural"].text().into(),
        singular: names["singular"].text().into(),
        short_names: texts(&names["shortNames"]),
        categories: texts(&names["categories"]),
        namespaced: spec["scope"] == "Namespaced",
        is_review: false,
        has_status: subresources["status"].is_object(),
        scale,
        other_subresources: &[],
        schema,
        collection,
        custom: Some(custom),
    }
}

fn texts(list: &Value) -> Vec<String> {
    list.items().iter().map(|item| item.text().to_owned()).collect()
}

/// A definition's schema, with the fields that every object has.
fn root_schema(source: &Value) -> Schema {
    let mut source = source.clone();
    let properties = source.child("properties");
    properties.set("apiVersion", json!({"type": "string"}));
    properties.set("kind", json!({"type": "string"}));
    properties.set("metadata", json!({"$ref": "", "default": {}, "always-written": true}));

    // A definition may have no `$ref` of its own, so the only one is that of the metadata.
    Schema::parse(&source, &mut |_| Schema::clone(&schema::builtin("meta.v1.ObjectMeta")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apiserver::store::Revision;

    fn served_versions(versions: Value) -> Vec<String> {
        let definition = json!({"spec": {"group": "g", "versions": versions}});
        let collection = Arc::new(Collection::new(Revision::default(), Vec::new()));
        let types = served_types(&definition, &collection);
        types.iter().map(|resource| resource.api_version.trim_start_matches("g/").to_owned()).collect()
    }

    #[test]
    fn versions_are_in_the_order_of_kubernetes_priority() {
        let expected =
            ["v10", "v2", "v1", "v11beta2", "v10beta3", "v3beta1", "v12alpha1", "v11alpha2", "foo1", "foo10"];
        let reversed = expected.iter().rev().map(|name| json!({"name": name, "served": true}));
        assert_eq!(served_versions(reversed.collect()), expected);
    }

    #[test]
    fn a_version_that_is_not_served_gets_no_type() {
        let versions = json!([{"name": "v2", "served": false}, {"name": "v1", "served": true}]);
        assert_eq!(served_versions(versions), ["v1"]);
    }
}
