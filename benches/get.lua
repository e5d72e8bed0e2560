-- Reads a field of every pod, while paced requests go on beside it.

local a = args { pods = 150000 }
options { qps = 0 }

scale("node", "worker", a.pods // 30):wait "ready"
local pods = scale("pod", "web", a.pods):wait "ready"

parallel(function()
  phase("beside", function() scale("configmap", "probe", { to = 1000, rate = 100 }) end)
end, function()
  local start = now()
  local nodes = pods:get ".spec.nodeName"
  record("get.seconds", now() - start)

  collectgarbage()
  record("get.lua_mib", collectgarbage "count" / 1024)
  record("get.results", #nodes)
end)
expect("get.results", "last == " .. a.pods)
