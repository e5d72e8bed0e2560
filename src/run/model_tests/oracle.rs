//! The figures that docs/measurement.md defines, worked out in the plainest way from the model's log.

use std::collections::{BTreeMap, BTreeSet};

use super::server::{Change, Log, Note, Served, group_of};

/// One run of a phase, or the stretch between two.
struct Part {
    phase: Option<String>,
    end: u64,
    /// The verb, group and rate of each call in it.
    calls: Vec<(String, String, u64)>,
}

#[derive(Clone, Copy)]
enum Ending {
    Reached(u64),
    Failed(u64),
    Abandoned(u64),
    StillOpen,
}

struct Clock {
    group: String,
    due: u64,
    gap: u64,
    ending: Ending,
}

fn parts(log: &Log) -> Vec<Part> {
    let mut parts = vec![Part { phase: None, end: log.end, calls: Vec::new() }];
    for (time, note) in &log.notes {
        let current = parts.last_mut().unwrap();
        let phase = match note {
            Note::Begin(name) => Some(name.clone()),
            Note::End => None,
            Note::Call { verb, group, rate } => {
                current.calls.push((verb.clone(), group.clone(), *rate));
                continue;
            }
            Note::GaveUp(_) => continue,
        };
        current.end = *time;
        parts.push(Part { phase, end: log.end, calls: Vec::new() });
    }
    parts
}

fn ending(log: &Log, metric: &str, request: &Served) -> Ending {
    if !request.succeeded {
        return Ending::Failed(request.answered);
    }
    if metric != "pod.ready" {
        // A pod without a node is gone as soon as its delete is stored.
        return Ending::Reached(request.answered);
    }

    match log.changes.iter().find(|(_, pod, _)| *pod == request.pod) {
        Some((time, _, Change::Ready)) => Ending::Reached(*time),
        Some((time, _, Change::Failed | Change::DeletedByOthers)) => Ending::Failed(*time),
        Some((time, _, Change::DeletedByRun)) => Ending::Abandoned(*time),
        None => Ending::StillOpen,
    }
}

fn clocks(log: &Log, metric: &str, part: &Part) -> Vec<Clock> {
    let wanted_verb = match metric {
        "pod.ready" => "create",
        "pod.gone" => "delete",
        api => api.split('.').nth(1).unwrap(),
    };

    let mut clocks = Vec::new();
    for (verb, group, rate) in part.calls.iter().filter(|(verb, ..)| verb == wanted_verb) {
        let requests: Vec<_> = log.requests.iter().filter(|it| it.verb == verb && group_of(&it.pod) == group).collect();
        let gap = 1000 / rate;
        for (position, request) in (0..).zip(&requests) {
            let due = requests[0].arrived + position * gap;
            clocks.push(Clock { group: group.clone(), due, gap, ending: ending(log, metric, request) });
        }
    }
    clocks
}

/// Until when a clock keeps the window of its rate open.
fn last_moment(log: &Log, clock: &Clock, part: &Part) -> u64 {
    let running_until = |stopped: u64| {
        let waits = log.notes.iter().filter(|(_, note)| matches!(note, Note::GaveUp(group) if *group == clock.group));
        waits.map(|(time, _)| *time).filter(|time| *time < stopped).fold(part.end.min(stopped), u64::max)
    };
    let end = match clock.ending {
        Ending::Reached(at) => at,
        Ending::Failed(at) | Ending::Abandoned(at) => running_until(at),
        Ending::StillOpen => running_until(log.end),
    };
    end.max(clock.due + clock.gap)
}

/// `None` if the metric has no clock in that phase.
pub fn figures(log: &Log, metric: &str, phase: Option<&str>) -> Option<BTreeMap<&'static str, Option<f64>>> {
    let mut all = Vec::new();
    let mut windows = 0.0;
    let mut active_milliseconds = BTreeSet::new();
    for part in parts(log).iter().filter(|part| phase.is_none() || part.phase.as_deref() == phase) {
        let clocks = clocks(log, metric, part);
        let from = clocks.iter().map(|clock| clock.due).min().unwrap_or(0);
        let to = clocks.iter().map(|clock| last_moment(log, clock, part)).max().unwrap_or(0);
        active_milliseconds.extend(from..to);
        windows += f64::from(!clocks.is_empty());
        all.extend(clocks);
    }
    if all.is_empty() {
        return None;
    }

    let latency = |clock: &Clock| match clock.ending {
        Ending::Reached(at) => (at - clock.due) as f64,
        _ => f64::INFINITY,
    };
    let mut latencies: Vec<f64> = all.iter().map(latency).collect();
    latencies.sort_by(f64::total_cmp);

    let known = |value: f64| value.is_finite().then_some(value);
    let percentile = |percent: usize| known(latencies[(latencies.len() * percent).div_ceil(100).max(1) - 1]);
    let count = latencies.iter().filter(|latency| latency.is_finite()).count() as f64;
    let errors = all.iter().filter(|clock| matches!(clock.ending, Ending::Failed(_))).count() as f64;

    let milliseconds = match count < 2.0 * windows {
        true => active_milliseconds.last()? + 1 - active_milliseconds.first()?,
        false => active_milliseconds.len() as u64,
    };

    Some(BTreeMap::from([
        ("count", Some(count)),
        ("errors", Some(errors)),
        ("unfinished", Some(all.len() as f64 - count - errors)),
        ("rate", (count > 1.0).then(|| count * 1000.0 / milliseconds as f64)),
        ("min", percentile(0)),
        ("mean", known(latencies.iter().sum::<f64>() / all.len() as f64)),
        ("p50", percentile(50)),
        ("p75", percentile(75)),
        ("p99", percentile(99)),
        ("max", percentile(100)),
    ]))
}
