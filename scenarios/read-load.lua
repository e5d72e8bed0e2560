-- The API server: lists of pods from the cache and consistent ones, whole and in pages, and gets.

local a = args { nodes = 10, pods = 500, lists = 5, gets = 100, page = 100, duration = "5s", accept = "json" }

scale("node", "reader", { to = a.nodes, rate = 500 }):wait "ready"
local function on_a_node(index) return { nodeName = ("reader-%06d"):format(index % a.nodes) } end
local pods = scale("pod", "read", { to = a.pods, rate = 200 }, on_a_node):wait "ready"

---A phase of lists.
---@param name string
---@param what Reads
local function list(name, what)
  what.accept = a.accept
  phase(name, function() read("pod", what, { rate = a.lists, duration = a.duration }) end)
end

list("cached", { cached = true })
list("consistent", {})
list("paged", { limit = a.page })
-- This is what a kubelet asks for when it starts.
list("one-node", { namespace = "*", cached = true, fields = { ["spec.nodeName"] = "reader-000000" } })

phase("gets", function() pods:read({ rate = a.gets, duration = a.duration }, { accept = a.accept }) end)

-- Kubernetes' own objectives: a list within 30 s, and a get within 1 s.
expect("*/api.list.pods", "errors == 0", "p99 < 30s")
expect("gets/api.get.pods", "errors == 0", "p99 < 1s")
