//! Turns what `kubectl get -o yaml` printed into an object that can be created.

use serde_json::Value;

/// The metadata that a server sets, which describes the original and not a copy.
const SERVER_FIELDS: [&str; 8] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
];
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Whether an object has lost references to its owners.
#[derive(Debug, PartialEq)]
pub(crate) enum Owners {
    Unchanged,
    Dropped,
}

/// Removes what ties an export to its original. An object that no server has stored is left as it is.
pub(crate) fn detach(object: &mut Value) -> Owners {
    let Some(Value::Object(metadata)) = object.get_mut("metadata") else { return Owners::Unchanged };

    let is_set = |field| metadata.get(field).is_some_and(|value| !value.is_null() && value != "");
    if !is_set("resourceVersion") && !is_set("uid") {
        return Owners::Unchanged;
    }

    metadata.retain(|field, _| !SERVER_FIELDS.contains(&field.as_str()));
    if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
        annotations.remove(LAST_APPLIED);
    }

    // If the owner is gone, the garbage collector deletes the copy. If it is not, it belongs to someone else.
    match metadata.remove("ownerReferences") {
        Some(Value::Array(owners)) if !owners.is_empty() => Owners::Dropped,
        _ => Owners::Unchanged,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_export_keeps_only_what_its_author_wrote() {
        let mut object = json!({"metadata": {
            "name": "a",
            "annotations": {"note": "kept", LAST_APPLIED: "{}"},
            "managedFields": [{"manager": "kubectl"}],
            "ownerReferences": [{"uid": "owner"}],
            "resourceVersion": "7",
            "uid": "u",
        }});
        assert_eq!(detach(&mut object), Owners::Dropped);
        assert_eq!(object, json!({"metadata": {"name": "a", "annotations": {"note": "kept"}}}));
    }

    #[test]
    fn a_written_object_keeps_its_owners() {
        let written = json!({"metadata": {"name": "a", "resourceVersion": "", "ownerReferences": [{"uid": "owner"}]}});
        let mut object = written.clone();
        assert_eq!(detach(&mut object), Owners::Unchanged);
        assert_eq!(object, written);
    }
}
