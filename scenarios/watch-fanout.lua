-- The API server: how long a write takes to reach a watcher for each node, and watchers of everything.

local a = args { nodes = 100, controllers = 20, pods = 300, rate = 50 }

---@param index integer
---@return string
local function node(index) return ("fanout-%06d"):format(index % a.nodes) end

scale("node", "fanout", { to = a.nodes, rate = 500 }):wait "ready"

---Creates, changes and deletes pods. They are bound from the start, so that each write reaches their node's watcher.
---@param name string
local function write_pods(name)
  local pods = scale("pod", name, { to = a.pods, rate = a.rate }, function(index) return { nodeName = node(index) } end)
  pods:wait("ready"):patch({ metadata = { labels = { changed = "yes" } } }, { rate = a.rate })
  pods:delete({ rate = a.rate }):wait "gone"
end

phase("kubelets", function()
  local function own_pods(index) return { ["spec.nodeName"] = node(index) } end
  watchers("pod", a.nodes, { namespace = "*", fields = own_pods })
  write_pods "one-each"
end)

phase("controllers", function()
  watchers("pod", a.controllers, { namespace = "*" })
  write_pods "all"
end)

expect("kubelets/watch.pods", "count == " .. 3 * a.pods, "p99 < 1s")
expect("controllers/watch.pods", "count == " .. 3 * a.pods * a.controllers, "p99 < 1s")
