-- Five Deployments in each of many namespaces, as fast as the cluster answers.

local a = args { namespaces = 700 }
options { qps = 0 }

scale("deployment", "app", { to = 5, per = scale("namespace", "team", a.namespaces) })
expect("api.create.deployments", "count == " .. 5 * a.namespaces)
