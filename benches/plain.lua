-- A burst of pods that ask only for CPU, on default nodes, for the real scheduler.

local a = args { nodes = 500, pods = 3000 }
options { qps = 0 }

scale("node", "node", a.nodes):wait "ready"
phase("measured", function()
  scale("pod", "measured", a.pods, { requests = { cpu = "100m" } }):wait "scheduled"
end)
