//! Clean-up removes what is the run's whatever its labels say, and nothing else.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{WIDGETS, hold};
use crate::support::{ControlPlane, Fault, Folder, Kubectl, Proxy, Served, eventually, run};

/// Creates a copy of the only object of `what`, with all its labels, under the name `copy`.
fn copy(kubectl: &Kubectl, what: &str, change: impl FnOnce(&mut Value)) {
    let mut object = kubectl.items(what).remove(0);
    let metadata = &object["metadata"];
    object["metadata"] = json!({"name": "copy", "namespace": metadata["namespace"], "labels": metadata["labels"]});

    change(&mut object);
    kubectl.create(&object);
}

#[test]
#[ignore = "needs kubectl"]
fn objects_that_lose_the_label_are_removed() {
    let served = Served::start(&["--kubelet", "off"]);
    let script = r#"
        scale("node", "n", 1):wait("ready"):patch '.metadata.labels = {}'
        scale("pod", "own/p", 3):patch '.metadata.labels = { tier: "gold" }'
        apply { apiVersion = "v1", kind = "Secret", metadata = { name = "applied" } }
    "#;
    let folder = Folder::new();
    let mut running = hold(&folder, &format!("{WIDGETS} {script}"), &served.flags(&[]));
    for object in ["namespace own", "secret applied", "crd widgets.example.com"] {
        served.kubectl.run(&format!("label {object} kwok-sim/run-"));
    }

    running.signal(Signal::INT).finish().never_says("stay");
    served.kubectl.assert_clean();
    served.kubectl.assert_none("secrets,crds");
    assert!(!served.kubectl.succeeds("get namespace own"));
}

#[test]
#[ignore = "needs kubectl"]
fn a_copy_with_the_label_stays_and_keeps_its_namespace_and_account() {
    let served = Served::start(&["--bare"]);
    let folder = Folder::new();
    let mut running = hold(&folder, "scale('configmap', 'own/c', 1)", &served.flags(&[]));
    copy(&served.kubectl, "configmaps -l kwok-sim/run", |_| {});

    let done = running.signal(Signal::INT).finish();
    done.says("it did not make them: own/copy").says("the namespace own stays: it holds ConfigMap copy");
    assert_eq!(served.kubectl.names("configmaps -l kwok-sim/run"), ["copy"]);
    assert!(served.kubectl.succeeds("get serviceaccount default -n own"));
}

#[test]
#[ignore = "needs kubectl"]
fn a_group_does_not_shrink_at_the_cost_of_a_copy() {
    let served = Served::start(&["--bare"]);
    let script = r#"
        scale("configmap", "c", 1)
        print "go"
        while #find("configmap", { namespace = "default" }) < 2 do sleep "50ms" end
        scale("configmap", "c", 0)
    "#;
    let folder = Folder::new();
    let mut running = folder.start(script, &served.flags(&[]));
    running.until_it_says("go\n");
    copy(&served.kubectl, "configmaps -l kwok-sim/run", |_| {});

    running.finish().exits(3).says("members that this run did not make, such as default/copy");
    assert_eq!(served.kubectl.names("configmaps -l kwok-sim/run"), ["copy"]);
}

#[test]
#[ignore = "needs kubectl"]
fn a_kind_outside_the_preferred_version_keeps_a_namespace() {
    let served = Served::start(&["--bare"]);
    let early = WIDGETS.replace("widget", "gadget").replace("Widget", "Gadget").replace("\"v1\"", "\"v1alpha1\"");
    run(&format!("{WIDGETS} {early}"), &served.flags(&["--keep"])).exits(0);

    let folder = Folder::new();
    let mut running = hold(&folder, "scale('configmap', 'own/c', 1)", &served.flags(&[]));
    let metadata = json!({"name": "theirs", "namespace": "own"});
    served.kubectl.create(&json!({"apiVersion": "example.com/v1alpha1", "kind": "Gadget", "metadata": metadata}));

    running.signal(Signal::INT).finish().says("the namespace own stays: it holds Gadget theirs");
}

#[test]
fn a_create_that_timed_out_is_named_although_its_retry_succeeded() {
    let cluster = kwok_sim::Cluster::embedded().unwrap();
    let proxy = Proxy::start(cluster.kubeconfig_path(), |line, before| {
        let is_first_create = line.starts_with("POST /api/v1/namespaces/default/") && before == 0;
        (is_first_create && !line.ends_with("serviceaccounts")).then_some(Fault::Refuse(504, "timeout"))
    });

    let script = "scale('configmap', 'c', 1) apply { apiVersion = 'v1', kind = 'Secret', metadata = { name = 's' } }";
    let done = run(script, &proxy.flags(&[])).exits(0);
    done.says("may still be stored after clean-up: ConfigMap default/c-000000, Secret default/s;");
}

#[test]
#[ignore = "needs kubectl"]
fn an_object_whose_create_was_never_answered_is_removed() {
    let served = Served::start(&["--bare"]);
    let proxy = Proxy::start(&served.kubectl.kubeconfig, |line, _| {
        (line == "POST /api/v1/namespaces/default/configmaps").then_some(Fault::LoseAnswer)
    });

    run("scale('configmap', 'c', 1)", &proxy.flags(&["--retry-for", "1ms"])).exits(3).never_says("did not make");
    served.kubectl.assert_clean();
}

#[test]
#[ignore = "needs Kubernetes programs"]
fn the_default_account_stays_for_a_pod_of_others_in_a_namespace_that_the_run_did_not_make() {
    let plane = ControlPlane::start(&[]);
    let folder = Folder::new();
    let mut running = hold(&folder, "scale('configmap', 'c', 1)", &plane.flags(&[]));
    plane.kubectl.run("run theirs --image c");

    running.signal(Signal::INT).finish().says("the serviceaccount default/default stays: the pod theirs");
    assert_eq!(plane.kubectl.names("serviceaccounts"), ["default"]);
}

const DATABASE: &str = r#"
    local labels = { app = "db" }
    local claim = { accessModes = { "ReadWriteOnce" }, resources = { requests = { storage = "1Gi" } } }
    local scratch = { name = "scratch", ephemeral = { volumeClaimTemplate = { spec = claim } } }
    apply { apiVersion = "apps/v1", kind = "StatefulSet", metadata = { name = "db" }, spec = {
      replicas = 2, podManagementPolicy = "Parallel", selector = { matchLabels = labels },
      template = { metadata = { labels = labels },
        spec = { containers = { { name = "c", image = "c" } }, volumes = { scratch } } },
      volumeClaimTemplates = { { metadata = { name = "data" }, spec = claim } } } }
    apply { apiVersion = "v1", kind = "Service", metadata = { name = "db" },
      spec = { clusterIP = "None", selector = labels } }
"#;

#[test]
#[ignore = "needs Kubernetes programs"]
fn what_controllers_made_for_the_run_goes_and_what_they_made_for_others_stays() {
    let plane = ControlPlane::start(&["controllers"]);
    let kubectl = &plane.kubectl;
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let metadata = json!({"name": "data-db-0", "labels": {"app": "db"}});
    kubectl.create(&json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}));

    let folder = Folder::new();
    let mut running = hold(&folder, DATABASE, &plane.flags(&[]));
    copy(kubectl, "statefulsets", |set| {
        set["spec"]["replicas"] = json!(1);
        set["spec"]["selector"]["matchLabels"]["app"] = json!("copy");
        set["spec"]["template"]["metadata"]["labels"]["app"] = json!("copy");
    });
    eventually("each pod has its two claims", || kubectl.names("pvc").len() == 6);
    let pod_of_copy = kubectl.items("pods -l app=copy")[0]["metadata"]["uid"].clone();

    running.signal(Signal::INT).finish().never_says("incomplete");
    assert_eq!(kubectl.names("pvc"), ["copy-0-scratch", "data-copy-0", "data-db-0"]);
    assert_eq!(kubectl.names("statefulsets,pods"), ["copy", "copy-0"]);
    assert_eq!(kubectl.items("pods")[0]["metadata"]["uid"], pod_of_copy);
    kubectl.assert_none("endpoints,endpointslices -l kwok-sim/run");
}

#[test]
#[ignore = "needs Kubernetes programs"]
fn the_claims_of_a_stateful_set_that_the_script_deleted_go_too() {
    let plane = ControlPlane::start(&["controllers"]);
    let script = r#"
        local claim = "{ accessModes: [ReadWriteOnce], resources: { requests: { storage: 1Gi } } }"
        define("claim", { template = "{ apiVersion: v1, kind: PersistentVolumeClaim, spec: " .. claim .. " }" })
        define("database", { template = [[
          { apiVersion: apps/v1, kind: StatefulSet, spec: {
              selector: { matchLabels: { app: db } },
              template: { metadata: { labels: { app: db } }, spec: { containers: [ { name: c, image: c } ] } },
              volumeClaimTemplates: [ { metadata: { name: data }, spec: ]] .. claim .. " } ] } }" })

        scale("claim", "own", 1)
        scale("database", "db", 1)
        while #find("persistentvolumeclaims", { labels = "app" }) == 0 do sleep "50ms" end
        scale("database", "db", 0):wait "gone"
    "#;

    run(script, &plane.flags(&[])).exits(0).never_says("did not make");
    plane.kubectl.assert_none("pvc");
}

#[test]
#[ignore = "needs kubectl"]
fn what_the_script_changed_on_a_copy_is_put_back() {
    let served = Served::start(&["--bare"]);
    let script = r#"
        scale("configmap", "c", 1, { data = { stage = "draft" } })
        print "go"
        while #find("configmap", { namespace = "default" }) < 2 do sleep "50ms" end
        find("configmap", "copy"):patch { data = { stage = "final" } }
    "#;
    let folder = Folder::new();
    let mut running = folder.start(script, &served.flags(&[]));
    running.until_it_says("go\n");
    copy(&served.kubectl, "configmaps -l kwok-sim/run", |_| {});

    running.finish().exits(0);
    assert_eq!(served.kubectl.items("configmaps -l kwok-sim/run")[0]["data"], json!({"stage": "draft"}));
}

#[test]
#[ignore = "needs Kubernetes programs"]
fn copies_of_what_controllers_made_stay() {
    let plane = ControlPlane::start(&["controllers"]);
    let kubectl = &plane.kubectl;
    let folder = Folder::new();
    let mut running = hold(&folder, &format!("{DATABASE} scale('deployment', 'web', 1)"), &plane.flags(&[]));
    eventually("each workload has its pods", || kubectl.names("pods").len() == 3);

    copy(kubectl, "pvc", |_| {});
    copy(kubectl, "pods -l app=db", |pod| {
        pod["metadata"]["labels"]["app"] = json!("copy");
        pod["spec"]["volumes"] = json!([]);
        pod["spec"]["containers"] = json!([{"name": "c", "image": "c"}]);
    });
    copy(kubectl, "replicasets", |set| {
        set["metadata"]["labels"]["app.kubernetes.io/instance"] = json!("copy");
        set["spec"]["replicas"] = json!(0);
    });

    running.signal(Signal::INT).finish().says("it did not make them: default/copy");
    assert_eq!(kubectl.names("pvc,pods,replicasets"), ["copy", "copy", "copy"]);
}

#[test]
#[ignore = "needs Kubernetes programs"]
fn pods_that_a_patch_parts_from_their_workload_are_removed() {
    let plane = ControlPlane::start(&["controllers"]);
    let script = r#"
        scale("deployment", "web", 1, { replicas = 2 })
        local function pods() return find("pod", { labels = "app.kubernetes.io/instance" }) end
        while #pods() < 2 do sleep "50ms" end
        pods():patch '.metadata.labels = {}'
        while #pods() < 2 do sleep "50ms" end
    "#;

    run(script, &plane.flags(&[])).exits(0).never_says("stay");
    plane.kubectl.assert_none("pods");
}

#[test]
#[ignore = "needs kubectl"]
fn apply_does_not_write_to_a_copy() {
    let served = Served::start(&["--bare"]);
    let script = r#"
        scale("configmap", "c", 1, { data = { stage = "draft" } })
        print "go"
        while #find("configmap", { namespace = "default" }) < 2 do sleep "50ms" end
        apply { apiVersion = "v1", kind = "ConfigMap", metadata = { name = "copy" }, data = { stage = "final" } }
    "#;
    let folder = Folder::new();
    let mut running = folder.start(script, &served.flags(&[]));
    running.until_it_says("go\n");
    copy(&served.kubectl, "configmaps -l kwok-sim/run", |_| {});

    running.finish().exits(0).says("ConfigMap default/copy was there before");
    assert_eq!(served.kubectl.items("configmaps -l kwok-sim/run")[0]["data"], json!({"stage": "draft"}));
}

#[test]
#[ignore = "needs Kubernetes programs"]
fn a_workload_that_would_adopt_a_pod_of_others_is_refused() {
    let plane = ControlPlane::start_with(&["controllers"], "--disable-admission-plugins ServiceAccount");
    plane.kubectl.run("run theirs --image c --labels app=web");
    let folder = Folder::new();
    let run_with = |script: &str, kind: &str, selector: &Value| {
        let pod =
            json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "c", "image": "c"}]}});
        let spec = json!({"selector": selector, "template": pod});
        let workload = json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": "w"}, "spec": spec});
        folder.write("w.json", format!("{workload:#}"));

        let script = script.replace("TEMPLATE", &format!("[[{workload:#}]]"));
        folder.start(&script, &plane.flags(&[])).finish().in_case(kind)
    };
    let by_label = json!({"matchLabels": {"app": "web"}});
    let by_expression = json!({"matchExpressions": [{"key": "app", "operator": "In", "values": ["web", "db"]}]});

    let refusal = "would adopt the Pod default/theirs";
    run_with("apply 'w.json'", "ReplicaSet", &by_label).exits(3).says(refusal);
    run_with("apply 'w.json'", "DaemonSet", &by_expression).exits(3).says(refusal);
    run_with("define('own', { template = TEMPLATE }) scale('own', 'w', 2)", "ReplicaSet", &by_label)
        .exits(3)
        .says(refusal);

    // These two take only pods with their own hash or name.
    for kind in ["Deployment", "StatefulSet"] {
        run_with("apply 'w.json' sleep '1s'", kind, &by_label).exits(0);
    }
    assert_eq!(plane.kubectl.names("pods"), ["theirs"]);
}
