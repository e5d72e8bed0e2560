//! The binding subresource, which puts a pod on a node.

use super::{
    json::{Lenient, Value, json},
    rules::set_condition,
    status::{Outcome, Status},
    write::{Part, Write},
};

impl Write<'_> {
    /// `metadata` is a Binding's: its uid and version are preconditions, and its annotations go to the pod.
    pub fn bind(&mut self, node: &str, metadata: &Value) -> Outcome<()> {
        self.update(Part::Internal, |write, old| {
            write.check_uid(&metadata["uid"], old)?;
            if let Some(obstacle) = obstacle(old) {
                return Err(Status::conflict(write.resource, write.name, format!("pod {} {obstacle}", write.name)));
            }

            Ok(bound(old, node, metadata))
        })?;
        Ok(())
    }
}

/// Why a pod cannot be bound, as the end of a sentence about it.
fn obstacle(pod: &Value) -> Option<String> {
    if pod["metadata"]["deletionTimestamp"].is_string() {
        return Some("is being deleted, cannot be assigned to a host".to_owned());
    }
    if let Some(node) = pod["spec"]["nodeName"].as_str() {
        return Some(format!("is already assigned to node {node:?}"));
    }
    if pod["spec"]["schedulingGates"].is_array() {
        return Some("has non-empty .spec.schedulingGates".to_owned());
    }
    None
}

fn bound(old: &Value, node: &str, binding_metadata: &Value) -> Value {
    let mut pod = old.clone();
    pod.child("spec").set("nodeName", node);
    pod.child("status").remove("nominatedNodeName");
    set_condition(&mut pod, json!({"type": "PodScheduled", "status": "True"}));

    // With the Binding's version in it, the pod is refused by the pipeline if that version is stale.
    let metadata = pod.child("metadata");
    if let Some(version) = binding_metadata.get("resourceVersion") {
        metadata.set("resourceVersion", version.clone());
    }
    for (key, value) in binding_metadata["annotations"].entries() {
        metadata.child("annotations").set(key, value.clone());
    }
    pod
}
