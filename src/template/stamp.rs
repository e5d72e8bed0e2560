//! What every object gets, whatever its template says.

use std::{collections::HashSet, sync::Arc};

use serde_json::{Map, Value, json};

use crate::{
    error::{Error, Result},
    input::{excerpt, type_of},
    names::{self, FAKE, FAKE_NODE_KEY, RUN_LABEL},
};

#[derive(Clone, Default)]
pub(crate) struct Stamp {
    pub run_id: Option<String>,
    /// For a template's random functions.
    pub seed: u64,
    /// The real nodes of a cluster that may have some. Fake pods and real nodes are then kept apart.
    pub real_nodes: Option<Arc<HashSet<String>>>,
}

/// The map at `key`, made if it is missing or null.
pub(super) fn map_at<'a>(parent: &'a mut Map<String, Value>, key: &str) -> Result<&'a mut Map<String, Value>> {
    let value = parent.entry(key).or_insert(Value::Null);
    if value.is_null() {
        *value = Map::new().into();
    }
    let found = type_of(value);
    value.as_object_mut().ok_or_else(|| Error::input(format!("{key} must be a map, not {found}")))
}

fn add_to_list(parent: &mut Map<String, Value>, key: &str, item: Value) -> Result<()> {
    match parent.entry(key).or_insert(Value::Null) {
        Value::Array(items)
            if items.iter().any(|other| other["key"] == item["key"] && other["effect"] == item["effect"]) => {}
        Value::Array(items) => items.push(item),
        unset @ Value::Null => *unset = json!([item]),
        other => return Err(Error::input(format!("{key} must be a list, not {}", type_of(other)))),
    }
    Ok(())
}

impl Stamp {
    pub fn apply(&self, object: &mut Map<String, Value>) -> Result<()> {
        let is_node = object.get("kind").is_some_and(|kind| kind == "Node")
            && object.get("apiVersion").is_some_and(|version| version == "v1");
        if is_node && (self.run_id.is_some() || self.real_nodes.is_some()) {
            map_at(map_at(object, "metadata")?, "annotations")?.insert(FAKE_NODE_KEY.into(), FAKE.into());
        }
        if is_node && self.real_nodes.is_some() {
            map_at(map_at(object, "metadata")?, "labels")?.insert(FAKE_NODE_KEY.into(), FAKE.into());
            let taint = json!({"key": FAKE_NODE_KEY, "value": FAKE, "effect": "NoSchedule"});
            add_to_list(map_at(object, "spec")?, "taints", taint)?;
        }
        self.label(object)?;
        self.visit_pods(object)?;
        check_metadata(map_at(object, "metadata")?)
    }

    fn label(&self, object: &mut Map<String, Value>) -> Result<()> {
        if let Some(run_id) = &self.run_id {
            map_at(map_at(object, "metadata")?, "labels")?.insert(RUN_LABEL.into(), run_id.as_str().into());
        }
        Ok(())
    }

    /// Finds pods and pod templates by their shape, so that those of custom resources count too.
    fn visit_pods(&self, object: &mut Map<String, Value>) -> Result<()> {
        if object.get("spec").is_some_and(|spec| spec["containers"].is_array()) {
            self.label(object)?;
            return self.confine(map_at(object, "spec")?);
        }
        for (_, child) in object.iter_mut().filter(|(key, _)| *key != "metadata") {
            let children = match child {
                Value::Array(items) => items.as_mut_slice(),
                single => std::slice::from_mut(single),
            };
            children.iter_mut().filter_map(Value::as_object_mut).try_for_each(|child| self.visit_pods(child))?;
        }
        Ok(())
    }

    fn confine(&self, spec: &mut Map<String, Value>) -> Result<()> {
        let Some(real_nodes) = &self.real_nodes else { return Ok(()) };
        if let Some(node) = spec.get("nodeName").and_then(Value::as_str).filter(|node| real_nodes.contains(*node)) {
            return Err(Error::input(format!("nodeName {node:?} is a real node")));
        }
        map_at(spec, "nodeSelector")?.insert(FAKE_NODE_KEY.into(), FAKE.into());
        add_to_list(spec, "tolerations", json!({"key": FAKE_NODE_KEY, "operator": "Exists", "effect": "NoSchedule"}))
    }
}

fn check_metadata(metadata: &Map<String, Value>) -> Result<()> {
    for (field, what) in [("labels", "label"), ("annotations", "annotation")] {
        for (key, value) in metadata.get(field).and_then(Value::as_object).into_iter().flatten() {
            let fault = match value {
                _ if !names::is_qualified_name(key) && field == "labels" => "is not a valid name".to_owned(),
                Value::String(text) if field == "labels" && !names::is_label_value(text) => {
                    format!("is {:?}, but may have only up to 63 letters, digits and inner - _ .", excerpt(text, 80))
                }
                Value::String(_) | Value::Null => continue,
                other => format!(
                    "must be a string, not {}: put {} in quotes",
                    type_of(other),
                    excerpt(&other.to_string(), 40)
                ),
            };
            return Err(Error::input(format!("{what} {key:?} {fault}")));
        }
    }
    Ok(())
}
