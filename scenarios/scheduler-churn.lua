-- Scheduler: plain pods, while a node, an oversized pod and a Service are replaced every second.

needs "scheduler"
local standard = require "kwok-sim.standard"
local a = standard.args(100, 0, 200)
standard.define_oversized(standard.urgent_class())

standard.nodes("node", a.nodes)
standard.warm_up(a.warm_up)
-- The changing node has no room, so that no measured pod goes with it.
local changing = {
  scale("node", "changing", 1, { allocatable = { pods = 0 } }),
  scale("oversized", "oversized", 1),
  scale("service", "changing", 1),
}
local function replace()
  for _, group in ipairs(changing) do
    group:churn { rate = 100, duration = "10ms" }
  end
end
standard.measure(a, {}, function()
  replace()
  every("1s", replace)
end)
