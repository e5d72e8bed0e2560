//! A real kube-apiserver that is hard to reach, closes its connections or dies.

use std::{fs, time::Duration};

use rand::{RngExt, SeedableRng};

use crate::support::{ControlPlane, Fault, Folder, Proxy, Running, eventually, repository, run};

const EVERY_CALL: &str = r#"
    options { qps = 0, request_timeout = 5 }
    apply { apiVersion = "scheduling.k8s.io/v1", kind = "PriorityClass", metadata = { name = "high" }, value = 1 }
    local group = nodegroup("machineset", "fleet/m", { max = 9, replicas = 6 })
    group:wait "ready"
    group:remove(group:nodes():pick(2))
    assert(group:wait("gone"):size() == 4)
    local pods = scale("pod", "app/p", 40, { annotations = { marks = "" } }):wait "ready"
    pods:churn({ rate = 20, duration = 1 }):wait "ready"
    pods:patch '.metadata.annotations.marks += "x"'
    pods:patch 'if .metadata.annotations.marks == "x" then .metadata.labels.a = "b" else error("twice") end'
    assert(scale("replicaset", "app/r", 5):resize(3):replicas() == 15)
    scale("pod", "app/p", 0):wait "gone"
"#;

#[test]
#[ignore = "needs Kubernetes programs"]
fn every_call_rides_out_a_mix_of_faults() {
    const FAULTS: [Fault; 5] =
        [Fault::LoseAnswer, Fault::LoseAnswer, Fault::Refuse(503, "no"), Fault::GoAway, Fault::ResetStream];
    let plane = ControlPlane::start(&["scheduler"]);

    // One request in five gets a fault, except for the first contact with the cluster.
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let proxy = Proxy::start(&plane.kubectl.kubeconfig, move |line, _| {
        let draw = random.random_range(0..5 * FAULTS.len());
        if line == "GET /version" { None } else { FAULTS.get(draw).copied() }
    });

    let done = run(EVERY_CALL, &proxy.flags(&[])).exits(0);

    done.assert_complete("api.create.pods", 60);
    done.assert_complete("api.patch.pods", 80);
    done.assert_complete("api.delete.pods", 60);
    done.assert_complete("pod.gone", 60);
    plane.kubectl.assert_clean();
    plane.kubectl.assert_none("crds,priorityclasses,replicasets -l kwok-sim/run");
}

#[test]
#[ignore = "needs Kubernetes programs"]
fn a_goaway_costs_no_object() {
    let plane = ControlPlane::start_with(&[], "--goaway-chance 0.02");

    let done = run("scale('configmap', 'c', 1000)", &plane.flags(&["--qps", "0", "--keep"])).exits(0);

    done.assert_complete("api.create.configmaps", 1000);
    assert_eq!(plane.kubectl.names("configmaps -l kwok-sim/run").len(), 1000);
}

/// Starts a burst of 1000 pods, and kills kube-apiserver once the first pod exists.
fn kill_server_in_a_burst(plane: &ControlPlane, folder: &Folder, flags: &[&str]) -> Running {
    // The run is no administrator, because a server lets those in even before it has loaded its rules.
    let role = fs::read_to_string(repository("examples/rbac.yaml")).unwrap();
    let limited = plane.limited_to(&role);
    let script = r#"
        scale("node", "n", 1):wait "ready"
        scale("pod", "burst/p", 1000, { nodeName = "n-000000" }):wait "ready"
    "#;

    let running = folder.start(script, &[&["--kubeconfig", &limited, "--qps", "0"], flags].concat());
    eventually("the burst is under way", || plane.kubectl.succeeds("get pod p-000000 -n burst"));
    plane.server("kill");
    running
}

#[test]
#[ignore = "needs Kubernetes programs"]
fn a_server_that_is_killed_in_a_burst_is_waited_for() {
    let plane = ControlPlane::start(&[]);
    let folder = Folder::new();
    let mut running = kill_server_in_a_burst(&plane, &folder, &["--keep"]);

    std::thread::sleep(Duration::from_secs(15));
    plane.server("revive");
    let done = running.finish().exits(0).says("were retries");

    done.assert_complete("api.create.pods", 1000);
    done.assert_complete("pod.ready", 1000);
    assert_eq!(plane.kubectl.names("pods --field-selector status.phase=Running").len(), 1000);

    let slowest_ms = done.figure("pod.ready", "max_ms");
    assert!(slowest_ms > 15_000.0, "the outage must show in the latency, but the slowest pod took {slowest_ms} ms");
}

#[test]
#[ignore = "needs Kubernetes programs"]
fn a_server_that_stays_dead_is_given_up_on() {
    let plane = ControlPlane::start(&[]);
    let folder = Folder::new();
    let mut running = kill_server_in_a_burst(&plane, &folder, &["--retry-for", "2s"]);

    let done = running.finish().exits(3).says("no answer from").says("kwok-sim clean --run");

    assert_eq!(done.report["status"], "error");
    done.assert_figure_in("pod.ready", "count", ..1000.0);
}
