//! Errors on their way into Lua and out again, with their file and line.

use std::collections::VecDeque;

use mlua::Lua;

use super::{
    scenario::is_shipped_module,
    traceback::{self, Located},
};
use crate::{
    error::{Error, ErrorKind},
    input::excerpt,
};

/// The most memory that Lua may allocate, in bytes.
pub(super) const MEMORY_LIMIT: usize = 512 << 20;
const MAX_REMEMBERED_ERRORS: usize = 64;
const MAX_SEARCHED_FRAMES: usize = 200;
const MAX_MESSAGE_LENGTH: usize = 2000;

/// One of our errors while it travels through Lua.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct Placed(Error);

/// The innermost running line of the user's own code, as `file:line`.
#[derive(Clone)]
pub(super) struct Place(Option<String>);

impl Place {
    pub fn here(lua: &Lua) -> Self {
        let places = (0..MAX_SEARCHED_FRAMES).map_while(|level| lua.inspect_stack(level, place_of));
        Self(places.flatten().next())
    }

    pub fn line(&self) -> Option<&str> {
        self.0.as_deref()
    }

    /// Puts this place before an error that has none, and wraps the error for Lua.
    ///
    /// There is no place on a Lua thread without the user's code, as in `parallel(sleep)` or in a phase of a shipped
    /// helper. The enclosing call then gives its own.
    pub fn mark(&self, error: Error) -> mlua::Error {
        let needs_place = !error.has_line() && error.kind() != ErrorKind::Interrupted;
        let placed = match &self.0 {
            Some(place) if needs_place => error.at_line(place),
            _ => error,
        };
        mlua::Error::external(Placed(placed))
    }
}

fn place_of(frame: &mlua::debug::Debug) -> Option<String> {
    let chunk_name = frame.source().source?;

    // Only chunks that come from files have a name that starts with `@`.
    let file = chunk_name.strip_prefix('@')?;
    if is_shipped_module(file) {
        return None;
    }

    let line = frame.current_line()?;
    Some(format!("{file}:{line}"))
}

impl From<mlua::Error> for Error {
    fn from(error: mlua::Error) -> Self {
        Self::from(&error)
    }
}

impl From<&mlua::Error> for Error {
    fn from(error: &mlua::Error) -> Self {
        match error {
            mlua::Error::CallbackError { cause, traceback } => traceback::extend(Self::from(&**cause), traceback),
            mlua::Error::WithContext { cause, .. } => Self::from(&**cause),
            mlua::Error::SyntaxError { message, .. } | mlua::Error::RuntimeError(message) => from_lua_text(message),
            mlua::Error::MemoryError(_) => out_of_memory(),
            other => match other.chain().find_map(|cause| cause.downcast_ref()) {
                Some(Placed(own)) => own.clone(),
                // An mlua error cannot be sent between threads, so it cannot be kept as the source.
                None => Self::input(other.to_string()),
            },
        }
    }
}

pub(super) fn out_of_memory() -> Error {
    Error::input(format!("the script needs more memory than the limit of {} MiB", MEMORY_LIMIT >> 20))
}

/// Reads the text of an error that Lua raised: a message, to which mlua may have added a traceback.
fn from_lua_text(text: &str) -> Error {
    let (message, lua_traceback) = text.split_once("\nstack traceback:").unwrap_or((text, ""));
    let message = excerpt(message, MAX_MESSAGE_LENGTH);

    let error = with_place(&message, lua_traceback);
    traceback::extend(error, lua_traceback)
}

/// Takes the place from the message, or else from the innermost frame that has one.
fn with_place(message: &str, lua_traceback: &str) -> Error {
    if let Some(located) = Located::parse(message) {
        return Error::input(located.text).at_line(located.place);
    }

    let error = Error::input(without_prelude_place(message));
    let innermost = lua_traceback.lines().find_map(|frame| Located::parse(frame.trim()));
    match innermost {
        Some(frame) => error.at_line(frame.place),
        None => error,
    }
}

fn without_prelude_place(message: &str) -> &str {
    match message.split_once(": ") {
        Some((place, rest)) if place.starts_with("prelude:") => rest,
        _ => message,
    }
}

/// The latest cluster errors that the script caught, newest first.
///
/// A script gets such an error as a string. If it raises that string again, the cluster is still to blame.
#[derive(Default)]
pub(super) struct Caught(VecDeque<Error>);

impl Caught {
    pub fn remember(&mut self, error: Error) {
        self.0.truncate(MAX_REMEMBERED_ERRORS);
        self.0.push_front(error);
    }

    /// Gives `error` the kind of the caught error that it quotes, if there is one.
    pub fn restore_kind(&self, error: Error) -> Error {
        let text = error.to_string();
        let is_quoted = |caught: &&Error| {
            let caught_text = caught.to_string();
            let first_line = caught_text.lines().next().unwrap_or_default();
            text.contains(first_line)
        };

        match self.0.iter().find(is_quoted) {
            Some(caught) => error.with_kind(caught.kind()),
            None => error,
        }
    }
}
