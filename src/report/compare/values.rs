//! The one value that a run gives to a gate.

use crate::{
    metrics::{Figure, MetricKey, Statistic},
    report::schema::{Data, Status},
};

pub(super) fn value_in_whole_run(run: &Data, metric: &str, statistic: &Statistic) -> Option<f64> {
    let summary = run.metrics.get(metric).filter(|_| run.is_whole())?;
    statistic.of(summary)
}

/// A figure that a base run lacks because its objects failed is the worst there is, so that a fix can pass.
pub(super) fn value_in_base(run: &Data, metric: &str, statistic: &Statistic) -> Option<f64> {
    let worst = if is_less_worse(statistic) { 0.0 } else { f64::INFINITY };
    match run.metrics.get(metric) {
        _ if !run.is_whole() && !run.was_stopped_by_its_objects() => None,
        Some(summary) => statistic.of(summary).or((summary.count < summary.total()).then_some(worst)),
        None => run.was_stopped_by_its_objects().then_some(worst),
    }
}

pub(super) fn is_less_worse(statistic: &Statistic) -> bool {
    matches!(statistic.figure, Figure::Rate | Figure::Count)
}

impl Data {
    fn is_whole(&self) -> bool {
        matches!(self.status, Status::Passed | Status::Failed)
    }

    /// It ended early with objects that had failed or were stuck though every request succeeded, as after a failed wait.
    /// A run whose cluster was away or refused it is no baseline.
    pub(crate) fn was_stopped_by_its_objects(&self) -> bool {
        let incomplete =
            || self.metrics.iter().filter(|(_, summary)| summary.count < summary.total()).map(|(name, _)| name.key());
        self.status == Status::Error
            && incomplete().any(|key| matches!(key, MetricKey::State { .. }))
            && !incomplete().any(|key| matches!(key, MetricKey::Api { .. }))
    }
}
