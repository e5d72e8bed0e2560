//! What `apply` takes, and what holds once it returns.

use serde_json::{Value, json};

use crate::support::{ControlPlane, Fault, Folder, Proxy, Served, run};

const GENERATED: &str = r#"apply { apiVersion = "v1", kind = "ConfigMap", metadata = { generateName = "sample-" } }"#;
const QUOTA: &str = r#"
    apply { apiVersion = "v1", kind = "ResourceQuota", metadata = { name = "q" }, spec = { hard = { pods = "2" } } }
"#;

fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})
}

fn definition(kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.a.example")},
        "spec": {"group": "a.example", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]},
    })
}

/// A folder whose `objects.json` is a stream of `objects`.
fn folder_with(objects: &[Value]) -> Folder {
    let folder = Folder::new();
    folder.write("objects.json", objects.iter().map(|object| format!("{object}\n")).collect::<String>());
    folder
}

#[test]
fn a_folder_is_found_beside_the_scenario_and_its_subfolders_are_named() {
    let folder = Folder::new();
    folder.write("load/s.lua", "print(apply 'objects')");
    folder.write("load/objects/2.yaml", config_map("a").to_string());
    folder.write("load/objects/1.json", config_map("b").to_string());
    folder.write("load/objects/more/3.yaml", config_map("c").to_string());

    let done = folder.kwok_sim(&["run", "load/s.lua", "--out", "out"]).exits(0).says("objects: skipped more/");
    assert_eq!(done.printed(), r#"configmap "b", configmap "a""#);
}

#[test]
fn an_object_may_come_before_its_namespace_and_its_definition() {
    let widget =
        json!({"apiVersion": "a.example/v1", "kind": "Widget", "metadata": {"name": "w", "namespace": "team"}});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team"}});
    let folder = folder_with(&[widget, definition("Widget"), namespace]);

    let done = folder.start("print(#apply 'objects.json', #find('widgets', 'team/w'))", &[]).finish().exits(0);
    assert_eq!(done.printed(), "3\t1");
}

#[test]
fn a_custom_resource_of_the_kind_namespace_makes_no_namespace() {
    let look_alike = json!({"apiVersion": "a.example/v1", "kind": "Namespace", "metadata": {"name": "bus"}});
    let folder = folder_with(&[definition("Namespace"), look_alike]);

    let script = "apply 'objects.json' print(#find('serviceaccounts', { namespace = 'bus' }))";
    assert_eq!(folder.start(script, &[]).finish().exits(0).printed(), "0");
}

#[test]
fn a_refusal_by_the_server_names_the_file_and_the_document() {
    let folder = folder_with(&[config_map("a"), config_map("Not Valid")]);
    folder.start("apply 'objects.json'", &[]).finish().exits(3).says("objects.json:2: document 2: cannot create");
}

#[test]
fn generated_names_do_not_change_the_plan() {
    let script = format!("local made = {GENERATED} made:patch {{ data = {{ a = 'b' }} }} print(made:names()[1])");
    let first = run(&script, &["--seed", "1"]).exits(0);
    let second = run(&script, &["--seed", "1"]).exits(0);

    assert!(first.printed().starts_with("sample-"));
    assert_ne!(first.printed(), second.printed());
    assert!(first.report["plan_sha256"].is_string());
    assert_eq!(first.report["plan_sha256"], second.report["plan_sha256"]);
}

#[test]
#[ignore = "needs kubectl"]
fn a_generated_name_makes_one_object_although_an_answer_is_lost() {
    let served = Served::start(&["--bare"]);
    let proxy = Proxy::start(&served.kubectl.kubeconfig, |line, before| {
        let is_create = line.starts_with("POST /api/v1/namespaces/default/configmaps");
        (is_create && before == 0).then_some(Fault::LoseAnswer)
    });

    run(GENERATED, &proxy.flags(&["--keep"])).exits(0);

    assert_eq!(proxy.count("POST /api/v1/namespaces/default/configmaps"), 2);
    assert_eq!(served.kubectl.names("configmaps").len(), 1);
}

#[test]
#[ignore = "needs kubectl"]
fn an_export_makes_a_copy_and_leaves_its_original_alone() {
    let served = Served::start(&["--bare"]);
    let mut theirs = config_map("theirs");
    theirs["metadata"]["labels"] = json!({"kwok-sim/run": "another"});
    theirs["metadata"]["ownerReferences"] = json!([{"apiVersion": "v1", "kind": "Secret", "name": "s", "uid": "gone"}]);
    served.kubectl.create(&theirs);

    let before = served.kubectl.items("configmaps");
    let export = served.kubectl.run("get configmaps -o yaml --show-managed-fields");
    let folder = Folder::new();
    folder.write("objects.yaml", format!("{export}---\n{}", export.replace("name: theirs", "name: copy")));

    let done = folder.start("print(#apply 'objects.yaml')", &served.flags(&[])).finish().exits(0);
    let done = done.says("default/theirs was there before").says("default/copy is an export, so its ownerReferences");
    assert_eq!(done.printed(), "2");
    assert_eq!(served.kubectl.items("configmaps"), before);
}

#[test]
fn the_embedded_server_is_not_waited_on_for_a_quota() {
    run(QUOTA, &[]).exits(0).says("ResourceQuota default/q is not in force: the embedded server enforces none");
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_quota_is_in_force_when_apply_returns() {
    let plane = ControlPlane::start(&["controllers"]);
    let script = format!("options {{ on_error = 'continue' }} {QUOTA} scale('pod', 'p', {{ to = 4, rate = 20 }})");

    run(&script, &plane.flags(&["--keep"])).never_says("in force");
    assert_eq!(plane.kubectl.names("pods").len(), 2);
}

#[test]
#[ignore = "needs Kubernetes"]
fn without_a_controller_manager_a_quota_is_a_warning() {
    let plane = ControlPlane::start(&[]);
    run(QUOTA, &plane.flags(&["--wait-timeout", "10s"])).exits(0).says("no controller-manager seems to be running");
}
