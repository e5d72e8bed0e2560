//! Keeps a patch from undoing what holds fake nodes and pods apart from real ones.

use serde_json::Value;

use super::{NO_LOAD_BALANCERS_LABEL, Stamp, pod_templates};
use crate::{
    error::Result,
    names::FAKE_NODE_KEY,
    template::object::{Object, has_type, map_at},
};

/// A patch with one of these fields may move pods, or take a mark off a node.
const GUARDED_FIELDS: [&str; 6] =
    ["nodeName", "nodeSelector", "taints", "tolerations", FAKE_NODE_KEY, NO_LOAD_BALANCERS_LABEL];

impl Stamp {
    /// Whether the object that this merge patch makes must go through [`Stamp::keep_apart`].
    ///
    /// In a custom resource, a patch can also bring a whole new pod template.
    pub fn may_be_undone_by(&self, patch: &Value, is_custom: bool) -> bool {
        let is_guarded = |name: &str, value: &Value| match name {
            "labels" | "annotations" => value.is_null(),
            "containers" => is_custom,
            _ => GUARDED_FIELDS.contains(&name),
        };
        self.real_nodes.is_some() && has_field(patch, &is_guarded)
    }

    /// Gives a changed object the marks that keep it apart from real nodes and pods. Other labels stay as they are.
    pub fn keep_apart(&self, object: &mut Object) -> Result<()> {
        if has_type(object, "v1", "Node") {
            self.mark_node_as_fake(object)?;
        }

        for path in &pod_templates::find(object).templates {
            let Some(template) = path.follow(object) else { continue };
            self.confine_to_fake_nodes(map_at(template, "spec")?)?;
        }
        Ok(())
    }
}

fn has_field(value: &Value, is_wanted: &impl Fn(&str, &Value) -> bool) -> bool {
    match value {
        Value::Object(fields) => {
            fields.iter().any(|(name, field)| is_wanted(name, field) || has_field(field, is_wanted))
        }
        Value::Array(items) => items.iter().any(|item| has_field(item, is_wanted)),
        _ => false,
    }
}
