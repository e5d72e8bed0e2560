//! Does the namespace controller's work for the run's deleted namespaces, where no such controller runs.

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::{CONCURRENCY, ROOT_CA, Sweeper, order::Stage};
use crate::{
    api::{Call, Failure, Key, Resource},
    error::Result,
    names::RUN_LABEL,
};

/// Emptying one namespace sends many deletes at once itself.
const NAMESPACES_EMPTIED_AT_ONCE: usize = CONCURRENCY / 4;

impl Sweeper {
    /// Empties and finalizes namespaces that the run deleted while it goes on.
    pub(in crate::load) async fn release_namespaces(mut self, namespaces: &[Key]) -> Result<()> {
        self.resources.retain(|resource| resource.namespaced);
        self.resources.sort_by_key(Stage::of);

        let namespaces = stream::iter(namespaces).map(Ok);
        namespaces.try_for_each_concurrent(NAMESPACES_EMPTIED_AT_ONCE, |namespace| self.release(namespace)).await
    }

    async fn release(&self, namespace: &Key) -> Result<()> {
        if self.has_controller(namespace).await? {
            return Ok(());
        }

        let mut faults = self.remove_each(&self.resources, namespace.name()).await?;
        match faults.pop() {
            Some(fault) => Err(fault),
            None => Ok(self.finalize(namespace).await?),
        }
    }

    /// Finalizes namespaces that are deleted and emptied already.
    pub(super) async fn finalize_unattended(&self, namespaces: Vec<Key>) -> Result<(), Failure> {
        let finalize = async |namespace: Key| {
            if self.has_controller(&namespace).await? {
                return Ok(());
            }
            self.finalize(&namespace).await
        };
        stream::iter(namespaces).map(Ok).try_for_each_concurrent(CONCURRENCY, finalize).await
    }

    /// Whether a controller-manager has left its ConfigMap in this namespace or in `default`.
    async fn has_controller(&self, namespace: &Key) -> Result<bool, Failure> {
        for witness in [namespace.name(), "default"] {
            match self.api.metadata(&Resource::config_maps(), &Key::new(witness, ROOT_CA)).await {
                Ok(None) => {}
                Ok(Some(_)) => return Ok(true),
                // In doubt, the namespace is left to a controller.
                Err(failure) if failure.is(403) => return Ok(true),
                Err(failure) => return Err(failure),
            }
        }
        Ok(false)
    }

    async fn finalize(&self, namespace: &Key) -> Result<(), Failure> {
        match self.remove_own_finalizer(namespace).await {
            // After a conflict, someone else is at work on the namespace. The wait for it shows whether that ends.
            Err(failure) if failure.is_gone() || failure.is_lost_race() => Ok(()),
            outcome => outcome,
        }
    }

    /// Removes the `kubernetes` finalizer from a deleted namespace of the run. Those of others stay.
    async fn remove_own_finalizer(&self, namespace: &Key) -> Result<(), Failure> {
        let resource = Resource::namespaces();
        let mut object: Value = self.api.read(&Call::read(&resource, namespace)).await?;

        let is_own = object["metadata"]["labels"][RUN_LABEL] == *self.run_id;
        let is_deleted = object["metadata"]["deletionTimestamp"].is_string();
        if !is_own || !is_deleted {
            return Ok(());
        }

        let finalizers = object["spec"]["finalizers"].as_array().into_iter().flatten();
        let others: Vec<&Value> = finalizers.filter(|name| *name != "kubernetes").collect();
        object["spec"] = json!({"finalizers": others});

        let call = Call::replace(&resource, namespace, &object).subresource("finalize");
        self.api.send_with_retries(&call).await?;
        Ok(())
    }
}
