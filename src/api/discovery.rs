//! Discovery: which resource serves a kind.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use super::{call::Call, client::Api, failure::Failure, resource::Resource};
use crate::{
    error::{Error, Result},
    input::suggest,
    names,
};

/// What the server says that one API version serves.
#[derive(Deserialize)]
struct Listing {
    resources: Option<Vec<Entry>>,
}

/// A resource such as `pods`, or a subresource such as `pods/status`.
#[derive(Deserialize)]
struct Entry {
    name: String,
    kind: String,
    namespaced: bool,
    #[serde(default)]
    verbs: Vec<String>,
}

impl Entry {
    fn is_subresource(&self) -> bool {
        self.name.contains('/')
    }

    fn allows(&self, verb: &str) -> bool {
        self.verbs.iter().any(|allowed| allowed == verb)
    }

    fn is_deletable(&self) -> bool {
        !self.is_subresource() && self.allows("list") && self.allows("delete")
    }

    fn resource(&self, api_version: &str) -> Resource {
        Resource::new(api_version, &self.kind, &self.name, self.namespaced)
    }
}

pub(crate) struct Discovery {
    api: Api,
    /// The entries of each API version that has been fetched. The lock is held for one lookup or one insert.
    cache: Mutex<HashMap<String, Arc<[Entry]>>>,
}

impl Discovery {
    pub fn new(api: Api) -> Self {
        Self { api, cache: Mutex::default() }
    }

    /// Finds the resource of a manifest's `apiVersion` and `kind`.
    pub async fn resource(&self, api_version: &str, kind: &str) -> Result<Resource> {
        if !is_api_version(api_version) {
            return Err(Error::input(format!("{api_version:?} is not an apiVersion")));
        }

        if let Some(entries) = self.cached(api_version)
            && let Some(entry) = find_kind(&entries, kind)
        {
            return Ok(entry.resource(api_version));
        }

        // A miss asks the server again, since a CRD may have been installed meanwhile.
        let entries = self.fetch(&self.api, api_version).await?;
        match find_kind(&entries, kind) {
            Some(entry) => Ok(entry.resource(api_version)),
            None => Err(unknown_kind(api_version, kind, &entries)),
        }
    }

    /// Finds a deletable resource by its kind or its plural, ignoring case.
    pub async fn by_name(&self, name: &str) -> Result<Resource> {
        let resources = self.deletable().await?;

        for resource in &resources {
            if resource.kind.eq_ignore_ascii_case(name) || resource.plural.eq_ignore_ascii_case(name) {
                return Ok(resource.clone());
            }
        }

        let kinds = resources.iter().map(|resource| resource.kind.to_lowercase());
        Err(suggest::unknown("kind", name, kinds))
    }

    /// Finds a kind at the first version of the group that serves it. The preferred version is tried first.
    pub async fn in_group(&self, group: &str, kind: &str) -> Result<Option<Resource>, Failure> {
        let listing: Value = match self.api.read(&Call::get(format!("/apis/{group}"))).await {
            Ok(listing) => listing,
            Err(failure) if failure.is(404) => return Ok(None),
            Err(failure) => return Err(failure),
        };

        let mut versions = vec![&listing["preferredVersion"]];
        versions.extend(elements(&listing["versions"]));

        for version in versions {
            let Some(api_version) = version["groupVersion"].as_str() else { continue };
            let entries = self.fetch(&self.api, api_version).await?;
            if let Some(entry) = find_kind(&entries, kind) {
                return Ok(Some(entry.resource(api_version)));
            }
        }
        Ok(None)
    }

    pub async fn has_subresource(&self, resource: &Resource, name: &str) -> Result<bool, Failure> {
        let entries = match self.cached(&resource.api_version) {
            Some(entries) => entries,
            None => self.fetch(&self.api, &resource.api_version).await?,
        };
        Ok(entries.iter().any(|entry| entry.name.split_once('/') == Some((&resource.plural, name))))
    }

    /// Returns every resource that can be listed and deleted, at its preferred version.
    pub async fn deletable(&self) -> Result<Vec<Resource>, Failure> {
        let listing: Value = self.api.read(&Call::get("/apis".into())).await?;
        let mut api_versions = vec!["v1"];
        for group in elements(&listing["groups"]) {
            api_versions.extend(group["preferredVersion"]["groupVersion"].as_str());
        }

        let impatient = self.api.without_retries();
        let mut resources = Vec::new();
        for api_version in api_versions {
            let entries = match self.fetch(&impatient, api_version).await {
                Ok(entries) => entries,
                // An aggregated API that is down must not hold up all the others.
                Err(failure) if failure.is(503) => continue,
                Err(_) => self.fetch(&self.api, api_version).await?,
            };

            let deletable = entries.iter().filter(|entry| entry.is_deletable());
            resources.extend(deletable.map(|entry| entry.resource(api_version)));
        }
        Ok(resources)
    }

    fn cached(&self, api_version: &str) -> Option<Arc<[Entry]>> {
        self.cache.lock().get(api_version).cloned()
    }

    /// Asks the server for a version's entries, and caches them. A version that is not served has none.
    async fn fetch(&self, api: &Api, api_version: &str) -> Result<Arc<[Entry]>, Failure> {
        let call = Call::get(Resource::root(api_version));
        let entries: Arc<[Entry]> = match api.read::<Listing>(&call).await {
            Ok(listing) => listing.resources.unwrap_or_default().into(),
            Err(failure) if failure.is(404) => Arc::default(),
            Err(failure) => return Err(failure),
        };

        self.cache.lock().insert(api_version.to_owned(), entries.clone());
        Ok(entries)
    }
}

/// Whether the text has the form `VERSION` or `GROUP/VERSION`.
fn is_api_version(text: &str) -> bool {
    text.split('/').count() <= 2 && text.split('/').all(names::is_dns_subdomain)
}

/// Subresources are skipped, since `pods/status` has the kind `Pod` too.
fn find_kind<'a>(entries: &'a [Entry], kind: &str) -> Option<&'a Entry> {
    entries.iter().find(|entry| entry.kind == kind && !entry.is_subresource())
}

fn unknown_kind(api_version: &str, kind: &str, entries: &[Entry]) -> Error {
    if entries.is_empty() {
        let error = Error::input(format!("the cluster does not serve {kind} in {api_version}"));
        return error.hint("is its CustomResourceDefinition installed?");
    }

    let kinds = entries.iter().filter(|entry| !entry.is_subresource()).map(|entry| &entry.kind);
    suggest::unknown(&format!("{api_version} kind"), kind, kinds)
}

/// The elements of a JSON array. Any other value has none.
fn elements(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use http::Response;
    use serde_json::json;

    use super::*;

    fn serve(path: &str) -> Response<String> {
        let entry = |name, kind| json!({"name": name, "kind": kind, "namespaced": true, "verbs": ["list", "delete"]});
        let binding = json!({"name": "bindings", "kind": "Binding", "namespaced": true, "verbs": ["create"]});
        let group = |preferred| json!({"preferredVersion": {"groupVersion": preferred}});

        let body = match path {
            "/api/v1" => json!({"resources": [entry("pods/status", "Pod"), entry("pods", "Pod"), binding]}),
            "/apis" => json!({"groups": [group("down.io/v1"), group("a.io/v2")]}),
            "/apis/a.io" => json!({
                "preferredVersion": {"groupVersion": "a.io/v2"},
                "versions": [{"groupVersion": "a.io/v1"}, {"groupVersion": "a.io/v2"}],
            }),
            "/apis/a.io/v1" => json!({"resources": [entry("widgets", "Widget"), entry("relics", "Relic")]}),
            "/apis/a.io/v2" => json!({"resources": [entry("widgets", "Widget")]}),
            "/apis/down.io/v1" => return Response::builder().status(503).body(String::new()).unwrap(),
            _ => return Response::builder().status(404).body(String::new()).unwrap(),
        };
        Response::new(body.to_string())
    }

    fn discovery() -> Discovery {
        Discovery::new(Api::answering(serve))
    }

    async fn complaint(api_version: &str, kind: &str) -> String {
        discovery().resource(api_version, kind).await.unwrap_err().to_string()
    }

    #[tokio::test]
    async fn a_kind_resolves_to_its_resource_and_not_to_a_subresource() {
        assert_eq!(discovery().resource("v1", "Pod").await.unwrap(), Resource::pods());
    }

    #[tokio::test]
    async fn a_miss_in_the_cache_asks_the_server_again() {
        let discovery = discovery();
        discovery.cache.lock().insert("a.io/v2".into(), Arc::default());
        assert_eq!(&*discovery.resource("a.io/v2", "Widget").await.unwrap().plural, "widgets");
    }

    #[tokio::test]
    async fn a_version_that_is_not_served_points_at_the_definition() {
        let complaint = complaint("b.io/v1", "Widget").await;
        assert!(complaint.contains("CustomResourceDefinition"), "{complaint}");
    }

    #[tokio::test]
    async fn a_malformed_api_version_is_refused() {
        for api_version in ["", "a/b/c", "apps/", "v1?watch=true"] {
            assert!(complaint(api_version, "Pod").await.ends_with("is not an apiVersion"), "{api_version:?}");
        }
    }

    #[tokio::test]
    async fn a_name_is_a_kind_or_a_plural_in_any_case() {
        for name in ["pod", "Pod", "PODS"] {
            assert_eq!(discovery().by_name(name).await.unwrap(), Resource::pods(), "{name}");
        }
    }

    #[tokio::test]
    async fn a_kind_in_a_group_has_the_preferred_version_if_that_serves_it() {
        for (kind, expected) in [("Widget", Some("a.io/v2")), ("Relic", Some("a.io/v1")), ("Other", None)] {
            let found = discovery().in_group("a.io", kind).await.unwrap();
            assert_eq!(found.as_ref().map(|resource| &*resource.api_version), expected, "{kind}");
        }
    }

    #[tokio::test]
    async fn only_a_listed_subresource_exists() {
        assert!(discovery().has_subresource(&Resource::pods(), "status").await.unwrap());
        assert!(!discovery().has_subresource(&Resource::pods(), "scale").await.unwrap());
    }

    #[tokio::test]
    async fn deletable_resources_leave_out_what_cannot_be_listed_or_is_down() {
        let resources = discovery().deletable().await.unwrap();
        let plurals: Vec<_> = resources.iter().map(|resource| &*resource.plural).collect();
        assert_eq!(plurals, ["pods", "widgets"]);
    }
}
