//! kwok's Stage documents under `run` and `serve`.

use serde_json::{Value, json};

use super::SHOPS;
use crate::support::{ControlPlane, Folder, Kubectl, Served, eventually, name_of, repository, run};

fn kubelet_stages() -> String {
    repository("tests/cases/stages")
}

fn stage(api_version: &str, kind: &str, mut spec: Value) -> String {
    spec["resourceRef"] = json!({"apiGroup": api_version, "kind": kind});
    let metadata = json!({"name": kind.to_lowercase()});
    json!({"apiVersion": "kwok.x-k8s.io/v1alpha1", "kind": "Stage", "metadata": metadata, "spec": spec}).to_string()
}

fn plain_pod(name: &str, node: &str) -> Value {
    let spec = json!({"nodeName": node, "containers": [{"name": "c", "image": "i"}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}

fn takes_pods_and_nodes_over(kubectl: &Kubectl) {
    let script = r#"
        local node = scale("node", "n", 1):wait "ready"
        local slow = { nodeName = "n-000000", annotations = { ["example.com/start"] = "200ms" } }
        local pods = scale("pod", "p", 4, slow):wait "ready"
        scale("pod", "brief", 1, { slow, { labels = { ends = "soon" }, spec = { restartPolicy = "Never" } } }):wait "done"

        print(node:get('.status.conditions[] | select(.type == "Ready") | .reason')[1])
        print(pods:get([["\(.status.message) \(.status.hostIP) \(.metadata.finalizers[0])"]])[1])
        scale("pod", "p", 2):wait "gone"
        print(#find("lease", { namespace = "kube-node-lease" }) > 0, #find("event", { fields = "reason=Started" }))
    "#;
    let done = run(script, &["-c", &kubelet_stages(), "--kubeconfig", &kubectl.kubeconfig]).exits(0);

    assert_eq!(done.printed(), "Staged\nstaged 198.19.0.2 example.com/staged\ntrue\t5");
    done.assert_figure_in("pod.ready", "min_ms", 200.0..);
    done.assert_complete("pod.gone", 2);
    assert!(done.report["limits"]["stages_sha256"].is_string(), "{done}");
    done.never_says("another kubelet");
    kubectl.assert_clean();
    kubectl.assert_none("events -l kwok-sim/run");
}

#[test]
#[ignore = "needs kubectl"]
fn stages_take_pods_and_nodes_over_on_the_embedded_server() {
    takes_pods_and_nodes_over(&Served::start(&["--bare"]).kubectl);
}

#[test]
#[ignore = "needs Kubernetes"]
fn stages_take_pods_and_nodes_over_on_a_real_server() {
    takes_pods_and_nodes_over(&ControlPlane::start(&[]).kubectl);
}

#[test]
fn stages_are_played_with_the_kubelet_off_and_on_a_pod_that_was_there_before_its_node() {
    let script = r#"
        local pod = scale("pod", "p", 1, { nodeName = "n-000000" })
        sleep "200ms"
        scale("node", "n", 1)
        print(pod:wait("ready"):get(".status.message")[1])
    "#;
    let done = run(script, &["-c", &kubelet_stages(), "--kubelet", "off"]).exits(0);

    assert_eq!(done.printed(), "staged");
    done.assert_figure_in("pod.ready", "min_ms", 200.0..);
}

#[test]
fn a_failed_node_gets_no_stages_until_it_recovers() {
    let script = r#"
        local node = scale("node", "n", 1):wait("ready"):fail "notready"
        local pod = scale("pod", "p", 1, { nodeName = "n-000000" })
        sleep "300ms"
        print(pod:get(".status.phase")[1], node:get('.status.conditions[] | select(.type == "Ready") | .status')[1])

        node:recover():wait "ready"
        pod:wait "ready"
    "#;
    assert_eq!(run(script, &["-c", &kubelet_stages()]).exits(0).printed(), "Pending\tFalse");
}

#[test]
#[ignore = "needs kubectl"]
fn a_strangers_pod_on_the_runs_node_is_left_to_the_kubelet() {
    let served = Served::start(&["--bare"]);
    served.kubectl.create(&plain_pod("theirs", "n-000000"));
    let script = r#"
        scale("node", "n", 1)
        print(find("pod", "theirs"):wait("ready"):get("[.status.message, .metadata.finalizers] | tojson")[1])
    "#;

    assert_eq!(run(script, &served.flags(&["-c", &kubelet_stages()])).exits(0).printed(), "[null,null]");
}

#[test]
#[ignore = "needs kubectl"]
fn beside_real_nodes_a_pod_that_stages_spare_can_still_be_deleted() {
    let served = Served::start(&["--allow-real-nodes", "-c", &kubelet_stages()]);
    let metadata = json!({"name": "n", "annotations": {"kwok.x-k8s.io/node": "fake"}});
    served.kubectl.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata}));
    served.kubectl.create(&plain_pod("theirs", "n"));

    served.kubectl.run("delete pod theirs --timeout=60s");
}

#[test]
fn beside_real_nodes_no_patch_takes_a_fake_nodes_taint_off() {
    let untaint = |patch: Value| {
        let folder = Folder::new();
        let selector = json!({"matchLabels": {"kwok.x-k8s.io/kwokctl-scale": "n"}});
        let file =
            folder.write("s.yaml", stage("v1", "Node", json!({"selector": selector, "steps": [{"patch": patch}]})));

        let script = r#"local node = scale("node", "n", 1) sleep "500ms" print(node:get(".spec.taints[0].key")[1])"#;
        folder.start(script, &["--allow-real-nodes", "-c", &file]).finish()
    };

    untaint(json!({"root": "spec", "template": "taints: null"})).exits(2).says("type: merge");
    untaint(json!({"type": "json", "template": "[{op: replace, path: /spec, value: {}}]"}))
        .exits(2)
        .says("type: merge");
    let merged = untaint(json!({"type": "merge", "root": "spec", "template": "taints: null"})).exits(0);
    assert_eq!(merged.printed(), "kwok.x-k8s.io/node");
}

#[test]
fn stages_wait_for_their_crd_and_apply_other_objects() {
    let till = "{apiVersion: v1, kind: ConfigMap, metadata: {name: till}, data: { {{ .metadata.name }}: open }}";
    let spec = json!({
        "selector": {"matchExpressions": [{"key": ".status.phase", "operator": "DoesNotExist"}]},
        "steps": [
            {"apply": {"template": till}},
            {"patch": {"root": "status", "subresource": "status", "template": "phase: Open"}},
        ],
    });
    let folder = Folder::new();
    folder.write("stages/shop.yaml", stage("example.com/v1", "Shop", spec));
    folder.write("stages/never.yaml", stage("example.com/v1", "Ghost", json!({"selector": {}})));
    let script = r#"
        scale("shop", "a", 1):wait "open"
        scale("shop", "b", 1):wait "open"
        print(find("configmap", "till"):get('.data["b-000000"]')[1])
    "#;
    let done = folder.start(&format!("{SHOPS}{script}"), &["-c", "stages"]).finish().exits(0);

    assert_eq!(done.printed(), "open");
    done.says("the Stages for Ghost in example.com/v1 were never played");
}

#[test]
#[ignore = "needs kubectl"]
fn an_apply_leaves_a_strangers_object_alone() {
    let served = Served::start(&["--bare"]);
    served.kubectl.create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "theirs"}}));
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}, data: {a: b}}";
    let file = served
        .folder
        .write("s.yaml", stage("v1", "Secret", json!({"selector": {}, "steps": [{"apply": {"template": template}}]})));

    run(r#"scale("secret", "s", 1) sleep "1m""#, &served.flags(&["-c", &file])).exits(3).says("is not the run's");
    assert!(served.kubectl.items("configmaps --field-selector metadata.name=theirs")[0]["data"].is_null());
}

#[test]
fn a_stage_that_always_changes_its_object_is_stopped() {
    let spec = json!({"selector": {}, "steps": [{"patch": {"root": "data", "template": "at: {{ Now | Quote }}"}}]});
    let folder = Folder::new();
    folder.write("s.yaml", stage("v1", "ConfigMap", spec));

    let done = folder.start(r#"scale("configmap", "c", 1) sleep "2m""#, &["-c", "s.yaml"]).finish().exits(2);
    done.says("the Stage configmap (s.yaml:1): ConfigMap default/c-000000: it fires without end");
}

#[test]
fn documents_of_other_kinds_draw_one_warning() {
    let folder = Folder::new();
    folder.write("a.yaml", "kind: Metric\n---\nkind: ResourceUsage\n---\nkind: Metric");
    let done = folder.start("", &["-c", "a.yaml"]).finish().exits(0);
    assert_eq!(done.stderr.matches("documents of the kind Metric, ResourceUsage in a.yaml have no effect").count(), 1);

    folder.kwok_sim(&["render", "pod", "-c", &kubelet_stages()]).exits(0).says("the kind Stage in");
}

#[test]
#[ignore = "needs kubectl"]
fn serve_plays_stages_on_all_that_kwok_would_manage() {
    let folder = Folder::new();
    let label =
        json!({"selector": {}, "steps": [{"patch": {"root": "metadata", "template": "labels: {staged: 'yes'}"}}]});
    let broken = json!({"selector": {}, "steps": [{"patch": {"template": "{{ fail \"no way\" }}"}}]});
    let files = [
        folder.write("a.yaml", stage("v1", "ConfigMap", label)),
        folder.write("b.yaml", stage("v1", "Secret", broken)),
    ];
    let mut served = Served::start(&["-c", &kubelet_stages(), "-c", &files.join(",")]);
    let kubectl = &served.kubectl;

    kubectl.run("create secret generic s");
    served.running.until_it_says("the Stage secret").until_it_says("has failed");

    served.folder.kwok_sim(&served.flags(&["scale", "node", "fake"])).exits(0);
    kubectl.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "metal"}}));
    kubectl.create(&plain_pod("on-metal", "metal"));
    kubectl.create(&plain_pod("on-fake", "fake-000000"));
    kubectl.run("create configmap c");

    eventually("the ConfigMap is staged", || kubectl.names("configmaps -l staged").contains(&"c".to_owned()));
    let staged = || kubectl.items("pods").into_iter().filter(|pod| pod["status"]["message"] == "staged");
    eventually("a pod is staged", || staged().count() > 0);
    assert_eq!(staged().map(|pod| name_of(&pod).to_owned()).collect::<Vec<_>>(), ["on-fake"]);
}

#[test]
#[ignore = "needs kubectl"]
fn serve_leaves_a_runs_pods_to_its_kubelet_and_outlasts_a_crd() {
    let folder = Folder::new();
    let spec = json!({"selector": {}, "next": {"statusTemplate": "phase: Open"}});
    let file = folder.write("s.yaml", stage("example.com/v1", "Shop", spec));
    let served = Served::start(&["-c", &kubelet_stages(), "-c", &file]);
    let script = r#"
        scale("node", "n", 1):wait "ready"
        print(scale("pod", "p", 1):wait("ready"):get(".status.message // \"plain\"")[1])
        scale("shop", "s", 1):wait "open"
    "#;

    // Each run installs the CRD and removes it again.
    for (kubelet, message) in [("on", "plain"), ("off", "staged")] {
        let script = format!("{SHOPS}{script} scale('pod', 'p', 0):wait 'gone'");
        assert_eq!(run(&script, &served.flags(&["--kubelet", kubelet])).exits(0).printed(), message);
    }
}
