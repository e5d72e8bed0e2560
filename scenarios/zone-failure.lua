-- Controllers: one of three zones fails, its pods move elsewhere, and the zone comes back.
-- The controller-manager evicts from one node of a zone every 10 s, so large zones take long.

needs("scheduler", "controllers")
local standard = require "kwok-sim.standard"
local a = args { nodes = 6, replicas = 30, mode = "notready", tolerate = 1, recover = true }

local function brief(taint)
  return { key = "node.kubernetes.io/" .. taint, operator = "Exists", effect = "NoExecute",
    tolerationSeconds = a.tolerate }
end

standard.nodes("node", a.nodes, 3)
local pod = { replicas = a.replicas, spec = { tolerations = { brief "not-ready", brief "unreachable" } } }
local app = scale("deployment", "app", 1, { standard.pod, pod }):wait "ready"
local zone = find("node", { labels = { [standard.ZONE] = "zone-0", ["kwok.x-k8s.io/kwokctl-scale"] = "node" } })
local stranded = zone:pods()

phase("outage", function()
  zone:fail(a.mode)
  stranded:wait "terminating"
  app:wait "ready"
end)
if a.recover then
  phase("recovery", function()
    zone:recover():wait "ready"
    stranded:wait "gone"
  end)
end

expect("outage/pod.ready", "p99 < 30s", "count >= " .. #stranded)
