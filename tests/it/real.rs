//! `kwok-sim run` on a real kube-apiserver, checked with kubectl.

use std::collections::HashSet;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{ControlPlane, Folder, run};

fn small_ramp_passes_and_leaves_nothing(parts: &[&str]) {
    let plane = ControlPlane::start(parts);
    let flags = plane.flags(&[
        "run", "ramp", "--out", "out", "--set", "nodes=10", "--set", "pods=100", "--set", "rate=25", "-n", "load",
    ]);
    // The scheduler takes a moment to start, and that is not what the ramp's gates are about.
    run("scale('node', 'n', 1):wait 'ready' scale('pod', 'p', 1):wait 'ready'", &plane.flags(&[])).exits(0);
    let done = Folder::new().kwok_sim(&flags).exits(0);
    assert_eq!((done.count("ramp/pod.ready"), done.count("drain/pod.gone"), done.count("node.ready")), (100, 100, 10));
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
fn with_keep_kubectl_sees_what_the_report_counts() {
    let plane = ControlPlane::start(&["scheduler"]);
    let script = r#"
        scale("node", "a", 3):wait "ready"
        scale("node", "b", 2, { podCIDR = "10.0.1.7/24" }):wait "ready"
        scale("pod", "team/web", 30, { labels = { answer = "yes", mode = "0644" } }):wait "ready"
        scale("pod", "team/web", 25):wait "gone"
    "#;
    let done = run(script, &plane.flags(&["--keep"])).exits(0);
    let (pods, nodes) = (plane.kubectl.items("pods"), plane.kubectl.items("nodes"));
    assert_eq!(pods.len(), done.count("api.create.pods") - done.count("pod.gone"));
    assert_eq!((nodes.len(), pods.len()), (done.count("node.ready"), 25));
    assert_eq!(plane.kubectl.names("leases -l kwok-sim/run"), plane.kubectl.names("nodes"));
    let range = |node: &Value| node["spec"]["podCIDR"].as_str().unwrap().parse::<ipnet::IpNet>().unwrap();
    assert_eq!(
        nodes.iter().map(|node| range(node).to_string()).collect::<Vec<_>>(),
        [0, 1, 2, 3, 4].map(|n| format!("10.0.{n}.0/24"))
    );
    let mut addresses = HashSet::new();
    for pod in &pods {
        let (labels, status) = (&pod["metadata"]["labels"], &pod["status"]);
        assert_eq!(
            (&labels["answer"], &labels["mode"], &labels["kwok-sim/run"]),
            (&json!("yes"), &json!("0644"), &done.report["run_id"])
        );
        assert!(
            status["phase"] == "Running"
                && status["conditions"].as_array().unwrap().iter().any(|it| it["type"] == "PodScheduled")
        );
        let address: std::net::IpAddr = status["podIP"].as_str().unwrap().parse().unwrap();
        let node = nodes.iter().find(|node| node["metadata"]["name"] == pod["spec"]["nodeName"]).unwrap();
        assert!(range(node).contains(&address) && addresses.insert(address));
    }

    // A second run must leave the first one's objects alone, and its kubelet must not drive them.
    let before = plane.kubectl.items("pods,nodes");
    run("scale('pod', 'team/web', 1)", &plane.flags(&[])).exits(3).says("members that this run did not make");
    run("scale('pod', 'team/own', 1):wait('ready', 2)", &plane.flags(&[])).exits(3).says("no kubelet has started it");
    assert_eq!(plane.kubectl.items("pods,nodes"), before);
}

#[test]
#[ignore = "needs Kubernetes"]
fn clean_up_follows_an_error_and_an_interrupt() {
    let plane = ControlPlane::start(&["scheduler"]);
    let load =
        "scale('node', 'n', 3):wait 'ready' scale('configmap', 'team/c', 2) scale('pod', 'team/p', 10):wait 'ready'";
    run(&format!("{load} error 'boom'"), &plane.flags(&[])).exits(2);
    plane.kubectl.assert_clean();

    let folder = Folder::new();
    let mut running =
        folder.start(&format!("{load} scale('pod', 'many', {{ to = 5000, rate = math.huge }})"), &plane.flags(&[]));
    crate::support::eventually("the burst is under way", || plane.kubectl.names("pods").len() > 10);
    running.signal(Signal::INT).finish().exits(130);
    plane.kubectl.assert_clean();

    let mut running = folder.start("scale('configmap', 'shared/c', 1) print 'go' sleep '1h'", &plane.flags(&[]));
    running.until_it_says("go\n");
    plane.kubectl.run("create secret generic precious -n shared");
    running.signal(Signal::TERM).finish().exits(130).says("the namespace shared stays: it holds Secret precious");
    assert_eq!(
        (plane.kubectl.names("secrets"), plane.kubectl.names("configmaps -l kwok-sim/run").len()),
        (vec!["precious".to_owned()], 0)
    );
}

#[test]
#[ignore = "needs Kubernetes"]
fn real_nodes_are_refused_or_kept_out_of_the_load() {
    let plane = ControlPlane::start(&["scheduler"]);
    let room = json!({"cpu": "999", "memory": "999Gi", "pods": "999"});
    plane.kubectl.create(
        &json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "metal"}, "status": {"capacity": room}}),
    );
    plane.kubectl.run("taint node metal node.kubernetes.io/not-ready-");
    let metal = plane.kubectl.items("nodes");
    let script = "scale('node', 'n', 1):wait 'ready' scale('pod', 'p', 10):wait 'ready'";
    run(script, &plane.flags(&[])).exits(2).says("real nodes, such as metal").says("--allow-real-nodes");
    assert_eq!(plane.kubectl.items("nodes,pods"), metal);
    run(script, &plane.flags(&["--allow-real-nodes", "--keep"])).exits(0);
    assert!(plane.kubectl.items("pods").iter().all(|pod| pod["spec"]["nodeName"] == "n-000000"));
    let nodes = plane.kubectl.items("nodes");
    assert_eq!((&nodes[0], &nodes[1]["spec"]["taints"][0]["key"]), (&metal[0], &json!("kwok.x-k8s.io/node")));
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_client_certificate_and_impersonation_are_sent() {
    let (plane, folder) = (ControlPlane::start(&[]), Folder::new());
    let config: Value = serde_json::from_str(&plane.kubectl.run("config view -o json")).unwrap();
    let mut user = json!({
        "client-certificate": plane.folder.path().join("client.crt"),
        "client-key": plane.folder.path().join("client.key"),
    });
    let run_as = |user: &Value| {
        let kubeconfig = crate::kubeconfig::write(&folder, config["clusters"][0]["cluster"].clone(), user.clone());
        folder.start("scale('configmap', 'c', 1)", &["--kubeconfig", &kubeconfig]).finish()
    };
    run_as(&user).exits(0);
    user["as"] = json!("nobody");
    run_as(&user).exits(3).says("User \"nobody\" cannot list resource \"nodes\"");
}
