//! Chooses the gates of a comparison: the figures that it judges.

use std::{collections::BTreeSet, fmt};

use crate::{
    error::{Error, Result},
    input::suggest,
    metrics::{Candidate, Figure, Recorded, Statistic, Summary, matching},
    report::schema::Data,
};

/// With fewer samples than this, a run's p99 rests on only a handful of them.
pub(super) const SAMPLES_FOR_P99: u64 = 2000;
/// A burst's rate is gated by default from this many samples.
const SAMPLES_FOR_RATE: u64 = 100;
/// The statistics that count the clocks which never finished.
pub(super) const FAULTS: [&str; 2] = ["errors", "unfinished"];

/// What a gate is about.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Subject {
    Metric,
    Value { higher_is_better: bool },
}

/// One statistic of one metric or recorded value. It displays as `NAME:STAT`.
pub(super) struct Gate {
    pub metric: String,
    pub statistic: Statistic,
    pub subject: Subject,
}

impl Gate {
    fn new(metric: &str, statistic: &str) -> Result<Self> {
        Ok(Self { metric: metric.to_owned(), statistic: statistic.parse()?, subject: Subject::Metric })
    }

    fn on_value(name: &str, statistic: &str, all: &[&Data]) -> Result<Self> {
        let higher_is_better = all.iter().filter_map(|run| run.values.get(name)).any(|value| value.higher_is_better);
        Ok(Self { subject: Subject::Value { higher_is_better }, ..Self::new(name, statistic)? })
    }

    pub fn is_latency(&self) -> bool {
        self.subject == Subject::Metric && self.statistic.is_latency()
    }

    /// Whether a lower figure is the worse one, as for a rate. For a latency or a count of faults, a higher one is.
    pub fn is_less_worse(&self) -> bool {
        match (self.subject, self.statistic.figure) {
            (_, Figure::Rate | Figure::Count) => true,
            (Subject::Value { higher_is_better }, _) => higher_is_better,
            (Subject::Metric, _) => false,
        }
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
        for value in usual_values(all) {
            gates.push(Gate::on_value(value, "mean", all)?);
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
    let samples_in = |run: &Data| match run.values.get(metric) {
        Some(value) => value.count,
        None => run.metrics.get(metric).map_or(0, Summary::total),
    };
    all.iter().all(|run| samples_in(run) >= SAMPLES_FOR_P99)
}

fn summaries<'a>(all: &'a [&Data], metric: &'a str) -> impl Iterator<Item = &'a Summary> {
    all.iter().filter_map(move |run| run.metrics.get(metric))
}

/// The metrics in any run's summary that have samples. A phase's metric counts only if an expectation names it.
fn usual_metrics(all: &[&Data]) -> BTreeSet<String> {
    let mut metrics = BTreeSet::new();
    for (name, summary) in all.iter().flat_map(|run| run.headline_metrics()) {
        // A server's metrics are read by default, and must not become gates by that alone.
        let is_of_whole_run = name.phase().is_none() && !summary.is_of_server();
        let is_expected = all[0].checks.iter().any(|check| check.metric == name.as_str());
        if summary.count > 0 && (is_of_whole_run || is_expected) {
            metrics.insert(name.to_string());
        }
    }
    metrics
}

/// The recorded values of the whole run, and those of a phase that an expectation names.
fn usual_values<'a>(all: &[&'a Data]) -> BTreeSet<&'a str> {
    let mut names = BTreeSet::new();
    for run in all {
        for (name, value) in &run.values {
            let is_expected = all[0].checks.iter().any(|check| check.metric == *name);
            if value.phase.is_none() || (is_expected && !run.repeats_whole_run(name, value)) {
                names.insert(name.as_str());
            }
        }
    }
    names
}

fn usual_gates(metric: &str, all: &[&Data]) -> Result<Vec<Gate>> {
    // A server's percentiles move in steps as wide as its buckets, whereas its mean is exact.
    if summaries(all, metric).any(Summary::is_of_server) {
        return Ok(vec![Gate::new(metric, "mean")?]);
    }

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

    let metrics = || all.iter().flat_map(|run| &run.metrics).map(Candidate::from);
    let values = || all.iter().flat_map(|run| Recorded::candidates(&run.values));
    let metric_names = BTreeSet::from_iter(matching(pattern, metrics()));
    let value_names = BTreeSet::from_iter(matching(pattern, values()));
    if metric_names.is_empty() && value_names.is_empty() {
        let known: BTreeSet<&str> = metrics().chain(values()).map(|name| name.text).collect();
        return Err(suggest::unknown("metric", pattern, known));
    }

    let parsed: Statistic = statistic.parse()?;
    let mut gates = Vec::new();
    for name in metric_names.into_iter().filter(|_| parsed.is_of_metrics()) {
        gates.push(Gate::new(name, statistic)?);
    }
    for name in value_names.into_iter().filter(|_| parsed.is_of_values()) {
        gates.push(Gate::on_value(name, statistic, all)?);
    }

    if gates.is_empty() {
        return Err(Error::input(format!("--metric {text:?}: {pattern} has no {statistic}")));
    }
    Ok(gates)
}
