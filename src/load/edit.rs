//! An update by a jq expression: the patch for what the expression changes.

use serde_json::{Value, json};

use crate::{
    error::{Error, Result},
    template::Jq,
};

/// The patch holds only for the object with this uid, and not for a later one of its name.
pub(super) fn patch_for(old: &Value, expression: &Jq, uid: &str) -> Result<Value> {
    let new = expression.transform(old)?;
    if new["kind"] != old["kind"] {
        return Err(Error::input("a patch's jq expression must give the whole object"));
    }

    let mut patch = merge_patch(old, &new);
    json_patch::merge(&mut patch, &json!({"metadata": {"uid": uid}}));
    Ok(patch)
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
