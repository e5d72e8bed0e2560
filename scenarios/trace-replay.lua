-- Replay a trace as pods, or with kind=job as Jobs, and time each class of work.
-- The trace has the columns arrival (seconds from its start), class, cpu, memory and seconds (how long it runs).

local standard = require "kwok-sim.standard"
local a = args { trace = "data/sample-trace.csv", kind = "pod", nodes = 10, speed = 1.0 }
options { split_by = "class" }

if a.kind ~= "pod" and a.kind ~= "job" then error("kind must be pod or job") end
if a.kind == "job" then needs "controllers" end
if a.speed <= 0 then error("speed must be above 0") end

local rows = data(a.trace)
local offsets = {}
for number, row in ipairs(rows) do
  for _, column in ipairs { "arrival", "class", "cpu", "memory", "seconds" } do
    if row[column] == nil then error(("%s: row %d has no %s"):format(a.trace, number, column)) end
  end
  if not math.type(row.arrival) or not math.type(row.seconds) then
    error(("%s: row %d needs numbers for arrival and seconds"):format(a.trace, number))
  end
  offsets[number] = row.arrival / a.speed
end

---@param index integer
---@return table
local function from_its_row(index)
  local row = rows[index + 1]
  return {
    labels = { class = tostring(row.class) },
    requests = { cpu = row.cpu, memory = row.memory },
    kubelet = { run = row.seconds / a.speed },
  }
end

standard.nodes("node", a.nodes)
phase("replay", function()
  every("1s", function() record("pods.pending", #find("pod", { fields = { ["status.phase"] = "Pending" } })) end)
  scale(a.kind, "work", { at = offsets }, from_its_row):wait "done"
end)

expect("replay/" .. a.kind .. ".done", "count == " .. #rows)
expect("replay/pod.scheduled{class=*}", "errors == 0", "p99 < 5m")
