-- Where pods have landed: how much of the nodes they use, what is left stranded, and how evenly they are spread.

local placement = {}

---Thousandths of each resource, by its name. In that unit, sums of quantities such as 100m are exact.
---@alias Amounts table<string, number>

---@class PlacedNode
---@field allocatable Amounts
---@field requested Amounts
---@field labels table<string, string>

---A pod as `POD` gives it.
---@class PodRequests
---@field node? string
---@field has_ended boolean
---@field containers table<string, string>[]
---@field init { requests: table<string, string>, is_sidecar: boolean }[]
---@field whole? table<string, string>
---@field overhead? table<string, string>

local NODE = "{ name: .metadata.name, labels: .metadata.labels, allocatable: .status.allocatable }"
local POD = [[{
  node: .spec.nodeName,
  has_ended: (.status.phase == "Succeeded" or .status.phase == "Failed"),
  containers: [.spec.containers[].resources.requests // empty],
  init: [.spec.initContainers[]? | { requests: (.resources.requests // {}), is_sidecar: (.restartPolicy == "Always") }],
  whole: .spec.resources.requests,
  overhead: .spec.overhead
}]]

---What a pod takes of a node's `pods`.
local ONE = 1000.0

---@type table<string, number>
local SUFFIXES = {
  n = 1e-9, u = 1e-6, m = 1e-3, k = 1e3, M = 1e6, G = 1e9, T = 1e12, P = 1e15, E = 1e18,
  Ki = 2 ^ 10, Mi = 2 ^ 20, Gi = 2 ^ 30, Ti = 2 ^ 40, Pi = 2 ^ 50, Ei = 2 ^ 60,
}

---@param quantities? table<string, string>
---@return Amounts
local function amounts_of(quantities)
  local amounts = {}
  for resource, quantity in next, quantities or {} do
    local digits, suffix = tostring(quantity):match "^(.-)(%a*)$"
    local thousandths = tonumber(digits) * (SUFFIXES[suffix] or 1) * 1000
    amounts[resource] = (thousandths + 0.5) // 1
  end
  return amounts
end

---@param total Amounts
---@param more Amounts
local function add(total, more)
  for resource, amount in next, more do
    total[resource] = (total[resource] or 0) + amount
  end
end

---@param total Amounts
---@param least Amounts
local function raise(total, least)
  for resource, amount in next, least do
    total[resource] = math.max(total[resource] or 0, amount)
  end
end

---What the scheduler sets aside for a pod: enough for its containers, or for its hungriest step of starting up.
---@param pod PodRequests
---@return Amounts
local function requests_of(pod)
  local sidecars = {}
  local starting = {}
  for _, container in ipairs(pod.init) do
    local step = amounts_of(container.requests)
    add(step, sidecars)
    raise(starting, step)
    if container.is_sidecar then sidecars = step end
  end

  local total = { pods = ONE }
  add(total, sidecars)
  for _, requests in ipairs(pod.containers) do
    add(total, amounts_of(requests))
  end
  raise(total, starting)

  for resource, amount in next, amounts_of(pod.whole) do
    total[resource] = amount
  end
  add(total, amounts_of(pod.overhead))
  return total
end

---The pods of a group that still exist and have not ended.
---@param pods Group
---@return PodRequests[]
local function active(pods)
  local found = {}
  for _, pod in ipairs(pods:get(POD)) do
    if pod ~= null and not pod.has_ended then found[#found + 1] = pod end
  end
  return found
end

---@param group Group
---@return PlacedNode[]
local function read_nodes(group)
  local nodes = {}
  local by_name = {}
  for _, node in ipairs(group:get(NODE)) do
    if node ~= null and node.allocatable then
      by_name[node.name] = { allocatable = amounts_of(node.allocatable), requested = {}, labels = node.labels or {} }
      nodes[#nodes + 1] = by_name[node.name]
    end
  end
  if #nodes == 0 then error(("placement.record needs nodes, and %s has none"):format(group), 3) end

  for _, pod in ipairs(active(group:pods())) do
    local node = by_name[pod.node]
    if node then add(node.requested, requests_of(pod)) end
  end
  return nodes
end

---The different requests among the pods that have no node, in any namespace.
---@return Amounts[]
local function pending_requests()
  local distinct = {}
  local seen = {}
  for _, pod in ipairs(active(find("pod", { namespace = "*", fields = { ["spec.nodeName"] = "" } }))) do
    local requests = requests_of(pod)
    local key = ""
    for resource, amount in pairs(requests) do
      key = ("%s%s=%.0f,"):format(key, resource, amount)
    end

    if not pod.node and not seen[key] then
      seen[key] = true
      distinct[#distinct + 1] = requests
    end
  end
  return distinct
end

---@param node PlacedNode
---@param resource string
---@return number
local function free(node, resource)
  return math.max(0, (node.allocatable[resource] or 0) - (node.requested[resource] or 0))
end

---@param requests Amounts
---@param node PlacedNode
---@return boolean
local function fits(requests, node)
  for resource, amount in next, requests do
    if amount > free(node, resource) then return false end
  end
  return true
end

---Whether pods are waiting, and the node has room for none of them.
---@param node PlacedNode
---@param pending Amounts[]
---@return boolean
local function is_stranded(node, pending)
  for _, requests in ipairs(pending) do
    if fits(requests, node) then return false end
  end
  return #pending > 0
end

---@param nodes PlacedNode[]
local function record_resources(nodes)
  local pending = pending_requests()
  local allocatable = {}
  local requested = {}
  local stranded = {}
  for _, node in ipairs(nodes) do
    add(allocatable, node.allocatable)
    add(requested, node.requested)
    for resource in next, is_stranded(node, pending) and node.allocatable or {} do
      stranded[resource] = (stranded[resource] or 0) + free(node, resource)
    end
  end

  for resource, total in pairs(allocatable) do
    local is_extended = resource:find("/", 1, true) ~= nil
    if total > 0 and (resource == "cpu" or resource == "memory" or is_extended) then
      record("placement." .. resource .. ".used", (requested[resource] or 0) / total, { higher_is_better = true })
      record("placement." .. resource .. ".stranded", (stranded[resource] or 0) / total)
    end
  end
end

---The most pods that any value of the label has, less the fewest. Without a label, each node stands alone.
---@param nodes PlacedNode[]
---@param label? string
---@return number
local function skew(nodes, label)
  local counts = {}
  for position, node in ipairs(nodes) do
    local domain = label and node.labels[label] or not label and position
    if domain then counts[domain] = (counts[domain] or 0) + (node.requested.pods or 0) / ONE end
  end
  if next(counts) == nil then error(("placement.record: no node has the label %s"):format(label), 3) end

  local fewest = math.huge
  local most = 0
  for _, count in next, counts do
    fewest = math.min(fewest, count)
    most = math.max(most, count)
  end
  return most - fewest
end

---Records the values `placement.*` for the pods that are on these nodes now.
---@param nodes Group
---@param how? { by: string? } `by` is the label over whose values the skew is taken.
function placement.record(nodes, how)
  if type(nodes) ~= "userdata" then error("placement.record needs a group of nodes", 2) end
  if type(how or {}) ~= "table" then error("placement.record takes its options as { by = LABEL }", 2) end
  for name in pairs(how or {}) do
    if name ~= "by" then error(("placement.record has no option %q, only by"):format(name), 2) end
  end

  local placed = read_nodes(nodes --[[@as Group]])
  local used = 0
  for _, node in ipairs(placed) do
    if node.requested.pods then used = used + 1 end
  end

  record("placement.skew", skew(placed, how and how.by))
  record("placement.nodes.used", used)
  record_resources(placed)
end

return placement
