//! What a scenario can do with groups beyond scaling them.

use crate::support::{ControlPlane, run};

/// Resizes three custom resources to 4 and patches each up by 2, so it prints 18 replicas.
const FLEETS: &str = r#"
    local scaling = { specReplicasPath = ".spec.size", statusReplicasPath = ".status.size" }
    local schema = { openAPIV3Schema = { type = "object", ["x-kubernetes-preserve-unknown-fields"] = true } }
    apply { apiVersion = "apiextensions.k8s.io/v1", kind = "CustomResourceDefinition", metadata = { name = "fleets.a.example" },
      spec = { group = "a.example", scope = "Namespaced", names = { kind = "Fleet", plural = "fleets" },
        versions = { { name = "v1", served = true, storage = true, schema = schema, subresources = { scale = scaling } } } } }
    define("fleet", { template = "{ apiVersion: a.example/v1, kind: Fleet, spec: { size: 1, old: 1 } }",
      states = { big = ".spec.size > 2", tidy = ".spec.old == null" } })
    local fleets = scale("fleet", "f", 3):resize(4):wait "big"
    parallel(function() fleets:patch ".spec.size += 1" end, function() fleets:patch ".spec.size += 1" end)
    print(fleets:patch({ spec = { old = null } }):wait("tidy"):replicas())
"#;

#[test]
fn custom_resources_are_resized_patched_and_timed_by_their_own_states() {
    let done = run(FLEETS, &[]).exits(0);

    assert_eq!(done.printed(), "18");
    done.assert_count("api.scale.fleets", 3);
    done.assert_count("api.patch.fleets", 9);
    done.assert_figure("fleet.tidy", "unfinished", 0.0);
}

#[test]
fn a_kind_without_a_scale_subresource_cannot_be_resized() {
    run("scale('configmap', 'c', 1):resize(2)", &[]).exits(2).says("test.lua:1: a ConfigMap has no scale subresource");
}

#[test]
#[ignore = "needs Kubernetes"]
fn custom_resources_are_resized_and_patched_on_a_real_server() {
    let plane = ControlPlane::start(&[]);

    assert_eq!(run(FLEETS, &plane.flags(&[])).exits(0).printed(), "18");
    plane.kubectl.assert_none("crd");
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_found_deployment_gets_its_replicas_back_and_stays() {
    let plane = ControlPlane::start(&["scheduler", "controllers"]);
    plane.kubectl.run("create deployment theirs --image a --replicas 0");
    let script = r#"
        scale("node", "n", 2):wait "ready"
        local theirs = find("deployment", "default/theirs"):resize(3):wait "ready"
        print(#theirs:pods(), #find("deployments", { labels = { app = "theirs" } }))

        theirs:resize(0):wait("gone"):resize(2)
        theirs:patch { spec = { paused = true, template = { spec = { nodeSelector = { no = "such" } } } } }
    "#;

    let done = run(script, &plane.flags(&[])).exits(0);
    assert_eq!(done.printed(), "3\t1", "the script found the wrong number of objects");

    let theirs = &plane.kubectl.items("deployments")[0];
    assert_eq!(theirs["spec"]["replicas"], 0, "the found deployment must get its replicas back");
    plane.kubectl.assert_none("nodes");
}

#[test]
#[ignore = "needs Kubernetes"]
fn statefulsets_have_only_their_own_pods_and_take_them_along_when_they_go() {
    let plane = ControlPlane::start(&["scheduler", "controllers"]);
    let script = r#"
        scale("node", "n", 2):wait "ready"
        scale("deployment", "other", 1, { replicas = 3 }):wait "ready"
        print(#scale("statefulset", "own", 2, { replicas = 2 }):wait("ready"):pods())

        scale("statefulset", "own", 0):wait "gone"
        print(#find("pod", { labels = "app.kubernetes.io/component=statefulset" }))
    "#;

    let done = run(script, &plane.flags(&[])).exits(0);
    assert_eq!(done.printed(), "4\n0", "the script found the wrong number of pods");
    plane.kubectl.assert_none("statefulsets,controllerrevisions,nodes");
}

#[test]
fn churn_replaces_the_oldest_members() {
    let script = r#"
        local g = scale("configmap", "c", 3)
        phase("busy", function() g:churn { rate = 20, duration = 0.5 } end)
        print(table.concat(g:wait("gone"):names(), " "))
    "#;
    let done = run(script, &[]).exits(0);

    assert_eq!(done.printed(), "c-000010 c-000011 c-000012");
    done.assert_count("busy/api.create.configmaps", 10);
    done.assert_count("busy/configmap.gone", 10);
}

#[test]
fn pick_takes_a_share_or_a_number_of_the_members_that_churn_left() {
    let script = r#"
        local g = scale("configmap", "c", 3)
        g:churn { rate = 20, duration = 0.1 }
        g:wait "gone"
        print(#g:pick "50%", #g:pick(1):names())
    "#;
    assert_eq!(run(script, &[]).exits(0).printed(), "2\t1");
}

#[test]
fn every_keeps_its_schedule_and_ends_with_its_phase() {
    let script = r#"
        local g = scale("configmap", "c", 3)
        local started, ended = 0, 0
        phase("busy", function()
          every("50ms", function(n) started = n sleep(0.3) ended = ended + 1 end)
          g:churn { rate = 20, duration = 0.5 }
          assert(started > ended + 1, "a slow tick held back the next ones")
        end)

        local at_end = started
        sleep(0.2)
        assert(started == at_end, "a tick started after its phase")
        assert(ended == started, "a tick did not finish")
    "#;
    run(script, &[]).exits(0);
}

#[test]
fn an_error_in_every_ends_the_run() {
    run("every(0.01, function() error 'tick' end) sleep '1h'", &[]).exits(2).says("test.lua:1: tick");
}

/// The kubelet fails about a quarter of 80 pods, and takes at least 100 ms to start the others.
const FAULTY_KUBELET: &str = r#"
    options { kubelet = { start = { "100ms", "200ms" }, failures = 0.25 } }
    scale("node", "n", 1):wait "ready"
    scale("pod", "p", { to = 80, rate = 400 }, { initContainers = { { name = "i", image = "i" } } })
    sleep(1)
"#;

#[test]
fn the_kubelet_fails_the_same_share_of_pods_for_the_same_seed() {
    let first = run(FAULTY_KUBELET, &[]).exits(0);
    let again = run(FAULTY_KUBELET, &[]).exits(0);

    first.assert_figure_in("pod.ready", "errors", 10.0..30.0);
    again.assert_figure("pod.ready", "errors", first.figure("pod.ready", "errors"));
}

#[test]
fn no_pod_starts_before_the_kubelets_least_delay() {
    run(FAULTY_KUBELET, &[]).exits(0).assert_figure_in("pod.ready", "min_ms", 100.0..);
}

#[test]
fn a_wait_for_a_failed_pod_gives_up() {
    let script = format!("{FAULTY_KUBELET} scale('pod', 'p', 80):wait 'ready'");
    run(&script, &[]).exits(3).says("can no longer be ready").says("the pod has failed");
}

/// Fails a node in `mode`, deletes its two pods, and checks that they go only when the node has recovered.
fn fail_and_recover(mode: &str, looks_ready: bool) {
    let script = format!(
        r#"
        local nodes = scale("node", "n", 1):wait "ready"
        local pods = scale("pod", "p", 2):wait "ready"
        local hosted = nodes:fail("{mode}"):pods()
        assert(#hosted == 2, "the failed node must have both pods")

        scale("pod", "p", 0):wait "terminating"
        assert(not pcall(pods.wait, pods, "gone", 0.3), "a failed node finished a deletion")
        assert(pcall(nodes.wait, nodes, "ready", 0) == {looks_ready}, "the node's readiness is wrong")

        nodes:recover():wait "ready"
        hosted:wait "gone"
        "#
    );
    run(&script, &[]).exits(0);
}

#[test]
fn a_notready_node_holds_its_pods_until_it_recovers() {
    fail_and_recover("notready", false);
}

#[test]
fn a_silent_node_looks_ready_but_holds_its_pods_until_it_recovers() {
    fail_and_recover("silent", true);
}
