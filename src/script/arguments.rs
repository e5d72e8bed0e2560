//! `args { … }`: typed defaults that `--set` overrides.

use mlua::{Lua, Table, Value};

use super::{
    Session,
    failure::Place,
    value::{self, Contents},
};
use crate::{
    error::{Error, Result},
    input::suggest,
};

impl Session {
    pub(super) fn args(&self, lua: &Lua, defaults: &Value) -> Result<Table> {
        let table = defaults.as_table().ok_or_else(|| value::wrong("args", "a table", defaults))?;
        let Contents::Map(defaults) = value::contents("args", table)? else {
            return Err(Error::input("args must have named fields, as in args { pods = 100 }"));
        };
        let values = lua.create_table()?;
        for (name, default) in &defaults {
            let value = match self.setup.arguments.get(name) {
                Some(given) => overridden(lua, default, given).map_err(|error| error.at(format!("argument {name}")))?,
                None => default.clone(),
            };
            let recorded = match &value {
                Value::Number(number) if number.is_infinite() => number.to_string().into(),
                Value::Table(_) => {
                    return Err(value::wrong(&format!("argument {name}"), "a number, string or boolean", &value));
                }
                _ => value::to_json(&format!("argument {name}"), &value)?,
            };
            self.transcript().arguments.insert(name.clone(), recorded);
            values.raw_set(name.as_str(), value)?;
        }
        let refuse = lua.create_function(move |lua, (_, name): (Value, Value)| -> mlua::Result<()> {
            Err(Place::here(lua).mark(suggest::unknown("argument", &name.to_string()?, defaults.keys())))
        })?;
        values.set_metatable(Some(lua.create_table_from([("__index", refuse)])?))?;
        Ok(values)
    }

    /// A mistyped `--set` must not run the default load in silence.
    pub(super) fn check_all_arguments_are_declared(&self) -> Result<()> {
        let declared = &self.transcript().arguments;
        match self.setup.arguments.keys().find(|name| !declared.contains_key(*name)) {
            Some(name) if declared.is_empty() => {
                let error = Error::input(format!("unknown argument {name:?}")).at_line(&self.setup.scenario.file_name);
                Err(error.hint("the scenario calls no args { … } before its first phase, scale or sleep"))
            }
            Some(name) => {
                Err(suggest::unknown("argument", name, declared.keys()).at_line(&self.setup.scenario.file_name))
            }
            None => Ok(()),
        }
    }
}

fn overridden(lua: &Lua, default: &Value, given: &str) -> Result<Value> {
    let refuse = |wanted: &str| Error::input(format!("{given:?} is not {wanted}, as its default is"));
    match default {
        Value::Boolean(_) => given.parse().map(Value::Boolean).map_err(|_| refuse("true or false")),
        Value::Integer(_) | Value::Number(_) => {
            let number =
                given.parse::<f64>().ok().filter(|number| !number.is_nan()).ok_or_else(|| refuse("a number"))?;
            let whole = given.parse().ok().or_else(|| crate::input::json_number(number)?.as_i64());
            Ok(whole.filter(|_| default.is_integer()).map_or(Value::Number(number), Value::Integer))
        }
        _ => Ok(Value::String(lua.create_string(given)?)),
    }
}
