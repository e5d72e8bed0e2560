-- Ramp nodes and pods up, wait until they are ready, and ramp the pods down again.

local a = args { nodes = 100, pods = 2000, rate = 200 }

phase("ramp", function()
  scale("node", "worker", { to = a.nodes, over = "2s" }, ".allocatable.cpu = 8"):wait "ready"
  scale("pod", "web", { to = a.pods, rate = a.rate }, { requests = { cpu = "100m" } }):wait "ready"
end)

phase("drain", function()
  scale("pod", "web", { to = 0, rate = a.rate }):wait "gone"
  scale("node", "worker", { to = 0, over = "2s" }):wait "gone"
end)

-- Kubernetes' own objectives: a write within 1 s, and pod start-up within 5 s.
expect("api.create.pods", "p99 < 1s", "errors == 0")
expect("ramp/pod.ready", "p99 < 5s")
expect("drain/pod.gone", "p99 < 5s")
