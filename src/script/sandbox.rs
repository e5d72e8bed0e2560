//! The Lua state: what a script may use, and what stops one.

use std::rc::Rc;

use mlua::{Function, HookTriggers, Lua, LuaOptions, StdLib, Table, Value, VmState, chunk::ChunkMode};
use rand::RngExt;

use super::{
    Session, Values,
    branch::Branch,
    failure::{MEMORY_LIMIT, Place, out_of_memory},
    tail_call, value,
};
use crate::error::{Error, ErrorKind, Result};

const INSTRUCTIONS_BETWEEN_CHECKS: u32 = 10_000;

pub(super) fn compile(lua: &Lua, file_name: &str, source: &str) -> Result<Function> {
    // As the `lua` program does, while keeping line numbers.
    let source = if source.starts_with("#!") { format!("--{source}") } else { source.to_owned() };
    Ok(lua.load(source).set_name(format!("@{file_name}")).set_mode(ChunkMode::Text).into_function()?)
}

impl Session {
    pub(super) fn new_lua(self: &Rc<Self>) -> mlua::Result<Lua> {
        let libraries = StdLib::TABLE | StdLib::STRING | StdLib::UTF8 | StdLib::MATH | StdLib::COROUTINE | StdLib::OS;
        let lua = Lua::new_with(libraries, LuaOptions::default())?;
        lua.set_memory_limit(MEMORY_LIMIT)?;
        let halt = self.setup.context.halt.clone();
        // Only the global hook reaches the coroutines in which everything runs.
        lua.set_global_hook(HookTriggers::new().every_nth_instruction(INSTRUCTIONS_BETWEEN_CHECKS), move |lua, _| {
            halt.cause().map_or(Ok(VmState::Continue), |cause| Err(Place::here(lua).mark(cause)))
        })?;
        // Before the prelude, since a function that waits keeps the `coroutine.yield` that it finds.
        self.add_api(&lua)?;
        let math: Table = lua.globals().get("math")?;
        math.set("random", self.immediate(&lua, Self::random)?)?;
        math.set("randomseed", self.immediate(&lua, Self::randomseed)?)?;
        let host = lua.create_table()?;
        host.set("print", self.immediate(&lua, Self::print)?)?;
        host.set("pending", Lua::poll_pending())?;
        host.set("caught", self.immediate(&lua, Self::caught)?)?;
        host.set("check", self.immediate(&lua, Self::check)?)?;
        host.set("reraise", self.immediate(&lua, Self::reraise)?)?;
        host.set("keep_caller", lua.create_function(tail_call::keep_caller)?)?;
        host.set("module", self.immediate(&lua, Self::module)?)?;
        lua.load(include_str!("../../lua/prelude.lua")).set_name("=prelude").call::<()>(host)?;
        Ok(lua)
    }

    fn print(&self, _: &Lua, given: Values) -> Result<()> {
        let [line] = given.at_most("print")?;
        (self.setup.print)(&line.as_string().map(|line| line.to_string_lossy()).unwrap_or_default());
        Ok(())
    }

    fn random(&self, _: &Lua, given: Values) -> Result<Value> {
        let whole = |bound: &Value| {
            let number = bound.as_integer().or_else(|| crate::input::json_number(bound.as_number()?)?.as_i64());
            number.ok_or_else(|| value::wrong("a bound of math.random", "a whole number", bound))
        };
        let range = match given.at_most("math.random")? {
            [Value::Nil, Value::Nil] => return Ok(Value::Number(Branch::current().draw(|random| random.random()))),
            [Value::Integer(0), Value::Nil] => i64::MIN..=i64::MAX,
            [most, Value::Nil] => 1..=whole(&most)?,
            [least, most] => whole(&least)?..=whole(&most)?,
        };
        if range.is_empty() {
            return Err(Error::input("the interval of math.random is empty"));
        }
        Ok(Value::Integer(Branch::current().draw(|random| random.random_range(range))))
    }

    /// Still under the run's own seed, so that another `--seed` changes whatever is random.
    fn randomseed(&self, _: &Lua, given: Values) -> Result<()> {
        let own: Vec<String> = given.0.iter().map(value::describe).collect();
        Branch::current().reseed(&format!("{} {own:?}", self.setup.seed));
        Ok(())
    }

    fn check(&self, _: &Lua, given: Values) -> Result<()> {
        let [raised] = given.at_most("check")?;
        let is_out_of_memory = match &raised {
            Value::String(text) => text == "not enough memory",
            Value::Error(error) => {
                Error::from(&**error).without_traceback().to_string().ends_with(&out_of_memory().to_string())
            }
            _ => false,
        };
        match self.setup.context.halt.cause() {
            Some(cause) => Err(cause),
            None if is_out_of_memory => Err(out_of_memory()),
            None => Ok(()),
        }
    }

    /// Raises an error of the API again, so that its traceback gains the frames of the running Lua thread.
    fn reraise(&self, _: &Lua, given: Values) -> Result<()> {
        match given.at_most("reraise")? {
            [Value::Error(error)] => Err(Error::from(*error)),
            _ => Ok(()),
        }
    }

    /// An error from the API becomes a string, which a script can print and search.
    fn caught(&self, lua: &Lua, given: Values) -> Result<Value> {
        let [raised] = given.at_most("caught")?;
        let (text, seen) = match &raised {
            Value::Error(error) => {
                let error = Error::from(&**error).without_traceback();
                let text = error.to_string();
                if error.kind() == ErrorKind::Cluster {
                    self.caught.borrow_mut().remember(error);
                }
                (text.clone(), Value::String(lua.create_string(text)?))
            }
            Value::String(text) => (crate::input::excerpt(&text.to_string_lossy(), 400), raised.clone()),
            other => (value::describe(other), raised.clone()),
        };
        let (place, cause) = text.split_once(": ").unwrap_or(("the script", &text));
        self.setup.context.audit.tolerate(&format!("caught at {place}"), &cause);
        Ok(seen)
    }

    fn module(&self, lua: &Lua, given: Values) -> Result<Function> {
        let [name] = given.at_most("require")?;
        let (file_name, source) = self.setup.scenario.module(&value::text("a module's name", &name)?)?;
        self.transcript().note_file(&file_name, &source);
        compile(lua, &file_name, &source)
    }
}
