//! A metric as the report holds it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Latencies, MetricName, Percentile};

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
}

impl Summary {
    /// How many clocks started.
    pub fn total(&self) -> u64 {
        self.count.saturating_add(self.errors).saturating_add(self.unfinished)
    }

    /// The rate, unless there were too few samples to have one.
    pub fn known_rate(&self) -> Option<f64> {
        (self.count > 1 && self.rate > 0.0).then_some(self.rate)
    }

    pub fn percentile_ms(&self, percentile: Percentile) -> Option<f64> {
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
