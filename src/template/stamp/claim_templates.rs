//! Gives the run's label to the claim templates of a StatefulSet.
//!
//! The claims that its controller makes have no owner, and outlive it. They get the labels of their template, which
//! tells them from a claim of the same name that was there before.

use serde_json::{Value, json};

use crate::{
    names::RUN_LABEL,
    template::object::{Object, has_type},
};

/// Any other object stays as it is. So does a malformed template, which the server will refuse.
pub(super) fn label(object: &mut Object, run_id: &str) {
    if !has_type(object, "apps/v1", "StatefulSet") {
        return;
    }
    let templates = object.get_mut("spec").and_then(|spec| spec.get_mut("volumeClaimTemplates"));
    let Some(Value::Array(templates)) = templates else { return };

    for template in templates {
        let labels = &template["metadata"]["labels"];
        if template["metadata"].is_object() && (labels.is_null() || labels.is_object()) {
            json_patch::merge(template, &json!({"metadata": {"labels": {RUN_LABEL: run_id}}}));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels_after_stamp(api_version: &str) -> Value {
        let template = json!({"metadata": {"name": "data", "labels": {"tier": "gold"}}});
        let spec = json!({"volumeClaimTemplates": [template]});
        let mut object = json!({"apiVersion": api_version, "kind": "StatefulSet", "spec": spec});

        label(object.as_object_mut().unwrap(), "r");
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
