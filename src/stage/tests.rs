//! Which rule is played on an object, and when. Times are given as arguments, so no clock runs.

use std::{cell::RefCell, sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::{
    Condition, Rule, StageFiles, Trigger, Wait,
    agenda::{Agenda, Judge},
    fields::Fields,
    rule::Finalizers,
};
use crate::{
    schedule::Delay,
    state::{Sighting, States},
    template::Jq,
};

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn edge(when: &str, after: u64) -> Arc<Rule> {
    Arc::new(Rule {
        name: when.to_owned(),
        salt: String::new(),
        conditions: vec![Condition::Holds(Jq::compile(when).unwrap())],
        trigger: Trigger::Edge,
        wait: Wait::Within(Delay::exactly(ms(after))),
        steps: Vec::new(),
    })
}

fn document(name: &str, mut spec: Value) -> Value {
    let mut defaults = json!({"resourceRef": {"kind": "ConfigMap"}, "selector": {}});
    json_patch::merge(&mut defaults, &spec.take());
    json!({"apiVersion": "kwok.x-k8s.io/v1alpha1", "kind": "Stage", "metadata": {"name": name}, "spec": defaults})
}

/// The rules of Stages for ConfigMaps, which are named after their positions.
fn stages(specs: impl IntoIterator<Item = Value>) -> Vec<Arc<Rule>> {
    let mut files = StageFiles::default();
    for (position, spec) in specs.into_iter().enumerate() {
        files.add("s.yaml:1", &document(&position.to_string(), spec)).unwrap();
    }
    files.kinds()[0].rules.clone()
}

/// One object under some rules.
struct Case {
    rules: Vec<Arc<Rule>>,
    agenda: Agenda,
    name: String,
    seed: u64,
    version: u64,
    is_in_reach: bool,
    complaints: RefCell<Vec<String>>,
}

impl Case {
    fn new(rules: &[Arc<Rule>]) -> Self {
        let rules = rules.to_vec();
        let complaints = RefCell::default();
        Self { rules, agenda: Agenda::default(), name: "a".into(), seed: 1, version: 0, is_in_reach: true, complaints }
    }

    /// Queues a new version that has this `data`.
    fn queue(&mut self, data: Value, at: u64) -> &mut Self {
        self.version += 1;
        let json = json!({"metadata": {"name": self.name, "labels": {"app": "web"}}, "data": data}).to_string();
        self.agenda
            .note([Sighting { version: self.version, holds: States::NONE, json: json.into(), at: ms(at) }].into());
        self
    }

    /// Judges what is queued, and gives the time of the next play.
    fn due(&mut self, now: u64) -> Option<Duration> {
        let complain = |_: &Rule, error: crate::Error| self.complaints.borrow_mut().push(error.to_string());
        let Self { seed, is_in_reach: takes_drawn, .. } = *self;
        let fields = &Fields::judged_by(&self.rules);
        let judge = Judge { rules: &self.rules, fields, seed, takes_drawn, complain: &complain, fail: &complain };

        self.agenda.catch_up(&judge, ms(now)).unwrap();
        self.agenda.next_due()
    }

    fn see(&mut self, data: Value, at: u64) -> Option<Duration> {
        self.queue(data, at).due(at)
    }

    /// Plays the next rule as one that writes the next version, and gives its streak.
    fn play(&mut self) -> u32 {
        let turn = self.agenda.take_turn(&self.rules, Duration::ZERO, 0).unwrap();
        self.agenda.finish_turn(vec![self.version + 1]);
        turn.streak
    }
}

#[test]
fn a_stage_is_due_once_each_time_its_condition_becomes_true() {
    let mut case = Case::new(&[edge(".data.on", 50)]);

    assert_eq!(case.see(json!({"on": true}), 10), Some(ms(60)));
    assert_eq!(case.see(json!({"on": true, "other": 1}), 30), Some(ms(60)), "another change must not move it");
    case.play();
    assert_eq!(case.see(json!({"on": true}), 70), None);
    assert_eq!(case.see(json!({"on": false}), 80), None);
    assert_eq!(case.see(json!({"on": true}), 90), Some(ms(140)));
    assert_eq!(case.see(json!({"on": false}), 100), None, "it must be called off");
}

#[test]
fn a_condition_that_was_false_only_between_two_looks_counts_as_new() {
    let mut case = Case::new(&[edge(".data.on", 50)]);
    case.see(json!({"on": true}), 0);
    case.play();

    assert_eq!(case.queue(json!({"on": false}), 60).see(json!({"on": true}), 61), Some(ms(111)));
}

#[test]
fn a_second_stage_waits_until_the_watch_shows_what_the_first_wrote() {
    let mut case = Case::new(&[edge(".data.on", 0), edge(".data.on", 0)]);
    case.see(json!({"on": true}), 0);
    case.play();

    assert_eq!(case.due(1), None);
    assert_eq!(case.see(json!({"on": true}), 2), Some(ms(0)));
}

#[test]
fn only_hasty_plays_that_follow_from_each_other_make_a_streak() {
    let streak_after_three = |wait, is_changed_by_others| {
        let mut case = Case::new(&[edge(".data.on", wait), edge(".data.on | not", wait)]);
        let mut streak = 0;
        for is_on in [true, false, true] {
            if is_changed_by_others {
                case.queue(json!({"on": !is_on}), 0);
            }
            case.see(json!({"on": is_on}), 0);
            streak = case.play();
        }
        streak
    };

    assert_eq!(streak_after_three(0, false), 3);
    assert_eq!(streak_after_three(0, true), 1);
    assert_eq!(streak_after_three(100, false), 1);
}

#[test]
fn each_version_draws_a_stage_document_anew_as_in_kwok() {
    let selector = json!({"matchExpressions": [{"key": ".data.on", "operator": "In", "values": ["true"]}]});
    let mut case = Case::new(&stages([json!({"selector": selector, "delay": {"durationMilliseconds": 50}})]));

    assert_eq!(case.see(json!({"on": true}), 10), Some(ms(60)));
    assert_eq!(case.due(20), Some(ms(60)));
    assert_eq!(case.see(json!({"on": true}), 30), Some(ms(80)));
    assert_eq!(case.see(json!({"on": false}), 40), None);
}

#[test]
fn the_delay_of_an_object_that_was_out_of_reach_starts_when_it_is_in_reach() {
    let mut case = Case::new(&stages([json!({"delay": {"durationMilliseconds": 50}})]));
    case.is_in_reach = false;
    assert_eq!(case.see(json!({}), 0), None);

    case.is_in_reach = true;
    assert_eq!(case.due(500), Some(ms(550)));
}

#[test]
fn selectors_judge_as_kwoks_do() {
    let jq = |key, operator, values: &[&str]| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
    let cases = [
        (json!({"matchLabels": {"app": "web"}}), true),
        (json!({"matchLabels": {"app": "web"}, "matchAnnotations": {"app": "web"}}), false),
        (jq(".data.list.[].kind", "In", &["x", "b"]), true),
        (jq(".data.list.[].kind", "NotIn", &["b"]), false),
        (jq(".data.list | length", "In", &["2"]), true),
        (jq(".data.none", "Exists", &[]), false),
        (jq(".data.off", "Exists", &[]), true),
        (jq(".data.none.[]", "DoesNotExist", &[]), true),
        (jq(".data.none.[]", "NotIn", &["x"]), true),
        (json!({"matchExpressions": [{"jq": {"key": ".data.off", "operator": "In", "values": ["false"]}}]}), true),
        (json!({"matchExpressions": [{"cel": {"expression": "self.data.list.exists(i, i.kind == 'a')"}}]}), true),
        (json!({"matchExpressions": [{"cel": {"expression": "self.data.none != 1"}}]}), false),
    ];
    for (selector, fits) in cases {
        let mut case = Case::new(&stages([json!({"selector": selector})]));
        let due = case.see(json!({"list": [{"kind": "a"}, {"kind": "b"}], "off": false}), 0);
        assert_eq!(due.is_some(), fits, "{selector}");
    }
}

#[test]
fn a_delay_comes_from_the_object_or_else_from_the_stage() {
    let delay = json!({
        "durationMilliseconds": 70,
        "durationFrom": {"expressionFrom": ".data.least"},
        "jitterDurationFrom": {"jq": {"expression": ".data.most"}},
    });
    let cases = [
        (json!({}), 70, 0),
        (json!({"least": "1.5s"}), 1500, 0),
        (json!({"least": "1.5s", "most": "20ms"}), 20, 0),
        (json!({"least": "2000-01-01T00:00:00Z"}), 0, 0),
        (json!({"least": "soon"}), 70, 1),
        (json!({"least": "5"}), 70, 1),
    ];
    for (data, due, complaints) in cases {
        let mut case = Case::new(&stages([json!({"delay": delay})]));
        assert_eq!(case.see(data.clone(), 0), Some(ms(due)), "{data}");
        assert_eq!(case.complaints.borrow().len(), complaints, "{data}");
    }

    let from_cel = json!({"delay": {"durationFrom": {"cel": {"expression": "duration(self.data.least)"}}}});
    assert_eq!(Case::new(&stages([from_cel])).see(json!({"least": "2s"}), 0), Some(ms(2000)));
}

/// The time of the first play on each of 2,000 objects.
fn dues(rules: &[Arc<Rule>], seed: u64, data: &Value) -> Vec<Duration> {
    let due = |number| Case { name: format!("a-{number}"), seed, ..Case::new(rules) }.see(data.clone(), 0).unwrap();
    (0..2000).map(due).collect()
}

#[test]
fn jitter_is_spread_evenly_and_follows_the_seed() {
    let rules = stages([json!({"delay": {"durationMilliseconds": 1000, "jitterDurationMilliseconds": 5000}})]);
    let first = dues(&rules, 1, &json!({}));

    assert!(first.iter().all(|due| (ms(1000)..ms(5000)).contains(due)));
    let in_first_quarter = first.iter().filter(|due| **due < ms(2000)).count();
    assert!((430..570).contains(&in_first_quarter), "{in_first_quarter}");
    assert!(first == dues(&rules, 1, &json!({})) && first != dues(&rules, 2, &json!({})));
}

#[test]
fn stages_are_drawn_by_weight() {
    // Each Stage is known by its delay.
    let rules = stages([
        json!({"weight": 3, "weightFrom": {"expressionFrom": ".data.first"}}),
        json!({"weight": 1, "weightFrom": {"expressionFrom": ".data.second"}, "delay": {"durationMilliseconds": 1}}),
    ]);
    let cases = [
        (json!({}), 1430..1570),
        (json!({"second": "9"}), 430..570),
        (json!({"first": 0}), 0..1),
        (json!({"first": 0, "second": 0}), 920..1080),
        (json!({"first": 0, "second": "heavy"}), 2000..2001),
    ];
    for (data, expected) in cases {
        let of_first = dues(&rules, 1, &data).into_iter().filter(Duration::is_zero).count();
        assert!(expected.contains(&of_first), "{data}: {of_first}");
    }
}

#[test]
fn finalizers_are_removed_first_and_added_once() {
    let names = |text: &str| text.chars().map(String::from).collect::<Vec<_>>();
    let change = Finalizers { removes_all: false, remove: names("b"), add: names("ad") };

    assert_eq!(change.applied_to(&names("abc")), names("acd"));
    assert_eq!(Finalizers { removes_all: true, ..change }.applied_to(&names("cb")), names("ad"));
}

#[test]
fn what_cannot_be_played_is_refused_by_its_name() {
    let patch = |patch| json!({"steps": [{"patch": patch}]});
    let expression = |expression| json!({"selector": {"matchExpressions": [expression]}});
    let cases = [
        (json!({"dealy": {}}), "spec.dealy: unknown field `dealy`"),
        (json!({"weight": -1}), "spec.weight: invalid value"),
        (json!({"resourceRef": {"apiGroup": "apps"}}), "\"apps\" lacks a version"),
        (patch(json!({"template": "a: 1", "impersonation": {"username": "x"}})), "impersonation"),
        (json!({"next": {"statusTemplate": "a: 1", "statusPatchAs": {"username": "x"}}}), "statusPatchAs"),
        (patch(json!({"template": "a: 1", "type": "xml"})), "spec.steps[0].patch.type: unknown variant `xml`"),
        (patch(json!({"template": "a: 1", "subresource": "../b"})), "cannot name a subresource"),
        (patch(json!({"template": "a: 1\nb: {{ PodIp }}"})), "template:2: unknown function \"PodIp\""),
        (expression(json!({"key": ".a", "operator": "In"})), "the operator In needs values"),
        (expression(json!({"key": ".a[", "operator": "Exists"})), "jq expression `.a[`"),
        (expression(json!({"cel": {"expression": "self.a +"}})), "CEL expression `self.a +`"),
    ];
    for (spec, cause) in cases {
        let error = StageFiles::default().add("s.yaml:7", &document("odd", spec)).unwrap_err().to_string();
        assert!(error.starts_with("s.yaml:7: the Stage odd: ") && error.contains(cause), "{cause}: {error}");
    }
}

#[test]
fn what_kwok_ignores_draws_a_warning() {
    let cases = [
        (json!({"selector": null}), "fits no object"),
        (json!({"next": {"delete": true}, "steps": [{"delete": true}]}), "its next has no effect"),
        (
            json!({"next": {"statusTemplate": "a: 1", "patches": [{"template": "a: 1"}]}}),
            "statusTemplate has no effect",
        ),
        (json!({"steps": [{"delete": true}, {"finalizers": {"empty": true}}]}), "steps after its delete"),
    ];
    for (spec, part) in cases {
        let warnings = StageFiles::default().add("s.yaml:7", &document("odd", spec)).unwrap();
        assert!(matches!(&warnings[..], [only] if only.contains(part)), "{part}: {warnings:?}");
    }
}
