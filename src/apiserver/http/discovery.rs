//! The paths that describe the server: its health, its version, and its groups and resources.

use std::env::consts;

use http::{Method, Response};
use http_body_util::{BodyExt, Full};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{
    APIGroup, APIGroupList, APIResource, APIResourceList, GroupVersionForDiscovery,
};

use super::{Body, openapi, request::Request};
use crate::{
    apiserver::{
        json::{Value, json},
        registry::{Registry, ResourceType},
        status::{Outcome, Status},
    },
    names::EMBEDDED_BUILD,
};

// The release of Kubernetes whose behaviour the server follows.
const MAJOR: &str = "1";
const MINOR: &str = "34";
const PATCH: &str = "3";

pub(super) fn answer(registry: &Registry, request: &Request<'_>) -> Outcome<Response<Body>> {
    let steps: Vec<&str> = request.path().trim_matches('/').split('/').collect();
    let document = match steps.as_slice() {
        ["healthz" | "livez" | "readyz"] => return Ok(super::respond(200, "text/plain", Full::from("ok").boxed())),
        // Older clients need an answer. With an empty one, they leave the checking of fields to the server.
        ["openapi", "v2"] => return Ok(super::respond(200, "application/octet-stream", Full::default().boxed())),
        ["openapi", "v3"] => openapi::index(registry),
        ["openapi", "v3", path @ ..] => openapi::document(registry, &path.join("/"))?,
        ["version"] => version(),
        ["api"] => json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []}),
        ["apis"] => json!(APIGroupList { groups: groups(registry) }),
        ["apis", name] => json!(group(registry, name)?),
        ["api", version] => json!(resources(registry, version)?),
        ["apis", group, version] => json!(resources(registry, &format!("{group}/{version}"))?),
        _ => return Err(Status::no_such_path()),
    };

    if request.method() != Method::GET {
        return Err(Status::wrong_method());
    }
    Ok(super::json(200, document.to_string()))
}

/// Typed clients need every field. Those that say nothing here have the values of an unstamped Go build.
fn version() -> Value {
    let architecture = match consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };

    json!({
        "major": MAJOR, "minor": MINOR, "emulationMajor": MAJOR, "emulationMinor": MINOR,
        "minCompatibilityMajor": MAJOR, "minCompatibilityMinor": MINOR,
        "gitVersion": format!("v{MAJOR}.{MINOR}.{PATCH}{EMBEDDED_BUILD}"),
        "gitCommit": "", "gitTreeState": "", "buildDate": "1970-01-01T00:00:00Z", "goVersion": "",
        "compiler": "rustc", "platform": format!("{}/{architecture}", consts::OS),
    })
}

/// Every group but the core one. The first version of a group in the registry is its preferred one.
fn groups(registry: &Registry) -> Vec<APIGroup> {
    let mut groups: Vec<APIGroup> = Vec::new();
    for resource in registry.all() {
        let Some((_, version)) = resource.api_version.split_once('/') else { continue };
        let version = GroupVersionForDiscovery { group_version: resource.api_version.clone(), version: version.into() };

        match groups.iter_mut().find(|group| group.name == resource.group) {
            Some(group) if group.versions.contains(&version) => {}
            Some(group) => group.versions.push(version),
            None => groups.push(APIGroup {
                name: resource.group.clone(),
                preferred_version: Some(version.clone()),
                versions: vec![version],
                server_address_by_client_cidrs: None,
            }),
        }
    }
    groups
}

fn group(registry: &Registry, name: &str) -> Outcome<APIGroup> {
    let found = groups(registry).into_iter().find(|group| group.name == name);
    found.ok_or_else(Status::no_such_path)
}

fn resources(registry: &Registry, api_version: &str) -> Outcome<APIResourceList> {
    let mut resources = Vec::new();
    for resource in registry.all().iter().filter(|resource| resource.api_version == api_version) {
        resources.push(describe(resource));
        resources.extend(resource.subresources().map(|name| describe_subresource(resource, name)));
    }

    if resources.is_empty() {
        return Err(Status::no_such_path());
    }
    Ok(APIResourceList { group_version: api_version.into(), resources })
}

fn describe(resource: &ResourceType) -> APIResource {
    let mut verbs = owned(&["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"]);
    if resource.is_review {
        verbs = owned(&["create"]);
    } else if !resource.can_delete_collection() {
        verbs.retain(|verb| verb != "deletecollection");
    }

    APIResource {
        name: resource.plural.clone(),
        singular_name: resource.singular.clone(),
        namespaced: resource.namespaced,
        kind: resource.kind.clone(),
        verbs,
        short_names: Some(resource.short_names.clone()),
        categories: Some(resource.categories.clone()),
        ..APIResource::default()
    }
}

fn describe_subresource(resource: &ResourceType, name: &str) -> APIResource {
    let verbs: &[&str] = match name {
        "binding" | "eviction" | "token" => &["create"],
        "finalize" => &["update"],
        _ => &["get", "patch", "update"],
    };
    let kind = match name {
        "binding" => "Binding",
        "eviction" => "Eviction",
        "scale" => "Scale",
        "token" => "TokenRequest",
        _ => &resource.kind,
    };
    // Only a kind from another group says its group and version.
    let group = match name {
        "eviction" => Some("policy"),
        "scale" => Some("autoscaling"),
        "token" => Some("authentication.k8s.io"),
        _ => None,
    };

    APIResource {
        name: format!("{}/{name}", resource.plural),
        namespaced: resource.namespaced,
        kind: kind.into(),
        group: group.map(String::from),
        version: group.map(|_| "v1".into()),
        verbs: owned(verbs),
        ..APIResource::default()
    }
}

fn owned(texts: &[&str]) -> Vec<String> {
    texts.iter().copied().map(String::from).collect()
}
