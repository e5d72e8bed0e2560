//! What runs from left to right in a chart: time, percentiles, or stored runs.

use jiff::{SignedDuration, Timestamp};

use super::scale::{Scale, Unit};
use crate::report::schema::{Data, Phase};

/// The percentile axis counts nines: 1 is p90, 2 is p99, and 4 is p99.99.
const NAMED_NINES: [(f64, &str); 8] = [
    (0.0, "min"),
    (std::f64::consts::LOG10_2, "p50"),
    (2.0 * std::f64::consts::LOG10_2, "p75"),
    (1.0, "p90"),
    (1.0 + std::f64::consts::LOG10_2, "p95"),
    (2.0, "p99"),
    (3.0, "p99.9"),
    (4.0, "p99.99"),
];
/// So many places show their values under the pointer.
const MOST_STOPS: usize = 60;
const MOST_RUN_TICKS: usize = 5;

/// How a chart over stored runs names one.
pub(in crate::report) struct RunLabel {
    pub short: String,
    pub long: String,
}

#[derive(Clone, Copy)]
pub(in crate::report) enum Horizontal<'a> {
    Seconds(&'a Data),
    Nines,
    Runs(&'a [RunLabel]),
}

impl Horizontal<'_> {
    pub(super) fn scale(self, rightmost: f64) -> Scale {
        match self {
            Self::Seconds(run) => Scale::up_to(rightmost.max(run.seconds).max(1.0), Unit::Seconds),
            Self::Nines => {
                let count = 1 + NAMED_NINES.partition_point(|(nines, _)| *nines < rightmost.max(1.0) - 1e-9);
                Scale::with_ticks(NAMED_NINES.iter().take(count).map(|(nines, _)| *nines).collect(), false)
            }
            Self::Runs(runs) => {
                let ticks = (0..runs.len()).step_by(runs.len().div_ceil(MOST_RUN_TICKS).max(1));
                let mut scale = Scale::with_ticks(vec![-0.5, runs.len() as f64 - 0.5], false);
                scale.ticks = ticks.map(|position| position as f64).collect();
                scale
            }
        }
    }

    pub(super) fn label(self, x: f64) -> String {
        match self {
            Self::Seconds(_) => Unit::Seconds.label(x),
            Self::Nines => NAMED_NINES.iter().find(|(nines, _)| *nines == x).map_or("", |(_, name)| name).to_owned(),
            Self::Runs(runs) => runs[x as usize].short.clone(),
        }
    }

    /// The places that show their values under the pointer.
    pub(super) fn stops(self, scale: &Scale) -> Vec<f64> {
        let (count, first) = match self {
            Self::Seconds(_) => (scale.high.ceil() as usize, 0.5),
            Self::Nines => return scale.ticks.clone(),
            Self::Runs(runs) => (runs.len(), 0.0),
        };
        (0..count).step_by(count.div_ceil(MOST_STOPS).max(1)).map(|position| position as f64 + first).collect()
    }

    /// The first line of what a stop shows.
    pub(super) fn heading(self, x: f64) -> String {
        match self {
            Self::Seconds(run) => {
                let phases = run.phases.iter().filter(|phase| (phase.start_seconds..=phase.end_seconds).contains(&x));
                let names: String = phases.take(3).map(|phase| format!(", {}", phase.name)).collect();
                format!("{} ({}){names}", Unit::Seconds.show(x.floor()), run.time_of_day(x))
            }
            Self::Nines => self.label(x),
            Self::Runs(runs) => runs[x as usize].long.clone(),
        }
    }

    pub(super) fn phases(&self) -> &[Phase] {
        if let Self::Seconds(run) = self { &run.phases } else { &[] }
    }
}

impl Data {
    /// The wall clock at this many seconds into the run, by which to look a moment up in other programs' logs.
    pub(in crate::report) fn time_of_day(&self, seconds: f64) -> String {
        let started: Option<Timestamp> = self.started_at.parse().ok();
        let offset = SignedDuration::try_from_secs_f64(seconds).ok();

        let time = started.zip(offset).and_then(|(started, offset)| started.checked_add(offset).ok());
        time.map_or_else(|| "-".to_owned(), |time| time.strftime("%H:%M:%S UTC").to_string())
    }
}
