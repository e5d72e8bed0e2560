//! Discovery: which resource serves a kind.

use std::{
    collections::{HashMap, HashSet},
    fmt,
    sync::Arc,
    time::Duration,
};

use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use super::{call::Call, client::Api, failure::Failure, resource::Resource};
use crate::{
    error::{Error, Result},
    input::suggest,
    names,
};

/// For this long, an API version that fails is asked again before it counts as down.
const RETRY_VERSION_FOR: Duration = Duration::from_secs(1);
const VERSIONS_AT_ONCE: usize = 8;

/// Every resource that can be listed and deleted, as far as the server could tell.
#[derive(Default)]
pub(crate) struct Deletable {
    /// Each resource is here once, at its group's preferred version if that serves it.
    pub resources: Vec<Resource>,
    /// The API versions whose resources are unknown.
    pub down: Vec<DownVersion>,
}

/// An API version that the server lists but cannot serve, as when the pods of an aggregated API are down.
pub(crate) struct DownVersion {
    api_version: String,
    failure: Failure,
}

impl DownVersion {
    pub fn group(&self) -> &str {
        Resource::group_of(&self.api_version)
    }
}

impl fmt::Display for DownVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the API {} is unavailable ({})", self.api_version, self.failure.class())
    }
}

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
        // A script waits for this, so an API that is down is not asked twice.
        let Deletable { resources, down } = self.survey(Duration::ZERO).await?;

        for resource in &resources {
            if resource.kind.eq_ignore_ascii_case(name) || resource.plural.eq_ignore_ascii_case(name) {
                return Ok(resource.clone());
            }
        }

        let kinds = resources.iter().map(|resource| resource.kind.to_lowercase());
        let unknown = suggest::unknown("kind", name, kinds);
        Err(down.iter().fold(unknown, |error, version| error.detail(format!("{version}, and may have that kind"))))
    }

    /// Finds a kind at the first version of the group that serves it. The preferred version is tried first.
    pub async fn in_group(&self, group: &str, kind: &str) -> Result<Option<Resource>, Failure> {
        let listing: Value = match self.api.read(&Call::get(format!("/apis/{group}"))).await {
            Ok(listing) => listing,
            Err(failure) if failure.is(404) => return Ok(None),
            Err(failure) => return Err(failure),
        };

        for api_version in versions_of(&listing) {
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

    pub async fn deletable(&self) -> Result<Deletable, Failure> {
        self.survey(RETRY_VERSION_FOR).await
    }

    /// Goes through every served version, since a group may serve a kind only outside its preferred one.
    async fn survey(&self, retry_for: Duration) -> Result<Deletable, Failure> {
        let listing: Value = self.api.read(&Call::get("/apis".into())).await?;
        let mut api_versions = vec!["v1"];
        api_versions.extend(elements(&listing["groups"]).iter().flat_map(versions_of));

        let fetches: Vec<_> = api_versions.iter().map(|version| self.fetch_unless_down(version, retry_for)).collect();
        let answers: Vec<_> = stream::iter(fetches).buffered(VERSIONS_AT_ONCE).try_collect().await?;

        let mut deletable = Deletable::default();
        let mut names = HashSet::new();
        for (api_version, answer) in api_versions.into_iter().zip(answers) {
            let entries = match answer {
                Ok(entries) => entries,
                Err(down) => {
                    deletable.down.push(down);
                    continue;
                }
            };

            for entry in entries.iter().filter(|entry| entry.is_deletable()) {
                let resource = entry.resource(api_version);
                let is_new = names.insert(resource.qualified_name());
                if is_new {
                    deletable.resources.push(resource);
                }
            }
        }
        Ok(deletable)
    }

    /// An aggregated API that is down must not hold up all the others, so it is retried only for `retry_for`.
    async fn fetch_unless_down(
        &self,
        api_version: &str,
        retry_for: Duration,
    ) -> Result<Result<Arc<[Entry]>, DownVersion>, Failure> {
        let is_of_this_version = |failure: &Failure| api_version != "v1" && failure.is_about_one_path();

        let mut impatient = self.api.clone();
        impatient.patience.retry_for = retry_for.min(self.api.patience.retry_for);
        let mut answer = self.fetch(&impatient, api_version).await;
        if answer.as_ref().is_err_and(|failure| !is_of_this_version(failure)) {
            answer = self.fetch(&self.api, api_version).await;
        }

        match answer {
            Ok(entries) => Ok(Ok(entries)),
            Err(failure) if is_of_this_version(&failure) => {
                Ok(Err(DownVersion { api_version: api_version.to_owned(), failure }))
            }
            Err(failure) => Err(failure),
        }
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

/// The API versions of a group, with the preferred one first.
fn versions_of(group: &Value) -> Vec<&str> {
    let preferred = group["preferredVersion"]["groupVersion"].as_str();
    let listed = elements(&group["versions"]).iter().filter_map(|version| version["groupVersion"].as_str());
    preferred.into_iter().chain(listed.filter(|version| Some(*version) != preferred)).collect()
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
        let down = json!({"preferredVersion": {"groupVersion": "down.io/v1"}});
        let two_versions = json!({
            "preferredVersion": {"groupVersion": "a.io/v2"},
            "versions": [{"groupVersion": "a.io/v1"}, {"groupVersion": "a.io/v2"}],
        });

        let body = match path {
            "/api/v1" => json!({"resources": [entry("pods/status", "Pod"), entry("pods", "Pod"), binding]}),
            "/apis" => json!({"groups": [down, two_versions]}),
            "/apis/a.io" => two_versions,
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

    #[tokio::test(start_paused = true)]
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

    #[tokio::test(start_paused = true)]
    async fn each_deletable_resource_comes_once_at_the_best_version_that_serves_it() {
        let resources = discovery().deletable().await.unwrap().resources;
        let found: Vec<_> = resources.iter().map(|found| format!("{} {}", found.api_version, found.plural)).collect();
        assert_eq!(found, ["v1 pods", "a.io/v2 widgets", "a.io/v1 relics"]);
    }

    #[tokio::test(start_paused = true)]
    async fn an_unknown_name_points_at_the_api_that_is_down() {
        let complaint = discovery().by_name("gadget").await.unwrap_err().to_string();
        assert!(complaint.contains("the API down.io/v1 is unavailable (503)"), "{complaint}");
    }
}
