//! Turns methods of the session into Lua functions: their arguments, their panics and the places of their errors.

use std::rc::Rc;

use mlua::{Function, IntoLuaMulti, Lua, Value, Variadic};

use super::{Session, failure::Place, tail_call, value};
use crate::error::{Error, Result};

/// The arguments of a call from Lua.
pub(super) struct Values(Vec<Value>);

impl Values {
    /// Returns exactly `N` arguments, with nil for those that are missing.
    ///
    /// One too many is an error here, though Lua itself would ignore it.
    pub fn at_most<const N: usize>(mut self, function: &str) -> Result<[Value; N]> {
        let extra = self.0.iter().skip(N).find(|extra| !extra.is_nil());
        if let Some(extra) = extra {
            let extra = value::describe(extra);
            return Err(Error::input(format!("{function} has no use for its last argument, {extra}")));
        }

        self.0.resize(N, Value::Nil);
        Ok(std::array::from_fn(|index| self.0[index].clone()))
    }

    pub fn all(&self) -> &[Value] {
        &self.0
    }
}

impl Session {
    /// Makes a Lua function that returns at once. Its errors name the caller's line.
    pub(super) fn immediate<R: IntoLuaMulti>(
        self: &Rc<Self>,
        lua: &Lua,
        body: impl Fn(&Self, &Lua, Values) -> Result<R> + 'static,
    ) -> mlua::Result<Function> {
        let session = self.clone();
        lua.create_function(move |lua, given: Variadic<Value>| {
            // A panic is a bug. It halts the run, so that `pcall` cannot hide it.
            let outcome = session.setup.context.halt.call(|| body(&session, lua, Values(given.into())));
            outcome.flatten().map_err(|error| Place::here(lua).mark(error))
        })
    }

    /// Makes a Lua function that lets other branches run until it returns. Its errors name the caller's line.
    pub(super) fn waiting<R, F>(
        self: &Rc<Self>,
        lua: &Lua,
        body: impl Fn(Rc<Self>, Lua, Values) -> F + 'static,
    ) -> mlua::Result<Function>
    where
        R: IntoLuaMulti,
        F: Future<Output = Result<R>> + 'static,
    {
        let session = self.clone();
        let function = lua.create_async_function(move |lua, given: Variadic<Value>| {
            let place = Place::here(&lua);
            let may_wait = session.may_wait.get();
            let work = body(session.clone(), lua, Values(given.into()));
            // The future is large, and each wrapper around it would hold a copy.
            let work = Box::pin(session.setup.context.halt.on_panic(work));
            let stopwatch = session.stopwatch.clone();

            async move {
                if !may_wait {
                    let refusal = "a params function only computes values: it cannot wait or send requests";
                    return Err(place.mark(Error::input(refusal)));
                }
                stopwatch.paused_future(work).await.flatten().map_err(|error| place.mark(error))
            }
        })?;

        tail_call::keep_caller(lua, function)
    }

    /// Calls back into Lua from code that cannot be suspended. Functions that wait fail meanwhile.
    pub(super) fn without_waiting<T>(&self, call: impl FnOnce() -> mlua::Result<T>) -> Result<T> {
        let before = self.may_wait.replace(false);
        let result = self.stopwatch.timed(call);
        self.may_wait.set(before);
        Ok(result?)
    }
}
