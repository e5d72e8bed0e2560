//! The rules for every object's metadata.

use std::fmt::Display;

use super::Rules;
use crate::{
    apiserver::{
        json::{Lenient, Value},
        status::Faults,
    },
    names,
};

const MAX_ANNOTATION_BYTES: usize = 256 << 10;
pub(super) const NAME_RULE: &str =
    "must consist of lower case alphanumeric characters or '-', and start and end with an alphanumeric one";
pub(super) const KEY_RULE: &str =
    "must be up to 63 alphanumeric characters, '-', '_' or '.', with an optional DNS prefix and '/'";
const LABEL_VALUE_RULE: &str = "a valid label must be empty or up to 63 alphanumeric characters, '-', '_' or '.'";

/// Admission comes before a name is generated, so its messages may have only the prefix.
pub(in crate::apiserver) fn name_in_messages(object: &Value) -> &str {
    let metadata = &object["metadata"];
    metadata.get("name").unwrap_or(&metadata["generateName"]).text()
}

/// Undoes a subresource's changes to the metadata that belongs to the object's owner.
pub(super) fn keep_metadata(object: &mut Value, old: &Value) {
    for field in ["labels", "annotations", "finalizers", "ownerReferences"] {
        object.child("metadata").set(field, old["metadata"][field].clone());
    }
}

/// `old` is the stored metadata, on an update.
pub(in crate::apiserver) fn validate_metadata(
    rules: &Rules,
    metadata: &Value,
    old: Option<&Value>,
    faults: &mut Faults,
) {
    match metadata["name"].text() {
        "" => faults.required("metadata.name"),
        name if !(rules.is_valid_name)(name) => faults.invalid("metadata.name", name, NAME_RULE),
        _ => {}
    }

    validate_labels(&metadata["labels"], "metadata.labels", faults);
    validate_annotations(&metadata["annotations"], faults);
    validate_finalizers(metadata["finalizers"].items(), faults);
    validate_owners(metadata["ownerReferences"].items(), faults);

    if let Some(old) = old {
        validate_update(metadata, old, faults);
    }
}

pub(in crate::apiserver) fn validate_labels(labels: &Value, path: impl Display, faults: &mut Faults) {
    for (key, value) in labels.entries() {
        if !names::is_qualified_name(key) {
            faults.invalid(&path, key.as_str(), KEY_RULE);
        }
        if !names::is_label_value(value.text()) {
            faults.invalid(&path, value.clone(), LABEL_VALUE_RULE);
        }
    }
}

fn validate_annotations(annotations: &Value, faults: &mut Faults) {
    let mut bytes = 0;
    for (key, value) in annotations.entries() {
        // Unlike a label's key, an annotation's may have capitals in its prefix.
        if !names::is_qualified_name(&key.to_lowercase()) {
            faults.invalid("metadata.annotations", key.as_str(), KEY_RULE);
        }
        bytes += key.len() + value.text().len();
    }

    if bytes > MAX_ANNOTATION_BYTES {
        faults.invalid("metadata.annotations", "", format!("may not be more than {MAX_ANNOTATION_BYTES} bytes"));
    }
}

fn validate_finalizers(finalizers: &[Value], faults: &mut Faults) {
    for finalizer in finalizers {
        if !names::is_qualified_name(finalizer.text()) {
            faults.invalid("metadata.finalizers", finalizer.clone(), KEY_RULE);
        }
    }
}

fn validate_owners(owners: &[Value], faults: &mut Faults) {
    for field in ["apiVersion", "kind", "name", "uid"] {
        if owners.iter().any(|owner| owner[field].text().is_empty()) {
            faults.invalid(format_args!("metadata.ownerReferences.{field}"), "", "must not be empty");
        }
    }

    let controllers = owners.iter().filter(|owner| owner["controller"] == true).count();
    if controllers > 1 {
        faults.invalid(
            "metadata.ownerReferences",
            owners.to_vec(),
            "only one reference can have Controller set to true",
        );
    }
}

fn validate_update(metadata: &Value, old: &Value, faults: &mut Faults) {
    for field in ["uid", "deletionTimestamp", "deletionGracePeriodSeconds"] {
        faults.immutable(format_args!("metadata.{field}"), &metadata[field], &old[field]);
    }

    let is_terminating = old["deletionTimestamp"].is_string();
    let is_new = |finalizer: &Value| !old["finalizers"].items().contains(finalizer);
    if is_terminating && metadata["finalizers"].items().iter().any(is_new) {
        faults.forbidden("metadata.finalizers", "no new finalizers can be added if the object is being deleted");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apiserver::{
        json::json,
        rules::{PLAIN, fixtures::assert_cases},
    };

    #[test]
    fn each_broken_rule_names_its_field() {
        let controller = json!({"apiVersion": "v1", "kind": "K", "name": "n", "uid": "u", "controller": true});
        let cases = json!([
            {"patch": {"annotations": {"Example.com/a": "any text"}, "ownerReferences": [controller]}},
            {"patch": {"name": null}, "fault": "metadata.name"},
            {"patch": {"name": "Web"}, "fault": "metadata.name"},
            {"patch": {"labels": {"Example.com/a": ""}}, "fault": "metadata.labels"},
            {"patch": {"labels": {"a": "b c"}}, "fault": "metadata.labels"},
            {"patch": {"annotations": {"a b": ""}}, "fault": "metadata.annotations"},
            {"patch": {"annotations": {"a": "x".repeat(MAX_ANNOTATION_BYTES)}}, "fault": "metadata.annotations"},
            {"patch": {"finalizers": ["a b"]}, "fault": "metadata.finalizers"},
            {"patch": {"ownerReferences": [controller, controller]}, "fault": "metadata.ownerReferences"},
            {
                "patch": {"ownerReferences": [{"apiVersion": "v1", "kind": "K", "name": "n"}]},
                "fault": "metadata.ownerReferences.uid",
            },
        ]);
        assert_cases(&json!({"name": "web"}), cases, |new, faults| validate_metadata(&PLAIN, new, None, faults));
    }

    #[test]
    fn a_terminating_object_may_only_lose_finalizers() {
        let old = json!({"name": "web", "uid": "u", "deletionTimestamp": "2030-01-01T00:00:00Z", "finalizers": ["a"]});
        let cases = json!([
            {"patch": {"finalizers": null}},
            {"patch": {"finalizers": ["a", "b"]}, "fault": "metadata.finalizers"},
            {"patch": {"deletionTimestamp": null}, "fault": "metadata.deletionTimestamp"},
            {"patch": {"uid": "other"}, "fault": "metadata.uid"},
        ]);
        assert_cases(&old, cases, |new, faults| validate_metadata(&PLAIN, new, Some(&old), faults));
    }
}
