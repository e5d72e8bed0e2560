//! Lists and watches of a resource.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use tracing::debug;

use super::{
    call::{Call, ReadOptions},
    client::Api,
    failure::Failure,
    resource::{Key, Resource},
};

const PAGE_SIZE: &str = "500";
const WHOLE: &str = "application/json";
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
/// How many times a list may start again because its snapshot expired between pages. The last time it comes whole.
const MAX_RESTARTS: usize = 3;

/// The objects that a list or a watch covers.
#[derive(Clone, Copy)]
pub(crate) struct Query<'a> {
    pub resource: &'a Resource,
    /// An empty namespace means all of them.
    pub namespace: &'a str,
    /// A label selector. An empty one selects everything.
    pub labels: &'a str,
    /// A field selector, likewise.
    pub fields: &'a str,
}

/// All pages of a list.
pub(crate) struct Listed<T> {
    pub items: Vec<T>,
    /// The `resourceVersion` of the snapshot, from which a watch can go on.
    pub version: String,
}

/// The fields of an object's metadata that the run reads.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub creation_timestamp: Option<String>,
    pub deletion_timestamp: Option<String>,
    pub deletion_grace_period_seconds: Option<i64>,
    pub finalizers: Vec<String>,
    pub resource_version: String,
    pub owner_references: Vec<OwnerReference>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct OwnerReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: Option<bool>,
}

impl Metadata {
    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    pub fn has_controller(&self) -> bool {
        self.owner_references.iter().any(|owner| owner.controller == Some(true))
    }
}

/// Any object, of which only the metadata is decoded.
#[derive(Deserialize)]
pub(crate) struct WithMetadata {
    pub metadata: Metadata,
}

#[derive(Deserialize)]
struct Page<'a> {
    kind: String,
    metadata: PageMetadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    /// The token that asks for the next page. The last page has none.
    r#continue: String,
}

impl<'a> Page<'a> {
    fn parse(call: &Call, body: &'a [u8]) -> Result<Self, Failure> {
        let page: Self = serde_json::from_slice(body).map_err(|error| Failure::unreadable_because(call, error))?;
        if !page.kind.ends_with("List") {
            return Err(Failure::unreadable(call, format!("the answer is a {:?}, and not a list", page.kind)));
        }
        Ok(page)
    }
}

impl<'a> Query<'a> {
    pub fn all(resource: &'a Resource) -> Self {
        Self { resource, namespace: "", labels: "", fields: "" }
    }

    /// A watch of the changes after `version`, which the server ends after `seconds`.
    pub fn watch(&self, version: &str, seconds: u64) -> Call {
        let mut parameters = Parameters::new();
        parameters.add("watch", "true");
        parameters.add("allowWatchBookmarks", "true");
        parameters.add("resourceVersion", version);
        parameters.add("timeoutSeconds", &seconds.to_string());
        self.call("watch", WHOLE, parameters)
    }

    /// One page of a measured list. With a `limit` of 0 there is only one.
    pub fn page_with(&self, options: ReadOptions, limit: usize, token: &str) -> Call {
        let mut parameters = Parameters::new();
        if limit > 0 {
            parameters.add("limit", &limit.to_string());
        }
        // A token stands for its own version.
        if options.is_cached && token.is_empty() {
            parameters.add("resourceVersion", "0");
        }
        parameters.add("continue", token);
        self.call("list", options.accept(), parameters)
    }

    /// One page of a list. The first page has an empty `token`.
    fn page(&self, accept: &'static str, token: &str) -> Call {
        let mut parameters = Parameters::new();
        parameters.add("limit", PAGE_SIZE);
        parameters.add("continue", token);
        self.call("list", accept, parameters)
    }

    /// A list in one answer, which cannot expire.
    fn whole(&self, accept: &'static str) -> Call {
        self.call("list", accept, Parameters::new())
    }

    fn call(&self, verb: &'static str, accept: &'static str, mut parameters: Parameters) -> Call {
        parameters.add("labelSelector", self.labels);
        parameters.add("fieldSelector", self.fields);
        let path = format!("{}?{}", self.resource.collection_path(self.namespace), parameters.0.finish());
        Call::collection(verb, self.resource, path, accept)
    }
}

/// The query of a URL. Parameters with an empty value are left out.
struct Parameters(form_urlencoded::Serializer<'static, String>);

impl Parameters {
    fn new() -> Self {
        Self(form_urlencoded::Serializer::new(String::new()))
    }

    fn add(&mut self, name: &str, value: &str) {
        if !value.is_empty() {
            self.0.append_pair(name, value);
        }
    }
}

impl Api {
    /// Lists whole objects. `decode` is given the JSON of each.
    pub async fn list<T>(
        &self,
        query: Query<'_>,
        mut decode: impl FnMut(&str) -> serde_json::Result<T>,
    ) -> Result<Listed<T>, Failure> {
        self.list_as(query, WHOLE, |text| decode(text).map(Some)).await
    }

    /// The version from which a watch shows only what happens from now on.
    pub async fn present_version(&self, resource: &Resource, namespace: &str) -> Result<String, Failure> {
        let call = Query { namespace, ..Query::all(resource) }.page_with(ReadOptions::default(), 1, "");
        let body = self.send_with_retries(&call).await?;
        Ok(Page::parse(&call, &body)?.metadata.resource_version)
    }

    pub async fn list_metadata(&self, query: Query<'_>) -> Result<Vec<Metadata>, Failure> {
        self.pick_from_metadata(query, Some).await
    }

    /// Lists metadata, and keeps only what `pick` makes of each object. That keeps a long list small.
    pub async fn pick_from_metadata<T>(
        &self,
        query: Query<'_>,
        mut pick: impl FnMut(Metadata) -> Option<T>,
    ) -> Result<Vec<T>, Failure> {
        let decode = |text: &str| serde_json::from_str(text).map(|object: WithMetadata| pick(object.metadata));
        Ok(self.list_as(query, METADATA_ONLY, decode).await?.items)
    }

    /// Reads one object's metadata. Returns `None` if there is no such object.
    pub async fn metadata(&self, resource: &Resource, key: &Key) -> Result<Option<Metadata>, Failure> {
        match self.read::<WithMetadata>(&Call::read(resource, key)).await {
            Ok(object) => Ok(Some(object.metadata)),
            Err(failure) if failure.is(404) => Ok(None),
            Err(failure) => Err(failure),
        }
    }

    async fn list_as<T>(
        &self,
        query: Query<'_>,
        accept: &'static str,
        mut decode: impl FnMut(&str) -> serde_json::Result<Option<T>>,
    ) -> Result<Listed<T>, Failure> {
        let mut restarts = 0;
        loop {
            match self.read_pages(query, accept, restarts < MAX_RESTARTS, &mut decode).await {
                Err(failure) if failure.is(410) && restarts < MAX_RESTARTS => {
                    restarts += 1;
                    debug!("restarting the list of {}: its snapshot has expired", query.resource.plural);
                }
                outcome => return outcome,
            }
        }
    }

    async fn read_pages<T>(
        &self,
        query: Query<'_>,
        accept: &'static str,
        is_paged: bool,
        decode: &mut impl FnMut(&str) -> serde_json::Result<Option<T>>,
    ) -> Result<Listed<T>, Failure> {
        let mut items = Vec::new();
        let mut token = String::new();

        loop {
            let call = if is_paged || !token.is_empty() { query.page(accept, &token) } else { query.whole(accept) };
            let body = self.send_with_retries(&call).await?;
            let page = Page::parse(&call, &body)?;

            for json in page.items.unwrap_or_default() {
                let item = decode(json.get()).map_err(|error| Failure::unreadable_because(&call, error))?;
                items.extend(item);
            }

            token = page.metadata.r#continue;
            if token.is_empty() {
                return Ok(Listed { items, version: page.metadata.resource_version });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use http::Response;
    use serde_json::json;

    use super::*;

    fn page(name: &str, token: &str) -> Response<String> {
        let page = json!({"kind": "PodList", "metadata": {"continue": token}, "items": [{"metadata": {"name": name}}]});
        Response::new(page.to_string())
    }

    /// Lists two pages of one pod each, from a server whose snapshot expires between them `expiries` times.
    async fn list_names(expiries: usize) -> Result<Vec<String>, Failure> {
        let asked = AtomicUsize::new(0);
        let api = Api::answering(move |path| {
            if !path.contains("limit=") {
                return page("whole", "");
            }
            if !path.ends_with("continue=next") {
                return page("a", "next");
            }
            let earlier_requests = asked.fetch_add(1, Ordering::Relaxed);
            if earlier_requests < expiries {
                return Response::builder().status(410).body(String::new()).unwrap();
            }
            page("b", "")
        });

        let objects = api.list_metadata(Query::all(&Resource::pods())).await?;
        Ok(objects.into_iter().map(|object| object.name).collect())
    }

    #[test]
    fn a_watch_leaves_out_empty_parameters() {
        let call = Query::all(&Resource::pods()).watch("", 300);
        assert_eq!(call.path(), "/api/v1/pods?watch=true&allowWatchBookmarks=true&timeoutSeconds=300");
    }

    #[test]
    fn a_page_escapes_its_token_and_selector() {
        let query = Query { resource: &Resource::pods(), namespace: "ns", labels: "a/b=c", fields: "" };
        let expected = "/api/v1/namespaces/ns/pods?limit=500&continue=x%2By&labelSelector=a%2Fb%3Dc";
        assert_eq!(query.page(WHOLE, "x+y").path(), expected);
    }

    #[tokio::test]
    async fn a_list_that_starts_again_repeats_no_object() {
        assert_eq!(list_names(MAX_RESTARTS - 1).await.unwrap(), ["a", "b"]);
    }

    #[tokio::test]
    async fn a_list_whose_snapshot_keeps_expiring_comes_whole() {
        assert_eq!(list_names(usize::MAX).await.unwrap(), ["whole"]);
    }

    #[test]
    fn a_status_is_not_an_empty_list() {
        let failure = Page::parse(&Call::get("/".into()), br#"{"kind": "Status", "metadata": {}}"#).err().unwrap();
        assert!(failure.message.ends_with("and not a list"), "{failure}");
    }
}
