//! Runs that are ended from outside, and `kwok-sim clean`.

mod obstacles;
mod ownership;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use rustix::process::Signal;
use serde_json::json;

use crate::support::{ControlPlane, Fault, Finished, Folder, Proxy, Running, Served, eventually, text_between, words};

/// Makes 2 nodes and 9 pods, prints `go`, and waits to be ended.
const HOLD: &str = r#"
    scale("node", "n", 2):wait "ready"
    scale("pod", "p", 9, { nodeName = "n-000000" }):wait "ready"
    print "go"
    sleep "1h"
"#;

/// Applies the CRD of a namespaced kind.
const WIDGETS: &str = r#"
    apply { apiVersion = "apiextensions.k8s.io/v1", kind = "CustomResourceDefinition",
      metadata = { name = "widgets.example.com" },
      spec = { group = "example.com", scope = "Namespaced", names = { kind = "Widget", plural = "widgets" },
        versions = { { name = "v1", served = true, storage = true,
          schema = { openAPIV3Schema = { type = "object" } } } } } }
"#;

/// Runs `script`, and returns once the run waits to be ended.
fn hold(folder: &Folder, script: &str, flags: &[&str]) -> Running {
    let mut running = folder.start(&format!("{script} print 'go' sleep '1h'"), flags);
    running.until_it_says("go\n");
    running
}

fn assert_signal_cleans_up(signal: Signal) {
    let served = Served::start(&["--kubelet", "off"]);
    let folder = Folder::new();
    let mut running = folder.start(HOLD, &served.flags(&[]));
    running.until_it_says("go\n");

    // `timeout` sends its signal twice, and that must not count as a second interrupt.
    running.signal(signal).signal(signal);

    let done = running.finish().exits(130);
    assert_eq!(done.report["status"], "interrupted");
    done.assert_count("pod.ready", 9);
    served.kubectl.assert_clean();
}

#[test]
#[ignore = "needs kubectl"]
fn sigint_cleans_up() {
    assert_signal_cleans_up(Signal::INT);
}

#[test]
#[ignore = "needs kubectl"]
fn sigterm_cleans_up() {
    assert_signal_cleans_up(Signal::TERM);
}

#[test]
#[ignore = "needs kubectl"]
fn a_second_signal_prints_the_command_that_cleans_up() {
    let served = Served::start(&["--kubelet", "off"]);
    let deletes_hang = Arc::new(AtomicBool::new(true));
    let proxy = Proxy::start(&served.kubectl.kubeconfig, {
        let deletes_hang = deletes_hang.clone();
        move |line, _| {
            let hangs = line.starts_with("DELETE") && deletes_hang.load(Ordering::Relaxed);
            hangs.then_some(Fault::NeverAnswer)
        }
    });

    let folder = Folder::new();
    let mut running = folder.start(HOLD, &proxy.flags(&[]));
    running.until_it_says("go\n").signal(Signal::INT);
    running.until_it_says("interrupt again").signal(Signal::TERM);
    let done = running.finish().exits(130);

    deletes_hang.store(false, Ordering::Relaxed);
    let command = text_between(&done.stderr, "what is left: kwok-sim ", "\n");
    folder.kwok_sim(&words(command)).exits(0).prints("removed");
    served.kubectl.assert_clean();
}

#[test]
#[ignore = "needs kubectl"]
fn a_namespace_or_crd_that_others_have_come_to_use_stays() {
    let served = Served::start(&["--bare"]);
    let folder = Folder::new();
    let script = "nodegroup('machineset', 'fleet/m', { max = 0 }) print 'go' sleep '1h'";
    let mut running = folder.start(script, &served.flags(&[]));
    running.until_it_says("go\n");

    let theirs = json!({"name": "theirs", "namespace": "fleet"});
    served.kubectl.create(&json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "MachineSet", "metadata": theirs}));

    running.signal(Signal::INT).finish().says("machinesets.cluster.x-k8s.io stays: it holds MachineSet theirs");
    folder.kwok_sim(&served.flags(&["clean", "--all"])).exits(0).prints("removed, but for Namespace fleet, Custom");

    assert_eq!(served.kubectl.names("machinesets"), ["theirs"]);
    assert_eq!(served.kubectl.names("crds").len(), 1, "only the CRD of MachineSets stays");
}

/// Kills a run of `script` once it has printed `go`, and returns the run's id.
fn killed_run(plane: &ControlPlane, script: &str) -> String {
    let folder = Folder::new();
    let mut running = folder.start(script, &plane.flags(&[]));

    let done = running.until_it_says("go\n").signal(Signal::KILL).finish();
    text_between(&done.stderr, "(run ", ")").to_owned()
}

fn clean(plane: &ControlPlane, flags: &[&str]) -> Finished {
    let arguments = [&["clean"], flags].concat();
    Folder::new().kwok_sim(&plane.flags(&arguments))
}

#[test]
#[ignore = "needs Kubernetes programs"]
fn after_kill_9_clean_removes_all_that_runs_made_and_nothing_else() {
    const EVERYTHING: &str = "namespaces,nodes,pods,deployments,replicasets,configmaps,priorityclasses,crds";
    let plane = ControlPlane::start(&["scheduler", "controllers"]);
    let kubectl = &plane.kubectl;

    // Beside these two ConfigMaps, each of the four namespaces gets its root certificate, and the server keeps two.
    Folder::new().kwok_sim(&plane.flags(&["scale", "configmap", "kept", "--replicas", "2"])).exits(0);
    eventually("the controllers have started", || kubectl.names("configmaps").len() == 2 + 4 + 2);
    let before = kubectl.names(EVERYTHING);

    let script = r#"
        apply { apiVersion = "scheduling.k8s.io/v1", kind = "PriorityClass", metadata = { name = "high" }, value = 1 }
        nodegroup("machineset", "fleet/m", { max = 2, replicas = 2 }):wait "ready"
        scale("deployment", "app/d", 2, { replicas = 3 }):wait "ready"
        print "go" sleep "1h"
    "#;
    let first_id = killed_run(&plane, script);
    let second_id = killed_run(&plane, HOLD);

    clean_lists_what_a_run_left(&plane, &first_id);
    clean_refuses_an_unknown_run(&plane);
    cleaning_one_run_leaves_the_other(&plane, &second_id);
    clean_all_removes_the_rest(&plane, &first_id);

    assert_eq!(kubectl.names(EVERYTHING), before, "the cluster must be as it was before the runs");
}

fn clean_lists_what_a_run_left(plane: &ControlPlane, id: &str) {
    // Each of the two nodes has a lease, and so has the run.
    clean(plane, &[]).exits(0).prints(id).prints("3 leases").prints("9 pods");
}

fn clean_refuses_an_unknown_run(plane: &ControlPlane) {
    clean(plane, &["--run", "nope"]).exits(2).says("unknown run");
}

fn cleaning_one_run_leaves_the_other(plane: &ControlPlane, id: &str) {
    clean(plane, &["--run", id]).exits(0);

    assert_eq!(plane.kubectl.names("deployments").len(), 2, "the other run's deployments must stay");
    assert_eq!(plane.kubectl.names("nodes").len(), 2, "only the other run's nodes must stay");
}

fn clean_all_removes_the_rest(plane: &ControlPlane, id: &str) {
    clean(plane, &["--all"]).exits(0).prints(&format!("{id}: removed"));

    plane.kubectl.assert_clean();
    clean(plane, &[]).exits(0).prints("no run has objects");
}
