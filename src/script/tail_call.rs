//! Keeps the caller's line on Lua's stack during a tail call, such as `return scale(...)`.
//!
//! A tail call to a Lua function replaces the caller's frame, so an error cannot name its line. A tail call to a C
//! function leaves the frame in place. mlua's functions that wait are Lua functions, and its safe API cannot make a C
//! function that lets a yield pass, so this file uses Lua's C API.

use std::ffi::c_int;

use mlua::{Function, Lua, ffi};

/// Wraps `function` in a C function that passes on its arguments, results, yields and errors.
pub(super) fn keep_caller(lua: &Lua, function: Function) -> mlua::Result<Function> {
    // SAFETY: `exec_raw` pushes `function`, which the closure takes as its one upvalue, and catches Lua's errors.
    unsafe { lua.exec_raw(function, |state| ffi::lua_pushcclosure(state, call_upvalue, 1)) }
}

unsafe extern "C-unwind" fn call_upvalue(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: Lua gives a C function 20 free stack slots, and this one uses one. An error or a yield jumps out of this
    // frame, which owns nothing that needs dropping.
    unsafe {
        let argument_count = ffi::lua_gettop(state);
        ffi::lua_pushvalue(state, ffi::lua_upvalueindex(1));
        ffi::lua_insert(state, 1);

        ffi::lua_callk(state, argument_count, ffi::LUA_MULTRET, 0, Some(return_results));
        return_results(state, ffi::LUA_OK, 0)
    }
}

/// Returns the whole stack, which holds only the results. After a yield, Lua continues here.
unsafe extern "C-unwind" fn return_results(state: *mut ffi::lua_State, _: c_int, _: ffi::lua_KContext) -> c_int {
    // SAFETY: `state` is the running thread, and this only reads the size of its stack.
    unsafe { ffi::lua_gettop(state) }
}
