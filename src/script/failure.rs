//! Errors on their way into Lua and out again, with their file and line.

use std::collections::VecDeque;

use mlua::Lua;

use crate::error::{Error, ErrorKind};

pub(super) const MEMORY_LIMIT: usize = 512 << 20;
const REMEMBERED: usize = 64;

/// An error inside Lua that already names its place.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct Placed(Error);

/// The innermost line of the user's own code.
#[derive(Clone)]
pub(super) struct Place(Option<String>);

impl Place {
    pub fn here(lua: &Lua) -> Self {
        let frames = (0..).map_while(|level| {
            lua.inspect_stack(level, |frame| {
                let file = frame.source().source?.strip_prefix('@')?.to_owned();
                Some(format!("{file}:{}", frame.current_line()?))
            })
        });
        Self(frames.take(200).flatten().next())
    }

    /// After a tail call there may be no such line. The enclosing call then gives its own.
    pub fn mark(&self, error: Error) -> mlua::Error {
        mlua::Error::external(Placed(match &self.0 {
            Some(place) if !error.has_line() && error.kind() != ErrorKind::Interrupted => error.at_line(place),
            _ => error,
        }))
    }
}

impl From<mlua::Error> for Error {
    fn from(error: mlua::Error) -> Self {
        if let Some(Placed(own)) = error.chain().find_map(|cause| cause.downcast_ref()) {
            return own.clone();
        }
        match error {
            mlua::Error::CallbackError { cause, .. } | mlua::Error::WithContext { cause, .. } => {
                Self::from(mlua::Error::clone(&cause))
            }
            mlua::Error::SyntaxError { message, .. } | mlua::Error::RuntimeError(message) => from_message(&message),
            mlua::Error::MemoryError(_) => out_of_memory(),
            other => Self::input(other.to_string()),
        }
    }
}

pub(super) fn out_of_memory() -> Error {
    Error::input(format!("the script needs more memory than the limit of {} MiB", MEMORY_LIMIT >> 20))
}

/// `file:line` if the text starts so.
fn leading_place(text: &str) -> Option<&str> {
    let (place, _) = text.split_once(": ")?;
    place.rsplit_once(':').filter(|(file, line)| *file != "prelude" && line.parse::<u32>().is_ok()).map(|_| place)
}

fn from_message(text: &str) -> Error {
    let (message, traceback) = text.split_once("\nstack traceback:").unwrap_or((text, ""));
    let message = crate::input::excerpt(message, 2000);
    if let Some(place) = leading_place(&message) {
        return Error::input(&message[place.len() + 2..]).at_line(place);
    }
    let message =
        message.strip_prefix("prelude:").and_then(|rest| rest.split_once(": ")).map_or(&*message, |(_, rest)| rest);
    match traceback.lines().find_map(|frame| leading_place(frame.trim())) {
        Some(place) => Error::input(message).at_line(place),
        None => Error::input(message),
    }
}

/// Errors that the script caught as text. If it raises one again, the cluster is still to blame.
#[derive(Default)]
pub(super) struct Caught(VecDeque<Error>);

impl Caught {
    pub fn remember(&mut self, error: Error) {
        self.0.truncate(REMEMBERED);
        self.0.push_front(error);
    }

    pub fn restore_kind(&self, error: Error) -> Error {
        let text = error.to_string();
        let first_line = |caught: &Error| caught.to_string().lines().next().unwrap_or_default().to_owned();
        match self.0.iter().find(|caught| text.contains(&first_line(caught))) {
            Some(caught) => error.with_kind(caught.kind()),
            None => error,
        }
    }
}
