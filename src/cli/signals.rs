//! Ctrl-C and its like: the first signal asks for an orderly end, and the second ends the process.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::{Exit, console::Console, progress};
use crate::{
    context::{Context, Threads},
    error::{Error, Result},
    run::Runtimes,
};

/// After the first signal, a command with nothing to clean up is waited for this long, and then the process ends.
const BLOCKED_GRACE: Duration = Duration::from_secs(5);
/// How often `attend` looks for an interrupt and for the end of the work.
const POLL: Duration = Duration::from_millis(10);
/// Signals this close together count as one: `timeout` sends its signal to the process and then to its group.
const ECHO: Duration = Duration::from_millis(100);

pub(super) struct Signals {
    console: Console,
    /// The first signal cancels it.
    pub interrupted: CancellationToken,
    exit_plan: Arc<ExitPlan>,
}

/// What the listener must know to end the process itself.
#[derive(Default)]
struct ExitPlan {
    /// What to say if the process is ended before it has cleaned up.
    last_words: Mutex<Option<String>>,
    /// The command has nothing to clean up, and may be blocked where it sees no signal, as in opening a named pipe.
    may_be_abandoned: AtomicBool,
}

impl Signals {
    /// The command counts as starting up from here on.
    pub fn install(console: &Console) -> Result<Self> {
        let threads = Threads::start("signals")?;
        let streams = {
            let _inside = threads.handle.enter();
            Streams::listen().map_err(|error| Error::input("cannot listen for signals").because(error))?
        };

        let exit_plan = Arc::new(ExitPlan::default());
        threads.handle.spawn(respond(streams, exit_plan.clone(), console.clone()));
        // tokio never removes its handlers, so without the listener no signal could end the wait for the last output.
        std::mem::forget(threads);

        let signals = Self { console: console.clone(), interrupted: console.interrupted.clone(), exit_plan };
        signals.begin_start_up();
        Ok(signals)
    }

    /// Notes that there is nothing to clean up until the next call that attends to something.
    pub fn begin_start_up(&self) {
        self.set_may_be_abandoned(true);
    }

    fn set_may_be_abandoned(&self, may_be_abandoned: bool) {
        self.exit_plan.may_be_abandoned.store(may_be_abandoned, Ordering::Relaxed);
    }

    pub fn set_last_words(&self, words: Option<String>) {
        *self.exit_plan.last_words.lock() = words;
    }

    /// Fails once a signal has come.
    pub fn check(&self) -> Result<()> {
        if self.interrupted.is_cancelled() { Err(Error::interrupted()) } else { Ok(()) }
    }

    /// Runs `work` on this thread, while another shows its progress and passes an interrupt on.
    ///
    /// After a signal, the process ends if `work` blocks this thread for long. It may await for as long as it needs.
    pub fn attend_to<T>(&self, runtimes: &Runtimes, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = pin!(work);
        let watched_work = poll_fn(|task| {
            self.set_may_be_abandoned(true);
            let progress = work.as_mut().poll(task);
            self.set_may_be_abandoned(false);
            progress
        });

        let done = CancellationToken::new();
        std::thread::scope(|scope| {
            scope.spawn(|| self.pass_interrupt_on(&runtimes.context, || done.is_cancelled()));
            let _done_even_after_a_panic = done.clone().drop_guard();

            let outcome = runtimes.block_on(watched_work);
            match runtimes.context.halt.first_panic() {
                Some(panic) => Err(panic),
                None => outcome,
            }
        })
    }

    /// Shows a run's progress and passes an interrupt on, until `is_finished`. Only a second signal cuts that short.
    pub fn attend(&self, context: &Context, is_finished: impl Fn() -> bool) {
        self.set_may_be_abandoned(false);
        self.pass_interrupt_on(context, is_finished);
    }

    fn pass_interrupt_on(&self, context: &Context, is_finished: impl Fn() -> bool) {
        progress::show_during(&self.console, &context.board, || {
            while !is_finished() {
                if let Err(interrupt) = self.check() {
                    context.halt.raise(interrupt);
                }
                std::thread::sleep(POLL);
            }
        });
    }
}

impl Drop for Signals {
    /// The command's last output is still to be written, and must not be cut off.
    fn drop(&mut self) {
        self.set_may_be_abandoned(false);
    }
}

impl ExitPlan {
    /// Completes once the command has been open to abandonment for the whole of the grace.
    async fn until_blocked(&self) {
        let mut blocked_for = Duration::ZERO;
        while blocked_for < BLOCKED_GRACE {
            tokio::time::sleep(POLL).await;
            let is_blocked = self.may_be_abandoned.load(Ordering::Relaxed);
            blocked_for = if is_blocked { blocked_for + POLL } else { Duration::ZERO };
        }
    }
}

async fn respond(mut streams: Streams, exit_plan: Arc<ExitPlan>, console: Console) {
    streams.first().await;
    info!("got a signal to stop");
    console.interrupted.cancel();

    streams.ignore_for(ECHO).await;
    console.message("stopping; interrupt again to exit at once");

    tokio::select! {
        () = streams.next() => {}
        () = exit_plan.until_blocked() => {}
    }
    if let Some(words) = &*exit_plan.last_words.lock() {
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
