//! Latencies by name and phase. Nothing here reads a clock: times are counted from the run's start.

mod condition;
mod key;
mod latencies;
mod pattern;
mod recorder;
mod scope;
mod series;
mod snapshot;
mod statistic;
mod summary;
mod timeline;
mod timings;
mod window;

use std::time::Duration;

pub(crate) use condition::Condition;
pub(crate) use key::{MetricKey, MetricName, Verb};
pub(crate) use latencies::{Latencies, Percentile};
pub(crate) use pattern::matching;
pub(crate) use recorder::{MetricId, Metrics};
pub(crate) use scope::{Scope, Scopes};
pub(crate) use series::{Queue, Series};
pub(crate) use snapshot::Snapshot;
pub(crate) use statistic::{Figure, Statistic};
pub(crate) use summary::{Summaries, Summary};
pub(crate) use timeline::Second;
pub(crate) use timings::Timing;

/// The start of a sample's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Cause {
    pub scope: Scope,
    pub start: Duration,
    /// The planned distance to the next request: this request's share of the ramp.
    pub gap: Duration,
    /// Set by [`Metrics::about`].
    pub object: Option<u32>,
}

/// How a clock stops.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum End {
    Reached(Duration),
    Failed(Duration),
    /// The script undid its cause first, so the sample stays unfinished.
    Abandoned(Duration),
}

impl End {
    pub fn of(succeeded: bool, at: Duration) -> Self {
        if succeeded { Self::Reached(at) } else { Self::Failed(at) }
    }
}

#[cfg(test)]
mod tests;
