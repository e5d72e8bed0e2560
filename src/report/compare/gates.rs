//! Chooses the gates of a comparison: the figures that it judges.

use std::{collections::BTreeSet, fmt};

use crate::{
    error::{Error, Result},
    input::suggest,
    metrics::{Candidate, Statistic, Summary, matching},
    report::schema::Data,
};

/// With fewer samples than this, a run's p99 rests on only a handful of them.
pub(super) const SAMPLES_FOR_P99: u64 = 2000;
/// A burst's rate is gated by default from this many samples.
const SAMPLES_FOR_RATE: u64 = 100;
/// The statistics that count the clocks which never finished.
pub(super) const FAULTS: [&str; 2] = ["errors", "unfinished"];

/// One statistic of one metric. It displays as `NAME:STAT`.
pub(super) struct Gate {
    pub metric: String,
    pub statistic: Statistic,
}

impl Gate {
    fn new(metric: &str, statistic: &str) -> Result<Self> {
        Ok(Self { metric: metric.to_owned(), statistic: statistic.parse()? })
    }

    fn has_same_figure(&self, other: &Self) -> bool {
        self.metric == other.metric && self.statistic.figure == other.statistic.figure
    }
}

impl fmt::Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.metric, self.statistic)
    }
}

/// The gates that were asked for as `NAME:STAT`, or the usual ones if none was, followed by those on faults.
pub(super) fn choose(asked: &[String], all: &[&Data]) -> Result<Vec<Gate>> {
    let mut gates = Vec::new();
    for text in asked {
        gates.extend(parse(text, all)?);
    }
    if asked.is_empty() {
        for metric in usual_metrics(all) {
            gates.extend(usual_gates(&metric, all)?);
        }
    }

    add_gates_on_faults(&mut gates, all)?;
    Ok(gates)
}

/// A latency says little if objects never reached their state, so a gated metric's faults are gated too.
fn add_gates_on_faults(gates: &mut Vec<Gate>, all: &[&Data]) -> Result<()> {
    let metrics: BTreeSet<String> = gates.iter().map(|gate| gate.metric.clone()).collect();

    for metric in &metrics {
        for fault in FAULTS {
            let gate = Gate::new(metric, fault)?;
            let is_gated = gates.iter().any(|known| known.has_same_figure(&gate));
            let has_occurred = summaries(all, metric).any(|summary| gate.statistic.of(summary) > Some(0.0));
            if has_occurred && !is_gated {
                gates.push(gate);
            }
        }
    }
    Ok(())
}

/// Whether every run has enough samples of the metric for its p99 to be judged.
pub(super) fn has_samples_for_p99(all: &[&Data], metric: &str) -> bool {
    all.iter().all(|run| run.metrics.get(metric).is_some_and(|summary| summary.total() >= SAMPLES_FOR_P99))
}

fn summaries<'a>(all: &'a [&Data], metric: &'a str) -> impl Iterator<Item = &'a Summary> {
    all.iter().filter_map(move |run| run.metrics.get(metric))
}

/// The metrics in any run's summary that have samples. A phase's metric counts only if an expectation names it.
fn usual_metrics(all: &[&Data]) -> BTreeSet<String> {
    let mut metrics = BTreeSet::new();
    for (name, summary) in all.iter().flat_map(|run| run.headline_metrics()) {
        let is_of_whole_run = name.phase().is_none();
        let is_expected = all[0].checks.iter().any(|check| check.metric == name.as_str());
        if summary.count > 0 && (is_of_whole_run || is_expected) {
            metrics.insert(name.to_string());
        }
    }
    metrics
}

fn usual_gates(metric: &str, all: &[&Data]) -> Result<Vec<Gate>> {
    let mut gates = vec![Gate::new(metric, "p50")?];
    if has_samples_for_p99(all, metric) {
        gates.push(Gate::new(metric, "p99")?);
    }

    // Only a burst's rate can show a change. The rate of paced load equals its pace on both sides.
    let is_large_burst = |summary: &Summary| summary.offered_rate.is_none() && summary.count >= SAMPLES_FOR_RATE;
    if summaries(all, metric).any(is_large_burst) {
        gates.push(Gate::new(metric, "rate")?);
    }
    Ok(gates)
}

/// Parses `NAME:STAT` into one gate for each metric that the name matches.
fn parse(text: &str, all: &[&Data]) -> Result<Vec<Gate>> {
    let Some((pattern, statistic)) = text.rsplit_once(':') else {
        return Err(Error::input(format!("--metric {text:?} must be NAME:STAT, such as pod.ready:p50")));
    };

    let known: BTreeSet<_> = all.iter().flat_map(|run| run.metrics.keys()).collect();
    let names = matching(pattern, known.into_iter().map(Candidate::from));
    if names.is_empty() {
        return Err(suggest::unknown("metric", pattern, all[0].metrics.keys().map(|name| name.as_str())));
    }

    names.into_iter().map(|name| Gate::new(name, statistic)).collect()
}
