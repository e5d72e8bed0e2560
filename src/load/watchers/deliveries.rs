//! Pairs the run's writes with the events that watchers get. Nothing here does I/O or reads the clock.
//!
//! An event belongs to the write whose answer has its `resourceVersion`. A watch shows versions in order, so one
//! number for each watcher tells which events it may still get. Those that it did get are counted for each write.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use super::selection::Selection;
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

/// The classes of watchers that must get a write's event.
pub(super) enum Expected {
    /// Those that select the object in the answer.
    Exactly(Vec<usize>),
    /// The answer does not show the object. These select everything.
    AtLeast(Vec<usize>),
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
    /// The last version that any watcher had passed when the write was sent. The write's own event has a later one.
    sent_after: u64,
    /// The classes that selected its object then.
    selected_by: Vec<usize>,
    /// The events of its object so far, with their watchers. The write's own can beat its answer.
    early: Vec<(usize, Arrival)>,
}

struct Stored {
    cause: Cause,
    /// The classes of watchers that must get the event.
    audience: Vec<usize>,
    /// How many of their watchers have a clock that still runs.
    waiting: usize,
}

impl Stored {
    /// Ends the clock of one watcher of this class. One outside the audience is timed too, but is not waited for.
    fn end(&mut self, class: usize, end: End) -> Clocks {
        if self.audience.contains(&class) {
            self.waiting = self.waiting.saturating_sub(1);
        }
        Clocks { cause: self.cause, end, count: 1 }
    }
}

pub(super) struct Deliveries {
    /// The class of each watcher.
    classes: Vec<usize>,
    /// For each class, its watchers.
    members: Vec<Vec<usize>>,
    /// For each watcher, the last version that it has passed.
    positions: Vec<u64>,
    /// The greatest of those.
    newest: u64,
    /// It is kept only if some write may need it.
    selection: Option<Selection>,
    unanswered: HashMap<Key, Vec<Unanswered>>,
    by_version: BTreeMap<u64, Stored>,
    /// The deletions whose version no event has shown yet.
    by_uid: HashMap<String, Stored>,
    ended: Vec<Clocks>,
}

impl Deliveries {
    pub fn new(classes: Vec<usize>, version: u64, selection: Option<Selection>) -> Self {
        let mut members = vec![Vec::new(); classes.iter().max().map_or(0, |last| last + 1)];
        for (watcher, class) in classes.iter().enumerate() {
            members[*class].push(watcher);
        }

        Self {
            positions: vec![version; classes.len()],
            newest: version,
            selection,
            classes,
            members,
            unanswered: HashMap::new(),
            by_version: BTreeMap::new(),
            by_uid: HashMap::new(),
            ended: Vec::new(),
        }
    }

    pub fn sent(&mut self, id: RequestId, key: &Key, cause: Cause) {
        let selected_by = self.selection.as_ref().map_or(Vec::new(), |selection| selection.of(key).to_vec());
        let write = Unanswered { id, cause, selected_by, sent_after: self.newest, early: Vec::new() };
        self.unanswered.entry(key.clone()).or_default().push(write);
    }

    /// Without a mark, the write is not known to have been stored.
    pub fn answered(&mut self, id: RequestId, key: &Key, mark: Option<Mark>, expected: Expected) {
        let Some(writes) = self.unanswered.get_mut(key) else { return };
        let Some(position) = writes.iter().position(|write| write.id == id) else { return };
        let Unanswered { cause, sent_after, selected_by, early, .. } = writes.swap_remove(position);
        if writes.is_empty() {
            self.unanswered.remove(key);
        }

        // An object that has gone already must not come back into the selection.
        if let (Some(selection), Some(Mark::Version(version)), Expected::Exactly(classes)) =
            (&mut self.selection, &mark, &expected)
            && early.iter().all(|(_, early)| early.deleted.is_none())
        {
            selection.set(key, *version, classes.clone());
        }

        let audience = match expected {
            Expected::Exactly(classes) => classes,
            Expected::AtLeast(classes) => Vec::from_iter(BTreeSet::from_iter([classes, selected_by].concat())),
        };
        let waiting = audience.iter().map(|class| self.members[*class].len()).sum();
        let mut stored = Stored { cause, audience, waiting };
        let version = match mark {
            None => return,
            Some(Mark::Version(version)) => version,
            Some(Mark::Deletion { uid }) => {
                match early.iter().find(|(_, early)| early.deleted.as_ref() == Some(&uid)) {
                    Some((_, deletion)) => deletion.version,
                    None => return drop(self.by_uid.insert(uid, stored)),
                }
            }
        };

        // A write that changes nothing is answered with the version of an earlier one.
        if version <= sent_after || self.by_version.contains_key(&version) {
            return;
        }
        for (watcher, arrival) in early.iter().filter(|(_, early)| early.version == version) {
            self.ended.push(stored.end(self.classes[*watcher], End::Reached(arrival.at)));
        }
        self.by_version.insert(version, stored);
    }

    pub fn arrived(&mut self, watcher: usize, key: &Key, arrival: Arrival) {
        let class = self.classes[watcher];
        self.advance(watcher, arrival.version);

        // One watcher speaks for its class, so that the events come in order.
        if let Some(selection) = self.selection.as_mut().filter(|_| self.members[class][0] == watcher) {
            selection.follow(key, arrival.version, class, arrival.deleted.is_none());
        }
        if let Some(deletion) = arrival.deleted.as_ref().and_then(|uid| self.by_uid.remove(uid)) {
            self.by_version.entry(arrival.version).or_insert(deletion);
        }

        if let Some(stored) = self.by_version.get_mut(&arrival.version) {
            self.ended.push(stored.end(class, End::Reached(arrival.at)));
            return;
        }
        for write in self.unanswered.get_mut(key).into_iter().flatten() {
            write.early.push((watcher, arrival.clone()));
        }
    }

    /// Notes that a watcher has had to go on from a later version. The events that it never gets count as errors.
    pub fn skipped(&mut self, watcher: usize, version: u64, at: Duration) {
        let class = self.classes[watcher];
        let position = self.advance(watcher, version);
        let passed = self.by_version.range_mut(position + 1..).take_while(|(stored, _)| **stored <= version);

        for (_, stored) in passed.filter(|(_, stored)| stored.audience.contains(&class)) {
            self.ended.push(stored.end(class, End::Failed(at)));
        }
    }

    /// Gives the watcher's position before.
    fn advance(&mut self, watcher: usize, version: u64) -> u64 {
        self.newest = self.newest.max(version);
        std::mem::replace(&mut self.positions[watcher], version)
    }

    /// Whether every watcher has got or passed the event of each write that has been sent.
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

        let mut over = Vec::from_iter(self.by_uid.extract_if(|_, deletion| is_over(deletion)).map(|(_, it)| it));
        while let Some(oldest) = self.by_version.first_entry().filter(|oldest| is_over(oldest.get())) {
            over.push(oldest.remove());
        }

        for Stored { cause, waiting, .. } in over.into_iter().filter(|stored| stored.waiting > 0) {
            self.ended.push(Clocks { cause, end: End::Abandoned(now), count: waiting });
        }
        std::mem::take(&mut self.ended)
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
        let mut deliveries = Deliveries::new(vec![0, 0, 1], 5, Some(Selection::default()));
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
        deliveries.answered(id, &key, Some(Mark::Version(7)), Expected::Exactly(vec![0]));
        assert!(!deliveries.is_complete());

        deliveries.arrived(1, &key, change(7, 30));
        deliveries.arrived(1, &key, change(8, 31));
        assert!(deliveries.is_complete());
        assert_eq!(ends(&mut deliveries), [(End::Reached(ms(12)), 1), (End::Reached(ms(30)), 1)]);
    }

    #[test]
    fn an_event_that_never_comes_is_unfinished_at_each_watcher_that_selects_it() {
        let (mut deliveries, id, key) = after_one_write();
        deliveries.answered(id, &key, Some(Mark::Version(7)), Expected::Exactly(vec![0]));
        assert_eq!(ends(&mut deliveries), [(End::Abandoned(ms(99)), 2)]);
    }

    #[test]
    fn an_event_that_is_left_out_is_unfinished_though_later_ones_come() {
        let (mut deliveries, id, key) = after_one_write();
        deliveries.answered(id, &key, Some(Mark::Version(7)), Expected::Exactly(vec![0]));
        deliveries.arrived(0, &key, change(7, 12));
        deliveries.arrived(1, &key, change(8, 13));
        deliveries.arrived(2, &key, change(7, 14));

        let expected = [(End::Reached(ms(12)), 1), (End::Reached(ms(14)), 1), (End::Abandoned(ms(99)), 1)];
        assert_eq!(ends(&mut deliveries), expected);
    }

    #[test]
    fn a_write_that_changed_nothing_does_not_take_the_event_of_anothers_write() {
        let (mut deliveries, id, key) = after_one_write();
        deliveries.answered(id, &key, None, Expected::Exactly(Vec::new()));
        deliveries.arrived(0, &key, change(7, 11));

        deliveries.sent(id, &key, Cause::default());
        deliveries.answered(id, &key, Some(Mark::Version(7)), Expected::Exactly(vec![0]));
        deliveries.arrived(1, &key, change(7, 12));
        assert_eq!(ends(&mut deliveries), []);
    }

    #[test]
    fn a_write_that_changed_nothing_has_no_event() {
        let (mut deliveries, id, key) = after_one_write();
        deliveries.answered(id, &key, Some(Mark::Version(4)), Expected::Exactly(vec![0, 1]));
        assert!(deliveries.is_complete());
        assert_eq!(ends(&mut deliveries), []);
    }

    #[test]
    fn a_deletion_is_known_by_its_uid() {
        let (mut deliveries, id, key) = after_one_write();
        deliveries.answered(id, &key, Some(Mark::Deletion { uid: "u".into() }), Expected::Exactly(vec![0]));
        deliveries.arrived(0, &key, Arrival { deleted: Some("earlier".into()), ..change(6, 11) });
        deliveries.arrived(0, &key, Arrival { deleted: Some("u".into()), ..change(9, 20) });

        assert_eq!(ends(&mut deliveries), [(End::Reached(ms(20)), 1), (End::Abandoned(ms(99)), 1)]);
    }

    #[test]
    fn a_deletion_is_awaited_at_those_that_selected_its_object() {
        let (mut deliveries, id, key) = after_one_write();
        deliveries.answered(id, &key, Some(Mark::Version(7)), Expected::Exactly(vec![1]));
        deliveries.arrived(2, &key, change(7, 11));

        deliveries.sent(id, &key, Cause::default());
        deliveries.answered(id, &key, Some(Mark::Deletion { uid: "u".into() }), Expected::AtLeast(Vec::new()));
        assert!(!deliveries.is_complete());
        assert_eq!(ends(&mut deliveries), [(End::Reached(ms(11)), 1), (End::Abandoned(ms(99)), 1)]);
    }

    #[test]
    fn events_that_a_watcher_skips_are_errors() {
        let (mut deliveries, id, key) = after_one_write();
        deliveries.answered(id, &key, Some(Mark::Version(7)), Expected::Exactly(vec![1]));
        deliveries.skipped(0, 50, ms(40));
        deliveries.skipped(2, 50, ms(41));
        assert_eq!(ends(&mut deliveries), [(End::Failed(ms(41)), 1)]);
    }
}
