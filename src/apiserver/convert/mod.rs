//! Conversion between the versions of a resource, of which one is stored.

mod autoscaler;
mod webhook;

use std::sync::Arc;

use bytes::Bytes;

use super::{
    custom,
    json::{Lenient, Path, Value},
    registry::{ConversionWebhook, ResourceType, Versions},
    rules,
    schema::Decoding,
    status::Outcome,
    store::Stored,
};

pub(super) const NEWER_EVENTS: &str = "events.k8s.io/v1";

/// A version of a built-in kind whose objects are stored in another.
struct OtherVersion {
    api_version: &'static str,
    stored_as: &'static str,
    to_stored: fn(&mut Value),
    from_stored: fn(&mut Value),
}

/// Each of these versions has only one kind.
const OTHER_VERSIONS: &[OtherVersion] = &[
    OtherVersion {
        api_version: "autoscaling/v1",
        stored_as: "autoscaling/v2",
        to_stored: autoscaler::to_newer,
        from_stored: autoscaler::to_older,
    },
    OtherVersion {
        api_version: NEWER_EVENTS,
        stored_as: "v1",
        to_stored: |event| rules::convert_event(event, true),
        from_stored: |event| rules::convert_event(event, false),
    },
];

fn other_version(api_version: &str) -> Option<&'static OtherVersion> {
    OTHER_VERSIONS.iter().find(|version| version.api_version == api_version)
}

fn webhook_of(resource: &ResourceType) -> Option<&ConversionWebhook> {
    resource.custom.as_ref()?.versions.webhook.as_ref()
}

/// The apiVersion in which the resource's objects are written to the store.
fn storage_version(resource: &ResourceType) -> &str {
    if let Some(custom) = &resource.custom {
        return &custom.versions.storage;
    }
    other_version(&resource.api_version).map_or(&resource.api_version, |version| version.stored_as)
}

/// Whether clients can get the stored bytes.
///
/// A custom resource may have been stored in another version, or before its schema had a default.
fn is_served_as_stored(resource: &ResourceType, stored: &Stored) -> bool {
    let generation = resource.custom.as_ref().map(|custom| custom.definition_generation);
    storage_version(resource) == resource.api_version && stored.fits_generation == generation
}

/// The generation of a custom resource's definition, if a read under it would give this very object back.
///
/// A write leaves out some defaults that a read adds, such as those of a new object's status.
pub(super) fn fitted_generation(resource: &ResourceType, object: &Value) -> Option<i64> {
    let custom = resource.custom.as_ref().filter(|custom| custom.versions.storage == resource.api_version)?;

    let mut as_read = object.clone();
    prune(&custom.versions, &mut as_read, Decoding::default());
    (as_read == *object).then_some(custom.definition_generation)
}

/// Whether an object was stored before its definition chose another version for storage.
pub(super) fn is_stored_in_old_version(resource: &ResourceType, stored: &Stored) -> bool {
    resource.custom.as_ref().is_some_and(|custom| stored.value()["apiVersion"] != custom.versions.storage)
}

/// Converts objects of the resource, each of which may be in any of its versions.
pub(super) fn to_version(resource: &ResourceType, objects: &mut [Value], api_version: &str) -> Outcome<()> {
    let mut others: Vec<&mut Value> = objects.iter_mut().filter(|object| object["apiVersion"] != api_version).collect();

    if let Some(webhook) = webhook_of(resource) {
        webhook::convert(webhook, &mut others, api_version)?;
    }

    for object in others {
        // Stored maps fit the schema of the version that the object leaves.
        *object = object.rebuilt();

        match &resource.custom {
            Some(custom) => {
                object.set("apiVersion", api_version);
                prune(&custom.versions, object, Decoding::without_defaults());
            }
            None => convert_builtin(object, api_version),
        }
    }
    Ok(())
}

fn convert_builtin(object: &mut Value, api_version: &str) {
    if let Some(from) = other_version(object["apiVersion"].text()) {
        object.set("apiVersion", from.stored_as);
        (from.to_stored)(object);
    }
    if let Some(to) = other_version(api_version) {
        (to.from_stored)(object);
    }
    object.set("apiVersion", api_version);
}

/// Fits a custom resource to the schema of the version that it is in.
fn prune(versions: &Versions, object: &mut Value, mut decoding: Decoding) {
    if let Some(schema) = versions.schemas.get(object["apiVersion"].text()) {
        // The object passed its checks when it was written.
        _ = custom::decode(schema, object, Path::Root(""), &mut decoding);
    }
}

/// Parses a stored object. As in kube-apiserver, a custom resource gets the defaults of the version that it is in.
fn load(resource: &ResourceType, stored: &Stored) -> Value {
    if is_served_as_stored(resource, stored) {
        return stored.value();
    }

    // Decoding takes stored maps on trust, so an object that may not fit the schema is parsed in full.
    let mut object = serde_json::from_slice(&stored.bytes()).unwrap_or_default();
    if let Some(custom) = &resource.custom {
        prune(&custom.versions, &mut object, Decoding::default());
    }
    object
}

/// A stored object as this version of the resource shows it.
pub(super) fn served(resource: &ResourceType, stored: &Stored) -> Outcome<Value> {
    let mut object = load(resource, stored);
    to_version(resource, std::slice::from_mut(&mut object), &resource.api_version)?;
    Ok(object)
}

/// Like [`served`], as JSON. The usual object needs no parsing.
pub(super) fn served_json(resource: &ResourceType, stored: Stored) -> Outcome<Bytes> {
    if is_served_as_stored(resource, &stored) {
        return Ok(stored.bytes());
    }
    Ok(served(resource, &stored)?.to_string().into())
}

pub(super) type ServedList = Box<dyn Iterator<Item = Bytes> + Send + Sync>;

/// Like [`served_json`], for many objects.
pub(super) fn served_list(resource: Arc<ResourceType>, stored: Vec<Stored>) -> Outcome<ServedList> {
    // A webhook may fail, and that must be known before the answer starts.
    if webhook_of(&resource).is_some() {
        let mut objects: Vec<Value> = stored.iter().map(|json| load(&resource, json)).collect();
        to_version(&resource, &mut objects, &resource.api_version)?;
        return Ok(Box::new(objects.into_iter().map(|object| object.to_string().into())));
    }

    // Each object is converted as it is read, so that a long list is never in memory twice.
    let convert = move |json| served_json(&resource, json).expect("only a webhook can fail to convert");
    Ok(Box::new(stored.into_iter().map(convert)))
}

/// The form in which an object is stored, or `None` if it is stored as it is.
pub(super) fn stored_form(resource: &ResourceType, object: &Value) -> Outcome<Option<Value>> {
    let storage = storage_version(resource);
    if storage == resource.api_version {
        return Ok(None);
    }

    let mut converted = object.clone();
    to_version(resource, std::slice::from_mut(&mut converted), storage)?;
    Ok(Some(converted))
}

/// The stored path of a field, or `None` if a field selector may not name it.
pub(super) fn selectable_path(resource: &ResourceType, field: &str) -> Option<String> {
    let path = if resource.api_version == NEWER_EVENTS { rules::stored_event_field(field) } else { field.to_owned() };

    let is_always_selectable = matches!(path.as_str(), "metadata.name" | "metadata.namespace");
    let is_selectable = is_always_selectable || resource.collection.fields.contains(&path);
    is_selectable.then_some(path)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apiserver::{
        json::json,
        store::{Collection, Revision},
    };

    /// The types of a definition whose v1 has the fields `a` and `b`, and whose v2 has only `a`. v1 is last.
    fn types(generation: i64, status: &Value) -> Vec<ResourceType> {
        let version = |name: &str, fields: Value| {
            let schema = json!({"properties": {"spec": {"properties": fields}, "status": status}});
            json!({"name": name, "served": true, "storage": name == "v1", "schema": {"openAPIV3Schema": schema}})
        };
        let versions = [version("v1", json!({"a": {}, "b": {}})), version("v2", json!({"a": {}}))];
        let definition = json!({"metadata": {"generation": generation}, "spec": {"group": "g", "versions": versions}});
        custom::served_types(&definition, &Arc::new(Collection::new(Revision::default(), Vec::new())))
    }

    fn stored_by(resource: &ResourceType) -> Stored {
        let object = json!({"apiVersion": "g/v1", "metadata": {"name": "w"}, "spec": {"a": 1, "b": 2}});
        let mut stored = Stored::of(&object);
        stored.fits_generation = fitted_generation(resource, &object);
        stored
    }

    #[test]
    fn a_stored_object_is_pruned_for_another_version() {
        let resource = &types(1, &json!({}))[1];
        let stored = stored_by(resource);
        assert!(is_served_as_stored(resource, &stored));

        let mut objects = [served(resource, &stored).unwrap()];
        to_version(resource, &mut objects, "g/v2").unwrap();
        assert_eq!(objects[0]["spec"], json!({"a": 1}));
    }

    #[test]
    fn a_read_adds_a_default_that_the_write_left_out_or_that_came_later() {
        let with_default = &types(2, &json!({"default": "new"}))[1];
        for writer in [&types(1, &json!({}))[1], with_default] {
            assert_eq!(served(with_default, &stored_by(writer)).unwrap()["status"], "new");
        }
    }
}
