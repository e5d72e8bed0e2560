//! One object: what the run asked for, what it saw, and the clocks between the two.

use std::{sync::Arc, time::Duration};

use super::{
    Observed, States,
    lifecycle::{Clocks, End},
};
use crate::metrics::Metrics;

/// The run's own request about an object, as long as the watch has not shown its result.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Intent {
    #[default]
    None,
    /// The name is claimed, and the create is not answered yet.
    Creating,
    Created {
        at: Duration,
    },
    /// Chosen to go, and the delete is not answered yet.
    Removing,
    Removed,
}

#[derive(Default)]
pub(super) struct Record {
    pub seen: Option<Observed>,
    pub intent: Intent,
    /// The group under which the record is indexed.
    pub group: Option<Arc<str>>,
    /// Which call made it, from 1. Creation timestamps are too coarse to order a run's objects.
    pub call: u32,
    /// The watch showed it deleted while a request about it was still open.
    pub vanished: bool,
    pub arrival: Option<Box<Clocks>>,
    pub removal: Option<Box<Clocks>>,
}

impl Record {
    pub fn is_member(&self) -> bool {
        match (self.intent, &self.seen) {
            (Intent::Removing | Intent::Removed, _) => false,
            (_, Some(seen)) => !seen.is_terminating(),
            (intent, None) => intent != Intent::None && !self.vanished,
        }
    }

    pub fn is_being_removed(&self) -> bool {
        matches!(self.intent, Intent::Removing | Intent::Removed) && !self.vanished
    }

    pub fn has_open_request(&self) -> bool {
        matches!(self.intent, Intent::Creating | Intent::Removing)
    }

    /// A request was answered, and the watch has yet to show it.
    pub fn is_ahead_of_watch(&self) -> bool {
        match self.intent {
            Intent::Created { .. } => self.seen.is_none(),
            Intent::Removed => self.seen.as_ref().is_some_and(|seen| !seen.is_terminating()),
            _ => false,
        }
    }

    pub fn is_spent(&self) -> bool {
        !self.has_open_request() && self.seen.is_none() && (self.vanished || self.intent == Intent::None)
    }

    /// Ends the clocks that `seen` settles. Returns how many samples that gave.
    pub fn observe(&mut self, seen: Observed, at: Duration, metrics: &mut Metrics) -> u64 {
        Clocks::end(&mut self.arrival, |state| seen.lacks.has(state), End::Withdrawn, metrics);
        let samples = Clocks::end(&mut self.arrival, |state| seen.holds.has(state), End::Reached(at), metrics)
            + Clocks::end(&mut self.removal, |state| seen.holds.has(state), End::Reached(at), metrics);
        Clocks::end(&mut self.arrival, |state| seen.missed.has(state), End::Failed(at), metrics);
        if self.vanished && self.intent == Intent::Removing {
            // Another object has taken the name, and the open delete is not about it.
            self.intent = Intent::None;
        }
        self.vanished = false;
        self.seen = Some(seen);
        samples
    }

    /// The object is gone. Returns how many samples that gave.
    pub fn vanish(&mut self, at: Duration, metrics: &mut Metrics) -> u64 {
        if self.is_being_removed() {
            // The script did not wait for these states, so they stay unfinished.
            self.arrival = None;
        }
        Clocks::end(&mut self.arrival, |_| true, End::Failed(at), metrics);
        (self.seen, self.vanished) = (None, true);
        Clocks::end(&mut self.removal, |state| States::REMOVAL.has(state), End::Reached(at), metrics)
    }
}
