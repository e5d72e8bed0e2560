//! Runs that are ended from outside, and `kwok-sim clean`.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{ControlPlane, Fault, Folder, Proxy, Served};

const HOLD: &str = "scale('node', 'n', 2):wait 'ready' \
    scale('pod', 'p', 9, { nodeName = 'n-000000' }):wait 'ready' print 'go' sleep '1h'";

#[test]
#[ignore = "needs kubectl"]
fn each_signal_cleans_up_and_a_second_one_prints_the_command_that_does() {
    let (served, folder) = (Served::start(&["--kubelet", "off"]), Folder::new());
    for signal in [Signal::INT, Signal::TERM] {
        let mut running = folder.start(HOLD, &["--kubeconfig", &served.kubectl.kubeconfig]);
        // Twice, as `timeout` sends it.
        let done = running.until_it_says("go\n").signal(signal).signal(signal).finish().exits(130);
        assert_eq!((&done.report["status"], done.count("pod.ready")), (&json!("interrupted"), 9));
        served.kubectl.assert_clean();
    }

    let is_stalling = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(true));
    let stalls = is_stalling.clone();
    let proxy = Proxy::start(&served.kubectl.kubeconfig, move |line, _| {
        (line.starts_with("DELETE") && stalls.load(std::sync::atomic::Ordering::Relaxed)).then_some(Fault::NeverAnswer)
    });
    let mut running = folder.start(HOLD, &["--kubeconfig", &proxy.kubeconfig]);
    running.until_it_says("go\n").signal(Signal::INT).until_it_says("interrupt again");
    let done = running.signal(Signal::TERM).finish().exits(130);
    let command = done.stderr.split("what is left: kwok-sim ").nth(1).unwrap().lines().next().unwrap();
    is_stalling.store(false, std::sync::atomic::Ordering::Relaxed);
    folder.kwok_sim(&command.split(' ').collect::<Vec<_>>()).exits(0).prints("removed");
    served.kubectl.assert_clean();
}

#[test]
#[ignore = "needs kubectl"]
fn a_namespace_or_crd_that_others_have_come_to_use_stays() {
    let (served, folder) = (Served::start(&["--bare"]), Folder::new());
    let flags = ["--kubeconfig", &served.kubectl.kubeconfig];
    let mut running = folder.start("nodegroup('machineset', 'fleet/m', { max = 0 }) print 'go' sleep '1h'", &flags);
    running.until_it_says("go\n");
    let theirs = json!({"name": "theirs", "namespace": "fleet"});
    served.kubectl.create(&json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "MachineSet", "metadata": theirs}));
    running.signal(Signal::INT).finish().says("machinesets.cluster.x-k8s.io stays: it holds MachineSet theirs");
    folder
        .kwok_sim(&[&["clean", "--all"], &flags[..]].concat())
        .exits(0)
        .prints("removed, but for Namespace fleet, Custom");
    assert_eq!((served.kubectl.names("machinesets"), served.kubectl.names("crds").len()), (vec!["theirs".into()], 1));
}

#[test]
#[ignore = "needs Kubernetes programs"]
fn after_kill_9_clean_removes_all_that_runs_made_and_nothing_else() {
    let (plane, folder) = (ControlPlane::start(&["scheduler", "controllers"]), Folder::new());
    let kubectl = &plane.kubectl;
    folder.kwok_sim(&plane.flags(&["scale", "configmap", "kept", "--replicas", "2"])).exits(0);
    let everything = "namespaces,nodes,pods,deployments,replicasets,configmaps,priorityclasses,crds";
    crate::support::eventually("the controllers have started", || kubectl.names("configmaps").len() == 2 + 4 + 2);
    let before = kubectl.names(everything);
    let script = r#"
        apply { apiVersion = "scheduling.k8s.io/v1", kind = "PriorityClass", metadata = { name = "high" }, value = 1 }
        nodegroup("machineset", "fleet/m", { max = 2, replicas = 2 }):wait "ready"
        scale("deployment", "app/d", 2, { replicas = 3 }):wait "ready"
        print "go" sleep "1h"
    "#;
    let ids = [script, HOLD].map(|script| {
        let done = folder.start(script, &plane.flags(&[])).until_it_says("go\n").signal(Signal::KILL).finish();
        done.stderr.split("(run ").nth(1).unwrap().split(')').next().unwrap().to_owned()
    });
    let clean = |flags: &[&str]| folder.kwok_sim(&plane.flags(&[&["clean"], flags].concat()));
    // Each node has a lease, and so has the run.
    clean(&[]).exits(0).prints(&ids[0]).prints("3 leases").prints("9 pods");
    clean(&["--run", "nope"]).exits(2).says("unknown run");
    clean(&["--run", &ids[1]]).exits(0);
    assert_eq!((kubectl.names("deployments").len(), kubectl.names("nodes").len()), (2, 2));
    clean(&["--all"]).exits(0).prints(&format!("{}: removed", ids[0]));
    kubectl.assert_clean();
    assert_eq!(kubectl.names(everything), before);
    clean(&[]).exits(0).prints("no run has objects");
}
