-- Scheduler: each measured pod must preempt three of the four pods on a node.

needs "scheduler"
local standard = require "kwok-sim.standard"
local a = standard.args(5, 20, 5)

local urgent = standard.urgent_class()
standard.nodes("node", a.nodes)
local victims = standard.warm_up(a.warm_up, { requests = { cpu = "900m" } })
standard.measure(a, { requests = { cpu = "3000m" }, spec = { priorityClassName = urgent } })
print(a.warm_up - #victims .. " pods were preempted")
