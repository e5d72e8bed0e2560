//! Reads Lua values as typed ones. Each reader takes `what`, the words by which its error names the value.

use std::{collections::BTreeMap, time::Duration};

use mlua::{Function, Table, Value};

use crate::{
    error::{Error, Result},
    input::{duration, excerpt, suggest},
};

const MAX_SHOWN_STRING_LENGTH: usize = 60;
const MAX_SHOWN_PATH_LENGTH: usize = 200;
const MAX_STRING_BYTES: usize = 16 << 20;
/// No larger table fits into an object.
const MAX_TABLE_ENTRIES: usize = 500_000;

/// A value as an error's message shows it.
pub(super) fn describe(value: &Value) -> String {
    match value {
        Value::Nil => "nil".into(),
        Value::Boolean(flag) => flag.to_string(),
        Value::Integer(number) => number.to_string(),
        Value::Number(number) => format!("{number:?}"),
        Value::String(text) => quoted(&text.to_string_lossy()),
        Value::UserData(_) => "a group".into(),
        other => format!("a {}", other.type_name()),
    }
}

pub(super) fn quoted(text: &str) -> String {
    format!("{:?}", excerpt(text, MAX_SHOWN_STRING_LENGTH))
}

/// The error for a value of the wrong type or range.
pub(super) fn wrong(what: &str, wanted: &str, found: &Value) -> Error {
    Error::input(format!("{what} must be {wanted}, not {}", describe(found)))
}

/// Reads `value` with `read`, unless it is nil.
pub(super) fn optional<T>(
    what: &str,
    value: &Value,
    read: impl FnOnce(&str, &Value) -> Result<T>,
) -> Result<Option<T>> {
    if value.is_nil() {
        return Ok(None);
    }
    read(what, value).map(Some)
}

pub(super) fn text(what: &str, value: &Value) -> Result<String> {
    if let Value::String(bytes) = value
        && let Ok(text) = bytes.to_str()
    {
        if text.len() > MAX_STRING_BYTES {
            return Err(Error::input(format!("{what} is longer than the limit of {} MiB", MAX_STRING_BYTES >> 20)));
        }
        return Ok(text.to_owned());
    }
    Err(wrong(what, "a string of UTF-8", value))
}

pub(super) fn flag(what: &str, value: &Value) -> Result<bool> {
    value.as_boolean().ok_or_else(|| wrong(what, "true or false", value))
}

pub(super) fn function(what: &str, value: &Value) -> Result<Function> {
    value.as_function().cloned().ok_or_else(|| wrong(what, "a function", value))
}

pub(super) fn table<'a>(what: &str, value: &'a Value) -> Result<&'a Table> {
    value.as_table().ok_or_else(|| wrong(what, "a table", value))
}

pub(super) fn number(what: &str, value: &Value) -> Result<f64> {
    match value {
        Value::Integer(number) => Ok(*number as f64),
        Value::Number(number) if !number.is_nan() => Ok(*number),
        _ => Err(wrong(what, "a number", value)),
    }
}

/// Reads a whole number from 0 to `most`. `6 / 2` is one, though Lua calls it a float.
pub(super) fn count(what: &str, value: &Value, most: usize) -> Result<usize> {
    let allowed = 0.0..=most as f64;
    match number(what, value) {
        Ok(number) if number.fract() == 0.0 && allowed.contains(&number) => Ok(number as usize),
        _ => Err(wrong(what, &format!("a whole number from 0 to {most}"), value)),
    }
}

pub(super) fn duration(what: &str, value: &Value) -> Result<Duration> {
    let parsed = match value {
        Value::String(_) => duration::parse(&text(what, value)?),
        Value::Integer(_) | Value::Number(_) => duration::from_seconds(number(what, value)?),
        _ => return Err(wrong(what, r#"seconds or a string such as "250ms""#, value)),
    };
    parsed.map_err(|error| error.at(what))
}

/// Reads a name, and returns what it means in `choices`, which maps names to their meanings.
pub(super) fn choice<T: Copy>(what: &str, value: &Value, choices: &[(&str, T)]) -> Result<T> {
    let name = text(what, value)?;
    match choices.iter().find(|(known, _)| *known == name) {
        Some((_, meaning)) => Ok(*meaning),
        None => Err(suggest::unknown(what, &name, choices.iter().map(|(known, _)| known))),
    }
}

/// What a table holds.
pub(super) enum Contents {
    List(Vec<Value>),
    Map(BTreeMap<String, Value>),
}

/// Reads a table that is either a list without gaps or a map from strings. An empty table counts as a map.
pub(super) fn contents(what: &str, table: &Table) -> Result<Contents> {
    let what = excerpt(what, MAX_SHOWN_PATH_LENGTH);
    let what_key = format!("a key of {what}");

    let mut numbered = BTreeMap::new();
    let mut named = BTreeMap::new();
    for pair in table.pairs::<Value, Value>() {
        if numbered.len() + named.len() == MAX_TABLE_ENTRIES {
            return Err(Error::input(format!("{what} has more entries than the limit of {MAX_TABLE_ENTRIES}")));
        }

        let (key, value) = pair?;
        if let Value::Integer(index) = key {
            numbered.insert(index, value);
        } else {
            let name = text(&what_key, &key)?;
            named.insert(name, value);
        }
    }

    if numbered.is_empty() {
        return Ok(Contents::Map(named));
    }
    if let Some(name) = named.keys().next() {
        return Err(Error::input(format!("{what} mixes list items with named ones such as {name:?}")));
    }

    let counts_from_one = numbered.keys().copied().eq(1..=numbered.len() as i64);
    if !counts_from_one {
        return Err(Error::input(format!("{what} is a list with a gap, or a nil in it")));
    }
    Ok(Contents::List(numbered.into_values().collect()))
}

/// Reads a list of two items.
pub(super) fn pair(what: &str, table: &Table) -> Result<[Value; 2]> {
    if let Contents::List(items) = contents(what, table)?
        && let Ok(pair) = items.try_into()
    {
        return Ok(pair);
    }
    Err(Error::input(format!("{what} must be one value or a list of two")))
}

/// A table of named options.
#[derive(Default)]
pub(super) struct Fields(BTreeMap<String, Value>);

impl Fields {
    /// Reads a table whose keys are all among `known`.
    pub fn of(what: &str, value: &Value, known: &[&str]) -> Result<Self> {
        let Contents::Map(fields) = contents(what, table(what, value)?)? else {
            return Err(Error::input(format!("{what} must have named fields: {}", known.join(", "))));
        };

        match fields.keys().find(|name| !known.contains(&name.as_str())) {
            Some(name) => Err(suggest::unknown(&format!("field of {what}"), name, known)),
            None => Ok(Self(fields)),
        }
    }

    pub fn optional<T>(&self, name: &str, read: impl FnOnce(&str, &Value) -> Result<T>) -> Result<Option<T>> {
        optional(name, self.get(name), read)
    }

    /// A missing field is given to `read` as nil, so that its error says what the field must be.
    pub fn required<T>(&self, name: &str, read: impl FnOnce(&str, &Value) -> Result<T>) -> Result<T> {
        read(name, self.get(name))
    }

    /// A missing field is nil.
    pub fn get(&self, name: &str) -> &Value {
        self.0.get(name).unwrap_or(&Value::Nil)
    }
}
