//! Ctrl-C and its like: the first signal asks for an orderly end, and the second ends the process.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::{Exit, console::Console, progress::Progress};
use crate::{
    context::{Context, Threads},
    error::{Error, Result},
    run::Stage,
};

/// How often progress is drawn.
const REFRESH: Duration = Duration::from_millis(100);
/// How often `attend` looks for an interrupt and for the end of the work.
const POLL: Duration = Duration::from_millis(10);
/// Signals this close together count as one: `timeout` sends its signal to the process and then to its group.
const ECHO: Duration = Duration::from_millis(100);

pub(super) struct Signals {
    console: Console,
    /// The first signal cancels it.
    pub interrupted: CancellationToken,
    /// What to say if the process is ended before it has cleaned up.
    last_words: Arc<Mutex<Option<String>>>,
    _threads: Threads,
}

impl Signals {
    pub fn install(console: &Console) -> Result<Self> {
        let threads = Threads::start("signals", 1)?;
        let streams = {
            let _inside = threads.handle.enter();
            Streams::listen().map_err(|error| Error::input("cannot listen for signals").because(error))?
        };

        let interrupted = CancellationToken::new();
        let last_words = Arc::new(Mutex::new(None));
        threads.handle.spawn(respond(streams, interrupted.clone(), last_words.clone(), console.clone()));

        Ok(Self { console: console.clone(), interrupted, last_words, _threads: threads })
    }

    pub fn set_last_words(&self, words: Option<String>) {
        *self.last_words.lock() = words;
    }

    /// Fails once a signal has come.
    pub fn check(&self) -> Result<()> {
        if self.interrupted.is_cancelled() { Err(Error::interrupted()) } else { Ok(()) }
    }

    /// Runs `work` on this thread, while another shows its progress and passes an interrupt on.
    pub fn attend_to<T>(&self, stage: &Stage, work: impl Future<Output = Result<T>>) -> Result<T> {
        let done = CancellationToken::new();
        std::thread::scope(|scope| {
            scope.spawn(|| self.attend(&stage.context, || done.is_cancelled()));
            let _done_even_after_a_panic = done.clone().drop_guard();

            let outcome = stage.block_on(work);
            match stage.context.halt.first_panic() {
                Some(panic) => Err(panic),
                None => outcome,
            }
        })
    }

    /// Shows progress and passes an interrupt on, until `is_finished`.
    pub fn attend(&self, context: &Context, is_finished: impl Fn() -> bool) {
        let mut progress = Progress::new(&self.console, context.board.clone());
        let mut next_refresh = Duration::ZERO;

        while !is_finished() {
            if let Err(interrupt) = self.check() {
                context.halt.raise(interrupt);
            }
            if context.clock.now() >= next_refresh {
                progress.refresh();
                next_refresh = context.clock.now() + REFRESH;
            }
            std::thread::sleep(POLL);
        }
    }
}

impl Drop for Signals {
    /// Waits for the log to be written while a signal can still end that wait.
    ///
    /// tokio never removes its handlers, so once this is dropped, SIGINT and SIGTERM no longer end the process.
    fn drop(&mut self) {
        self.console.flush();
    }
}

async fn respond(
    mut streams: Streams,
    interrupted: CancellationToken,
    last_words: Arc<Mutex<Option<String>>>,
    console: Console,
) {
    streams.first().await;
    info!("got a signal to stop");
    interrupted.cancel();

    streams.ignore_for(ECHO).await;
    console.message("stopping; interrupt again to exit at once");

    streams.next().await;
    if let Some(words) = &*last_words.lock() {
        console.last_message(words);
    }
    console.flush_briefly();
    std::process::exit(Exit::Interrupted.code().into());
}

struct Streams {
    interrupt: Signal,
    terminate: Signal,
    /// `None` if the process was started with SIGHUP ignored.
    hang_up: Option<Signal>,
}

impl Streams {
    fn listen() -> std::io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hang_up: if is_hang_up_ignored() { None } else { Some(signal(SignalKind::hangup())?) },
        })
    }

    /// SIGHUP counts only as the first signal, since a terminal that closes can send it twice.
    async fn first(&mut self) {
        let Some(mut hang_up) = self.hang_up.take() else { return self.next().await };
        tokio::select! {
            () = self.next() => {}
            Some(()) = hang_up.recv() => {}
        }
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
    }

    async fn ignore_for(&mut self, length: Duration) {
        let discard = async {
            loop {
                self.next().await;
            }
        };
        _ = tokio::time::timeout(length, discard).await;
    }
}

/// Whether SIGHUP is ignored, as `nohup` arranges. Where `/proc` cannot tell, it is taken to be.
fn is_hang_up_ignored() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let Some(mask) = status.lines().find_map(|line| line.strip_prefix("SigIgn:")) else { return true };
    let Ok(ignored) = u64::from_str_radix(mask.trim(), 16) else { return true };

    // SIGHUP is signal 1, which has the lowest bit.
    ignored & 1 == 1
}
