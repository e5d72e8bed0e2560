//! Where a Go template stands in its file, so that an error can name the file's line.

use crate::{error::Error, input::excerpt};

pub(super) struct Origin {
    pub file: String,
    /// The line of the file on which the template starts.
    pub first_line: usize,
    /// The template's text.
    pub source: String,
}

impl Origin {
    /// The `file:line` of a line of the template, which is counted from 1.
    pub fn place(&self, line: usize) -> String {
        format!("{}:{}", self.file, self.first_line + line.saturating_sub(1))
    }

    /// Adds the place and the text of a line of the template to `error`.
    pub fn explain(&self, error: Error, line: usize) -> Error {
        let text = self.source.lines().nth(line.saturating_sub(1)).unwrap_or_default();
        error.at(self.place(line)).detail(format!("in: {}", excerpt(text.trim(), 160)))
    }
}
