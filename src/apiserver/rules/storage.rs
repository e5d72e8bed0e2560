//! The rules of volumes, their claims and their classes.

use super::{PLAIN, Rules, default_class::default_class, metadata::keep_metadata};
use crate::{
    apiserver::{
        json::{Lenient, Value, push, timestamp},
        registry::Registry,
        status::{Faults, Outcome},
    },
    names::{ATTRIBUTES_CLASS_PROTECTION, CLAIM_PROTECTION, VOLUME_PROTECTION},
};

pub(in crate::apiserver) const STORAGE_CLASS: Rules = Rules { returns_deleted: true, ..PLAIN };

/// The rules of the kinds in which a CSI driver describes itself and its nodes.
pub(in crate::apiserver) const CSI: Rules = Rules { needs_version_on_put: true, ..STORAGE_CLASS };

pub(in crate::apiserver) const CSI_CAPACITY: Rules = Rules { needs_version_on_put: true, ..PLAIN };

pub(in crate::apiserver) const VOLUME_ATTACHMENT: Rules = Rules { on_status_update: keep_metadata, ..CSI };

pub(in crate::apiserver) const VOLUME_ATTRIBUTES_CLASS: Rules =
    Rules { admit: |class, old, _| protect(class, old, ATTRIBUTES_CLASS_PROTECTION), ..STORAGE_CLASS };

pub(in crate::apiserver) const VOLUME: Rules = Rules {
    admit: |volume, old, _| protect(volume, old, VOLUME_PROTECTION),
    on_create: |volume, _| {
        note_phase_change(volume, &Value::Null);
        Ok(())
    },
    on_status_update: note_phase_change,
    validate: |volume, _, faults| require(volume, ["spec.accessModes", "spec.capacity"], faults),
    returns_deleted: true,
    ..PLAIN
};

pub(in crate::apiserver) const VOLUME_CLAIM: Rules = Rules {
    admit: admit_claim,
    on_create: |claim, _| mirror_data_source(claim),
    on_update: |claim, _, _| mirror_data_source(claim),
    validate: validate_claim,
    returns_deleted: true,
    ..PLAIN
};

/// Does what the StorageObjectInUseProtection admission plugin does. A controller removes the finalizer again.
fn protect(object: &mut Value, old: Option<&Value>, finalizer: &str) -> Outcome<()> {
    let metadata = object.child("metadata");
    if old.is_none() && !metadata["finalizers"].items().contains(&finalizer.into()) {
        push(&mut metadata["finalizers"], finalizer.into());
    }
    Ok(())
}

/// A client may give the time of a change itself.
fn note_phase_change(volume: &mut Value, old: &Value) {
    const TIME: &str = "lastPhaseTransitionTime";
    let status = volume.child("status");
    let old = &old["status"];

    status.set_default(TIME, old[TIME].clone());
    if status["phase"] != old["phase"] && status[TIME] == old[TIME] {
        status.set(TIME, timestamp());
    }
}

fn admit_claim(claim: &mut Value, old: Option<&Value>, registry: &Registry) -> Outcome<()> {
    let has_older_form = claim["metadata"]["annotations"]["volume.beta.kubernetes.io/storage-class"].is_string();
    if old.is_none() && claim["spec"]["storageClassName"].is_null() && !has_older_form {
        let classes = registry.builtin("storage.k8s.io/v1", "storageclasses");
        claim.child("spec").set("storageClassName", default_class(&classes));
    }

    protect(claim, old, CLAIM_PROTECTION)
}

/// `dataSource` is the older form of `dataSourceRef`, and cannot name another namespace.
fn mirror_data_source(claim: &mut Value) -> Outcome<()> {
    let spec = claim.child("spec");
    spec.set_default("dataSourceRef", spec["dataSource"].clone());
    if spec["dataSourceRef"]["namespace"].is_null() {
        spec.set_default("dataSource", spec["dataSourceRef"].clone());
    }
    Ok(())
}

fn require<const N: usize>(object: &Value, paths: [&str; N], faults: &mut Faults) {
    for path in paths {
        if object.at(path).is_null() {
            faults.required(path);
        }
    }
}

fn validate_claim(claim: &Value, old: Option<&Value>, faults: &mut Faults) {
    require(claim, ["spec.accessModes"], faults);
    if claim.at("spec.resources.requests.storage").is_null() {
        faults.required("spec.resources[storage]");
    }

    let Some(old) = old else { return };
    if fixed_part(&claim["spec"], old) != fixed_part(&old["spec"], old) {
        let why = "spec is immutable after creation except resources.requests and volumeAttributesClassName for bound \
            claims";
        faults.forbidden("spec", why);
    }
}

/// A claim's spec without what an update of `old` may change.
fn fixed_part(spec: &Value, old: &Value) -> Value {
    let mut fixed = spec.clone();

    for field in ["volumeName", "storageClassName"] {
        if old["spec"][field].is_null() {
            fixed.remove(field);
        }
    }
    if old["status"]["phase"] == "Bound" {
        fixed.child("resources").remove("requests");
        fixed.remove("volumeAttributesClassName");
    }
    fixed
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apiserver::{
        json::json,
        rules::fixtures::{assert_updates, created, patched},
    };

    fn claim() -> Value {
        json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}})
    }

    #[test]
    fn a_new_claim_is_protected_once() {
        let claim = created(&VOLUME_CLAIM, created(&VOLUME_CLAIM, claim()));
        assert_eq!(claim["metadata"]["finalizers"], json!([CLAIM_PROTECTION]));
    }

    #[test]
    fn a_claim_can_be_bound_once_and_grow_only_then() {
        let bind = json!({"spec": {"volumeName": "a"}});
        let grow = json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}});
        assert_updates(&VOLUME_CLAIM, &claim(), json!([{"patch": bind}, {"patch": grow, "fault": "spec"}]));

        let bound = patched(&claim(), &json!({"spec": {"volumeName": "b"}, "status": {"phase": "Bound"}}));
        assert_updates(&VOLUME_CLAIM, &bound, json!([{"patch": bind, "fault": "spec"}, {"patch": grow}]));
    }
}
