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
  local m = metrics["widget.reconciled"]
  -- A short step ends before a small backlog shows in p99, so its overrun counts too.
  local overrun = m.count / m.rate - m.count / rate - m.min_ms / 1000
  print(("%s a second: p99 %.0f ms, %.0f ms behind"):format(rate, m.p99_ms, 1000 * math.max(overrun, 0)))
  return m.p99_ms <= a.limit_ms and overrun <= 0.05 * a.step_seconds
end)

print(bad and ("the knee is between %s and %s a second"):format(good, bad)
  or ("it keeps up with %s a second"):format(good))
expect("rate-" .. a.first .. "/widget.reconciled", "p99 <= " .. a.limit_ms .. "ms")
