//! What every object gets, whatever its template says: the run's label, and what keeps fake pods off real nodes.

mod claim_templates;
mod patches;
mod pod_templates;
#[cfg(test)]
mod tests;

use std::{collections::HashSet, sync::Arc};

use serde_json::{Value, json};

use super::object::{Object, check_metadata, has_type, map_at, set_annotation, set_label};
use crate::{
    error::{Error, Result},
    input::type_of,
    names::{FAKE, FAKE_NODE_KEY, RUN_LABEL},
};

/// Cloud providers send a load balancer's traffic to every node that lacks this label.
const NO_LOAD_BALANCERS_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
const POD_RANGE_WARNING: &str = "a fake node has a podCIDR, which its pods do not use beside real nodes; \
    a kube-controller-manager that allocates ranges cannot start while one lies outside its --cluster-cidr";
const PROVIDER_ID_WARNING: &str = "a fake node has a providerID that may be that of a real machine; \
    a cloud controller or an autoscaler may act on that machine when the fake node changes or goes";

#[derive(Clone, Default)]
pub(crate) struct Stamp {
    pub run_id: Option<String>,
    /// The seed of a template's random functions.
    pub seed: u64,
    /// The scheduler of pods that name none, where that is not the default one.
    pub scheduler_name: Option<String>,
    /// The real nodes of a cluster that may have some. Fake pods and real nodes are then kept apart.
    pub real_nodes: Option<Arc<RealNodes>>,
}

pub(crate) struct RealNodes {
    names: HashSet<String>,
    /// Hears of what could harm them. It hears the same warning again for each object of a kind.
    warn: Box<dyn Fn(String) + Send + Sync>,
}

impl Stamp {
    /// Keeps fake nodes and pods apart from the real nodes with these names. `warn` hears where that may fail.
    pub fn keep_apart_from(&mut self, names: HashSet<String>, warn: impl Fn(String) + Send + Sync + 'static) {
        self.real_nodes = Some(Arc::new(RealNodes { names, warn: Box::new(warn) }));
    }

    /// Stamps the object and the pod templates in it, and then checks the object's labels and annotations.
    pub fn apply(&self, object: &mut Object) -> Result<()> {
        if has_type(object, "v1", "Node") {
            self.mark_node_as_fake(object)?;
            self.warn_of_real_fields(object);
        }
        self.add_run_label(object)?;
        self.stamp_pods(object)?;
        if let Some(run_id) = &self.run_id {
            claim_templates::label(object, run_id);
        }

        check_metadata(map_at(object, "metadata")?)
    }

    fn mark_node_as_fake(&self, node: &mut Object) -> Result<()> {
        if self.run_id.is_some() || self.real_nodes.is_some() {
            set_annotation(node, FAKE_NODE_KEY, FAKE)?;
        }

        if self.real_nodes.is_none() {
            return Ok(());
        }

        // Fake pods select the label, and the taint keeps real pods away.
        set_label(node, FAKE_NODE_KEY, FAKE)?;
        set_label(node, NO_LOAD_BALANCERS_LABEL, "true")?;
        let spec = map_at(node, "spec")?;
        add_unless_listed(spec, "taints", json!({"key": FAKE_NODE_KEY, "value": FAKE, "effect": "NoSchedule"}))
    }

    /// Warns of the fields of a fake node that real controllers act on. An export of a real node has them.
    fn warn_of_real_fields(&self, node: &Object) {
        let Some(real_nodes) = &self.real_nodes else { return };
        let Some(Value::Object(spec)) = node.get("spec") else { return };

        if has_pod_range(spec) {
            (real_nodes.warn)(POD_RANGE_WARNING.to_owned());
        }

        let provider_id = spec.get("providerID").and_then(Value::as_str).unwrap_or_default();
        if !provider_id.is_empty() && !provider_id.starts_with("kwok") {
            (real_nodes.warn)(PROVIDER_ID_WARNING.to_owned());
        }
    }

    fn add_run_label(&self, object: &mut Object) -> Result<()> {
        let Some(run_id) = &self.run_id else { return Ok(()) };
        set_label(object, RUN_LABEL, run_id)
    }

    fn stamp_pods(&self, object: &mut Object) -> Result<()> {
        let findings = pod_templates::find(object);

        for path in &findings.templates {
            let Some(template) = path.follow(object) else { continue };
            self.add_run_label(template)?;
            self.name_scheduler(map_at(template, "spec")?);
            self.confine_to_fake_nodes(map_at(template, "spec")?)?;
        }

        if let Some(real_nodes) = &self.real_nodes
            && let Some(field) = findings.doubtful
        {
            let kind = object.get("kind").and_then(Value::as_str).unwrap_or_default().escape_debug();
            (real_nodes.warn)(format!(
                "the {kind} has {field}, which is not taken for a pod template and is sent as written; \
                 pods that are made from it may land on real nodes, \
                 unless you give them a nodeSelector and a toleration for {FAKE_NODE_KEY}={FAKE}"
            ));
        }
        Ok(())
    }

    fn name_scheduler(&self, pod_spec: &mut Object) {
        let Some(name) = &self.scheduler_name else { return };

        let given = pod_spec.entry("schedulerName").or_insert(Value::Null);
        if given.is_null() || given == "" {
            *given = name.as_str().into();
        }
    }

    fn confine_to_fake_nodes(&self, pod_spec: &mut Object) -> Result<()> {
        let Some(real_nodes) = &self.real_nodes else { return Ok(()) };

        if let Some(Value::String(node)) = pod_spec.get("nodeName")
            && real_nodes.names.contains(node)
        {
            return Err(Error::input(format!("nodeName {node:?} is a real node")));
        }

        map_at(pod_spec, "nodeSelector")?.insert(FAKE_NODE_KEY.into(), FAKE.into());
        let toleration = json!({"key": FAKE_NODE_KEY, "operator": "Exists", "effect": "NoSchedule"});
        add_unless_listed(pod_spec, "tolerations", toleration)
    }
}

fn has_pod_range(node_spec: &Object) -> bool {
    let single = node_spec.get("podCIDR").and_then(Value::as_str);
    let several = node_spec.get("podCIDRs").and_then(Value::as_array);
    single.is_some_and(|range| !range.is_empty()) || several.is_some_and(|ranges| !ranges.is_empty())
}

/// Adds a taint or a toleration to the list at `field`, unless one with its key and effect is there.
fn add_unless_listed(spec: &mut Object, field: &str, item: Value) -> Result<()> {
    match spec.entry(field).or_insert(Value::Null) {
        Value::Array(items) => {
            let is_listed = items.iter().any(|other| other["key"] == item["key"] && other["effect"] == item["effect"]);
            if !is_listed {
                items.push(item);
            }
        }
        unset @ Value::Null => *unset = json!([item]),
        other => return Err(Error::input(format!("{field} must be a list, not {}", type_of(other)))),
    }
    Ok(())
}
