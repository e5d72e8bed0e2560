//! The rules of cluster-autoscaler. Each is a script that makes its own groups and asserts the rule.
//!
//! Each rule has a test on the embedded cluster. A real server takes seconds to start and to accept the CRDs, so one
//! run checks all the rules there.

use super::flags;
use crate::support::{ControlPlane, Finished, Kubectl, Served, run};

/// The functions that the rules share.
const HELPERS: &str = r#"
    local function refused(cause, ...)
      local ok, err = pcall(...)
      assert(not ok and err:find(cause, 1, true), "not refused with '" .. cause .. "': " .. tostring(err))
    end

    local function node_names(group) return table.concat(group:nodes():names(), " ") end
    local function provider_ids(group) return table.concat(group:provider_ids(), " ") end
"#;

/// Runs the rules one after the other in one script.
#[track_caller]
fn assert_hold(rules: &[&str], flags: &[&str]) -> Finished {
    let blocks: Vec<String> = rules.iter().map(|rule| format!("do {rule} end\n")).collect();
    run(&format!("{HELPERS}{}", blocks.concat()), flags).exits(0)
}

const BOOT: &str = r#"
    local metrics = phase("boot", function()
      local pool = nodegroup("machineset", "booting", { min = 0, max = 8, replicas = 6, boot = "200ms" })
      assert(pool:wait "gone" and pool:size() == 6, "a new group must have its replicas")
      pool:wait "ready"
    end)
    assert(metrics["machineset.ready"].min_ms >= 200, "a new group was ready before its nodes had booted")
"#;

#[test]
fn a_new_group_has_its_size_at_once_and_is_ready_after_its_boot() {
    assert_hold(&[BOOT], &[]);
}

const REFUSED_CALLS: &str = r#"
    local pool = nodegroup("machineset", "pool", { min = 0, max = 8, replicas = 2 }):wait "ready"
    local other = nodegroup("machinedeployment", "team/other", { min = 1, max = 2 }):wait "ready"
    local before = provider_ids(pool)

    refused("its bounds are 0 and 8", pool.resize, pool, 9)
    refused("there is no MachineSet default/none", nodegroup, "machineset", "none")
    refused("is not in MachineSet default/pool", pool.remove, pool, other:nodes())
    refused("below its min size, 1", other.remove, other, other:nodes())
    refused("drives only what it makes", nodegroup, "machineset", "pool", { max = 1 })

    assert(pool:size() == 2 and other:size() == 1, "a refused call changed a size")
    assert(provider_ids(pool) == before, "a refused call changed the nodes")
"#;

#[test]
fn a_refused_call_changes_nothing() {
    assert_hold(&[REFUSED_CALLS], &[]);
}

const MIN_SIZE: &str = r#"
    local pool = nodegroup("machineset", "annotated", { min = 0, max = 8, replicas = 2 }):wait "ready"
    local set = find("machineset", "annotated")
    local before = provider_ids(pool)

    local MIN = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size"
    local wrong_mins = { x = "not a whole number", ["-1"] = "not a whole number", ["9"] = "is below its min size" }
    for text, cause in pairs(wrong_mins) do
      set:patch { metadata = { annotations = { [MIN] = text } } }
      refused(cause, pool.resize, pool, 5)
    end

    set:patch { metadata = { annotations = { [MIN] = null } } }
    assert(pool:size() == 2 and provider_ids(pool) == before, "a resize under a wrong min size changed the group")
    assert(#pool:resize(0):wait("gone"):nodes() == 0, "without its annotation the min size must be 0")
"#;

#[test]
fn the_min_size_is_read_from_its_annotation_at_each_resize() {
    assert_hold(&[MIN_SIZE], &[]);
}

const UNMARK: &str = r#"
    local pool = nodegroup("machineset", "unmarked", { max = 2, replicas = 2 }):wait "ready"
    local oldest = { pool:provider_ids()[1] }

    pool:mark(oldest):unmark(oldest):resize(1):wait "gone"
    assert(node_names(pool) == "unmarked-000000", "a node went although its mark was taken back")
"#;

#[test]
fn a_node_whose_mark_was_taken_back_stays() {
    assert_hold(&[UNMARK], &[]);
}

const CONCURRENT_WRITES: &str = r#"
    local pool = nodegroup("machineset", "busy", { max = 6, replicas = 6 }):wait "ready"
    local set = find("machineset", "busy")
    local ids = pool:provider_ids()
    local machines = #find("machine", {})
    local nodes = #find("node", {})

    local metrics = phase("removals", function()
      parallel(
        function() pool:remove { ids[2] } end,
        function() pool:remove { ids[4] } end,
        function() set:patch ".metadata.labels.theirs = \"kept\"" end)
      pool:wait "gone"
    end)

    assert(#find("machineset", { labels = { theirs = "kept" } }) == 1, "the other writer's label was lost")
    assert(node_names(pool) == "busy-000000 busy-000002 busy-000004 busy-000005", "the wrong nodes are left")
    assert(#find("machine", {}) == machines - 2, "the removals must take two Machines")
    assert(#find("node", {}) == nodes - 2, "the removals must take two Nodes")
    assert(metrics["machineset.gone"].count == 2, "each removal must be timed")
"#;

#[test]
fn of_two_removals_and_another_write_at_the_same_time_none_is_lost() {
    assert_hold(&[CONCURRENT_WRITES], &[]);
}

const REMOVALS_AT_MIN: &str = r#"
    local pool = nodegroup("machinedeployment", "tight", { min = 1, max = 4, replicas = 3 }):wait "ready"
    local ids = pool:provider_ids()

    local kept = {}
    local function removal(id)
      return function()
        if not pcall(pool.remove, pool, { id }) then kept[#kept + 1] = id end
      end
    end
    parallel(removal(ids[1]), removal(ids[2]), removal(ids[3]))

    assert(provider_ids(pool:wait "gone") == table.concat(kept, " "), "the refused removal lost its node")
    for _, mark in ipairs(find("machine", { labels = { ["cluster.x-k8s.io/deployment-name"] = "tight" } })
      :get '.metadata.annotations["cluster.x-k8s.io/delete-machine"]') do
      assert(mark == null, "the refused removal left a mark")
    end
"#;

#[test]
fn a_removal_that_others_leave_no_room_for_keeps_its_node() {
    assert_hold(&[REMOVALS_AT_MIN], &[]);
}

const ORDER: &str = r#"
    local pool = nodegroup("machineset", "ordered", { max = 5, replicas = 5 }):wait "ready"
    find("node", "ordered-000001"):fail "notready"
    pool:mark { pool:provider_ids()[3] }

    assert(not node_names(pool:resize(4):wait "gone"):find "000002", "the marked Machine must go first")
    assert(not node_names(pool:resize(3):wait "gone"):find "000001", "the unhealthy Machine must go next")
    assert(not node_names(pool:resize(2):wait "gone"):find "000004", "the newest Machine must go then")

    find("machineset", "ordered"):patch { spec = { deletion = { order = "Oldest" } } }
    assert(node_names(pool:resize(1):wait "gone") == "ordered-000003", "the group's own order was ignored")
"#;

#[test]
fn a_group_shrinks_in_cluster_apis_order() {
    assert_hold(&[ORDER], &[]);
}

#[test]
fn machines_without_a_node_go_before_older_ones_that_have_booted() {
    let rule = r#"
        local pool = nodegroup("machineset", "slow", { max = 60, replicas = 60, boot = { "0s", "60s" } })
        repeat sleep(0.1) until #pool:nodes() >= 2
        local booted = pool:nodes():names()

        local left = node_names(pool:resize(#booted + 10):wait "gone")
        for _, name in ipairs(booted) do
          assert(left:find(name, 1, true), name .. " went, although other Machines had no node")
        end
    "#;
    assert_hold(&[rule], &[]);
}

#[test]
fn an_empty_group_states_its_gpus_and_its_disk() {
    let rule = r#"
        local allocatable = { ["amd.com/gpu"] = 4, ["amd.com/gpu-memory"] = "64Gi", ["ephemeral-storage"] = "1Ti" }
        nodegroup("machineset", "gpu", { max = 2, node = { allocatable = allocatable } })

        local annotations = find("machineset", "gpu"):get(".metadata.annotations")[1]
        for name, wanted in pairs { ["gpu-type"] = "amd.com/gpu", ["gpu-count"] = "4", ["ephemeral-disk"] = "1Ti" } do
          assert(annotations["capacity.cluster-autoscaler.kubernetes.io/" .. name] == wanted, name)
        end
    "#;
    assert_hold(&[rule], &[]);
}

const ZERO: &str = r#"
    local pool = nodegroup("machineset", "emptied", { min = 0, max = 4, replicas = 4, boot = "200ms" }):wait "ready"

    local metrics = phase("zero", function()
      assert(#pool:resize(0):wait("gone"):nodes() == 0, "the group did not shrink to 0")
      assert(#pool:resize(2):wait("ready"):nodes() == 2, "the group did not grow from 0")
    end)
    assert(metrics["machineset.gone"].count == 1, "the shrink to 0 must be timed once")
    assert(metrics["machineset.ready"].min_ms >= 200, "the growth from 0 ended before its nodes had booted")
"#;

#[test]
fn a_group_shrinks_to_zero_and_grows_again() {
    assert_hold(&[ZERO], &[]);
}

const SIZE_FROM_STATUS: &str = r#"
    local pool = nodegroup("machineset", "unsized", { max = 2, replicas = 2 }):wait "ready"

    -- The machine controller needs a moment to write the status.
    sleep(0.2)
    find("machineset", "unsized"):patch { spec = { replicas = null } }
    assert(pool:size() == 2, "without spec.replicas the size must come from the status")
"#;
const STATUS_WARNING: &str = "its size is taken from status.replicas";

#[test]
fn without_spec_replicas_the_size_comes_from_the_status() {
    assert_hold(&[SIZE_FROM_STATUS], &[]).says(STATUS_WARNING);
}

fn all_hold_and_leave_nothing(kubectl: &Kubectl) {
    let rules =
        [BOOT, REFUSED_CALLS, MIN_SIZE, UNMARK, CONCURRENT_WRITES, REMOVALS_AT_MIN, ORDER, ZERO, SIZE_FROM_STATUS];
    assert_hold(&rules, &flags(kubectl)).says(STATUS_WARNING);

    kubectl.assert_clean();
    kubectl.assert_none("crd");
}

#[test]
#[ignore = "needs kubectl"]
fn all_rules_hold_and_leave_nothing_on_the_embedded_server() {
    all_hold_and_leave_nothing(&Served::start(&["--bare"]).kubectl);
}

#[test]
#[ignore = "needs Kubernetes"]
fn all_rules_hold_and_leave_nothing_on_a_real_server() {
    all_hold_and_leave_nothing(&ControlPlane::start(&[]).kubectl);
}
