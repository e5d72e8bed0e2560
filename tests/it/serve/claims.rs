//! Claims on volumes and devices, and the pods that need them or a certain node.

use serde_json::{Value, json};

use crate::support::{Folder, Kubectl, Served, assert_contains, eventually, run};

const CLAIM: &str = r#"
    define("claim", { template = [[{apiVersion: v1, kind: PersistentVolumeClaim,
        spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]] })
"#;

/// A cluster with the nodes `n-000000` and `n-000001`.
fn with_two_nodes(flags: &[&str]) -> Served {
    let served = Served::start(flags);
    served.folder.kwok_sim(&served.flags(&["scale", "node", "n", "--replicas", "2"])).exits(0);
    served
}

fn create_pod(kubectl: &Kubectl, name: &str, mut spec: Value) {
    json_patch::merge(
        &mut spec,
        &json!({"containers": [{"name": "a", "image": "a", "resources": {"requests": {"cpu": "1"}}}]}),
    );
    kubectl.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}));
}

#[track_caller]
fn assert_waits(kubectl: &Kubectl, pod: &str, reason: &str) {
    let message = || kubectl.run(&format!("get pod {pod} -o jsonpath={{.status.conditions[0].message}}"));
    eventually(&format!("{pod} says {reason:?}"), || message().contains(reason));
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_pod_waits_for_its_claim_and_then_goes_to_its_volume() {
    let served = with_two_nodes(&["--with", "controllers"]);
    let kubectl = &served.kubectl;

    create_pod(kubectl, "web", json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}));
    assert_waits(kubectl, "web", r#"persistentvolumeclaim "data" not found"#);

    let claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
        spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";
    kubectl.with_input("apply -f -", claim);
    assert_waits(kubectl, "web", "unbound immediate PersistentVolumeClaims");

    // The binder would otherwise start with the first node. The claim names the volume, so as not to wait for a resync.
    let volume = "{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk}, spec: {
        accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, local: {path: /disk},
        claimRef: {namespace: default, name: data},
        nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [
            {key: kubernetes.io/hostname, operator: In, values: [n-000001]}]}]}}}}";
    kubectl.with_input("apply -f -", volume);
    kubectl.run(r#"patch pvc data -p {"spec":{"volumeName":"disk"}}"#);
    kubectl.run("wait --for condition=Ready pod/web --timeout 1m");
    assert_eq!(kubectl.items("pods")[0]["spec"]["nodeName"], "n-000001");

    kubectl.run("delete pvc data --wait=false");
    assert_eq!(kubectl.names("pvc"), ["data"], "a claim that is in use must stay");
    kubectl.run("delete pod web");
    eventually("the claim is released", || kubectl.names("pvc").is_empty());
}

#[test]
#[ignore = "needs kubectl"]
fn a_resized_pod_takes_more_room() {
    let served = with_two_nodes(&[]);
    let kubectl = &served.kubectl;
    let on_first_node = json!({"nodeSelector": {"kubernetes.io/hostname": "n-000000"}});

    create_pod(kubectl, "first", on_first_node.clone());
    kubectl.run("wait --for condition=Ready pod/first --timeout 1m");
    let all_cpus = kubectl.items("nodes")[0]["status"]["allocatable"]["cpu"].clone();
    let patch = json!({"spec": {"containers": [{"name": "a", "resources": {"requests": {"cpu": all_cpus}}}]}});
    kubectl.run(&format!("patch pod first --subresource resize -p {patch}"));

    create_pod(kubectl, "second", on_first_node);
    assert_waits(kubectl, "second", "1 Insufficient cpu");
}

#[test]
fn the_runs_claims_go_without_a_controller_manager() {
    let script = r#"
        local claims = scale("claim", "c", 6)
        claims:churn { rate = 20, duration = "200ms" }
        scale("claim", "c", 2):wait "gone"
    "#;
    run(&format!("{CLAIM}{script}"), &[]).exits(0).assert_complete("claim.gone", 8);
}

const DEVICES: &str = "
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: gpus}
spec: {driver: a.example, allNodes: true, pool: {name: a, resourceSliceCount: 1}, devices: [{name: a}, {name: b}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: gpu}
spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}}}
";

fn with_devices(script: &str, flags: &[&str]) -> crate::support::Finished {
    let folder = Folder::new();
    folder.write("devices.yaml", DEVICES);

    let start = r#"
        apply "devices.yaml"
        scale("node", "n", 1):wait "ready"
        local gpu = { spec = { resourceClaims = { { name = "gpu", resourceClaimTemplateName = "gpu" } } } }
    "#;
    folder.start(&format!("{start}{script}"), flags).finish()
}

#[test]
#[ignore = "needs Kubernetes"]
fn devices_are_allocated_and_released_for_the_next_pods() {
    let script = r#"
        for round = 1, 2 do
            scale("pod", "p" .. round, 2, gpu):wait "ready"
            scale("pod", "p" .. round, 0):wait "gone"
        end
    "#;
    with_devices(script, &["--with", "scheduler,controllers"]).exits(0).assert_complete("pod.ready", 4);
}

#[test]
fn the_binder_says_that_it_allocates_no_devices() {
    let done = with_devices(r#"scale("pod", "p", 1, gpu):wait("scheduled", "1s")"#, &[]).exits(3);
    assert_contains(&done.report["health"]["warnings"].to_string(), "cannot allocate the devices of a ResourceClaim");
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_daemon_set_gets_one_pod_for_each_node() {
    let script = r#"
        define("agent", { template = [[{apiVersion: apps/v1, kind: DaemonSet, spec: {selector: {matchLabels: {a: b}},
            template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}]] })
        scale("node", "n", 10):wait "ready"
        scale("pod", "bystander", 3):wait "ready"
        scale("agent", "agent", 1):wait "ready"
    "#;
    run(script, &["--with", "controllers"]).exits(0).assert_complete("pod.ready", 13);
}
