//! One object: what the run asked for, what it saw, and the clocks between the two.

use std::{sync::Arc, time::Duration};

use super::{
    Observed, States,
    family::{Address, Root},
    lifecycle::{Clocks, End},
    updates::{Outage, Update},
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
    pub updates: Vec<Update>,
    /// Set on a workload whose pods are the run's.
    pub root: Option<Root>,
    /// Set on such a pod.
    pub owned_by: Option<Address>,
    pub counts_as_ready: bool,
    pub outage: Option<Outage>,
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
        matches!(self.intent, Intent::Removing | Intent::Removed) && !self.is_gone()
    }

    /// A workload is gone only once its pods are.
    pub fn is_gone(&self) -> bool {
        self.vanished && self.root.is_none_or(|root| root.pods == 0)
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
        !self.has_open_request()
            && self.seen.is_none()
            && (self.is_gone() || self.intent == Intent::None && !self.vanished)
    }

    /// Ends the clocks that `seen` settles. Returns how many samples that gave.
    pub fn observe(&mut self, seen: Observed, at: Duration, metrics: &mut Metrics) -> u64 {
        Clocks::end(&mut self.arrival, |state| seen.lacks.has(state), End::Withdrawn, metrics);
        Clocks::end(&mut self.arrival, |state| seen.missed.has(state), End::Failed(at), metrics);
        let samples = Clocks::end(&mut self.arrival, |state| seen.holds.has(state), End::Reached(at), metrics)
            + Clocks::end(&mut self.removal, |state| seen.holds.has(state), End::Reached(at), metrics)
            + self.updates.iter_mut().map(|update| update.observe(&seen, at, metrics)).sum::<u64>();
        self.updates.retain(|update| !update.is_over(&seen));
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
        (self.seen, self.vanished, self.outage, self.updates) = (None, true, None, Vec::new());
        let reached = States::TERMINATING | States::GONE.when(self.is_gone());
        Clocks::end(&mut self.removal, |state| reached.has(state), End::Reached(at), metrics)
    }
}
