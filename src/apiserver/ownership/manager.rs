//! The entries of `metadata.managedFields`, and how a create or update changes them.

use super::{
    fields::{self, Difference},
    set::{self, Set},
};
use crate::apiserver::{
    json::{Lenient, Value, timestamp},
    schema::Schema,
};

/// The parts of `metadata` that nobody owns. The last is the map itself.
const UNOWNED_METADATA: [&str; 9] = [
    "f:name",
    "f:namespace",
    "f:uid",
    "f:resourceVersion",
    "f:creationTimestamp",
    "f:generation",
    "f:managedFields",
    "f:selfLink",
    set::ITSELF,
];

/// A field manager, with the resource that it writes to.
pub(in crate::apiserver) struct Manager<'a> {
    pub name: &'a str,
    pub subresource: &'a str,
    pub api_version: &'a str,
    pub schema: &'a Schema,
    /// Whether the resource has a status subresource.
    pub has_status: bool,
}

impl Manager<'_> {
    /// Takes the fields that differ between `old` and `new` from their owners, and gives those that remain to this
    /// manager. `old` is null on a create.
    pub fn record_update(&self, old: &Value, new: &mut Value) {
        let given = new.child("metadata").remove("managedFields");
        let mut entries = self.entries_before_update(given, old);

        let Difference { changed, removed } = self.ownable_difference(old, new);
        disown(&mut entries, &changed);
        disown(&mut entries, &removed);

        if !changed.is_empty() {
            let mut own = self.take_own_entry(&mut entries, "Update");
            set::add(fields_of(&mut own), &changed);
            own.set("time", timestamp());
            entries.push(own);
        }

        store_entries(new, entries);
    }

    /// A client may rewrite the entries, unless it writes to a subresource, or clear them by sending `[{}]`.
    fn entries_before_update(&self, given: Value, old: &Value) -> Vec<Value> {
        if matches!(given.items(), [Value::Object(only)] if only.is_empty()) {
            return Vec::new();
        }

        if let Value::Array(given) = given
            && self.subresource.is_empty()
            && given.iter().all(|entry| entry["fieldsV1"].is_object())
        {
            return given;
        }
        entries_of(old)
    }

    pub(super) fn ownable_difference(&self, old: &Value, new: &Value) -> Difference {
        let Difference { changed, removed } = fields::difference(self.schema, old, new);
        Difference { changed: self.ownable(changed), removed: self.ownable(removed) }
    }

    /// Leaves out of `fields` what nobody owns, and what this request cannot change.
    pub fn ownable(&self, mut fields: Set) -> Set {
        fields.remove("f:apiVersion");
        fields.remove("f:kind");

        if self.subresource == "status" {
            fields.remove("f:spec");
        } else if self.has_status {
            fields.remove("f:status");
        }

        if let Some(Value::Object(mut metadata)) = fields.remove("f:metadata") {
            metadata.retain(|key, _| !UNOWNED_METADATA.contains(&key.as_str()));
            if !metadata.is_empty() {
                fields.insert("f:metadata".into(), metadata.into());
            }
        }
        fields
    }

    /// Takes this manager's entry for `operation` out of `entries`, or makes an empty one.
    ///
    /// A manager has one entry for its applies, and one for its updates in each version.
    pub fn take_own_entry(&self, entries: &mut Vec<Value>, operation: &str) -> Value {
        let is_own = |entry: &Value| {
            entry["manager"] == self.name
                && entry["operation"] == operation
                && entry["subresource"].text() == self.subresource
                && (operation == "Apply" || entry["apiVersion"] == self.api_version)
        };
        if let Some(position) = entries.iter().position(is_own) {
            let mut entry = entries.remove(position);
            entry.set("apiVersion", self.api_version);
            return entry;
        }

        let mut entry = Value::Null;
        entry.set("manager", self.name);
        entry.set("operation", operation);
        entry.set("apiVersion", self.api_version);
        entry.set("fieldsType", "FieldsV1");
        if !self.subresource.is_empty() {
            entry.set("subresource", self.subresource);
        }
        entry
    }
}

pub(super) fn entries_of(object: &Value) -> Vec<Value> {
    object["metadata"]["managedFields"].items().to_vec()
}

pub(super) fn fields_of(entry: &mut Value) -> &mut Set {
    entry.child("fieldsV1").as_object_mut().expect("a child is a map")
}

/// Takes `fields` away from every entry.
pub(super) fn disown(entries: &mut [Value], fields: &Set) {
    for entry in entries {
        // An entry that is left alone is stored again without being parsed.
        if entry["fieldsV1"].as_object().is_some_and(|owned| set::overlap(owned, fields)) {
            set::subtract(fields_of(entry), fields);
        }
    }
}

/// Puts the entries that still own something into the object, in kube-apiserver's order.
pub(super) fn store_entries(object: &mut Value, mut entries: Vec<Value>) {
    entries.retain(|entry| entry["fieldsV1"].as_object().is_some_and(|owned| !owned.is_empty()));
    entries.sort_by(|a, b| sort_key(a).cmp(&sort_key(b)));

    let metadata = object.child("metadata");
    if entries.is_empty() {
        metadata.remove("managedFields");
    } else {
        metadata.set("managedFields", entries);
    }
}

fn sort_key(entry: &Value) -> [&str; 4] {
    ["operation", "time", "manager", "subresource"].map(|field| entry[field].text())
}
