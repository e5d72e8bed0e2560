//! What a request tells the state, as values, and the inbox in which they wait to be folded.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;

use super::{Creation, Lifecycle, States, TableId};
use crate::{
    api::{Key, Resource},
    metrics::{Cause, MetricId, Verb},
};

/// With more events than this in the inbox, whoever prepares requests folds them first. That bounds the inbox.
const CROWDED: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RequestId(u64);

/// The metrics and the table that the requests of one call, with one verb, report to.
pub(crate) struct Route {
    pub verb: Verb,
    pub resource: Resource,
    pub(super) api: MetricId,
    pub(super) service: MetricId,
    /// `None` if no state of the objects is timed.
    pub(super) objects: Option<Objects>,
}

/// The objects that a call writes to.
#[derive(Clone)]
pub(crate) struct Objects {
    pub table: TableId,
    pub lifecycle: Arc<Lifecycle>,
}

/// A request is about to make its first attempt. Its watch event can beat its answer.
pub(crate) struct Sent {
    pub id: RequestId,
    pub route: Arc<Route>,
    pub key: Key,
    pub cause: Cause,
    /// How much of its delay is owed to the limit on requests in flight.
    pub slot_wait: Duration,
    /// States that a new object is not expected to have. They are timed only if it turns out to have them.
    pub unlikely: States,
    /// A new object's value of the label that metrics are split by. The state knows that of any other.
    pub split: Option<Arc<str>>,
}

/// One attempt at a request has ended.
pub(crate) struct Attempted {
    pub id: RequestId,
    pub sent: Duration,
    pub answered: Duration,
    pub succeeded: bool,
}

/// A request has its final outcome, and makes no more attempts.
pub(crate) struct Answered {
    pub id: RequestId,
    pub outcome: Outcome,
    pub at: Duration,
}

#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    Stored(Stored),
    /// A delete found that someone else had deleted the object already.
    AlreadyGone,
    Failed,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Stored {
    /// The object's version after an update.
    pub version: u64,
    /// An earlier attempt may be the one that was stored.
    pub follows_lost_answer: bool,
}

pub(crate) enum Event {
    Sent(Sent),
    Attempted(Attempted),
    /// What a create has made, or may have made. It comes just before the create's `Answered`.
    Created {
        route: Arc<Route>,
        key: Key,
        creation: Creation,
    },
    Answered(Answered),
    /// A request for which the key was claimed will never be sent.
    Released {
        table: TableId,
        key: Key,
    },
}

/// Events that are posted and not folded yet.
///
/// The inbox has a lock of its own, held only to push or to swap a list, so posting never waits for the state.
#[derive(Default)]
pub(super) struct Inbox {
    events: Mutex<Vec<Event>>,
    last_id: AtomicU64,
}

impl Inbox {
    pub fn next_id(&self) -> RequestId {
        RequestId(self.last_id.fetch_add(1, Ordering::Relaxed))
    }

    pub fn count(&self) -> u64 {
        self.last_id.load(Ordering::Relaxed)
    }

    pub fn post(&self, event: Event) {
        self.events.lock().push(event);
    }

    pub fn is_crowded(&self) -> bool {
        self.events.lock().len() > CROWDED
    }

    /// Takes all events, oldest first, and leaves `empty` in their place so that its room is used again.
    pub fn swap(&self, empty: &mut Vec<Event>) {
        std::mem::swap(&mut *self.events.lock(), empty);
    }
}
