//! One object of someone else's that the run has written to.
//!
//! Its replica count has a history of its own, since both a patch and a resize can change it, and a resize sees nothing
//! else of the object.

use serde_json::{Value, json};

use super::{
    change::Reverted,
    history::{History, WriteId},
    size_field::SizeField,
};
use crate::{
    api::{Call, Key, Resource},
    load::edit::merge_patch,
};

/// The part of an object that a write goes to. Roles grant each separately.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    Object,
    Scale,
    Status,
}

impl Part {
    /// Directs a call on the object to this part.
    pub fn address(self, call: Call) -> Call {
        match self {
            Self::Object => call,
            Self::Scale => call.subresource("scale"),
            Self::Status => call.subresource("status"),
        }
    }
}

#[derive(Clone)]
pub(super) struct Loan {
    pub resource: Resource,
    pub key: Key,
    pub uid: String,
    pub was_resized: bool,
    pub was_patched: bool,
    pub has_new_status: bool,
    size_field: SizeField,
    size: History,
    other_fields: History,
    /// What was written through the status subresource.
    status: History,
}

/// A write that waits for its answer.
pub(super) struct Begun {
    part: Part,
    size: Option<Entry>,
    other_fields: Option<Entry>,
    status: Option<Entry>,
}

/// A write's entry in one history.
struct Entry {
    id: WriteId,
    before: Value,
}

/// A merge patch that takes back the run's writes. It is empty if there is nothing to take back.
pub(super) struct Undo {
    pub patch: Value,
    /// The paths of the fields that someone else has changed since.
    pub contested: Vec<String>,
}

impl Loan {
    pub fn new(resource: &Resource, key: &Key, uid: &str, size_field: SizeField) -> Self {
        Self {
            resource: resource.clone(),
            key: key.clone(),
            uid: uid.to_owned(),
            was_resized: false,
            was_patched: false,
            has_new_status: false,
            size_field,
            size: History::default(),
            other_fields: History::default(),
            status: History::default(),
        }
    }

    pub fn begin(&mut self, part: Part, before: &Value, expected: &Value) -> Begun {
        let begin_in = |history: &mut History, before: Value, expected: Value| {
            let id = history.begin(&before, &expected);
            Entry { id, before }
        };
        let mut begun = Begun { part, size: None, other_fields: None, status: None };

        let old_size = self.size_of(part, before);
        let new_size = self.size_of(part, expected);
        if old_size != new_size {
            begun.size = Some(begin_in(&mut self.size, old_size, new_size));
        }

        match part {
            Part::Scale => self.was_resized = true,
            Part::Status => {
                self.has_new_status = true;
                begun.status = Some(begin_in(&mut self.status, status_of(before), status_of(expected)));
            }
            Part::Object => {
                self.was_patched = true;
                let old_fields = self.other_fields_of(before);
                let new_fields = self.other_fields_of(expected);
                begun.other_fields = Some(begin_in(&mut self.other_fields, old_fields, new_fields));
            }
        }
        begun
    }

    pub fn stored(&mut self, write: Begun, answer: &Value) {
        if let Some(Entry { id, before }) = write.size {
            self.size.stored(id, &before, &self.size_of(write.part, answer));
        }
        if let Some(Entry { id, before }) = write.other_fields {
            self.other_fields.stored(id, &before, &self.other_fields_of(answer));
        }
        if let Some(Entry { id, before }) = write.status {
            self.status.stored(id, &before, &status_of(answer));
        }
    }

    pub fn refused(&mut self, write: Begun) {
        if let Some(entry) = write.size {
            self.size.refused(entry.id);
        }
        if let Some(entry) = write.other_fields {
            self.other_fields.refused(entry.id);
        }
        if let Some(entry) = write.status {
            self.status.refused(entry.id);
        }
    }

    pub fn original_size(&self) -> Option<&Value> {
        self.size.original("/spec/replicas")
    }

    /// What to send to a part that has just been read. The count goes back through `/scale` if the run used that.
    pub fn undo(&self, part: Part, object: &Value) -> Undo {
        if part == Part::Status {
            return undo_of(&self.status, &status_of(object));
        }

        let mut undo = Undo { patch: json!({}), contested: Vec::new() };
        if part == Part::Object {
            undo = undo_of(&self.other_fields, &self.other_fields_of(object));
        }

        if part == Part::Scale || !self.was_resized {
            let size = undo_of(&self.size, &self.size_of(part, object));
            if let Some(count) = size.patch["spec"].get("replicas") {
                let patch = match part {
                    Part::Object | Part::Status => self.size_field.patch(count.clone()),
                    Part::Scale => size.patch.clone(),
                };
                undo.patch = joined(undo.patch, patch);
            }
            undo.contested.extend(size.contested);
        }
        undo
    }

    /// An object with nothing but the replica count of `object`, which may be a Scale.
    fn size_of(&self, part: Part, object: &Value) -> Value {
        let wanted = object["spec"]["replicas"].as_u64();

        // A Scale leaves out a count of 0. A node group without a count has the size that its status gives.
        let count = match part {
            Part::Object | Part::Status => self.size_field.read(object),
            Part::Scale if object["kind"] == "Scale" => wanted.or(Some(0)),
            Part::Scale => wanted.or(object["status"]["replicas"].as_u64()).or(Some(0)),
        };
        match count {
            Some(count) => json!({"spec": {"replicas": count}}),
            None => json!({"spec": {}}),
        }
    }

    /// The object without its replica count, and without the fields that the server changes with each write.
    fn other_fields_of(&self, object: &Value) -> Value {
        let mut fields = object.clone();
        let volatile = json!({"metadata": {"resourceVersion": null, "generation": null, "managedFields": null}});
        json_patch::merge(&mut fields, &volatile);

        if self.size_field.read(object).is_some() {
            json_patch::merge(&mut fields, &self.size_field.patch(Value::Null));
        }
        fields
    }
}

fn status_of(object: &Value) -> Value {
    json!({"status": object["status"]})
}

fn undo_of(history: &History, current: &Value) -> Undo {
    let Reverted { object, contested } = history.revert(current);
    Undo { patch: merge_patch(current, &object), contested }
}

/// One merge patch that does what two do. Merging them would drop the nulls that remove fields.
fn joined(first: Value, second: Value) -> Value {
    let (Value::Object(mut fields), Value::Object(more)) = (first, &second) else { return second };
    for (name, value) in more {
        let field = fields.entry(name).or_insert(Value::Null);
        *field = joined(field.take(), value.clone());
    }
    fields.into()
}
