//! Makes merge patches that hold only what is to change, from a jq expression or from two versions of an object.

use serde_json::{Value, json};

use crate::{
    error::{Error, Result},
    template::{Jq, Stamp},
};

pub(crate) fn patch_for(old: &Value, expression: &Jq, uid: &str) -> Result<Value> {
    let new = match expression.transform(old) {
        Ok(new) => new,
        Err(_) if old["kind"] == "Secret" => return Err(Jq::failure_on_secret()),
        Err(error) => return Err(error),
    };
    if new["kind"] != old["kind"] {
        return Err(Error::input("a patch's jq expression must give the whole object"));
    }

    Ok(with_uid(&merge_patch(old, &new), uid))
}

/// Widens a patch for one of the run's objects, so that the result is still kept apart from real nodes and pods.
pub(crate) fn kept_apart(old: &Value, patch: &Value, stamp: &Stamp, uid: &str) -> Result<Value> {
    let mut new = old.clone();
    json_patch::merge(&mut new, patch);
    if let Some(new) = new.as_object_mut() {
        stamp.keep_apart(new)?;
    }
    Ok(with_uid(&merge_patch(old, &new), uid))
}

/// Makes a merge patch hold only for the object with this uid, and not for a later one of its name.
pub(crate) fn with_uid(patch: &Value, uid: &str) -> Value {
    let mut patch = patch.clone();
    json_patch::merge(&mut patch, &json!({"metadata": {"uid": uid}}));
    patch
}

/// The JSON merge patch that turns `old` into `new`.
pub(crate) fn merge_patch(old: &Value, new: &Value) -> Value {
    let Some(old) = old.as_object() else { return new.clone() };
    let Some(new) = new.as_object() else { return new.clone() };

    let mut patch = serde_json::Map::new();
    for key in old.keys().filter(|key| !new.contains_key(*key)) {
        patch.insert(key.clone(), Value::Null);
    }
    for (key, value) in new {
        let old_value = old.get(key);
        if old_value != Some(value) {
            patch.insert(key.clone(), merge_patch(old_value.unwrap_or(&Value::Null), value));
        }
    }
    patch.into()
}
