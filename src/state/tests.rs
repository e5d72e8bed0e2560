use std::collections::HashMap;

use super::*;
use crate::metrics::{Cause, Summary, Verb};

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn pod(serial: u64, holds: States) -> Observed {
    Observed {
        key: Key::new("ns", &format!("web-{serial}")),
        uid: format!("uid-{serial}").into(),
        version: 1,
        generation: 1,
        owner: None,
        created: 0,
        group: Some("web".into()),
        split: None,
        run: Some("run".into()),
        holds,
        missed: States::NONE,
        lacks: States::DONE,
        reason: None,
        detail: Detail::None,
        json: None,
    }
}

fn open() -> States {
    States::defined(0).unwrap()
}

struct Fixture {
    state: State,
    table: TableId,
    lifecycle: Arc<Lifecycle>,
    inbox: events::Inbox,
    /// The last request about each key.
    requests: HashMap<Key, RequestId>,
}

impl Fixture {
    fn new() -> Self {
        Self::with(States::NONE)
    }

    /// Its kind has a defined state too, named `open`.
    fn with(of_a_generation: States) -> Self {
        let mut state = State::new(Some("run"));
        let mut states = Shape::states(&Resource::pods());
        states.push(NamedState { name: "open", bit: open() });
        let lifecycle = Lifecycle::new("pod", states, of_a_generation, &mut state.metrics);
        Self {
            table: state.table(&Resource::pods()),
            state,
            lifecycle,
            inbox: Default::default(),
            requests: HashMap::new(),
        }
    }

    fn plan(&mut self, size: usize) -> Option<crate::error::Result<Change>> {
        self.state.plan(self.table, &GroupKey::new("ns", "web"), Size::Exactly(size), |serial| format!("web-{serial}"))
    }

    /// Plans and sends at `at`, and returns the names. The requests stay unanswered.
    fn send(&mut self, size: usize, at: u64) -> Vec<String> {
        match self.plan(size).unwrap().unwrap() {
            Change::Create(members) => self.send_each(Verb::Create, members.iter().map(|member| &member.key), at),
            Change::Delete(members) => self.send_each(Verb::Delete, members.iter().map(|member| &member.key), at),
        }
    }

    fn send_each<'a>(&mut self, verb: Verb, keys: impl Iterator<Item = &'a Key>, at: u64) -> Vec<String> {
        let mut names = Vec::new();
        for key in keys {
            self.send_one(verb, key, at);
            names.push(key.name().to_owned());
        }
        names
    }

    fn send_one(&mut self, verb: Verb, key: &Key, at: u64) {
        let objects = Objects { table: self.table, lifecycle: self.lifecycle.clone() };
        let route = self.state.route(verb, &Resource::pods(), Some(objects));
        let id = self.inbox.next_id();
        let cause = Cause { start: ms(at), ..Cause::default() };

        self.requests.insert(key.clone(), id);
        let sent =
            Sent { split: None, id, route, key: key.clone(), cause, slot_wait: Duration::ZERO, unlikely: States::DONE };
        self.state.fold(Event::Sent(sent));
    }

    fn answer(&mut self, serial: u64, succeeded: bool, at: u64) {
        self.answer_with(serial, if succeeded { Outcome::Stored(Stored::default()) } else { Outcome::Failed }, at);
    }

    fn answer_with(&mut self, serial: u64, outcome: Outcome, at: u64) {
        let id = self.requests[&pod(serial, States::NONE).key];
        self.state.fold(Event::Answered(Answered { id, outcome, at: ms(at) }));
    }

    /// A patch of the first pod, whose answer gives `version`.
    fn patch(&mut self, version: u64, at: u64) {
        self.send_one(Verb::Patch, &pod(0, States::NONE).key, at);
        self.answer_with(0, Outcome::Stored(Stored { version, follows_lost_answer: false }), at + 1);
    }

    /// Shows the first pod.
    fn show(&mut self, version: u64, generation: i64, holds: States, at: u64) {
        self.apply(Fact::Seen(Observed { version, generation, ..pod(0, States::SCHEDULED | holds) }), at);
    }

    fn apply(&mut self, fact: Fact, at: u64) -> u64 {
        self.state.apply(self.table, fact, ms(at))
    }

    fn with_ready_pods(count: u64) -> Self {
        Self::new().and_ready_pods(count)
    }

    fn and_ready_pods(self, count: u64) -> Self {
        let mut fixture = self;
        fixture.send(count as usize, 0);
        for serial in 0..count {
            fixture.answer(serial, true, 1);
            fixture.apply(Fact::Seen(pod(serial, States::SCHEDULED | States::READY | open())), 2);
        }
        fixture
    }

    fn metric(&self, name: &str) -> Option<Summary> {
        self.state.metrics.snapshot(ms(1000)).summaries().remove(name)
    }

    fn counts(&self, name: &str) -> Counts {
        let metric = self.metric(name).unwrap();
        Counts { samples: metric.count, errors: metric.errors, unfinished: metric.unfinished }
    }
}

#[derive(Debug, PartialEq)]
struct Counts {
    samples: u64,
    errors: u64,
    unfinished: u64,
}

const ONE_SAMPLE: Counts = Counts { samples: 1, errors: 0, unfinished: 0 };

#[test]
fn an_event_that_beats_the_answer_is_timed_once() {
    let mut fixture = Fixture::new();
    fixture.send(1, 10);
    fixture.apply(Fact::Seen(pod(0, States::SCHEDULED)), 13);
    fixture.answer(0, true, 15);
    for at in [17, 30] {
        fixture.apply(Fact::Seen(pod(0, States::SCHEDULED | States::READY)), at);
    }
    assert_eq!(fixture.metric("pod.scheduled").unwrap().max_ms, Some(3.0));
    assert_eq!(fixture.metric("pod.ready").unwrap().max_ms, Some(7.0));
    assert_eq!(fixture.counts("pod.ready"), ONE_SAMPLE);
    assert_eq!(fixture.metric("pod.done"), None);
}

#[test]
fn every_pod_ends_as_a_sample_an_error_or_unfinished() {
    let mut fixture = Fixture::new();
    fixture.send(5, 0);
    fixture.answer(0, false, 1);
    for serial in 1..5 {
        fixture.answer(serial, true, 1);
        fixture.apply(Fact::Seen(pod(serial, States::NONE)), 2);
    }
    fixture.apply(Fact::Seen(pod(1, States::READY)), 3);
    fixture.apply(Fact::Deleted(pod(2, States::NONE)), 3);
    fixture.apply(Fact::Seen(Observed { missed: States::READY, ..pod(3, States::NONE) }), 3);
    assert_eq!(fixture.send(2, 4), ["web-4"]);
    fixture.apply(Fact::Deleted(pod(4, States::NONE)), 9);
    assert_eq!(fixture.counts("pod.ready"), Counts { samples: 1, errors: 3, unfinished: 1 });
    assert_eq!(fixture.metric("pod.gone").unwrap().max_ms, Some(5.0));
    assert_eq!(fixture.state.lost_members(), 1);
}

#[test]
fn growing_fills_the_lowest_free_serials() {
    let mut fixture = four_pods_of_which_two_were_lost();

    assert_eq!(fixture.send(4, 6), ["web-0", "web-4"]);
}

fn four_pods_of_which_two_were_lost() -> Fixture {
    let mut fixture = Fixture::with_ready_pods(4);
    fixture.apply(Fact::Deleted(pod(0, States::NONE)), 5);
    fixture.apply(Fact::Seen(pod(1, States::TERMINATING)), 5);
    fixture
}

#[test]
fn shrinking_waits_for_the_uids_of_new_members() {
    let mut fixture = four_pods_of_which_two_were_lost();
    fixture.send(4, 6);

    assert!(fixture.plan(1).is_none());
}

#[test]
fn shrinking_keeps_the_oldest() {
    let mut fixture = four_pods_of_which_two_were_lost();
    fixture.send(4, 6);
    for serial in [0, 4] {
        fixture.answer(serial, true, 7);
        fixture.apply(Fact::Seen(pod(serial, States::NONE)), 8);
    }
    assert_eq!(fixture.send(1, 9), ["web-4", "web-0", "web-3"]);
}

#[test]
fn a_name_is_reused_only_once_the_watch_shows_it_free() {
    let mut fixture = Fixture::with_ready_pods(1);
    fixture.send(0, 5);
    fixture.answer(0, true, 6);
    assert!(fixture.plan(1).is_none());
    fixture.apply(Fact::Deleted(pod(0, States::NONE)), 7);
    assert_eq!(fixture.send(1, 8), ["web-0"]);
}

#[test]
fn a_list_reveals_what_the_watch_missed() {
    let mut fixture = Fixture::with_ready_pods(1);
    fixture.send(4, 3);
    fixture.answer(1, true, 4);
    fixture.answer(2, true, 4);
    fixture.answer(3, true, 11);
    let samples = fixture.apply(Fact::Listed { objects: vec![pod(2, States::SCHEDULED)], since: ms(10) }, 12);
    let members = fixture.state[fixture.table].members(&GroupKey::new("ns", "web"));
    assert_eq!(members.iter().map(Key::name).collect::<Vec<_>>(), ["web-2", "web-3"]);
    assert_eq!(samples, 1);
}

#[test]
fn a_strangers_object_with_a_members_name_stops_a_plan() {
    let mut fixture = Fixture::new();
    fixture.apply(Fact::Seen(Observed { group: None, run: None, ..pod(1, States::NONE) }), 0);
    assert!(fixture.plan(2).unwrap().err().unwrap().to_string().contains("ns/web-1 exists and is not a member"));
}

#[test]
fn a_member_from_another_run_stops_a_plan() {
    let mut fixture = Fixture::new();
    fixture.apply(Fact::Seen(Observed { run: Some("other".into()), ..pod(1, States::NONE) }), 0);
    assert!(fixture.plan(0).unwrap().err().unwrap().to_string().contains("this run did not make"));
}

#[test]
fn a_write_that_leaves_no_state_gives_no_sample() {
    let mut fixture = Fixture::with_ready_pods(1);
    fixture.patch(2, 10);
    assert_eq!(fixture.state.open_clocks(), 1, "its result is not known yet");

    fixture.show(2, 1, States::READY | open(), 12);
    fixture.show(3, 1, States::NONE, 20);
    fixture.show(4, 1, States::READY | open(), 30);
    assert_eq!(fixture.counts("pod.ready"), ONE_SAMPLE);
    assert_eq!(fixture.counts("pod.open"), ONE_SAMPLE);
    assert_eq!(fixture.state.open_clocks(), 0);
}

#[test]
fn a_write_to_an_object_that_is_not_ready_yet_starts_no_second_clock() {
    let mut fixture = Fixture::new();
    fixture.send(1, 0);
    fixture.answer(0, true, 1);
    fixture.show(1, 1, States::NONE, 2);
    fixture.patch(2, 10);
    fixture.show(2, 1, States::NONE, 12);
    fixture.show(3, 1, States::READY, 50);
    assert_eq!(fixture.counts("pod.ready"), ONE_SAMPLE);
    assert_eq!(fixture.metric("pod.ready").unwrap().max_ms, Some(50.0));
}

#[test]
fn each_new_generation_is_timed_though_the_one_before_was_not_ready() {
    let mut fixture = Fixture::with(States::READY).and_ready_pods(1);
    for (version, at) in [(2, 10), (3, 20)] {
        fixture.patch(version, at);
        fixture.show(version, version as i64, States::NONE, at + 2);
    }
    fixture.show(4, 3, States::READY, 100);

    let ready = fixture.metric("pod.ready").unwrap();
    assert_eq!((ready.count, ready.p50_ms.map(f64::round), ready.max_ms), (3, Some(80.0), Some(90.0)));
}

#[test]
fn a_defined_state_is_timed_if_the_controllers_first_reaction_ends_it() {
    let mut fixture = Fixture::with_ready_pods(1);
    fixture.patch(2, 10);
    fixture.show(2, 2, open(), 12);
    fixture.show(3, 2, States::NONE, 15);
    fixture.show(4, 2, open(), 40);
    assert_eq!(fixture.metric("pod.open").unwrap().max_ms, Some(30.0));
}

#[test]
fn a_write_whose_answer_was_lost_is_timed_from_its_own_version() {
    let mut fixture = Fixture::with(States::READY).and_ready_pods(1);
    fixture.send_one(Verb::Scale, &pod(0, States::NONE).key, 10);
    fixture.show(2, 2, States::NONE, 12);
    fixture.show(3, 2, States::READY, 30);
    fixture.answer_with(0, Outcome::Stored(Stored { version: 3, follows_lost_answer: true }), 200);
    assert_eq!(fixture.metric("pod.ready").unwrap().max_ms, Some(20.0));
}

#[test]
fn a_member_that_someone_else_begins_to_delete_has_failed() {
    let mut fixture = Fixture::new();
    fixture.send(1, 0);
    fixture.answer(0, true, 1);
    fixture.show(1, 1, States::TERMINATING, 2);
    assert_eq!(fixture.counts("pod.ready"), Counts { samples: 0, errors: 1, unfinished: 0 });

    let history = fixture.state[fixture.table].history(&GroupKey::new("ns", "web"));
    assert_eq!(history.lost, 1);
    assert!(history.lost_before.has(States::READY));
}

#[test]
fn a_pod_that_turns_out_not_to_restart_is_timed_until_done() {
    let mut fixture = Fixture::new();
    fixture.send(1, 0);
    fixture.apply(Fact::Seen(Observed { lacks: States::NONE, ..pod(0, States::NONE) }), 2);
    fixture.apply(Fact::Seen(Observed { lacks: States::NONE, ..pod(0, States::DONE) }), 9);
    assert_eq!(fixture.metric("pod.done").unwrap().max_ms, Some(9.0));
}

#[test]
fn a_later_write_of_the_run_is_no_reaction_to_an_earlier_one() {
    for (ends_state, longest) in [(true, 10.0), (false, 100.0)] {
        let mut fixture = Fixture::with_ready_pods(1);
        fixture.patch(2, 10);
        fixture.show(2, 2, open(), 12);

        // The second write's event beats its answer.
        fixture.send_one(Verb::Patch, &pod(0, States::NONE).key, 100);
        fixture.show(3, 2, open().when(!ends_state), 101);
        fixture.answer_with(0, Outcome::Stored(Stored { version: 3, follows_lost_answer: false }), 102);
        fixture.show(4, 2, States::NONE, 105);
        fixture.show(5, 2, open(), 110);

        let timed = fixture.metric("pod.open").unwrap();
        assert_eq!((timed.count, timed.max_ms), (2, Some(longest)));
    }
}

#[test]
fn a_group_that_grows_again_takes_the_names_that_have_come_free() {
    let mut fixture = Fixture::with_ready_pods(3);
    fixture.apply(Fact::Seen(pod(1, States::TERMINATING)), 3);
    assert_eq!(fixture.send(3, 4), ["web-3"]);
    assert_eq!(fixture.send(4, 5), ["web-4"]);

    fixture.apply(Fact::Deleted(pod(1, States::TERMINATING)), 6);
    assert_eq!(fixture.send(6, 7), ["web-1", "web-5"]);
}

#[test]
fn a_group_that_shrinks_in_steps_loses_its_youngest_each_time() {
    let mut fixture = Fixture::with_ready_pods(5);
    assert_eq!(fixture.send(4, 3), ["web-4"]);
    assert_eq!(fixture.send(3, 4), ["web-3"]);

    fixture.apply(Fact::Deleted(pod(2, States::NONE)), 5);
    assert_eq!(fixture.send(1, 6), ["web-1"]);
}

#[test]
fn a_member_that_another_run_has_made_under_a_claimed_name_stops_the_group() {
    let mut fixture = Fixture::with_ready_pods(1);
    fixture.send(2, 3);
    fixture.apply(Fact::Seen(Observed { run: Some("other".into()), ..pod(1, States::NONE) }), 4);

    let error = fixture.plan(0).unwrap().err().unwrap().to_string();
    assert!(error.contains("members that this run did not make, such as ns/web-1"), "{error}");
}
