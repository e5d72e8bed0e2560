//! `kwok-sim run` on a real kube-apiserver, checked with kubectl.
//!
//! A control plane takes seconds to start, so one test may take its cluster through several named steps.

use std::{collections::HashSet, net::IpAddr};

use ipnet::IpNet;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{ControlPlane, Finished, Folder, eventually, name_of, run, words, write_kubeconfig};

fn small_ramp_passes_and_leaves_nothing(parts: &[&str]) {
    let plane = ControlPlane::start(parts);

    // This run waits out the scheduler's start, which is not what the ramp's gates are about.
    run("scale('node', 'n', 1):wait 'ready' scale('pod', 'p', 1):wait 'ready'", &plane.flags(&[])).exits(0);

    let ramp = words("run ramp --out out --set nodes=10 --set pods=100 --set rate=25 -n load");
    let done = Folder::new().kwok_sim(&plane.flags(&ramp)).exits(0);

    done.assert_count("ramp/pod.ready", 100);
    done.assert_count("drain/pod.gone", 100);
    done.assert_count("node.ready", 10);
    assert_eq!(done.report["cluster"]["synthetic"], false);
    plane.kubectl.assert_clean();
}

#[test]
#[ignore = "needs Kubernetes"]
fn the_ramp_passes_with_the_scheduler_alone() {
    small_ramp_passes_and_leaves_nothing(&["scheduler"]);
}

#[test]
#[ignore = "needs Kubernetes"]
fn the_ramp_passes_with_the_controller_manager() {
    small_ramp_passes_and_leaves_nothing(&["scheduler", "controllers"]);
}

#[test]
#[ignore = "needs Kubernetes"]
fn with_keep_the_runs_objects_stay_in_the_cluster() {
    let plane = ControlPlane::start(&["scheduler"]);
    let script = r#"
        scale("node", "a", 3):wait "ready"
        scale("node", "b", 2, { podCIDR = "10.0.1.7/24" }):wait "ready"
        scale("pod", "team/web", 30, { labels = { answer = "yes", mode = "0644" } }):wait "ready"
        scale("pod", "team/web", 25):wait "gone"
    "#;
    let done = run(script, &plane.flags(&["--keep"])).exits(0);
    let pods = plane.kubectl.items("pods");
    let nodes = plane.kubectl.items("nodes");

    kubectl_sees_what_the_report_counts(&done, &pods, &nodes);
    each_node_has_a_lease(&plane);
    each_node_has_a_pod_range_of_its_own(&nodes);
    each_pod_has_its_labels(&done, &pods);
    each_pod_is_scheduled_and_running(&pods);
    each_pod_has_an_address_of_its_own_from_its_node(&pods, &nodes);
    a_second_run_leaves_the_kept_objects_alone(&plane);
}

fn kubectl_sees_what_the_report_counts(done: &Finished, pods: &[Value], nodes: &[Value]) {
    let reported_pods = done.count("api.create.pods") - done.count("pod.gone");
    assert_eq!(pods.len(), reported_pods, "the cluster and the report differ in their pods");
    assert_eq!(pods.len(), 25, "the script left 25 pods");
    done.assert_count("node.ready", nodes.len());
}

fn each_node_has_a_lease(plane: &ControlPlane) {
    let leases = plane.kubectl.names("leases -l kwok-sim/run");
    assert_eq!(leases, plane.kubectl.names("nodes"), "each node must have a lease of its name");
}

fn pod_range(node: &Value) -> IpNet {
    node["spec"]["podCIDR"].as_str().unwrap().parse().unwrap()
}

fn each_node_has_a_pod_range_of_its_own(nodes: &[Value]) {
    let ranges: Vec<String> = nodes.iter().map(|node| pod_range(node).to_string()).collect();
    let expected = [0, 1, 2, 3, 4].map(|n| format!("10.0.{n}.0/24"));
    assert_eq!(ranges, expected, "the pod ranges of two groups must not overlap");
}

fn each_pod_has_its_labels(done: &Finished, pods: &[Value]) {
    for pod in pods {
        let name = name_of(pod);
        let labels = &pod["metadata"]["labels"];

        assert_eq!(labels["answer"], "yes", "{name}: a label that looks like a boolean must stay text");
        assert_eq!(labels["mode"], "0644", "{name}: a label that looks like a number must stay text");
        assert_eq!(labels["kwok-sim/run"], done.report["run_id"], "{name} must have the run's id");
    }
}

fn each_pod_is_scheduled_and_running(pods: &[Value]) {
    for pod in pods {
        let name = name_of(pod);
        assert_eq!(pod["status"]["phase"], "Running", "{name} must be running");

        let conditions = pod["status"]["conditions"].as_array().unwrap();
        let is_scheduled = conditions.iter().any(|condition| condition["type"] == "PodScheduled");
        assert!(is_scheduled, "{name} has lost the scheduler's condition");
    }
}

fn each_pod_has_an_address_of_its_own_from_its_node(pods: &[Value], nodes: &[Value]) {
    let mut addresses = HashSet::new();
    for pod in pods {
        let name = name_of(pod);
        let address: IpAddr = pod["status"]["podIP"].as_str().unwrap().parse().unwrap();

        let node = nodes.iter().find(|node| pod["spec"]["nodeName"] == name_of(node)).unwrap();
        assert!(pod_range(node).contains(&address), "{name} has {address}, outside its node's range");

        let is_new = addresses.insert(address);
        assert!(is_new, "{name} shares {address} with another pod");
    }
}

fn a_second_run_leaves_the_kept_objects_alone(plane: &ControlPlane) {
    let before = plane.kubectl.items("pods,nodes");
    let flags = plane.flags(&[]);

    run("scale('pod', 'team/web', 1)", &flags).exits(3).says("members that this run did not make");

    // The second run's kubelet must not drive the first run's nodes.
    run("scale('pod', 'team/own', 1):wait('ready', 2)", &flags).exits(3).says("no kubelet has started it");

    assert_eq!(plane.kubectl.items("pods,nodes"), before, "the second run changed the first one's objects");
}

const SMALL_LOAD: &str = r#"
    scale("node", "n", 3):wait "ready"
    scale("configmap", "team/c", 2)
    scale("pod", "team/p", 10):wait "ready"
"#;

#[test]
#[ignore = "needs Kubernetes"]
fn clean_up_follows_an_error() {
    let plane = ControlPlane::start(&["scheduler"]);

    run(&format!("{SMALL_LOAD} error 'boom'"), &plane.flags(&[])).exits(2);
    plane.kubectl.assert_clean();
}

#[test]
#[ignore = "needs Kubernetes"]
fn clean_up_follows_an_interrupt_in_a_burst() {
    let plane = ControlPlane::start(&["scheduler"]);
    let folder = Folder::new();
    let script = format!("{SMALL_LOAD} scale('pod', 'many', {{ to = 5000, rate = math.huge }})");

    let mut running = folder.start(&script, &plane.flags(&[]));
    eventually("the burst is under way", || plane.kubectl.names("pods").len() > 10);
    running.signal(Signal::INT).finish().exits(130);

    plane.kubectl.assert_clean();
}

#[test]
#[ignore = "needs Kubernetes"]
fn clean_up_keeps_a_namespace_that_holds_an_object_of_someone_else() {
    let plane = ControlPlane::start(&[]);
    let folder = Folder::new();
    let mut running = folder.start("scale('configmap', 'shared/c', 1) print 'go' sleep '1h'", &plane.flags(&[]));
    running.until_it_says("go\n");

    plane.kubectl.run("create secret generic precious -n shared");
    running.signal(Signal::TERM).finish().exits(130).says("the namespace shared stays: it holds Secret precious");

    assert_eq!(plane.kubectl.names("secrets"), ["precious"]);
    plane.kubectl.assert_none("configmaps -l kwok-sim/run");
}

const TEN_PODS: &str = "scale('node', 'n', 1):wait 'ready' scale('pod', 'p', 10):wait 'ready'";

#[test]
#[ignore = "needs Kubernetes"]
fn real_nodes_are_refused_or_kept_out_of_the_load() {
    let plane = ControlPlane::start(&["scheduler"]);

    // This node has so much room that the scheduler would prefer it.
    let status = json!({"capacity": {"cpu": "999", "memory": "999Gi", "pods": "999"}});
    plane.kubectl.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "metal"}, "status": status}));
    plane.kubectl.run("taint node metal node.kubernetes.io/not-ready-");
    let real_nodes = plane.kubectl.items("nodes");

    a_cluster_with_real_nodes_is_refused(&plane, &real_nodes);
    allowed_real_nodes_get_no_pods(&plane, &real_nodes);
}

fn a_cluster_with_real_nodes_is_refused(plane: &ControlPlane, real_nodes: &[Value]) {
    run(TEN_PODS, &plane.flags(&[])).exits(2).says("real nodes, such as metal").says("--allow-real-nodes");

    assert_eq!(plane.kubectl.items("nodes,pods"), real_nodes, "a refused run must change nothing");
}

fn allowed_real_nodes_get_no_pods(plane: &ControlPlane, real_nodes: &[Value]) {
    run(TEN_PODS, &plane.flags(&["--allow-real-nodes", "--keep"])).exits(0);

    for pod in plane.kubectl.items("pods") {
        assert_eq!(pod["spec"]["nodeName"], "n-000000", "{} must be on the fake node", name_of(&pod));
    }

    let nodes = plane.kubectl.items("nodes");
    assert_eq!(nodes[0], real_nodes[0], "the real node must not change");
    assert_eq!(nodes[1]["spec"]["taints"][0]["key"], "kwok.x-k8s.io/node", "the fake node must keep real pods away");
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_client_certificate_and_impersonation_are_sent() {
    let plane = ControlPlane::start(&[]);
    let folder = Folder::new();
    let config: Value = serde_json::from_str(&plane.kubectl.run("config view -o json")).unwrap();
    let cluster = &config["clusters"][0]["cluster"];
    let run_as = |user: &Value| {
        let kubeconfig = write_kubeconfig(&folder, cluster.clone(), user.clone());
        folder.start("scale('configmap', 'c', 1)", &["--kubeconfig", &kubeconfig]).finish()
    };

    let mut user = json!({
        "client-certificate": plane.folder.path().join("client.crt"),
        "client-key": plane.folder.path().join("client.key"),
    });
    run_as(&user).in_case("a client certificate").exits(0);

    user["as"] = json!("nobody");
    run_as(&user).in_case("impersonation").exits(3).says("User \"nobody\" cannot list resource \"nodes\"");
}
