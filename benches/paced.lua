-- Nodes, and then pods at a steady rate until they are ready, and at the same rate until they are gone.

local a = args { nodes = 100, pods = 2000, rate = 100 }

scale("node", "worker", { to = a.nodes, rate = a.rate }):wait "ready"
scale("pod", "web", { to = a.pods, rate = a.rate }):wait "ready"
scale("pod", "web", { to = 0, rate = a.rate }):wait "gone"
scale("node", "worker", { to = 0, rate = a.rate }):wait "gone"

expect("pod.ready", "count == " .. a.pods, "errors == 0")
