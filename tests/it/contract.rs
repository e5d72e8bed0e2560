//! The same questions to the embedded server and to kube-apiserver, which must answer alike.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{ControlPlane, Kubectl, Served, repository};

fn real() -> ControlPlane {
    ControlPlane::start_with(&[], "--disable-admission-plugins ServiceAccount")
}

/// The answers were recorded from kube-apiserver 1.34.
fn probe(kubectl: &Kubectl) {
    let mut command = Command::new(repository("tests/api-probe"));
    let output =
        command.args([&kubectl.kubeconfig, "--against", &repository("tests/cases/api-v1.34.json")]).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.contains("153 of 153 cases agree"), "{said}");
}

#[test]
#[ignore = "needs Kubernetes"]
fn the_embedded_server_gives_the_recorded_answers() {
    probe(&Served::start(&["--bare"]).kubectl);
}

#[test]
#[ignore = "needs Kubernetes"]
fn the_real_server_gives_the_recorded_answers() {
    probe(&real().kubectl);
}

/// Without what differs from one server or moment to the next.
fn comparable(value: Value) -> Value {
    let varies = |key: &str| {
        ["uid", "resourceVersion", "time"].contains(&key)
            || ["Timestamp", "Time", "controller-uid"].iter().any(|end| key.ends_with(end))
    };
    match value {
        Value::Array(items) => items.into_iter().map(comparable).collect(),
        Value::Object(mut map) => {
            // Their order depends on the second in which each was written.
            if let Some(Value::Array(owners)) = map.get_mut("managedFields") {
                owners
                    .sort_by_key(|owner| format!("{}{}{}", owner["manager"], owner["operation"], owner["subresource"]));
            }
            map.into_iter().filter(|(key, _)| !varies(key)).map(|(key, entry)| (key, comparable(entry))).collect()
        }
        scalar => scalar,
    }
}

/// Each document of the file is a kubectl command in its first line, and its input. `!` marks one that must fail.
#[test]
#[ignore = "needs Kubernetes"]
fn both_servers_store_and_refuse_the_same() {
    let (real, embedded) = (real(), Served::start(&["--bare"]));
    let script = std::fs::read_to_string(repository("tests/cases/differential.yaml")).unwrap();
    let mut differences = Vec::new();
    for step in script.split("---\n").skip(1) {
        let (line, input) = step.trim_start_matches("# ").split_once('\n').unwrap();
        let [theirs, ours] = [&real.kubectl, &embedded.kubectl].map(|kubectl| {
            let output = kubectl.try_with_input(line.trim_start_matches("! "), input);
            assert_eq!(
                output.status.success(),
                !line.starts_with('!'),
                "{step}{}",
                String::from_utf8_lossy(&output.stderr)
            );
            serde_json::from_slice(&output.stdout).map_or(json!(null), comparable)
        });
        if theirs != ours {
            differences.push(format!("{line}\n  real     {theirs}\n  embedded {ours}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
