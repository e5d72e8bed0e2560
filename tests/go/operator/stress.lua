-- Creates, patches, resizes and deletes Apps, and times how long the operator takes over each step.
-- Build ./cmd/operator, and pass the program to --exec.
local a = args { apps = 50, rate = 50 }
options { wait_timeout = "1m" }

-- Only the storage version is used, so the operator need not serve the CRD's conversion webhook.
apply "config/crd.yaml"
define("app", {
  template = "{ apiVersion: demo.example.com/v1, kind: App, spec: { replicas: 1, image: 'web:1' } }",
  states = { reconciled = ".status.observedGeneration == .metadata.generation" },
})

-- The first App waits for the operator to start and to win its election, so that the phases measure neither.
scale("app", "first", 1):wait "reconciled"
scale("app", "first", 0):wait "gone"

local apps
phase("create", function()
  apps = scale("app", "web", { to = a.apps, rate = a.rate }):wait "reconciled"
end)

phase("patch", function()
  apps:patch({ spec = { image = "web:2" } }, { rate = a.rate }):wait "reconciled"
end)

phase("resize", function()
  apps:resize({ to = 3, rate = a.rate }):wait "reconciled"
end)
local deployments = find("deployments", { labels = "demo.example.com/app" })
assert(deployments:replicas() == 3 * a.apps, "each Deployment must follow its App's size")

phase("delete", function()
  scale("app", "web", { to = 0, rate = a.rate }):wait "gone"
end)

expect("create/app.reconciled", "count == " .. a.apps, "p99 < 20s")
expect("patch/app.reconciled", "count == " .. a.apps, "p99 < 20s")
expect("resize/app.reconciled", "count == " .. a.apps, "p99 < 20s")
expect("delete/app.gone", "count == " .. a.apps, "p99 < 20s")
expect("api.*", "errors == 0")
