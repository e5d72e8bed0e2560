//! The shipped scenarios that spread, replay and record, each on the embedded cluster and on a real one.

use crate::support::{Finished, Folder, repository, words};

const EMBEDDED: &str = "--with controllers";
const REAL: &str = "--cluster local";

fn run_shipped(line: &str, cluster: &str) -> Finished {
    Folder::new().kwok_sim(&words(&format!("run {line} --out out --wait-timeout 90s {cluster}"))).exits(0)
}

fn cluster_density(cluster: &str) {
    let done = run_shipped("cluster-density --set namespaces=3 --set nodes=2 --set rate=100", cluster);

    done.assert_complete("fill/pod.ready", 30);
    done.assert_complete("churn/namespace.gone", 1);
    done.assert_complete("churn/api.create.secrets", 10);
    done.assert_complete("churn/deployment.ready", 5);
    done.never_says("someone else");
}

#[test]
#[ignore = "needs Kubernetes"]
fn cluster_density_refills_a_namespace_on_the_embedded_cluster() {
    cluster_density(EMBEDDED);
}

#[test]
#[ignore = "needs Kubernetes"]
fn cluster_density_refills_a_namespace_on_a_real_cluster() {
    cluster_density(REAL);
}

fn api_intensive(cluster: &str) {
    let done = run_shipped("api-intensive --set namespaces=3 --set objects=2", cluster);

    for resource in ["deployments", "services", "secrets", "configmaps"] {
        done.assert_complete(&format!("create/api.create.{resource}"), 6);
        done.assert_complete(&format!("patch/api.patch.{resource}"), 12);
        done.assert_complete(&format!("delete/api.delete.{resource}"), 6);
    }
}

#[test]
fn api_intensive_writes_every_kind_on_the_embedded_cluster() {
    api_intensive("--cluster embedded");
}

#[test]
#[ignore = "needs Kubernetes"]
fn api_intensive_writes_every_kind_on_a_real_cluster() {
    api_intensive(REAL);
}

/// The sample has 20 large rows, and the shortest of them runs for 0.8 s.
fn trace_replay(settings: &str, cluster: &str) {
    let done = run_shipped(&format!("trace-replay {settings}"), cluster);

    done.assert_complete("replay/pod.done", 200);
    done.assert_complete("replay/pod.scheduled{class=large}", 20);
    done.assert_figure_in("replay/pod.done{class=large}", "min_ms", 800.0..);
    assert!(done.report["values"]["replay/pods.pending"]["count"].as_u64().unwrap() >= 4);
}

#[test]
fn trace_replay_times_each_class_of_pods_on_the_embedded_cluster() {
    trace_replay("--set kind=pod", "--cluster embedded");
}

#[test]
#[ignore = "needs Kubernetes"]
fn trace_replay_times_each_class_of_jobs_on_a_real_cluster() {
    trace_replay("--set kind=job", REAL);
}

fn nodes_used(cluster: &str) -> f64 {
    let done = run_shipped("bin-packing", cluster);

    done.assert_complete("measured/pod.scheduled", 100);
    let gpus = done.count("measured/pod.scheduled{class=gpu}") as f64;
    assert_eq!(done.report["values"]["placement.nvidia.com/gpu.used"]["last"], gpus / 80.0);
    done.report["values"]["placement.nodes.used"]["last"].as_f64().unwrap()
}

#[test]
fn bin_packing_finds_every_node_used_by_the_binder() {
    assert_eq!(nodes_used("--cluster embedded"), 20.0);
}

#[test]
#[ignore = "needs Kubernetes"]
fn bin_packing_tells_two_scoring_strategies_apart_on_a_real_cluster() {
    let with = |config: &str| nodes_used(&format!("{REAL} --scheduler-config {}", repository(config)));

    assert_eq!(with("examples/least-allocated.yaml"), 20.0);
    assert!(with("examples/most-allocated.yaml") <= 14.0);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_workloads_pods_have_added_states_and_deleted_ones_are_replaced_in_the_phase() {
    let script = r#"
        define("pod", { states = { addressed = ".status.podIP != null" } })
        scale("node", "n", 3):wait "ready"
        scale("persistentvolumeclaim", "claim", 1):delete():wait "gone"
        local agents = scale("daemonset", "agent", 1):wait "ready"
        phase("chaos", function()
          agents:pods():wait("addressed"):pick(2):delete():wait "gone"
          repeat sleep "100ms" until #find("pod", { fields = "status.phase=Running" }) == 3
        end)
    "#;
    let done = crate::support::run(script, &words(REAL)).exits(0);

    done.assert_complete("pod.addressed", 5);
    done.assert_complete("chaos/pod.gone", 2);
    done.assert_complete("chaos/pod.ready", 2);
    done.assert_complete("persistentvolumeclaim.gone", 1);
}

fn reads_and_watches(cluster: &str) -> Finished {
    let fanout = run_shipped("watch-fanout --set nodes=5 --set controllers=3 --set pods=10", cluster);
    fanout.assert_complete("watch.pods", 30 + 90);

    let reads = run_shipped("read-load --set nodes=2 --set pods=25 --set page=10 --set duration=1s", cluster);
    reads.assert_complete("paged/service.list.pods", 5 * 3);
    reads.assert_complete("api.list.pods", 20);
    reads.assert_complete("gets/api.get.pods", 100);
    reads
}

#[test]
fn pods_are_read_and_watched_on_the_embedded_cluster() {
    reads_and_watches("--with none");
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_real_server_counts_the_pages_that_were_read() {
    reads_and_watches("--cluster local --with none").assert_count("paged/apiserver.list.pods", 5 * 3);
}
