//! Lets deleted claims and volumes go on a cluster that has no controller-manager.
//!
//! The API server and the scheduler protect these with finalizers that only that program removes. Without it, an
//! object that the user has asked to delete would stay for ever.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use crate::{
    api::{Api, Call, Failure, Key, Patch, Resource},
    names::{ATTRIBUTES_CLASS_PROTECTION, CLAIM_PROTECTION, VOLUME_PROTECTION},
};

/// The controller-manager puts this ConfigMap into every namespace, which shows that one is running.
pub(super) const ROOT_CA: &str = "kube-root-ca.crt";
const RELEASED_AT_ONCE: usize = 16;

/// An object that is deleted, or is about to be.
pub(super) struct Doomed {
    pub key: Key,
    pub uid: Arc<str>,
}

/// Sends a call whose answer is of no interest, with whatever pacing and retries its owner uses.
pub(super) trait Sender: Sync {
    fn send(&self, call: &Call) -> impl Future<Output = Result<(), Failure>> + Send;
}

impl Sender for Api {
    async fn send(&self, call: &Call) -> Result<(), Failure> {
        self.send_with_retries(call).await.map(drop)
    }
}

/// Whether a controller-manager has left its ConfigMap in this namespace. In doubt, it counts as running.
pub(super) async fn has_controller_in(sender: &impl Sender, namespace: &str) -> Result<bool, Failure> {
    match sender.send(&Call::read(&Resource::config_maps(), &Key::new(namespace, ROOT_CA))).await {
        Err(failure) if failure.is(404) => Ok(false),
        Err(failure) if !failure.is(403) => Err(failure),
        _ => Ok(true),
    }
}

/// The finalizer with which Kubernetes itself protects the objects of a resource.
pub(super) fn protection_of(resource: &Resource) -> Option<&'static str> {
    match (resource.group(), &*resource.plural) {
        ("", "persistentvolumeclaims") => Some(CLAIM_PROTECTION),
        ("", "persistentvolumes") => Some(VOLUME_PROTECTION),
        ("storage.k8s.io", "volumeattributesclasses") => Some(ATTRIBUTES_CLASS_PROTECTION),
        ("resource.k8s.io", "resourceclaims") => Some("resource.kubernetes.io/delete-protection"),
        _ => None,
    }
}

/// Whether the resource has such a finalizer, and no controller-manager to remove it.
pub(super) async fn needs_release(sender: &impl Sender, resource: &Resource) -> Result<bool, Failure> {
    Ok(protection_of(resource).is_some() && !has_controller_in(sender, "default").await?)
}

/// Removes that finalizer from each object. Other finalizers stay.
pub(super) async fn release(sender: &impl Sender, resource: &Resource, objects: Vec<Doomed>) -> Result<(), Failure> {
    let Some(finalizer) = protection_of(resource) else { return Ok(()) };

    let release_one = |Doomed { key, uid }| async move {
        let patch = json!({"metadata": {"uid": &*uid, "$deleteFromPrimitiveList/finalizers": [finalizer]}});
        match sender.send(&Call::patch(resource, &key, Patch::Strategic, &patch)).await {
            // The uid makes the server refuse the patch for another object that has taken the name.
            Err(failure) if failure.is_gone() || failure.to_string().contains("metadata.uid") => Ok(()),
            // The object may not have the finalizer at all. If it does, the wait for it names the finalizer.
            Err(failure) if failure.is(403) => Ok(()),
            outcome => outcome,
        }
    };
    stream::iter(objects).map(Ok).try_for_each_concurrent(RELEASED_AT_ONCE, release_one).await
}
