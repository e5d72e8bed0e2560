//! A metric as the report holds it.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Buckets, Latencies, MetricName, Percentile, window::round_rate};
use crate::input::duration::LONGEST;

pub(crate) type Summaries = BTreeMap<MetricName, Summary>;

/// A latency is `None` without samples, and where it falls among errors and unfinished objects.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Summary {
    pub count: u64,
    pub errors: u64,
    pub unfinished: u64,
    /// `count` a second, over wall time. It is 0 with fewer than two samples.
    pub rate: f64,
    /// The rate at which its clocks were due to start. `None` without a schedule.
    pub offered_rate: Option<f64>,
    pub min_ms: Option<f64>,
    pub mean_ms: Option<f64>,
    pub p50_ms: Option<f64>,
    pub p90_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    pub p999_ms: Option<f64>,
    pub max_ms: Option<f64>,
    /// With errors or unfinished objects, the slowest finished one: a missing percentile ranks above it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at_least_ms: Option<f64>,
    pub histogram: String,
    /// Only a server's own metric has these. Its percentiles are then upper bounds, and its errors are not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub buckets: Option<Buckets>,
}

impl Summary {
    /// A server's histogram of milliseconds, which it filled over this time.
    pub fn of_buckets(buckets: Buckets, length: Duration) -> Self {
        let mut latencies = Latencies::default();
        for (bound, count) in buckets.counts().filter(|(_, count)| *count > 0) {
            let seconds = (bound / 1e3).clamp(0.0, LONGEST.as_secs_f64());
            latencies.record_many(Duration::from_secs_f64(seconds), count);
        }

        let has_rate = buckets.count > 1 && !length.is_zero();
        let slowest = buckets.of(Percentile::MAX);
        Self {
            count: buckets.count,
            rate: if has_rate { round_rate(buckets.count as f64 / length.as_secs_f64()) } else { 0.0 },
            min_ms: buckets.upper_bound(Percentile::MIN),
            mean_ms: buckets.mean(),
            p50_ms: buckets.upper_bound(Percentile::P50),
            p90_ms: buckets.upper_bound(Percentile::P90),
            p99_ms: buckets.upper_bound(Percentile::P99),
            p999_ms: buckets.upper_bound(Percentile::P999),
            max_ms: buckets.upper_bound(Percentile::MAX),
            at_least_ms: slowest.filter(|bucket| bucket.up_to.is_none()).map(|bucket| bucket.above),
            histogram: latencies.encode(),
            buckets: Some(buckets),
            ..Self::default()
        }
    }

    pub fn is_of_server(&self) -> bool {
        self.buckets.is_some()
    }

    /// How many clocks started.
    pub fn total(&self) -> u64 {
        self.count.saturating_add(self.errors).saturating_add(self.unfinished)
    }

    /// The rate, unless there were too few samples to have one.
    pub fn known_rate(&self) -> Option<f64> {
        (self.count > 1 && self.rate > 0.0).then_some(self.rate)
    }

    pub fn percentile_ms(&self, percentile: Percentile) -> Option<f64> {
        if let Some(buckets) = &self.buckets {
            return buckets.upper_bound(percentile);
        }

        match percentile {
            Percentile::MIN => self.min_ms,
            Percentile::P50 => self.p50_ms,
            Percentile::P90 => self.p90_ms,
            Percentile::P99 => self.p99_ms,
            Percentile::P999 => self.p999_ms,
            Percentile::MAX => self.max_ms,
            _ => self.latencies()?.at_rank_ms(percentile.rank_among(self.total())),
        }
    }

    /// The latencies of the clocks that finished. Returns `None` if none did, or if the stored histogram is damaged.
    pub fn latencies(&self) -> Option<Latencies> {
        let fastest = self.min_ms?;
        let slowest = self.max_ms.or(self.at_least_ms)?;
        Latencies::decode(&self.histogram, fastest, slowest)
    }
}
