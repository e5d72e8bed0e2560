//! Results go to stdout. Progress, messages and the log go to stderr.

use std::{
    io::{self, IsTerminal, Write},
    sync::{Arc, OnceLock},
    time::Duration,
};

use indicatif::MultiProgress;

use super::{Exit, stderr::StderrQueue};
use crate::{
    context::Listener,
    error::{Error, ErrorKind, Result},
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
}

/// Escapes control characters other than line ends and tabs: text from a scenario or a server must not steer
/// the terminal.
pub(super) fn escape_controls(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' | '\t' => shown.push(character),
            _ if character.is_control() => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    shown
}

/// Ends the message's lines, and indents all but the first, so that a user's text in it cannot pass for a
/// line of the log.
fn indent_continuations(message: &str) -> String {
    let mut shown = String::new();
    for line in message.split('\n') {
        if !shown.is_empty() && !line.starts_with("  ") {
            shown.push_str("  ");
        }
        shown.push_str(line);
        shown.push('\n');
    }
    shown
}

impl Console {
    pub fn new() -> Self {
        Self { bars: MultiProgress::new(), queue: None, stdout_failure: Arc::default() }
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
        let is_terminal = io::stdout().is_terminal();
        let text = if is_terminal { &escape_controls(text) } else { text };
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
        let line = escape_controls(line);
        match &self.queue {
            Some(queue) => queue.push_message(indent_continuations(&line)),
            // With stderr gone there is nowhere left to complain.
            None => _ = self.bars.suspend(|| writeln!(io::stderr(), "{line}")),
        }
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

    /// Waits until all that is queued for stderr is written.
    pub fn flush(&self) {
        self.flush_within(Duration::MAX);
    }

    /// Waits for the same, but for no more than a second.
    pub fn flush_briefly(&self) {
        self.flush_within(BRIEF_FLUSH);
    }

    fn flush_within(&self, timeout: Duration) {
        if let Some(queue) = &self.queue {
            queue.flush(timeout);
        }
    }

    /// Writes out both streams. A reader that has seen enough, such as `head`, is no failure, but a full disk is.
    pub fn finish(&self) -> Exit {
        let flush_failure = io::stdout().flush().err();
        let failure = self.stdout_failure.get().or(flush_failure.as_ref());
        let exit = match failure {
            Some(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                self.fail(&Error::input(format!("cannot write to stdout: {error}")))
            }
            _ => Exit::Passed,
        };

        self.flush();
        exit
    }
}
