//! The requests of a machine controller: they create, boot and delete a Machine, and write its group's status.

use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    api::{Call, Key, Patch, Resource},
    error::Result,
    names::GROUP_LABEL,
    nodegroup::{
        group::{Created, NodeGroup},
        spec::NodeGroupSpec,
    },
    schedule::{UsualSpeed, fractions},
    state::TableId,
    template::Blueprint,
};

/// What a machine controller needs to know about a group that the run has just created.
pub(in crate::nodegroup) struct Machinery {
    pub group_table: TableId,
    pub group_uid: String,
    /// The owner of the Machines, which may be the group itself.
    pub machine_set: Created,
    pub machine_template: Value,
    pub node_blueprint: Blueprint,
    pub spec: NodeGroupSpec,
}

/// A Machine that the controller made.
#[derive(Clone)]
pub(super) struct Instance {
    pub serial: u64,
    pub key: Key,
    pub uid: String,
    pub boots_at: Duration,
    /// The watch has shown the Machine, so its absence from now on means that it was deleted.
    pub was_seen: bool,
    node_uid: Option<String>,
}

impl Instance {
    pub fn has_node(&self) -> bool {
        self.node_uid.is_some()
    }

    pub fn node_key(&self) -> Key {
        Key::new("", self.key.name())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Counts {
    pub wanted: usize,
    pub machines: usize,
    pub booted: usize,
}

pub(super) struct Provider {
    group: NodeGroup,
    machine_set: Created,
    machine_template: Value,
    node_blueprint: Mutex<Blueprint>,
    spec: NodeGroupSpec,
    server: Mutex<ServerSpeed>,
}

#[derive(Default)]
struct ServerSpeed {
    usual: UsualSpeed,
    in_flight: usize,
    /// The verdict on the create that was answered last, which is the slowest of its batch.
    was_usual: bool,
}

impl Provider {
    pub fn new(group: NodeGroup, machinery: Machinery) -> Self {
        let Machinery { machine_set, machine_template, node_blueprint, spec, .. } = machinery;
        let node_blueprint = Mutex::new(node_blueprint);
        Self { group, machine_set, machine_template, node_blueprint, spec, server: Mutex::default() }
    }

    pub fn was_server_at_usual_speed(&self) -> bool {
        self.server.lock().was_usual
    }

    /// Creates a Machine, and draws the time at which it boots.
    pub async fn create(&self, serial: u64) -> Result<Instance> {
        let shared = &self.group.shared;
        let name = self.node_blueprint.lock().group.member(serial);
        let key = Key::new(self.group.key.namespace(), &name);

        let mut machine = self.machine_template.clone();
        machine["metadata"]["ownerReferences"] = json!([self.machine_set.owner_reference()]);
        let created = self.create_and_time(&self.group.machines.resource, &key, machine).await?;

        let boot_time = self.spec.boot.at(fractions(shared.stamp.seed, &name)[0]);
        let boots_at = shared.context.clock.now() + boot_time;
        Ok(Instance { serial, key, uid: created.uid, boots_at, was_seen: false, node_uid: None })
    }

    /// Creates a Machine's node, and links the Machine to it.
    pub async fn boot(&self, instance: Instance) -> Result<Instance> {
        let provider_id = format!("kwok-sim://{}", instance.key);
        let node = self.render_node(&instance, &provider_id)?;
        let node = self.create_and_time(&self.group.nodes.resource, &instance.node_key(), node).await?;

        let patch = |body| Call::patch(&self.group.machines.resource, &instance.key, Patch::Merge, &body);
        let spec = json!({"spec": {"providerID": provider_id}});
        let status = json!({"status": {"phase": "Running", "nodeRef": {"name": instance.key.name()}}});
        self.send_unless_gone(patch(spec)).await?;
        self.send_unless_gone(patch(status).subresource("status")).await?;

        Ok(Instance { node_uid: Some(node.uid), ..instance })
    }

    fn render_node(&self, instance: &Instance, provider_id: &str) -> Result<Value> {
        let rendered = self.node_blueprint.lock().render(instance.serial, self.spec.parameters_of(instance.serial))?;
        let mut node: Value = serde_json::from_slice(&rendered).unwrap_or_default();

        let link_to_machine = json!({
            "metadata": {
                "annotations": {
                    "cluster.x-k8s.io/machine": instance.key.name(),
                    "cluster.x-k8s.io/cluster-namespace": instance.key.namespace(),
                },
                // The node loses the group label, so that `scale` never takes it for a member.
                "labels": {GROUP_LABEL: null},
            },
            "spec": {"providerID": provider_id},
        });
        json_patch::merge(&mut node, &link_to_machine);
        Ok(node)
    }

    /// Deletes a Machine's node, and then the Machine.
    pub async fn delete(&self, instance: Instance) -> Result<()> {
        let NodeGroup { machines, nodes, .. } = &self.group;
        if let Some(uid) = &instance.node_uid {
            self.send_unless_gone(Call::delete(&nodes.resource, &instance.node_key(), uid, false)).await?;
        }
        self.send_unless_gone(Call::delete(&machines.resource, &instance.key, &instance.uid, false)).await
    }

    /// Writes the group's status, and keeps a MachineDeployment's MachineSet in step with it.
    pub async fn report(&self, Counts { wanted, machines, booted }: Counts) -> Result<()> {
        let status = json!({"status": {"replicas": machines, "readyReplicas": booted, "availableReplicas": booted}});
        let write_status = |resource, key| Call::patch(resource, key, Patch::Merge, &status).subresource("status");

        let set = &self.machine_set;
        if set.key != self.group.key {
            let spec = json!({"spec": {"replicas": wanted}});
            self.send_unless_gone(Call::patch(&set.resource, &set.key, Patch::Merge, &spec)).await?;
            self.send_unless_gone(write_status(&set.resource, &set.key)).await?;
        }
        self.send_unless_gone(write_status(&self.group.resource, &self.group.key)).await
    }

    /// Creates an object, and learns from the time that this takes whether the server is slowed down.
    async fn create_and_time(&self, resource: &Resource, key: &Key, object: Value) -> Result<Created> {
        let clock = self.group.shared.context.clock;
        let sent = clock.now();
        let others_in_flight = self.server.lock().in_flight;
        self.server.lock().in_flight += 1;

        let created = self.group.create_object(resource, key, object).await;

        let server = &mut *self.server.lock();
        server.in_flight -= 1;
        server.was_usual = server.usual.judge(clock.now() - sent, others_in_flight);
        created
    }

    async fn send_unless_gone(&self, call: Call) -> Result<()> {
        match self.group.shared.control.send_with_retries(&call).await {
            Err(failure) if !failure.is_gone() => Err(failure.into()),
            _ => Ok(()),
        }
    }
}
