//! Putting a pod on a node.

use serde_json::{Value, json};

use super::{
    json::Lenient,
    rules::set_condition,
    status::{Outcome, Status},
    write::{Part, Write},
};

impl Write<'_> {
    /// `metadata` is a Binding's: its uid and version are preconditions, and its annotations go to the pod.
    pub fn bind(&mut self, node: &str, metadata: &Value) -> Outcome<()> {
        let bound = self.update(Part::Internal, |write, old| {
            write.check_uid(&metadata["uid"], old)?;
            let obstacle = match old["spec"]["nodeName"].as_str() {
                _ if old["metadata"]["deletionTimestamp"].is_string() => {
                    Some("is being deleted, cannot be assigned to a host".to_owned())
                }
                Some(current) => Some(format!("is already assigned to node {current:?}")),
                None => {
                    old["spec"]["schedulingGates"].is_array().then(|| "has non-empty .spec.schedulingGates".to_owned())
                }
            };
            if let Some(obstacle) = obstacle {
                return Err(Status::conflict(write.resource, write.name, format!("pod {} {obstacle}", write.name)));
            }
            let mut pod = old.clone();
            pod.child("spec").set("nodeName", node);
            pod.child("status").remove("nominatedNodeName");
            if let Some(version) = metadata.get("resourceVersion") {
                pod.child("metadata").set("resourceVersion", version.clone());
            }
            for (key, value) in metadata["annotations"].entries() {
                pod.child("metadata").child("annotations").set(key, value.clone());
            }
            set_condition(&mut pod, json!({"type": "PodScheduled", "status": "True"}));
            Ok(pod)
        });
        bound.map(drop)
    }
}
