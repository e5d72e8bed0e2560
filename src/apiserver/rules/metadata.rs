//! The rules for every object's metadata.

use std::fmt::Display;

use serde_json::Value;

use super::Rules;
use crate::{
    apiserver::{json::Lenient, status::Faults},
    names,
};

const MAX_ANNOTATION_BYTES: usize = 256 << 10;
pub(super) const NAME_RULE: &str =
    "must consist of lower case alphanumeric characters or '-', and start and end with an alphanumeric one";
pub(super) const KEY_RULE: &str =
    "must be up to 63 alphanumeric characters, '-', '_' or '.', with an optional DNS prefix and '/'";

pub(super) fn validate_labels(labels: &Value, path: impl Display, faults: &mut Faults) {
    for (key, value) in labels.entries() {
        if !names::is_qualified_name(key) {
            faults.invalid(&path, key.as_str(), KEY_RULE);
        }
        if !names::is_label_value(value.text()) {
            faults.invalid(
                &path,
                value.clone(),
                "a valid label must be empty or up to 63 alphanumeric characters, '-', '_' or '.'",
            );
        }
    }
}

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
    let annotations = || metadata["annotations"].entries();
    for (key, _) in annotations().filter(|(key, _)| !names::is_qualified_name(&key.to_lowercase())) {
        faults.invalid("metadata.annotations", key.as_str(), KEY_RULE);
    }
    if annotations().map(|(key, value)| key.len() + value.text().len()).sum::<usize>() > MAX_ANNOTATION_BYTES {
        faults.invalid("metadata.annotations", "", format!("may not be more than {MAX_ANNOTATION_BYTES} bytes"));
    }
    let finalizers = metadata["finalizers"].items();
    for finalizer in finalizers.iter().filter(|finalizer| !names::is_qualified_name(finalizer.text())) {
        faults.invalid("metadata.finalizers", finalizer.clone(), KEY_RULE);
    }
    validate_owners(metadata["ownerReferences"].items(), faults);
    let Some(old) = old else { return };
    for field in ["uid", "deletionTimestamp", "deletionGracePeriodSeconds"] {
        faults.immutable(format_args!("metadata.{field}"), &metadata[field], &old[field]);
    }
    if old["deletionTimestamp"].is_string()
        && finalizers.iter().any(|finalizer| !old["finalizers"].items().contains(finalizer))
    {
        faults.forbidden("metadata.finalizers", "no new finalizers can be added if the object is being deleted");
    }
}

fn validate_owners(owners: &[Value], faults: &mut Faults) {
    for field in ["apiVersion", "kind", "name", "uid"] {
        if owners.iter().any(|owner| owner[field].text().is_empty()) {
            faults.invalid(format_args!("metadata.ownerReferences.{field}"), "", "must not be empty");
        }
    }
    if owners.iter().filter(|owner| owner["controller"] == true).count() > 1 {
        faults.invalid("metadata.ownerReferences", owners, "only one reference can have Controller set to true");
    }
}
