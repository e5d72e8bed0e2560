-- Scheduler: each pod has a claim that waits for it, and then gets a volume in the zone of the pod's node.

needs("scheduler", "controllers")
local standard = require "kwok-sim.standard"
local volumes = require "kwok-sim.volumes"
local a = args { nodes = 30, zones = 3, warm_up = 20, pods = 100, rate = math.huge, provision = "0s" }

standard.nodes("node", a.nodes, a.zones)
local class = volumes.class("zonal", { wait_for_consumer = true, after = a.provision })
scale("persistentvolumeclaim", "warm-up", { to = a.warm_up, rate = 500 }, { storageClassName = class })
scale("persistentvolumeclaim", "measured", { to = a.pods, rate = 500 }, { storageClassName = class })

standard.warm_up(a.warm_up, volumes.mount "warm-up")
standard.measure(a, volumes.mount "measured")
