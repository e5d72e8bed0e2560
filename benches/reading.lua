-- One kind of read load on pods that are there already, as fast as the server answers.

options { kubelet = false, qps = 0, concurrency = 8, request_timeout = "5m" }
local a = args { load = "lists", count = 100, accept = "json", watchers = 1000 }

local loads = {}

function loads.fill()
  scale("pod", "p", a.count, { nodeName = "none" })
end

function loads.lists()
  read("pod", { cached = true, accept = a.accept }, { count = a.count })
end

function loads.gets()
  read("pod", { name = "p-000000", cached = true }, { count = a.count })
end

function loads.events()
  watchers("pod", a.watchers, { namespace = "watched" })
  scale("pod", "watched/p", { to = a.count, rate = 100 })
end

function loads.kubelets()
  local function node(index) return "node-" .. index % a.watchers end
  watchers("pod", a.watchers, { namespace = "*", fields = function(index) return "spec.nodeName=" .. node(index) end })
  scale("pod", "bound/p", { to = a.count, rate = 100 }, function(index) return { nodeName = node(index) } end)
end

phase("load", loads[a.load])
