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

    assert_eq!(done.verdicts(), [false, false, false, true], "only the gate on the minimum may pass");
}

#[test]
fn a_failed_pod_is_an_error_in_done() {
    let script = format!(
        r#"options {{ kubelet = {{ failures = 1 }} }} {ONE_NODE}
        scale("pod", "p", 5, {{ spec = {{ restartPolicy = "Never" }} }}):wait "done""#
    );
    let done = run(&script, &[]).exits(0);

    done.assert_count("pod.done", 0);
    done.assert_figure("pod.done", "errors", 5.0);
}

#[test]
fn a_label_on_a_ready_pod_gives_no_sample() {
    let script = format!(
        r#"{ONE_NODE} local pods = scale("pod", "p", 10):wait "ready"
        pods:patch {{ metadata = {{ labels = {{ a = "b" }} }} }}:patch ".metadata.labels.c = \"d\"":wait "ready""#
    );
    let done = run(&script, &[]).exits(0);

    done.assert_count("api.patch.pods", 20);
    done.assert_count("pod.ready", 10);
    done.assert_count("pod.scheduled", 10);
}

#[test]
fn a_wait_for_an_empty_selection_is_warned_of() {
    run(r#"find("pod", { labels = { app = "typo" } }):wait "ready""#, &[])
        .exits(0)
        .prints("to be ready had nothing to wait for: the selection matched nothing");
}

#[test]
fn a_patch_of_an_empty_selection_is_warned_of() {
    run(r#"find("pod", { labels = { app = "typo" } }):patch { metadata = { labels = { a = "b" } } }"#, &[])
        .exits(0)
        .prints("has no members, so there was nothing to patch");
}

#[test]
fn a_wait_for_gone_without_a_removal_is_warned_of() {
    run(r#"scale("configmap", "team/c", 1):wait "gone""#, &[])
        .exits(0)
        .prints(r#"configmap "team/c" to be gone had nothing to wait for: the run has removed none"#);
}

#[test]
fn a_wait_for_an_empty_group_is_warned_of() {
    run(r#"scale("pod", "none", 0):wait "ready""#, &[])
        .exits(0)
        .prints(r#"pod "none" to be ready had nothing to wait for: it has no members"#);
}

#[test]
fn a_wait_for_members_that_went_before_it_began_is_not_warned_of() {
    let script = r#"
        scale("configmap", "c", 2)
        local none = scale("configmap", "c", 0)
        sleep(0.1)
        none:wait "gone"
    "#;
    run(script, &[]).exits(0).never_says("nothing to wait for");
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
    let mut running = folder.start(r#"scale("pod", "p", 3):wait "ready""#, &served.flags(&[]));

    eventually("the pods exist", || served.kubectl.names("pods").len() == 3);
    served.kubectl.run("delete pods --all");

    let done = running.finish().exits(3).says("someone else deleted 3 of its members, and none is left");
    done.assert_figure("pod.ready", "errors", 3.0);
}

/// Creates, patches and deletes a ConfigMap, while every `method` request gets `answer`. That must be an error in
/// `metric`, and not a sample.
#[track_caller]
fn assert_is_an_error(method: &'static str, answer: Fault, metric: &str) {
    let served = Served::start(&["--bare"]);
    let proxy = Proxy::start(&served.kubectl.kubeconfig, move |line, _| {
        let is_hit = line.starts_with(method) && line.contains("/configmaps");
        is_hit.then_some(answer)
    });
    let script = r#"
        scale("configmap", "c", 1):patch { data = { a = "b" } }
        scale("configmap", "c", 0)
    "#;

    let done = run(script, &proxy.flags(&["--keep"])).exits(3);

    done.assert_count(metric, 0);
    done.assert_figure(metric, "errors", 1.0);
}

#[test]
fn a_create_that_gets_a_login_page_is_an_error() {
    assert_is_an_error("POST", Fault::Refuse(200, "<html>log in</html>"), "api.create.configmaps");
}

#[test]
fn a_create_that_gets_an_empty_object_is_an_error() {
    assert_is_an_error("POST", Fault::Refuse(201, "{}"), "api.create.configmaps");
}

#[test]
fn a_patch_that_gets_an_empty_body_is_an_error() {
    assert_is_an_error("PATCH", Fault::Refuse(200, ""), "api.patch.configmaps");
}

#[test]
fn a_delete_that_gets_plain_text_is_an_error() {
    assert_is_an_error("DELETE", Fault::Refuse(200, "ok"), "api.delete.configmaps");
}

#[test]
fn a_delete_that_gets_a_404_without_a_status_is_an_error() {
    assert_is_an_error("DELETE", Fault::Refuse(404, "no such route"), "api.delete.configmaps");
}

#[test]
fn a_delete_that_gets_a_conflict_is_an_error() {
    let conflict = Fault::Refuse(409, r#"{"reason":"Conflict","message":"in use"}"#);
    assert_is_an_error("DELETE", conflict, "api.delete.configmaps");
}

#[test]
fn groups_of_one_name_in_two_namespaces_have_a_pace_each() {
    let script =
        r#"for _, team in ipairs { "a", "b" } do scale("configmap", team .. "/web", { to = 1, rate = 0.01 }) end"#;
    let done = run(script, &[]).exits(0);

    // With one pace for both, the second create would be due after 100 s.
    let seconds = done.report["seconds"].as_f64().unwrap();
    assert!(seconds < 100.0, "the run took {seconds} s");
}

const SIX_RESIZES: &str = r#"
    options { qps = 10 }
    local pool = nodegroup("machineset", "pool", { max = 6, boot = "20ms" })
    for size = 1, 6 do pool:resize(size) end
"#;

#[test]
fn a_node_groups_writes_follow_qps() {
    run(SIX_RESIZES, &[]).exits(0).assert_figure_in("api.scale.machinesets", "rate", ..=10.1);
}

#[test]
fn each_growth_of_a_node_group_gives_a_sample() {
    let done = run(SIX_RESIZES, &[]).exits(0);

    done.assert_count("machineset.ready", 6);
    done.assert_figure("machineset.ready", "unfinished", 0.0);
}

#[test]
fn each_caught_error_is_shown_though_its_place_starts_like_another() {
    // The two places are `test.lua:1` and `test.lua:11`.
    let line_1 = "local function later() pcall(function() error 'apricot' end) end";
    let line_11 = "pcall(function() error 'banana' end) later()";
    let script = format!("{line_1}{}{line_11}", "\n".repeat(10));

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

    // Nine pauses of 0.2 s lie between the first call and the last.
    for metric in ["loop/api.create.deployments", "loop/pod.scheduled", "loop/deployment.ready"] {
        done.assert_figure_in(metric, "rate", ..=10.0 / 1.8);
    }
}

/// Defines `image`, a patch that starts a rollout.
const NEW_IMAGE: &str =
    r#"local image = { spec = { template = { spec = { containers = { { name = "c", image = "new" } } } } } } "#;

#[test]
#[ignore = "needs Kubernetes"]
fn a_statefulset_is_ready_when_its_strategy_has_done_its_part() {
    let script = r#"
        local strategies = { { rollingUpdate = { partition = 2 } }, { type = "OnDelete", rollingUpdate = null } }
        for number, strategy in ipairs(strategies) do
          local set = scale("statefulset", "s" .. number, 1, { replicas = 3 }):wait "ready"
          set:patch { spec = { updateStrategy = strategy } }:wait "ready"
          set:patch(image):wait("ready", "1m")
        end
    "#;
    let done = run(&[ONE_NODE, NEW_IMAGE, script].concat(), &["--with", "controllers"]).exits(0);

    done.assert_count("statefulset.ready", 6);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_deployment_is_ready_only_after_its_min_ready_seconds() {
    let script = r#"
        local app = scale("deployment", "d", 1):wait "ready"
        app:patch { metadata = { labels = { a = "b" } } }
        app:patch { spec = { minReadySeconds = 3 } }:wait "ready"
        phase("rollout", function() app:patch(image):wait "ready" end)
    "#;
    let done = run(&[ONE_NODE, NEW_IMAGE, script].concat(), &["--with", "controllers"]).exits(0);

    // The create and the two changes of the spec give a sample each, and the label gives none.
    done.assert_count("deployment.ready", 3);

    // The controller counts from a timestamp in whole seconds, so the rollout can take less than 3 s.
    let rollout_ms = done.figure("rollout/deployment.ready", "min_ms");
    assert!(rollout_ms > 1500.0, "the rollout was ready after {rollout_ms} ms");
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

    done.assert_count("up/pod.ready", 3);
    done.assert_count("drain/pod.ready", 3);
}
