//! A group as a script holds it.

use std::{rc::Rc, sync::Arc};

use mlua::{Lua, MetaMethod, Table, UserData, UserDataMethods, Value};

use super::{Session, Values, failure::Place, value};
use crate::{
    error::{Error, Result},
    input::suggest,
    load::{Load, Target},
};

/// The registry key of the table of methods.
const METHODS: &str = "group methods";

#[derive(Clone)]
pub(super) struct Group {
    pub target: Target,
    pub load: Arc<Load>,
}

impl UserData for Group {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::Len, |_, group, ()| Ok(group.load.size(&group.target)));
        methods.add_meta_method(MetaMethod::ToString, |_, group, ()| Ok(group.target.to_string()));
        methods
            .add_meta_method(MetaMethod::Index, |lua, _, name: Value| method(lua, METHODS, "method of a group", &name));
    }
}

/// Looks a method up in the registry's table `methods`.
pub(super) fn method(lua: &Lua, methods: &str, what: &str, name: &Value) -> mlua::Result<Value> {
    let methods: Table = lua.named_registry_value(methods)?;
    match methods.raw_get(name)? {
        Value::Nil => {
            let mut known: Vec<String> = methods.pairs::<String, Value>().flatten().map(|(name, _)| name).collect();
            known.sort();
            Err(Place::here(lua).mark(suggest::unknown(what, &name.to_string()?, known)))
        }
        found => Ok(found),
    }
}

impl Group {
    pub fn of(value: &Value, method: &str) -> Result<Self> {
        let group = value.as_userdata().and_then(|data| Some(data.borrow::<Self>().ok()?.clone()));
        group.ok_or_else(|| {
            Error::input(format!("{method} is a method of a group"))
                .hint(format!("call it with a colon: group:{method}(…)"))
        })
    }
}

impl Session {
    pub(super) fn add_group_methods(self: &Rc<Self>, lua: &Lua) -> mlua::Result<()> {
        let methods = lua.create_table()?;
        methods.set("wait", self.waiting(lua, Self::wait)?)?;
        methods.set("names", self.immediate(lua, Self::names)?)?;
        lua.set_named_registry_value(METHODS, methods)
    }

    async fn wait(self: Rc<Self>, _: Lua, given: Values) -> Result<Value> {
        let [this, state, timeout] = given.at_most("wait")?;
        let group = Group::of(&this, "wait")?;
        let timeout = (!timeout.is_nil()).then(|| value::duration("a wait's timeout", &timeout)).transpose()?;
        group.load.wait(&group.target, &value::text("a state", &state)?, timeout).await?;
        Ok(this)
    }

    fn names(&self, _: &Lua, given: Values) -> Result<Vec<String>> {
        let [this] = given.at_most("names")?;
        let group = Group::of(&this, "names")?;
        Ok(group.load.names(&group.target))
    }
}
