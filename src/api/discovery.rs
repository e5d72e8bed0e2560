//! Which resource serves a kind.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use serde::Deserialize;

use super::{Api, Call, Failure, Resource};
use crate::{
    error::{Error, Result},
    input::suggest,
    names,
};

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

    fn resource(&self, api_version: &str) -> Resource {
        Resource::new(api_version, &self.kind, &self.name, self.namespaced)
    }
}

pub(crate) struct Discovery {
    api: Api,
    known: Mutex<HashMap<String, Arc<[Entry]>>>,
}

impl Discovery {
    pub fn new(api: Api) -> Self {
        Self { api, known: Mutex::default() }
    }

    pub async fn resource(&self, api_version: &str, kind: &str) -> Result<Resource> {
        if api_version.split('/').count() > 2 || !api_version.split('/').all(names::is_dns_subdomain) {
            return Err(Error::input(format!("{api_version:?} is not an apiVersion")));
        }
        let find = |entries: &[Entry]| {
            let entry = entries.iter().find(|entry| entry.kind == kind && !entry.is_subresource())?;
            Some(entry.resource(api_version))
        };
        let known = self.known.lock().get(api_version).and_then(|entries| find(entries));
        if let Some(resource) = known {
            return Ok(resource);
        }
        // A miss asks again, since a CRD may have been installed meanwhile.
        let entries = self.fetch(api_version).await?;
        find(&entries).ok_or_else(|| {
            if entries.is_empty() {
                let error = Error::input(format!("the cluster does not serve {kind} in {api_version}"));
                return error.hint("is its CustomResourceDefinition installed?");
            }
            let kinds = entries.iter().filter(|entry| !entry.is_subresource()).map(|entry| &entry.kind);
            suggest::unknown(&format!("{api_version} kind"), kind, kinds)
        })
    }

    /// By its kind or plural, in any case.
    pub async fn by_name(&self, name: &str) -> Result<Resource> {
        let all = self.deletable().await?;
        let found = all
            .iter()
            .find(|resource| [&resource.kind, &resource.plural].iter().any(|known| known.eq_ignore_ascii_case(name)));
        found
            .cloned()
            .ok_or_else(|| suggest::unknown("kind", name, all.iter().map(|resource| resource.kind.to_lowercase())))
    }

    /// At the first version of the group that serves it, the preferred one first.
    pub async fn in_group(&self, group: &str, kind: &str) -> Result<Option<Resource>, Failure> {
        let listing: serde_json::Value = match self.api.read(&Call::get(format!("/apis/{group}"))).await {
            Err(failure) if failure.is(404) => return Ok(None),
            listing => listing?,
        };
        let versions =
            [&listing["preferredVersion"]].into_iter().chain(listing["versions"].as_array().into_iter().flatten());
        for api_version in versions.filter_map(|version| version["groupVersion"].as_str()).collect::<Vec<_>>() {
            if let Some(entry) =
                self.fetch(api_version).await?.iter().find(|entry| entry.kind == kind && !entry.is_subresource())
            {
                return Ok(Some(entry.resource(api_version)));
            }
        }
        Ok(None)
    }

    pub async fn has_subresource(&self, resource: &Resource, name: &str) -> Result<bool, Failure> {
        let has = |entries: &[Entry]| {
            entries.iter().any(|entry| entry.name.split_once('/') == Some((&resource.plural, name)))
        };
        let known = self.known.lock().get(&*resource.api_version).cloned();
        Ok(has(&match known {
            Some(entries) => entries,
            None => self.fetch(&resource.api_version).await?,
        }))
    }

    /// Every resource that can be listed and deleted, at its preferred version.
    pub async fn deletable(&self) -> Result<Vec<Resource>, Failure> {
        let groups: serde_json::Value = self.api.read(&Call::get("/apis".into())).await?;
        let preferred = groups["groups"].as_array().into_iter().flatten();
        let preferred = preferred.filter_map(|group| group["preferredVersion"]["groupVersion"].as_str());
        let mut resources = Vec::new();
        for api_version in ["v1"].into_iter().chain(preferred).collect::<Vec<_>>() {
            let can = |entry: &Entry, verb: &str| entry.verbs.iter().any(|allowed| allowed == verb);
            let entries = match self.fetch_once(api_version).await {
                // An aggregated API that is down must not hold up all the others.
                Err(failure) if failure.is(503) => continue,
                Err(_) => self.fetch(api_version).await?,
                Ok(entries) => entries,
            };
            let usable =
                entries.iter().filter(|entry| !entry.is_subresource() && can(entry, "list") && can(entry, "delete"));
            resources.extend(usable.map(|entry| entry.resource(api_version)));
        }
        Ok(resources)
    }

    async fn fetch_once(&self, api_version: &str) -> Result<Arc<[Entry]>, Failure> {
        let mut impatient = self.api.clone();
        impatient.patience.retry_for = std::time::Duration::ZERO;
        self.fetch_with(&impatient, api_version).await
    }

    async fn fetch(&self, api_version: &str) -> Result<Arc<[Entry]>, Failure> {
        self.fetch_with(&self.api, api_version).await
    }

    async fn fetch_with(&self, api: &Api, api_version: &str) -> Result<Arc<[Entry]>, Failure> {
        #[derive(Deserialize)]
        struct Listing {
            resources: Option<Vec<Entry>>,
        }
        let entries: Arc<[Entry]> = match api.read::<Listing>(&Call::get(Resource::root(api_version))).await {
            Err(failure) if failure.is(404) => Arc::default(),
            listing => listing?.resources.unwrap_or_default().into(),
        };
        self.known.lock().insert(api_version.to_owned(), entries.clone());
        Ok(entries)
    }
}
