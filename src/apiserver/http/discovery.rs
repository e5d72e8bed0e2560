//! The paths that describe the server.

use http::{Method, Response};
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};

use super::{Body, request::Request};
use crate::apiserver::{
    registry::{Registry, ResourceType},
    status::{Outcome, Status},
};

/// The release whose behaviour the server follows.
const KUBERNETES_VERSION: (u8, u8, u8) = (1, 34, 3);

pub(super) fn answer(registry: &Registry, request: &Request<'_>) -> Outcome<Response<Body>> {
    let steps: Vec<&str> = request.path().trim_matches('/').split('/').collect();
    let document = match steps.as_slice() {
        ["healthz" | "livez" | "readyz"] => return Ok(super::respond(200, "text/plain", Full::from("ok").boxed())),
        // kubectl needs an answer. With an empty one, it leaves the checking of fields to the server.
        ["openapi", "v2"] => return Ok(super::respond(200, "application/octet-stream", Full::default().boxed())),
        ["version"] => Some(version()),
        ["api"] => Some(json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []})),
        ["apis"] => Some(json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": groups(registry)})),
        ["apis", name] => groups(registry).into_iter().find(|group| group["name"] == *name),
        ["api", version] => resources(registry, version),
        ["apis", group, version] => resources(registry, &format!("{group}/{version}")),
        _ => None,
    };
    let document = document.ok_or_else(Status::no_such_path)?;
    if request.method() != Method::GET {
        return Err(Status::wrong_method());
    }
    Ok(super::json(200, document.to_string()))
}

fn version() -> Value {
    let (major, minor, patch) = KUBERNETES_VERSION;
    json!({
        "major": major.to_string(), "minor": minor.to_string(),
        "gitVersion": format!("v{major}.{minor}.{patch}{}", crate::names::EMBEDDED_BUILD),
    })
}

/// The first version of a group in the registry is its preferred one.
fn groups(registry: &Registry) -> Vec<Value> {
    let mut groups: Vec<(String, Vec<Value>)> = Vec::new();
    for resource in registry.all().iter().filter(|resource| !resource.group.is_empty()) {
        let version =
            json!({"groupVersion": resource.api_version, "version": resource.api_version[resource.group.len() + 1..]});
        match groups.iter_mut().find(|(name, _)| *name == resource.group) {
            Some((_, versions)) if versions.contains(&version) => {}
            Some((_, versions)) => versions.push(version),
            None => groups.push((resource.group.clone(), vec![version])),
        }
    }
    let group = |(name, versions): (String, Vec<Value>)| {
        json!({
            "kind": "APIGroup", "apiVersion": "v1", "name": name, "preferredVersion": versions[0], "versions": versions,
        })
    };
    groups.into_iter().map(group).collect()
}

fn resources(registry: &Registry, api_version: &str) -> Option<Value> {
    let served = registry.all();
    let entries: Vec<Value> = served
        .iter()
        .filter(|resource| resource.api_version == api_version)
        .flat_map(|resource| entries(resource))
        .collect();
    (!entries.is_empty()).then(
        || json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": api_version, "resources": entries}),
    )
}

fn entries(resource: &ResourceType) -> Vec<Value> {
    let mut verbs = vec!["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];
    verbs.retain(|verb| *verb != "deletecollection" || resource.can_delete_collection());
    let main = json!({
        "name": resource.plural, "singularName": resource.singular, "namespaced": resource.namespaced,
        "kind": resource.kind, "verbs": verbs, "shortNames": resource.short_names, "categories": resource.categories,
    });
    let subresources = resource.subresources().map(|name| {
        let mut entry = match name {
            "binding" => json!({"kind": "Binding", "verbs": ["create"]}),
            "eviction" => json!({"kind": "Eviction", "group": "policy", "version": "v1", "verbs": ["create"]}),
            "scale" => json!({
                "kind": "Scale", "group": "autoscaling", "version": "v1", "verbs": ["get", "patch", "update"],
            }),
            "finalize" => json!({"kind": resource.kind, "verbs": ["update"]}),
            _ => json!({"kind": resource.kind, "verbs": ["get", "patch", "update"]}),
        };
        json_patch::merge(
            &mut entry,
            &json!({
                "name": format!("{}/{name}", resource.plural), "singularName": "", "namespaced": resource.namespaced,
            }),
        );
        entry
    });
    std::iter::once(main).chain(subresources).collect()
}
