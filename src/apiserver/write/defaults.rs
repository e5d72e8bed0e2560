//! The default step: the fields that the server decides, such as the uid and the generation.

use rand::seq::IndexedRandom;

use super::{Operation, Part, Write};
use crate::apiserver::{
    json::{Lenient, Path, Value, json, random_uid, timestamp},
    schema::{self, Decoding},
    status::Outcome,
    store::key_of,
};

/// How many names are tried for a `generateName`, as in kube-apiserver.
const NAME_ATTEMPTS: usize = 8;
const MAX_GENERATED_NAME_LENGTH: usize = 63;
const SUFFIX_LENGTH: usize = 5;
const SUFFIX_ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";

impl Write<'_> {
    pub(super) fn set_defaults(&self, operation: Operation<'_>, object: &mut Value) -> Outcome<()> {
        match operation {
            Operation::Create => self.prepare_for_create(object),
            Operation::Update { part, old, .. } => self.prepare_for_update(part, object, old),
        }
    }

    /// Gives a free name to an object that has only a `generateName`.
    fn generate_name(&self, object: &mut Value) {
        let metadata = object.child("metadata");
        if !metadata["name"].is_null() {
            return;
        }
        let Some(prefix) = metadata["generateName"].as_str() else { return };

        let is_free = |name: &String| self.resource.collection.get(&key_of(self.namespace, name)).is_none();
        let name = (0..NAME_ATTEMPTS).map(|_| with_random_suffix(prefix)).find(is_free);
        metadata.set("name", name);
    }

    fn prepare_for_create(&self, object: &mut Value) -> Outcome<()> {
        self.generate_name(object);

        let metadata = object.child("metadata");
        let has_generation = !self.rules.generation_fields.is_empty();
        metadata.set("uid", random_uid());
        metadata.remove("deletionTimestamp");
        metadata.remove("deletionGracePeriodSeconds");
        metadata.set("creationTimestamp", timestamp());
        metadata.set("generation", has_generation.then_some(1));

        if self.resource.has_status && !self.rules.keeps_status_on_create {
            object.set("status", self.initial_status());
        }
        (self.rules.on_create)(object, self.registry)
    }

    /// A built-in kind starts with the fields of its status that Go always writes. A custom resource has none.
    fn initial_status(&self) -> Option<Value> {
        if self.resource.custom.is_some() {
            return None;
        }

        let schema = self.resource.schema.child("status")?;
        let mut status = json!({});
        schema::decode(schema, &mut status, Path::Root(""), &mut Decoding::default()).ok()?;
        Some(status)
    }

    fn prepare_for_update(&self, part: Part, new: &mut Value, old: &Value) -> Outcome<()> {
        if let Part::Status = part {
            self.keep_all_but_status(new, old);
        } else if self.resource.has_status {
            new.set("status", old["status"].clone());
        }

        match part {
            Part::Main | Part::Scale => (self.rules.on_update)(new, old, self.registry)?,
            Part::Spec(change) => (change.confine)(new, old),
            Part::Status | Part::Finalize | Part::Internal => {}
        }

        let may_raise_generation = !matches!(part, Part::Status);
        let mut fields = self.rules.generation_fields.iter();
        let is_new_generation = may_raise_generation && fields.any(|field| differs(field, new, old));
        keep_system_metadata(new.child("metadata"), &old["metadata"], is_new_generation);
        Ok(())
    }

    fn keep_all_but_status(&self, new: &mut Value, old: &Value) {
        // A status update may change the metadata of a built-in kind, but not that of a custom resource.
        if self.resource.custom.is_none() {
            new.set("spec", old["spec"].clone());
            (self.rules.on_status_update)(new, old);
            return;
        }

        let status = new.remove("status");
        let owners = new.child("metadata").remove("managedFields");
        *new = old.clone();
        new.set("status", status);
        new.child("metadata").set("managedFields", owners);
    }
}

/// Whether an update changes `field`, which is a dotted path, or `*` for everything but the metadata.
fn differs(field: &str, new: &Value, old: &Value) -> bool {
    if field != "*" {
        return new.at(field) != old.at(field);
    }

    let mut entries = new.entries().chain(old.entries());
    entries.any(|(key, _)| key != "metadata" && new[key] != old[key])
}

fn keep_system_metadata(metadata: &mut Value, old: &Value, is_new_generation: bool) {
    // A client may leave these out. If it gives another value, validation refuses that.
    for field in ["uid", "deletionGracePeriodSeconds"] {
        metadata.set_default(field, old[field].clone());
    }

    for field in ["creationTimestamp", "resourceVersion", "deletionTimestamp"] {
        if !old[field].is_null() {
            metadata.set(field, old[field].clone());
        }
    }

    let generation = old["generation"].as_i64().map(|generation| generation + i64::from(is_new_generation));
    metadata.set("generation", generation);
}

fn with_random_suffix(prefix: &str) -> String {
    let prefix = prefix.chars().take(MAX_GENERATED_NAME_LENGTH - SUFFIX_LENGTH);
    let suffix = (0..SUFFIX_LENGTH).filter_map(|_| SUFFIX_ALPHABET.choose(&mut rand::rng()));
    prefix.chain(suffix.copied().map(char::from)).collect()
}
