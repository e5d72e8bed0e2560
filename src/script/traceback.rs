//! Tracebacks: the user's own frames, picked from the text that Lua writes for each of its threads.
//!
//! Each body of `phase`, `parallel` and `every` runs on a Lua thread of its own. An error gathers the frames of one
//! thread after another on its way out, and [`finish`] decides what the user sees of them.

use super::scenario::is_shipped_module;
use crate::error::{Error, ErrorKind};

/// A longer traceback keeps half of this many lines at each end.
const MAX_LINES: usize = 20;
/// The line that stands for frames that were left out.
const GAP: &str = "...";
/// The chunk name of the Lua code in which mlua wraps each function that waits.
const ASYNC_WRAPPER: &str = "__mlua_async_poll:";

/// A line of the form `file:line: text`, as Lua writes messages and frames.
pub(super) struct Located<'a> {
    /// `file:line`.
    pub place: &'a str,
    pub file: &'a str,
    pub text: &'a str,
}

impl<'a> Located<'a> {
    /// Returns `None` if the line starts with no place, or with a place in the prelude.
    pub fn parse(line: &'a str) -> Option<Self> {
        let (place, text) = line.split_once(": ")?;
        let (file, line_number) = place.rsplit_once(':')?;

        let is_place = file != "prelude" && line_number.parse::<u32>().is_ok();
        is_place.then_some(Self { place, file, text })
    }
}

/// Adds the frames of `lua_traceback` below those that the error already has.
pub(super) fn extend(error: Error, lua_traceback: &str) -> Error {
    let mut lines = error.traceback().to_vec();
    lines.extend(frames(lua_traceback));
    error.with_traceback(lines)
}

/// Picks the frames of scenarios and modules, innermost first.
fn frames(lua_traceback: &str) -> Vec<String> {
    let mut frames = Vec::new();
    for line in lua_traceback.lines().map(str::trim) {
        if line.starts_with(ASYNC_WRAPPER) {
            // A params function runs on the thread of its `scale` call, whose own error adds the frames from here on.
            if !frames.is_empty() {
                break;
            }
        } else if line.starts_with("...\t(skipping") {
            frames.push(GAP.to_owned());
        } else if let Some(frame) = Located::parse(line) {
            frames.push(describe(&frame));
        }
    }
    frames
}

/// Lua names a function after the kind of variable that held it. To the reader, each is a function.
fn describe(frame: &Located) -> String {
    let variables = ["in local ", "in upvalue ", "in field ", "in global "];
    match variables.iter().find_map(|variable| frame.text.strip_prefix(variable)) {
        Some(name) => format!("{}: in function {name}", frame.place),
        None => format!("{}: {}", frame.place, frame.text),
    }
}

/// Reduces the traceback of the error that ends a script to what helps its user.
pub(super) fn finish(error: Error) -> Error {
    if error.kind() == ErrorKind::Interrupted {
        return error.without_traceback();
    }

    let error = with_a_line(error);
    let mut lines = error.traceback().to_vec();
    lines.retain(|line| !is_in_shipped_module(line));

    // A message that names a line of a shipped helper needs even this one frame to lead to the user's code.
    let is_at_top_level = matches!(&lines[..], [only] if only.ends_with(": in main chunk"));
    if is_at_top_level && !is_in_shipped_module(&error.to_string()) {
        return error.without_traceback();
    }

    if lines.len() > MAX_LINES {
        let middle = MAX_LINES / 2..lines.len() - MAX_LINES / 2;
        lines.splice(middle, [GAP.to_owned()]);
    }
    lines.dedup_by(|line, previous| line == GAP && previous == GAP);
    error.with_traceback(lines)
}

/// A tail call to a shipped helper may leave no frame of the user's. The helper's line is then the best place.
fn with_a_line(error: Error) -> Error {
    let innermost = error.traceback().first().cloned().unwrap_or_default();
    match Located::parse(&innermost) {
        Some(frame) if !error.has_line() => error.at_line(frame.place),
        _ => error,
    }
}

fn is_in_shipped_module(line: &str) -> bool {
    Located::parse(line).is_some_and(|located| is_shipped_module(located.file))
}
