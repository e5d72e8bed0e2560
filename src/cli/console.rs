//! Results go to stdout. Progress, messages and the log go to stderr.
//!
//! Text from a scenario or a server must not steer the terminal, so its control characters are escaped here.

use std::{
    io::{self, IsTerminal, Write},
    sync::{Arc, OnceLock},
    time::Duration,
};

use indicatif::MultiProgress;
use tokio_util::sync::CancellationToken;

use super::{
    Exit,
    outlet::{Outlet, READER_PATIENCE},
    stderr::StderrQueue,
    terminal,
};
use crate::{
    context::Listener,
    error::{Error, ErrorKind, Result},
    input::controls::{escape_line, escape_message, escape_text},
    report::Tone,
};

/// How long [`Console::flush_briefly`] waits for the reader of stderr.
const BRIEF_FLUSH: Duration = Duration::from_secs(1);

/// Clones share the bars and the queue.
#[derive(Clone)]
pub(super) struct Console {
    pub bars: MultiProgress,
    /// With the log on, messages go through its queue. They keep their order with it, and never wait behind it.
    queue: Option<Arc<StderrQueue>>,
    stdout_failure: Arc<OnceLock<io::Error>>,
    /// The first signal cancels it. From then on, no call waits for a reader that has stalled.
    pub interrupted: CancellationToken,
    stdout: Outlet,
    pub stderr: Outlet,
}

impl Console {
    pub fn new() -> Self {
        let interrupted = CancellationToken::new();
        Self {
            bars: MultiProgress::new(),
            queue: None,
            stdout_failure: Arc::default(),
            stdout: Outlet::new(interrupted.clone()),
            stderr: Outlet::new(interrupted.clone()),
            interrupted,
        }
    }

    /// Sends stderr through a queue from here on. Call it before the console is cloned.
    pub fn queue_stderr(&mut self) -> Result<Arc<StderrQueue>> {
        let queue = StderrQueue::start(self.bars.clone())?;
        self.queue = Some(queue.clone());
        Ok(queue)
    }

    pub fn has_bars(&self) -> bool {
        io::stderr().is_terminal() && !self.bars.is_hidden()
    }

    /// Writes to stdout. `text` brings its own line ends.
    pub fn result(&self, text: &str) {
        let console = self.clone();
        let text = escape_text(text);
        self.stdout.write(move || console.write_stdout(&text));
    }

    /// Writes a result, and after it the line with its verdict.
    pub fn conclude(&self, text: &str, verdict: &str, tone: Tone) {
        let console = self.clone();
        let text = format!("{}{}\n", escape_text(text), terminal::coloured(&escape_line(verdict), tone));
        self.stdout.write(move || console.write_stdout(&text));
    }

    /// Writes a line that a script prints. It waits for the reader even after a signal, which leaves the script behind.
    pub fn print(&self, line: &str) {
        self.write_stdout(&(escape_text(line) + "\n"));
    }

    /// Writes what another program reads back. It is escaped only for a terminal.
    ///
    /// It waits for the reader even after a signal, so it is for commands that any signal ends at once.
    pub fn exact(&self, text: &str) {
        let text = if io::stdout().is_terminal() { &escape_text(text) } else { text };
        self.write_stdout(text);
    }

    fn write_stdout(&self, text: &str) {
        let is_terminal = io::stdout().is_terminal();
        let write = || io::stdout().write_all(text.as_bytes());

        // The bars' lock is taken only where they share the screen, since its holder may be waiting for a slow stderr.
        let shares_screen_with_bars = is_terminal && io::stderr().is_terminal();
        let written = if shares_screen_with_bars { self.bars.suspend(write) } else { write() };

        if let Err(error) = written {
            self.stdout_failure.get_or_init(|| error);
        }
    }

    /// Writes a line to stderr.
    pub fn message(&self, line: &str) {
        let line = escape_message(line) + "\n";
        if let Some(queue) = &self.queue {
            return queue.push_message(line);
        }

        // With stderr gone there is nowhere left to complain.
        let bars = self.bars.clone();
        self.stderr.write(move || _ = bars.suspend(|| io::stderr().write_all(line.as_bytes())));
    }

    /// Writes a line to stderr just before the process exits. What is left of the log is dropped in its favour.
    pub fn last_message(&self, line: &str) {
        if let Some(queue) = &self.queue {
            queue.drop_waiting_lines();
        }
        self.message(line);
    }

    pub fn warn(&self, warning: &str) {
        self.message(&format!("warning: {warning}"));
    }

    /// A listener that shows each warning.
    pub fn warnings(&self) -> Listener {
        let console = self.clone();
        Arc::new(move |warning| console.warn(warning))
    }

    /// Shows the error, unless it is an interrupt, and returns its exit code.
    pub fn fail(&self, error: &Error) -> Exit {
        if error.kind() != ErrorKind::Interrupted {
            self.message(&format!("error: {error}"));
        }
        Exit::of(error)
    }

    /// Whether anyone still reads the results.
    pub fn is_open(&self) -> bool {
        self.stdout_failure.get().is_none()
    }

    /// Waits until all that is queued for stderr is written, or its reader has stalled after a signal.
    fn flush(&self) {
        let Some(queue) = &self.queue else { return };
        while !self.stderr.is_given_up() {
            let was_interrupted = self.interrupted.is_cancelled();
            let written_before = queue.lines_written();

            let is_empty = queue.flush(READER_PATIENCE);
            if is_empty {
                return;
            }
            if was_interrupted && queue.lines_written() == written_before {
                self.stderr.give_up();
            }
        }
    }

    /// Waits for the same, but for no more than a second.
    pub fn flush_briefly(&self) {
        if let Some(queue) = &self.queue {
            queue.flush(BRIEF_FLUSH);
        }
    }

    /// Writes out both streams. A reader that has seen enough, such as `head`, is no failure, but a full disk is.
    pub fn finish(&self) -> Exit {
        let stdout_failure = self.stdout_failure.clone();
        self.stdout.write(move || {
            if let Err(error) = io::stdout().flush() {
                stdout_failure.get_or_init(|| error);
            }
        });

        let exit = match self.stdout_failure.get() {
            Some(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                self.fail(&Error::input(format!("cannot write to stdout: {error}")))
            }
            _ => Exit::Passed,
        };

        self.flush();
        let has_lost_output = self.stdout.is_given_up() || self.stderr.is_given_up();
        if has_lost_output { Exit::Interrupted } else { exit }
    }
}
