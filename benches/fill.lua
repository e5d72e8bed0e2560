-- Fills a cluster and empties it again, as fast as it answers.

local a = args { nodes = 5000, pods = 150000 }
options { qps = 0 }

scale("node", "worker", a.nodes):wait "ready"
phase("pods", function()
  scale("pod", "web", a.pods):wait "ready"
  scale("pod", "web", 0):wait "gone"
end)
scale("node", "worker", 0):wait "gone"

expect("pod.ready", "count == " .. a.pods)
expect("pod.gone", "count == " .. a.pods)
