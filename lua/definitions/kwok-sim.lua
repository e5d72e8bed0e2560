---@meta
-- The scenario API, for the Lua language server.

---Seconds, or a string such as "250ms" or "1m30s".
---@alias Duration number|string

---A duration, or a range to draw from uniformly.
---@alias Delay Duration|Duration[]

---A table merged over the defaults, or a jq expression.
---@alias Edit table|string
---@alias EditOf fun(index: integer, namespace: string?): Edit|Edit[]
---@alias Params Edit|EditOf|(Edit|EditOf)[]

---@class Speed
---@field over? Duration
---@field rate? number|number[] Requests a second, or the two ends of a linear ramp. `math.huge` is a burst.
---@field arrivals? "even"|"poisson"

---@class Pace: Speed
---@field to? number How many members the group is to have, in each of its namespaces.
---@field at? Duration[] In place of `to` and a speed: one new member at each of these offsets from the call.
---@field per? Group|string[] The namespaces to spread the group over.

---@alias Replicas number|fun(index: integer, namespace: string?): number

---@class Resizing: Speed
---@field to Replicas

---@class KubeletOptions
---@field start? Delay
---@field run? Delay How long a pod that does not restart runs.
---@field failures? number The fraction of pods that fail.

---@class Options
---@field qps? number
---@field concurrency? integer
---@field catch_up? number
---@field request_timeout? Duration
---@field wait_timeout? Duration
---@field retry_for? Duration
---@field on_error? "stop"|"continue"
---@field kubelet? KubeletOptions|boolean
---@field split_by? string A label. Each metric also exists for each of its values.

---A latency is nil without samples, and where it falls among unfinished objects.
---@class Metric
---@field count integer
---@field errors integer
---@field unfinished integer
---@field rate number
---@field offered_rate? number
---@field min_ms? number
---@field mean_ms? number
---@field p50_ms? number
---@field p90_ms? number
---@field p99_ms? number
---@field p999_ms? number
---@field max_ms? number

---A figure that `record` has taken.
---@class Recorded
---@field count integer
---@field min number
---@field mean number
---@field max number
---@field last number
---@field sum number
---@field p50 number
---@field p90 number
---@field p99 number
---@field p999 number

---@class ReadPace: Speed
---@field duration? Duration With a rate, this decides how many reads there are.
---@field count? integer In place of a duration.

---@class ReadOptions
---@field cached? boolean Asks for resourceVersion 0, which the server answers from its watch cache.
---@field accept? "json"|"protobuf"|string

---A selector as text, or a table from labels or from fields' paths to their values.
---@alias Selector string|table<string, string|number|boolean>

---@class Reads: ReadOptions
---@field verb? "list"|"get" The default is a list, or a get if there is a name.
---@field namespace? string `"*"` stands for all.
---@field name? string
---@field labels? Selector
---@field fields? Selector
---@field limit? integer The size of a list's pages.

---@class Group
---@operator len: integer
local Group = {}

---Waits until every member is in the state.
---@param state string
---@param timeout? Duration
---@return Group
function Group:wait(state, timeout) end

---The members' names, sorted.
---@return string[]
function Group:names() end

---Each member as the server has it now, or the expression's result for it, in the order of `names`.
---@param jq? string
---@return any[]
function Group:get(jq) end

---Gets the members in turn, as measured load. Without a duration or a count, it gets each once.
---@param pace? ReadPace
---@param how? ReadOptions
---@return Group
function Group:read(pace, how) end

---Deletes the members.
---@param pace? Speed
---@return Group
function Group:delete(pace) end

---Replaces `rate` members a second.
---@param how { rate: number, duration: Duration, arrivals: "even"|"poisson"? }
---@return Group
function Group:churn(how) end

---Writes each member's /scale subresource.
---@param replicas Replicas|Resizing
---@return Group
function Group:resize(replicas) end

---The sum of the members' replicas.
---@return integer
function Group:replicas() end

---Updates each member with a JSON merge patch or a jq expression.
---@param change Edit|EditOf
---@param pace? Speed
---@return Group
function Group:patch(change, pace) end

---A seeded sample: a number of members, or a share such as "10%".
---@param amount integer|string
---@return Group
function Group:pick(amount) end

---The pods that the members own or host.
---@return Group
function Group:pods() end

---Makes nodes report that they are not ready, or go silent. Makes pods crash.
---@param mode "notready"|"silent"|"crash"|string
---@return Group
function Group:fail(mode) end

---Makes failed nodes or pods healthy again.
---@return Group
function Group:recover() end

---JSON's null, which removes a field in a patch.
---@type lightuserdata
null = nil

---Creates one-off objects from a table, a YAML or JSON file, or a folder of such files. Returns once they are usable.
---@param source string|table
---@return Group
function apply(source) end

---@class Search
---@field labels? table<string, string>|string
---@field fields? table<string, string|boolean|number>|string
---@field namespace? string "*" stands for all.

---Objects that exist already.
---@param kind string
---@param which string|Search
---@return Group
function find(kind, which) end

---@class Stage
---@field when? string The name of a state, or a jq predicate.
---@field after? Delay A duration, a range, or jq that gives seconds or a duration.
---@field create? Edit An object, or jq from the object to a new one.
---@field patch? Edit
---@field status? Edit As jq, it gets and gives the status, with the object as `$object`.
---@field delete? boolean

---Acts on one of the run's objects each time that `when` becomes true of it.
---@param kind string
---@param rule Stage
function stage(kind, rule) end

---Sends lists or gets as measured load. Returns once all are answered.
---@param kind string
---@param what Reads
---@param pace ReadPace
function read(kind, what, pace) end

---@class Watching
---@field namespace? string `"*"` stands for all.
---@field labels? Selector
---@field fields? Selector|fun(index: integer): Selector

---Opens watches that last until the phase ends, and times how long each of the run's writes takes to reach them.
---@param kind string
---@param count integer
---@param what? Watching
function watchers(kind, count, what) end

---Takes a histogram, a counter or a gauge from the Prometheus metrics of a program that the run reads.
---@param name string
---@param what { from: string, metric: string, labels: table<string, string|integer>? }
function scrape(name, what) end

---Calls `body`, and only then starts the programs of `--exec`.
---@param body fun()
function setup(body) end

---Reads CSV, TSV, JSON, JSON Lines or YAML.
---@param path string
---@return any
function data(path) end

---Adds a sample to a figure of the script's own.
---@param name string
---@param number number
---@param how? { higher_is_better: boolean? }
function record(name, number, how) end

---Seconds since the run began.
---@return number
function now() end

---Refuses a cluster without these real programs.
---@param ... "scheduler"|"controllers"
function needs(...) end

---Calls `body(n)` after n intervals, until the phase ends.
---@param interval Duration
---@param body fun(n: integer)
function every(interval, body) end

---Makes that many objects exist. Returns once every request is answered.
---@param kind string
---@param name string "name" or "namespace/name"
---@param replicas number|Pace
---@param params? Params
---@return Group
function scale(kind, name, replicas, params) end

---Typed values that `--set name=value` overrides.
---@generic T: table
---@param defaults T
---@return T
function args(defaults) end

---Defaults for the run. Flags win.
---@param values Options
function options(values) end

---@class Definition
---@field file? string A plain manifest, a KwokctlResource file, or minijinja if it ends in .j2
---@field template? string minijinja text
---@field object? table A plain manifest
---@field parameters? Edit
---@field states? table<string, string> jq predicates

---A kind of your own, or more states for one that exists.
---@param kind string
---@param definition Definition
function define(kind, definition) end

---A measurement window. Returns its metrics and recorded values so far, by bare name.
---@param name string
---@param body fun()
---@return table<string, Metric|Recorded>
function phase(name, body) end

---Runs the functions at the same time. An error in one stops the others.
---@param ... fun()
function parallel(...) end

---Waits, while other branches go on.
---@param duration Duration
function sleep(duration) end

---Conditions on a metric, judged at the end: "p99 < 1s", "rate >= 100", "errors == 0". The metric may have a `*`.
---@param metric string
---@param ... string
function expect(metric, ...) end

---@class NodeGroupSpec
---@field min? integer
---@field max integer
---@field replicas? integer
---@field boot? Delay
---@field node? Params

---@class NodeGroup
local NodeGroup = {}

---The least and the greatest size that the group may have.
---@return integer min
---@return integer max
function NodeGroup:bounds() end

---How many nodes the group is to have.
---@return integer
function NodeGroup:size() end

---Sets the group's size.
---@param size integer
---@return NodeGroup
function NodeGroup:resize(size) end

---The group's nodes.
---@return Group
function NodeGroup:nodes() end

---The provider IDs of the group's Machines.
---@return string[]
function NodeGroup:provider_ids() end

---Waits until the group is in the state.
---@param state "ready"|"gone"
---@param timeout? Duration
---@return NodeGroup
function NodeGroup:wait(state, timeout) end

---Marks the nodes' Machines as the first to delete when the group shrinks.
---@param nodes Group|string[] Nodes, or their provider IDs.
---@return NodeGroup
function NodeGroup:mark(nodes) end

---Takes the mark of `mark` away.
---@param nodes Group|string[]
---@return NodeGroup
function NodeGroup:unmark(nodes) end

---Marks the nodes and shrinks the group by as many.
---@param nodes Group|string[]
---@return NodeGroup
function NodeGroup:remove(nodes) end

---A Cluster API node group. With a spec, the run makes it and plays its machine controller.
---@param kind "machineset"|"machinedeployment"
---@param name string
---@param spec? NodeGroupSpec
---@return NodeGroup
function nodegroup(kind, name, spec) end
