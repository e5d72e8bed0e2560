//! Takes from a run the one value that it contributes to a gate.

use super::gates::Gate;
use crate::{
    metrics::MetricKey,
    report::schema::{Data, Status},
};

/// A new run has a value only if it ran to its end.
pub(super) fn value_in_new(run: &Data, gate: &Gate) -> Option<f64> {
    if !run.ran_to_its_end() {
        return None;
    }

    run.figure(&gate.metric, &gate.statistic)
}

/// A figure that a base run lacks because its objects failed counts as the worst possible, so that a fix can pass.
pub(super) fn value_in_base(run: &Data, gate: &Gate) -> Option<f64> {
    let was_stopped = run.was_stopped_by_its_objects();
    if !run.ran_to_its_end() && !was_stopped {
        return None;
    }

    if let Some(value) = run.figure(&gate.metric, &gate.statistic) {
        return Some(value);
    }

    let worst = if gate.is_less_worse() { 0.0 } else { f64::INFINITY };
    let Some(summary) = run.metrics.get(gate.metric.as_str()) else {
        return was_stopped.then_some(worst);
    };

    let has_faults = summary.count < summary.total();
    has_faults.then_some(worst)
}

impl Data {
    fn ran_to_its_end(&self) -> bool {
        matches!(self.status, Status::Passed | Status::Failed)
    }

    /// Whether the run ended early because objects failed or were stuck, as it does at a failed wait.
    ///
    /// Every request must have succeeded. A run whose cluster was unreachable or refused its writes is no baseline.
    pub(crate) fn was_stopped_by_its_objects(&self) -> bool {
        let has_faulty_states = self.metrics_with_faults().any(|key| matches!(key, MetricKey::State { .. }));
        let has_faulty_requests = self.metrics_with_faults().any(|key| matches!(key, MetricKey::Api { .. }));

        self.status == Status::Error && has_faulty_states && !has_faulty_requests
    }

    /// The metrics that have errors or unfinished clocks.
    fn metrics_with_faults(&self) -> impl Iterator<Item = &MetricKey> {
        let with_faults = self.metrics.iter().filter(|(_, summary)| summary.count < summary.total());
        with_faults.map(|(name, _)| name.key())
    }
}
