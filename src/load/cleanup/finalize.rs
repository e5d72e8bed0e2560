//! Does the namespace controller's work for the run's deleted namespaces, where no such controller runs.

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Sweeper, places::Place, throttle::CONCURRENCY};
use crate::{
    api::{Call, Failure, Key, Metadata, Resource},
    error::Result,
    load::unattended::has_controller_in,
};

/// Emptying one namespace sends many deletes at once itself.
const NAMESPACES_EMPTIED_AT_ONCE: usize = CONCURRENCY / 4;

impl Sweeper {
    /// Empties and finalizes namespaces that the run deleted while it goes on.
    pub(in crate::load) async fn release_namespaces(mut self, namespaces: &[Key]) -> Result<()> {
        // The script has asked for these namespaces to go, so no copy in them is spared.
        self.trusts_label = true;
        let mut places = self.places.at(|_| true);
        places.retain(|place| place.resource.namespaced);

        let release = |namespace| self.release(namespace, &places);
        stream::iter(namespaces).map(Ok).try_for_each_concurrent(NAMESPACES_EMPTIED_AT_ONCE, release).await
    }

    async fn release(&self, namespace: &Key, places: &[&Place]) -> Result<()> {
        if self.has_controller(namespace).await? {
            return Ok(());
        }

        self.drain_or_fail(places, namespace.name()).await?;
        let fault = self.notes.lock().faults.last().cloned();
        match fault {
            Some(fault) => Err(fault),
            None => Ok(self.finalize(namespace).await?),
        }
    }

    /// Finalizes namespaces that are deleted and emptied already.
    pub(super) async fn finalize_unattended(&self, mut namespaces: Vec<Key>) -> Result<(), Failure> {
        namespaces.retain(|namespace| !self.notes.lock().attended_namespaces.contains(namespace));

        let finalize = async |namespace: Key| {
            if !self.has_controller(&namespace).await? {
                self.finalize(&namespace).await?;
            }
            self.notes.lock().attended_namespaces.insert(namespace);
            Ok(())
        };
        stream::iter(namespaces).map(Ok).try_for_each_concurrent(CONCURRENCY, finalize).await
    }

    /// Whether a controller-manager has left its ConfigMap in this namespace or in `default`.
    async fn has_controller(&self, namespace: &Key) -> Result<bool, Failure> {
        Ok(has_controller_in(&self.throttle, namespace.name()).await?
            || has_controller_in(&self.throttle, "default").await?)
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
        let read = Call::read(&resource, namespace);
        let unreadable = |error| Failure::unreadable_because(&read, error);

        let mut object: Value = serde_json::from_slice(&self.throttle.send(&read).await?).map_err(unreadable)?;
        let metadata = Metadata::deserialize(&object["metadata"]).map_err(unreadable)?;
        if metadata.deletion_timestamp.is_none() || !self.is_own(&resource, &metadata).await? {
            return Ok(());
        }

        let finalizers = object["spec"]["finalizers"].as_array().into_iter().flatten();
        let others: Vec<&Value> = finalizers.filter(|name| *name != "kubernetes").collect();
        object["spec"] = json!({"finalizers": others});

        let call = Call::replace(&resource, namespace, &object).subresource("finalize");
        self.throttle.send(&call).await?;
        Ok(())
    }
}
