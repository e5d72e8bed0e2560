//! Waits for pods and nodes that the embedded binder and the fake kubelet cannot serve at once.

use crate::support::run;

/// Waits for three pods to be scheduled on two nodes, which must time out with `reason`.
#[track_caller]
fn assert_unschedulable(node_params: &str, pod_params: &str, reason: &str) {
    let script = format!(
        "local node, pod = {node_params}, {pod_params}
         scale('node', 'n', 2, node):wait 'ready'
         scale('pod', 'p', 3, pod):wait('scheduled', 2)"
    );
    let done = run(&script, &[]).exits(3).says("error: test.lua:3: ").says(reason);

    assert_eq!(done.report["status"], "error");
}

#[test]
fn a_wait_that_times_out_names_the_lack_of_cpu() {
    let reason = "1 of 3 pods in \"p\" were not scheduled after 2s\n  1 x 0/2 nodes are available: 2 Insufficient cpu";
    assert_unschedulable("{}", "{ requests = { cpu = 20 } }", reason);
}

#[test]
fn a_wait_that_times_out_names_the_taint() {
    let node = r#"{ taints = {{ key = "a", value = "b", effect = "NoSchedule" }} }"#;
    assert_unschedulable(node, "{}", "3 x 0/2 nodes are available: 2 node(s) had untolerated taint {a: b}");
}

#[test]
fn a_wait_that_times_out_names_the_node_selector() {
    let pod = r#"{ spec = { nodeSelector = { zone = "b" } } }"#;
    assert_unschedulable("{}", pod, "didn't match Pod's node affinity/selector");
}

#[test]
fn the_binder_places_a_waiting_pod_once_there_is_room() {
    let script = r#"
        local taint = { key = "a", effect = "NoSchedule" }
        local pod = { requests = { cpu = 20 }, spec = { tolerations = { taint }, nodeSelector = { zone = "b" } } }
        local node = { taints = { taint }, labels = { zone = "b" } }

        -- A node has room for one such pod.
        scale("node", "n", 1, node):wait "ready"
        scale("pod", "first", 1, pod):wait "ready"
        local second = scale("pod", "second", 2, pod)

        scale("pod", "first", 0):wait "gone"
        scale("node", "n", 2, node)
        second:wait "ready"
    "#;
    run(script, &[]).exits(0).assert_count("pod.ready", 3);
}

#[test]
fn with_the_kubelet_off_nothing_becomes_ready() {
    run(r#"scale("node", "n", 1):wait "ready""#, &["--kubelet", "off", "--wait-timeout", "500ms"])
        .exits(3)
        .says("no kubelet has reported it Ready");
}
