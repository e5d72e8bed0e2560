//! Judges how much of each latency passed in a queue of kwok-sim's own.

use std::collections::BTreeMap;

use crate::{
    context::Audit,
    metrics::{MetricKey, MetricName, Percentile, Queue, Series, Snapshot},
    report::text::latency,
};

/// A wait gets a warning if it is above both this time and this share of the latency.
const NOTABLE_MS: f64 = 20.0;
const NOTABLE_SHARE: f64 = 0.1;
/// Above both of these, the latency describes kwok-sim more than the cluster, and the run is not trusted.
const DOMINANT_MS: f64 = 250.0;
const DOMINANT_SHARE: f64 = 0.5;

const QUEUES: [Queue; 4] = [Queue::Slots, Queue::Kubelet, Queue::Stages, Queue::MachineController];
const LEVELS: [Level; 2] =
    [Level { label: "p50", percentile: Percentile::P50 }, Level { label: "p99", percentile: Percentile::P99 }];

/// A percentile at which a wait is compared with its latency.
#[derive(Clone, Copy)]
struct Level {
    label: &'static str,
    percentile: Percentile,
}

struct Finding {
    weight: Weight,
    warning: String,
}

/// Weights compare field by field: a dominant wait comes first, and then one of the whole run before one of a phase.
#[derive(PartialEq, PartialOrd)]
struct Weight {
    is_dominant: bool,
    is_of_whole_run: bool,
}

/// Gives at most one warning for each metric and queue: the weightiest, and of equal ones the last.
pub(super) fn explain(snapshot: &Snapshot, audit: &Audit) {
    let mut worst: BTreeMap<(&MetricKey, Queue), Finding> = BTreeMap::new();

    for (name, series) in snapshot.series() {
        for queue in QUEUES {
            for level in LEVELS {
                let Some(finding) = judge(name, series, queue, level) else { continue };

                let subject = (name.key().whole(), queue);
                let is_worst = worst.get(&subject).is_none_or(|known| known.weight <= finding.weight);
                if is_worst {
                    worst.insert(subject, finding);
                }
            }
        }
    }

    for Finding { weight, warning } in worst.into_values() {
        if weight.is_dominant { audit.doubt(warning) } else { audit.conclude(warning) }
    }
    explain_stages_off_the_clock(snapshot, audit);
}

/// A stage on an object that has no clock, such as a pod's volume, holds up the states of others. Which ones is not
/// known, so its wait is compared with the slowest.
fn explain_stages_off_the_clock(snapshot: &Snapshot, audit: &Audit) {
    let Some(waited) = audit.evidence().stage_backlog_off_the_clock.percentile_ms(Percentile::P99) else { return };
    let of_states = snapshot.series().filter(|(name, _)| matches!(name.key(), MetricKey::State { .. }));
    let slowest = of_states.filter_map(|(_, series)| series.finished_ms(Percentile::P99)).fold(0.0, f64::max);

    let warning =
        format!("stages were played late (p99 {}), which may be a real part of the states' times", latency(waited));
    if waited > DOMINANT_MS.max(slowest * DOMINANT_SHARE) {
        audit.doubt(warning);
    } else if waited > NOTABLE_MS.max(slowest * NOTABLE_SHARE) {
        audit.conclude(warning);
    }
}

fn judge(name: &MetricName, series: &Series, queue: Queue, level: Level) -> Option<Finding> {
    let Level { label, percentile } = level;
    let waited = series.waited_ms(queue, percentile)?;
    let total = series.finished_ms(percentile)?;
    if waited <= NOTABLE_MS.max(total * NOTABLE_SHARE) {
        return None;
    }

    let who = match (queue, name.key().whole()) {
        (Queue::Slots, _) => "requests waited for the limit of concurrency",
        (Queue::Stages, _) => "objects waited for their stages to be played",
        (Queue::MachineController, _) => "Machines waited for the run's machine controller",
        (Queue::Kubelet, MetricKey::State { kind, .. }) if &**kind == "node" => "nodes waited for the fake kubelet",
        (Queue::Kubelet, _) => "pods waited for the fake kubelet",
    };
    let warning =
        format!("{who} ({label} {}), which is a real part of {name} ({label} {})", latency(waited), latency(total));

    let is_dominant = waited > DOMINANT_MS.max(total * DOMINANT_SHARE);
    Some(Finding {
        weight: Weight { is_dominant, is_of_whole_run: name.phase().is_none() && !name.key().is_split() },
        warning,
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
            assert_eq!(evidence.warnings.len(), warnings, "{wait} ms");
            assert_eq!(evidence.is_in_doubt, is_in_doubt, "{wait} ms");
        }
    }
}
