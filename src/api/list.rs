//! Lists and watches of a resource.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Api, Call, Failure, Key, Resource};

const PAGE_SIZE: &str = "500";
const WHOLE: &str = "application/json";
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
/// How often a list starts again because its snapshot expired between pages.
const RESTARTS: usize = 3;

#[derive(Clone, Copy)]
pub(crate) struct Query<'a> {
    pub resource: &'a Resource,
    /// Empty for all namespaces.
    pub namespace: &'a str,
    /// A label selector.
    pub labels: &'a str,
}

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
    pub finalizers: Vec<String>,
    pub resource_version: String,
    pub owner_references: Vec<OwnerReference>,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct OwnerReference {
    pub uid: String,
}

impl Metadata {
    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }
}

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
    r#continue: String,
}

impl<'a> Query<'a> {
    pub fn all(resource: &'a Resource) -> Self {
        Self { resource, namespace: "", labels: "" }
    }

    fn call(&self, verb: &'static str, accept: &'static str, parameters: &[(&str, &str)]) -> Call {
        let given =
            parameters.iter().copied().chain([("labelSelector", self.labels)]).filter(|(_, value)| !value.is_empty());
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
        Call::collection(
            verb,
            self.resource,
            format!("{}?{query}", self.resource.collection_path(self.namespace)),
            accept,
        )
    }

    pub fn watch(&self, version: &str, seconds: u64) -> Call {
        let seconds = seconds.to_string();
        let parameters = [
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", version),
            ("timeoutSeconds", &seconds),
        ];
        self.call("watch", WHOLE, &parameters)
    }
}

impl Api {
    /// Every object as `decode` makes it, and the version of the snapshot.
    pub async fn list<T>(
        &self,
        query: Query<'_>,
        decode: impl FnMut(&str) -> serde_json::Result<T>,
    ) -> Result<(Vec<T>, String), Failure> {
        self.list_as(query, WHOLE, decode).await
    }

    pub async fn list_metadata(&self, query: Query<'_>) -> Result<Vec<Metadata>, Failure> {
        let decode = |text: &str| serde_json::from_str(text).map(|object: WithMetadata| object.metadata);
        Ok(self.list_as(query, METADATA_ONLY, decode).await?.0)
    }

    /// `None` if there is no such object.
    pub async fn metadata(&self, resource: &Resource, key: &Key) -> Result<Option<Metadata>, Failure> {
        match self.read::<WithMetadata>(&Call::read(resource, key)).await {
            Err(failure) if failure.is(404) => Ok(None),
            found => Ok(Some(found?.metadata)),
        }
    }

    async fn list_as<T>(
        &self,
        query: Query<'_>,
        accept: &'static str,
        mut decode: impl FnMut(&str) -> serde_json::Result<T>,
    ) -> Result<(Vec<T>, String), Failure> {
        let (mut items, mut token, mut restarts) = (Vec::new(), String::new(), 0);
        loop {
            let call = query.call("list", accept, &[("limit", PAGE_SIZE), ("continue", &token)]);
            let body = match self.send_with_retries(&call).await {
                Err(failure) if failure.is(410) && restarts < RESTARTS => {
                    (items, token, restarts) = (Vec::new(), String::new(), restarts + 1);
                    continue;
                }
                answer => answer?,
            };
            let unreadable = |error| Failure::unreadable(&call, &error);
            let page: Page<'_> = serde_json::from_slice(&body).map_err(unreadable)?;
            if !page.kind.ends_with("List") {
                return Err(Failure::unreadable(&call, &format!("the answer is a {:?}, and not a list", page.kind)));
            }
            for item in page.items.unwrap_or_default() {
                items.push(decode(item.get()).map_err(unreadable)?);
            }
            token = page.metadata.r#continue;
            if token.is_empty() {
                return Ok((items, page.metadata.resource_version));
            }
        }
    }
}
