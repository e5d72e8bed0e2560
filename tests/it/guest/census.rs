//! Every object in a cluster, in a form that stays the same while nobody changes it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::{Kubectl, name_of};

/// The control plane writes these on its own.
const RESTLESS_RESOURCES: [&str; 3] = ["events", "events.events.k8s.io", "componentstatuses"];

/// Objects by their kind, namespace and name.
#[derive(PartialEq)]
pub struct Census(BTreeMap<String, Value>);

impl Census {
    pub fn take(kubectl: &Kubectl) -> Self {
        let resources = kubectl.run("api-resources --verbs list -o name");
        let resources: Vec<&str> = resources.lines().filter(|name| !RESTLESS_RESOURCES.contains(name)).collect();

        let mut objects = BTreeMap::new();
        for mut object in kubectl.items(&resources.join(",")) {
            let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
            let title = format!("{} {namespace}/{}", object["kind"].as_str().unwrap(), name_of(&object));
            if title.starts_with("Lease kube-system/") {
                continue;
            }

            json_patch::merge(&mut object, &bookkeeping());
            objects.insert(title, object);
        }
        Self(objects)
    }

    /// A line for each object that has come, gone or changed since `before`.
    pub fn differences_from(&self, before: &Self) -> Vec<String> {
        let mut lines = Vec::new();
        for (title, old) in &before.0 {
            match self.0.get(title) {
                None => lines.push(format!("{title} is gone")),
                Some(new) if new != old => lines.push(format!("{title} has changed from {old} to {new}")),
                Some(_) => {}
            }
        }

        let added = self.0.keys().filter(|title| !before.0.contains_key(*title));
        lines.extend(added.map(|title| format!("{title} is left")));
        lines
    }

    /// Records a change that the stranger made.
    pub fn expect(&mut self, title: &str, patch: &Value) {
        json_patch::merge(self.0.get_mut(title).expect(title), patch);
    }
}

/// A merge patch that removes what changes with any write. The uid stays, so an object that was made anew shows.
fn bookkeeping() -> Value {
    json!({"metadata": {"resourceVersion": null, "generation": null, "managedFields": null}, "status": null})
}
