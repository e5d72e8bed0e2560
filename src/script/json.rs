//! Converts between Lua values and JSON. This is done by hand, since a serde bridge drops the `x` of `{1, 2, x = 3}`.

use std::{collections::BTreeMap, ffi::c_void};

use mlua::{Lua, Table, Value as LuaValue};
use serde_json::Value;

use super::value::{self, Contents};
use crate::{
    error::{Error, Result},
    input::{MAX_DEPTH, MAX_OBJECT_BYTES, excerpt, json_number},
};

const MAX_SHOWN_PATH_LENGTH: usize = 80;

/// Converts `value` to JSON. An error names the faulty part by a path that starts with `what`.
pub(super) fn from_lua(what: &str, value: &LuaValue) -> Result<Value> {
    let mut converter = Converter { path: what.to_owned(), ancestors: Vec::new(), bytes: 0 };
    converter.convert(value)
}

struct Converter {
    /// The path to the value that is being converted, such as `params.spec[1]`.
    path: String,
    /// The tables on that path, by which a cycle is found.
    ancestors: Vec<*const c_void>,
    /// An estimate of the JSON's size so far. It stops a small table that shares its parts from filling memory.
    bytes: usize,
}

impl Converter {
    fn convert(&mut self, given: &LuaValue) -> Result<Value> {
        let text_length = given.as_string().map_or(0, |text| text.as_bytes().len());
        self.count_bytes(2 + text_length)?;

        let wrong = |wanted| value::wrong(&self.path, wanted, given);
        match given {
            _ if given.is_null() => Ok(Value::Null),
            LuaValue::Boolean(flag) => Ok((*flag).into()),
            LuaValue::Integer(number) => Ok((*number).into()),
            LuaValue::Number(number) => json_number(*number).ok_or_else(|| wrong("a finite number")),
            LuaValue::String(_) => value::text(&self.path, given).map(Value::String),
            LuaValue::Table(table) => self.table(table),
            _ => Err(wrong("a string, number, boolean or table")),
        }
    }

    fn count_bytes(&mut self, bytes: usize) -> Result<()> {
        self.bytes += bytes;
        if self.bytes > MAX_OBJECT_BYTES {
            let path = excerpt(&self.path, MAX_SHOWN_PATH_LENGTH);
            return Err(Error::input(format!("the table is larger than the limit of 3 MiB at {path}")));
        }
        Ok(())
    }

    fn table(&mut self, table: &Table) -> Result<Value> {
        if self.ancestors.contains(&table.to_pointer()) {
            return Err(Error::input(format!("a table contains itself, at {}", self.path)));
        }
        if self.ancestors.len() == MAX_DEPTH {
            let path = excerpt(&self.path, MAX_SHOWN_PATH_LENGTH);
            return Err(Error::input(format!("tables nest deeper than the limit of {MAX_DEPTH} at {path}")));
        }

        self.ancestors.push(table.to_pointer());
        let converted = match value::contents(&self.path, table)? {
            Contents::List(items) => self.list(&items),
            Contents::Map(entries) => self.map(entries),
        };
        self.ancestors.pop();
        converted
    }

    fn list(&mut self, items: &[LuaValue]) -> Result<Value> {
        // Items and keys count before any is entered, since all are held until the last is done.
        self.count_bytes(items.len() * "[1]".len())?;

        let mut array = Vec::with_capacity(items.len());
        for (index, item) in (1..).zip(items) {
            array.push(self.child(&format!("[{index}]"), item)?);
        }
        Ok(Value::Array(array))
    }

    fn map(&mut self, entries: BTreeMap<String, LuaValue>) -> Result<Value> {
        self.count_bytes(entries.keys().map(|key| 1 + key.len()).sum())?;

        let mut object = serde_json::Map::new();
        for (key, entry) in entries {
            let converted = self.child(&format!(".{key}"), &entry)?;
            object.insert(key, converted);
        }
        Ok(Value::Object(object))
    }

    /// Converts a part of a table, with `step` added to the path meanwhile.
    fn child(&mut self, step: &str, value: &LuaValue) -> Result<Value> {
        let parent_length = self.path.len();
        self.path += step;

        let converted = self.convert(value);
        self.path.truncate(parent_length);
        converted
    }
}

/// Converts JSON to a Lua value. Null becomes nil.
pub(super) fn to_lua(lua: &Lua, value: &Value) -> mlua::Result<LuaValue> {
    convert(lua, value, to_lua)
}

/// Like [`to_lua`], but null here or in any list becomes `null`, since `ipairs` and `#` would stop at a nil.
pub(super) fn to_list_item(lua: &Lua, value: &Value) -> mlua::Result<LuaValue> {
    if value.is_null() { Ok(LuaValue::NULL) } else { convert(lua, value, to_list_item) }
}

/// `convert_item` converts the items of lists.
fn convert(
    lua: &Lua,
    value: &Value,
    convert_item: fn(&Lua, &Value) -> mlua::Result<LuaValue>,
) -> mlua::Result<LuaValue> {
    match value {
        Value::Null => Ok(LuaValue::Nil),
        Value::Bool(flag) => Ok(LuaValue::Boolean(*flag)),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => Ok(LuaValue::Integer(whole)),
            None => Ok(LuaValue::Number(number.as_f64().unwrap_or(f64::NAN))),
        },
        Value::String(text) => lua.create_string(text).map(LuaValue::String),
        Value::Array(items) => {
            let list = lua.create_table_with_capacity(items.len(), 0)?;
            for (index, item) in (1..).zip(items) {
                list.raw_set(index, convert_item(lua, item)?)?;
            }
            Ok(LuaValue::Table(list))
        }
        Value::Object(entries) => {
            let table = lua.create_table_with_capacity(0, entries.len())?;
            for (key, entry) in entries {
                table.raw_set(key.as_str(), convert(lua, entry, convert_item)?)?;
            }
            Ok(LuaValue::Table(table))
        }
    }
}
