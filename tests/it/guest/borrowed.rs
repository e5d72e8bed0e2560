//! What clean-up puts back on the objects that a scenario took with `find` or `nodegroup`.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{ControlPlane, Fault, Finished, Folder, Kubectl, Proxy, Served, run};

fn deployment(replicas: u64) -> Value {
    let labels = json!({"app": "theirs"});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": "app:1"}]}});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "theirs", "labels": labels},
        "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": pod},
    })
}

fn served_with_a_deployment() -> Served {
    let served = Served::start(&["--bare"]);
    served.kubectl.create(&deployment(2));
    served
}

fn only(kubectl: &Kubectl, kind: &str) -> Value {
    kubectl.items(&format!("{kind} --field-selector metadata.name=theirs")).remove(0)
}

/// Runs `script`, lets the stranger act, and then ends the run.
fn run_beside(script: &str, kubectl: &Kubectl, stranger: impl FnOnce()) -> Finished {
    let folder = Folder::new();
    let script = format!("{script}\nprint 'go'\nsleep '1h'");
    let mut running = folder.start(&script, &["--kubeconfig", &kubectl.kubeconfig]);

    running.until_it_says("go\n");
    stranger();
    running.signal(Signal::INT).finish().exits(130)
}

#[test]
#[ignore = "needs kubectl"]
fn the_owners_scale_stays_if_the_run_changed_something_else() {
    let served = served_with_a_deployment();
    let kubectl = &served.kubectl;

    let script = r#"find("deployment", "theirs"):patch { metadata = { annotations = { seen = "yes" } } }"#;
    run_beside(script, kubectl, || _ = kubectl.run("scale deployment theirs --replicas 9")).never_says("put back");

    let after = only(kubectl, "deployments");
    assert_eq!(after["spec"]["replicas"], 9);
    assert_eq!(after["metadata"]["annotations"], Value::Null);
}

#[test]
#[ignore = "needs kubectl"]
fn the_owners_scale_stays_if_it_came_after_the_runs() {
    let served = served_with_a_deployment();
    let kubectl = &served.kubectl;

    let script = r#"find("deployment", "theirs"):resize(3)"#;
    run_beside(script, kubectl, || _ = kubectl.run("scale deployment theirs --replicas 9"))
        .says("Deployment default/theirs: .spec.replicas was not put back, since someone else has changed it");

    assert_eq!(only(kubectl, "deployments")["spec"]["replicas"], 9);
}

const EVERY_KIND_OF_WRITE: &str = r#"
    local theirs = find("deployment", "theirs")
    for round = 1, 3 do
      theirs:resize(round - 1)
      theirs:patch { metadata = { labels = { app = null, round = tostring(round) } }, spec = { replicas = 7 } }
      theirs:patch '.spec.template.spec.containers[0].resources.limits.cpu = 0.5'
      theirs:patch { spec = { template = { spec = { containers = { { name = "app", image = "app:" .. round } } } } } }
      parallel(function() theirs:resize(4) end, function() theirs:patch '.spec.minReadySeconds += 1' end)
    end
"#;

#[test]
#[ignore = "needs Kubernetes"]
fn patches_and_resizes_in_a_loop_all_go_back() {
    let plane = ControlPlane::start(&[]);
    plane.kubectl.create(&deployment(2));
    let before = only(&plane.kubectl, "deployments");

    run(EVERY_KIND_OF_WRITE, &plane.flags(&[])).exits(0).never_says("put back");

    let after = only(&plane.kubectl, "deployments");
    assert_eq!(after["spec"], before["spec"]);
    assert_eq!(after["metadata"]["labels"], before["metadata"]["labels"]);
}

#[test]
#[ignore = "needs kubectl"]
fn a_write_whose_answer_was_lost_goes_back() {
    let served = served_with_a_deployment();
    let proxy = Proxy::start(&served.kubectl.kubeconfig, |line, earlier| {
        (line.starts_with("PATCH") && earlier == 0).then_some(Fault::LoseAnswer)
    });

    let script = r#"find("deployment", "theirs"):resize(0):patch { metadata = { labels = { app = "ours" } } }"#;
    run(script, &proxy.flags(&[])).exits(0);

    let after = only(&served.kubectl, "deployments");
    assert_eq!(after["spec"]["replicas"], 2);
    assert_eq!(after["metadata"]["labels"]["app"], "theirs");
}

#[test]
#[ignore = "needs kubectl"]
fn the_object_is_read_before_the_write_is_timed() {
    let served = served_with_a_deployment();
    let proxy = Proxy::start(&served.kubectl.kubeconfig, |line, earlier| {
        let is_second_read = line.starts_with("GET") && line.ends_with("/theirs/scale") && earlier > 0;
        is_second_read.then_some(Fault::Refuse(400, "the write has read the object again"))
    });

    let done = run(r#"find("deployment", "theirs"):resize(3)"#, &proxy.flags(&["--keep"])).exits(0);
    done.assert_complete("api.scale.deployments", 1);
    assert_eq!(only(&served.kubectl, "deployments")["spec"]["replicas"], 3);
}

#[test]
#[ignore = "needs kubectl"]
fn an_object_that_has_changed_is_read_again_before_the_write_is_timed() {
    let served = served_with_a_deployment();
    let mut first = deployment(2);
    first["metadata"]["name"] = json!("first");
    served.kubectl.create(&first);
    let proxy = Proxy::start(&served.kubectl.kubeconfig, |line, earlier| {
        let is_second_read = line.starts_with("GET") && line.ends_with("/theirs/scale") && earlier > 0;
        is_second_read.then_some(Fault::Delay(Duration::from_millis(300)))
    });

    let script = r#"
        parallel(
          function() find("deployment", { labels = "app" }):resize({ to = 3, rate = 0.5 }) end,
          function() sleep "500ms" find("deployment", "theirs"):patch { spec = { minReadySeconds = 1 } } end)
    "#;
    let done = run(script, &proxy.flags(&["--keep"])).exits(0);

    let reads = proxy.count("GET /apis/apps/v1/namespaces/default/deployments/theirs/scale");
    assert_eq!(reads, 2);
    let slowest = done.figure("api.scale.deployments", "max_ms");
    assert!(slowest < 300.0, "the slowest resize took {slowest} ms");
}

#[test]
#[ignore = "needs kubectl"]
fn a_role_without_get_can_patch_and_is_told_what_stays() {
    let served = served_with_a_deployment();
    let proxy = Proxy::start(&served.kubectl.kubeconfig, |line, _| {
        (line.starts_with("GET") && line.ends_with("/theirs")).then_some(Fault::Refuse(403, "forbidden"))
    });

    let script = r#"find("deployment", { labels = "app" }):patch { spec = { minReadySeconds = 3 } }"#;
    run(script, &proxy.flags(&[])).exits(0).says("clean-up cannot put back what the run changes on deployment");
    assert_eq!(only(&served.kubectl, "deployments")["spec"]["minReadySeconds"], 3);
}

#[test]
#[ignore = "needs kubectl"]
fn a_size_that_cannot_be_read_is_not_changed() {
    let served = served_with_a_deployment();
    let proxy = Proxy::start(&served.kubectl.kubeconfig, |line, _| {
        (line.starts_with("GET") && line.contains("/theirs")).then_some(Fault::Refuse(403, "forbidden"))
    });

    for write in ["resize(0)", "patch { spec = { replicas = 0 } }"] {
        run(&format!("find('deployment', {{ labels = 'app' }}):{write}"), &proxy.flags(&[])).exits(3).says("forbidden");
        assert_eq!(only(&served.kubectl, "deployments")["spec"]["replicas"], 2, "{write}");
    }
}

#[test]
#[ignore = "needs kubectl"]
fn one_object_that_fails_does_not_keep_the_others_from_going_back() {
    let served = Served::start(&["--bare"]);
    let create = |number: usize| {
        let mut object = deployment(2);
        object["metadata"]["name"] = json!(format!("app-{number:02}"));
        object
    };
    let items: Vec<Value> = (0..50).map(create).collect();
    served.kubectl.create(&json!({"apiVersion": "v1", "kind": "List", "items": items}));
    let proxy = Proxy::start(&served.kubectl.kubeconfig, |line, earlier| {
        let is_restore = line.starts_with("PATCH") && line.ends_with("/app-00/scale") && earlier > 0;
        is_restore.then_some(Fault::Refuse(500, "the webhook is down"))
    });

    let done = run("find('deployment', { labels = 'app' }):resize(0)", &proxy.flags(&["--retry-for", "1ms"]));
    done.exits(3).says("Deployment default/app-00 had 2 replicas").never_says("more objects");

    let deployments = served.kubectl.items("deployments");
    assert_eq!(deployments.iter().filter(|object| object["spec"]["replicas"] == 2).count(), 49);
}

#[test]
#[ignore = "needs kubectl"]
fn many_warnings_do_not_hide_what_was_not_put_back() {
    let served = served_with_a_deployment();
    let kubectl = &served.kubectl;
    let script = r#"
        for number = 1, 110 do scale("configmap", "none-" .. number, 0):patch { data = { a = "b" } } end
        find("deployment", "theirs"):resize(3)
    "#;

    run_beside(script, kubectl, || _ = kubectl.run("scale deployment theirs --replicas 9"))
        .says("further warnings are left out")
        .says(".spec.replicas was not put back");
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_change_that_is_for_good_does_not_keep_the_others_in_place() {
    let plane = ControlPlane::start_with(&[], "--disable-admission-plugins ServiceAccount");
    plane.kubectl.run("run theirs --image app:1");

    let script = r#"
        find("pod", "theirs"):patch '.spec.tolerations += [{key: "a", operator: "Exists"}] | .metadata.labels.b = "c"'
    "#;
    run(script, &plane.flags(&[]))
        .exits(0)
        .says("Pod default/theirs: .spec.tolerations was not put back, since the server refuses its old value");

    assert_eq!(only(&plane.kubectl, "pods")["metadata"]["labels"], json!({"run": "theirs"}));
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_custom_resource_may_keep_its_size_in_a_field_of_its_own() {
    let plane = ControlPlane::start(&[]);
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let scale = json!({"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"});
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"scale": scale}});
    let names = json!({"kind": "Pool", "plural": "pools"});
    plane.kubectl.create(&json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "pools.example.com"},
        "spec": {"group": "example.com", "scope": "Namespaced", "names": names, "versions": [version]},
    }));
    plane.kubectl.run("wait --for condition=Established crd/pools.example.com");
    let spec = json!({"size": 2, "replicas": 7});
    let metadata = json!({"name": "theirs"});
    plane.kubectl.create(&json!({"apiVersion": "example.com/v1", "kind": "Pool", "metadata": metadata, "spec": spec}));

    for writes in [
        "resize(3):patch { spec = { replicas = 9 } }",
        "patch '.spec.replicas = 9':resize(3)",
        "resize(3):patch { spec = { size = 5 } }",
        "patch '.spec.size = 5 | .spec.extra = 1':resize(0)",
        "patch { spec = { size = null, extra = 1 } }",
    ] {
        run(&format!("find('pool', 'theirs'):{writes}"), &plane.flags(&[])).exits(0).never_says("put back");
        assert_eq!(only(&plane.kubectl, "pools")["spec"], spec, "{writes}");
    }
}

fn machine_set(replicas: u64) -> Value {
    let bounds = json!({"cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size": "50"});
    json!({
        "apiVersion": "cluster.x-k8s.io/v1beta2",
        "kind": "MachineSet",
        "metadata": {"name": "theirs", "annotations": bounds},
        "spec": {"replicas": replicas},
    })
}

fn plane_with_a_machine_set() -> ControlPlane {
    let plane = ControlPlane::start(&[]);
    run(r#"nodegroup("machineset", "installs-the-crds", { max = 1 })"#, &plane.flags(&["--keep"])).exits(0);
    plane.kubectl.create(&machine_set(1));
    plane
}

fn replace_machine_set(kubectl: &Kubectl, replicas: u64) {
    kubectl.run("delete machineset theirs");
    kubectl.create(&machine_set(replicas));
}

#[test]
#[ignore = "needs Kubernetes"]
fn clean_up_leaves_a_later_custom_object_of_the_same_name_and_size() {
    let plane = plane_with_a_machine_set();
    let kubectl = &plane.kubectl;

    run_beside(r#"nodegroup("machineset", "theirs"):resize(3)"#, kubectl, || replace_machine_set(kubectl, 3));
    assert_eq!(only(kubectl, "machinesets")["spec"]["replicas"], 3);
}

#[test]
#[ignore = "needs Kubernetes"]
fn resize_refuses_a_later_custom_object_of_the_same_name() {
    let plane = plane_with_a_machine_set();
    let script = r#"
        local theirs = find("machineset", "theirs")
        print "go"
        repeat sleep(0.05) until #find("configmap", { labels = "replaced" }) > 0
        theirs:resize(3)
    "#;
    let folder = Folder::new();
    let mut running = folder.start(script, &plane.flags(&[]));

    running.until_it_says("go\n");
    replace_machine_set(&plane.kubectl, 40);
    plane.kubectl.run("create configmap sign");
    plane.kubectl.run("label configmap sign replaced=yes");

    running.finish().exits(3).says("MachineSet default/theirs is gone, and another object has its name");
    assert_eq!(only(&plane.kubectl, "machinesets")["spec"]["replicas"], 40);
}
