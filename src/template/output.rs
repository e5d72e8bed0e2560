//! Parses the YAML that a template made, and quotes that text in errors.

use serde_json::Value;

use crate::{
    error::Error,
    input::{excerpt, yaml},
};

/// An error shows this many lines of the output on each side of the faulty one.
const CONTEXT_LINES: usize = 2;

/// A fault in a template's output.
pub(super) struct OutputError {
    pub error: Error,
    /// The line of the output, not of the template, counted from 1.
    pub line: usize,
}

/// The one YAML document in `text`. `readable` turns a line of `text` into what an error shows.
pub(super) fn parse(text: &str, readable: impl Fn(&str) -> String) -> Result<Value, OutputError> {
    let at_line = |error: Error, line: usize| OutputError { error: with_lines(error, text, line, &readable), line };

    let mut documents = yaml::documents(text).map_err(|cause| {
        let line = cause.line;
        let error = Error::input(format!("the output is not valid YAML: {}", cause.message));
        at_line(error.with_source(cause), line)
    })?;

    match documents.as_mut_slice() {
        [] => Err(OutputError { error: Error::input("the output is empty"), line: 1 }),
        [only] => Ok(only.value.take()),
        [_, second, ..] => {
            let error = Error::input("the output has a second YAML document");
            Err(at_line(error.hint("a kind makes one object: give the other a kind of its own"), second.line))
        }
    }
}

/// Adds the rendered lines around `line` to the error, without the blank ones that actions leave.
pub(super) fn with_lines(mut error: Error, text: &str, line: usize, readable: impl Fn(&str) -> String) -> Error {
    let numbered = (1usize..).zip(text.lines());
    let candidates = numbered.filter(|(number, content)| *number == line || !content.trim().is_empty());

    let position = candidates.clone().take_while(|(number, _)| *number < line).count();
    let first = position.saturating_sub(CONTEXT_LINES);
    let last = position + CONTEXT_LINES;
    let mut shown = candidates.take(last + 1).skip(first).peekable();

    if shown.peek().is_some() {
        error = error.detail("rendered:");
    }
    for (number, content) in shown {
        let pointer = if number == line { '>' } else { ' ' };
        error = error.detail(format!("{pointer} {number:3} | {}", excerpt(&readable(content), 160)));
    }
    error
}
