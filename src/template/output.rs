//! From the text that a template made to the object in it.

use serde_json::Value;

use crate::{
    error::Error,
    input::{excerpt, yaml},
};

/// The one object in `text`, or an error and its line there. `readable` makes a line fit to show.
pub(super) fn parse(text: &str, readable: impl Fn(&str) -> String) -> Result<Value, (Error, usize)> {
    let near = |error: Error, line: usize| (with_lines(error, text, line, &readable), line);
    let mut documents = yaml::documents(text)
        .map_err(|error| near(Error::input(format!("the output is not valid YAML: {}", error.message)), error.line))?;
    match documents.as_mut_slice() {
        [] => Err((Error::input("the output is empty"), 1)),
        [only] => Ok(only.value.take()),
        [_, second, ..] => {
            let error = Error::input("the output has a second YAML document");
            Err(near(error.hint("a kind makes one object: give the other a kind of its own"), second.line))
        }
    }
}

/// Adds the rendered lines around `line`, without the blank ones that actions leave.
pub(super) fn with_lines(error: Error, text: &str, line: usize, readable: impl Fn(&str) -> String) -> Error {
    let filled =
        || (1usize..).zip(text.lines()).filter(|(number, content)| *number == line || !content.trim().is_empty());
    let before = filled().take_while(|(number, _)| *number < line).count();
    let shown: Vec<_> = filled().skip(before.saturating_sub(2)).take(before.min(2) + 3).collect();
    let error = if shown.is_empty() { error } else { error.detail("rendered:") };
    shown.into_iter().fold(error, |error, (number, content)| {
        error.detail(format!(
            "{} {number:3} | {}",
            if number == line { '>' } else { ' ' },
            excerpt(&readable(content), 160)
        ))
    })
}
