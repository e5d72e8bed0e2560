//! Each object's own clocks, kept only on request since they grow with the run.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Cause, MetricId, PhaseId};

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

#[derive(Default)]
pub(super) struct Timings {
    pub objects: Vec<String>,
    /// By start, object and metric: the phase, and whether and when it succeeded.
    pub clocks: BTreeMap<(Duration, usize, u32), Clock>,
}

pub(super) type Clock = (PhaseId, Option<(bool, Duration)>);

impl Timings {
    pub fn set(&mut self, metric: MetricId, cause: Cause, end: Option<(bool, Duration)>) {
        self.clocks
            .extend(cause.object.map(|object| ((cause.start, object as usize, metric.0), (cause.scope.phase, end))));
    }
}

impl super::Metrics {
    pub fn keep_timings(&mut self) {
        self.timings = Some(Timings::default());
    }

    /// Names the object that a cause is about, if timings are kept.
    pub fn about(&mut self, object: &dyn std::fmt::Display, cause: Cause) -> Cause {
        let Some(timings) = &mut self.timings else { return cause };
        timings.objects.push(object.to_string());
        Cause { object: Some(timings.objects.len() as u32 - 1), ..cause }
    }

    pub fn timings(&self) -> Option<Vec<Timing>> {
        let Timings { objects, clocks } = self.timings.as_ref()?;
        let timings = clocks.iter().map(|(&(start, object, metric), (phase, end))| Timing {
            object: objects[object].clone(),
            metric: self.keys[metric as usize].to_string(),
            phase: self.phases[phase.0 as usize].last().cloned().unwrap_or_default(),
            start_seconds: start.as_micros() as f64 / 1e6,
            latency_ms: end
                .filter(|(succeeded, _)| *succeeded)
                .map(|(_, at)| at.saturating_sub(start).as_micros() as f64 / 1e3),
            outcome: end.map_or("unfinished", |(succeeded, _)| if succeeded { "ok" } else { "error" }).into(),
        });
        Some(timings.collect())
    }
}
