//! The store step: etcd's limits, dry runs, and the compare-and-swap that makes a write visible.

use std::sync::Arc;

use super::{Operation, Write};
use crate::apiserver::{
    convert,
    json::{Lenient, Value, measure},
    status::{Outcome, Status},
    store::{Object, Stored, Swap, key_of},
};

/// The largest object that etcd stores.
const MAX_STORED_BYTES: usize = 1536 << 10;
/// The deepest nesting that the JSON parser reads back.
const MAX_STORED_DEPTH: usize = 127;

/// Whether neither a finalizer nor a grace period holds a terminating object any longer.
pub(in crate::apiserver) fn is_released(object: &Value) -> bool {
    let metadata = &object["metadata"];
    let has_finalizers = !metadata["finalizers"].items().is_empty();
    let has_namespace_finalizers = object["kind"] == "Namespace" && !object["spec"]["finalizers"].items().is_empty();
    let has_grace_period = metadata["deletionGracePeriodSeconds"].as_i64().unwrap_or(0) != 0;

    !has_finalizers && !has_namespace_finalizers && !has_grace_period
}

impl Write<'_> {
    /// Gives the stored object, or `None` if an update has to start again.
    pub(super) fn store(&self, operation: Operation<'_>, object: &mut Value) -> Outcome<Option<Stored>> {
        let Operation::Update { current, old, .. } = operation else {
            return self.store_new(object).map(Some);
        };

        // An update that changes nothing gets no new version, and watchers see no event.
        // Such an update is also how clients move an object to a new storage version.
        if object == old && !convert::is_stored_in_old_version(self.resource, &current.json) {
            return Ok(Some(current.json.clone()));
        }

        if !current.is_terminating || !is_released(object) {
            return self.commit(&current.key, Some(current), object);
        }

        // The update that releases an object is never stored, so watchers last see it with its finalizer.
        let answer = convert::stored_form(self.resource, object)?.unwrap_or_else(|| object.take());
        let removed = self.swap(&current.key, Some(current), &mut current.value(), Swap::Delete);
        Ok(removed.map(|_| Stored::of(&answer)))
    }

    fn store_new(&self, object: &mut Value) -> Outcome<Stored> {
        if object["metadata"]["resourceVersion"].is_string() && !self.is_dry_run {
            return Err(Status::internal("resourceVersion should not be set on objects to be created"));
        }

        let key = key_of(self.namespace, object["metadata"]["name"].text());
        loop {
            if let Some(existing) = self.resource.collection.get(&key) {
                return Err(Status::already_exists(self.resource, existing.name(), existing.is_terminating));
            }
            if let Some(stored) = self.commit(&key, None, object)? {
                return Ok(stored);
            }
        }
    }

    fn commit(&self, key: &str, expected: Option<&Arc<Object>>, object: &mut Value) -> Outcome<Option<Stored>> {
        check_size(object)?;

        let swap = Swap::Put { fits_generation: convert::fitted_generation(self.resource, object) };
        let mut converted = convert::stored_form(self.resource, object)?;
        Ok(self.swap(key, expected, converted.as_mut().unwrap_or(object), swap))
    }

    /// Stores `object`, or deletes with it as the last state. Gives `None` if the stored one is no longer `expected`.
    pub fn swap(&self, key: &str, expected: Option<&Arc<Object>>, object: &mut Value, swap: Swap) -> Option<Stored> {
        if self.is_dry_run {
            return Some(Stored::of(object));
        }

        let stored = self.resource.collection.swap(key, expected, object, swap)?;
        Some(stored.json.clone())
    }
}

fn check_size(object: &Value) -> Outcome<()> {
    let Some(bytes) = measure(object, MAX_STORED_DEPTH) else {
        return Err(Status::bad_request(format!("the object nests deeper than the limit of {MAX_STORED_DEPTH}")));
    };

    // The stored parts were measured generously, which must not lock an object that was small enough when it came.
    if bytes > MAX_STORED_BYTES && measure(&object.rebuilt(), MAX_STORED_DEPTH) > Some(MAX_STORED_BYTES) {
        return Err(Status::new(500, "", "etcdserver: request is too large"));
    }
    Ok(())
}
