-- Controllers: many Jobs at once, whose pods run briefly and sometimes fail.

needs "controllers"
local standard = require "kwok-sim.standard"
local a = args { nodes = 10, jobs = 20, pods = 5, run = "1s", failures = 0.0 }
options { kubelet = { start = { "50ms", "200ms" }, run = a.run, failures = a.failures } }

standard.nodes("node", a.nodes)
phase("burst", function()
  scale("job", "batch", { to = a.jobs, rate = math.huge }, { replicas = a.pods }):wait "done"
end)

-- A Job that gives up counts as an error.
expect("burst/job.done", "errors == 0", "p99 < 2m")
