//! What a scenario can do with groups beyond scaling them.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{ControlPlane, Folder, run};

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
    print(fleets:patch({ spec = { old = null } }):wait("tidy"):replicas(), select(2, pcall(function() scale("configmap", "c", 1):resize(2) end)))
"#;

#[test]
fn custom_resources_are_resized_patched_and_timed_by_their_own_states() {
    let done = run(FLEETS, &[]).exits(0).prints("18\ttest.lua:11: a ConfigMap has no scale subresource");
    assert_eq!(
        (done.count("api.scale.fleets"), done.count("api.patch.fleets"), done.figure("fleet.tidy", "unfinished")),
        (3, 9, 0.0)
    );
}

#[test]
#[ignore = "needs Kubernetes"]
fn on_a_real_cluster_found_objects_get_their_replicas_back_and_stay() {
    let plane = ControlPlane::start(&["scheduler", "controllers"]);
    run(FLEETS, &plane.flags(&[])).exits(0).prints("18\t");
    plane.kubectl.run("create deployment theirs --image a --replicas 0");
    let script = r#"
        scale("node", "n", 2):wait "ready"
        local theirs = find("deployment", "default/theirs"):resize(3):wait "ready"
        local own = scale("statefulset", "own", 2, { replicas = 2 }):wait "ready"
        print(#theirs:pods(), #own:pods(), #find("deployments", { labels = { app = "theirs" } }))
        scale("statefulset", "own", 0):wait "gone"
        print(#find("pod", { labels = "app.kubernetes.io/component=statefulset" }))
        theirs:resize(0):wait("gone"):resize(2):patch { spec = { paused = true, template = { spec = { nodeSelector = { no = "such" } } } } }
    "#;
    assert_eq!(run(script, &plane.flags(&[])).exits(0).printed(), "3\t4\t1\n0");
    assert_eq!(plane.kubectl.items("deployments")[0]["spec"]["replicas"], json!(0));
    assert_eq!(plane.kubectl.names("crd,statefulsets,controllerrevisions,nodes"), [""; 0]);
}

#[test]
fn churn_replaces_the_oldest_and_every_keeps_its_schedule() {
    let script = r#"
        local g, started, ended = scale("configmap", "c", 3), 0, 0
        phase("busy", function()
          every("50ms", function(n) started = n sleep(0.3) ended = ended + 1 end)
          g:churn { rate = 20, duration = 0.5 }
          assert(started > ended + 1)
        end)
        local at_end = started
        sleep(0.2)
        print(table.concat(g:wait("gone"):names(), " "), started == at_end and ended == started, #g:pick "50%", #g:pick(1):names())
    "#;
    let done = run(script, &[]).exits(0);
    assert_eq!(
        (done.printed(), done.count("busy/api.create.configmaps"), done.count("busy/configmap.gone")),
        ("c-000010 c-000011 c-000012\ttrue\t2\t1", 10, 10)
    );
    run("every(0.01, function() error 'tick' end) sleep '1h'", &[]).exits(2).says("test.lua:1: tick");
}

#[test]
fn the_kubelet_has_seeded_faults_and_failed_nodes_recover() {
    let script = r#"
        options { kubelet = { start = { "100ms", "200ms" }, failures = 0.25 } }
        scale("node", "n", 1):wait "ready"
        scale("pod", "p", { to = 80, rate = 400 }, { initContainers = { { name = "i", image = "i" } } })
        sleep(1)
    "#;
    let [first, again] = [(); 2].map(|()| run(script, &[]).exits(0));
    let errors = first.figure("pod.ready", "errors");
    assert!(
        (10.0..30.0).contains(&errors)
            && errors == again.figure("pod.ready", "errors")
            && first.figure("pod.ready", "min_ms") >= 100.0
    );
    run(&format!("{script} scale('pod', 'p', 80):wait 'ready'"), &[])
        .exits(3)
        .says("can no longer be ready")
        .says("the pod has failed");
    for mode in ["notready", "silent"] {
        let script = format!(
            r#"local nodes = scale("node", "n", 1):wait "ready"
            local pods = scale("pod", "p", 2):wait "ready"
            local hosted = nodes:fail("{mode}"):pods()
            scale("pod", "p", 0):wait "terminating"
            print(#hosted, (pcall(pods.wait, pods, "gone", 0.3)), (pcall(nodes.wait, nodes, "ready", 0)))
            nodes:recover():wait "ready"
            hosted:wait "gone""#
        );
        assert_eq!(run(&script, &[]).exits(0).printed(), format!("2\tfalse\t{}", mode == "silent"));
    }
}

#[test]
fn a_generator_that_stood_still_during_a_wait_does_not_trust_itself() {
    let folder = Folder::new();
    let mut running = folder.start("sleep(0) print 'go' sleep(1)", &["--strict"]);
    running.until_it_says("go\n").signal(Signal::STOP);
    std::thread::sleep(std::time::Duration::from_millis(800));
    running.signal(Signal::CONT).finish().exits(4).says("the generator stood still");
}
