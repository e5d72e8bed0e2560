//! The OpenAPI v3 documents, from which kubectl explains fields and learns how lists merge.
//!
//! Built-in types have their structure but no descriptions. A custom resource has the schema of its definition.

use crate::apiserver::{
    json::{Lenient, Value, json},
    registry::{Registry, ResourceType},
    schema,
    status::{Outcome, Status},
};

const KINDS: &str = "x-kubernetes-group-version-kind";
const METADATA: &str = "meta.v1.ObjectMeta";

/// The document that lists the others, of which there is one for each group and version.
pub(super) fn index(registry: &Registry) -> Value {
    let mut paths = json!({});
    for resource in registry.all() {
        let path = root_path(&resource);
        paths.set(&path, json!({"serverRelativeURL": format!("/openapi/v3/{path}")}));
    }
    json!({"paths": paths})
}

/// `path` is such as `api/v1` or `apis/apps/v1`.
pub(super) fn document(registry: &Registry, path: &str) -> Outcome<Value> {
    let mut resources = registry.all();
    resources.retain(|resource| root_path(resource) == path);
    if resources.is_empty() {
        return Err(Status::no_such_path());
    }

    let mut paths = json!({});
    let mut schemas = json!({});
    for resource in &resources {
        add_paths(&mut paths, resource);
        add_schema(&mut schemas, resource);
    }

    let info = json!({"title": "Kubernetes", "version": "unversioned"});
    Ok(json!({"openapi": "3.0.0", "info": info, "paths": paths, "components": {"schemas": schemas}}))
}

fn root_path(resource: &ResourceType) -> String {
    let root = if resource.group.is_empty() { "api" } else { "apis" };
    format!("{root}/{}", resource.api_version)
}

fn kind_of(resource: &ResourceType) -> Value {
    json!({"group": resource.group, "version": resource.version(), "kind": resource.kind})
}

/// kubectl finds a resource's kind by its paths. From a patch's media types and parameters, it learns what the server
/// can do for it.
fn add_paths(paths: &mut Value, resource: &ResourceType) {
    let scope = if resource.namespaced { "/namespaces/{namespace}" } else { "" };
    let collection = format!("/{}{scope}/{}", root_path(resource), resource.plural);

    let query = |name| json!({"name": name, "in": "query", "schema": {"type": "string"}});
    let parameters = ["dryRun", "fieldManager", "fieldValidation"].map(query);
    let mut write =
        json!({KINDS: kind_of(resource), "parameters": parameters, "responses": {"200": {"description": "OK"}}});
    paths.set(&collection, json!({"post": write}));
    if resource.is_review {
        return;
    }

    let formats = write.child("requestBody").child("content");
    for format in ["apply-patch+yaml", "json-patch+json", "merge-patch+json"] {
        formats.child(&format!("application/{format}"));
    }
    if resource.custom.is_none() {
        formats.child("application/strategic-merge-patch+json");
    }
    paths.set(&format!("{collection}/{{name}}"), json!({"patch": write}));
}

fn add_schema(schemas: &mut Value, resource: &ResourceType) {
    let Some(custom) = &resource.custom else {
        let name = add_builtin(schemas, &schema::type_name(&resource.api_version, &resource.kind));
        return schemas[&name].set(KINDS, vec![kind_of(resource)]);
    };

    let mut schema = custom.source.clone();
    schema.set(KINDS, vec![kind_of(resource)]);

    let properties = schema.child("properties");
    properties.set_default("apiVersion", json!({"type": "string"}));
    properties.set_default("kind", json!({"type": "string"}));
    properties.set("metadata", reference(&add_builtin(schemas, METADATA)));

    let reversed_group: Vec<&str> = resource.group.rsplit('.').collect();
    schemas.set(&format!("{}.{}.{}", reversed_group.join("."), resource.version(), resource.kind), schema);
}

/// Adds a built-in type and those that it refers to, and gives its full name.
fn add_builtin(schemas: &mut Value, short_name: &str) -> String {
    let name = full_name(short_name);
    if schemas[&name].is_null() {
        let mut schema = schema::recorded(short_name).clone();
        publish(&mut schema, schemas);
        schemas.set(&name, schema);
    }
    name
}

/// Gives a recorded schema the form that kube-apiserver publishes.
fn publish(schema: &mut Value, schemas: &mut Value) {
    schema.remove("x-go-pointer");
    if schema["format"] == "quantity" || schema["x-kubernetes-int-or-string"] == true {
        schema.set("oneOf", json!([{"type": "string"}, {"type": "number"}]));
    }

    // OpenAPI ignores whatever stands beside a `$ref`.
    if let Some(other) = schema.remove("$ref").as_str() {
        let target = reference(&add_builtin(schemas, other));
        if schema.entries().next().is_none() {
            *schema = target;
            return;
        }
        schema.set("allOf", vec![target]);
    }

    for keyword in ["items", "additionalProperties"] {
        if let Some(element) = schema.get_mut(keyword) {
            publish(element, schemas);
        }
    }
    if let Some(Value::Object(fields)) = schema.get_mut("properties") {
        fields.values_mut().for_each(|field| publish(field, schemas));
    }
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}

/// The name under which Kubernetes publishes a type, which is the path of its Go package.
fn full_name(short_name: &str) -> String {
    let module = match short_name.split('.').next().unwrap_or_default() {
        "meta" => "apimachinery.pkg.apis",
        "api" | "util" => "apimachinery.pkg",
        "pkg" => "apimachinery",
        "apiextensions" => "apiextensions-apiserver.pkg.apis",
        "apiregistration" => "kube-aggregator.pkg.apis",
        _ => "api",
    };
    format!("io.k8s.{module}.{short_name}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_reference_in_every_document_resolves() {
        let registry = Registry::new();
        let references = regex::Regex::new("#/components/schemas/([^\"]+)").unwrap();

        for (path, _) in index(&registry)["paths"].entries() {
            let document = document(&registry, path).unwrap();
            let text = document.to_string();

            assert!(references.is_match(&text), "{path}");
            for found in references.captures_iter(&text) {
                assert!(document["components"]["schemas"][&found[1]].is_object(), "{path}: {}", &found[1]);
            }
        }
    }
}
