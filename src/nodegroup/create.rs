//! Creates a node group's objects, and starts its machine controller.

use serde_json::{Value, json};
use tracing::info;

use super::{
    controller::{Controller, Machinery},
    group::{Created, NodeGroup, cluster_api_resource},
    history::Goal,
    manifests,
    spec::NodeGroupSpec,
};
use crate::{
    api::Key,
    error::Result,
    load::Load,
    metrics::Scope,
    template::{Blueprint, GroupName},
};

impl NodeGroup {
    pub(super) async fn create(&self, spec: NodeGroupSpec, load: &Load, scope: Scope) -> Result<()> {
        let shared = &self.shared;
        info!(replicas = spec.replicas, "create {self}");

        let mut node_blueprint = Blueprint::new(spec.node.clone(), self.name_of_nodes()?, spec.parameters_of(0))?;
        node_blueprint.stamp = shared.stamp.clone();
        // The sample is rendered before the blueprint has the run's addresses, so that it uses none of them up.
        let sample = node_blueprint.render(0, spec.parameters_of(0))?;
        let sample: Value = serde_json::from_slice(&sample).unwrap_or_default();
        node_blueprint.addresses = load.scaler.free_addresses(&self.nodes);

        let group_spec = manifests::group_spec(&self.resource, self.key.name(), spec.replicas);
        let annotations = manifests::group_annotations(&spec, &sample);
        let object = json!({"metadata": {"annotations": annotations}, "spec": group_spec});

        shared.namespaces.prepare(self.key.namespace()).await?;
        let cause = shared.writer.cause_now(scope);
        let group = self.create_object(&self.resource, &self.key, object).await?;
        let machine_set = self.machine_set_of(&group, &group_spec).await?;

        shared.creations.note_resource(&self.nodes.resource);
        let group_table = shared.cache.follow(&self.resource).await?;
        if spec.replicas > 0 {
            let stored = self.read().await?;
            self.time_change(&self.ownership(&stored)?, &[], Goal::Grown(spec.replicas), cause);
        }

        let machine_template = group_spec["template"].clone();
        let machinery =
            Machinery { group_table, group_uid: group.uid, machine_set, machine_template, node_blueprint, spec };
        Controller::start(self.clone(), machinery);
        Ok(())
    }

    /// Nodes have no namespace, so groups of one name in two namespaces would otherwise make the same ones.
    fn name_of_nodes(&self) -> Result<GroupName> {
        let usual_namespace = self.shared.namespaces.resolve(&self.resource, None)?;
        let name = match usual_namespace {
            Some(usual) if usual != self.key.namespace() => format!("{}-{}", self.key.namespace(), self.key.name()),
            _ => self.key.name().to_owned(),
        };
        Ok(GroupName::parse(&name))
    }

    /// A MachineSet owns its Machines itself. An autoscaler expects one between a Machine and a MachineDeployment.
    async fn machine_set_of(&self, group: &Created, group_spec: &Value) -> Result<Created> {
        if &*self.resource.kind != "MachineDeployment" {
            return Ok(group.clone());
        }

        let resource = cluster_api_resource(&self.shared, "MachineSet").await?;
        let key = Key::new(self.key.namespace(), &format!("{}-set", self.key.name()));
        let metadata = json!({
            "labels": group_spec["selector"]["matchLabels"],
            "ownerReferences": [group.owner_reference()],
        });
        self.create_object(&resource, &key, json!({"metadata": metadata, "spec": group_spec})).await
    }
}
