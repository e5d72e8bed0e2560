use super::*;
use crate::metrics::Summary;

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn pod(serial: u64, holds: States) -> Observed {
    Observed {
        key: Key::new("ns", &format!("web-{serial}")),
        uid: format!("uid-{serial}").into(),
        version: 1,
        owner: None,
        created: 0,
        group: Some("web".into()),
        run: Some("run".into()),
        holds,
        missed: States::NONE,
        lacks: States::DONE,
        reason: None,
        detail: Detail::None,
    }
}

struct Fixture {
    state: State,
    table: TableId,
    lifecycle: Arc<Lifecycle>,
}

impl Fixture {
    fn new() -> Self {
        let mut state = State::new(Some("run"));
        let lifecycle = Lifecycle::new("pod", Shape::states(&Resource::pods()), &mut state.metrics);
        Self { table: state.table(&Resource::pods()), state, lifecycle }
    }

    fn plan(&mut self, size: usize) -> Option<crate::error::Result<Change>> {
        self.state.plan(self.table, &GroupKey::new("ns", "web"), size, |serial| format!("web-{serial}"))
    }

    /// Plans and sends at `at`, and returns the names. The requests stay unanswered.
    fn send(&mut self, size: usize, at: u64) -> Vec<String> {
        let keys: Vec<Key> = match self.plan(size).unwrap().unwrap() {
            Change::Create(keys) => keys.into_iter().map(|(key, _)| key).collect(),
            Change::Delete(keys) => keys.into_iter().map(|(key, _)| key).collect(),
        };
        for key in &keys {
            self.state.sent(self.table, key, &self.lifecycle, Cause { start: ms(at), ..Cause::default() });
        }
        keys.iter().map(|key| key.name().to_owned()).collect()
    }

    fn answer(&mut self, serial: u64, succeeded: bool, at: u64) {
        self.state.answered(self.table, &pod(serial, States::NONE).key, succeeded, ms(at));
    }

    fn apply(&mut self, fact: Fact, at: u64) -> u64 {
        self.state.apply(self.table, fact, ms(at))
    }

    fn with_ready_pods(count: u64) -> Self {
        let mut fixture = Self::new();
        fixture.send(count as usize, 0);
        for serial in 0..count {
            fixture.answer(serial, true, 1);
            fixture.apply(Fact::Seen(pod(serial, States::SCHEDULED | States::READY)), 2);
        }
        fixture
    }

    fn metric(&self, name: &str) -> Option<Summary> {
        self.state.metrics.summaries(None).remove(name)
    }

    fn counts(&self, name: &str) -> (u64, u64, u64) {
        self.metric(name).map(|metric| (metric.count, metric.errors, metric.unfinished)).unwrap()
    }
}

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
    assert_eq!(fixture.counts("pod.ready"), (1, 0, 0));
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
    assert_eq!(fixture.counts("pod.ready"), (1, 3, 1));
    assert_eq!(fixture.metric("pod.gone").unwrap().max_ms, Some(5.0));
    assert_eq!(fixture.state.lost_members, 1);
}

#[test]
fn growing_fills_the_lowest_free_serials_and_shrinking_keeps_the_oldest() {
    let mut fixture = Fixture::with_ready_pods(4);
    fixture.apply(Fact::Deleted(pod(0, States::NONE)), 5);
    fixture.apply(Fact::Seen(pod(1, States::TERMINATING)), 5);
    assert_eq!(fixture.send(4, 6), ["web-0", "web-4"]);
    assert!(fixture.plan(1).is_none(), "their uids are not known yet");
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
    let members = fixture.state.members(fixture.table, &GroupKey::new("ns", "web"));
    assert_eq!(members.iter().map(Key::name).collect::<Vec<_>>(), ["web-2", "web-3"]);
    assert_eq!(samples, 1);
}

#[test]
fn objects_of_others_stop_a_plan() {
    let mut fixture = Fixture::new();
    fixture.apply(Fact::Seen(Observed { group: None, run: None, ..pod(1, States::NONE) }), 0);
    assert!(fixture.plan(2).unwrap().err().unwrap().to_string().contains("ns/web-1 exists and is not a member"));
    fixture.apply(Fact::Seen(Observed { run: Some("other".into()), ..pod(1, States::NONE) }), 0);
    assert!(fixture.plan(0).unwrap().err().unwrap().to_string().contains("this run did not make"));
}
