//! The shipped scenarios under the real scheduler and controller-manager, with their outcome checked in the cluster.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::support::{Finished, Folder, Served, example, run};

/// Runs the scenario with `--keep` on a cluster of its own. Only the run's kubelet drives its nodes.
fn kept(name: &str, flags: &[&str]) -> (Finished, Vec<Value>, Served) {
    let served = Served::start(&["--with", "scheduler,controllers", "--kubelet", "off"]);
    let fixed =
        ["run", name, "--keep", "--out", "out", "--wait-timeout", "90s", "--kubeconfig", &served.kubectl.kubeconfig];
    let done = served.folder.kwok_sim(&[&fixed, flags].concat()).exits(0);
    (done, served.kubectl.items("pods"), served)
}

fn of<'a>(pods: &'a [Value], prefix: &'a str) -> impl Iterator<Item = &'a Value> {
    pods.iter().filter(move |pod| pod["metadata"]["name"].as_str().unwrap().starts_with(prefix))
}

/// The standard nodes are dealt out over the zones by serial.
fn zone(pod: &Value) -> u32 {
    pod["spec"]["nodeName"].as_str().unwrap().trim_start_matches("node-").parse::<u32>().unwrap() % 3
}

#[test]
fn they_are_listed_and_refuse_the_binder_where_it_would_mislead() {
    let folder = Folder::new();
    let listing = folder.kwok_sim(&["scenarios"]).exits(0).stdout;
    assert_eq!(listing.lines().count(), std::fs::read_dir(crate::support::repository("scenarios")).unwrap().count());
    folder.kwok_sim(&["scenarios", "density"]).exits(0).prints("needs \"controllers\"");
    folder.kwok_sim(&["run", "scheduler-spread"]).exits(2).says("needs the real scheduler").says("--with scheduler");
}

#[test]
#[ignore = "needs Kubernetes"]
fn placement_rules_hold() {
    let (_, pods, _) = kept("scheduler-anti-affinity", &[]);
    assert_eq!(
        (pods.len(), pods.iter().map(|pod| pod["spec"]["nodeName"].as_str().unwrap()).collect::<HashSet<_>>().len()),
        (50, 50)
    );
    let (_, pods, _) = kept("scheduler-node-affinity", &[]);
    assert!(pods.len() == 150 && pods.iter().all(|pod| zone(pod) < 2));
    // With one node in the third zone, only the constraint can keep the zones level.
    let (_, pods, _) = kept("scheduler-spread", &["--set", "nodes=5", "--set", "warm_up=5", "--set", "pods=60"]);
    let mut counts = HashMap::new();
    of(&pods, "measured").for_each(|pod| *counts.entry(zone(pod)).or_insert(0) += 1);
    assert!(counts.len() == 3 && counts.values().max().unwrap() - counts.values().min().unwrap() <= 5, "{counts:?}");
    let (done, pods, _) = kept("scheduler-preemption", &[]);
    assert_eq!(
        (of(&pods, "warm-up").count(), of(&pods, "measured").count(), done.printed()),
        (5, 5, "15 pods were preempted")
    );
}

#[test]
#[ignore = "needs Kubernetes"]
fn every_measured_pod_is_bound_whatever_goes_on_beside_it() {
    for name in ["scheduler-basic", "scheduler-affinity", "scheduler-unschedulable", "scheduler-churn"] {
        let (_, pods, _) = kept(name, &["--set", "nodes=10", "--set", "pods=60", "--set", "rate=40"]);
        assert_eq!(of(&pods, "measured").filter(|pod| pod["spec"]["nodeName"].is_string()).count(), 60, "{name}");
        let unbound = of(&pods, "oversized").filter(|pod| pod["spec"]["nodeName"].is_null()).count();
        assert_eq!(unbound > 0, name.ends_with("unschedulable") || name.ends_with("churn"), "{name}");
    }
}

#[test]
#[ignore = "needs Kubernetes"]
fn the_controller_scenarios_leave_what_they_say() {
    let (done, pods, _) = kept("density", &["--set", "nodes=2", "--set", "probes=10"]);
    assert_eq!(
        (pods.iter().filter(|pod| pod["status"]["phase"] == "Running").count(), done.count("saturate/pod.ready")),
        (70, 60)
    );
    let (done, _, served) =
        kept("deployment-churn", &["--set", "deployments=4", "--set", "replicas=2", "--set", "duration=1s"]);
    assert_eq!(
        (served.kubectl.names("deployments"), done.count("rollout/pod.ready")),
        ([2, 3, 4, 5].map(|n| format!("app-00000{n}")).to_vec(), 16)
    );
    let (done, pods, _) = kept("job-burst", &["--set", "jobs=4"]);
    assert!(
        pods.len() == 20
            && pods.iter().all(|pod| pod["status"]["phase"] == "Succeeded")
            && done.figure("pod.done", "min_ms") >= 1050.0
    );
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_failed_zones_pods_run_elsewhere() {
    let (done, pods, served) = kept("zone-failure", &["--set", "nodes=3", "--set", "replicas=9"]);
    assert!(
        pods.len() == 9 && pods.iter().all(|pod| zone(pod) != 0 && pod["status"]["phase"] == "Running"),
        "{pods:?}"
    );
    assert_eq!((done.count("recovery/node.ready"), served.kubectl.run("get nodes").matches(" Ready ").count()), (1, 3));
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_node_group_grows_for_waiting_pods_and_loses_two_nodes() {
    let (done, pods, served) = kept("node-group", &[]);
    assert!(done.count("grow/pod.ready") == 24 && done.figure("grow/pod.scheduled", "min_ms") >= 1000.0);
    let nodes = served.kubectl.names("nodes");
    assert_eq!((pods.len(), nodes.len(), served.kubectl.names("machines")), (0, 4, nodes));
}

fn a_controller_with_a_known_delay_is_measured_at_that_delay(cluster: &[&str]) {
    let (folder, controller) = (Folder::new(), format!("{} 200", example("widget-controller")));
    let flags = ["--set", "first=2", "--set", "most=16", "--set", "step_seconds=1.5", "--set", "limit_ms=900"];
    let done = folder
        .kwok_sim(&[&["run", "controller-knee", "--out", "out", "--exec", &controller], &flags[..], cluster].concat())
        .exits(0);
    // It takes one at a time, so it cannot do more than five a second.
    let good = done.printed().split("the knee is between ").nth(1).unwrap().split(' ').next().unwrap().to_owned();
    assert!(good.parse::<f64>().unwrap() <= 5.0, "{}", done.printed());
    assert!((200.0..400.0).contains(&done.figure("rate-2/widget.reconciled", "min_ms")));
    // kube-apiserver holds creates back by 2 s while their CRD is new.
    assert!(done.figure("warm-up/api.create.widgets", "max_ms") < 2000.0);
    assert!(
        done.report["processes"]["exec-1"]["peak_rss_mb"].as_f64().unwrap() > 1.0
            && folder.path("out/exec-1.log").exists()
    );
}

#[test]
fn a_known_delay_on_the_embedded_cluster() {
    a_controller_with_a_known_delay_is_measured_at_that_delay(&[]);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_known_delay_on_a_real_cluster() {
    a_controller_with_a_known_delay_is_measured_at_that_delay(&["--cluster", "local"]);
}

#[test]
fn a_program_beside_the_run_fails_it_by_dying_and_does_not_outlive_it() {
    run("sleep '1h'", &["--exec", "echo out of luck; exit 5"])
        .exits(3)
        .says("exec-1 has died (exit status: 5); its log ends:\n  out of luck");
    let folder = Folder::new();
    let mark = folder.write("watched", "");
    let command = format!("TOKEN=s3cret; test -s \"$KUBECONFIG\" && (tail -f {mark} & wait)");
    let done = folder.start("sleep(0.3)", &["--exec", &command]).finish().exits(0);
    crate::support::eventually("its group is gone", || crate::support::processes_mentioning(&mark).is_empty());
    assert!(!done.report.to_string().contains("s3cret"));
}
