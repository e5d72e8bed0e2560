//! What all parts of one run share: its clock, its threads, and its channels to the outside.

mod audit;
mod halt;
mod progress;
mod threads;

use std::{sync::Arc, time::Duration};

pub(crate) use audit::{Audit, Listener};
pub(crate) use halt::{Halt, joined};
pub(crate) use progress::{Activity, Board};
pub(crate) use threads::{Threads, spawn_thread};
use tokio::{runtime::Handle, time::Instant};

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

impl Context {
    /// Everything on the caller's runtime, with nobody to hear warnings. In a test, a paused clock governs it all.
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
