//! What the run has changed on the objects of others, and how clean-up puts it back.

use std::{collections::HashMap, sync::Arc};

use futures_util::{StreamExt, stream};

use super::Load;
use crate::{
    api::Call,
    error::{Error, Result},
};

const RESTORES_AT_ONCE: usize = 32;

pub(crate) struct Undo {
    pub call: Call,
    /// For the error, if the call fails.
    pub what: String,
}

/// By uid. Only the first change of each object is kept.
#[derive(Default)]
pub(super) struct Borrowed {
    pub sizes: HashMap<Arc<str>, Undo>,
    pub marks: HashMap<Arc<str>, Undo>,
}

impl Load {
    /// Notes how to put back the delete mark of someone else's Machine.
    pub fn note_borrowed_mark(&self, uid: &str, undo: Undo) {
        self.borrowed.lock().marks.entry(uid.into()).or_insert(undo);
    }

    /// It tries all, and returns the first failure.
    pub async fn restore_borrowed(&self) -> Result<()> {
        let borrowed = std::mem::take(&mut *self.borrowed.lock());
        let mut outcomes = Vec::new();
        // Marks last, or a shrink that is still under way would take other Machines than the chosen ones.
        for undos in [&borrowed.sizes, &borrowed.marks] {
            let restores = stream::iter(undos.values()).map(async |Undo { call, what }| {
                match self.control.send_with_retries(call).await {
                    Err(failure) if !failure.is_gone() => Err(Error::from(failure).at(what)),
                    _ => Ok(()),
                }
            });
            outcomes.extend(restores.buffer_unordered(RESTORES_AT_ONCE).collect::<Vec<_>>().await);
        }
        outcomes.into_iter().collect()
    }
}
