//! One object: what the run asked for, what it saw, and the clocks between the two.

use std::{sync::Arc, time::Duration};

use super::{
    Observed, States,
    family::{Address, Root},
    lifecycle::Clocks,
    outage::Outage,
    updates::Updates,
};
use crate::metrics::{End, Metrics};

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
    /// Chosen to go, and the delete is not sent yet.
    Chosen,
    /// The delete is sent, and not answered yet.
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
    pub arrival: Clocks,
    pub removal: Clocks,
    pub updates: Updates,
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
            (Intent::Chosen | Intent::Removing | Intent::Removed, _) => false,
            (_, Some(seen)) => !seen.is_terminating(),
            (intent, None) => intent != Intent::None && !self.vanished,
        }
    }

    pub fn is_being_removed(&self) -> bool {
        matches!(self.intent, Intent::Chosen | Intent::Removing | Intent::Removed) && !self.is_gone()
    }

    /// A workload is gone only once its pods are.
    pub fn is_gone(&self) -> bool {
        self.vanished && self.root.is_none_or(|root| root.pods == 0)
    }

    pub fn has_open_request(&self) -> bool {
        matches!(self.intent, Intent::Creating | Intent::Chosen | Intent::Removing)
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

    /// It exists or is about to, and nobody has begun to delete it.
    pub fn is_alive(&self) -> bool {
        match &self.seen {
            Some(seen) => !seen.is_terminating(),
            None => self.is_member(),
        }
    }

    pub fn all_clocks(&mut self) -> impl Iterator<Item = &mut Clocks> {
        [&mut self.arrival, &mut self.removal].into_iter().chain(self.updates.clocks())
    }

    /// Ends the clocks that `seen` settles. Returns how many samples that gave.
    pub fn observe(&mut self, seen: Observed, deleter: Deleter, at: Duration, metrics: &mut Metrics) -> u64 {
        self.arrival.rule_out(seen.lacks);
        self.arrival.confirm(States::ALL, metrics);
        self.arrival.end(seen.lacks, End::Abandoned(at), metrics);

        // A kubelet reports a pod as failed when it stops it for a delete.
        let missed = if seen.is_terminating() { deleter.ends_clocks(at) } else { End::Failed(at) };
        self.arrival.end(seen.missed, missed, metrics);

        let mut samples = self.arrival.end(seen.holds, End::Reached(at), metrics);
        samples += self.removal.end(seen.holds, End::Reached(at), metrics);
        samples += self.updates.observe(&seen, at, metrics);

        if seen.is_terminating() && deleter == Deleter::SomeoneElse {
            self.arrival.end_all(End::Failed(at), metrics);
            self.updates.end_clocks(End::Failed(at), metrics);
        }
        if self.vanished && matches!(self.intent, Intent::Chosen | Intent::Removing) {
            // Another object has taken the name, and the open delete is not about it.
            self.intent = Intent::None;
        }

        self.vanished = false;
        self.seen = Some(seen);
        samples
    }

    /// The object is gone. Returns how many samples that gave.
    pub fn vanish(&mut self, deleter: Deleter, at: Duration, metrics: &mut Metrics) -> u64 {
        self.arrival.end_all(deleter.ends_clocks(at), metrics);
        std::mem::take(&mut self.updates).end_clocks(deleter.ends_clocks(at), metrics);

        self.seen = None;
        self.vanished = true;
        self.outage = None;

        let reached = States::TERMINATING | States::GONE.when(self.is_gone());
        self.removal.end(reached, End::Reached(at), metrics)
    }
}

/// Whose doing it is if an object goes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Deleter {
    /// The run itself, or a controller that acts for one of its workloads.
    Run,
    SomeoneElse,
}

impl Deleter {
    /// The end of a state that the object had yet to reach.
    fn ends_clocks(self, at: Duration) -> End {
        match self {
            Self::Run => End::Abandoned(at),
            Self::SomeoneElse => End::Failed(at),
        }
    }
}
