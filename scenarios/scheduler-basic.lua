-- Scheduler: plain pods on equal nodes.

local standard = require "kwok-sim.standard"
local a = standard.args(50, 50, 200)

standard.nodes("node", a.nodes)
standard.warm_up(a.warm_up)
standard.measure(a)
