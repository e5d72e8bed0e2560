//! Conversion between an object as it is stored and as one version of its resource shows it.

use serde_json::Value;

use super::{
    custom,
    json::{Lenient, Path},
    registry::ResourceType,
    rules,
    schema::Decoding,
};

/// Events of this version are stored as those of `v1`, in which some fields have other names.
pub(super) const NEWER_EVENTS: &str = "events.k8s.io/v1";

/// Whether clients can get the stored bytes.
///
/// A custom resource may have been stored in another version, or before its schema had a default.
pub(super) fn is_served_as_stored(resource: &ResourceType) -> bool {
    resource.custom.is_none() && resource.api_version != NEWER_EVENTS
}

/// A stored object as this version of the resource shows it.
pub(super) fn served(resource: &ResourceType, stored: &[u8]) -> Value {
    let mut object: Value = serde_json::from_slice(stored).unwrap_or_default();

    if resource.custom.is_some() {
        // Decoding is only to prune and default. The object passed its checks when it was stored.
        _ = custom::decode(&resource.schema, &mut object, Path::Root(""), &mut Decoding::default());
    } else if resource.api_version == NEWER_EVENTS {
        rules::convert_event(&mut object, false);
    }

    object.set("apiVersion", resource.api_version.as_str());
    object
}

/// The form in which an object is stored, or `None` if it is stored as it is.
pub(super) fn stored_form(resource: &ResourceType, object: &Value) -> Option<Value> {
    if resource.api_version != NEWER_EVENTS {
        return None;
    }

    let mut event = object.clone();
    rules::convert_event(&mut event, true);
    event.set("apiVersion", "v1");
    Some(event)
}

/// The stored path of a field, or `None` if a field selector may not name it.
pub(super) fn selectable_path(resource: &ResourceType, field: &str) -> Option<String> {
    let path = if resource.api_version == NEWER_EVENTS { rules::stored_event_field(field) } else { field.to_owned() };

    let is_always_selectable = matches!(path.as_str(), "metadata.name" | "metadata.namespace");
    let is_selectable = is_always_selectable || resource.collection.fields.contains(&path);
    is_selectable.then_some(path)
}
