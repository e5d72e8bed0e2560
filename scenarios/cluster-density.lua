-- Controllers: fill namespaces with Deployments, Services, Secrets and ConfigMaps, then replace some namespaces.

needs "controllers"
local standard = require "kwok-sim.standard"
local a = args { nodes = 10, namespaces = 10, replicas = 2, rate = 20, cycles = 1, churn = "20%" }

local workload = { replicas = a.replicas, requests = { cpu = "10m", memory = "10Mi" } }
local payload = { data = { text = ("x"):rep(1024) } }

---@param index integer
---@return table
local function for_a_deployment(index)
  return { selector = { ["app.kubernetes.io/instance"] = ("app-%06d"):format(index) } }
end

-- Each call makes only what is missing, so the same function fills the cluster and refills it.
---@return Group namespaces
local function fill()
  local teams = scale("namespace", "density", { to = a.namespaces, rate = a.rate })
  scale("secret", "keys", { to = 10, per = teams, rate = a.rate }, payload)
  scale("configmap", "settings", { to = 10, per = teams, rate = a.rate }, payload)
  scale("service", "app", { to = 5, per = teams, rate = a.rate }, for_a_deployment)
  scale("deployment", "app", { to = 5, per = teams, rate = a.rate }, workload):wait "ready"
  return teams
end

standard.nodes("node", a.nodes)

local teams
phase("fill", function() teams = fill() end)
for _ = 1, a.cycles do
  phase("churn", function()
    teams:pick(a.churn):delete({ rate = a.rate }):wait "gone"
    fill()
  end)
end

-- Kubernetes' own objectives: pod start-up within 5 s, and a write within 1 s.
expect("fill/deployment.ready", "count == " .. 5 * a.namespaces)
expect("fill/pod.ready", "p99 < 5s")
expect("api.create.*", "errors == 0", "p99 < 1s")
