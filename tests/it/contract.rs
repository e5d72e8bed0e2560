//! The same questions to the embedded server and to kube-apiserver, which must answer alike.

use std::{collections::BTreeSet, fs, process::Command};

use serde_json::{Map, Value, json};

use crate::support::{ControlPlane, Kubectl, Served, assert_contains, repository};

fn real_server() -> ControlPlane {
    ControlPlane::start_with(&[], "--disable-admission-plugins ServiceAccount")
}

/// The answers were recorded from kube-apiserver 1.34.
fn assert_recorded_answers(kubectl: &Kubectl) {
    let mut probe = Command::new(repository("tests/api-probe"));
    probe.args([&kubectl.kubeconfig, "--against", &repository("tests/cases/api-v1.34.json")]);

    let output = probe.output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "the probe failed:\n{said}");
    assert_contains(&said, "153 of 153 cases agree");
}

#[test]
#[ignore = "needs Kubernetes"]
fn the_embedded_server_gives_the_recorded_answers() {
    assert_recorded_answers(&Served::start(&["--bare"]).kubectl);
}

#[test]
#[ignore = "needs Kubernetes"]
fn the_real_server_gives_the_recorded_answers() {
    assert_recorded_answers(&real_server().kubectl);
}

/// Whether a field's value differs from one server or moment to the next.
fn varies(key: &str) -> bool {
    let names = ["uid", "resourceVersion", "time"];
    let endings = ["Timestamp", "Time", "controller-uid"];
    names.contains(&key) || endings.iter().any(|ending| key.ends_with(ending))
}

/// Removes the fields that vary, at every depth.
fn comparable(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(comparable).collect(),
        Value::Object(mut fields) => {
            sort_managed_fields(&mut fields);
            fields.retain(|key, _| !varies(key));
            for key in ["clusterIP", "clusterIPs", "nodePort", "healthCheckNodePort"] {
                fields.entry(key).and_modify(|allocated| *allocated = "allocated".into());
            }
            fields.into_iter().map(|(key, field)| (key, comparable(field))).collect()
        }
        scalar => scalar,
    }
}

/// A server orders the entries by the second in which each was written.
fn sort_managed_fields(metadata: &mut Map<String, Value>) {
    if let Some(Value::Array(owners)) = metadata.get_mut("managedFields") {
        owners.sort_by_key(|owner| format!("{}{}{}", owner["manager"], owner["operation"], owner["subresource"]));
    }
}

/// One document of `differential.yaml`. Its first line is a comment with a kubectl command, and the rest is the input.
struct Step<'a> {
    command: &'a str,
    input: &'a str,
    /// The file marks such a command with `!`.
    must_fail: bool,
}

impl<'a> Step<'a> {
    fn parse(document: &'a str) -> Self {
        let (line, input) = document.trim_start_matches("# ").split_once('\n').unwrap();
        Self { command: line.trim_start_matches("! "), input, must_fail: line.starts_with('!') }
    }

    /// Returns the comparable part of what kubectl printed, or null if that is not JSON.
    fn run(&self, server: &str, kubectl: &Kubectl) -> Value {
        let Self { command, input, must_fail } = *self;
        let output = kubectl.try_with_input(command, input);

        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.success(), !must_fail, "on the {server} server: {command}\n{input}{stderr}");
        serde_json::from_slice(&output.stdout).map_or(Value::Null, comparable)
    }
}

#[test]
#[ignore = "needs Kubernetes"]
fn both_servers_store_and_refuse_the_same() {
    let real = real_server();
    let embedded = Served::start(&["--bare"]);
    let file = fs::read_to_string(repository("tests/cases/differential.yaml")).unwrap();

    let mut differences = Vec::new();
    for step in file.split("---\n").skip(1).map(Step::parse) {
        let theirs = step.run("real", &real.kubectl);
        let ours = step.run("embedded", &embedded.kubectl);
        if theirs != ours {
            differences.push(format!("{}\n  real     {theirs}\n  embedded {ours}", step.command));
        }
    }

    assert!(differences.is_empty(), "the servers differ:\n{}", differences.join("\n"));
}

fn minimal_objects() -> Vec<Value> {
    let file = fs::read_to_string(repository("tests/cases/minimal-objects.yaml")).unwrap();

    let mut objects = Vec::new();
    for (serial, document) in file.split("---\n").skip(1).enumerate() {
        let mut object = json!({"metadata": {"name": format!("object-{serial}")}});
        json_patch::merge(&mut object, &serde_saphyr::from_str(document).unwrap());
        objects.push(object);
    }
    objects
}

/// Each kind that can be stored and read back, with the version that the server prefers for it.
fn stored_kinds(kubectl: &Kubectl) -> BTreeSet<String> {
    let table = kubectl.run("api-resources --no-headers --verbs list");
    let version_and_kind = |row: &str| match Vec::from_iter(row.split_whitespace())[..] {
        [.., version, _is_namespaced, kind] => format!("{version} {kind}"),
        _ => panic!("not a resource: {row}"),
    };
    table.lines().map(version_and_kind).collect()
}

#[test]
#[ignore = "needs Kubernetes"]
fn every_served_kind_has_a_minimal_object() {
    let mut missing = stored_kinds(&Served::start(&["--bare"]).kubectl);
    for object in minimal_objects() {
        missing.remove(&format!("{} {}", object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap()));
    }

    // The real server is too old for this kind.
    assert_eq!(Vec::from_iter(missing), ["resource.k8s.io/v1 DeviceTaintRule"]);
}

fn created(kubectl: &Kubectl, object: &Value) -> Value {
    let printed = kubectl.with_input("create -f - -o json", &object.to_string());
    let mut stored: Value = serde_json::from_str(&printed).unwrap();

    // The embedded server establishes a definition at once, and the real one a moment later.
    if object["kind"] == "CustomResourceDefinition" {
        stored["status"].take();
    }
    comparable(without_nulls(stored))
}

/// Go writes null for a few fields that are not set, where the embedded server leaves them out.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        Value::Object(fields) => {
            let set = fields.into_iter().filter(|(_, field)| !field.is_null());
            set.map(|(key, field)| (key, without_nulls(field))).collect()
        }
        scalar => scalar,
    }
}

#[test]
#[ignore = "needs Kubernetes"]
fn both_servers_give_every_kind_the_same_defaults() {
    let real = real_server();
    let embedded = Served::start(&["--bare"]);

    let mut differences = Vec::new();
    for object in minimal_objects() {
        let theirs = created(&real.kubectl, &object);
        let ours = created(&embedded.kubectl, &object);
        if theirs != ours {
            differences.push(format!("  real     {theirs}\n  embedded {ours}"));
        }
    }

    assert!(differences.is_empty(), "the servers differ:\n{}", differences.join("\n\n"));
}

/// What kubectl says to requests at the edges of applying, listing and validating.
fn answers_at_the_edges(kubectl: &Kubectl) -> Vec<String> {
    let fields = json!({
        "b": {"type": "string", "format": "byte"}, "e": {"type": "string", "format": "email"},
        "i": {"type": "integer", "format": "int32"}, "d": {"type": "string", "default": "x"},
    });
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}}});
    kubectl.create(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "ws.x.io"},
        "spec": {"group": "x.io", "scope": "Cluster", "names": {"plural": "ws", "kind": "W"}, "versions": [
            {"name": "v1", "served": true, "storage": true, "schema": schema},
            {"name": "v1beta1", "served": true, "storage": false, "deprecated": true, "schema": schema},
        ]},
    }));
    kubectl.run("wait --for condition=Established crd/ws.x.io");

    let custom = |spec: Value| json!({"apiVersion": "x.io/v1", "kind": "W", "metadata": {"name": "w"}, "spec": spec});
    let policy = json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "p"},
        "spec": {"ingress": [{"ports": [{"port": 80}]}]},
    });
    let binding = |role: &str| {
        let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": role});
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": "b"}, "roleRef": role})
    };
    let try_apply = "apply --server-side --dry-run=server -f -";
    let requests = [
        ("apply --server-side --field-manager a -f -", policy.clone()),
        ("apply --server-side --field-manager b -f -", policy),
        (try_apply, custom(json!({"b": null}))),
        (try_apply, custom(json!({"d": null}))),
        (try_apply, custom(json!({"b": ""}))),
        (try_apply, custom(json!({"e": "nobody"}))),
        (try_apply, custom(json!({"i": 1u64 << 31}))),
        ("get --raw /apis/x.io/v1beta1/ws/none", Value::Null),
        ("get service kubernetes -o name", Value::Null),
        ("create cronjob c --image x --schedule bad", Value::Null),
        ("create -f -", binding("one")),
        ("replace -f -", binding("two")),
    ];

    let mut answers = Vec::new();
    for (line, object) in requests {
        let output = kubectl.try_with_input(line, &object.to_string());
        let said = String::from_utf8_lossy(&output.stderr);
        let warning = said.lines().find(|line| line.starts_with("Warning"));
        answers.push(format!("{line} {object}: {} {warning:?}", output.status));
    }

    let list: Value = serde_json::from_str(&kubectl.run("get --raw /api/v1/namespaces")).unwrap();
    answers.push(format!("an item's kind: {}", list["items"][0]["kind"]));
    answers
}

#[test]
#[ignore = "needs Kubernetes"]
fn both_servers_agree_at_the_edges() {
    let real = answers_at_the_edges(&real_server().kubectl);
    assert_eq!(answers_at_the_edges(&Served::start(&["--bare"]).kubectl), real);
}
