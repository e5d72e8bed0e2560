-- Scheduler: each pod claims GPUs from a template, by dynamic resource allocation.
-- Each claim needs free devices, so (warm_up + pods) * gpus_per_pod must not exceed nodes * gpus_per_node.

needs("scheduler", "controllers")
local devices = require "kwok-sim.devices"
local standard = require "kwok-sim.standard"
local a = args { nodes = 20, warm_up = 20, pods = 100, rate = math.huge, gpus_per_node = 8, gpus_per_pod = 1 }

devices.provide(standard.nodes("node", a.nodes), { count = a.gpus_per_node })
local pod = devices.claim("gpu", { count = a.gpus_per_pod })

standard.warm_up(a.warm_up, pod)
standard.measure(a, pod)
