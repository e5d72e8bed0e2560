//! The namespaces that load needs.

use serde_json::json;

use super::{Load, Target};
use crate::{
    api::{Call, Key, Resource},
    error::Result,
};

/// Where a group goes that does not name its namespace.
#[derive(Clone)]
pub(crate) struct Placement {
    /// From `-n`. It wins over the template's own.
    pub forced: Option<String>,
    /// From the kubeconfig.
    pub fallback: String,
}

impl Load {
    /// Creates the namespace and its `default` ServiceAccount if they are missing. Without the account, a pod gets 403.
    pub(super) async fn prepare_namespace(&self, namespace: &str) -> Result<()> {
        let mut prepared = self.prepared_namespaces.lock().await;
        if !namespace.is_empty() && !prepared.contains(namespace) {
            self.create_if_missing(&Resource::namespaces(), &Key::new("", namespace)).await?;
            self.create_if_missing(&Resource::service_accounts(), &Key::new(namespace, "default")).await?;
            prepared.insert(namespace.to_owned());
        }
        Ok(())
    }

    async fn create_if_missing(&self, resource: &Resource, key: &Key) -> Result<()> {
        match self.control.metadata(resource, key).await {
            Ok(None) => {}
            // Who may not look at these can still work in a namespace that was made for them.
            Err(failure) if !failure.is(403) => return Err(failure.into()),
            _ => return Ok(()),
        }
        let mut object = json!({"apiVersion": "v1", "kind": &*resource.kind, "metadata": {"name": key.name()}});
        object.as_object_mut().map(|object| self.stamp.apply(object)).transpose()?;
        self.touch(resource);
        let (control, call) = (self.control.clone(), Call::create(resource, key, object.to_string()));
        // Tracked, so that clean-up cannot look for the object before it is there.
        match self.operations.spawn_on(async move { control.persist(&call).await }, &self.context.io).await {
            Ok(Err(failure)) if !failure.is(409) => Err(failure.into()),
            _ => Ok(()),
        }
    }

    /// Lets the namespaces that a run removed from a group finish deleting.
    pub(super) async fn release_namespaces(&self, target: &Target) -> Result<()> {
        let removed: Vec<Key> = self.tracker.lock().removed(target.table, &target.group).iter().cloned().collect();
        self.prepared_namespaces.lock().await.retain(|name| !removed.iter().any(|key| key.name() == name));
        match self.sweeper() {
            Some(sweeper) => sweeper.release_namespaces(&removed).await,
            None => Ok(()),
        }
    }
}
