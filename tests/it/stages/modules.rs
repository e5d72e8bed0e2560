//! Devices, volumes and crashes under the real scheduler and controllers, on the embedded cluster and on a real one.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::support::{ControlPlane, Finished, Folder, Kubectl, Served, name_of, run, words};

fn run_shipped(kubectl: &Kubectl, line: &str) -> Finished {
    let line = format!("run {line} --out out --wait-timeout 90s --kubeconfig {}", kubectl.kubeconfig);
    Folder::new().kwok_sim(&words(&line)).exits(0)
}

fn clean(kubectl: &Kubectl, done: &Finished, resources: &str) {
    let run_id = done.report["run_id"].as_str().unwrap();
    Folder::new().kwok_sim(&["clean", "--run", run_id, "--kubeconfig", &kubectl.kubeconfig]).exits(0);
    kubectl.assert_none(resources);
}

fn by_name(objects: Vec<Value>) -> HashMap<String, Value> {
    objects.into_iter().map(|object| (name_of(&object).to_owned(), object)).collect()
}

fn each_pod_has_gpus_of_its_own_on_its_node(kubectl: &Kubectl) {
    let sizes = "--set nodes=3 --set warm_up=2 --set pods=10 --set gpus_per_pod=2";
    let done = run_shipped(kubectl, &format!("scheduler-dra --keep {sizes}"));
    let pods = by_name(kubectl.items("pods"));

    let mut taken = HashSet::new();
    for claim in kubectl.items("resourceclaims") {
        let pod = &pods[claim["status"]["reservedFor"][0]["name"].as_str().unwrap()];
        for device in claim["status"]["allocation"]["devices"]["results"].as_array().unwrap() {
            assert_eq!(device["pool"], pod["spec"]["nodeName"]);
            taken.insert(format!("{} {}", device["pool"], device["device"]));
        }
    }
    assert_eq!(taken.len(), 24, "every GPU must be taken once");
    clean(kubectl, &done, "pods,resourceslices,deviceclasses,resourceclaimtemplates");
}

fn each_volume_is_in_the_zone_of_its_pod(kubectl: &Kubectl) {
    let done = run_shipped(kubectl, "scheduler-volumes --keep --set nodes=6 --set warm_up=2 --set pods=10");
    let nodes = by_name(kubectl.items("nodes"));
    let pods = by_name(kubectl.items("pods"));
    let volumes = kubectl.items("persistentvolumes");

    assert_eq!(volumes.len(), 12);
    for volume in &volumes {
        let pod = &pods[volume["spec"]["claimRef"]["name"].as_str().unwrap()];
        let zone =
            &nodes[pod["spec"]["nodeName"].as_str().unwrap()]["metadata"]["labels"]["topology.kubernetes.io/zone"];
        let wanted = &volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"][0]["matchExpressions"][0];
        assert_eq!(wanted["values"][0], *zone, "{volume}");
    }
    clean(kubectl, &done, "pods,persistentvolumeclaims,persistentvolumes,storageclasses");
}

fn a_stateful_sets_claims_are_provisioned_and_reclaimed(kubectl: &Kubectl) {
    let script = r#"
        local class = require("kwok-sim.volumes").class "fast"
        define("db", { template = [[{ apiVersion: apps/v1, kind: StatefulSet, spec: { replicas: 2,
          selector: { matchLabels: { app: db } },
          template: { metadata: { labels: { app: db } }, spec: { containers: [{ name: c, image: i }] } },
          volumeClaimTemplates: [{ metadata: { name: data }, spec: { storageClassName: fast,
            accessModes: [ReadWriteOnce], resources: { requests: { storage: 1Gi } } } }] } }]] })
        scale("node", "n", 1)
        scale("db", "team/db", 1):wait "ready"

        local volumes = find("persistentvolume", {})
        scale("db", "team/db", 0):wait "gone"
        find("persistentvolumeclaim", { namespace = "team" }):delete()
        print(#volumes:wait "gone", class)
    "#;
    let done = run(script, &["--wait-timeout", "90s", "--kubeconfig", &kubectl.kubeconfig]).exits(0);
    assert_eq!(done.printed(), "2\tfast");
}

fn crashed_pods_recover_and_a_deleted_one_is_replaced(kubectl: &Kubectl) {
    let done = run_shipped(kubectl, "pod-chaos --set nodes=2 --set replicas=10 --set rounds=2 --set down=0s");
    done.assert_complete("recovery/pod.ready", 4);
    done.assert_complete("pod.scheduled", 10);

    // The Job's controller replaces a deleted pod only once that has a terminal phase.
    let script = r#"
        options { kubelet = { run = "1h" } }
        define("task", { template = [[{ apiVersion: batch/v1, kind: Job, spec: { podReplacementPolicy: Failed,
          template: { spec: { restartPolicy: Never, containers: [{ name: c, image: i }] } } } }]] })
        scale("node", "n", 1):wait "ready"
        local job = scale("task", "t", 1)
        repeat sleep "50ms" until #job:pods() == 1
        job:pods():wait("ready"):delete():wait "gone"
    "#;
    run(script, &["--wait-timeout", "90s", "--kubeconfig", &kubectl.kubeconfig]).exits(0);
}

fn all_hold(kubectl: &Kubectl) {
    each_pod_has_gpus_of_its_own_on_its_node(kubectl);
    each_volume_is_in_the_zone_of_its_pod(kubectl);
    a_stateful_sets_claims_are_provisioned_and_reclaimed(kubectl);
    crashed_pods_recover_and_a_deleted_one_is_replaced(kubectl);
    kubectl.assert_clean();
}

#[test]
#[ignore = "needs Kubernetes"]
fn devices_volumes_and_crashes_work_on_the_embedded_cluster() {
    all_hold(&Served::start(&["--with", "scheduler,controllers", "--kubelet", "off"]).kubectl);
}

#[test]
#[ignore = "needs Kubernetes"]
fn devices_volumes_and_crashes_work_on_a_real_cluster() {
    all_hold(&ControlPlane::start(&["scheduler", "controllers"]).kubectl);
}

#[test]
fn a_pod_mounts_claims_of_several_groups() {
    let script = r#"
        local volumes = require "kwok-sim.volumes"
        local pod = scale("pod", "db/p", 1, { volumes.mount "db/data", volumes.mount "logs" })
        print(pod:get('[.spec.volumes[].persistentVolumeClaim.claimName // empty] | join(" ")')[1])
    "#;
    assert_eq!(run(script, &[]).exits(0).printed(), "data-000000 logs-000000");
}

#[test]
fn a_second_call_that_could_have_no_effect_is_refused() {
    let class = r#"local volumes = require "kwok-sim.volumes"  volumes.class "a"  volumes.class("a", { after = 1 })"#;
    run(class, &[]).exits(2).says("was made before");

    let devices = r#"
        local nodes = scale("node", "n", 1)
        for count = 1, 2 do require("kwok-sim.devices").provide(nodes, { count = count }) end
    "#;
    run(devices, &[]).exits(2).says("has 1 devices");
}
