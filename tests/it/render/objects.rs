//! The objects that `render` makes, and the file that it takes their template from.

use std::{fs, path::Path};

use serde_json::Value;

use super::rendered;
use crate::support::{Folder, read_json, repository, resource_file};

/// The expected objects were recorded from kwok 0.9's own scale code.
#[test]
fn every_recorded_case_gives_the_objects_of_kwokctl() {
    let entries = fs::read_dir(repository("tests/cases/templates")).unwrap();
    let cases: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    assert!(cases.len() >= 53, "only {} cases were found", cases.len());

    let folder = Folder::new();
    for path in cases {
        let case = read_json(&path.join("case.json"));
        let arguments = arguments_of(&case, &path.join("resource.yaml"));
        let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();

        if case["error"] == true {
            let done = folder.kwok_sim(&[&["render"], &arguments[..]].concat()).exits(2).says("error: ");
            assert_eq!(done.stdout, "", "{path:?}");
        } else {
            assert_eq!(rendered(&folder, &arguments), read_json(&path.join("expected.json")), "{path:?}");
        }
    }
}

/// The arguments of `render` that a `case.json` stands for.
fn arguments_of(case: &Value, resource: &Path) -> Vec<String> {
    let mut arguments = vec![text_of(&case["kind"]), text_of(&case["name"])];
    arguments.push(format!("--config={}", resource.display()));

    for field in ["replicas", "namespace", "serial_length"] {
        if !case[field].is_null() {
            let flag = field.replace('_', "-");
            arguments.push(format!("--{flag}={}", text_of(&case[field])));
        }
    }

    for param in case["params"].as_array().unwrap() {
        arguments.push(format!("--param={}", text_of(param)));
    }
    arguments
}

/// A string without its quotes, or any other value as JSON.
fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

#[test]
fn the_default_is_one_object_named_after_its_kind_in_no_namespace() {
    let expected = r#"apiVersion: v1
data:
  mode: "0644"
kind: ConfigMap
metadata:
  labels:
    kwok.x-k8s.io/kwokctl-scale: configmap
  name: configmap-000000
"#;
    let done = Folder::new().kwok_sim(&["render", "configmap", "--param", ".data.mode=\"0644\""]).exits(0);

    assert_eq!(done.stdout, expected);
}

#[test]
fn a_namespaced_kind_gets_the_namespace_of_the_flag() {
    let pods = rendered(&Folder::new(), &["pod", "-n", "team"]);
    assert_eq!(pods[0]["metadata"]["namespace"], "team");
}

#[test]
fn a_cluster_scoped_kind_ignores_the_namespace_of_the_flag() {
    let nodes = rendered(&Folder::new(), &["node", "-n", "team"]);
    assert_eq!(nodes[0]["metadata"].get("namespace"), None);
}

/// Renders a pod where three files define one, and returns which file's template was used.
fn source_of_the_pod(flags: &[&str]) -> Value {
    let pod = |source: &str| resource_file("pod", "", &format!("apiVersion: v1\nkind: Pod\nfrom: {source}"));
    let folder = Folder::new();
    folder.write(".kwok/kwok.yaml", pod("home"));
    folder.write(".kwok/clusters/blue/kwok.yaml", pod("cluster"));
    folder.write("mine.yaml", pod("flag"));

    let pods = rendered(&folder, &[&["pod"], flags].concat());
    pods[0]["from"].clone()
}

#[test]
fn kwok_yaml_overrides_a_builtin_kind() {
    assert_eq!(source_of_the_pod(&[]), "home");
}

#[test]
fn a_named_clusters_file_overrides_kwok_yaml() {
    assert_eq!(source_of_the_pod(&["--name", "blue"]), "cluster");
}

#[test]
fn the_config_flag_overrides_a_named_clusters_file() {
    assert_eq!(source_of_the_pod(&["--name", "blue", "-c", "mine.yaml"]), "flag");
}
