//! What all parts of one run share: its clock, its threads, and its channels to the outside.

mod audit;
mod progress;
mod threads;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

pub(crate) use audit::{Audit, Listener};
pub(crate) use progress::{Activity, Board};
pub(crate) use threads::{Threads, spawn_thread};
use tokio::{runtime::Handle, time::Instant};
use tokio_util::sync::CancellationToken;

use crate::error::Error;

/// One monotonic clock for every figure. API timestamps have whole seconds only.
#[derive(Clone, Copy)]
pub(crate) struct Clock(Instant);

impl Clock {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn now(self) -> Duration {
        self.0.elapsed()
    }

    pub async fn sleep_until(self, at: Duration) {
        // Even a timer in the past waits for the next millisecond.
        if at > self.now() {
            tokio::time::sleep_until(self.0 + at).await;
        }
    }
}

/// Ends a run from outside its script: an interrupt, or a failure in the background. The first cause wins.
#[derive(Clone, Default)]
pub(crate) struct Halt {
    token: CancellationToken,
    cause: Arc<OnceLock<Error>>,
}

impl Halt {
    pub fn raise(&self, cause: Error) {
        self.cause.get_or_init(|| cause);
        self.token.cancel();
    }

    pub fn cause(&self) -> Option<Error> {
        self.cause.get().cloned()
    }

    pub async fn raised(&self) -> Error {
        self.token.cancelled().await;
        self.cause().unwrap_or_else(Error::interrupted)
    }

    /// Runs `work` unless or until the run halts.
    pub async fn guard<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        tokio::select! {
            biased;
            cause = self.raised() => Err(cause),
            result = work => result,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Context {
    pub clock: Clock,
    pub halt: Halt,
    pub audit: Arc<Audit>,
    pub board: Board,
    /// Paces, sends and stamps. Nothing that takes long may run here.
    pub io: Handle,
    /// Decodes watches and plays the kubelet.
    pub background: Handle,
}

#[cfg(test)]
impl Context {
    /// Everything on the caller's runtime, so that a paused clock governs it all.
    pub fn on_this_runtime() -> Self {
        Self {
            clock: Clock::start(),
            halt: Halt::default(),
            audit: Arc::new(Audit::new(Arc::new(|_| {}))),
            board: Board::default(),
            io: Handle::current(),
            background: Handle::current(),
        }
    }
}
