-- Scheduler: required pod affinity by zone, with all nodes in one zone.

needs "scheduler"
local standard = require "kwok-sim.standard"
local a = standard.args(50, 50, 100)

local together = { labelSelector = { matchLabels = { color = "blue" } }, topologyKey = standard.ZONE }
local pod = {
  labels = { color = "blue" },
  spec = { affinity = { podAffinity = { requiredDuringSchedulingIgnoredDuringExecution = { together } } } },
}

standard.nodes("node", a.nodes)
standard.warm_up(a.warm_up, pod)
standard.measure(a, pod)
