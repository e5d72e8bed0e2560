-- Controllers: again and again, a share of a Deployment's pods crashes, stays down for a while, and recovers.

needs "controllers"
local standard = require "kwok-sim.standard"
local a = args { nodes = 10, replicas = 100, rounds = 3, share = "20%", down = "1s" }

standard.nodes("node", a.nodes)
local app = scale("deployment", "app", 1, { standard.pod, { replicas = a.replicas } }):wait "ready"

---Records how long the Deployment's controller takes to count this many ready pods.
---@param name string
---@param ready integer
local function time_until_status_shows(name, ready)
  local start = now()
  while app:get(".status.readyReplicas // 0")[1] ~= ready do
    assert(now() - start < 300, ("the Deployment did not report %d ready pods within 5 minutes"):format(ready))
    sleep "5ms"
  end
  record(name, now() - start)
end

local crashes = 0
for _ = 1, a.rounds do
  local victims = app:pods():pick(a.share)
  crashes = crashes + #victims

  phase("crash", function()
    victims:fail "crash"
    time_until_status_shows("noticed_seconds", a.replicas - #victims)
  end)
  sleep(a.down)
  phase("recovery", function()
    victims:recover()
    time_until_status_shows("noticed_seconds", a.replicas)
    app:wait "ready"
  end)
end

expect("recovery/pod.ready", "count == " .. crashes, "errors == 0", "p99 < 30s")
