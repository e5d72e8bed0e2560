//! The list of what a script can call: the globals, and the methods of groups and node groups.

use std::rc::Rc;

use mlua::{Lua, Value};

use super::{HostFunction, Session, binding::Values, failure::Place, group, json, nodegroup, yielding};
use crate::error::{Error, Result};

impl Session {
    pub(super) fn add_api(self: &Rc<Self>, lua: &Lua) -> mlua::Result<()> {
        self.add_globals(lua)?;
        yielding::remember(lua)?;
        self.add_host_functions(lua)?;
        self.add_group_methods(lua)?;
        self.add_node_group_methods(lua)
    }

    fn add_globals(self: &Rc<Self>, lua: &Lua) -> mlua::Result<()> {
        let globals = lua.globals();
        globals.set("null", Value::NULL)?;

        globals.set("args", self.immediate(lua, Self::args)?)?;
        globals.set("options", self.immediate(lua, Self::options)?)?;
        globals.set("expect", self.immediate(lua, Self::expect)?)?;
        globals.set("define", self.immediate(lua, Self::define)?)?;
        globals.set("needs", self.immediate(lua, Self::needs)?)?;
        globals.set("data", self.immediate(lua, Self::data)?)?;
        globals.set("record", self.immediate(lua, Self::record)?)?;
        globals.set("scrape", self.immediate(lua, Self::scrape)?)?;
        globals.set("now", self.immediate(lua, Self::now)?)?;

        globals.set("setup", self.waiting(lua, Self::set_up)?)?;
        globals.set("scale", self.waiting(lua, Self::scale)?)?;
        globals.set("phase", self.waiting(lua, Self::phase)?)?;
        globals.set("parallel", self.waiting(lua, Self::parallel)?)?;
        globals.set("sleep", self.waiting(lua, Self::sleep)?)?;
        globals.set("every", self.waiting(lua, Self::every)?)?;
        globals.set("apply", self.waiting(lua, Self::apply)?)?;
        globals.set("find", self.waiting(lua, Self::find)?)?;
        globals.set("read", self.waiting(lua, Self::read)?)?;
        globals.set("stage", self.waiting(lua, |session, lua, given| session.stage(Place::here(&lua), given))?)?;
        globals
            .set("watchers", self.waiting(lua, |session, lua, given| session.watchers(Place::here(&lua), given))?)?;
        globals.set("nodegroup", self.waiting(lua, Self::nodegroup)?)
    }

    fn add_host_functions(self: &Rc<Self>, lua: &Lua) -> mlua::Result<()> {
        for (name, body) in self.setup.functions.clone() {
            let global = name.clone();
            let function = self.immediate(lua, move |session, lua, given| {
                session.stopwatch.paused(|| call_host_function(lua, &name, &body, given))
            })?;
            lua.globals().set(global, function)?;
        }
        Ok(())
    }

    fn add_group_methods(self: &Rc<Self>, lua: &Lua) -> mlua::Result<()> {
        let methods = lua.create_table()?;
        methods.set("names", self.immediate(lua, Self::names)?)?;
        methods.set("wait", self.waiting(lua, Self::wait)?)?;
        methods.set("get", self.waiting(lua, Self::get)?)?;
        methods.set("read", self.waiting(lua, Self::read_members)?)?;
        methods.set("churn", self.waiting(lua, Self::churn)?)?;
        methods.set("resize", self.waiting(lua, Self::resize)?)?;
        methods.set("replicas", self.waiting(lua, Self::replicas)?)?;
        methods.set("patch", self.waiting(lua, Self::patch)?)?;
        methods.set("delete", self.waiting(lua, Self::delete)?)?;
        methods.set("pick", self.waiting(lua, Self::pick)?)?;
        methods.set("pods", self.waiting(lua, Self::pods)?)?;
        methods.set("fail", self.waiting(lua, Self::fail)?)?;
        methods.set("recover", self.waiting(lua, Self::recover)?)?;

        lua.set_named_registry_value(group::METHODS, methods)
    }

    fn add_node_group_methods(self: &Rc<Self>, lua: &Lua) -> mlua::Result<()> {
        let methods = lua.create_table()?;
        methods.set("bounds", self.waiting(lua, Self::node_group_bounds)?)?;
        methods.set("size", self.waiting(lua, Self::node_group_size)?)?;
        methods.set("provider_ids", self.waiting(lua, Self::provider_ids)?)?;
        methods.set("nodes", self.waiting(lua, Self::nodes)?)?;
        methods.set("resize", self.waiting(lua, Self::resize_node_group)?)?;
        methods.set("wait", self.waiting(lua, Self::wait_for_node_group)?)?;
        methods.set("mark", self.waiting(lua, Self::mark)?)?;
        methods.set("unmark", self.waiting(lua, Self::unmark)?)?;
        methods.set("remove", self.waiting(lua, Self::remove)?)?;

        lua.set_named_registry_value(nodegroup::METHODS, methods)
    }
}

fn call_host_function(lua: &Lua, name: &str, body: &HostFunction, given: Values) -> Result<Value> {
    let argument = match given.at_most(name)? {
        [Value::Nil] => serde_json::Value::Null,
        [argument] => json::from_lua("the argument", &argument)?,
    };

    let result = body(argument).map_err(|cause| Error::input(cause).at(name))?;
    Ok(json::to_lua(lua, &result)?)
}
