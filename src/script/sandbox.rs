//! The Lua state: what a script may use, what stops one, and the functions that `lua/prelude.lua` calls.

use std::rc::Rc;

use mlua::{Function, HookTriggers, Lua, LuaOptions, StdLib, Table, Value, VmState, chunk::ChunkMode};

use super::{
    Session,
    binding::Values,
    failure::{MEMORY_LIMIT, Place, out_of_memory},
    runaway, scenario, tail_call, value, yielding,
};
use crate::{
    error::{Error, ErrorKind, Result},
    input::excerpt,
};

const PRELUDE: &str = include_str!("../../lua/prelude.lua");
const INSTRUCTIONS_BETWEEN_HALT_CHECKS: u32 = 10_000;
const MAX_CAUGHT_MESSAGE_LENGTH: usize = 400;
/// An error of the API may quote a name of any length.
const MAX_WARNING_LENGTH: usize = 4000;

pub(super) fn compile(lua: &Lua, file_name: &str, source: &str) -> Result<Function> {
    // The `lua` program skips a `#!` line. Making it a comment keeps the line numbers.
    let source = if source.starts_with("#!") { format!("--{source}") } else { source.to_owned() };

    let chunk = lua.load(&source).set_name(format!("@{file_name}")).set_mode(ChunkMode::Text);
    let function = chunk.into_function()?;

    if scenario::is_shipped_module(file_name) {
        yielding::keep_for(lua, &function)?;
    } else {
        yielding::give_way_to(lua, &source)?;
    }
    Ok(function)
}

impl Session {
    pub(super) fn new_lua(self: &Rc<Self>) -> mlua::Result<Lua> {
        let libraries = StdLib::TABLE | StdLib::STRING | StdLib::UTF8 | StdLib::MATH | StdLib::COROUTINE | StdLib::OS;
        let lua = Lua::new_with(libraries, LuaOptions::default())?;
        lua.set_memory_limit(MEMORY_LIMIT)?;
        self.stop_on_halt(&lua)?;

        // Functions that wait need the real `coroutine.yield`, so they are made before the prelude replaces it.
        self.add_api(&lua)?;

        let math: Table = lua.globals().get("math")?;
        math.set("random", self.immediate(&lua, Self::random)?)?;
        math.set("randomseed", self.immediate(&lua, Self::randomseed)?)?;

        let host = self.prelude_host(&lua)?;
        lua.load(PRELUDE).set_name("=prelude").call::<()>(host)?;
        Ok(lua)
    }

    /// Makes a halt stop even a script that never waits, and halts one that has not waited for too long.
    fn stop_on_halt(&self, lua: &Lua) -> mlua::Result<()> {
        let halt = self.setup.context.halt.clone();
        let stopwatch = self.stopwatch.clone();
        let triggers = HookTriggers::new().every_nth_instruction(INSTRUCTIONS_BETWEEN_HALT_CHECKS);

        // Only the global hook reaches the coroutines in which everything runs.
        lua.set_global_hook(triggers, move |lua, _| {
            if stopwatch.is_over_limit() {
                halt.raise(Place::here(lua).mark(runaway::error()).into());
            }

            match halt.cause() {
                Some(cause) => Err(Place::here(lua).mark(cause)),
                None => Ok(VmState::Continue),
            }
        })
    }

    /// The table that the prelude knows as `host`.
    fn prelude_host(self: &Rc<Self>, lua: &Lua) -> mlua::Result<Table> {
        let host = lua.create_table()?;
        host.set("pending", Lua::poll_pending())?;
        host.set("keep_caller", lua.create_function(tail_call::keep_caller)?)?;
        host.set("print", self.immediate(lua, Self::print)?)?;
        host.set("raise_if_fatal", self.immediate(lua, Self::raise_if_fatal)?)?;
        host.set("reraise", self.immediate(lua, Self::reraise)?)?;
        host.set("caught", self.immediate(lua, Self::caught)?)?;
        host.set("module", self.immediate(lua, Self::module)?)?;
        Ok(host)
    }

    fn print(&self, _: &Lua, given: Values) -> Result<()> {
        let [line] = given.at_most("print")?;
        let line = line.as_string().map(|line| line.to_string_lossy());
        self.stopwatch.paused(|| (self.setup.print)(&line.unwrap_or_default()));
        Ok(())
    }

    /// Raises what no script may catch: the cause of a halt, or running out of memory.
    fn raise_if_fatal(&self, _: &Lua, given: Values) -> Result<()> {
        let [raised] = given.at_most("raise_if_fatal")?;
        if let Some(cause) = self.setup.context.halt.cause() {
            return Err(cause);
        }

        let is_out_of_memory = match &raised {
            Value::String(text) => text == "not enough memory",
            Value::Error(error) => as_caught(error).to_string().ends_with(&out_of_memory().to_string()),
            _ => false,
        };
        if is_out_of_memory { Err(out_of_memory()) } else { Ok(()) }
    }

    /// Raises an error of the API again, so that its traceback gains the frames of the running Lua thread.
    fn reraise(&self, _: &Lua, given: Values) -> Result<()> {
        match given.at_most("reraise")? {
            [Value::Error(error)] => Err(Error::from(*error)),
            _ => Ok(()),
        }
    }

    /// Counts an error that the script caught, and returns it as the script sees it.
    ///
    /// An error of the API becomes a string, which a script can print and search. Any other value stays as it is.
    fn caught(&self, lua: &Lua, given: Values) -> Result<Value> {
        let [raised] = given.at_most("caught")?;
        let Value::Error(error) = &raised else {
            let text = match &raised {
                Value::String(text) => excerpt(&text.to_string_lossy(), MAX_CAUGHT_MESSAGE_LENGTH),
                other => value::describe(other),
            };
            self.count_caught(&text);
            return Ok(raised);
        };

        let error = as_caught(error);
        let text = error.to_string();
        if error.kind() == ErrorKind::Cluster {
            self.caught.borrow_mut().remember(error);
        }

        let seen = lua.create_string(&text)?;
        self.count_caught(&text);
        Ok(Value::String(seen))
    }

    fn count_caught(&self, text: &str) {
        let text = excerpt(text, MAX_WARNING_LENGTH);
        let (place, cause) = text.split_once(": ").unwrap_or(("the script", &text));
        self.setup.context.audit.tolerate(&format!("caught at {place}"), &cause);
    }

    /// Compiles the module that `require` asks for.
    fn module(&self, lua: &Lua, given: Values) -> Result<Function> {
        let [name] = given.at_most("require")?;
        let name = value::text("a module's name", &name)?;
        let module = self.setup.scenario.module(&name)?;

        self.transcript().note_file(&module.file_name, &module.source);
        compile(lua, &module.file_name, &module.source)
    }
}

/// A traceback is only for the error that ends the script, so one that is caught has none.
fn as_caught(error: &mlua::Error) -> Error {
    Error::from(error).without_traceback()
}
