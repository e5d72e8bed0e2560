//! Keeps the served types in step with the CustomResourceDefinitions, and cleans up after deleted ones.
//!
//! It runs inside the request that made it necessary, so a new type is served by the time that request is answered.

use std::sync::Arc;

use super::{
    custom,
    json::{Lenient, Value},
    registry::{Custom, Registry, ResourceType},
    rules::{CLEANUP_FINALIZER, is_established},
    store::{Collection, Object},
    write::{Part, Write},
};

/// Makes the served types agree with the definitions, and lets go of deleted ones once they have no objects.
pub(super) fn reconcile(registry: &Registry) {
    let mut collections = registry.custom_collections.lock();
    let definitions = registry.builtin("apiextensions.k8s.io/v1", "customresourcedefinitions");

    let known = registry.all();

    let mut types = Vec::new();
    for stored in definitions.collection.select("", |_| true).objects {
        // A bundle may have hundreds of large definitions, so one that has not changed is not parsed again.
        let unchanged = made_from(&known, &stored);
        if !unchanged.is_empty() && !stored.is_terminating {
            types.extend(unchanged);
            continue;
        }

        let definition = stored.value();
        let uid = definition["metadata"]["uid"].text().to_owned();
        let collection = collections.entry(uid).or_insert_with(|| {
            Arc::new(Collection::new(registry.revision.clone(), custom::selectable_fields(&definition)))
        });
        collection.set_generation(definition["metadata"]["generation"].as_i64().unwrap_or(0));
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
            types.extend(served.into_iter().map(Arc::new));
        }
    }

    let unused = collections.extract_if(|uid, _| !is_served(&types, uid) && !is_defined(&definitions, uid));
    for (_, collection) in unused {
        collection.close();
    }
    registry.replace_custom(types);
}

/// The types that were made from this very version of a definition.
fn made_from(types: &[Arc<ResourceType>], definition: &Object) -> Vec<Arc<ResourceType>> {
    let version = definition.version.to_string();
    let is_from_it = |custom: &Custom| custom.definition_version == version;
    types.iter().filter(|resource| resource.custom.as_ref().is_some_and(is_from_it)).cloned().collect()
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

fn is_served(types: &[Arc<ResourceType>], definition_uid: &str) -> bool {
    let mut custom_types = types.iter().filter_map(|resource| resource.custom.as_ref());
    custom_types.any(|custom| custom.definition_uid == definition_uid)
}

fn is_defined(definitions: &ResourceType, uid: &str) -> bool {
    let found = definitions.collection.select("", |definition| definition.value()["metadata"]["uid"] == uid);
    !found.objects.is_empty()
}
