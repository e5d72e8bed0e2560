//! Decides which namespace an object is in, and creates the namespaces that are missing.

use std::{collections::HashSet, sync::Arc};

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::creations::Creations;
use crate::{
    api::{Api, Key, Resource},
    error::{Error, Result},
    names::is_dns_label,
};

const PREPARED_AT_ONCE: usize = 32;

/// Where a group goes that does not name its namespace.
#[derive(Clone)]
pub(crate) struct Placement {
    /// The namespace from `-n`. It wins over the template's own.
    pub forced: Option<String>,
    /// The namespace from the kubeconfig.
    pub fallback: String,
}

pub(crate) struct Namespaces {
    placement: Placement,
    control: Api,
    creations: Arc<Creations>,
    /// The lock is held while a namespace is created, so that a parallel branch waits for it.
    prepared: tokio::sync::Mutex<HashSet<String>>,
}

impl Namespaces {
    pub(super) fn new(placement: Placement, control: Api, creations: Arc<Creations>) -> Self {
        Self { placement, control, creations, prepared: Default::default() }
    }

    pub(super) fn forced(&self) -> Option<String> {
        self.placement.forced.clone()
    }

    /// The namespace of an object, given the one that the user has `named`. A cluster-scoped object has none.
    pub fn resolve(&self, resource: &Resource, named: Option<String>) -> Result<Option<String>> {
        if !resource.namespaced {
            let Some(name) = named else { return Ok(None) };
            return Err(Error::input(format!("a {} has no namespace, so it cannot be in {name:?}", resource.kind)));
        }

        match named.or_else(|| self.forced()) {
            Some(name) if is_dns_label(&name) => Ok(Some(name)),
            Some(name) => Err(Error::input(format!("{name:?} cannot name a namespace"))),
            None => Ok(Some(self.placement.fallback.clone())),
        }
    }

    /// The namespace of a search, which is empty for `*` and for a cluster-scoped resource.
    pub(super) fn resolve_or_all(&self, resource: &Resource, named: Option<String>) -> Result<String> {
        match named {
            Some(all) if all == "*" => Ok(String::new()),
            named => Ok(self.resolve(resource, named)?.unwrap_or_default()),
        }
    }

    /// Creates the namespace and its `default` ServiceAccount if they are missing. Without the account, a pod gets 403.
    pub async fn prepare(&self, namespace: &str) -> Result<()> {
        self.prepare_all(&[namespace]).await
    }

    pub(super) async fn prepare_all(&self, namespaces: &[&str]) -> Result<()> {
        let mut prepared = self.prepared.lock().await;
        let is_new = |namespace: &&&str| !namespace.is_empty() && !prepared.contains(**namespace);
        let new: Vec<String> = namespaces.iter().filter(is_new).map(|namespace| (*namespace).to_owned()).collect();

        let creating = stream::iter(new.clone()).map(|namespace| self.create_with_account(namespace));
        creating.buffer_unordered(PREPARED_AT_ONCE).try_collect::<()>().await?;

        prepared.extend(new);
        Ok(())
    }

    async fn create_with_account(&self, namespace: String) -> Result<()> {
        self.create_if_missing(&Resource::namespaces(), &Key::new("", &namespace)).await?;
        self.create_if_missing(&Resource::service_accounts(), &Key::new(&namespace, "default")).await
    }

    async fn create_if_missing(&self, resource: &Resource, key: &Key) -> Result<()> {
        match self.control.metadata(resource, key).await {
            Ok(None) => {}
            Ok(Some(_)) => return Ok(()),
            // A user who may not read these objects can still work in a namespace that was made for them.
            Err(failure) if failure.is(403) => return Ok(()),
            Err(failure) => return Err(failure.into()),
        }

        let mut object = json!({"apiVersion": "v1", "kind": &*resource.kind, "metadata": {"name": key.name()}});
        self.creations.stamp(&mut object)?;
        self.creations.create(resource, key, &object).await?;
        Ok(())
    }

    /// Forgets that namespaces were prepared, since the run is deleting them.
    pub(super) async fn forget(&self, doomed: &[Key]) {
        let mut prepared = self.prepared.lock().await;
        for namespace in doomed {
            prepared.remove(namespace.name());
        }
    }

    /// Lets namespaces that the run has deleted finish terminating.
    pub(super) async fn release(&self, deleted: &[Key]) -> Result<()> {
        match self.creations.sweeper() {
            Some(sweeper) => sweeper.release_namespaces(deleted).await,
            None => Ok(()),
        }
    }
}
