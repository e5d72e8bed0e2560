-- Scheduler: required node affinity for one of two zones, which every node satisfies.

needs "scheduler"
local standard = require "kwok-sim.standard"
local a = standard.args(50, 50, 100)

local zones = { key = standard.ZONE, operator = "In", values = { "zone-0", "zone-1" } }
local required = { nodeSelectorTerms = { { matchExpressions = { zones } } } }
local pod = { spec = { affinity = { nodeAffinity = { requiredDuringSchedulingIgnoredDuringExecution = required } } } }

standard.nodes("node", a.nodes)
standard.warm_up(a.warm_up, pod)
standard.measure(a, pod)
