//! Gives the run's label to the claim templates of a StatefulSet.
//!
//! The claims that its controller makes have no owner, and outlive it. They get the labels of their template, which
//! tells them from a claim of the same name that was there before.

use bytes::Bytes;
use serde_json::{Value, json};

use crate::names::RUN_LABEL;

/// Any other object stays as it is. So does a malformed template, which the server will refuse.
pub(super) fn label(object: &mut Value, run_id: &str) {
    if object["apiVersion"] != "apps/v1" || object["kind"] != "StatefulSet" {
        return;
    }
    let Some(Value::Array(templates)) = object.pointer_mut("/spec/volumeClaimTemplates") else { return };

    for template in templates {
        let labels = &template["metadata"]["labels"];
        if template["metadata"].is_object() && (labels.is_null() || labels.is_object()) {
            json_patch::merge(template, &json!({"metadata": {"labels": {RUN_LABEL: run_id}}}));
        }
    }
}

pub(super) fn label_json(json: Bytes, run_id: &str) -> Bytes {
    let Ok(mut object) = serde_json::from_slice(&json) else { return json };
    label(&mut object, run_id);
    object.to_string().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels_after_stamp(api_version: &str) -> Value {
        let template = json!({"metadata": {"name": "data", "labels": {"tier": "gold"}}});
        let spec = json!({"volumeClaimTemplates": [template]});
        let mut object = json!({"apiVersion": api_version, "kind": "StatefulSet", "spec": spec});

        label(&mut object, "r");
        object["spec"]["volumeClaimTemplates"][0]["metadata"]["labels"].take()
    }

    #[test]
    fn a_claim_template_gains_the_label_and_keeps_its_own() {
        assert_eq!(labels_after_stamp("apps/v1"), json!({"tier": "gold", RUN_LABEL: "r"}));
    }

    #[test]
    fn a_look_alike_in_a_custom_resource_stays_as_it_is() {
        assert_eq!(labels_after_stamp("example.com/v1"), json!({"tier": "gold"}));
    }
}
