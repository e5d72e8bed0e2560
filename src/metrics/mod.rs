//! Latencies, counts and rates, by metric and phase.
//!
//! A *clock* is one measurement in progress. It starts at its [`Cause`], and stops when the answer or the awaited
//! state arrives. A clock that stops well gives a *sample*.
//!
//! This module imports only `input` and `error`. It does no I/O, takes no lock and never reads the time: callers pass
//! each instant as a `Duration` since the run's start.

mod buckets;
mod condition;
mod key;
mod latencies;
mod pattern;
mod recorder;
mod scope;
mod series;
mod snapshot;
mod split;
mod statistic;
mod stored;
mod summary;
mod timeline;
mod timings;
mod values;
mod window;
mod windows;

use std::time::Duration;

pub(crate) use buckets::{Bucket, Buckets};
pub(crate) use condition::Condition;
pub(crate) use key::{MetricId, MetricKey, MetricName, Verb, has_form_of_metric, without_phase};
pub(crate) use latencies::{Latencies, Percentile};
pub(crate) use pattern::{Candidate, matching};
pub(crate) use recorder::Metrics;
pub(crate) use scope::{Scope, Scopes};
pub(crate) use series::{Queue, Series};
pub(crate) use snapshot::Snapshot;
pub(crate) use split::SplitId;
use split::Splits;
pub(crate) use statistic::{Figure, Statistic};
pub(crate) use stored::decode_histogram;
pub(crate) use summary::{Summaries, Summary};
pub(crate) use timeline::Second;
pub(crate) use timings::Timing;
pub(crate) use values::{Recorded, Recordings, Sample, Values};

/// The request from which a clock is timed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Cause {
    pub scope: Scope,
    /// When the clock starts. For a paced request, that is its due time plus the generator's own lag. In a closed loop
    /// and for `service.*` it is the time of sending, and for a pod that a controller made it is the pod's first sight.
    pub start: Duration,
    /// The planned time until the next request is due. It is zero without a schedule.
    pub gap: Duration,
    /// The object's number among the per-object timings, if they are kept. [`Metrics::about`] sets it.
    pub object: Option<u32>,
    /// The object's value of the label that metrics are split by, if it has one. [`Metrics::about`] sets it too.
    pub split: Option<SplitId>,
}

/// How a clock stops, and when.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum End {
    Reached(Duration),
    Failed(Duration),
    /// The script undid the request first, as by deleting its object, so the clock counts as unfinished.
    Abandoned(Duration),
}

impl End {
    pub fn of(succeeded: bool, at: Duration) -> Self {
        if succeeded { Self::Reached(at) } else { Self::Failed(at) }
    }
}

#[cfg(test)]
mod tests;
