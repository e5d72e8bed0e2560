//! Keeps the served types in step with the CustomResourceDefinitions, and cleans up after deleted ones.
//!
//! It runs inside the request that made it necessary, so a new type is served by the time that request is answered.

use std::sync::Arc;

use serde_json::Value;

use super::{
    custom,
    json::Lenient,
    registry::{Registry, ResourceType},
    rules::{CLEANUP_FINALIZER, is_established},
    store::Collection,
    write::{Part, Write},
};

/// Makes the served types agree with the definitions, and lets go of deleted ones once they have no objects.
pub(super) fn reconcile(registry: &Registry) {
    let mut collections = registry.custom_collections.lock();
    let definitions = registry.builtin("apiextensions.k8s.io/v1", "customresourcedefinitions");

    let mut types = Vec::new();
    for stored in definitions.collection.select("", |_| true).objects {
        let definition = stored.value();
        let uid = definition["metadata"]["uid"].text().to_owned();
        let collection = collections.entry(uid).or_insert_with(|| {
            Arc::new(Collection::new(registry.revision.clone(), custom::selectable_fields(&definition)))
        });
        let served = custom::served_types(&definition, collection);

        if stored.is_terminating {
            let mut has_objects = false;
            if let Some(resource) = served.first() {
                delete_objects(registry, resource);
                has_objects = !resource.collection.select("", |_| true).objects.is_empty();
            }
            if !has_objects {
                remove_cleanup_finalizer(registry, &definitions, stored.name());
                continue;
            }
        }

        if is_established(&definition) {
            types.extend(served);
        }
    }

    let unused = collections.extract_if(|uid, _| !is_served(&types, uid) && !is_defined(&definitions, uid));
    for (_, collection) in unused {
        collection.close();
    }
    registry.replace_custom(types);
}

fn delete_objects(registry: &Registry, resource: &ResourceType) {
    for object in resource.collection.select("", |object| !object.is_terminating).objects {
        // An object that stays keeps its definition, and the next reconcile tries again.
        _ = Write::new(registry, resource, object.namespace(), object.name()).delete(&Value::Null);
    }
}

fn remove_cleanup_finalizer(registry: &Registry, definitions: &ResourceType, name: &str) {
    // The update fails only if the definition has gone meanwhile.
    _ = Write::new(registry, definitions, "", name).update(Part::Internal, |_, old| {
        let mut finalizers = old["metadata"]["finalizers"].items().to_vec();
        finalizers.retain(|finalizer| finalizer != CLEANUP_FINALIZER);

        let mut new = old.clone();
        new.child("metadata").set("finalizers", (!finalizers.is_empty()).then_some(finalizers));
        Ok(new)
    });
}

fn is_served(types: &[ResourceType], definition_uid: &str) -> bool {
    let mut custom_types = types.iter().filter_map(|resource| resource.custom.as_ref());
    custom_types.any(|custom| custom.definition_uid == definition_uid)
}

fn is_defined(definitions: &ResourceType, uid: &str) -> bool {
    let found = definitions.collection.select("", |definition| definition.value()["metadata"]["uid"] == uid);
    !found.objects.is_empty()
}
