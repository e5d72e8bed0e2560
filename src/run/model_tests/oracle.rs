//! The figures that docs/measurement.md defines, worked out in the plainest way from the model's log.
//!
//! All times are milliseconds. The oracle shares no code with the metrics that it checks.

use std::collections::{BTreeMap, BTreeSet};

use super::log::{Call, Change, Log, Note, PodWrite, group_of};

/// The value of each statistic by its name. A statistic that is not known is `None`.
pub type Figures = BTreeMap<&'static str, Option<f64>>;

/// One run of a phase, or the stretch between two phases.
struct Part {
    phase: Option<String>,
    end: u64,
    calls: Vec<Call>,
}

/// How a clock stopped, and when.
#[derive(Clone, Copy)]
enum Ending {
    Reached(u64),
    Failed(u64),
    /// The run deleted the pod before it reached the state.
    Abandoned(u64),
    StillOpen,
}

/// The measurement of one metric for one pod.
struct Clock {
    group: String,
    /// When the pace wanted the request to be sent. The latency counts from here.
    due: u64,
    /// The time between two requests of the pace.
    gap: u64,
    ending: Ending,
}

impl Clock {
    /// A clock that never reached its state ranks above all that did.
    fn latency(&self) -> f64 {
        match self.ending {
            Ending::Reached(at) => (at - self.due) as f64,
            _ => f64::INFINITY,
        }
    }
}

/// The clocks of one metric, and the time that its rate is taken over.
#[derive(Default)]
struct Measured {
    clocks: Vec<Clock>,
    /// How many parts have a clock. Each such part has one window.
    windows: usize,
    /// Every millisecond that lies in a window.
    active: BTreeSet<u64>,
}

/// Returns `None` if the metric has no clock in `phase`. Without a phase, the whole run counts.
pub fn figures(log: &Log, metric: &str, phase: Option<&str>) -> Option<Figures> {
    let measured = measure(log, metric, phase);
    let clocks = &measured.clocks;
    if clocks.is_empty() {
        return None;
    }

    let mut latencies: Vec<f64> = clocks.iter().map(Clock::latency).collect();
    latencies.sort_by(f64::total_cmp);
    let mean = latencies.iter().sum::<f64>() / clocks.len() as f64;

    let count = latencies.iter().filter(|latency| latency.is_finite()).count();
    let errors = clocks.iter().filter(|clock| matches!(clock.ending, Ending::Failed(_))).count();
    let unfinished = clocks.len() - count - errors;

    Some(Figures::from([
        ("count", Some(count as f64)),
        ("errors", Some(errors as f64)),
        ("unfinished", Some(unfinished as f64)),
        ("rate", rate(&measured, count)),
        ("min", percentile(&latencies, 0)),
        ("mean", if_finite(mean)),
        ("p50", percentile(&latencies, 50)),
        ("p75", percentile(&latencies, 75)),
        ("p99", percentile(&latencies, 99)),
        ("max", percentile(&latencies, 100)),
    ]))
}

fn if_finite(value: f64) -> Option<f64> {
    value.is_finite().then_some(value)
}

/// The nearest-rank percentile.
fn percentile(sorted: &[f64], percent: usize) -> Option<f64> {
    let rank = (sorted.len() * percent).div_ceil(100).max(1);
    if_finite(sorted[rank - 1])
}

/// The `count` finished clocks, per second.
fn rate(measured: &Measured, count: usize) -> Option<f64> {
    if count < 2 {
        return None;
    }

    // With fewer than two samples a window, the pauses between the windows count too.
    let milliseconds = if count < 2 * measured.windows {
        measured.active.last()? + 1 - measured.active.first()?
    } else {
        measured.active.len() as u64
    };
    Some(count as f64 * 1000.0 / milliseconds as f64)
}

fn measure(log: &Log, metric: &str, phase: Option<&str>) -> Measured {
    let mut measured = Measured::default();
    for part in parts(log) {
        let is_wanted = phase.is_none() || part.phase.as_deref() == phase;
        let clocks = clocks(log, metric, &part);
        if !is_wanted || clocks.is_empty() {
            continue;
        }

        let start = clocks.iter().map(|clock| clock.due).min().unwrap();
        let end = clocks.iter().map(|clock| window_end(log, clock, &part)).max().unwrap();
        measured.active.extend(start..end);
        measured.windows += 1;
        measured.clocks.extend(clocks);
    }
    measured
}

/// Cuts the run wherever a phase begins or ends.
fn parts(log: &Log) -> Vec<Part> {
    let mut parts = vec![Part { phase: None, end: log.end, calls: Vec::new() }];
    for timed in &log.notes {
        let current = parts.last_mut().unwrap();
        let next_phase = match &timed.note {
            Note::Begin(name) => Some(name.clone()),
            Note::End => None,
            Note::Call(call) => {
                current.calls.push(call.clone());
                continue;
            }
            Note::GaveUp(_) => continue,
        };

        current.end = timed.at;
        parts.push(Part { phase: next_phase, end: log.end, calls: Vec::new() });
    }
    parts
}

/// The clocks of `metric` that the part's calls started.
fn clocks(log: &Log, metric: &str, part: &Part) -> Vec<Clock> {
    let verb = match metric {
        "pod.ready" => "create",
        "pod.gone" => "delete",
        api_metric => api_metric.split('.').nth(1).unwrap(),
    };

    let mut clocks = Vec::new();
    for call in part.calls.iter().filter(|call| call.verb == verb) {
        let is_of_call = |request: &&PodWrite| request.verb == verb && group_of(&request.pod) == call.group;
        let requests: Vec<&PodWrite> = log.requests.iter().filter(is_of_call).collect();
        let gap = 1000 / call.rate;

        for (position, request) in (0..).zip(&requests) {
            let due = requests[0].arrived + position * gap;
            clocks.push(Clock { group: call.group.clone(), due, gap, ending: ending(log, metric, request) });
        }
    }
    clocks
}

fn ending(log: &Log, metric: &str, request: &PodWrite) -> Ending {
    if !request.succeeded {
        return Ending::Failed(request.answered);
    }
    if metric != "pod.ready" {
        // This holds for `pod.gone` too: a pod without a node is gone as soon as its delete is stored.
        return Ending::Reached(request.answered);
    }

    let Some(first) = log.changes.iter().find(|change| change.pod == request.pod) else {
        return Ending::StillOpen;
    };
    match first.change {
        Change::Ready => Ending::Reached(first.at),
        Change::Failed | Change::DeletedByOthers => Ending::Failed(first.at),
        Change::DeletedByRun => Ending::Abandoned(first.at),
    }
}

/// Until when a clock keeps the window of its rate open. That is at least until the next request is due.
fn window_end(log: &Log, clock: &Clock, part: &Part) -> u64 {
    // A clock that never reaches its state counts to the end of its part, or of a later wait that failed on it.
    let counted_until = |stopped: u64| {
        let failed_waits = log.failed_waits(&clock.group).filter(|at| *at < stopped);
        failed_waits.fold(part.end.min(stopped), u64::max)
    };

    let end = match clock.ending {
        Ending::Reached(at) => at,
        Ending::Failed(at) | Ending::Abandoned(at) => counted_until(at),
        Ending::StillOpen => counted_until(log.end),
    };
    end.max(clock.due + clock.gap)
}
