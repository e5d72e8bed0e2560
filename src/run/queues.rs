//! Judges how much of each latency passed in a queue of kwok-sim's own.

use std::collections::BTreeMap;

use crate::{
    context::Audit,
    metrics::{MetricKey, MetricName, Percentile, Queue, Series, Snapshot},
    report::text::latency,
};

/// A wait gets a warning above this time and this share of the latency.
const NOTABLE_MS: f64 = 20.0;
const NOTABLE_SHARE: f64 = 0.1;
/// Above these, the figure is more ours than the cluster's.
const DOMINANT_MS: f64 = 250.0;
const DOMINANT_SHARE: f64 = 0.5;

const QUEUES: [Queue; 3] = [Queue::Slots, Queue::Kubelet, Queue::MachineController];
const PERCENTILES: [(&str, Percentile); 2] = [("p50", Percentile::P50), ("p99", Percentile::P99)];

struct Finding {
    is_dominant: bool,
    /// A finding about the whole run is preferred to the same about a phase.
    is_of_whole_run: bool,
    warning: String,
}

pub(super) fn explain(snapshot: &Snapshot, audit: &Audit) {
    let mut worst: BTreeMap<(&MetricKey, Queue), Finding> = BTreeMap::new();
    let weight = |finding: &Finding| (finding.is_dominant, finding.is_of_whole_run);

    for (name, series) in snapshot.series() {
        for queue in QUEUES {
            for finding in PERCENTILES.into_iter().filter_map(|percentile| judge(name, series, queue, percentile)) {
                if worst.get(&(name.key(), queue)).is_none_or(|known| weight(known) <= weight(&finding)) {
                    worst.insert((name.key(), queue), finding);
                }
            }
        }
    }

    for Finding { is_dominant, warning, .. } in worst.into_values() {
        if is_dominant { audit.doubt(warning) } else { audit.conclude(warning) }
    }
}

fn judge(name: &MetricName, series: &Series, queue: Queue, (label, percentile): (&str, Percentile)) -> Option<Finding> {
    let waited = series.waited_ms(queue, percentile)?;
    let total = series.finished_ms(percentile)?;
    if waited <= NOTABLE_MS.max(total * NOTABLE_SHARE) {
        return None;
    }

    let who = match (queue, name.key()) {
        (Queue::Slots, _) => "requests waited for the limit of concurrency",
        (Queue::MachineController, _) => "Machines waited for the run's machine controller",
        (Queue::Kubelet, MetricKey::State { kind, .. }) if &**kind == "node" => "nodes waited for the fake kubelet",
        (Queue::Kubelet, _) => "pods waited for the fake kubelet",
    };
    Some(Finding {
        is_dominant: waited > DOMINANT_MS.max(total * DOMINANT_SHARE),
        is_of_whole_run: name.phase().is_none(),
        warning: format!(
            "{who} ({label} {}), which is a real part of {name} ({label} {})",
            latency(waited),
            latency(total)
        ),
    })
}

#[cfg(test)]
mod tests {
    use std::{sync::Arc, time::Duration};

    use super::*;
    use crate::metrics::{Cause, End, Metrics};

    #[test]
    fn a_wait_is_judged_against_the_latency_that_holds_it() {
        for (wait, warnings, is_in_doubt) in [(30, 0, false), (200, 1, false), (900, 1, true)] {
            let mut metrics = Metrics::default();
            let metric = metrics.metric(MetricKey::state("node", "ready"));
            let cause = Cause { scope: metrics.scopes.begin_phase(None, "up"), ..Cause::default() };
            metrics.begin(metric, cause);
            metrics.end(metric, cause, End::Reached(Duration::from_secs(1)));
            metrics.note_wait(metric, cause, Queue::Kubelet, Duration::from_millis(wait));

            let audit = Audit::new(Arc::new(|_| {}));
            explain(&metrics.snapshot(Duration::ZERO), &audit);
            let evidence = audit.evidence();
            assert_eq!((evidence.warnings.len(), evidence.is_in_doubt), (warnings, is_in_doubt), "{wait} ms");
        }
    }
}
