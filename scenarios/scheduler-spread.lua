-- Scheduler: topology spread over three zones, with a skew of at most 5.

needs "scheduler"
local standard = require "kwok-sim.standard"
local a = standard.args(50, 100, 100)

local spread = {
  maxSkew = 5,
  topologyKey = standard.ZONE,
  whenUnsatisfiable = "DoNotSchedule",
  labelSelector = { matchLabels = { color = "blue" } },
}

standard.nodes("node", a.nodes, 3)
standard.warm_up(a.warm_up)
standard.measure(a, { labels = { color = "blue" }, spec = { topologySpreadConstraints = { spread } } })
