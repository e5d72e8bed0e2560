//! `kwok-sim scale`: the commands of kwokctl, and the cases that kwokctl gets wrong.
//!
//! A control plane takes seconds to start, so a test uses one only if it depends on how a real server behaves.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{
    ControlPlane, Finished, Folder, Kubectl, Served, config_map_resource, eventually, name_of, read_json, repository,
    resource_file, words,
};

/// A cluster, and a folder to run `kwok-sim scale` in.
struct Bench<Cluster> {
    cluster: Cluster,
    kubectl: Kubectl,
    folder: Folder,
}

impl Bench<ControlPlane> {
    fn real() -> Self {
        let cluster = ControlPlane::start(&[]);
        Self { kubectl: Kubectl::new(cluster.kubectl.kubeconfig.as_ref()), cluster, folder: Folder::new() }
    }
}

impl Bench<Served> {
    fn embedded() -> Self {
        let cluster = Served::start(&["--bare"]);
        Self { kubectl: Kubectl::new(cluster.kubectl.kubeconfig.as_ref()), cluster, folder: Folder::new() }
    }
}

impl<Cluster> Bench<Cluster> {
    /// `line` is split at its spaces.
    fn scale(&self, line: &str) -> Finished {
        let arguments = [&["scale"], &words(line)[..], &["--kubeconfig", &self.kubectl.kubeconfig]].concat();
        self.folder.kwok_sim(&arguments)
    }

    fn members(&self, resource: &str, group: &str) -> Vec<Value> {
        self.kubectl.items(&format!("{resource} -l kwok.x-k8s.io/kwokctl-scale={group}"))
    }

    fn serials(&self, resource: &str, group: &str) -> Vec<u32> {
        self.members(resource, group).iter().map(serial_of).collect()
    }
}

fn serial_of(member: &Value) -> u32 {
    let (_group, serial) = name_of(member).rsplit_once('-').unwrap();
    serial.parse().unwrap()
}

#[test]
#[ignore = "needs Kubernetes"]
fn nodes_get_their_params_and_ranges_but_no_kubelet() {
    let bench = Bench::real();
    let done = bench.scale("node --param .nodeInfo.architecture=\"arm64\"");
    done.exits(0).prints("node \"node\" has 1 members: 1 created, 0 failed");
    bench.scale("node more --replicas 2").exits(0);

    // The list is sorted by name, so the node that was made first comes last.
    let nodes = bench.kubectl.items("nodes");
    let arm_node = &nodes[2];
    assert_eq!(arm_node["status"]["nodeInfo"]["architecture"], "arm64", "the param must reach the status");
    assert_eq!(arm_node["metadata"]["labels"]["kubernetes.io/arch"], "arm64", "the param must reach the label");

    let ranges: Vec<&Value> = nodes.iter().map(|node| &node["spec"]["podCIDR"]).collect();
    assert_eq!(ranges, ["10.0.1.0/24", "10.0.2.0/24", "10.0.0.0/24"], "a later group must skip the ranges in use");
    assert_eq!(nodes[0]["status"].get("conditions"), None, "scale starts no kubelet");
}

/// The pods are made one at a time. Timestamps have whole seconds, and could otherwise cross within the burst.
const TEN_PODS: &str = concat!(
    "pod web --replicas 10 --concurrency 1",
    r#" --param .containers[0].image="nginx""#,
    r#" --param .containers+=[{name:"name",image:"image"}]"#,
);

#[test]
#[ignore = "needs kubectl"]
fn pods_get_their_params() {
    let bench = Bench::embedded();
    bench.scale(TEN_PODS).exits(0).prints("api.create.pods").prints("10 created");

    let pods = bench.members("pods", "web");
    assert_eq!(pods.len(), 10, "the cluster has the wrong number of pods");

    let containers = &pods[9]["spec"]["containers"];
    assert_eq!(containers[0]["image"], "nginx", "the first param must set the image");
    assert_eq!(containers[1]["name"], "name", "the second param must add a container");
}

#[test]
#[ignore = "needs kubectl"]
fn a_repeat_or_a_dry_run_changes_nothing() {
    let bench = Bench::embedded();
    bench.scale(TEN_PODS).exits(0);
    let pods = bench.members("pods", "web");

    bench.scale(TEN_PODS).exits(0).prints("nothing to do");
    bench.scale("pod web --replicas 8 --dry-run").exits(0).prints("would delete Pod default/web-000009\n");
    bench.scale("pod web --replicas 11 --dry-run").exits(0).prints("would create Pod default/web-000010\n");

    assert_eq!(bench.members("pods", "web"), pods, "a repeat or a dry run changed the pods");
}

#[test]
#[ignore = "needs Kubernetes"]
fn scaling_down_deletes_the_newest() {
    let bench = Bench::real();
    bench.scale(TEN_PODS).exits(0);
    let pods = bench.members("pods", "web");

    bench.scale("pod web --replicas 5").exits(0).prints("5 deleted");

    assert_eq!(bench.members("pods", "web"), pods[..5], "the five oldest pods must stay as they were");
}

#[test]
#[ignore = "needs kubectl"]
fn a_cluster_is_found_by_its_kwokctl_name() {
    let bench = Bench::embedded();
    let kubeconfig = std::fs::read(&bench.kubectl.kubeconfig).unwrap();
    bench.folder.write(".kwok/clusters/blue/kubeconfig.yaml", kubeconfig);

    bench.folder.kwok_sim(&words("scale pod --name blue -n fresh --serial-length 0")).exits(0);

    let pods = bench.kubectl.run("get pods -n fresh -o name");
    assert_eq!(pods, "pod/pod\n", "the new namespace must have one pod, without a serial");
}

#[test]
#[ignore = "needs kubectl"]
fn the_oldest_members_stay_whatever_their_serials() {
    let bench = Bench::embedded();
    bench.scale("configmap c --replicas 6").exits(0);
    bench.kubectl.run("delete configmap c-000000 c-000001 c-000002");

    // Creation timestamps have whole seconds.
    std::thread::sleep(Duration::from_millis(1100));
    bench.scale("configmap c --replicas 6").exits(0);

    bench.scale("configmap c --replicas 3").exits(0);
    assert_eq!(bench.serials("configmaps", "c"), [3, 4, 5], "the three oldest members must stay");
}

#[test]
#[ignore = "needs kubectl"]
fn an_object_that_has_a_members_name_is_left_alone() {
    let bench = Bench::embedded();
    let kubectl = &bench.kubectl;
    let metadata = json!({"name": "taken-000001"});
    kubectl.create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"mine": "yes"}}));
    let before = kubectl.run("get configmap taken-000001 -o json");

    for line in ["configmap taken --replicas 3 --dry-run", "configmap taken --replicas 3"] {
        bench.scale(line).exits(3).says("ConfigMap default/taken-000001 exists and is not a member");
    }
    bench.scale("configmap taken --replicas 0").exits(0);

    assert_eq!(kubectl.run("get configmap taken-000001 -o json"), before, "an object of someone else was changed");
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_refused_create_exits_3() {
    let bench = Bench::real();
    bench.scale("pod bad --replicas 2 --param del(.containers[0].image)").exits(3).says("422").says("0 created");
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_refused_delete_exits_3() {
    let bench = Bench::real();
    bench.scale("configmap c --replicas 3").exits(0);

    let kubectl = &bench.kubectl;
    kubectl.run("create clusterrole reader --verb get,list --resource configmaps,nodes");
    kubectl.run("create clusterrolebinding reader --clusterrole reader --user limited");
    eventually("the role is in force", || kubectl.succeeds("auth can-i list configmaps --as limited"));

    let limited = bench.cluster.limited_kubeconfig();
    let done = bench.folder.kwok_sim(&["scale", "configmap", "c", "--replicas", "0", "--kubeconfig", &limited]);
    done.exits(3).says("cannot delete configmaps").says("403");
}

#[test]
#[ignore = "needs kubectl"]
fn a_template_that_fails_at_a_late_index_creates_nothing() {
    let bench = Bench::embedded();
    bench.folder.write("late.yaml", config_map_resource("data: {k: \"{{ index (until 150) Index }}\"}"));
    bench.scale("thing -c late.yaml --replicas 2").exits(0);

    bench.scale("thing -c late.yaml --replicas 200").exits(2).says("thing at index 150");
    assert_eq!(bench.serials("configmaps", "thing"), [0, 1], "the failed command must create nothing");
}

#[test]
#[ignore = "needs kubectl"]
fn members_that_have_an_owner_are_scaled() {
    let bench = Bench::embedded();
    let owner = "metadata:\n  ownerReferences: [{apiVersion: v1, kind: Node, name: x, uid: u}]";
    bench.folder.write("owned.yaml", config_map_resource(owner));

    for replicas in [3, 1] {
        bench.scale(&format!("thing owned -c owned.yaml --replicas {replicas}")).exits(0);
        assert_eq!(bench.members("configmaps", "owned").len(), replicas, "owned members were not scaled");
    }
}

#[test]
#[ignore = "needs Kubernetes"]
fn every_builtin_kind_passes_strict_validation_and_is_scaled() {
    let bench = Bench::real();
    bench.kubectl.run("create serviceaccount default");

    let pod = concat!(
        r#".requests.cpu="1m"|.limits.memory="1Gi""#,
        r#"|.spec.priorityClassName="system-node-critical""#,
        r#"|.initContainers=[{name:"i",image:"i"}]"#,
    );
    assert_valid_and_scaled(&bench, "node", r#".taints=[{key:"a",effect:"NoSchedule"}]|.nodeIPs=["192.0.2.1"]"#);
    assert_valid_and_scaled(&bench, "pod", pod);
    for workload in ["deployment", "replicaset", "statefulset", "job"] {
        assert_valid_and_scaled(&bench, workload, &format!("{pod}|.replicas=2"));
    }

    assert_valid_and_scaled(&bench, "namespace", ".");
    assert_valid_and_scaled(&bench, "configmap", r#".data.k="v""#);
    assert_valid_and_scaled(&bench, "secret", r#".data.k="v""#);
    assert_valid_and_scaled(&bench, "service", r#".selector.app="web""#);
}

/// The server must accept the kind both with its defaults and with `params`.
#[track_caller]
fn assert_valid_and_scaled(bench: &Bench<ControlPlane>, kind: &str, params: &str) {
    let with_metadata = format!(r#"{params}|.labels.a="yes"|.annotations.b="0644""#);
    for param in [".", &with_metadata] {
        let rendered = bench.folder.kwok_sim(&["render", kind, "--param", param]).exits(0).stdout;
        let output = bench.kubectl.try_with_input("create --validate=strict --dry-run=server -f -", &rendered);

        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "the server refuses {kind} with {param}: {stderr}");
    }

    bench.scale(&format!("{kind} all --replicas 2 --param {params}")).exits(0);
    assert_eq!(bench.serials(kind, "all"), [0, 1], "{kind} has the wrong members");
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_custom_kind_is_scaled_once_its_crd_is_served() {
    let bench = Bench::real();
    let kubectl = &bench.kubectl;
    let template = "apiVersion: golden.example.com/v1\nkind: Gadget\nspec: {seen: \"{{ Namespace }}\"}";
    bench.folder.write("gadget.yaml", resource_file("gadget", "", template));

    bench.scale("gadget -c gadget.yaml").exits(2).says("does not serve Gadget");

    kubectl.create(&read_json(repository("tests/cases/gadget-crd.json").as_ref()));
    kubectl.run("wait --for condition=Established crd --all");
    eventually("discovery has the CRD", || kubectl.succeeds("get --raw /apis/golden.example.com/v1"));

    bench.scale("gadget -c gadget.yaml").exits(0);
    let gadget = &bench.members("gadgets", "gadget")[0];
    assert_eq!(gadget["metadata"]["namespace"], "default");
    assert_eq!(gadget["spec"]["seen"], "default", "the template must see the namespace that the object gets");
}
