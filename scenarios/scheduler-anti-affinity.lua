-- Scheduler: required pod anti-affinity by host, across two namespaces.
-- Each pod needs a node of its own, so warm_up + pods must not exceed nodes.

needs "scheduler"
local standard = require "kwok-sim.standard"
local a = standard.args(50, 10, 40)

local apart = {
  labelSelector = { matchLabels = { color = "green" } },
  topologyKey = standard.HOST,
  namespaces = { "neighbours", "measured" },
}
local pod = {
  labels = { color = "green" },
  spec = { affinity = { podAntiAffinity = { requiredDuringSchedulingIgnoredDuringExecution = { apart } } } },
}

standard.nodes("node", a.nodes)
standard.warm_up(a.warm_up, pod, "neighbours/warm-up")
standard.measure(a, pod, nil, "measured/measured")
