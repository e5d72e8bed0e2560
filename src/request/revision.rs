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
        match self.subresource {
            Some(name) => call.subresource(name),
            None => call,
        }
    }

    /// Decides what to do with an object that has just been read.
    ///
    /// `unanswered` is an earlier patch whose answer was lost. A change such as `.spec.size += 1` must not act twice,
    /// so nothing is sent if the object has a new version that shows that patch.
    pub(super) fn next_step(&self, object: &[u8], unanswered: Option<Value>) -> Result<Step> {
        let object: Value =
            serde_json::from_slice(object).map_err(|error| Error::cluster(error.to_string()).with_source(error))?;
        let version = &object["metadata"]["resourceVersion"];

        if let Some(mut patch) = unanswered {
            let has_changed = patch["metadata"]["resourceVersion"] != *version;
            patch["metadata"]["resourceVersion"] = version.clone();
            if has_changed && shows(&object, &patch) {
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
