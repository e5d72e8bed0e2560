//! The input files that tests write, and the JSON files that they read.

use std::{fs, path::Path};

use serde_json::{Value, json};

use super::Folder;

/// Returns null if there is no such file.
pub fn read_json(path: &Path) -> Value {
    match fs::read(path) {
        Ok(bytes) => serde_json::from_slice(&bytes).unwrap(),
        Err(_) => Value::Null,
    }
}

/// Writes `config/kubeconfig` with one context, named `here`, and returns its path.
pub fn write_kubeconfig(folder: &Folder, cluster: Value, user: Value) -> String {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "here",
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": user}],
        "contexts": [{"name": "here", "context": {"cluster": "c", "user": "u"}}],
    });
    folder.write("config/kubeconfig", config.to_string())
}

/// The text of a KwokctlResource. Its template starts on line 7.
pub fn resource_file(name: &str, parameters: &str, template: &str) -> String {
    let head = format!("apiVersion: config.kwok.x-k8s.io/v1alpha1\nkind: KwokctlResource\nmetadata:\n  name: {name}\n");
    let indented = template.replace('\n', "\n  ");
    format!("{head}parameters: {parameters}\ntemplate: |\n  {indented}\n")
}

/// The text of a KwokctlResource named `thing` that makes a ConfigMap. `fields` starts on line 9.
pub fn config_map_resource(fields: &str) -> String {
    resource_file("thing", "{}", &format!("apiVersion: v1\nkind: ConfigMap\n{fields}"))
}
