-- The nodes, pods and phases that Kubernetes' own scheduler benchmarks use.

local standard = {}

standard.HOST = "kubernetes.io/hostname"
standard.ZONE = "topology.kubernetes.io/zone"

---A pod's usual requests.
standard.pod = { requests = { cpu = "100m", memory = "500Mi" } }

---The usual args: sizes, and the rate of the measured pods. By default they come in one burst.
---@param nodes integer
---@param warm_up integer
---@param pods integer
---@return { nodes: integer, warm_up: integer, pods: integer, rate: number }
function standard.args(nodes, warm_up, pods)
  return args { nodes = nodes, warm_up = warm_up, pods = pods, rate = math.huge }
end

---Ready nodes of 4 CPUs, 32Gi and 110 pods, spread evenly over `zones` zones named zone-0 upward.
---@param name string
---@param count integer
---@param zones? integer
---@return Group
function standard.nodes(name, count, zones)
  local function params(index)
    return {
      allocatable = { cpu = 4, memory = "32Gi", pods = 110 },
      labels = { [standard.ZONE] = "zone-" .. index % (zones or 1) },
    }
  end

  return scale("node", name, { to = count, rate = 500 }, params):wait "ready"
end

---Pods that fill the cluster and warm the scheduler's caches, in a phase of their own.
---@param count integer
---@param params? Edit|EditOf
---@param name? string
---@return Group
function standard.warm_up(count, params, name)
  local pods
  phase("warm-up", function()
    local burst = { to = count, rate = math.huge }
    pods = scale("pod", name or "warm-up", burst, { standard.pod, params or {} })
    if count > 0 then pods:wait "ready" end
  end)
  return pods
end

---The measured pods, with the expectations that every scheduler workload shares.
---@param sizes { pods: integer, rate: number }
---@param params? Edit|EditOf
---@param meanwhile? fun() Starts what is to disturb the scheduler.
---@param name? string
function standard.measure(sizes, params, meanwhile, name)
  phase("measured", function()
    if meanwhile then meanwhile() end

    local pace = { to = sizes.pods, rate = sizes.rate }
    scale("pod", name or "measured", pace, { standard.pod, params or {} }):wait "scheduled"
  end)

  expect("measured/pod.scheduled", "count == " .. sizes.pods, "errors == 0", "p99 < 5m")
  expect("measured/api.create.pods", "errors == 0")
end

---Makes a PriorityClass of the value 10, whose pods the scheduler takes first and may preempt others for.
---@return string name
function standard.urgent_class()
  apply { apiVersion = "scheduling.k8s.io/v1", kind = "PriorityClass", metadata = { name = "urgent" }, value = 10 }
  return "urgent"
end

---A pod that fits on none of the standard nodes. Its kind keeps it out of the pod metrics.
---@param priority_class? string
function standard.define_oversized(priority_class)
  local container = { name = "c", image = "busybox", resources = { requests = { cpu = 9 } } }
  local spec = { containers = { container }, priorityClassName = priority_class }
  define("oversized", { object = { apiVersion = "v1", kind = "Pod", spec = spec } })
end

return standard
