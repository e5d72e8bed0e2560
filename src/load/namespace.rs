//! The namespaces that load needs.

use serde_json::{Value, json};

use super::{Load, Target};
use crate::{
    api::{Call, Key, Metadata, Resource, WithMetadata},
    context::joined,
    error::{Error, Result},
    names::RUN_LABEL,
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
    /// Where an object of `resource` is, if the user has `named` a namespace or not.
    pub fn namespace_for(&self, resource: &Resource, named: Option<String>) -> Result<Option<String>> {
        match (resource.namespaced, named.or(self.placement.forced.clone().filter(|_| resource.namespaced))) {
            (true, Some(name)) if !crate::names::is_dns_label(&name) => {
                Err(Error::input(format!("{name:?} cannot name a namespace")))
            }
            (true, named) => Ok(named.or(Some(self.placement.fallback.clone()))),
            (false, Some(name)) => {
                Err(Error::input(format!("a {} has no namespace, so it cannot be in {name:?}", resource.kind)))
            }
            (false, None) => Ok(None),
        }
    }

    /// Creates the namespace and its `default` ServiceAccount if they are missing. Without the account, a pod gets 403.
    pub async fn prepare_namespace(&self, namespace: &str) -> Result<()> {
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
        self.create_unmeasured(resource, key, &object).await.map(drop)
    }

    /// `None` if the name is taken.
    pub async fn create_unmeasured(&self, resource: &Resource, key: &Key, object: &Value) -> Result<Option<Metadata>> {
        self.touch(resource);
        let (control, call) = (self.control.clone(), Call::create(resource, key, object.to_string()));
        // Tracked, so that clean-up cannot look for the object before it is there.
        let creating = self.context.halt.on_panic(async move { control.read::<WithMetadata>(&call).await });
        match joined(self.unmeasured_creates.spawn_on(creating, &self.context.background)).await? {
            Err(failure) if failure.is_name_taken() && failure.follows_lost_answer => {
                let found = self.control.metadata(resource, key).await?;
                Ok(found.filter(|found| found.labels.get(RUN_LABEL) == self.stamp.run_id.as_ref()))
            }
            Err(failure) if failure.is_name_taken() => Ok(None),
            made => Ok(Some(made?.metadata)),
        }
    }

    /// Lets the namespaces that a run removed from a group finish deleting.
    pub(super) async fn release_namespaces(&self, target: &Target) -> Result<()> {
        let removed: Vec<Key> =
            self.tracker.read(|state| state[target.table].removed(&target.group).iter().cloned().collect());
        self.prepared_namespaces.lock().await.retain(|name| !removed.iter().any(|key| key.name() == name));
        match self.sweeper() {
            Some(sweeper) => sweeper.release_namespaces(&removed).await,
            None => Ok(()),
        }
    }
}
