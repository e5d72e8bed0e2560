-- Node groups: pods wait for capacity, a MachineSet grows, and chosen nodes are removed.

local a = args { nodes = 6, pods_per_node = 4, boot = "1s", remove = 2 }

local pool = nodegroup("machineset", "pool", {
  max = a.nodes,
  boot = a.boot,
  node = { allocatable = { cpu = a.pods_per_node } },
})

phase("grow", function()
  local pods = scale("pod", "web", a.nodes * a.pods_per_node, { requests = { cpu = 1 } })
  pool:resize(a.nodes):wait "ready"
  pods:wait "ready"
end)

phase("shrink", function()
  scale("pod", "web", 0):wait "gone"
  pool:remove(pool:nodes():pick(a.remove)):wait "gone"
end)

expect("grow/machineset.ready", "max < 1m")
expect("shrink/machineset.gone", "max < 30s")
