//! `kwok-sim scale` on a real kube-apiserver.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    render::{config_map, resource},
    support::{ControlPlane, Finished, Folder, read_json, repository},
};

struct Bench {
    plane: ControlPlane,
    folder: Folder,
}

impl Bench {
    fn new() -> Self {
        Self { plane: ControlPlane::start(&[]), folder: Folder::new() }
    }

    /// `line` is split at spaces.
    fn scale(&self, line: &str) -> Finished {
        self.folder.kwok_sim(&self.plane.flags(&[&["scale"], &line.split(' ').collect::<Vec<_>>()[..]].concat()))
    }

    fn members(&self, resource: &str, group: &str) -> Vec<Value> {
        self.plane.kubectl.items(&format!("{resource} -l kwok.x-k8s.io/kwokctl-scale={group}"))
    }

    fn serials(&self, resource: &str, group: &str) -> Vec<u32> {
        let serial =
            |member: &Value| member["metadata"]["name"].as_str().unwrap().rsplit('-').next().unwrap().parse().unwrap();
        self.members(resource, group).iter().map(serial).collect()
    }
}

#[test]
#[ignore = "needs Kubernetes"]
fn the_commands_of_kwokctl_work_and_repeat_without_change() {
    let bench = Bench::new();
    bench
        .scale("node --param .nodeInfo.architecture=\"arm64\"")
        .exits(0)
        .prints("node \"node\" has 1 members: 1 created, 0 failed");
    bench.scale("node more --replicas 2").exits(0);
    let nodes = bench.plane.kubectl.items("nodes");
    assert_eq!(
        (&nodes[2]["status"]["nodeInfo"]["architecture"], &nodes[2]["metadata"]["labels"]["kubernetes.io/arch"]),
        (&json!("arm64"), &json!("arm64"))
    );
    assert_eq!(
        json!(nodes.iter().map(|node| &node["spec"]["podCIDR"]).collect::<Vec<_>>()),
        json!(["10.0.1.0/24", "10.0.2.0/24", "10.0.0.0/24"])
    );
    assert_eq!(nodes[0]["status"].get("conditions"), None, "scale starts no kubelet");

    // One at a time, since timestamps have whole seconds and could otherwise cross within the burst.
    let ten = "pod web --replicas 10 --concurrency 1 --param .containers[0].image=\"nginx\" --param .containers+=[{name:\"name\",image:\"image\"}]";
    bench.scale(ten).exits(0).prints("api.create.pods").prints("10 created");
    let pods = bench.members("pods", "web");
    assert_eq!(
        (pods.len(), &pods[9]["spec"]["containers"][0]["image"], &pods[9]["spec"]["containers"][1]["name"]),
        (10, &json!("nginx"), &json!("name"))
    );
    bench.scale(ten).exits(0).prints("nothing to do");
    bench.scale("pod web --replicas 8 --dry-run").exits(0).prints("would delete Pod default/web-000009\n");
    bench.scale("pod web --replicas 11 --dry-run").exits(0).prints("would create Pod default/web-000010\n");
    assert_eq!(bench.members("pods", "web"), pods);
    bench.scale("pod web --replicas 5").exits(0).prints("5 deleted");
    assert_eq!(bench.members("pods", "web"), pods[..5]);

    let kubeconfig = std::fs::read(&bench.plane.kubectl.kubeconfig).unwrap();
    bench.folder.write(".kwok/clusters/blue/kubeconfig.yaml", kubeconfig);
    bench.folder.kwok_sim(&["scale", "pod", "--name", "blue", "-n", "fresh", "--serial-length", "0"]).exits(0);
    assert_eq!(bench.plane.kubectl.run("get pods -n fresh -o name"), "pod/pod\n");
}

#[test]
#[ignore = "needs Kubernetes"]
fn it_is_right_where_kwokctl_is_wrong() {
    let bench = Bench::new();
    let kubectl = &bench.plane.kubectl;

    bench.scale("configmap c --replicas 6").exits(0);
    kubectl.run("delete configmap c-000000 c-000001 c-000002");
    // Creation timestamps have whole seconds.
    std::thread::sleep(Duration::from_millis(1100));
    bench.scale("configmap c --replicas 6").exits(0);
    bench.scale("configmap c --replicas 3").exits(0);
    assert_eq!(bench.serials("configmaps", "c"), [3, 4, 5]);

    kubectl.run("create configmap taken-000001 --from-literal mine=yes");
    let before = kubectl.run("get configmap taken-000001 -o json");
    for line in ["configmap taken --replicas 3 --dry-run", "configmap taken --replicas 3"] {
        bench.scale(line).exits(3).says("ConfigMap default/taken-000001 exists and is not a member");
    }
    bench.scale("configmap taken --replicas 0").exits(0);
    assert_eq!(kubectl.run("get configmap taken-000001 -o json"), before);

    bench.scale("pod bad --replicas 2 --param del(.containers[0].image)").exits(3).says("422").says("0 created");
    kubectl.run("create clusterrole reader --verb get,list --resource configmaps,nodes");
    kubectl.run("create clusterrolebinding reader --clusterrole reader --user limited");
    let limited =
        std::fs::read_to_string(&kubectl.kubeconfig).unwrap().replace("\"}}]\ncontexts", "-limited\"}}]\ncontexts");
    let limited = bench.folder.write("limited", limited);
    crate::support::eventually("the role counts", || {
        kubectl.try_with_input("auth can-i list configmaps --as limited", "").status.success()
    });
    bench
        .folder
        .kwok_sim(&["scale", "configmap", "c", "--replicas", "0", "--kubeconfig", &limited])
        .exits(3)
        .says("cannot delete configmaps")
        .says("403");

    bench.folder.write("late.yaml", config_map("data: {k: \"{{ index (until 150) Index }}\"}"));
    bench.scale("thing -c late.yaml --replicas 2").exits(0);
    bench.scale("thing -c late.yaml --replicas 200").exits(2).says("thing at index 150");
    assert_eq!(bench.serials("configmaps", "thing"), [0, 1]);

    bench.folder.write(
        "owned.yaml",
        config_map("metadata:\n  ownerReferences: [{apiVersion: v1, kind: Node, name: x, uid: u}]"),
    );
    for replicas in [3, 1] {
        bench.scale(&format!("thing owned -c owned.yaml --replicas {replicas}")).exits(0);
        assert_eq!(bench.members("configmaps", "owned").len(), replicas);
    }
}

#[test]
#[ignore = "needs Kubernetes"]
fn every_builtin_kind_passes_strict_validation_and_custom_kinds_are_found() {
    let bench = Bench::new();
    let kubectl = &bench.plane.kubectl;
    kubectl.run("create serviceaccount default");
    let pod = r#".requests.cpu="1m"|.limits.memory="1Gi"|.spec.priorityClassName="system-node-critical"|.initContainers=[{name:"i",image:"i"}]"#;
    let workload = format!("{pod}|.replicas=2");
    let kinds = [
        ("node", r#".taints=[{key:"a",effect:"NoSchedule"}]|.nodeIPs=["192.0.2.1"]"#),
        ("pod", pod),
        ("deployment", &workload),
        ("replicaset", &workload),
        ("statefulset", &workload),
        ("job", &workload),
        ("namespace", "."),
        ("configmap", r#".data.k="v""#),
        ("secret", r#".data.k="v""#),
        ("service", r#".selector.app="web""#),
    ];
    for (kind, parameters) in kinds {
        for parameters in [".", &format!(r#"{parameters}|.labels.a="yes"|.annotations.b="0644""#)] {
            let rendered = bench.folder.kwok_sim(&["render", kind, "--param", parameters]).exits(0).stdout;
            kubectl.with_input("create --validate=strict --dry-run=server -f -", &rendered);
        }
        bench.scale(&format!("{kind} all --replicas 2 --param {parameters}")).exits(0);
        assert_eq!(bench.serials(kind, "all"), [0, 1], "{kind}");
    }

    bench.folder.write(
        "gadget.yaml",
        resource("gadget", "", "apiVersion: golden.example.com/v1\nkind: Gadget\nspec: {seen: \"{{ Namespace }}\"}"),
    );
    bench.scale("gadget -c gadget.yaml").exits(2).says("does not serve Gadget");
    kubectl.create(&read_json(repository("tests/cases/gadget-crd.json").as_ref()));
    kubectl.run("wait --for condition=Established crd --all");
    crate::support::eventually("discovery has it", || {
        kubectl.try_with_input("get --raw /apis/golden.example.com/v1", "").status.success()
    });
    bench.scale("gadget -c gadget.yaml").exits(0);
    let gadget = bench.members("gadgets", "gadget").remove(0);
    assert_eq!((&gadget["metadata"]["namespace"], &gadget["spec"]["seen"]), (&json!("default"), &json!("default")));
}
