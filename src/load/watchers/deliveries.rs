//! Pairs the run's writes with the events that watchers get. Nothing here does I/O or reads the clock.
//!
//! An event belongs to the write whose answer has its `resourceVersion`. A watch shows versions in order, so one
//! number for each watcher tells which events it has yet to get.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use crate::{
    api::Key,
    metrics::{Cause, End},
    state::RequestId,
};

/// An event that has not come this long after its write's due time counts as unfinished.
const PATIENCE: Duration = Duration::from_secs(120);

/// One event at one watcher.
#[derive(Clone)]
pub(super) struct Arrival {
    pub version: u64,
    /// The object's uid, if this is its deletion.
    pub deleted: Option<String>,
    pub at: Duration,
}

/// How a write's event is known.
pub(super) enum Mark {
    Version(u64),
    /// The answer to a delete is often a Status, which has the object's uid but no version.
    Deletion {
        uid: String,
    },
}

/// So many clocks of one write have ended alike.
#[derive(Debug, PartialEq)]
pub(super) struct Clocks {
    pub cause: Cause,
    pub end: End,
    pub count: usize,
}

struct Unanswered {
    id: RequestId,
    cause: Cause,
    /// The events of its object so far. The write's own can beat its answer.
    early: Vec<Arrival>,
}

struct Stored {
    cause: Cause,
    /// The classes of watchers that must get the event.
    audience: Vec<usize>,
}

pub(super) struct Deliveries {
    /// The class of each watcher.
    classes: Vec<usize>,
    /// For each class, its watchers.
    members: Vec<Vec<usize>>,
    /// For each watcher, the last version that it has passed.
    positions: Vec<u64>,
    unanswered: HashMap<Key, Vec<Unanswered>>,
    by_version: BTreeMap<u64, Stored>,
    /// The deletions whose version no event has shown yet.
    by_uid: HashMap<String, Stored>,
    ended: Vec<Clocks>,
}

impl Deliveries {
    pub fn new(classes: Vec<usize>, version: u64) -> Self {
        let mut members = vec![Vec::new(); classes.iter().max().map_or(0, |last| last + 1)];
        for (watcher, class) in classes.iter().enumerate() {
            members[*class].push(watcher);
        }

        Self {
            positions: vec![version; classes.len()],
            classes,
            members,
            unanswered: HashMap::new(),
            by_version: BTreeMap::new(),
            by_uid: HashMap::new(),
            ended: Vec::new(),
        }
    }

    pub fn sent(&mut self, id: RequestId, key: &Key, cause: Cause) {
        self.unanswered.entry(key.clone()).or_default().push(Unanswered { id, cause, early: Vec::new() });
    }

    /// Without a mark, the write is not known to have been stored.
    pub fn answered(&mut self, id: RequestId, key: &Key, mark: Option<Mark>, audience: Vec<usize>) {
        let Some(writes) = self.unanswered.get_mut(key) else { return };
        let Some(position) = writes.iter().position(|write| write.id == id) else { return };
        let Unanswered { cause, early, .. } = writes.swap_remove(position);
        if writes.is_empty() {
            self.unanswered.remove(key);
        }

        let version = match mark {
            None => return,
            Some(Mark::Version(version)) => version,
            Some(Mark::Deletion { uid }) => match early.iter().find(|early| early.deleted.as_ref() == Some(&uid)) {
                Some(deletion) => deletion.version,
                None => return drop(self.by_uid.insert(uid, Stored { cause, audience })),
            },
        };

        // A write that changes nothing is answered with the version of an earlier one.
        if self.by_version.contains_key(&version) {
            return;
        }
        self.by_version.insert(version, Stored { cause, audience });
        for arrival in early.iter().filter(|early| early.version == version) {
            self.ended.push(Clocks { cause, end: End::Reached(arrival.at), count: 1 });
        }
    }

    pub fn arrived(&mut self, watcher: usize, key: &Key, arrival: Arrival) {
        self.positions[watcher] = arrival.version;
        if let Some(deletion) = arrival.deleted.as_ref().and_then(|uid| self.by_uid.remove(uid)) {
            self.by_version.entry(arrival.version).or_insert(deletion);
        }

        if let Some(Stored { cause, .. }) = self.by_version.get(&arrival.version) {
            self.ended.push(Clocks { cause: *cause, end: End::Reached(arrival.at), count: 1 });
            return;
        }
        for write in self.unanswered.get_mut(key).into_iter().flatten() {
            write.early.push(arrival.clone());
        }
    }

    /// Notes that a watcher has had to go on from a later version. The events that it never gets count as errors.
    pub fn skipped(&mut self, watcher: usize, version: u64, at: Duration) {
        let position = std::mem::replace(&mut self.positions[watcher], version);
        let passed = self.by_version.range(position + 1..).take_while(|(stored, _)| **stored <= version);

        for (_, Stored { cause, audience }) in passed {
            if audience.contains(&self.classes[watcher]) {
                self.ended.push(Clocks { cause: *cause, end: End::Failed(at), count: 1 });
            }
        }
    }

    /// Whether every watcher has got the event of each write that has been sent.
    pub fn is_complete(&self) -> bool {
        let last_of = |watchers: &Vec<usize>| watchers.iter().map(|watcher| self.positions[*watcher]).min();
        let slowest: Vec<Option<u64>> = self.members.iter().map(last_of).collect();
        let has_reached_all = |(version, stored): (&u64, &Stored)| {
            stored.audience.iter().all(|class| slowest[*class].is_none_or(|position| position >= *version))
        };

        self.unanswered.is_empty()
            && self.by_uid.values().all(|deletion| deletion.audience.is_empty())
            && self.by_version.iter().rev().all(has_reached_all)
    }

    /// Gives the clocks that have ended since the last call. With `is_last`, those that still run are given up.
    pub fn take_ended(&mut self, now: Duration, is_last: bool) -> Vec<Clocks> {
        let is_over = |stored: &Stored| is_last || stored.cause.start + PATIENCE < now;

        while let Some(oldest) = self.by_version.first_entry().filter(|oldest| is_over(oldest.get())) {
            let (version, stored) = oldest.remove_entry();
            self.give_up(version, &stored, now);
        }
        let deletions: Vec<_> = self.by_uid.extract_if(|_, deletion| is_over(deletion)).collect();
        for (_, deletion) in deletions {
            self.give_up(u64::MAX, &deletion, now);
        }
        std::mem::take(&mut self.ended)
    }

    fn give_up(&mut self, version: u64, stored: &Stored, now: Duration) {
        let watchers = stored.audience.iter().flat_map(|class| &self.members[*class]);
        let count = watchers.filter(|watcher| self.positions[**watcher] < version).count();
        if count > 0 {
            self.ended.push(Clocks { cause: stored.cause, end: End::Abandoned(now), count });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::{State, Tracker};

    const fn ms(milliseconds: u64) -> Duration {
        Duration::from_millis(milliseconds)
    }

    /// Watchers 0 and 1 are of class 0, and watcher 2 of class 1. One write was due at 10 ms.
    fn after_one_write() -> (Deliveries, RequestId, Key) {
        let mut deliveries = Deliveries::new(vec![0, 0, 1], 5);
        let id = Tracker::new(State::new(None)).next_request();
        let key = Key::new("ns", "a");

        deliveries.sent(id, &key, Cause { start: ms(10), ..Cause::default() });
        (deliveries, id, key)
    }

    fn change(version: u64, at: u64) -> Arrival {
        Arrival { version, deleted: None, at: ms(at) }
    }

    fn ends(deliveries: &mut Deliveries) -> Vec<(End, usize)> {
        deliveries.take_ended(ms(99), true).into_iter().map(|clocks| (clocks.end, clocks.count)).collect()
    }

    #[test]
    fn an_event_is_timed_whether_it_comes_before_or_after_the_answer() {
        let (mut deliveries, id, key) = after_one_write();
        deliveries.arrived(0, &key, change(6, 11));
        deliveries.arrived(0, &key, change(7, 12));
        deliveries.answered(id, &key, Some(Mark::Version(7)), vec![0]);
        assert!(!deliveries.is_complete());

        deliveries.arrived(1, &key, change(7, 30));
        deliveries.arrived(1, &key, change(8, 31));
        assert!(deliveries.is_complete());
        assert_eq!(ends(&mut deliveries), [(End::Reached(ms(12)), 1), (End::Reached(ms(30)), 1)]);
    }

    #[test]
    fn an_event_that_never_comes_is_unfinished_at_each_watcher_that_selects_it() {
        let (mut deliveries, id, key) = after_one_write();
        deliveries.answered(id, &key, Some(Mark::Version(7)), vec![0]);
        assert_eq!(ends(&mut deliveries), [(End::Abandoned(ms(99)), 2)]);
    }

    #[test]
    fn a_write_that_changed_nothing_has_no_event() {
        let (mut deliveries, id, key) = after_one_write();
        deliveries.answered(id, &key, Some(Mark::Version(4)), vec![0, 1]);
        assert!(deliveries.is_complete());
        assert_eq!(ends(&mut deliveries), []);
    }

    #[test]
    fn a_deletion_is_known_by_its_uid() {
        let (mut deliveries, id, key) = after_one_write();
        deliveries.answered(id, &key, Some(Mark::Deletion { uid: "u".into() }), vec![0]);
        deliveries.arrived(0, &key, Arrival { deleted: Some("earlier".into()), ..change(6, 11) });
        deliveries.arrived(0, &key, Arrival { deleted: Some("u".into()), ..change(9, 20) });

        assert_eq!(ends(&mut deliveries), [(End::Reached(ms(20)), 1), (End::Abandoned(ms(99)), 1)]);
    }

    #[test]
    fn events_that_a_watcher_skips_are_errors() {
        let (mut deliveries, id, key) = after_one_write();
        deliveries.answered(id, &key, Some(Mark::Version(7)), vec![1]);
        deliveries.skipped(0, 50, ms(40));
        deliveries.skipped(2, 50, ms(41));
        assert_eq!(ends(&mut deliveries), [(End::Failed(ms(41)), 1)]);
    }
}
