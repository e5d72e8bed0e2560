//! What all parts of one run share: its clock, its threads, and its channels to the outside.
//!
//! This module starts threads, but does no I/O and knows nothing of Kubernetes. The locks of the audit and the board
//! are innermost: code may take them under any other lock, and must take no other lock while it holds one.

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

/// The one monotonic clock of every figure. The API's own timestamps will not do, since they have whole seconds only.
#[derive(Clone, Copy)]
pub(crate) struct Clock(Instant);

impl Clock {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    /// The time since the clock was started.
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
    /// The runtime that paces, sends and stamps. Nothing that takes long may run here.
    pub io: Handle,
    /// The runtime that decodes watches and plays the kubelet.
    pub background: Handle,
    /// The runtime that takes in what `read` and `watchers` ask for, so that those bytes delay no write.
    pub reading: Handle,
}

impl Context {
    /// A context that runs everything on the caller's runtime, and has no listener for warnings.
    ///
    /// In a test, a paused clock then governs it all.
    pub fn on_this_runtime() -> Self {
        Self {
            clock: Clock::start(),
            halt: Halt::default(),
            audit: Arc::new(Audit::new(Arc::new(|_| {}))),
            board: Board::default(),
            io: Handle::current(),
            background: Handle::current(),
            reading: Handle::current(),
        }
    }
}
