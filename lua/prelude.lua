-- Runs before every scenario: closes the sandbox, and keeps a script repeatable and interruptible.
-- The functions of `Host` are in src/script/sandbox.rs.

---@class Host
---@field pending lightuserdata What a coroutine yields while it waits for the cluster.
---@field caught fun(err: any): any Counts a caught error and returns it as the script should see it.
---@field raise_if_fatal fun(err: any) Raises what no script may catch: an interrupt, or running out of memory.
---@field reraise fun(err: any) Raises an error of the API again, with the caller's frames. It ignores other values.
---@field keep_caller fun(fn: function): function Wraps `fn`, so that a tail call to it keeps the caller's line.
---@field print fun(line: string)
---@field module fun(name: string): function

---@type Host
local host = ...

-- A script may assign to these globals, so the prelude keeps its own references.
local error = error
local next = next
local select = select
local type = type
local concat = table.concat
local sort = table.sort
local create = coroutine.create
local running = coroutine.running

-- These are Lua's own versions of functions that are replaced below.
local raw_load = load
local raw_pairs = pairs
local raw_pcall = pcall
local raw_xpcall = xpcall
local raw_resume = coroutine.resume
local raw_yield = coroutine.yield

-- The level at which `error` finds the caller of a function that `host.keep_caller` wraps.
local CALLER = 3

---@param name string
---@return fun()
local function refuse(name)
  return host.keep_caller(function() error(name .. " is not available in a scenario", CALLER) end)
end

for _, name in ipairs { "io", "debug", "package" } do
  _G[name] = setmetatable({}, {
    __index = function(_, key) error(("%s.%s is not available in a scenario"):format(name, key), 2) end,
  })
end
for _, name in ipairs { "execute", "exit", "getenv", "remove", "rename", "setlocale", "tmpname" } do
  rawset(os, name, refuse("os." .. name))
end
rawset(string, "dump", refuse "string.dump")
for _, name in ipairs { "dofile", "loadfile" } do
  _G[name] = refuse(name)
end

---The globals to replace, by name.
---@type table<string, function>
local replacements = {}

function replacements.print(...)
  local parts = { ... }
  for index = 1, select("#", ...) do
    parts[index] = tostring(parts[index])
  end
  host.print(concat(parts, "\t"))
end

-- Bytecode can corrupt the interpreter, so only text is loaded.
function replacements.load(chunk, name, _, ...) return raw_load(chunk, name, "t", ...) end

---What each module returned, or `LOADING` until it has.
---@type table<string, any>
local modules = {}
local LOADING = {}

---@param name string
---@return function chunk
local function begin_loading(name)
  local chunk = host.module(name)
  modules[name] = LOADING
  return chunk
end

replacements.require = host.keep_caller(function(name)
  if modules[name] == LOADING then error(("module %q requires itself, or failed to load"):format(name), CALLER) end

  if modules[name] == nil then
    -- A traceback would name the chunk after any variable that held it.
    local result = begin_loading(name)(name)
    if result == nil then result = true end
    modules[name] = result
  end
  return modules[name]
end)

---The order of keys by type. Keys of other types come last, in no fixed order.
---@type table<string, integer>
local RANKS = { number = 1, string = 2, boolean = 3 }
local LAST_RANK = 4

---@param a any
---@param b any
---@return boolean
local function is_before(a, b)
  local rank_a = RANKS[type(a)] or LAST_RANK
  local rank_b = RANKS[type(b)] or LAST_RANK
  if rank_a ~= rank_b then return rank_a < rank_b end

  if rank_a == LAST_RANK then return false end
  if rank_a == RANKS.boolean then return b and not a end
  return a < b
end

---@param subject table
---@return any[]
local function sorted_keys(subject)
  local keys = {}
  for key in next, subject do
    keys[#keys + 1] = key
  end
  sort(keys, is_before)
  return keys
end

-- Lua's own order of keys changes from one process to the next, so `pairs` sorts them.
replacements.pairs = host.keep_caller(function(subject)
  local metatable = getmetatable(subject)
  if type(metatable) == "table" and metatable.__pairs then return raw_pairs(subject) end
  if type(subject) ~= "table" then
    error("bad argument #1 to 'pairs' (table expected, got " .. type(subject) .. ")", CALLER)
  end

  local keys = sorted_keys(subject)
  local position = 0

  local function next_entry()
    -- The loop's body may have removed entries that are still to come.
    repeat
      position = position + 1
    until keys[position] == nil or rawget(subject, keys[position]) ~= nil

    local key = keys[position]
    if key == nil then return nil, nil end
    return key, rawget(subject, key)
  end
  return next_entry, subject, nil
end)

---Takes the results of a protected call, and returns them as the script should see them.
---@param ok boolean
---@return boolean, any ...
local function after_protected(ok, ...)
  if ok then return true, ... end

  local err = ...
  host.raise_if_fatal(err)
  return false, host.caught(err)
end

function replacements.pcall(...) return after_protected(raw_pcall(...)) end

---Takes the results of `pcall`, and passes an error through the handler of an `xpcall`.
---@param handler function
---@param ok boolean
---@return boolean, any ...
local function with_handler(handler, ok, ...)
  if ok then return true, ... end

  local err = ...
  local _, handled = raw_xpcall(handler, host.caught, err)
  return false, handled
end

-- The handler runs after the stack has unwound, so that it never sees an interrupt.
function replacements.xpcall(fn, handler, ...) return with_handler(handler, after_protected(raw_pcall(fn, ...))) end

for name, replacement in next, replacements do
  _G[name] = replacement
end

---The coroutines that the script has resumed. It may yield only from these, since the others are the host's.
---@type table<thread, boolean>
local own_coroutines = setmetatable({}, { __mode = "k" })

-- A wait for the cluster inside the script's own coroutine is passed on to whoever runs the script.
---@param thread thread
---@param ok boolean
---@return boolean, any ...
local function forward_waits(thread, ok, ...)
  local is_waiting = ok and (...) == host.pending
  if not is_waiting then return ok, ... end

  return forward_waits(thread, raw_resume(thread, raw_yield(...)))
end

---@param thread thread
---@return boolean, any ...
local function resume(thread, ...)
  own_coroutines[thread] = true
  return forward_waits(thread, raw_resume(thread, ...))
end

---Takes the results of `resume`, and returns the coroutine's values or raises its error.
---@param ok boolean
---@return any ...
local function unless_failed(ok, ...)
  if ok then return ... end

  local err = ...
  host.reraise(err)
  error(err, 0)
end

rawset(coroutine, "resume", function(thread, ...) return after_protected(resume(thread, ...)) end)

rawset(coroutine, "wrap", function(fn)
  local thread = create(fn)
  return function(...) return unless_failed(resume(thread, ...)) end
end)

rawset(coroutine, "yield", function(...)
  if not own_coroutines[running()] then error("attempt to yield from outside a coroutine", 2) end
  return raw_yield(...)
end)
