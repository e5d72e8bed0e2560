//! Lets watchers hear of the run's writes, so that they can time the events that follow from them.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::{
    api::{Answer, Key, Resource},
    metrics::Cause,
    state::RequestId,
};

pub(crate) trait Witness: Send + Sync {
    fn covers(&self, resource: &Resource, key: &Key) -> bool;

    /// This is called on the thread that times requests, before the first attempt.
    fn sent(&self, id: RequestId, key: &Key, cause: Cause);

    /// This is called on another thread. There is no answer if the write failed, or if its answer was lost.
    fn answered(&self, id: RequestId, key: &Key, answer: Option<&Answer>);
}

/// Each witness listens until it is dropped. The lock is held for one pass over the list.
#[derive(Default)]
pub(crate) struct Witnesses(Mutex<Vec<Weak<dyn Witness>>>);

impl Witnesses {
    pub fn add(&self, witness: Weak<dyn Witness>) {
        let mut witnesses = self.0.lock();
        witnesses.retain(|other| other.strong_count() > 0);
        witnesses.push(witness);
    }

    pub(super) fn of(&self, resource: &Resource, key: &Key) -> Vec<Arc<dyn Witness>> {
        self.0.lock().iter().filter_map(Weak::upgrade).filter(|witness| witness.covers(resource, key)).collect()
    }
}
