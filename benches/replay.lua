-- Replays a trace as ConfigMaps, each with parameters from its own row.

local a = args { trace = "" }
options { split_by = "class" }

local rows = data(a.trace)
local offsets = {}
for number, row in ipairs(rows) do
  offsets[number] = row.arrival
end

scale("configmap", "row", { at = offsets }, function(index) return { labels = { class = rows[index + 1].class } } end)
expect("api.create.configmaps", "count == " .. #rows)
