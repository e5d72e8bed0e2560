-- Controllers: Deployments get rolling updates, and are then replaced at a steady rate.

needs "controllers"
local standard = require "kwok-sim.standard"
local a = args { nodes = 10, deployments = 10, replicas = 4, rollouts = 2, rate = 2, duration = "5s" }

standard.nodes("node", a.nodes)
local apps = scale("deployment", "app", a.deployments, { replicas = a.replicas }):wait "ready"

phase("rollout", function()
  for version = 1, a.rollouts do
    apps:patch(('.spec.template.spec.containers[0].image = "app:%d"'):format(version)):wait "ready"
  end
end)
phase("churn", function()
  apps:churn({ rate = a.rate, duration = a.duration }):wait("ready"):wait "gone"
end)

expect("rollout/deployment.ready", "p99 < 1m", "count == " .. a.rollouts * a.deployments)
expect("churn/deployment.gone", "p99 < 30s")
