//! Which figures a comparison judges.

use std::collections::BTreeSet;

use crate::{
    error::{Error, Result},
    input::suggest,
    metrics::{Statistic, Summary, matching},
    report::schema::Data,
};

/// Below this, a run's p99 is a handful of samples.
pub(super) const SAMPLES_FOR_P99: u64 = 2000;
const SAMPLES_FOR_RATE: u64 = 100;
pub(super) const FAULTS: [&str; 2] = ["errors", "unfinished"];

type Gate = (String, Statistic);

/// `asked` are `NAME:STAT`. A latency says little if objects never got there, so each metric's faults are gated too.
pub(super) fn choose(asked: &[String], all: &[&Data]) -> Result<Vec<Gate>> {
    let mut gates = asked.iter().map(|gate| parse(gate, all)).collect::<Result<Vec<_>>>()?.concat();
    let mut metrics: BTreeSet<String> = gates.iter().map(|(metric, _)| metric.clone()).collect();
    if asked.is_empty() {
        metrics = headline_metrics(all);
        gates = metrics.iter().flat_map(|metric| usual_gates(metric, all)).collect();
    }
    for (metric, fault) in metrics.iter().flat_map(|metric| FAULTS.map(|fault| (metric, fault))) {
        let statistic: Statistic = fault.parse()?;
        let is_gated = gates.iter().any(|(name, gated)| name == metric && gated.figure == statistic.figure);
        if !is_gated && summaries(all, metric).any(|summary| statistic.of(summary) > Some(0.0)) {
            gates.push((metric.clone(), statistic));
        }
    }
    Ok(gates)
}

pub(super) fn has_samples_for_p99(all: &[&Data], metric: &str) -> bool {
    all.iter().all(|run| run.metrics.get(metric).is_some_and(|summary| summary.total() >= SAMPLES_FOR_P99))
}

fn summaries<'a>(all: &'a [&Data], metric: &'a str) -> impl Iterator<Item = &'a Summary> {
    all.iter().filter_map(move |run| run.metrics.get(metric))
}

fn headline_metrics(all: &[&Data]) -> BTreeSet<String> {
    let is_checked = |name: &str| all[0].checks.iter().any(|check| check.metric == name);
    let headlines = all.iter().flat_map(|run| run.headline_metrics());
    let chosen =
        headlines.filter(|(name, summary)| summary.count > 0 && (name.phase().is_none() || is_checked(name.as_str())));
    chosen.map(|(name, _)| name.to_string()).collect()
}

fn usual_gates(metric: &str, all: &[&Data]) -> Vec<Gate> {
    // A paced rate is the pace, on both sides.
    let is_burst = summaries(all, metric).any(|it| it.offered_rate.is_none() && it.count >= SAMPLES_FOR_RATE);
    let statistics = [("p50", true), ("p99", has_samples_for_p99(all, metric)), ("rate", is_burst)];
    let gated = statistics.into_iter().filter(|(_, is_gated)| *is_gated);
    gated.filter_map(|(statistic, _)| Some((metric.to_owned(), statistic.parse().ok()?))).collect()
}

/// One gate for each metric that the name stands for.
fn parse(gate: &str, all: &[&Data]) -> Result<Vec<Gate>> {
    let (name, statistic) = gate
        .rsplit_once(':')
        .ok_or_else(|| Error::input(format!("--metric {gate:?} must be NAME:STAT, such as pod.ready:p50")))?;
    let known: BTreeSet<_> = all.iter().flat_map(|run| run.metrics.keys()).collect();
    let names = matching(name, known.into_iter());
    if names.is_empty() {
        return Err(suggest::unknown("metric", name, all[0].metrics.keys().map(|name| name.as_str())));
    }

    let statistic: Statistic = statistic.parse()?;
    Ok(names.into_iter().map(|name| (name.to_string(), statistic.clone())).collect())
}
