//! Writes to a stream whose reader may stall, in such a way that a signal ends the wait.
//!
//! A write to a full pipe cannot be cancelled. It therefore runs on a thread of its own, which is left behind.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, Receiver, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use tokio_util::sync::CancellationToken;

/// After a signal, a reader that takes nothing for this long is given up.
pub(super) const READER_PATIENCE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(50);

/// Stdout or stderr. Clones share what is known about its reader.
#[derive(Clone)]
pub(super) struct Outlet {
    interrupted: CancellationToken,
    is_given_up: Arc<AtomicBool>,
}

impl Outlet {
    pub fn new(interrupted: CancellationToken) -> Self {
        Self { interrupted, is_given_up: Arc::default() }
    }

    /// Returns once `write` has, or once the reader is given up. From then on nothing more is written.
    pub fn write(&self, write: impl Fn() + Send + Sync + 'static) {
        if self.is_given_up() {
            return;
        }

        let write = Arc::new(write);
        let for_thread = write.clone();
        let (alive, ended) = mpsc::channel();
        let thread = std::thread::Builder::new().name("output".into()).spawn(move || {
            for_thread();
            drop(alive);
        });

        match thread {
            Ok(_) => self.wait_for_writer(&ended),
            // The text matters more than the chance to stop waiting for it.
            Err(_) => write(),
        }
    }

    /// Waits until a thread that writes has dropped its end of the channel, or until the reader is given up.
    pub fn wait_for_writer(&self, ended: &Receiver<()>) {
        let mut deadline = Instant::now() + READER_PATIENCE;
        while ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) && !self.is_given_up() {
            if !self.interrupted.is_cancelled() {
                deadline = Instant::now() + READER_PATIENCE;
            } else if Instant::now() > deadline {
                self.give_up();
            }
        }
    }

    pub fn give_up(&self) {
        self.is_given_up.store(true, Ordering::Relaxed);
    }

    pub fn is_given_up(&self) -> bool {
        self.is_given_up.load(Ordering::Relaxed)
    }
}
