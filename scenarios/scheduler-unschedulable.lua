-- Scheduler: plain pods, while a pod that fits nowhere arrives every 200 ms.

needs "scheduler"
local standard = require "kwok-sim.standard"
local a = standard.args(50, 10, 200)
standard.define_oversized(standard.urgent_class())

standard.nodes("node", a.nodes)
standard.warm_up(a.warm_up)
standard.measure(a, {}, function()
  scale("oversized", "oversized", 1)
  every("200ms", function(n) scale("oversized", "oversized", 1 + n) end)
end)
