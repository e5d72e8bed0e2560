//! A Machine as the watch showed it, and the rule for which group it is in.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    api::Key,
    error::{Error, Result},
    state::{Detail, Table, WholeObject},
};

/// A controller that has to shrink a group takes the Machines with this annotation first.
pub(super) const DELETE_MARK: &str = "cluster.x-k8s.io/delete-machine";
pub(super) const SET_LABEL: &str = "cluster.x-k8s.io/set-name";
pub(super) const DEPLOYMENT_LABEL: &str = "cluster.x-k8s.io/deployment-name";

#[derive(Clone)]
pub(super) struct Machine {
    pub key: Key,
    object: Arc<WholeObject>,
}

impl Machine {
    pub fn uid(&self) -> &str {
        self.object.json["metadata"]["uid"].as_str().unwrap_or_default()
    }

    /// The value of its delete mark, or null if it has none.
    pub fn mark(&self) -> &Value {
        &self.object.json["metadata"]["annotations"][DELETE_MARK]
    }

    pub fn is_deleting(&self) -> bool {
        self.object.json["metadata"]["deletionTimestamp"].is_string()
    }

    pub fn node(&self) -> Option<Key> {
        let name = self.object.json["status"]["nodeRef"]["name"].as_str()?;
        (!name.is_empty()).then(|| Key::new("", name))
    }

    /// The id by which cluster-autoscaler knows the Machine. `None` means that only its Node can tell.
    pub fn provider_id(&self) -> Option<String> {
        if let Some(stage) = self.stage_without_id() {
            return Some(format!("{stage}-machine-{}_{}", self.key.namespace(), self.key.name()));
        }

        let id = self.object.json["spec"]["providerID"].as_str()?;
        (!id.is_empty()).then(|| id.to_owned())
    }

    /// cluster-autoscaler makes up an id for a Machine that is in one of these stages.
    fn stage_without_id(&self) -> Option<&'static str> {
        if self.has_failed() {
            Some("failed")
        } else if self.is_deleting() {
            Some("deleting")
        } else if self.node().is_none() {
            Some("pending")
        } else {
            None
        }
    }

    /// cluster-autoscaler asks for both signs, since a message may be left over from a failure that has passed.
    fn has_failed(&self) -> bool {
        let status = &self.object.json["status"];
        let has_message =
            status["failureMessage"].is_string() || status["deprecated"]["v1beta1"]["failureMessage"].is_string();
        has_message && status["phase"] == "Failed"
    }
}

/// Tells which Machines are a group's.
#[derive(Clone)]
pub(super) struct Ownership {
    namespace: String,
    selector: Selector,
    uid: Value,
    /// The group's name, if it is a MachineDeployment.
    deployment: Option<Value>,
}

impl Ownership {
    pub fn of(group: &Value, namespace: &str) -> Result<Self> {
        let invalid = || Error::cluster("its selector is invalid");
        let selector = Option::<LabelSelector>::deserialize(&group["spec"]["selector"]);
        let selector = selector.map_err(|error| invalid().because(error))?.unwrap_or_default();
        let selector = Selector::try_from(selector).map_err(|error| invalid().because(error))?;

        let metadata = &group["metadata"];
        let deployment = (group["kind"] == "MachineDeployment").then(|| metadata["name"].clone());
        Ok(Self { namespace: namespace.to_owned(), selector, uid: metadata["uid"].clone(), deployment })
    }

    /// The group's Machines in the table of all Machines, sorted by name.
    pub fn machines_in(&self, all: &Table) -> Vec<Machine> {
        let mut machines = Vec::new();
        for seen in all.objects().filter(|seen| seen.key.namespace() == self.namespace) {
            if let Detail::Whole(object) = &seen.detail
                && self.includes(object)
            {
                machines.push(Machine { key: seen.key.clone(), object: object.clone() });
            }
        }

        machines.sort_by(|a, b| a.key.cmp(&b.key));
        machines
    }

    fn includes(&self, machine: &WholeObject) -> bool {
        if !self.selector.selects_all() {
            return self.selector.matches(&machine.labels);
        }

        // An empty selector would claim the Machines of every other group, so owners decide in its place.
        let metadata = &machine.json["metadata"];
        let mut owners = metadata["ownerReferences"].as_array().into_iter().flatten();
        let is_owned = owners.any(|owner| owner["uid"] == self.uid);
        let names_deployment = self.deployment.as_ref() == Some(&metadata["labels"][DEPLOYMENT_LABEL]);
        is_owned || names_deployment
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn group(kind: &str, selector: Value) -> Result<Ownership> {
        let object = json!({"kind": kind, "metadata": {"name": "pool", "uid": "u1"}, "spec": {"selector": selector}});
        Ownership::of(&object, "default")
    }

    fn machine(metadata: Value) -> WholeObject {
        WholeObject::new(json!({"metadata": metadata}))
    }

    #[test]
    fn a_machine_has_failed_only_with_a_message_and_the_phase() {
        let cases = [
            (json!({"phase": "Failed", "failureMessage": "no quota"}), true),
            (json!({"phase": "Failed", "deprecated": {"v1beta1": {"failureMessage": "no quota"}}}), true),
            (json!({"phase": "Running", "failureMessage": "old"}), false),
            (json!({"phase": "Failed"}), false),
        ];
        for (status, has_failed) in cases {
            let object = Arc::new(WholeObject::new(json!({"status": status})));
            assert_eq!(Machine { key: Key::new("ns", "m"), object }.has_failed(), has_failed, "{status}");
        }
    }

    #[test]
    fn a_selector_needs_all_its_labels_and_expressions() {
        let expressions = json!([{"key": "zone", "operator": "NotIn", "values": ["b"]}]);
        let pool = group("MachineSet", json!({"matchLabels": {"pool": "a"}, "matchExpressions": expressions})).unwrap();

        assert!(pool.includes(&machine(json!({"labels": {"pool": "a"}}))));
        assert!(!pool.includes(&machine(json!({"labels": {"pool": "a", "zone": "b"}}))));
        assert!(!pool.includes(&machine(json!({"ownerReferences": [{"uid": "u1"}]}))));
    }

    #[test]
    fn without_a_selector_a_set_has_only_the_machines_that_it_owns() {
        let pool = group("MachineSet", Value::Null).unwrap();

        assert!(pool.includes(&machine(json!({"ownerReferences": [{"uid": "u1"}]}))));
        assert!(
            !pool.includes(&machine(json!({"ownerReferences": [{"uid": "u2"}], "labels": {DEPLOYMENT_LABEL: "pool"}})))
        );
    }

    #[test]
    fn without_a_selector_a_deployment_has_the_machines_that_name_it() {
        let pool = group("MachineDeployment", json!({})).unwrap();

        assert!(pool.includes(&machine(json!({"labels": {DEPLOYMENT_LABEL: "pool"}}))));
        assert!(!pool.includes(&machine(json!({}))));
    }

    #[test]
    fn an_unknown_operator_is_refused_and_claims_no_machines() {
        let selector = json!({"matchExpressions": [{"key": "pool", "operator": "Is", "values": ["a"]}]});

        let error = group("MachineSet", selector).err().unwrap().to_string();
        assert!(error.starts_with("its selector is invalid: "), "{error}");
    }
}
