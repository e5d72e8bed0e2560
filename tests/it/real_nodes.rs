//! What `--allow-real-nodes` does to keep a cluster's real nodes, pods and clients from harm.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::{Value, json};

use crate::support::{Folder, Kubectl, Running, Served, eventually, name_of, words};

const ALLOW: &str = "--allow-real-nodes";
/// The end of a script that runs until the test drops it.
const STAY: &str = r#" print "staying" sleep "10m""#;

/// An API server that has the real node `metal`.
fn cluster_with_a_real_node() -> Served {
    let served = Served::start(&["--bare"]);
    served.kubectl.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "metal"}}));
    served
}

fn scale(served: &Served, line: &str) {
    let arguments = [words("scale"), words(line), served.flags(&[ALLOW])].concat();
    Folder::new().kwok_sim(&arguments).exits(0);
}

fn get(kubectl: &Kubectl, what: &str) -> Value {
    serde_json::from_str(&kubectl.run(&format!("get {what} -o json"))).unwrap()
}

/// A pod that kwok-sim has not stamped. It tolerates every taint, as a DaemonSet's often does.
fn plain_pod(name: &str, node: &str) -> Value {
    let containers = json!([{"name": "c", "image": "exporter"}]);
    let spec = json!({"nodeName": node, "containers": containers, "tolerations": [{"operator": "Exists"}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}

fn owned_by(mut pod: Value, owner: &Value) -> Value {
    pod["metadata"]["ownerReferences"] = json!([{
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name_of(owner),
        "uid": owner["metadata"]["uid"], "controller": true,
    }]);
    pod
}

#[track_caller]
fn assert_starts_with_an_unrouted_address(kubectl: &Kubectl, name: &str) {
    let status = || get(kubectl, &format!("pod {name}"))["status"].take();
    eventually(&format!("{name} runs"), || status()["phase"] == "Running");

    let address: IpAddr = status()["podIP"].as_str().unwrap().parse().unwrap();
    let unrouted: IpNet = "198.18.0.0/15".parse().unwrap();
    assert!(unrouted.contains(&address), "{name} has the address {address}");
}

#[test]
#[ignore = "needs kubectl"]
fn fake_nodes_have_no_pod_range_unless_given_one_and_are_in_no_load_balancer() {
    let served = cluster_with_a_real_node();
    scale(&served, "node scaled");
    scale(&served, r#"node given --param .podCIDR="10.9.0.0/24""#);
    let script = r#"scale("node", "ran", 1) nodegroup("machineset", "pool", { max = 1, replicas = 1 }):wait "ready""#;
    Folder::new().start(script, &served.flags(&[ALLOW, "--keep"])).finish().exits(0).never_says("podCIDR");

    let nodes = served.kubectl.items("nodes -l node.kubernetes.io/exclude-from-external-load-balancers=true");
    let ranges: Value = nodes.iter().map(|node| (name_of(node), node["spec"]["podCIDR"].clone())).collect();
    let expected =
        json!({"given-000000": "10.9.0.0/24", "pool-000000": null, "ran-000000": null, "scaled-000000": null});
    assert_eq!(ranges, expected);
}

#[test]
fn render_shows_a_node_without_a_pod_range() {
    let rendered = Folder::new().kwok_sim(&["render", "node", ALLOW]).exits(0);
    rendered.prints("exclude-from-external-load-balancers").never_says("podCIDR");
}

#[test]
#[ignore = "needs kubectl"]
fn a_run_leaves_the_pods_of_others_pending() {
    let served = cluster_with_a_real_node();
    let folder = Folder::new();
    let mut running = folder.start(&format!(r#"scale("node", "n", 1):wait "ready" {STAY}"#), &served.flags(&[ALLOW]));
    running.until_it_says("staying\n");

    starts_only_pods_that_are_meant_for_fake_nodes(&served, &mut running);
}

#[test]
#[ignore = "needs kubectl"]
fn serve_leaves_the_pods_of_others_pending() {
    let served = cluster_with_a_real_node();
    scale(&served, "node n");
    let folder = Folder::new();
    let mut running = folder.spawn(folder.command(&served.flags(&["serve", ALLOW])));
    running.until_it_says("export KUBECONFIG=");

    starts_only_pods_that_are_meant_for_fake_nodes(&served, &mut running);
}

/// `kubelet` drives the fake node `n-000000`.
fn starts_only_pods_that_are_meant_for_fake_nodes(served: &Served, kubelet: &mut Running) {
    let kubectl = &served.kubectl;
    // This is what a controller-manager does that allocates ranges.
    kubectl.run(r#"patch node n-000000 -p {"spec":{"podCIDR":"10.244.1.0/24"}}"#);

    kubectl.create(&plain_pod("theirs", "n-000000"));
    kubelet.until_it_says("others' pods have landed on fake nodes, such as default/theirs on n-000000");

    // This is what a controller does for a workload that the `scale` command made.
    scale(served, r#"replicaset app --param .nodeName="n-000000""#);
    let spec = &get(kubectl, "replicaset app-000000")["spec"]["template"]["spec"];
    kubectl.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "app"}, "spec": spec}));
    assert_starts_with_an_unrouted_address(kubectl, "app");

    let status = &get(kubectl, "pod theirs")["status"];
    assert_eq!(status["phase"], "Pending");
    assert_eq!(status["podIP"], Value::Null, "a Service may publish any pod that has an address");

    // kubectl waits until the kubelet has completed the deletion.
    kubectl.run("delete pod theirs");
}

#[test]
#[ignore = "needs kubectl"]
fn pods_that_an_operator_makes_for_the_run_start_on_fake_nodes_and_are_warned_of_on_real_ones() {
    let served = cluster_with_a_real_node();
    let kubectl = &served.kubectl;
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    kubectl.create(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "databases.example.com"},
        "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"kind": "Database", "plural": "databases"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    }));

    let folder = Folder::new();
    folder.write("db.yaml", "{apiVersion: example.com/v1, kind: Database, metadata: {name: db}, spec: {image: db}}");
    let script = format!(r#"scale("node", "n", 1):wait "ready" apply "db.yaml" {STAY}"#);
    let mut running = folder.start(&script, &served.flags(&[ALLOW]));
    running.until_it_says("the Database has .spec.image").until_it_says("staying\n");

    let database = get(kubectl, "database db");
    kubectl.create(&owned_by(plain_pod("on-fake", "n-000000"), &database));
    assert_starts_with_an_unrouted_address(kubectl, "on-fake");

    kubectl.create(&owned_by(plain_pod("on-real", "metal"), &database));
    running.until_it_says("are on real nodes, such as default/on-real on metal");
}

#[test]
#[ignore = "needs kubectl"]
fn a_patch_does_not_undo_what_keeps_fake_and_real_apart() {
    let served = cluster_with_a_real_node();
    let script = r#"
        scale("node", "merged", 1):wait("ready"):patch { metadata = { labels = null }, spec = { taints = null } }
        scale("node", "piped", 1):wait("ready"):patch '.metadata.labels = { zone: "a" } | .spec.taints = []'
        local anywhere = { spec = { template = { spec = { nodeSelector = null, tolerations = null } } } }
        scale("deployment", "merged", 1, { replicas = 0 }):patch(anywhere)
        scale("deployment", "piped", 1, { replicas = 0 }):patch '.spec.template.spec.nodeSelector = { zone: "a" }'
    "#;
    Folder::new().start(script, &served.flags(&[ALLOW, "--keep"])).finish().exits(0);

    for name in ["merged-000000", "piped-000000"] {
        let node = get(&served.kubectl, &format!("node {name}"));
        assert_eq!(node["metadata"]["labels"]["kwok.x-k8s.io/node"], "fake", "{name}");
        assert_eq!(node["metadata"]["labels"]["kubernetes.io/hostname"], Value::Null, "{name}");
        assert_eq!(node["spec"]["taints"][0]["key"], "kwok.x-k8s.io/node", "{name}");

        let pod = &get(&served.kubectl, &format!("deployment {name}"))["spec"]["template"]["spec"];
        assert_eq!(pod["nodeSelector"]["kwok.x-k8s.io/node"], "fake", "{name}");
        assert_eq!(pod["tolerations"][0]["key"], "kwok.x-k8s.io/node", "{name}");
    }
}

#[test]
#[ignore = "needs kubectl"]
fn a_patch_cannot_send_pods_to_a_real_node() {
    let served = cluster_with_a_real_node();
    for patch in [
        r#"{ spec = { template = { spec = { nodeName = "metal" } } } }"#,
        r#"'.spec.template.spec.nodeName = "metal"'"#,
    ] {
        let script = format!("scale('deployment', 'app', 1, {{ replicas = 0 }}):patch {patch}");
        Folder::new().start(&script, &served.flags(&[ALLOW])).finish().exits(2).says("\"metal\" is a real node");
    }
}

#[test]
#[ignore = "needs kubectl"]
fn a_copy_of_a_real_node_lends_its_address_to_no_pod() {
    let served = cluster_with_a_real_node();
    let script = r#"
        apply { apiVersion = "v1", kind = "Node", metadata = { name = "copy" }, spec = { providerID = "aws:///a/i-1" },
          status = { addresses = { { type = "InternalIP", address = "192.0.2.7" } } } }
        apply { apiVersion = "v1", kind = "Pod", metadata = { name = "agent" },
          spec = { nodeName = "copy", hostNetwork = true, containers = { { name = "c", image = "c" } } } }
    "#;
    let folder = Folder::new();
    let mut running = folder.start(&format!("{script} {STAY}"), &served.flags(&[ALLOW]));
    running.until_it_says("a providerID that may be that of a real machine");
    running.until_it_says("staying\n");

    assert_starts_with_an_unrouted_address(&served.kubectl, "agent");
}
