//! A metric as the report holds it.

use base64::{Engine, prelude::BASE64_STANDARD};
use hdrhistogram::{
    Histogram,
    serialization::{Serializer, V2DeflateSerializer},
};
use serde::{Deserialize, Serialize};

pub(crate) type Summaries = std::collections::BTreeMap<super::MetricName, Summary>;

/// A latency is `None` without samples, and where it falls among unfinished objects.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Summary {
    pub count: u64,
    pub errors: u64,
    pub unfinished: u64,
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
    /// With unfinished objects, the slowest finished one: a missing percentile ranks above it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at_least_ms: Option<f64>,
    pub histogram: String,
}

pub(super) fn encode(histogram: &Histogram<u64>) -> String {
    let mut bytes = Vec::new();
    V2DeflateSerializer::new().serialize(histogram, &mut bytes).expect("writing to memory cannot fail");
    BASE64_STANDARD.encode(bytes)
}
