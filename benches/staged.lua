-- Pods that someone else makes ready and deletes, on nodes that are theirs to drive too.

options { kubelet = false, qps = 0 }
local a = args { nodes = 100, pods = 2000, rate = 0 }
local rate = a.rate > 0 and a.rate or nil

-- kwok leaves the not-ready taint in place, so the pods are bound by hand and the nodes need only report.
define("node", { states = { ready = 'any(.status.conditions[]?; .type == "Ready" and .status == "True")' } })
scale("node", "n", a.nodes):wait "ready"

local function on_a_node(index) return { nodeName = ("n-%06d"):format(index % a.nodes) } end
scale("pod", "p", { to = a.pods, rate = rate }, on_a_node):wait "ready"
scale("pod", "p", { to = 0, rate = rate }):wait "gone"

expect("pod.ready", "count == " .. a.pods, "errors == 0")
