//! What stdout leads to: how wide it is, whether it takes colour, and whether stderr goes there too.

use std::{
    fs::File,
    io,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::fs::MetadataExt,
    },
};

use anstream::{AutoStream, ColorChoice};

use crate::report::Tone;

const USUAL_WIDTH: usize = 80;

/// `None` unless stdout is a terminal.
pub(super) fn width() -> Option<usize> {
    let size = terminal_size::terminal_size_of(io::stdout());
    io::IsTerminal::is_terminal(&io::stdout()).then(|| size.map_or(USUAL_WIDTH, |(width, _)| width.0.into()))
}

/// It honours `NO_COLOR` and `CLICOLOR_FORCE`. `line` must have no control characters of its own.
pub(super) fn coloured(line: &str, tone: Tone) -> String {
    if AutoStream::choice(&io::stdout()) == ColorChoice::Never {
        return line.to_owned();
    }

    let colour = match tone {
        Tone::Good => 32,
        Tone::Doubtful => 33,
        Tone::Bad => 31,
    };
    format!("\x1b[1;{colour}m{line}\x1b[0m")
}

/// Whether one reader gets both streams, as on a terminal or after `2>&1`.
pub(super) fn shows_stderr_too() -> bool {
    let identity = |stream: BorrowedFd<'_>| {
        let metadata = File::from(stream.try_clone_to_owned().ok()?).metadata().ok()?;
        Some((metadata.dev(), metadata.ino()))
    };

    let stdout = identity(io::stdout().as_fd());
    stdout.is_some() && stdout == identity(io::stderr().as_fd())
}
