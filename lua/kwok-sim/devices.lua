-- Devices for dynamic resource allocation: what a driver would publish for its nodes, and the claims of pods.

local devices = {}

---The driver of devices that name none. It also names their DeviceClass.
devices.DRIVER = "gpu.kwok-sim.example"

local API_VERSION = "resource.k8s.io/v1"
-- Kubernetes allows no more in one ResourceSlice.
local MOST_DEVICES = 128

---For each driver, how many of its devices each node has, by the node's uid.
---@type table<string, table<string, integer>>
local provided = {}
---The claim templates that exist, by `namespace/name`.
---@type table<string, boolean>
local templates = {}
local groups_of_slices = 0

---@class DeviceSpec
---@field count? integer How many devices each node has. The default is 1.
---@field driver? string
---@field attributes? table<string, string|integer|boolean> What claims can select the devices by.
---@field capacity? table<string, string> Quantities, such as `{ memory = "80Gi" }`.

---@class ClaimSpec
---@field count? integer How many devices each pod gets. The default is 1.
---@field driver? string
---@field selector? string A CEL expression on `device`.
---@field namespace? string Where the pods are, if not in the run's namespace.

---@param spec table
---@param known table<string, boolean>
local function check_fields(spec, known)
  for name in pairs(spec) do
    if not known[name] then error(("the spec has no field %q"):format(name), 3) end
  end

  local count = spec.count or 1
  if math.type(count) == nil or count % 1 ~= 0 or count < 1 or count > MOST_DEVICES then
    error(("count must be a whole number from 1 to %d, not %s"):format(MOST_DEVICES, count), 3)
  end
end

local ATTRIBUTE_TYPES = { string = "string", number = "int", boolean = "bool" }

---@param spec DeviceSpec
---@return table[]
local function device_list(spec)
  local attributes = {}
  for name, value in pairs(spec.attributes or {}) do
    attributes[name] = { [ATTRIBUTE_TYPES[type(value)] or "string"] = value }
  end
  local capacity = {}
  for name, amount in pairs(spec.capacity or {}) do
    capacity[name] = { value = amount }
  end

  local list = {}
  for number = 1, spec.count or 1 do
    list[number] = { name = ("device-%d"):format(number - 1), attributes = attributes, capacity = capacity }
  end
  return list
end

---@param driver string
local function add_class(driver)
  define("resourceslice", { object = { apiVersion = API_VERSION, kind = "ResourceSlice" } })

  local of_driver = { cel = { expression = ("device.driver == %q"):format(driver) } }
  apply { apiVersion = API_VERSION, kind = "DeviceClass", metadata = { name = driver },
    spec = { selectors = { of_driver } } }
end

---Gives each node a ResourceSlice, unless it has the driver's already, and makes the driver's DeviceClass.
---@param nodes Group
---@param spec? DeviceSpec
---@return Group slices
function devices.provide(nodes, spec)
  spec = spec or {}
  check_fields(spec, { count = true, driver = true, attributes = true, capacity = true })

  local driver = spec.driver or devices.DRIVER
  if not provided[driver] then
    provided[driver] = {}
    add_class(driver)
  end

  local count = spec.count or 1
  local owners = {}
  for _, node in ipairs(nodes:get "{ apiVersion, kind, name: .metadata.name, uid: .metadata.uid }") do
    local earlier = node ~= null and provided[driver][node.uid]
    if earlier and earlier ~= count then
      error(("the node %s has %d devices of %s already"):format(node.name, earlier, driver), 2)
    elseif earlier == nil then
      provided[driver][node.uid] = count
      owners[#owners + 1] = node
    end
  end

  local list = device_list(spec)
  local function slice(index)
    -- A group without members is still rendered once.
    local node = owners[index + 1] or { name = "none" }
    local pool = { name = node.name, generation = 1, resourceSliceCount = 1 }
    return {
      metadata = { ownerReferences = { node } },
      spec = { driver = driver, nodeName = node.name, pool = pool, devices = list },
    }
  end

  groups_of_slices = groups_of_slices + 1
  return scale("resourceslice", "devices-" .. groups_of_slices, { to = #owners, rate = 500 }, slice)
end

---Makes a ResourceClaimTemplate, and returns the params that give a pod, or a workload's pods, a claim from it.
---@param name string The name of the template, and of the claim inside the pod.
---@param spec? ClaimSpec
---@return Edit
function devices.claim(name, spec)
  spec = spec or {}
  check_fields(spec, { count = true, driver = true, selector = true, namespace = true })

  local key = (spec.namespace or "") .. "/" .. name
  if templates[key] then error(("the claim %q was made before: use the params that that call gave"):format(name), 2) end
  templates[key] = true

  local wanted = {
    deviceClassName = spec.driver or devices.DRIVER,
    count = spec.count or 1,
    selectors = spec.selector and { { cel = { expression = spec.selector } } },
  }
  apply {
    apiVersion = API_VERSION,
    kind = "ResourceClaimTemplate",
    metadata = { name = name, namespace = spec.namespace },
    spec = { spec = { devices = { requests = { { name = "devices", exactly = wanted } } } } },
  }

  return ([[
    .spec.resourceClaims += [{ name: %q, resourceClaimTemplateName: %q }]
    | .containers[0].resources.claims += [{ name: %q }]
  ]]):format(name, name, name)
end

return devices
