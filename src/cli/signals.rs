//! Ctrl-C and its like: the first asks for an orderly end, and the second ends the process.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::{Exit, console::Console, progress::Progress};
use crate::{
    context::{Context, Threads},
    error::{Error, Result},
    run::Stage,
};

const REFRESH: Duration = Duration::from_millis(100);
const POLL: Duration = Duration::from_millis(10);
/// Signals this close together are one: `timeout` sends its own to the process and then to its group.
const ECHO: Duration = Duration::from_millis(100);

pub(super) struct Signals {
    console: Console,
    pub interrupted: CancellationToken,
    /// What to say if the process is ended before it has cleaned up.
    last_words: Arc<Mutex<Option<String>>>,
    _threads: Threads,
}

impl Signals {
    pub fn install(console: &Console) -> Result<Self> {
        let threads = Threads::start("signals", 1)?;
        let listen = |kind| {
            let _inside = threads.handle.enter();
            signal(kind).map_err(|error| Error::input(format!("cannot listen for signals: {error}")))
        };
        let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
        let mut hang_up = (!is_hang_up_ignored()).then(|| listen(SignalKind::hangup())).transpose()?;
        let (interrupted, last_words) = (CancellationToken::new(), Arc::<Mutex<Option<String>>>::default());
        let (first, words, output) = (interrupted.clone(), last_words.clone(), console.clone());
        threads.handle.spawn(async move {
            let mut next = async || tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} };
            // Only as the first: a closing terminal can send it twice.
            let hung_up = async { hang_up.as_mut()?.recv().await };
            tokio::select! { () = next() => {}, Some(()) = hung_up => {} }
            first.cancel();
            _ = tokio::time::timeout(ECHO, async {
                loop {
                    next().await
                }
            })
            .await;
            output.log("stopping; interrupt again to exit at once");
            next().await;
            words.lock().iter().for_each(|words| output.log(words));
            std::process::exit(Exit::Interrupted.code().into());
        });
        Ok(Self { console: console.clone(), interrupted, last_words, _threads: threads })
    }

    pub fn set_last_words(&self, words: Option<String>) {
        *self.last_words.lock() = words;
    }

    pub fn check(&self) -> Result<()> {
        if self.interrupted.is_cancelled() { Err(Error::interrupted()) } else { Ok(()) }
    }

    /// Runs `work` on this thread, and attends to it from another.
    pub fn attend_to<T>(&self, stage: &Stage, work: impl Future<Output = Result<T>>) -> Result<T> {
        let done = CancellationToken::new();
        std::thread::scope(|scope| {
            scope.spawn(|| self.attend(&stage.context, || done.is_cancelled()));
            let _done_even_after_a_panic = done.clone().drop_guard();
            let outcome = stage.block_on(work);
            stage.context.halt.first_panic().map_or(outcome, Err)
        })
    }

    /// Shows progress and passes an interrupt on, until `is_finished`.
    pub fn attend(&self, context: &Context, is_finished: impl Fn() -> bool) {
        let (mut progress, mut next_refresh) = (Progress::new(&self.console, context.board.clone()), Duration::ZERO);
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

/// As `nohup` arranges.
fn is_hang_up_ignored() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_none_or(|signals| signals & 1 == 1)
}
