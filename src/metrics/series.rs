//! The samples of one metric.

use std::{collections::BTreeMap, time::Duration};

use super::{Latencies, Percentile, Summary, window::RateTimes};

/// A queue of kwok-sim's own, in which part of a latency can pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Queue {
    /// Requests that wait for one of the `concurrency` slots.
    Slots,
    Kubelet,
    Stages,
    MachineController,
}

/// The clocks of one metric, in one phase or in the whole scenario.
#[derive(Clone, Debug, Default)]
pub(crate) struct Series {
    /// How many clocks have started.
    pub(super) begun: u64,
    /// How many of those followed no schedule.
    pub(super) unplanned: u64,
    pub(super) errors: u64,
    pub(super) latencies: Latencies,
    /// How long each clock that waited in a queue did so.
    waits: BTreeMap<Queue, Latencies>,
    pub(super) times: RateTimes,
}

impl Series {
    pub(super) fn record_wait(&mut self, queue: Queue, wait: Duration) {
        self.waits.entry(queue).or_default().record(wait);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.begun += other.begun;
        self.unplanned += other.unplanned;
        self.errors += other.errors;
        self.latencies.merge(&other.latencies);
        self.times.merge(&other.times);

        for (queue, waits) in &other.waits {
            self.waits.entry(*queue).or_default().merge(waits);
        }
    }

    /// A percentile of the clocks that finished, whatever became of the others.
    pub fn finished_ms(&self, percentile: Percentile) -> Option<f64> {
        self.latencies.percentile_ms(percentile)
    }

    /// A percentile of the time that clocks spent in `queue`. `None` if the clock at that rank did not wait.
    pub fn waited_ms(&self, queue: Queue, percentile: Percentile) -> Option<f64> {
        let waits = self.waits.get(&queue)?;
        let total = self.latencies.count().max(waits.count());
        let without_wait = total - waits.count();

        // Clocks that did not wait take the lowest ranks.
        let rank = percentile.rank_among(total);
        if rank <= without_wait {
            return None;
        }
        waits.at_rank_ms(rank - without_wait)
    }

    pub fn summary(&self) -> Summary {
        let count = self.latencies.count();
        let all_finished = count == self.begun;
        let all_planned = self.unplanned == 0;

        // Errors and unfinished clocks take the ranks above all that finished.
        let percentile = |percentile: Percentile| self.latencies.at_rank_ms(percentile.rank_among(self.begun));
        Summary {
            count,
            errors: self.errors,
            unfinished: self.begun - self.errors - count,
            rate: self.times.active.rate(count).unwrap_or(0.0),
            offered_rate: if all_planned { self.times.offered.rate(self.begun) } else { None },
            min_ms: percentile(Percentile::MIN),
            mean_ms: if all_finished { self.latencies.mean_ms() } else { None },
            p50_ms: percentile(Percentile::P50),
            p90_ms: percentile(Percentile::P90),
            p99_ms: percentile(Percentile::P99),
            p999_ms: percentile(Percentile::P999),
            max_ms: percentile(Percentile::MAX),
            at_least_ms: if all_finished { None } else { self.finished_ms(Percentile::MAX) },
            histogram: self.latencies.encode(),
            buckets: None,
        }
    }
}
