//! Server-side apply: the object that a configuration leads to, and its conflicts with other managers.

use super::{
    fields::{self, Containers, Difference},
    manager::{Manager, disown, entries_of, fields_of, store_entries},
    merge::{merge, prune},
    set::{self, Set},
};
use crate::apiserver::{
    json::{Lenient, Value, timestamp},
    status::{Outcome, Status},
};

/// The annotation in which kubectl's client-side apply keeps its configuration.
pub(super) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

impl Manager<'_> {
    /// The object that applying `config` to `old` gives. `old` is null if there is no object yet.
    ///
    /// Changing a field that another manager owns is a conflict, unless `force` is set. `decode` checks and defaults
    /// the merged object.
    pub fn apply(
        &self,
        old: &Value,
        config: &Value,
        force: bool,
        decode: impl FnOnce(Value) -> Outcome<Value>,
    ) -> Outcome<Value> {
        let mut others = entries_of(old);
        let mut own = self.take_own_entry(&mut others, "Apply");
        let wanted = self.ownable(fields::all(self.schema, config, Containers::Unowned));

        // What this manager applied before and now leaves out is removed, unless another manager owns it too.
        let applied_before = std::mem::take(fields_of(&mut own));
        let still_owned = with_fields_of(&mut others, wanted.clone());
        let mut merged = old.clone();
        merge(self.schema, &mut merged, config);
        prune(self.schema, &mut merged, &applied_before.into(), &still_owned.into());

        // kube-apiserver looks for conflicts before defaulting, so `0.5` contests a stored `500m`.
        let contested = set::common(&self.ownable_difference(old, &merged).changed, &wanted);
        let mut new = decode(merged)?;
        let Difference { changed, removed } = self.ownable_difference(old, &new);
        if !force {
            let mut refused = contested.clone();
            set::subtract(&mut refused, &self.unchanged_since_client_side_apply(old));
            refuse_conflicts(&mut others, &refused)?;
        }

        if self.client_side_config(old).is_some() {
            update_last_applied(&mut new, config);
        }

        disown(&mut others, &contested);
        disown(&mut others, &removed);
        if !changed.is_empty() || !removed.is_empty() {
            own.set("time", timestamp());
        }
        *fields_of(&mut own) = wanted;

        others.push(own);
        store_entries(&mut new, others);
        Ok(new)
    }

    /// What kubectl last applied to `object` on the client side, if this manager is kubectl.
    fn client_side_config<'v>(&self, object: &'v Value) -> Option<&'v str> {
        if self.name != "kubectl" {
            return None;
        }
        object["metadata"]["annotations"][LAST_APPLIED].as_str()
    }

    /// The fields that kubectl's client-side apply wrote and nobody has changed since.
    ///
    /// kubectl's server-side apply may take these over without a conflict.
    fn unchanged_since_client_side_apply(&self, live: &Value) -> Set {
        let Some(config) = self.client_side_config(live) else { return Set::new() };
        let Ok(config @ Value::Object(_)) = serde_json::from_str(config) else { return Set::new() };

        let since = fields::difference(self.schema, &config, live);
        let mut unchanged = fields::all(self.schema, &config, Containers::Unowned);
        set::subtract(&mut unchanged, &since.changed);
        set::subtract(&mut unchanged, &since.removed);
        unchanged
    }
}

/// Adds to `fields` those of every entry.
fn with_fields_of(entries: &mut [Value], mut fields: Set) -> Set {
    for entry in entries {
        set::add(&mut fields, fields_of(entry));
    }
    fields
}

/// Keeps the annotation current if the object still has it, so that a user can go back to client-side apply.
fn update_last_applied(object: &mut Value, config: &Value) {
    if !object["metadata"]["annotations"][LAST_APPLIED].is_string() {
        return;
    }

    let mut config = config.clone();
    if let Some(annotations) = config.get_mut("metadata").and_then(|metadata| metadata.get_mut("annotations")) {
        annotations.remove(LAST_APPLIED);
    }
    object["metadata"]["annotations"][LAST_APPLIED] = format!("{config}\n").into();
}

/// A field that an apply would change, and that another manager owns.
struct Conflict {
    path: String,
    message: String,
}

/// Answers 409 if any of `others` owns one of the `contested` fields.
fn refuse_conflicts(others: &mut [Value], contested: &Set) -> Outcome<()> {
    let mut conflicts = Vec::new();
    for entry in others {
        let theirs = set::common(fields_of(entry), contested);
        for path in set::paths(&theirs, "") {
            conflicts.push(Conflict { path, message: conflict_message(entry) });
        }
    }

    let lines: Vec<String> = conflicts.iter().map(|Conflict { path, message }| format!("{message}: {path}")).collect();
    let summary = match lines.as_slice() {
        [] => return Ok(()),
        [only] => format!("Apply failed with 1 conflict: {only}"),
        _ => format!("Apply failed with {} conflicts: {}", lines.len(), lines.join("\n")),
    };

    let mut status = Status::new(409, "Conflict", summary);
    for Conflict { path, message } in &conflicts {
        status = status.with_cause("FieldManagerConflict", path, message);
    }
    Err(status)
}

fn conflict_message(owner: &Value) -> String {
    let manager = &owner["manager"];
    if owner["operation"] == "Update" {
        return format!("conflict with {manager} using {}", owner["apiVersion"].text());
    }
    format!("conflict with {manager}")
}
