//! The error of a wait that failed: how many objects fell short, their commonest reasons, and a hint.

use std::{cmp::Reverse, collections::BTreeMap};

use crate::{
    api::Key,
    error::Error,
    load::target::Target,
    state::{Detail, Observed, PodPhase, Standing, State, States},
};

const REASONS_SHOWN: usize = 3;

/// Pairs of words to look for in a reason, and the hint to give.
const HINTS: [(&str, &str); 5] = [
    ("Insufficient", "add nodes, or lower the pods' requests"),
    ("Too many pods", "add nodes, or raise their allocatable.pods"),
    ("no nodes available", "scale some nodes first"),
    ("no scheduler", "is a scheduler running on this cluster?"),
    (
        "no kubelet",
        "the fake kubelet drives only this run's nodes; Stages for Pod or Node replace it, and with it off, a kwok controller must",
    ),
];

/// `ending` completes the sentence "3 of 10 pods in "web" ...".
pub(super) fn failed_wait(state: &State, target: &Target, wanted: States, total: usize, ending: &str) -> Error {
    let subjects_that_are = |standing: Standing| -> Vec<&Key> {
        let subjects = target.subjects(state, wanted);
        subjects.filter(|key| target.standing(state, key, wanted) == standing).collect()
    };

    // Subjects that can never get there are what ended the wait, so they alone are explained.
    let mut short = subjects_that_are(Standing::Missed);
    if short.is_empty() {
        short = subjects_that_are(Standing::Pending);
    }

    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for key in &short {
        *counts.entry(reason(state, target, key, wanted)).or_default() += 1;
    }
    let mut commonest: Vec<_> = counts.into_iter().collect();
    commonest.sort_by_key(|(_, count)| Reverse(*count));

    let plural = &target.resource.plural;
    let mut error = Error::cluster(format!("{} of {total} {plural} in {:?} {ending}", short.len(), target.full_name()));
    for (reason, count) in commonest.iter().take(REASONS_SHOWN) {
        error = error.detail(format!("{count} x {reason}"));
    }

    match commonest.first().and_then(|(reason, _)| hint(reason)) {
        Some(hint) => error.hint(hint),
        None => error,
    }
}

fn reason<'a>(state: &'a State, target: &Target, key: &Key, wanted: States) -> &'a str {
    let table = &state[target.table];
    if wanted == States::GONE && table.pod_count(key) > 0 {
        return "its pods are still there";
    }
    let Some(object) = table.object(key) else { return "it is gone, or has not shown on the watch" };

    if object.lacks.has(wanted) {
        return "its restartPolicy is Always";
    }
    if States::REMOVAL.has(wanted) && !object.is_terminating() {
        return "not being deleted";
    }
    object.reason.as_deref().unwrap_or_else(|| likely_reason(object))
}

/// The reason of an object whose status gives none.
fn likely_reason(object: &Observed) -> &'static str {
    match &object.detail {
        Detail::Pod(_) if object.is_terminating() => "no kubelet has finished deleting it",
        Detail::Pod(pod) if pod.node.is_none() => "no scheduler has looked at it",
        Detail::Pod(_) if object.holds.has(States::READY) => "it is still running",
        Detail::Pod(pod) if pod.phase == PodPhase::Running => "it has started, but its containers are not ready",
        Detail::Pod(_) => "no kubelet has started it",
        _ if object.is_terminating() => "still terminating",
        _ => "the object gives no reason",
    }
}

fn hint(reason: &str) -> Option<&'static str> {
    let (_, hint) = HINTS.into_iter().find(|(words, _)| reason.contains(words))?;
    Some(hint)
}
