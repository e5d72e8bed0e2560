//! Each object's own clocks, kept only on request since they grow with the run.

use std::{collections::BTreeMap, fmt::Display, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Cause, End, MetricId, Scope, Scopes};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Timing {
    pub object: String,
    pub metric: String,
    /// The innermost one, or empty.
    pub phase: String,
    pub start_seconds: f64,
    pub latency_ms: Option<f64>,
    /// `ok`, `error` or `unfinished`.
    pub outcome: String,
}

/// Identifies a clock. The start comes first, so that clocks sort by it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ClockId {
    start: Duration,
    object: u32,
    metric: MetricId,
}

struct Clock {
    scope: Scope,
    /// This is `None` while the clock runs.
    end: Option<End>,
}

impl Clock {
    fn outcome(&self) -> &'static str {
        match self.end {
            Some(End::Reached(_)) => "ok",
            Some(End::Failed(_)) => "error",
            Some(End::Abandoned(_)) | None => "unfinished",
        }
    }

    fn latency_ms(&self, start: Duration) -> Option<f64> {
        let Some(End::Reached(at)) = self.end else { return None };
        Some(at.saturating_sub(start).as_micros() as f64 / 1e3)
    }
}

#[derive(Default)]
pub(super) struct Timings {
    objects: Vec<String>,
    clocks: BTreeMap<ClockId, Clock>,
}

impl Timings {
    /// Keeps an object's name, and returns the number by which a [`Cause`] refers to it.
    pub fn add_object(&mut self, object: &dyn Display) -> u32 {
        self.objects.push(object.to_string());
        self.objects.len() as u32 - 1
    }

    /// Records that a clock has started, or how it ended. A cause that names no object is ignored.
    pub fn set(&mut self, metric: MetricId, cause: Cause, end: Option<End>) {
        if let Some(object) = cause.object {
            let id = ClockId { start: cause.start, object, metric };
            self.clocks.insert(id, Clock { scope: cause.scope, end });
        }
    }

    pub fn rows(&self, scopes: &Scopes, name_of: impl Fn(MetricId) -> String) -> Vec<Timing> {
        let rows = self.clocks.iter().map(|(id, clock)| Timing {
            object: self.objects[id.object as usize].clone(),
            metric: name_of(id.metric),
            phase: scopes.phase_name(clock.scope).unwrap_or_default().to_owned(),
            start_seconds: id.start.as_micros() as f64 / 1e6,
            latency_ms: clock.latency_ms(id.start),
            outcome: clock.outcome().to_owned(),
        });
        rows.collect()
    }
}
