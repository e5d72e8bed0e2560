//! Carries printed values past the YAML parser.
//!
//! For a printed string, list or map, the output holds a marker, which is filled in after parsing. So "yes" and "0644"
//! stay strings, no value can break the document, and `{{ name }}-svc` works in plain, quoted and block scalars alike.

use minijinja::{Output, State, value::ValueKind};
use serde_json::{Map, Value};

use super::{TOO_LARGE, convert};
use crate::error::{Error, Result};

// A marker is the index of a printed value between these two private-use characters.
const MARKER_START: char = '\u{E000}';
const MARKER_END: char = '\u{E001}';

/// The values that one rendering has printed. They are kept in minijinja's state.
#[derive(Default)]
pub(super) struct Printed {
    values: Vec<Value>,
    /// The total size of the values, which is bounded like the output itself.
    bytes: usize,
}

impl Printed {
    pub fn values_in<'a>(state: &'a State) -> &'a [Value] {
        match state.get_extension::<Self>() {
            Some(printed) => &printed.values,
            None => &[],
        }
    }
}

/// Writes the value of a `{{ ... }}`, or a marker for it.
pub(super) fn print(output: &mut Output, state: &mut State, value: &minijinja::Value) -> Result<(), minijinja::Error> {
    // A safe string is YAML already.
    if value.is_safe() {
        write!(output, "{value}")?;
        return Ok(());
    }

    let printed = state.get_or_insert_extension_with(Printed::default);
    let json = convert::to_json_counting(value, &mut printed.bytes)?;

    // YAML reads these back as what they were.
    if matches!(value.kind(), ValueKind::None | ValueKind::Undefined | ValueKind::Bool | ValueKind::Number) {
        write!(output, "{json}")?;
        return Ok(());
    }

    let index = printed.values.len();
    printed.values.push(json);
    write!(output, "{MARKER_START}{index}{MARKER_END}")?;
    Ok(())
}

/// A marker at the start of a text.
struct Marker<'a, 't> {
    /// The printed value that the marker stands for.
    value: &'a Value,
    /// The text after the marker.
    rest: &'t str,
}

/// Puts printed values where their markers are.
pub(super) struct Filler<'a> {
    printed: &'a [Value],
    /// Filling has a bound of its own, since a captured block or a YAML alias can repeat a marker.
    bytes_left: usize,
}

impl<'a> Filler<'a> {
    pub fn new(printed: &'a [Value], max_bytes: usize) -> Self {
        Self { printed, bytes_left: max_bytes }
    }

    /// Fills every key and string of a parsed document.
    pub fn fill_value(&mut self, skeleton: Value) -> Result<Value> {
        match skeleton {
            Value::String(text) => self.fill_scalar(&text),
            Value::Array(items) => items.into_iter().map(|item| self.fill_value(item)).collect(),
            Value::Object(map) => {
                let entries = map.into_iter().map(|(key, value)| Ok((self.fill_text(&key)?, self.fill_value(value)?)));
                entries.collect::<Result<Map<_, _>>>().map(Value::Object)
            }
            other => Ok(other),
        }
    }

    /// A scalar that is one marker and nothing else becomes the printed value, of whatever type.
    fn fill_scalar(&mut self, text: &str) -> Result<Value> {
        if let Some(marker) = self.leading_marker(text) {
            self.charge(marker.value)?;
            if marker.rest.is_empty() {
                return Ok(marker.value.clone());
            }
        }
        self.fill_text(text).map(Value::String)
    }

    /// Replaces each marker with its value's text. A list or a map is written as JSON.
    pub fn fill_text(&mut self, mut text: &str) -> Result<String> {
        let mut filled = String::new();
        while let Some(start) = text.find(MARKER_START) {
            filled += &text[..start];
            text = &text[start..];

            // The template's own text may have the character too.
            let Some(marker) = self.leading_marker(text) else {
                filled.push(MARKER_START);
                text = &text[MARKER_START.len_utf8()..];
                continue;
            };

            self.charge(marker.value)?;
            match marker.value {
                Value::String(string) => filled += string,
                other => filled += &other.to_string(),
            }
            text = marker.rest;
        }
        Ok(filled + text)
    }

    fn leading_marker<'t>(&self, text: &'t str) -> Option<Marker<'a, 't>> {
        let after_start = text.strip_prefix(MARKER_START)?;
        let (digits, after_digits) = after_start.split_at(after_start.find(|c: char| !c.is_ascii_digit())?);
        let rest = after_digits.strip_prefix(MARKER_END)?;

        let index: usize = digits.parse().ok()?;
        Some(Marker { value: self.printed.get(index)?, rest })
    }

    fn charge(&mut self, value: &Value) -> Result<()> {
        let bytes_left = self.bytes_left.checked_sub(convert::size(value));
        self.bytes_left = bytes_left.ok_or_else(|| Error::input(TOO_LARGE))?;
        Ok(())
    }
}
