//! What the fake kubelet reports, and what a script can make it do to pods.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::support::{ControlPlane, Finished, Folder, Served, eventually, run};

const NODE: &str = r#"scale("node", "n", 1):wait "ready" "#;
/// Waits until a jq expression gives the wanted value for a group's first member.
const UNTIL: &str = r#"
    local function until_it_has(group, expression, wanted)
      for _ = 1, 1000 do
        if group:get(expression)[1] == wanted then return end
        sleep "20ms"
      end
      error(expression .. " is " .. tostring(group:get(expression)[1]) .. ", and not " .. tostring(wanted), 2)
    end
"#;

#[track_caller]
fn passes(script: &str, flags: &[&str]) -> Finished {
    run(&format!("{UNTIL}{NODE}{script}"), flags).exits(0)
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_real_server_resizes_a_pod_and_the_status_follows() {
    let plane = ControlPlane::start(&[]);
    let script = r#"
        local pod = scale("pod", "p", 1, { nodeName = "n-000000", requests = { cpu = "100m" } }):wait "ready"
        print "ready"
        until_it_has(pod, ".status.containerStatuses[0].resources.requests.cpu", "200m")
        print(pod:get([[.status | [.observedGeneration, .containerStatuses[0].allocatedResources.cpu,
          (.conditions[] | select(.type == "PodScheduled") | .status)] | join(" ") ]])[1])
    "#;
    let folder = Folder::new();
    let mut running = folder.start(&format!("{UNTIL}{NODE}{script}"), &plane.flags(&[]));

    running.until_it_says("ready\n");
    let patch = json!([{"op": "replace", "path": "/spec/containers/0/resources/requests/cpu", "value": "200m"}]);
    plane.kubectl.run(&format!("patch pod p-000000 --subresource resize --type json -p {patch}"));
    running.finish().exits(0).prints("2 200m True");
}

#[test]
fn a_pod_has_its_nodes_unrouted_address_as_its_host() {
    let script = r#"
        local address = find("node", "n-000000"):get(".status.addresses[0].address")[1]
        local pod = scale("pod", "p", 1, { hostNetwork = true }):wait "ready"
        print(address, pod:get(".status.hostIP")[1], pod:get(".status.podIP")[1])
    "#;
    assert_eq!(passes(script, &[]).printed(), ["198.19.0.2"; 3].join("\t"));
}

#[test]
fn pods_have_addresses_of_their_own_on_nodes_whose_ranges_overlap() {
    let script = r#"
        for name, range in pairs { a = "10.9.0.0/28", b = "10.9.0.0/28", c = "10.9.0.0/24" } do
          scale("node", name, 1, { spec = { podCIDR = range } })
          local pods = scale("pod", name, 10, { nodeName = name .. "-000000" }):wait "ready"
          print(table.concat(pods:get ".status.podIP", "\n"))
        end
    "#;
    let done = passes(script, &["--qps", "0"]);
    assert_eq!(done.printed().lines().collect::<HashSet<_>>().len(), 30, "{done}");
}

#[test]
fn a_pod_fails_at_its_deadline() {
    let script = r#"
        local pod = scale("pod", "p", 1, { spec = { activeDeadlineSeconds = 1, restartPolicy = "Never" } })
        pod:wait "done"
        print(pod:get('.status.phase + " " + .status.reason')[1])
    "#;
    let done = passes(script, &[]).prints("Failed DeadlineExceeded");
    assert!(done.report["seconds"].as_f64().unwrap() >= 1.0, "{done}");
    done.assert_complete("pod.ready", 1);
}

#[test]
fn a_deadline_that_is_set_later_counts_too() {
    let script = r#"
        local pod = scale("pod", "p", 1):wait "ready"
        until_it_has(pod:patch { spec = { activeDeadlineSeconds = 1 } }, ".status.reason", "DeadlineExceeded")
    "#;
    passes(script, &[]);
}

#[test]
fn a_deleted_pod_that_a_finalizer_holds_gets_a_terminal_phase() {
    let script = r#"
        local group = scale("pod", "p", 1, { spec = { restartPolicy = "Never" } }):wait "ready"
        local pod = find("pod", "p-000000"):patch { metadata = { finalizers = { "example.com/hold" } } }
        group:delete()

        until_it_has(pod, ".status.phase", "Failed")
        pod:patch { metadata = { finalizers = null } }:wait "gone"
    "#;
    passes(script, &[]).assert_figure("pod.done", "errors", 0.0);
}

#[test]
fn a_pods_own_times_and_failure_win_over_the_options() {
    let script = r#"
        options { kubelet = { start = "1h", failures = 1 } }
        scale("node", "n", 1):wait "ready"
        phase("good", function()
          scale("pod", "good", 5, { kubelet = { start = "200ms", run = { "300ms", "400ms" }, fail = false } }):wait "done"
        end)
        phase("bad", function()
          scale("pod", "bad", 5, { kubelet = { start = 0, run = "100ms", fail = true } }):wait "done"
        end)
    "#;
    let done = run(script, &[]).exits(0);

    done.assert_figure_in("good/pod.ready", "min_ms", 200.0..);
    done.assert_figure_in("good/pod.done", "min_ms", 500.0..);
    done.assert_complete("good/pod.done", 5);
    done.assert_complete("bad/pod.ready", 5);
    done.assert_figure("bad/pod.done", "errors", 5.0);
}

#[test]
fn a_wrong_kubelet_parameter_is_refused() {
    let cases = [
        ("pod", "{ strat = 1 }", "did you mean \"start\""),
        ("pod", "{ run = { 2, 1 } }", "run: a range must start with its shorter end"),
        ("pod", "{ fail = 'yes' }", "fail must be true, false or a fraction"),
        ("deployment", "{ run = 1 }", "run has no effect on a pod whose restartPolicy is Always"),
    ];
    for (kind, kubelet, message) in cases {
        run(&format!("scale('{kind}', 'p', 1, {{ kubelet = {kubelet} }})"), &[]).exits(2).says(message);
    }
}

#[test]
fn a_crashed_pod_restarts_and_is_not_ready_until_it_recovers() {
    let script = r#"
        local STATE = [[.status | [.phase, (.containerStatuses[0] | .restartCount, .ready)] | join(" ")]]
        local pods = scale("pod", "p", 2):wait "ready"
        for _ = 1, 2 do
          print(pods:fail("crash"):get(STATE)[1])
          phase("recovery", function() pods:recover():wait "ready" end)
        end
        print(pods:get(STATE)[2])

        local once = scale("pod", "once", 1, { spec = { restartPolicy = "Never" } }):wait "ready"
        print(once:fail("crash"):get(STATE)[1])
    "#;
    let done = passes(script, &[]);

    assert_eq!(done.printed(), "Running 1 false\nRunning 2 false\nRunning 2 true\nFailed 0 false");
    done.assert_complete("recovery/pod.ready", 4);
}

#[test]
fn a_mode_of_failure_must_suit_the_kind() {
    run(r#"scale("node", "n", 1):fail "crash""#, &[]).exits(2).says(r#"a node fails as "notready" or "silent""#);
    run(r#"scale("pod", "p", 1):fail "silent""#, &[]).exits(2).says(r#"a pod fails as "crash""#);
}

fn plain_pod(name: &str, node: &str) -> Value {
    let spec = json!({"nodeName": node, "restartPolicy": "Never", "containers": [{"name": "c", "image": "i"}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}

#[test]
#[ignore = "needs kubectl"]
fn a_strangers_pod_cannot_be_crashed() {
    let served = Served::start(&["--bare"]);
    served.kubectl.create(&plain_pod("theirs", "n-000000"));

    let script = format!(r#"{NODE} find("pod", "theirs"):wait("ready"):fail "crash""#);
    run(&script, &served.flags(&[])).exits(2).says("cannot fail or recover");
}

#[test]
#[ignore = "needs kubectl"]
fn serve_ends_pods_after_its_run_time() {
    let served = Served::start(&["--kubelet-run", "100ms"]);
    served.folder.kwok_sim(&served.flags(&["scale", "node", "n"])).exits(0);
    served.kubectl.create(&plain_pod("p", "n-000000"));

    eventually("the pod succeeds", || served.kubectl.items("pods")[0]["status"]["phase"] == "Succeeded");
}
