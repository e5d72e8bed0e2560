//! From Lua values to typed ones. By hand, since a serde bridge drops the `x` of `{1, 2, x = 3}`.

use std::{collections::BTreeMap, ffi::c_void, time::Duration};

use mlua::{Function, Lua, Table, Value as LuaValue};
use serde_json::Value;

use crate::{
    error::{Error, Result},
    input::{MAX_DEPTH, MAX_OBJECT_BYTES, duration, excerpt, json_number, suggest},
};

pub(super) fn describe(value: &LuaValue) -> String {
    match value {
        LuaValue::Nil => "nil".into(),
        LuaValue::Boolean(flag) => flag.to_string(),
        LuaValue::Integer(number) => number.to_string(),
        LuaValue::Number(number) => format!("{number:?}"),
        LuaValue::String(text) => format!("{:?}", excerpt(&text.to_string_lossy(), 60)),
        LuaValue::UserData(_) => "a group".into(),
        other => format!("a {}", other.type_name()),
    }
}

pub(super) fn wrong(what: &str, wanted: &str, found: &LuaValue) -> Error {
    Error::input(format!("{what} must be {wanted}, not {}", describe(found)))
}

pub(super) fn text(what: &str, value: &LuaValue) -> Result<String> {
    value
        .as_string()
        .and_then(|text| Some(text.to_str().ok()?.to_owned()))
        .ok_or_else(|| wrong(what, "a string of UTF-8", value))
}

pub(super) fn function(what: &str, value: &LuaValue) -> Result<Function> {
    value.as_function().cloned().ok_or_else(|| wrong(what, "a function", value))
}

pub(super) fn number(what: &str, value: &LuaValue) -> Result<f64> {
    match value {
        LuaValue::Integer(number) => Ok(*number as f64),
        LuaValue::Number(number) if !number.is_nan() => Ok(*number),
        _ => Err(wrong(what, "a number", value)),
    }
}

/// A whole number from 0 to `most`. `6 / 2` is one, though Lua calls it a float.
pub(super) fn count(what: &str, value: &LuaValue, most: usize) -> Result<usize> {
    let whole = number(what, value).ok().filter(|number| number.fract() == 0.0 && (0.0..=most as f64).contains(number));
    whole.map(|number| number as usize).ok_or_else(|| wrong(what, &format!("a whole number from 0 to {most}"), value))
}

pub(super) fn duration(what: &str, value: &LuaValue) -> Result<Duration> {
    match value {
        LuaValue::String(text) => duration::parse(&text.to_string_lossy()).map_err(|error| error.at(what)),
        LuaValue::Integer(_) | LuaValue::Number(_) => {
            duration::from_seconds(number(what, value)?).map_err(|error| error.at(what))
        }
        _ => Err(wrong(what, r#"seconds or a string such as "250ms""#, value)),
    }
}

pub(super) fn choice<T: Copy>(what: &str, value: &LuaValue, choices: &[(&str, T)]) -> Result<T> {
    let name = text(what, value)?;
    let found = choices.iter().find(|(known, _)| *known == name).map(|(_, meaning)| *meaning);
    found.ok_or_else(|| suggest::unknown(what, &name, choices.iter().map(|(known, _)| known)))
}

pub(super) enum Contents {
    List(Vec<LuaValue>),
    Map(BTreeMap<String, LuaValue>),
}

/// An empty table counts as a map.
pub(super) fn contents(what: &str, table: &Table) -> Result<Contents> {
    let (mut numbered, mut named) = (BTreeMap::new(), BTreeMap::new());
    for pair in table.pairs::<LuaValue, LuaValue>() {
        match pair? {
            (LuaValue::Integer(index), value) => drop(numbered.insert(index, value)),
            (key, value) => drop(named.insert(text(&format!("a key of {what}"), &key)?, value)),
        }
    }
    match (named.keys().next(), numbered.len()) {
        (_, 0) => Ok(Contents::Map(named)),
        (Some(name), _) => Err(Error::input(format!("{what} mixes list items with named ones such as {name:?}"))),
        (None, length) if numbered.keys().copied().eq(1..=length as i64) => {
            Ok(Contents::List(numbered.into_values().collect()))
        }
        _ => Err(Error::input(format!("{what} is a list with a gap, or a nil in it"))),
    }
}

/// `{ a, b }`.
pub(super) fn pair(what: &str, table: &Table) -> Result<[LuaValue; 2]> {
    match contents(what, table)? {
        Contents::List(items) => items.try_into().ok(),
        Contents::Map(_) => None,
    }
    .ok_or_else(|| Error::input(format!("{what} must be one value or a list of two")))
}

/// A table of named options.
pub(super) struct Fields(BTreeMap<String, LuaValue>);

impl Fields {
    pub fn of(what: &str, value: &LuaValue, known: &[&str]) -> Result<Self> {
        let table = value.as_table().ok_or_else(|| wrong(what, "a table", value))?;
        let Contents::Map(fields) = contents(what, table)? else {
            return Err(Error::input(format!("{what} must have named fields: {}", known.join(", "))));
        };
        match fields.keys().find(|name| !known.contains(&name.as_str())) {
            Some(name) => Err(suggest::unknown(&format!("field of {what}"), name, known)),
            None => Ok(Self(fields)),
        }
    }

    pub fn optional<T>(&self, name: &str, read: impl FnOnce(&str, &LuaValue) -> Result<T>) -> Result<Option<T>> {
        self.0.get(name).map(|value| read(name, value)).transpose()
    }

    pub fn required<T>(&self, name: &str, read: impl FnOnce(&str, &LuaValue) -> Result<T>) -> Result<T> {
        read(name, self.0.get(name).unwrap_or(&LuaValue::Nil))
    }
}

pub(super) fn to_json(what: &str, value: &LuaValue) -> Result<Value> {
    Converter { path: what.to_owned(), ancestors: Vec::new(), bytes: 0 }.convert(value)
}

struct Converter {
    path: String,
    ancestors: Vec<*const c_void>,
    bytes: usize,
}

impl Converter {
    fn convert(&mut self, value: &LuaValue) -> Result<Value> {
        self.bytes += 2 + value.as_string().map_or(0, |text| text.as_bytes().len());
        if self.bytes > MAX_OBJECT_BYTES {
            return Err(Error::input(format!(
                "the table is larger than the limit of 3 MiB at {}",
                excerpt(&self.path, 80)
            )));
        }
        match value {
            _ if value.is_null() => Ok(Value::Null),
            LuaValue::Boolean(flag) => Ok((*flag).into()),
            LuaValue::Integer(number) => Ok((*number).into()),
            LuaValue::Number(number) => json_number(*number).ok_or_else(|| wrong(&self.path, "a finite number", value)),
            LuaValue::String(_) => text(&self.path, value).map(Into::into),
            LuaValue::Table(table) => self.table(table),
            _ => Err(wrong(&self.path, "a string, number, boolean or table", value)),
        }
    }

    fn table(&mut self, table: &Table) -> Result<Value> {
        if self.ancestors.contains(&table.to_pointer()) {
            return Err(Error::input(format!("a table contains itself, at {}", self.path)));
        }
        if self.ancestors.len() == MAX_DEPTH {
            return Err(Error::input(format!(
                "tables nest deeper than the limit of {MAX_DEPTH} at {}",
                excerpt(&self.path, 80)
            )));
        }
        self.ancestors.push(table.to_pointer());
        let converted = match contents(&self.path, table)? {
            Contents::List(items) => {
                (1..).zip(&items).map(|(index, item)| self.step(&format!("[{index}]"), item)).collect()
            }
            Contents::Map(entries) => {
                let entries = entries
                    .into_iter()
                    .map(|(key, entry)| self.step(&format!(".{key}"), &entry).map(|entry| (key, entry)));
                entries.collect::<Result<_>>().map(Value::Object)
            }
        };
        self.ancestors.pop();
        converted
    }

    fn step(&mut self, step: &str, value: &LuaValue) -> Result<Value> {
        let length = self.path.len();
        self.bytes += step.len();
        self.path += step;
        let converted = self.convert(value);
        self.path.truncate(length);
        converted
    }
}

/// Null becomes nil.
pub(super) fn from_json(lua: &Lua, value: &Value) -> mlua::Result<LuaValue> {
    Ok(match value {
        Value::Null => LuaValue::Nil,
        Value::Bool(flag) => LuaValue::Boolean(*flag),
        Value::Number(number) => {
            number.as_i64().map_or_else(|| LuaValue::Number(number.as_f64().unwrap_or(f64::NAN)), LuaValue::Integer)
        }
        Value::String(text) => LuaValue::String(lua.create_string(text)?),
        Value::Array(items) => {
            let items = items.iter().map(|item| from_json(lua, item)).collect::<mlua::Result<Vec<_>>>()?;
            LuaValue::Table(lua.create_sequence_from(items)?)
        }
        Value::Object(map) => {
            let entries = map
                .iter()
                .map(|(key, entry)| Ok((key.as_str(), from_json(lua, entry)?)))
                .collect::<mlua::Result<Vec<_>>>()?;
            LuaValue::Table(lua.create_table_from(entries)?)
        }
    })
}
