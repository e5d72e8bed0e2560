//! Refuses a workload whose controller would adopt someone else's pods.
//!
//! A controller takes every object that matches its selector and has no controller yet. It deletes those that are too
//! many, and the rest go with the workload.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    api::{Api, Key, Metadata, Query, Resource},
    error::{Error, Result},
    names::RUN_LABEL,
};

/// A workload that is about to be created.
pub(super) struct Adopter<'a> {
    pub resource: &'a Resource,
    pub key: &'a Key,
    /// Its `spec.selector`.
    pub selector: &'a Value,
}

impl Adopter<'_> {
    pub async fn refuse_if_harmful(&self, api: &Api, run_id: &str) -> Result<()> {
        let Some(resource) = self.adopted_resource() else { return Ok(()) };
        let Some(selector) = self.parsed_selector() else { return Ok(()) };
        let labels = format!("{selector},{RUN_LABEL}!={run_id}");

        let query = Query { resource: &resource, namespace: self.key.namespace(), labels: &labels, fields: "" };
        let pick = |object: Metadata| self.would_adopt(&object).then(|| object.key());
        let adopted = match api.pick_from_metadata(query, pick).await {
            Ok(adopted) => adopted,
            // The create reports a malformed selector better, and a role need not allow this list.
            Err(failure) if failure.is(400) || failure.is(403) => return Ok(()),
            Err(failure) => return Err(failure.into()),
        };

        let Some(example) = adopted.first() else { return Ok(()) };
        let message = format!(
            "the {} {} would adopt the {} {example}, which this run did not make, and delete it",
            self.resource.kind, self.key, resource.kind
        );
        Err(Error::cluster(message).hint("give it a narrower selector, or another namespace"))
    }

    fn adopted_resource(&self) -> Option<Resource> {
        match (self.resource.group(), &*self.resource.kind) {
            ("apps", "Deployment") => Some(Resource::apps("ReplicaSet")),
            ("apps", "DaemonSet" | "ReplicaSet" | "StatefulSet") | ("batch", "Job") | ("", "ReplicationController") => {
                Some(Resource::pods())
            }
            _ => None,
        }
    }

    fn would_adopt(&self, object: &Metadata) -> bool {
        if object.has_controller() || object.deletion_timestamp.is_some() {
            return false;
        }

        // A StatefulSet takes only pods with the names that it would give them.
        let set = object.name.rsplit_once('-').map(|(set, _ordinal)| set);
        &*self.resource.kind != "StatefulSet" || set == Some(self.key.name())
    }

    /// `None` means that the selector is empty or malformed.
    fn parsed_selector(&self) -> Option<Selector> {
        let is_plain_map = &*self.resource.kind == "ReplicationController";
        let written = if is_plain_map { &json!({"matchLabels": self.selector}) } else { self.selector };

        let selector = Selector::try_from(LabelSelector::deserialize(written).ok()?).ok()?;
        (!selector.selects_all()).then_some(selector)
    }
}
