-- The API server: create, patch and delete Deployments, Services, Secrets and ConfigMaps across namespaces.

local a = args { namespaces = 10, objects = 5, patches = 2, rate = 25 }

local payload = { data = { text = ("x"):rep(1024) } }
-- The Deployments have no pods, so that the load is on the API server alone.
local kinds = { deployment = { replicas = 0 }, service = {}, secret = payload, configmap = payload }

---Runs `step` for the four kinds side by side, each at the rate.
---@param step fun(kind: string, params: table)
local function for_each_kind(step)
  local branches = {}
  for kind, params in pairs(kinds) do
    branches[#branches + 1] = function() step(kind, params) end
  end
  parallel(table.unpack(branches))
end

local teams = scale("namespace", "api", { to = a.namespaces, rate = a.rate })

---@type table<string, Group>
local groups = {}
phase("create", function()
  for_each_kind(function(kind, params)
    groups[kind] = scale(kind, "load", { to = a.objects, per = teams, rate = a.rate }, params)
  end)
end)

phase("patch", function()
  for_each_kind(function(kind)
    for round = 1, a.patches do
      groups[kind]:patch({ metadata = { labels = { round = tostring(round) } } }, { rate = a.rate })
    end
  end)
end)

phase("delete", function()
  for_each_kind(function(kind) groups[kind]:delete({ rate = a.rate }):wait "gone" end)
end)

-- Kubernetes' own objective: a write within 1 s.
expect("api.*", "errors == 0", "p99 < 1s")
