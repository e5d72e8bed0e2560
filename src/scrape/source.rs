//! One program whose metrics are read, and each reading of them.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tracing::debug;

use super::{
    definition::{Definition, Family},
    exposition::Exposition,
    histograms::{self, Histograms},
    target::Target,
};
use crate::{
    api::{Call, Endpoint, Patience},
    context::Context,
};

const PATIENCE: Patience = Patience { request_timeout: Duration::from_secs(10), retry_for: Duration::ZERO };
/// This tells one process from another.
const START_TIME: &str = "process_start_time_seconds";

/// The default is what a program shows before it has started.
#[derive(Default)]
pub(super) struct Reading {
    pub exposition: Exposition,
    pub usual: Histograms,
    /// How often another process had answered than the time before, by this reading.
    pub changes: usize,
}

/// One try at a reading.
pub(super) struct Attempt {
    /// When the answer began. A program gathers its figures before that, so they are from no later.
    pub at: Duration,
    /// The error is the cause, in words.
    pub reading: Result<Reading, String>,
}

pub(super) const GAUGES_EVERY: Duration = Duration::from_secs(1);

/// A gauge at one time, or why it is not known.
pub(super) type GaugeSample = (Duration, Result<f64, String>);

/// A script's figure, with its samples if it is a gauge.
pub(super) struct Defined {
    pub definition: Definition,
    /// When the script asked for it.
    pub since: Duration,
    pub gauge: Vec<GaugeSample>,
    /// `None` until a reading has shown the metric.
    pub family: Option<Family>,
}

/// The processes that have answered, by their start time.
#[derive(Default)]
struct Processes {
    last: Option<f64>,
    changes: usize,
    /// An older one has answered after a younger one, so they run side by side.
    are_replicas: bool,
}

pub(super) struct Source {
    pub target: Target,
    /// It is set when the first reading is due.
    pub endpoint: OnceLock<Endpoint>,
    /// These locks are held for one pass over their content.
    pub defined: Mutex<Vec<Defined>>,
    processes: Mutex<Processes>,
}

impl Source {
    pub fn new(target: Target) -> Arc<Self> {
        Arc::new(Self { target, endpoint: OnceLock::new(), defined: Mutex::default(), processes: Mutex::default() })
    }

    pub fn has_replicas(&self) -> bool {
        self.processes.lock().are_replicas
    }

    /// Whether the program says that it has started after this time, in seconds since 1970.
    pub fn is_younger_than(&self, time: f64) -> bool {
        self.processes.lock().last.is_some_and(|started| started >= time)
    }

    /// Reads the metrics, and cancels `has_begun` once the answer has begun.
    ///
    /// Each reading has a new connection. One that is kept would always lead to the same replica, and hide the others.
    pub async fn read(&self, endpoint: &Endpoint, context: &Context, has_begun: CancellationToken) -> Attempt {
        let api = endpoint.client(PATIENCE, context).without_warnings();
        let call = Call::fetch(self.target.path.clone());

        let opened = api.stream(&call).await;
        let at = context.clock.now();
        has_begun.cancel();

        let answer = match opened {
            Ok(body) => api.read_rest(&call, body).await,
            Err(failure) => Err(failure),
        };
        let reading = answer.map_err(super::describe_failure).and_then(|text| self.parse(&text));
        debug!(program = self.target.name, failed = reading.is_err(), "read a program's metrics");

        self.sample_gauges(at, &reading);
        Attempt { at, reading }
    }

    fn parse(&self, text: &[u8]) -> Result<Reading, String> {
        let exposition = Exposition::new(text)?;
        let usual = histograms::usual(&self.target.name, &exposition)?;

        let started = exposition.series(START_TIME)?.first().map(|series| series.value);
        let changes = self.processes.lock().note(started.filter(|_| !self.target.is_own));
        Ok(Reading { exposition, usual, changes })
    }

    fn sample_gauges(&self, at: Duration, reading: &Result<Reading, String>) {
        for Defined { definition, gauge, family, .. } in self.defined.lock().iter_mut() {
            let exposition = reading.as_ref().map(|reading| &reading.exposition).map_err(String::clone);
            if family.is_none() {
                *family = exposition.as_ref().ok().and_then(|exposition| definition.family_in(exposition).ok());
            }
            if *family != Some(Family::Gauge) {
                continue;
            }

            // A series that is not there yet has no sample.
            let sample = exposition.and_then(|exposition| definition.number_in(exposition)).transpose();
            gauge.extend(sample.map(|sample| (at, sample)));
        }
    }

    /// Whether a figure of the script's is a gauge, or may turn out to be one.
    pub fn may_have_gauges(&self) -> bool {
        self.defined.lock().iter().any(|defined| defined.family.is_none_or(|family| family == Family::Gauge))
    }
}

impl Processes {
    /// Gives the number of changes so far.
    fn note(&mut self, started: Option<f64>) -> usize {
        if let Some((last, started)) = self.last.zip(started) {
            self.changes += usize::from(started != last);
            self.are_replicas |= started < last;
        }
        self.last = started.or(self.last);
        self.changes
    }
}
