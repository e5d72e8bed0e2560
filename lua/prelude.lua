-- Runs before every scenario: closes the sandbox, and keeps a script repeatable and interruptible.

---@class Host
---@field pending lightuserdata What a coroutine yields while it waits for the cluster.
---@field caught fun(err: any): any Counts a caught error and returns it as the script should see it.
---@field check fun(err: any) Raises again what no script may catch: an interrupt, or running out of memory.
---@field reraise fun(err: any) Raises an error of the API again, with the caller's frames. It ignores other values.
---@field keep_caller fun(fn: function): function Wraps `fn`, so that a tail call to it keeps the caller's line.
---@field print fun(line: string)
---@field module fun(name: string): function

---@type Host
local host = ...

local error, next, select, type = error, next, select, type
local raw_load, raw_pairs, raw_pcall, raw_xpcall = load, pairs, pcall, xpcall
local create, raw_resume, raw_yield, running = coroutine.create, coroutine.resume, coroutine.yield, coroutine.running
local concat, sort = table.concat, table.sort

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

---@type table<string, any>
local modules = {}
local loading = {}

---@param name string
---@return function chunk
local function begin_loading(name)
  local chunk = host.module(name)
  modules[name] = loading
  return chunk
end

replacements.require = host.keep_caller(function(name)
  if modules[name] == loading then error(("module %q requires itself, or failed to load"):format(name), CALLER) end

  if modules[name] == nil then
    -- A traceback would name the chunk after any variable that held it.
    local result = begin_loading(name)(name)
    modules[name] = result == nil or result
  end
  return modules[name]
end)

---@type table<string, integer>
local RANKS = { number = 1, string = 2, boolean = 3 }

---@param a any
---@param b any
---@return boolean
local function is_before(a, b)
  local rank, other = RANKS[type(a)] or 4, RANKS[type(b)] or 4
  if rank ~= other then return rank < other end
  if rank == 3 then return b and not a end
  return rank < 3 and a < b
end

-- Lua's own order changes from one process to the next.
replacements.pairs = host.keep_caller(function(subject)
  local metatable = getmetatable(subject)
  if type(metatable) == "table" and metatable.__pairs then return raw_pairs(subject) end
  if type(subject) ~= "table" then
    error("bad argument #1 to 'pairs' (table expected, got " .. type(subject) .. ")", CALLER)
  end
  local keys, position = {}, 0
  for key in next, subject do
    keys[#keys + 1] = key
  end
  sort(keys, is_before)
  return function()
    repeat
      position = position + 1
    until keys[position] == nil or rawget(subject, keys[position]) ~= nil
    local key = keys[position]
    if key == nil then return nil, nil end
    return key, rawget(subject, key)
  end, subject, nil
end)

---@param ok boolean
---@return boolean, any ...
local function after_protected(ok, ...)
  if ok then return true, ... end
  host.check((...))
  return false, host.caught((...))
end

function replacements.pcall(...) return after_protected(raw_pcall(...)) end

-- The handler runs after the stack has unwound, so that it never sees an interrupt.
function replacements.xpcall(fn, handler, ...)
  return (function(ok, ...)
    if ok then return true, ... end
    return false, (select(2, raw_xpcall(handler, host.caught, (...))))
  end)(after_protected(raw_pcall(fn, ...)))
end

for name, replacement in next, replacements do
  _G[name] = replacement
end

---@type table<thread, boolean>
local own_coroutines = setmetatable({}, { __mode = "k" })

-- A wait for the cluster inside the script's own coroutine is passed on to whoever runs the script.
---@param thread thread
---@param ok boolean
---@return boolean, any ...
local function forward_waits(thread, ok, ...)
  if ok and (...) == host.pending then return forward_waits(thread, raw_resume(thread, raw_yield(...))) end
  return ok, ...
end

---@param thread thread
---@return boolean, any ...
local function resume(thread, ...)
  own_coroutines[thread] = true
  return forward_waits(thread, raw_resume(thread, ...))
end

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
