-- One shape of work, at the size n. Each is a way in which a cost could grow faster than the work.

local a = args { shape = "", n = 0 }
local n = a.n
options { qps = 0, split_by = a.shape == "split_by" and "class" or nil }

---@type table<string, fun()>
local shapes = {}

function shapes.nodegroup()
  local pool = nodegroup("machineset", "pool", { max = n })
  pool:resize(n):wait "ready"
  pool:resize(0):wait "gone"
end

-- Nodes arrive one by one, while twenty times as many pods fit on none of them.
function shapes.pending()
  scale("pod", "large", 20 * n, { requests = { cpu = 1000 } })
  scale("node", "small", { to = n, rate = 50 }):wait "ready"
end

function shapes.find()
  scale("configmap", "g", n)
  for _ = 1, n do
    find("configmap", "g-000000")
  end
end

function shapes.grow()
  for size = 1, n do
    scale("configmap", "g", size)
  end
end

function shapes.grow_nodes()
  for size = 1, n do
    scale("node", "g", size)
  end
end

function shapes.shrink()
  for size = n, 0, -1 do
    scale("configmap", "g", size)
  end
end

function shapes.phases()
  for number = 1, n do
    phase("p" .. number, function() scale("configmap", "g" .. number, 1) end)
  end
end

function shapes.one_phase()
  for number = 1, n do
    phase("again", function() scale("configmap", "g" .. number, 1) end)
  end
end

function shapes.pages()
  scale("configmap", "g", n)
  read("configmap", { limit = 10 }, { count = 3 })
end

function shapes.per() scale("deployment", "app", { to = 5, per = scale("namespace", "team", n) }) end

function shapes.at()
  local offsets = {}
  for number = 1, n do
    offsets[number] = number / 2000
  end
  scale("configmap", "row", { at = offsets }, function(index) return { labels = { row = tostring(index) } } end)
end

function shapes.get() assert(#scale("configmap", "g", n):get ".metadata.name" == n) end

function shapes.record()
  for number = 1, n do
    record("sample", number)
  end
end

function shapes.split_by()
  scale("configmap", "g", n, function(index) return { labels = { class = "c" .. index % 50 } } end)
end

function shapes.stage()
  define("configmap", { states = { filled = '.data.filled == "yes"' } })
  stage("configmap", { patch = { data = { filled = "yes" } } })
  scale("configmap", "g", n):wait "filled"
end

function shapes.read() scale("configmap", "g", n):read() end

-- Each watcher selects one node's pods, as a kubelet does, and each gets ten events.
function shapes.watchers()
  watchers("pod", n, { fields = function(index) return { ["spec.nodeName"] = "node-" .. index } end })
  scale("pod", "web", 10 * n, function(index) return { nodeName = "node-" .. index % n } end)
end

shapes[a.shape]()
