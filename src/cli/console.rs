//! Results to stdout, and progress and logs to stderr.

use std::{
    io::{self, IsTerminal, Write},
    sync::{Arc, OnceLock},
};

use indicatif::MultiProgress;

use super::Exit;
use crate::{
    context::Listener,
    error::{Error, ErrorKind},
};

#[derive(Clone)]
pub(super) struct Console {
    pub bars: MultiProgress,
    stdout_failure: Arc<OnceLock<io::Error>>,
}

/// Text from a scenario or a server must not steer the terminal.
pub(super) fn harmless(text: &str) -> String {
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

impl Console {
    pub fn new() -> Self {
        Self { bars: MultiProgress::new(), stdout_failure: Arc::default() }
    }

    pub fn has_bars(&self) -> bool {
        io::stderr().is_terminal() && !self.bars.is_hidden()
    }

    /// `text` brings its own line ends.
    pub fn result(&self, text: &str) {
        let text = if io::stdout().is_terminal() { harmless(text) } else { text.to_owned() };
        if let Err(error) = self.bars.suspend(|| io::stdout().write_all(text.as_bytes())) {
            self.stdout_failure.get_or_init(|| error);
        }
    }

    pub fn log(&self, line: &str) {
        // With stderr gone there is nowhere left to complain.
        _ = self.bars.suspend(|| writeln!(io::stderr(), "{}", harmless(line)));
    }

    pub fn warnings(&self) -> Listener {
        let console = self.clone();
        Arc::new(move |warning| console.log(&format!("warning: {warning}")))
    }

    /// Whether anyone still reads the results.
    pub fn is_open(&self) -> bool {
        self.stdout_failure.get().is_none()
    }

    pub fn fail(&self, error: &Error) -> Exit {
        if error.kind() != ErrorKind::Interrupted {
            self.log(&format!("error: {error}"));
        }
        Exit::of(error)
    }

    /// A reader that has seen enough, such as `head`, is no failure. A full disk is.
    pub fn finish(&self) -> Exit {
        let flushed = io::stdout().flush();
        match self.stdout_failure.get().or(flushed.as_ref().err()) {
            Some(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                self.fail(&Error::input(format!("cannot write to stdout: {error}")))
            }
            _ => Exit::Passed,
        }
    }
}
