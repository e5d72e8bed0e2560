//! An update that depends on the object: read it, and write only onto the version that was read.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    api::{Call, Key, Patch, Resource},
    error::{Error, Result},
};

/// Gives the JSON merge patch for an object. It runs off the thread that times requests.
type Revise = Arc<dyn Fn(&Value) -> Result<Value> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Revision {
    resource: Resource,
    subresource: Option<&'static str>,
    revise: Revise,
}

pub(super) enum Step {
    /// A merge patch that holds only for the version which was read.
    Send(Value),
    /// The object shows that an attempt whose answer was lost was stored.
    AlreadyStored,
}

impl Revision {
    pub fn new(resource: &Resource, revise: impl Fn(&Value) -> Result<Value> + Send + Sync + 'static) -> Self {
        Self { resource: resource.clone(), subresource: None, revise: Arc::new(revise) }
    }

    /// Sends the patch to a subresource. It is still made from the object itself.
    pub fn through(self, subresource: &'static str) -> Self {
        Self { subresource: Some(subresource), ..self }
    }

    pub(super) fn read(&self, key: &Key) -> Call {
        Call::read(&self.resource, key)
    }

    pub(super) fn write(&self, key: &Key, patch: &Value) -> Call {
        let call = Call::patch(&self.resource, key, Patch::Merge, patch);
        self.subresource.into_iter().fold(call, Call::subresource)
    }

    /// A change such as `.spec.size += 1` must not act twice, so `unanswered` is the patch that may have been stored.
    pub(super) fn next_step(&self, object: &[u8], unanswered: Option<Value>) -> Result<Step> {
        let object: Value = serde_json::from_slice(object).map_err(|error| Error::cluster(error.to_string()))?;
        let version = &object["metadata"]["resourceVersion"];

        if let Some(mut patch) = unanswered {
            let patched_version = std::mem::replace(&mut patch["metadata"]["resourceVersion"], version.clone());
            if patched_version != *version && shows(&object, &patch) {
                return Ok(Step::AlreadyStored);
            }
        }

        let mut patch = (self.revise)(&object)?;
        json_patch::merge(&mut patch, &json!({"metadata": {"resourceVersion": version}}));
        Ok(Step::Send(patch))
    }
}

/// Whether a value has all that a patch sets. It may have more, since the server fills in defaults.
fn shows(value: &Value, patch: &Value) -> bool {
    match (value, patch) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, field)| shows(&value[name], field)),
        (Value::Array(items), Value::Array(wanted)) => {
            items.len() == wanted.len() && items.iter().zip(wanted).all(|(item, wanted)| shows(item, wanted))
        }
        _ => value == patch,
    }
}
