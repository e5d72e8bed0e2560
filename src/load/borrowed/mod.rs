//! What the run has changed on the objects of others, and how clean-up puts it back.

mod change;
mod history;

use std::{collections::HashMap, sync::Arc};

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::Value;

use super::{
    replicas,
    target::{Chosen, Target},
};
use crate::{
    api::{Api, Call, Key, Resource},
    error::{Error, Result},
    names::RUN_LABEL,
    state::Tracker,
};

const RESTORES_AT_ONCE: usize = 32;

/// A request that puts one field back.
pub(crate) struct Undo {
    pub call: Call,
    /// What the error says was not put back, if the call fails.
    pub what: String,
}

/// Undos by the uid of their object. Only the first of each object is kept, since it holds the owner's own value.
#[derive(Default)]
struct Undos {
    sizes: HashMap<Arc<str>, Undo>,
    marks: HashMap<Arc<str>, Undo>,
}

pub(crate) struct Borrowed {
    control: Api,
    tracker: Arc<Tracker>,
    run_id: Option<String>,
    undos: Mutex<Undos>,
}

impl Borrowed {
    pub(super) fn new(control: Api, tracker: Arc<Tracker>, run_id: Option<String>) -> Self {
        Self { control, tracker, run_id, undos: Mutex::default() }
    }

    /// Reads and notes the replica count of each member that the run did not make.
    pub(super) async fn note_sizes(&self, target: &Target, members: &[Chosen]) -> Result<()> {
        let foreign: Vec<&Chosen> = self.tracker.read(|state| {
            let is_foreign = |key: &Key| state.object(target.table, key).is_some_and(|object| !state.is_own(object));
            members.iter().filter(|member| is_foreign(&member.key)).collect()
        });

        for member in foreign {
            let is_noted = self.undos.lock().sizes.contains_key(&member.uid);
            if is_noted {
                continue;
            }

            // Another branch may note and change the count during this read. Its note then stands.
            let count = replicas::read(&self.control, &target.resource, &member.key).await?;
            self.keep_size(&target.resource, &member.key, &member.uid, count);
        }
        Ok(())
    }

    /// Notes the replica count of an object that has just been read, unless the run made it.
    pub fn note_size(&self, resource: &Resource, key: &Key, object: &Value, count: u64) {
        let metadata = &object["metadata"];
        if metadata["labels"][RUN_LABEL].as_str() == self.run_id.as_deref() {
            return;
        }

        let uid = metadata["uid"].as_str().unwrap_or_default();
        self.keep_size(resource, key, uid, count);
    }

    fn keep_size(&self, resource: &Resource, key: &Key, uid: &str, count: u64) {
        let undo =
            Undo { call: replicas::write(resource, key, uid, count), what: format!("{key} had {count} replicas") };
        self.undos.lock().sizes.entry(uid.into()).or_insert(undo);
    }

    /// Notes how to put back the delete mark of someone else's Machine.
    pub fn note_mark(&self, uid: &str, undo: Undo) {
        self.undos.lock().marks.entry(uid.into()).or_insert(undo);
    }

    /// Tries every undo, and returns the first failure.
    pub(super) async fn restore(&self) -> Result<()> {
        let undos = std::mem::take(&mut *self.undos.lock());

        // Marks come last, or a shrink that is still under way would take other Machines than the chosen ones.
        let sizes = self.send_all(&undos.sizes).await;
        let marks = self.send_all(&undos.marks).await;
        sizes.and(marks)
    }

    async fn send_all(&self, undos: &HashMap<Arc<str>, Undo>) -> Result<()> {
        let sending = stream::iter(undos.values()).map(|undo| self.send(undo));
        let outcomes: Vec<_> = sending.buffer_unordered(RESTORES_AT_ONCE).collect().await;
        outcomes.into_iter().collect()
    }

    async fn send(&self, undo: &Undo) -> Result<()> {
        match self.control.send_with_retries(&undo.call).await {
            Err(failure) if !failure.is_gone() => Err(Error::from(failure).at(&undo.what)),
            _ => Ok(()),
        }
    }
}
