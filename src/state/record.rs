//! One object: what the run asked for, what it saw, and the clocks between the two.

use std::{net::IpAddr, sync::Arc, time::Duration};

use super::{
    Detail, Observed, Outage, States, address::Address, groups::Membership, lifecycle::Clocks, updates::Updates,
};
use crate::metrics::{Cause, End, Metrics};

/// The run's own create or delete of an object, and how far that request has come.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Intent {
    #[default]
    None,
    /// The name is claimed, and the create is not answered yet.
    Creating,
    Created {
        at: Duration,
    },
    /// The delete is claimed, and not sent yet.
    Chosen,
    /// The delete is sent, and not answered yet.
    Removing,
    Removed,
}

/// How an object stands towards a state that someone waits for.
#[derive(Debug, PartialEq)]
pub(crate) enum Standing {
    Reached,
    Pending,
    /// The object will never reach the state.
    Missed,
}

impl Standing {
    pub(super) fn of_absent_object(state: States) -> Self {
        if States::REMOVAL.has(state) { Self::Reached } else { Self::Missed }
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
    /// How a running clock ends if the object is deleted first.
    fn ends_clocks(self, at: Duration) -> End {
        match self {
            Self::Run => End::Abandoned(at),
            Self::SomeoneElse => End::Failed(at),
        }
    }
}

/// What the record of a root owner keeps about its pods.
#[derive(Clone, Copy, Default)]
pub(super) struct OwnedPods {
    pub count: u32,
    /// How many are ready and not terminating. The workload's own status lags behind an eviction.
    pub ready: u32,
    /// The last write or outage that acted on the workload. Without one, its pods are not timed.
    pub cause: Option<Cause>,
    /// The workload was last resized to 0, so `gone` is about its pods.
    pub is_emptied: bool,
}

#[derive(Default)]
pub(super) struct Record {
    /// The object as the watch last showed it.
    pub seen: Option<Observed>,
    pub intent: Intent,
    /// The group under which the record is indexed.
    pub group: Option<Arc<str>>,
    /// The number of the call that made the object, from 1. It is 0 if no call of this run did.
    pub call: u32,
    /// The object that the watch last showed has this run's label.
    pub has_run_label: bool,
    /// The watch has shown the object deleted. The record stays while a request is open or pods are left.
    pub vanished: bool,
    /// The clocks that its create started.
    pub arrival: Clocks,
    /// The clocks that its delete started.
    pub removal: Clocks,
    pub updates: Updates,
    /// Set on a root owner, which is a workload whose pods count as the run's.
    pub pods: Option<OwnedPods>,
    /// Set on a pod of such a workload.
    pub root_owner: Option<Address>,
    /// The pod is counted among its root owner's ready ones.
    pub counts_as_ready: bool,
    /// Set on a node or pod that the script has failed.
    pub outage: Option<Outage>,
    /// What a node or pod holds in the network: the addresses that it first reported, or that it was given.
    pub addresses: Box<[IpAddr]>,
    /// Set on a pod that Stages may not touch, although they have taken pods over from the kubelet.
    pub is_left_to_kubelet: bool,
}

impl Record {
    pub fn membership(&self) -> Membership {
        let is_plainly_own = self.call > 0 && self.has_run_label;
        Membership {
            group: self.group.clone(),
            is_member: self.is_member(),
            is_being_removed: self.is_being_removed(),
            may_be_foreign: self.seen.is_some() && !is_plainly_own,
        }
    }

    pub fn is_member(&self) -> bool {
        if self.is_chosen_to_go() {
            return false;
        }
        match &self.seen {
            Some(seen) => !seen.is_terminating(),
            None => self.intent != Intent::None && !self.vanished,
        }
    }

    fn is_chosen_to_go(&self) -> bool {
        matches!(self.intent, Intent::Chosen | Intent::Removing | Intent::Removed)
    }

    pub fn is_being_removed(&self) -> bool {
        self.is_chosen_to_go() && !self.is_gone()
    }

    /// A workload is gone only once its pods are.
    pub fn is_gone(&self) -> bool {
        self.vanished && self.pods.is_none_or(|pods| pods.count == 0)
    }

    pub fn has_open_request(&self) -> bool {
        matches!(self.intent, Intent::Creating | Intent::Chosen | Intent::Removing)
    }

    /// The object, if the watch has shown it and no create or delete of it is open.
    pub fn settled(&self) -> Option<&Observed> {
        if self.has_open_request() {
            return None;
        }
        self.seen.as_ref()
    }

    /// Whether a create or delete was answered, and the watch has yet to show it.
    pub fn is_ahead_of_watch(&self) -> bool {
        match self.intent {
            Intent::Created { .. } => self.seen.is_none(),
            Intent::Removed => self.seen.as_ref().is_some_and(|seen| !seen.is_terminating()),
            _ => false,
        }
    }

    /// Whether the record has nothing left to say, so that the table can drop it.
    pub fn is_spent(&self) -> bool {
        if self.has_open_request() || self.seen.is_some() {
            return false;
        }

        let never_existed = self.intent == Intent::None && !self.vanished;
        self.is_gone() || never_existed
    }

    /// Whether the object exists or is about to, and nobody has begun to delete it.
    pub fn is_alive(&self) -> bool {
        match &self.seen {
            Some(seen) => !seen.is_terminating(),
            None => self.is_member(),
        }
    }

    pub fn standing(&self, uid: Option<&str>, state: States) -> Standing {
        let is_replaced = match (&self.seen, uid) {
            (Some(seen), Some(uid)) => *seen.uid != *uid,
            _ => false,
        };
        // A workload that has vanished still has to lose its pods before it is gone.
        let is_absent = if state == States::GONE { self.is_gone() } else { self.vanished };
        if is_replaced || is_absent {
            return Standing::of_absent_object(state);
        }

        let Some(seen) = &self.seen else { return Standing::Pending };
        if self.updates.ahead_of_watch() > 0 {
            return Standing::Pending;
        }
        if state == States::READY && self.lacks_ready_pods(seen) {
            return Standing::Pending;
        }

        if seen.holds.has(state) || (self.is_empty() && States::REMOVAL.has(state)) {
            Standing::Reached
        } else if (seen.missed | seen.lacks).has(state) {
            Standing::Missed
        } else {
            Standing::Pending
        }
    }

    fn lacks_ready_pods(&self, seen: &Observed) -> bool {
        let Detail::Workload { wanted_pods } = seen.detail else { return false };
        self.pods.is_some_and(|pods| pods.ready < wanted_pods)
    }

    /// Whether this is a workload that stays, and that has lost its last pod to a resize to 0.
    fn is_empty(&self) -> bool {
        let has_no_pods = self.pods.is_some_and(|pods| pods.is_emptied && pods.count == 0);
        has_no_pods && !self.is_being_removed()
    }

    pub fn all_clocks(&mut self) -> impl Iterator<Item = &mut Clocks> {
        [&mut self.arrival, &mut self.removal].into_iter().chain(self.updates.clocks())
    }

    /// Stores `seen`, and ends the clocks that it settles. Returns how many samples that gave.
    pub fn observe(&mut self, seen: Observed, deleter: Deleter, at: Duration, metrics: &mut Metrics) -> u64 {
        // The object itself shows which states it has, whatever its template suggested.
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

    /// Notes that the object is deleted. Returns how many samples that gave.
    pub fn vanish(&mut self, deleter: Deleter, at: Duration, metrics: &mut Metrics) -> u64 {
        let unreached = deleter.ends_clocks(at);
        self.arrival.end_all(unreached, metrics);
        self.updates.end_clocks(unreached, metrics);

        self.updates = Updates::default();
        self.seen = None;
        self.vanished = true;
        self.outage = None;
        self.is_left_to_kubelet = false;

        let reached = States::TERMINATING | States::GONE.when(self.is_gone());
        self.removal.end(reached, End::Reached(at), metrics)
    }
}
