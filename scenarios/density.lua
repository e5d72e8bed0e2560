-- Controllers: fill the nodes with one Deployment, then time the start of one-pod Deployments.

needs "controllers"
local standard = require "kwok-sim.standard"
local a = args { nodes = 10, pods_per_node = 30, probes = 25, rate = 5 }

local tiny = { requests = { cpu = "1m", memory = "10Mi" } }
standard.nodes("node", a.nodes)

phase("saturate", function()
  scale("deployment", "filler", 1, { tiny, { replicas = a.nodes * a.pods_per_node } }):wait "ready"
end)
phase("probe", function()
  scale("deployment", "probe", { to = a.probes, rate = a.rate }, tiny):wait "ready"
end)

-- Kubernetes' own objectives: pod start-up within 5 s, and a write within 1 s.
expect("probe/pod.ready", "p99 < 5s", "count == " .. a.probes)
expect("api.create.deployments", "p99 < 1s")
