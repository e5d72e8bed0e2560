-- Holds a number of ready pods, and replaces them steadily.

local a = args { nodes = 100, pods = 2000, rate = 200, seconds = 600 }

scale("node", "worker", { to = a.nodes, rate = math.huge }):wait "ready"
local pods = scale("pod", "web", { to = a.pods, rate = math.huge }):wait "ready"
phase("churn", function() pods:churn { rate = a.rate, duration = a.seconds }:wait "ready" end)

expect("pod.ready", "errors == 0", "unfinished == 0")
