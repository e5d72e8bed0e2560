//! An update by a jq expression: read the object, and write what the expression changes.

use bytes::Bytes;
use serde_json::{Value, json};

use crate::{
    error::{Error, Result},
    template::Jq,
};

pub(super) enum Step {
    /// A merge patch that holds only for the version which the expression saw.
    Send(Value),
    /// The object, which shows that an attempt whose answer was lost was stored.
    Done(Bytes),
}

/// An expression such as `.spec.size += 1` must not act twice, so `unanswered` is the patch that may have been stored.
pub(super) fn next_step(object: Bytes, expression: &Jq, uid: &str, unanswered: Option<Value>) -> Result<Step> {
    let old: Value = serde_json::from_slice(&object).map_err(|error| Error::cluster(error.to_string()))?;
    let version = &old["metadata"]["resourceVersion"];
    if let Some(mut patch) = unanswered {
        let patched_version = std::mem::replace(&mut patch["metadata"]["resourceVersion"], version.clone());
        if patched_version != *version && shows(&old, &patch) {
            return Ok(Step::Done(object));
        }
    }
    let new = expression.transform(&old)?;
    if new["kind"] != old["kind"] {
        return Err(Error::input("a patch's jq expression must give the whole object"));
    }
    let mut patch = merge_patch(&old, &new);
    json_patch::merge(&mut patch, &json!({"metadata": {"uid": uid, "resourceVersion": version}}));
    Ok(Step::Send(patch))
}

/// The JSON merge patch that turns `old` into `new`.
fn merge_patch(old: &Value, new: &Value) -> Value {
    let (Some(old), Some(new)) = (old.as_object(), new.as_object()) else { return new.clone() };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
    removed
        .chain(changed.map(|(key, value)| (key.clone(), merge_patch(old.get(key).unwrap_or(&Value::Null), value))))
        .collect()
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
