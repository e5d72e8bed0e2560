-- StorageClasses whose claims are provisioned by stages, in place of a CSI driver.

local volumes = {}

local PROVISIONER = "volumes.kwok-sim.example"
local HOST = "kubernetes.io/hostname"
local ZONE = "topology.kubernetes.io/zone"

---The node that the scheduler has chosen for a claim's first pod, as a jq expression.
local SELECTED_NODE = '.metadata.annotations["volume.kubernetes.io/selected-node"]'

---From a claim to its volume. The placeholders are the provisioner, twice, and the volume's node affinity.
local VOLUME = [[{
  apiVersion: "v1",
  kind: "PersistentVolume",
  metadata: { name: ("pvc-" + .metadata.uid), annotations: { "pv.kubernetes.io/provisioned-by": %q } },
  spec: {
    storageClassName: .spec.storageClassName,
    accessModes: .spec.accessModes,
    volumeMode: .spec.volumeMode,
    capacity: .spec.resources.requests,
    persistentVolumeReclaimPolicy: "Delete",
    claimRef: { apiVersion: "v1", kind: "PersistentVolumeClaim",
      namespace: .metadata.namespace, name: .metadata.name, uid: .metadata.uid },
    csi: { driver: %q, volumeHandle: .metadata.uid },
    nodeAffinity: (%s)
  }
}]]

---What the controller-manager does to a claim once its volume exists. Doing it here spares a run that program.
local BINDING = [[
  .spec.volumeName = "pvc-" + .metadata.uid
  | .metadata.annotations["pv.kubernetes.io/bind-completed"] = "yes"
  | .metadata.annotations["pv.kubernetes.io/bound-by-controller"] = "yes"
]]
local BOUND = '.phase = "Bound" | .accessModes = $object.spec.accessModes | .capacity = $object.spec.resources.requests'

---@class ClassSpec
---@field wait_for_consumer? boolean A claim gets its volume only once the scheduler has chosen a node for its pod.
---@field topology? string The label of the nodes from which such a volume can be reached. The default is the zone's.
---@field after? Duration|Duration[] How long provisioning takes.

local FIELDS = { wait_for_consumer = true, topology = true, after = true }

---The names of the classes that exist. Their stages last as long as the run.
---@type table<string, boolean>
local classes = {}

---A jq expression from a node's name to its value of the label, or to null for a node that does not have it now.
---@param label string
---@return string
local function label_of_node(label)
  local names_by_value = {}
  for _, node in ipairs(find("node", {}):get(("[.metadata.name, .metadata.labels[%q]]"):format(label))) do
    if node ~= null and node[2] ~= null then
      names_by_value[node[2]] = names_by_value[node[2]] or {}
      table.insert(names_by_value[node[2]], node[1])
    end
  end

  -- A stage sees only its own object, so the nodes go into the expression, as one text of `,name=value` entries.
  local entries = {}
  for value, names in pairs(names_by_value) do
    entries[#entries + 1] = "," .. table.concat(names, "=" .. value .. ",") .. "=" .. value
  end
  local lookup = '("," + . + "=") as $key | %q | split($key)[1] | if . then .[:64] + "," | split(",")[0] end'
  return lookup:format(table.concat(entries))
end

---A jq expression from a claim to the affinity of its volume: to its node's zone, or else to that node alone.
---@param label string
---@return string
local function affinity_to_selected_node(label)
  return ([[
    %s as $node | ($node | %s) as $value
    | (if $value then { key: %q, values: [$value] } else { key: %q, values: [$node] } end) as $match
    | { required: { nodeSelectorTerms: [{ matchExpressions: [$match + { operator: "In" }] }] } }
  ]]):format(SELECTED_NODE, label_of_node(label), label, HOST)
end

---Makes a StorageClass, and the stages that provision and bind its claims and delete their volumes.
---@param name string
---@param spec? ClassSpec
---@return string name
function volumes.class(name, spec)
  spec = spec or {}
  for field in pairs(spec) do
    if not FIELDS[field] then error(("the spec has no field %q"):format(field), 2) end
  end
  if spec.topology and not spec.wait_for_consumer then error("topology needs wait_for_consumer = true", 2) end
  if classes[name] then error(("the class %q was made before: give this one another name"):format(name), 2) end
  classes[name] = true

  apply {
    apiVersion = "storage.k8s.io/v1",
    kind = "StorageClass",
    metadata = { name = name },
    provisioner = PROVISIONER,
    volumeBindingMode = spec.wait_for_consumer and "WaitForFirstConsumer" or "Immediate",
  }

  local is_of_class = (".spec.storageClassName == %q and .metadata.deletionTimestamp == null"):format(name)
  local is_wanted = spec.wait_for_consumer and SELECTED_NODE .. " != null" or "true"
  local affinity = spec.wait_for_consumer and affinity_to_selected_node(spec.topology or ZONE) or "null"
  stage("persistentvolumeclaim", {
    when = ("%s and .spec.volumeName == null and %s"):format(is_of_class, is_wanted),
    after = spec.after,
    create = VOLUME:format(PROVISIONER, PROVISIONER, affinity),
    patch = BINDING,
    status = BOUND,
  })

  stage("persistentvolume", { when = is_of_class .. ' and .status.phase == "Pending"', status = { phase = "Bound" } })
  stage("persistentvolume", { when = is_of_class .. ' and .status.phase == "Released"', delete = true })
  return name
end

---The params that give each pod the claim of the same index in a group that `scale` has made.
---@param claims string The name of that group.
---@return fun(index: integer): Edit[]
function volumes.mount(claims)
  local name = claims:match "[^/]*$"
  return function(index)
    local volume = { name = name, persistentVolumeClaim = { claimName = ("%s-%06d"):format(name, index) } }
    -- A table would replace the pod's other volumes, and an expression for each pod would take long to compile.
    return { { spec = { newVolume = volume } }, ".spec.volumes += [.spec.newVolume] | del(.spec.newVolume)" }
  end
end

return volumes
