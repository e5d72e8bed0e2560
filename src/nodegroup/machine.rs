//! A Machine, and which group it is in.

use std::sync::Arc;

use serde_json::Value;

use super::NodeGroup;
use crate::{
    api::Key,
    names::RUN_LABEL,
    state::{Detail, State},
};

pub(super) const DELETE_MARK: &str = "cluster.x-k8s.io/delete-machine";
pub(super) const SET_LABEL: &str = "cluster.x-k8s.io/set-name";
pub(super) const DEPLOYMENT_LABEL: &str = "cluster.x-k8s.io/deployment-name";

#[derive(Clone)]
pub(super) struct Machine {
    pub key: Key,
    object: Arc<Value>,
}

impl Machine {
    pub fn uid(&self) -> &str {
        self.object["metadata"]["uid"].as_str().unwrap_or_default()
    }

    /// The run that made it.
    pub fn run(&self) -> Option<&str> {
        self.object["metadata"]["labels"][RUN_LABEL].as_str()
    }

    /// Null if it has none.
    pub fn mark(&self) -> &Value {
        &self.object["metadata"]["annotations"][DELETE_MARK]
    }

    pub fn is_deleting(&self) -> bool {
        self.object["metadata"]["deletionTimestamp"].is_string()
    }

    pub fn node(&self) -> Option<Key> {
        Some(Key::new("", self.object["status"]["nodeRef"]["name"].as_str().filter(|name| !name.is_empty())?))
    }

    /// As cluster-autoscaler names it. `None` if only its Node can tell.
    pub fn provider_id(&self) -> Option<String> {
        let status = &self.object["status"];
        let has_failed = status["failureMessage"].is_string()
            || status["deprecated"]["v1beta1"]["failureMessage"].is_string()
            || status["phase"] == "Failed";
        let stages = [("failed", has_failed), ("deleting", self.is_deleting()), ("pending", self.node().is_none())];
        match stages.into_iter().find(|(_, applies)| *applies) {
            Some((stage, _)) => Some(format!("{stage}-machine-{}_{}", self.key.namespace(), self.key.name())),
            None => self.object["spec"]["providerID"].as_str().filter(|id| !id.is_empty()).map(str::to_owned),
        }
    }

    fn belongs_to(&self, group: &Value) -> bool {
        let (metadata, selector) = (&self.object["metadata"], &group["spec"]["selector"]);
        let equal = selector["matchLabels"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, value)| metadata["labels"][key] == *value);
        let expressions = selector["matchExpressions"].as_array().into_iter().flatten().map(|expression| {
            let found = &metadata["labels"][expression["key"].as_str().unwrap_or_default()];
            let is_listed = expression["values"].as_array().is_some_and(|values| values.contains(found));
            match expression["operator"].as_str() {
                Some("In") => is_listed,
                Some("NotIn") => !is_listed,
                Some("Exists") => !found.is_null(),
                _ => found.is_null(),
            }
        });
        // An empty selector would claim the Machines of every other group.
        equal.chain(expressions).reduce(|all, this| all && this).unwrap_or_else(|| {
            let owns = |owner: &Value| owner["uid"] == group["metadata"]["uid"];
            metadata["ownerReferences"].as_array().is_some_and(|owners| owners.iter().any(owns))
                || group["kind"] == "MachineDeployment"
                    && metadata["labels"][DEPLOYMENT_LABEL] == group["metadata"]["name"]
        })
    }
}

impl NodeGroup {
    /// Sorted by name.
    pub(super) fn machines_in(&self, state: &State, group: &Value) -> Vec<Machine> {
        let near = state.objects(self.machines.table).filter(|seen| seen.key.namespace() == self.key.namespace());
        let machines = near.filter_map(|seen| match &seen.detail {
            Detail::Whole(object) => Some(Machine { key: seen.key.clone(), object: object.clone() }),
            _ => None,
        });
        let mut machines: Vec<_> = machines.filter(|machine| machine.belongs_to(group)).collect();
        machines.sort_by(|a, b| a.key.cmp(&b.key));
        machines
    }
}
