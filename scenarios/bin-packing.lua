-- Scheduler: place a mix of CPU and GPU pods, and record where they landed.

local placement = require "kwok-sim.placement"
local standard = require "kwok-sim.standard"
local a = args { nodes = 20, pods = 100, gpu_share = 0.3, rate = 100 }
options { split_by = "class" }

local GPU = "nvidia.com/gpu"

---@param index integer
---@return table
local function gpu_node(index)
  return {
    allocatable = { cpu = 32, memory = "128Gi", [GPU] = 4 },
    labels = { [standard.ZONE] = "zone-" .. index % 2 },
  }
end

---@return table
local function cpu_or_gpu_pod()
  if math.random() < a.gpu_share then
    return { labels = { class = "gpu" }, requests = { cpu = 4, memory = "16Gi" }, limits = { [GPU] = 1 } }
  end
  local cpus = math.random(3)
  return { labels = { class = "cpu" }, requests = { cpu = cpus, memory = 4 * cpus .. "Gi" } }
end

-- No scheduler takes this pod, so it stays pending. What is free on a node that has no room for it is stranded.
local whole_node = { name = "c", image = "busybox", resources = { limits = { cpu = 16, [GPU] = 4 } } }
define("training", {
  object = { apiVersion = "v1", kind = "Pod", spec = { schedulerName = "nobody", containers = { whole_node } } },
})

local nodes = scale("node", "node", { to = a.nodes, rate = 500 }, gpu_node):wait "ready"
phase("measured", function()
  scale("pod", "work", { to = a.pods, rate = a.rate }, cpu_or_gpu_pod):wait "scheduled"
end)

scale("training", "next", 1)
placement.record(nodes, { by = standard.ZONE })

expect("measured/pod.scheduled", "count == " .. a.pods, "errors == 0")
