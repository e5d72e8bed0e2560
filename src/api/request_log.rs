//! The trace log's one line for each request.

use std::fmt;

use http::Response;
use tokio::time::Instant;
use tracing::{Level, trace};

use super::{call::Call, failure::Failure};

/// Logs one attempt when it ends. An attempt that is dropped before its answer is logged as cancelled.
pub(super) struct RequestLog<'a> {
    call: &'a Call,
    /// `None` once the line is written, or if tracing is off. In that case the clock is never read.
    started: Option<Instant>,
}

impl<'a> RequestLog<'a> {
    pub fn start(call: &'a Call) -> Self {
        let started = tracing::enabled!(Level::TRACE).then(Instant::now);
        Self { call, started }
    }

    pub fn finish<T>(&mut self, outcome: &Result<Response<T>, Failure>) {
        match outcome {
            Ok(response) => self.write(response.status().as_u16()),
            Err(failure) => self.write(failure.class()),
        }
    }

    fn write(&mut self, outcome: impl fmt::Display) {
        if let Some(started) = self.started.take() {
            trace!("{} {} -> {outcome} in {:.1?}", self.call.method(), self.call.path(), started.elapsed());
        }
    }
}

impl Drop for RequestLog<'_> {
    fn drop(&mut self) {
        self.write("cancelled");
    }
}
