//! Refuses a workload whose controller would adopt someone else's pods.
//!
//! A controller takes every object that matches its selector and has no controller yet. It deletes those that are too
//! many, and the rest go with the workload.

use serde_json::Value;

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
        let Some(mut requirements) = self.requirements() else { return Ok(()) };
        requirements.push(format!("{RUN_LABEL}!={run_id}"));

        let query = Query { resource: &resource, namespace: self.key.namespace(), labels: &requirements.join(",") };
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
        let has_controller = object.owner_references.iter().any(|owner| owner.controller == Some(true));
        if has_controller || object.deletion_timestamp.is_some() {
            return false;
        }

        // A StatefulSet takes only pods with the names that it would give them.
        let set = object.name.rsplit_once('-').map(|(set, _ordinal)| set);
        &*self.resource.kind != "StatefulSet" || set == Some(self.key.name())
    }

    /// The parts of the selector, as a list request takes them. `None` means that it is empty or malformed.
    fn requirements(&self) -> Option<Vec<String>> {
        let is_plain_map = &*self.resource.kind == "ReplicationController";
        let labels = if is_plain_map { self.selector } else { &self.selector["matchLabels"] };

        let mut requirements = Vec::new();
        for (key, value) in labels.as_object().into_iter().flatten() {
            requirements.push(format!("{key}={}", value.as_str()?));
        }
        for expression in self.selector["matchExpressions"].as_array().into_iter().flatten() {
            requirements.push(requirement_of(expression)?);
        }
        (!requirements.is_empty()).then_some(requirements)
    }
}

fn requirement_of(expression: &Value) -> Option<String> {
    let key = expression["key"].as_str()?;
    let values: Vec<&str> = expression["values"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    let values = values.join(",");

    match expression["operator"].as_str()? {
        "In" => Some(format!("{key} in ({values})")),
        "NotIn" => Some(format!("{key} notin ({values})")),
        "Exists" => Some(key.to_owned()),
        "DoesNotExist" => Some(format!("!{key}")),
        _ => None,
    }
}
