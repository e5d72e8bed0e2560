//! Globals that give way to a script which uses their names for itself.
//!
//! Scripts were written before these globals existed, and `data = data or {}` must still find nil.

use mlua::{Function, Lua, Table, Value};

const YIELDING: [&str; 8] = ["data", "now", "read", "record", "scrape", "setup", "stage", "watchers"];
/// The key in Lua's registry of a table with these functions, through which all other globals show.
const ORIGINALS: &str = "yielding globals";

/// Keeps the functions, so that they outlast their globals.
pub(super) fn remember(lua: &Lua) -> mlua::Result<()> {
    let originals = lua.create_table()?;
    for name in YIELDING {
        originals.set(name, lua.globals().get::<Value>(name)?)?;
    }

    originals.set_metatable(Some(lua.create_table_from([("__index", lua.globals())])?))?;
    lua.set_named_registry_value(ORIGINALS, originals)
}

/// Removes each of these globals that `source` assigns to, unless something has replaced it already.
pub(super) fn give_way_to(lua: &Lua, source: &str) -> mlua::Result<()> {
    let originals: Table = lua.named_registry_value(ORIGINALS)?;
    for name in YIELDING {
        let is_original = lua.globals().raw_get::<Value>(name)? == originals.raw_get(name)?;
        if is_original && assigns_to(lua, source, name) {
            lua.globals().raw_set(name, Value::Nil)?;
        }
    }
    Ok(())
}

/// Lets a built-in module use the functions, whatever the script has done with their names.
pub(super) fn keep_for(lua: &Lua, module: &Function) -> mlua::Result<()> {
    module.set_environment(lua.named_registry_value(ORIGINALS)?).map(drop)
}

/// Asks Lua's own compiler, which refuses an assignment to a constant and knows every form that one can take.
fn assigns_to(lua: &Lua, source: &str, name: &str) -> bool {
    let compiled = || lua.load(format!("local {name} <const> = nil; {source}")).into_function();
    source.contains(name) && compiled().is_err_and(|error| error.to_string().contains("assign to const variable"))
}
