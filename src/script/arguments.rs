//! `args { … }`: typed defaults that `--set` overrides.

use mlua::{Lua, Table, Value};

use super::{
    Session,
    binding::Values,
    failure::Place,
    json,
    value::{self, Contents},
};
use crate::{
    error::{Error, Result},
    input::{json_number, suggest},
};

impl Session {
    pub(super) fn args(&self, lua: &Lua, given: Values) -> Result<Table> {
        let [defaults] = given.at_most("args")?;
        let table = value::table("args", &defaults)?;
        let Contents::Map(defaults) = value::contents("args", table)? else {
            return Err(Error::input("args must have named fields, as in args { pods = 100 }"));
        };

        let values = lua.create_table()?;
        for (name, default) in &defaults {
            let what = format!("argument {name}");
            let value = match self.setup.arguments.get(name) {
                Some(text) => parse_like(lua, default, text).map_err(|error| error.at(&what))?,
                None => default.clone(),
            };

            let recorded = for_report(&what, &value)?;
            self.declared.spend_on_text(name)?;
            self.declared.spend_on_value(&recorded)?;
            self.transcript().arguments.insert(name.clone(), recorded);
            values.raw_set(name.as_str(), value)?;
        }

        refuse_other_names(lua, &values, defaults.into_keys().collect())?;
        Ok(values)
    }

    /// A mistyped `--set` must not run the default load in silence.
    pub(super) fn check_all_arguments_are_declared(&self) -> Result<()> {
        let declared = &self.transcript().arguments;
        let Some(name) = self.setup.arguments.keys().find(|name| !declared.contains_key(*name)) else {
            return Ok(());
        };

        let error = if declared.is_empty() {
            Error::input(format!("unknown argument {name:?}"))
                .hint("the scenario calls no args { … } before its first phase, scale or sleep")
        } else {
            suggest::unknown("argument", name, declared.keys())
        };
        Err(error.at_line(&self.setup.scenario.file_name))
    }
}

/// Reads the text of a `--set` as a value of the same type as `default`.
fn parse_like(lua: &Lua, default: &Value, text: &str) -> Result<Value> {
    let refuse = |wanted: &str| Error::input(format!("{text:?} is not {wanted}, as its default is"));

    if default.is_boolean() {
        let flag = text.parse::<bool>().map_err(|cause| refuse("true or false").with_source(cause))?;
        return Ok(Value::Boolean(flag));
    }
    if !default.is_integer() && !default.is_number() {
        return Ok(Value::String(lua.create_string(text)?));
    }

    let number = text.parse::<f64>().map_err(|cause| refuse("a number").with_source(cause))?;
    if number.is_nan() {
        return Err(refuse("a number"));
    }

    // Digits are read as they are, since a float would round large ones. `1e3` is whole too.
    let whole = text.parse().ok().or_else(|| json_number(number)?.as_i64());
    match whole {
        Some(whole) if default.is_integer() => Ok(Value::Integer(whole)),
        _ => Ok(Value::Number(number)),
    }
}

/// An argument as the report records it. JSON has no infinity, so that becomes a string.
fn for_report(what: &str, value: &Value) -> Result<serde_json::Value> {
    match value {
        Value::Number(number) if number.is_infinite() => Ok(number.to_string().into()),
        Value::Table(_) => Err(value::wrong(what, "a number, string or boolean", value)),
        _ => json::from_lua(what, value),
    }
}

/// Makes reading a mistyped name from `values` an error, where Lua would give nil.
fn refuse_other_names(lua: &Lua, values: &Table, known: Vec<String>) -> mlua::Result<()> {
    let refuse = lua.create_function(move |lua, (_, name): (Value, Value)| -> mlua::Result<()> {
        let error = suggest::unknown("argument", &name.to_string()?, &known);
        Err(Place::here(lua).mark(error))
    })?;

    let metatable = lua.create_table_from([("__index", refuse)])?;
    values.set_metatable(Some(metatable))
}
