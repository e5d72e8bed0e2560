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

/// Clocks sort by their start.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ClockId {
    start: Duration,
    object: u32,
    metric: MetricId,
}

#[derive(Default)]
pub(super) struct Timings {
    objects: Vec<String>,
    clocks: BTreeMap<ClockId, (Scope, Option<End>)>,
}

impl Timings {
    pub fn add_object(&mut self, object: &dyn Display) -> u32 {
        self.objects.push(object.to_string());
        self.objects.len() as u32 - 1
    }

    pub fn set(&mut self, metric: MetricId, cause: Cause, end: Option<End>) {
        if let Some(object) = cause.object {
            self.clocks.insert(ClockId { start: cause.start, object, metric }, (cause.scope, end));
        }
    }

    pub fn rows(&self, scopes: &Scopes, name_of: impl Fn(MetricId) -> String) -> Vec<Timing> {
        let row = |(id, (scope, end)): (&ClockId, &(Scope, Option<End>))| {
            let (outcome, latency) = match end {
                Some(End::Reached(at)) => ("ok", Some(at.saturating_sub(id.start))),
                Some(End::Failed(_)) => ("error", None),
                Some(End::Abandoned(_)) | None => ("unfinished", None),
            };
            Timing {
                object: self.objects[id.object as usize].clone(),
                metric: name_of(id.metric),
                phase: scopes.phase_name(*scope).unwrap_or_default().to_owned(),
                start_seconds: id.start.as_micros() as f64 / 1e6,
                latency_ms: latency.map(|latency| latency.as_micros() as f64 / 1e3),
                outcome: outcome.to_owned(),
            }
        };
        self.clocks.iter().map(row).collect()
    }
}
