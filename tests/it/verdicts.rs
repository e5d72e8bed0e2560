//! A figure is right, or its gate does not pass.

use crate::support::{Fault, Folder, Proxy, Served, eventually, run};

const ONE_NODE: &str = r#"scale("node", "n", 1):wait "ready" "#;

#[test]
fn failed_pods_fail_a_gate_on_latency() {
    let script = r#"
        options { kubelet = { failures = 0.9 } }
        scale("node", "n", 2):wait "ready"
        pcall(function() scale("pod", "p", { to = 100, rate = 500 }):wait "ready" end)
        expect("pod.ready", "p99 < 1m", "mean < 1m", "max < 1m", "min < 1m")
    "#;
    let done = run(script, &[]).exits(1).prints("warning: some failed, and rank above all that finished");
    let passed: Vec<_> = done.report["checks"].as_array().unwrap().iter().map(|check| &check["passed"]).collect();
    assert_eq!(passed, [false, false, false, true]);
}

#[test]
fn a_failed_pod_is_an_error_in_done() {
    let script = format!(
        r#"options {{ kubelet = {{ failures = 1 }} }} {ONE_NODE}
        scale("pod", "p", 5, {{ spec = {{ restartPolicy = "Never" }} }}):wait "done""#
    );
    let done = run(&script, &[]).exits(0);
    assert_eq!((done.count("pod.done"), done.figure("pod.done", "errors")), (0, 5.0));
}

#[test]
fn a_label_on_a_ready_pod_gives_no_sample() {
    let script = format!(
        r#"{ONE_NODE} local pods = scale("pod", "p", 10):wait "ready"
        pods:patch {{ metadata = {{ labels = {{ a = "b" }} }} }}:patch ".metadata.labels.c = \"d\"":wait "ready""#
    );
    let done = run(&script, &[]).exits(0);
    assert_eq!(["api.patch.pods", "pod.ready", "pod.scheduled"].map(|name| done.count(name)), [20, 10, 10]);
}

#[test]
fn a_wait_or_write_for_nobody_is_warned_of() {
    let script = r#"
        find("pod", { labels = { app = "typo" } }):wait("ready"):patch { metadata = { labels = { a = "b" } } }
        scale("configmap", "team/c", 1):wait "gone"
        scale("pod", "none", 0):wait "ready"
    "#;
    run(script, &[])
        .exits(0)
        .prints("to be ready had nothing to wait for: the selection matched nothing")
        .prints("has no members, so there was nothing to patch")
        .prints(r#"configmap "team/c" to be gone had nothing to wait for: the run has removed none"#)
        .prints(r#"pod "none" to be ready had nothing to wait for: it has no members"#);
}

#[test]
fn a_wait_for_members_that_went_before_it_began_is_no_wait_for_nobody() {
    let done =
        run(r#"scale("configmap", "c", 2) local none = scale("configmap", "c", 0) sleep(0.1) none:wait "gone""#, &[]);
    assert!(!done.exits(0).stderr.contains("nothing to wait for"));
}

#[test]
fn an_empty_scenario_is_warned_of() {
    run("", &[]).exits(0).prints("warning: the scenario measured nothing");
}

#[test]
#[ignore = "needs kubectl"]
fn a_wait_fails_if_someone_else_deletes_every_member() {
    let served = Served::start(&["--bare"]);
    let folder = Folder::new();
    let mut running =
        folder.start(r#"scale("pod", "p", 3):wait "ready""#, &["--kubeconfig", &served.kubectl.kubeconfig]);

    eventually("the pods exist", || served.kubectl.names("pods").len() == 3);
    served.kubectl.run("delete pods --all");
    let done = running.finish().exits(3).says("someone else deleted 3 of its members, and none is left");
    assert_eq!(done.figure("pod.ready", "errors"), 3.0);
}

#[test]
fn only_the_object_that_was_asked_for_is_an_answer() {
    let served = Served::start(&["--bare"]);
    let cases = [
        ("POST", Fault::Refuse(200, "<html>log in</html>"), "api.create.configmaps"),
        ("POST", Fault::Refuse(201, "{}"), "api.create.configmaps"),
        ("PATCH", Fault::Refuse(200, ""), "api.patch.configmaps"),
        ("DELETE", Fault::Refuse(200, "ok"), "api.delete.configmaps"),
        ("DELETE", Fault::Refuse(404, "no such route"), "api.delete.configmaps"),
        ("DELETE", Fault::Refuse(409, r#"{"reason":"Conflict","message":"in use"}"#), "api.delete.configmaps"),
    ];
    for (number, (method, fault, metric)) in cases.into_iter().enumerate() {
        let is_chosen = move |line: &str| line.starts_with(method) && line.contains("/configmaps");
        let proxy = Proxy::start(&served.kubectl.kubeconfig, move |line, _| is_chosen(line).then_some(fault));
        let script = format!(
            r#"scale("configmap", "c{number}", 1):patch {{ data = {{ a = "b" }} }} scale("configmap", "c{number}", 0)"#
        );

        let done = run(&script, &["--kubeconfig", &proxy.kubeconfig, "--keep"]).exits(3);
        assert_eq!((done.count(metric), done.figure(metric, "errors")), (0, 1.0), "{method} {fault:?}");
    }
}

#[test]
fn groups_of_one_name_in_two_namespaces_have_a_pace_each() {
    let script =
        r#"for _, team in ipairs { "a", "b" } do scale("configmap", team .. "/web", { to = 1, rate = 0.01 }) end"#;
    assert!(run(script, &[]).exits(0).report["seconds"].as_f64().unwrap() < 100.0);
}

#[test]
fn a_node_groups_writes_follow_qps_and_all_its_clocks_finish() {
    let script = r#"
        options { qps = 10 }
        local pool = nodegroup("machineset", "pool", { max = 6, boot = "20ms" })
        for size = 1, 6 do pool:resize(size) end
    "#;
    let done = run(script, &[]).exits(0);
    assert!(done.figure("api.scale.machinesets", "rate") <= 10.1);
    assert_eq!((done.count("machineset.ready"), done.figure("machineset.ready", "unfinished")), (6, 0.0));
}

#[test]
fn each_caught_error_is_shown_though_its_place_starts_like_another() {
    let script = format!(
        "local function later() pcall(function() error 'apricot' end) end{}pcall(function() error 'banana' end) later()",
        "\n".repeat(10)
    );
    run(&script, &[]).exits(0).says("apricot").says("banana");
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_loop_of_small_calls_has_the_rate_of_the_loop() {
    let script = format!(
        r#"{ONE_NODE} phase("loop", function()
          local last
          for i = 1, 10 do last = scale("deployment", "d" .. i, 1) sleep(0.2) end
          last:wait "ready"
        end)"#
    );
    let done = run(&script, &["--with", "controllers"]).exits(0);
    for metric in ["loop/api.create.deployments", "loop/pod.scheduled", "loop/deployment.ready"] {
        // Nine pauses lie between the first and the last.
        assert!(done.figure(metric, "rate") <= 10.0 / 1.8, "{metric}\n{}", done.stdout);
    }
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_workload_is_ready_when_its_strategy_has_done_its_part() {
    let script = format!(
        r#"{ONE_NODE}
        local image = {{ spec = {{ template = {{ spec = {{ containers = {{ {{ name = "c", image = "new" }} }} }} }} }} }}
        local strategies = {{ {{ rollingUpdate = {{ partition = 2 }} }}, {{ type = "OnDelete", rollingUpdate = null }} }}
        for number, strategy in ipairs(strategies) do
          local set = scale("statefulset", "s" .. number, 1, {{ replicas = 3 }}):wait "ready"
          set:patch {{ spec = {{ updateStrategy = strategy }} }}:wait("ready"):patch(image):wait("ready", "1m")
        end
        local app = scale("deployment", "d", 1):wait "ready"
        app:patch {{ metadata = {{ labels = {{ a = "b" }} }} }}:patch {{ spec = {{ minReadySeconds = 3 }} }}:wait "ready"
        phase("rollout", function() app:patch(image):wait "ready" end)"#
    );
    let done = run(&script, &["--with", "controllers"]).exits(0);
    assert_eq!((done.count("statefulset.ready"), done.count("deployment.ready")), (6, 3));
    // The controller counts from a timestamp in whole seconds.
    assert!(done.figure("rollout/deployment.ready", "min_ms") > 1500.0);
}

#[test]
fn ab_and_compare_agree_on_a_fix_and_on_a_break() {
    let folder = Folder::new();
    folder
        .write("s.lua", format!(r#"{ONE_NODE} scale("pod", "p", 2):wait "ready" expect("pod.ready", "min >= 300ms")"#));

    let passing = "--kubelet-start 300ms";
    let exits = |base: &str, new: &str| {
        let gate = ["--metric", "api.create.*:errors"];
        let ab = folder.kwok_sim(
            &[&["ab", "s.lua", "--out", "out", "--repeat", "1", "--base", base, "--new", new], &gate[..]].concat(),
        );
        [ab.code, folder.kwok_sim(&[&["compare", "out/base", "out/new"], &gate[..]].concat()).code]
    };
    assert_eq!(exits("--kubelet-start 0s", passing), [Some(0); 2]);
    assert_eq!(exits(passing, "--kubelet-start 0s"), [Some(1); 2]);
}

#[test]
fn a_fix_of_a_base_whose_wait_fails_passes() {
    let folder = Folder::new();
    let script = format!(r#"{ONE_NODE} scale("pod", "p", 2):wait "ready" scale("secret", "later", 1)"#);
    folder.write("s.lua", script);

    let sides = ["--base", "--kubelet-start 1h --wait-timeout 2s", "--new="];
    let done = folder.kwok_sim(&[&["ab", "s.lua", "--out", "out", "--repeat", "1"], &sides[..]].concat());
    done.exits(0).prints("1 runs of base ended early");
    folder.kwok_sim(&["compare", "out/base", "out/new"]).exits(0);
    folder.kwok_sim(&["compare", "out/new", "out/base"]).exits(1);
}

#[test]
#[ignore = "needs Kubernetes"]
fn pods_that_replace_those_of_a_tainted_node_belong_to_the_phase_that_tainted_it() {
    let script = r#"
        local first = scale("node", "first", 1):wait "ready"
        local app
        phase("up", function() app = scale("deployment", "d", 1, { replicas = 3 }):wait "ready" end)
        scale("node", "second", 1):wait "ready"
        phase("drain", function()
          local pods = app:pods()
          first:patch { spec = { taints = { { key = "drain", effect = "NoExecute" } } } }
          pods:wait "gone"
          app:wait "ready"
        end)
    "#;
    let done = run(script, &["--with", "controllers"]).exits(0);
    assert_eq!([done.count("up/pod.ready"), done.count("drain/pod.ready")], [3, 3]);
}
