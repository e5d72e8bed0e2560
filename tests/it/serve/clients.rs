//! `kwok-sim serve` as kubectl and other runs see it, and the kubeconfig that it writes.

use std::{fs, os::unix::fs::PermissionsExt};

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Folder, Kubectl, Served, assert_contains, eventually, name_of, read_json, repository, run};

/// Each step works on what the steps before it made.
#[test]
#[ignore = "needs Kubernetes"]
fn kubectl_takes_a_deployment_through_its_life() {
    let mut served = Served::start(&["--with", "scheduler,controllers"]);

    scaled_nodes_become_ready(&served);
    a_deployment_is_applied_and_rolled_out(&served);
    get_prints_the_usual_columns(&served.kubectl);
    describe_shows_related_objects(&served.kubectl);
    drain_empties_a_node(&served.kubectl);
    deleting_the_deployment_collects_its_pods(&served.kubectl);

    served.running.signal(Signal::INT).finish().exits(130);
}

fn scaled_nodes_become_ready(served: &Served) {
    served.folder.kwok_sim(&served.flags(&["scale", "node", "--replicas", "2"])).exits(0);
    served.kubectl.run("wait --for condition=Ready nodes --all --timeout 2m");
}

fn a_deployment_is_applied_and_rolled_out(served: &Served) {
    let kubectl = &served.kubectl;
    for image in ["a:1", "a:2"] {
        let param = format!(".containers[0].image=\"{image}\"");
        let render =
            served.folder.kwok_sim(&["render", "deployment", "web", "--serial-length", "0", "--param", &param]);
        kubectl.with_input("apply -f -", &render.exits(0).stdout);
    }

    kubectl.run("scale deployment web --replicas 4");
    kubectl.run("rollout status deployment web --timeout 2m");
    eventually("the old pod is gone", || kubectl.names("pods").len() == 4);
}

/// The lines of `kubectl get`, with one space between columns.
fn table(kubectl: &Kubectl, what: &str) -> Vec<String> {
    let single_spaced = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    kubectl.run(&format!("get {what}")).lines().map(single_spaced).collect()
}

fn get_prints_the_usual_columns(kubectl: &Kubectl) {
    let pods = table(kubectl, "pods -o wide");
    assert!(pods[0].starts_with("NAME READY STATUS RESTARTS AGE IP NODE"), "the pods' header is wrong: {pods:?}");
    assert!(pods[1].contains(" 1/1 Running 0 "), "a pod's row is wrong: {pods:?}");

    let nodes = table(kubectl, "nodes");
    assert_eq!(nodes[0], "NAME STATUS ROLES AGE VERSION", "the nodes' header is wrong");
    assert!(nodes[1].starts_with("node-000000 Ready agent "), "a node's row is wrong: {nodes:?}");

    let deployments = table(kubectl, "deploy");
    assert_eq!(deployments[0], "NAME READY UP-TO-DATE AVAILABLE AGE", "the deployments' header is wrong");
    assert!(deployments[1].starts_with("web 4/4 4 4 "), "a deployment's row is wrong: {deployments:?}");
}

fn describe_shows_related_objects(kubectl: &Kubectl) {
    assert_contains(&kubectl.run("describe deployment web"), "a:2");
    assert_contains(&kubectl.run("describe node node-000000"), "HolderIdentity");
    eventually("the scheduler's event shows", || kubectl.run("describe pods").contains("Successfully assigned"));
}

fn drain_empties_a_node(kubectl: &Kubectl) {
    kubectl.run("drain node-000000 --timeout 2m");

    for pod in kubectl.items("pods") {
        assert_ne!(pod["spec"]["nodeName"], "node-000000", "{} is on the drained node", name_of(&pod));
    }
}

fn deleting_the_deployment_collects_its_pods(kubectl: &Kubectl) {
    kubectl.run("delete deployment web");
    eventually("the deployment's pods are collected", || kubectl.names("pods,replicasets").is_empty());
}

/// What kubectl says on stderr when it sends this command to a new server.
fn refusal(line: &str, input: &str) -> String {
    let served = Served::start(&[]);
    let output = served.kubectl.try_with_input(line, input);
    String::from_utf8(output.stderr).unwrap()
}

#[test]
#[ignore = "needs kubectl"]
fn kubectl_creates_objects_from_protobuf() {
    let served = Served::start(&[]);
    served.kubectl.run("create namespace demo");
    served.kubectl.run("create deployment web --namespace demo --image web:1 --replicas 0");

    let deployment = &served.kubectl.items("deployments")[0];
    assert_eq!(deployment["spec"]["replicas"], 0);
    assert_eq!(deployment["spec"]["template"]["spec"]["containers"][0]["image"], "web:1");
}

#[test]
#[ignore = "needs kubectl"]
fn kubectl_explains_built_in_and_custom_kinds() {
    let served = Served::start(&[]);
    served.kubectl.run(&format!("apply -f {}", repository("tests/cases/gadget-crd.json")));

    assert_contains(
        &served.kubectl.run("explain deployment.spec.template.spec.containers"),
        "imagePullPolicy\t<string>",
    );
    assert_contains(&served.kubectl.run("explain gadgets"), "metadata\t<ObjectMeta>");
}

#[test]
#[ignore = "needs kubectl"]
fn an_impersonated_user_is_allowed_and_warned() {
    assert_contains(&refusal("auth can-i delete nodes --as nobody", ""), "has no RBAC");
}

#[test]
#[ignore = "needs kubectl"]
fn a_wrong_token_is_refused() {
    assert_contains(&refusal("get pods --token wrong", ""), "logged in");
}

#[test]
#[ignore = "needs kubectl"]
fn a_body_over_3_mib_is_refused() {
    let data = json!({"k": "x".repeat(3 << 20)});
    let large = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "big"}, "data": data});

    let said = refusal("create --raw /api/v1/namespaces/default/configmaps -f -", &large.to_string());
    assert_contains(&said, "RequestEntityTooLarge");
}

#[test]
fn serve_plays_the_kwok_controller_for_a_run_without_a_kubelet() {
    let served = Served::start(&[]);
    let script = r#"
        scale("node", "n", 2):wait "ready"
        scale("pod", "p", 5):wait "ready"
        scale("pod", "p", 0):wait "gone"
    "#;

    run(script, &served.flags(&["--kubelet", "off"])).exits(0).assert_count("pod.gone", 5);
}

#[test]
fn only_its_owner_can_read_the_kubeconfig() {
    let served = Served::start(&[]);
    let permissions = fs::metadata(&served.kubectl.kubeconfig).unwrap().permissions();

    assert_eq!(permissions.mode() & 0o777, 0o600);
}

#[test]
fn the_kubeconfig_leads_to_loopback_over_tls() {
    let served = Served::start(&[]);
    let kubeconfig = read_json(served.kubectl.kubeconfig.as_ref());

    let server = kubeconfig["clusters"][0]["cluster"]["server"].as_str().unwrap();
    assert!(server.starts_with("https://127.0.0.1:"), "{server}");
}

#[test]
fn an_interrupt_removes_the_kubeconfig() {
    let mut served = Served::start(&[]);

    served.running.signal(Signal::INT).finish().exits(130);
    assert!(!served.folder.path("kubeconfig").exists());
}

#[test]
fn a_kubeconfig_of_someone_else_is_not_overwritten() {
    let folder = Folder::new();
    folder.write("precious", "current-context: production");

    let done = folder.kwok_sim(&["serve", "--write-kubeconfig", "precious"]);
    done.exits(2).says("not a kubeconfig that kwok-sim wrote");
    assert_eq!(folder.read("precious"), "current-context: production");
}
