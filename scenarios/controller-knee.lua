-- Custom resources: find the rate at which a controller falls behind. Give it one with --exec.
-- The controller is to copy each Widget's generation into its status, as examples/widget-controller.rs does.

local search = require "kwok-sim.search"
local a = args { first = 10, most = 640, step_seconds = 2, limit_ms = 500 }

local version = {
  name = "v1",
  served = true,
  storage = true,
  subresources = { status = {} },
  schema = { openAPIV3Schema = { type = "object", ["x-kubernetes-preserve-unknown-fields"] = true } },
}
apply {
  apiVersion = "apiextensions.k8s.io/v1",
  kind = "CustomResourceDefinition",
  metadata = { name = "widgets.example.com" },
  spec = { group = "example.com", scope = "Namespaced", versions = { version },
    names = { kind = "Widget", plural = "widgets" } },
}
define("widget", {
  template = "{ apiVersion: example.com/v1, kind: Widget, spec: { size: {{ index }} } }",
  states = { reconciled = ".status.observedGeneration == .metadata.generation" },
})

-- The controller's start is no part of any step.
phase("warm-up", function() scale("widget", "first", 1):wait("reconciled", "1m") end)

local good, bad = search.knee(a.first, a.most, function(rate)
  local name = "rate-" .. rate
  local metrics = phase(name, function()
    scale("widget", name, { to = math.ceil(rate * a.step_seconds), rate = rate }):wait "reconciled"
  end)
  scale("widget", name, { to = 0, rate = math.huge }):wait "gone"
  local p99 = metrics["widget.reconciled"].p99_ms
  print(("%s a second: p99 %.0f ms"):format(rate, p99))
  return p99 <= a.limit_ms
end)

print(bad and ("the knee is between %s and %s a second"):format(good, bad)
  or ("it keeps up with %s a second"):format(good))
expect("rate-" .. a.first .. "/widget.reconciled", "p99 <= " .. a.limit_ms .. "ms")
