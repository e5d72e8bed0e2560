//! The shipped scenarios under the real scheduler and controller-manager, with their outcome checked in the cluster.

use std::{
    collections::{HashMap, HashSet},
    fs,
};

use serde_json::{Value, json};

use crate::support::{Finished, Folder, Served, example, name_of, repository, text_between, words};

/// A scenario that has passed, with its objects still in the cluster.
struct Kept {
    done: Finished,
    pods: Vec<Value>,
    served: Served,
}

impl Kept {
    /// Runs the scenario on a cluster of its own, where only the run's kubelet drives nodes.
    #[track_caller]
    fn run(scenario: &str, settings: &[&str]) -> Self {
        let served = Served::start(&["--with", "scheduler,controllers", "--kubelet", "off"]);
        let mut arguments = vec!["run", scenario, "--keep", "--out", "out", "--wait-timeout", "90s"];
        for setting in settings {
            arguments.extend(["--set", setting]);
        }

        let done = served.folder.kwok_sim(&served.flags(&arguments)).exits(0);
        let pods = served.kubectl.items("pods");
        Self { done, pods, served }
    }

    fn pods_of(&self, group: &str) -> impl Iterator<Item = &Value> {
        self.pods.iter().filter(move |pod| name_of(pod).starts_with(group))
    }

    fn pods_in_phase(&self, phase: &str) -> usize {
        self.pods.iter().filter(|pod| pod["status"]["phase"] == phase).count()
    }
}

fn node_of(pod: &Value) -> Option<&str> {
    pod["spec"]["nodeName"].as_str()
}

/// The standard nodes are dealt out over three zones by their serial.
fn zone_of(pod: &Value) -> u32 {
    let node = node_of(pod).expect("the pod is bound");
    let serial: u32 = node.trim_start_matches("node-").parse().unwrap();
    serial % 3
}

#[test]
fn every_shipped_scenario_is_listed() {
    let listing = Folder::new().kwok_sim(&["scenarios"]).exits(0).stdout;
    let files =
        fs::read_dir(repository("scenarios")).unwrap().filter(|entry| entry.as_ref().unwrap().path().is_file()).count();

    assert_eq!(listing.lines().count(), files, "{listing}");
}

#[test]
fn a_shipped_scenario_is_printed_by_its_name() {
    Folder::new().kwok_sim(&["scenarios", "density"]).exits(0).prints("needs \"controllers\"");
}

#[test]
fn a_scheduler_scenario_refuses_the_embedded_binder() {
    let done = Folder::new().kwok_sim(&["run", "scheduler-spread"]);
    done.exits(2).says("needs the real scheduler").says("--with scheduler");
}

#[test]
#[ignore = "needs Kubernetes"]
fn anti_affinity_gives_each_pod_a_node_of_its_own() {
    let kept = Kept::run("scheduler-anti-affinity", &[]);
    let nodes: HashSet<&str> = kept.pods.iter().filter_map(node_of).collect();

    assert_eq!(kept.pods.len(), 50);
    assert_eq!(nodes.len(), 50, "some pods share a node or have none");

    let terms = &kept.pods[0]["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    assert_eq!(terms[0]["namespaces"], json!(["neighbours", "measured"]));
}

#[test]
#[ignore = "needs Kubernetes"]
fn every_node_matches_the_node_affinity() {
    let kept = Kept::run("scheduler-node-affinity", &[]);
    let nodes: HashSet<&str> = kept.pods.iter().filter_map(node_of).collect();

    assert_eq!(kept.pods.len(), 150);
    assert_eq!(nodes.len(), 50, "the pods must spread over all nodes");
    assert!(kept.pods.iter().all(|pod| pod["spec"]["affinity"]["nodeAffinity"].is_object()));
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_spread_constraint_keeps_the_zones_level() {
    // With one node in the third zone, only the constraint can keep the zones level.
    let kept = Kept::run("scheduler-spread", &["nodes=5", "warm_up=5", "pods=60"]);

    let mut pods_by_zone = HashMap::new();
    for pod in kept.pods_of("measured") {
        *pods_by_zone.entry(zone_of(pod)).or_insert(0) += 1;
    }
    assert_eq!(pods_by_zone.len(), 3, "a zone has no pods: {pods_by_zone:?}");

    let skew = pods_by_zone.values().max().unwrap() - pods_by_zone.values().min().unwrap();
    assert!(skew <= 5, "the zones are not level: {pods_by_zone:?}");
}

#[test]
#[ignore = "needs Kubernetes"]
fn preemption_makes_room_for_the_measured_pods() {
    let kept = Kept::run("scheduler-preemption", &[]);

    assert_eq!(kept.pods_of("warm-up").count(), 5);
    assert_eq!(kept.pods_of("measured").count(), 5);
    assert_eq!(kept.done.printed(), "15 pods were preempted");
}

/// Checks that all 60 measured pods are bound, and returns how many oversized pods of priority 10 still wait beside them.
#[track_caller]
fn bind_measured_pods(scenario: &str) -> usize {
    let kept = Kept::run(scenario, &["nodes=10", "pods=60", "rate=40"]);

    let bound = kept.pods_of("measured").filter_map(node_of).count();
    assert_eq!(bound, 60, "{scenario} must bind every measured pod");
    kept.pods_of("oversized").filter(|pod| node_of(pod).is_none() && pod["spec"]["priority"] == 10).count()
}

#[test]
#[ignore = "needs Kubernetes"]
fn the_basic_scenario_binds_every_pod() {
    let waiting = bind_measured_pods("scheduler-basic");
    assert_eq!(waiting, 0, "no oversized pod may wait");
}

#[test]
#[ignore = "needs Kubernetes"]
fn the_affinity_scenario_binds_every_pod() {
    let waiting = bind_measured_pods("scheduler-affinity");
    assert_eq!(waiting, 0, "no oversized pod may wait");
}

#[test]
#[ignore = "needs Kubernetes"]
fn measured_pods_are_bound_beside_unschedulable_ones() {
    let waiting = bind_measured_pods("scheduler-unschedulable");
    assert!(waiting > 0, "some oversized pods must wait");
}

#[test]
#[ignore = "needs Kubernetes"]
fn measured_pods_are_bound_beside_churn() {
    let waiting = bind_measured_pods("scheduler-churn");
    assert!(waiting > 0, "some oversized pods must wait");
}

#[test]
#[ignore = "needs Kubernetes"]
fn density_fills_the_nodes_and_adds_its_probes() {
    let kept = Kept::run("density", &["nodes=2", "probes=10"]);

    kept.done.assert_count("saturate/pod.ready", 60);
    assert_eq!(kept.pods_in_phase("Running"), 70);
}

#[test]
#[ignore = "needs Kubernetes"]
fn deployment_churn_replaces_the_oldest_deployments_and_rolls_them_out() {
    let kept = Kept::run("deployment-churn", &["deployments=4", "replicas=2", "duration=1s"]);

    assert_eq!(kept.served.kubectl.names("deployments"), ["app-000002", "app-000003", "app-000004", "app-000005"]);
    kept.done.assert_count("rollout/pod.ready", 16);
}

#[test]
#[ignore = "needs Kubernetes"]
fn job_burst_runs_every_pod_to_its_end() {
    let kept = Kept::run("job-burst", &["jobs=4"]);

    assert_eq!(kept.pods.len(), 20);
    assert_eq!(kept.pods_in_phase("Succeeded"), 20);
    kept.done.assert_figure_in("pod.done", "min_ms", 1050.0..);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_failed_zones_pods_run_elsewhere_and_its_node_recovers() {
    let kept = Kept::run("zone-failure", &["nodes=3", "replicas=9"]);

    assert_eq!(kept.pods.len(), 9, "{:?}", kept.pods);
    assert_eq!(kept.pods_in_phase("Running"), 9, "{:?}", kept.pods);
    for pod in &kept.pods {
        assert_ne!(zone_of(pod), 0, "{} is in the zone that failed", name_of(pod));
    }

    kept.done.assert_count("recovery/node.ready", 1);
    let nodes = kept.served.kubectl.run("get nodes");
    assert_eq!(nodes.matches(" Ready ").count(), 3, "every node must be ready again:\n{nodes}");
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_node_group_grows_for_waiting_pods_and_loses_two_nodes() {
    let kept = Kept::run("node-group", &[]);

    kept.done.assert_count("grow/pod.ready", 24);
    kept.done.assert_figure_in("grow/pod.scheduled", "min_ms", 1000.0..);

    let nodes = kept.served.kubectl.names("nodes");
    assert_eq!(kept.pods.len(), 0);
    assert_eq!(nodes.len(), 4);
    assert_eq!(kept.served.kubectl.names("machines"), nodes, "each node must have one Machine");
}

#[test]
fn a_controllers_known_delay_is_measured_on_the_embedded_cluster() {
    measures_a_controller_at_its_known_delay(&[]);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_controllers_known_delay_is_measured_on_a_real_cluster() {
    measures_a_controller_at_its_known_delay(&["--cluster", "local"]);
}

/// Runs `controller-knee` against the example controller, which takes 200 ms over each Widget.
fn measures_a_controller_at_its_known_delay(cluster_flags: &[&str]) {
    let controller = format!("{} 200", example("widget-controller"));
    let mut arguments = vec!["run", "controller-knee", "--out", "out", "--exec", &controller];
    arguments.extend(words("--set first=2 --set most=16 --set step_seconds=1.5 --set limit_ms=900"));
    arguments.extend(cluster_flags);

    let folder = Folder::new();
    let done = folder.kwok_sim(&arguments).exits(0);

    done.assert_figure_in("rate-2/widget.reconciled", "min_ms", 200.0..400.0);
    the_knee_is_within_the_controllers_capacity(&done);
    the_new_crd_does_not_delay_the_first_creates(&done);
    the_controller_is_measured_and_logged(&done, &folder);
}

/// The controller takes one Widget at a time, so it cannot do more than five a second.
fn the_knee_is_within_the_controllers_capacity(done: &Finished) {
    let last_good_rate: f64 = text_between(done.printed(), "the knee is between ", " ").parse().unwrap();
    assert!(last_good_rate <= 5.0, "the knee is too high: {}", done.printed());
}

/// kube-apiserver holds creates back by 2 s while their CRD is new.
fn the_new_crd_does_not_delay_the_first_creates(done: &Finished) {
    done.assert_figure_in("warm-up/api.create.widgets", "max_ms", ..2000.0);
}

fn the_controller_is_measured_and_logged(done: &Finished, folder: &Folder) {
    let peak_mb = done.report["processes"]["exec-1"]["peak_rss_mb"].as_f64().unwrap();
    assert!(peak_mb > 1.0, "the controller's peak memory is reported as {peak_mb} MB");
    assert!(folder.path("out/exec-1.log").exists(), "the controller's log must be beside the report");
}
