//! The machine controller of a node group that the run made. It follows the replica count, whoever writes it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{NodeGroup, NodeGroupSpec, machine::DELETE_MARK};
use crate::{
    api::{Call, Key, Patch, Resource},
    error::Result,
    load::Shared,
    schedule::{UsualSpeed, fractions},
    state::{Detail, State, TableId},
    template::Blueprint,
};

/// The most Machines that one step acts on, so that boots and new sizes are not held up for long.
const BATCH: usize = 32;
/// With nothing queued, it looks at the cluster at most this often.
const PAUSE: Duration = Duration::from_millis(5);

/// A Machine that this controller made. The watch may not show it yet, so this is what counts.
#[derive(Clone)]
struct Slot {
    key: Key,
    uid: String,
    boots_at: Duration,
    node_uid: Option<String>,
    was_seen: bool,
}

pub(super) struct Controller {
    group: NodeGroup,
    table: TableId,
    uid: Arc<str>,
    /// The MachineSet, which may be the group itself, and the reference to it.
    set: (Resource, Key, Value),
    template: Value,
    blueprint: Mutex<Blueprint>,
    spec: NodeGroupSpec,
    slots: BTreeMap<u64, Slot>,
    next_serial: u64,
    reported: Option<(usize, usize, usize)>,
    server: Mutex<ServerSpeed>,
}

#[derive(Default)]
struct ServerSpeed {
    usual: UsualSpeed,
    in_flight: usize,
    /// Of the create that was answered last, which is the slowest of its batch.
    was_usual: bool,
}

impl Controller {
    pub fn start(
        group: NodeGroup,
        table: TableId,
        own: &Value,
        set: (Resource, Key, Value),
        template: Value,
        blueprint: Blueprint,
        spec: NodeGroupSpec,
    ) {
        let all = group.all.clone();
        let uid = own["uid"].as_str().unwrap_or_default().into();
        let blueprint = Mutex::new(blueprint);
        let controller = Self {
            group,
            table,
            uid,
            set,
            template,
            blueprint,
            spec,
            slots: BTreeMap::new(),
            next_serial: 0,
            reported: None,
            server: Mutex::default(),
        };
        all.spawn(controller.run());
    }

    async fn run(mut self) {
        let all = self.group.all.clone();
        let Shared { context, tracker, .. } = &*all.load.shared;

        while !all.stop.is_cancelled() {
            let changed = tracker.changed();
            let started = context.clock.now();
            let has_queue = match self.step().await {
                Ok(has_queue) => has_queue,
                Err(error) => return context.halt.raise(error.at(format!("the machine controller of {}", self.group))),
            };
            if has_queue {
                self.note_wait(context.clock.now() - started);
                continue;
            }

            let next_boot = self.next_boot();
            tokio::select! {
                () = changed => context.clock.sleep_until(started + PAUSE).await,
                () = context.clock.sleep_until(next_boot.unwrap_or_default()), if next_boot.is_some() => {}
                () = all.stop.cancelled() => {}
            }
        }
    }

    /// What was left over from a step waited for it. If the server was not slowed down, that is this batch's doing.
    fn note_wait(&self, step_time: Duration) {
        if self.server.lock().was_usual {
            self.group.history.lock().changes.iter_mut().for_each(|change| change.controller_wait += step_time);
        }
    }

    fn next_boot(&self) -> Option<Duration> {
        self.slots.values().filter(|slot| slot.node_uid.is_none()).map(|slot| slot.boots_at).min()
    }

    /// Says whether there was more to do than fits in one step.
    async fn step(&mut self) -> Result<bool> {
        let tracker = self.group.load.tracker.clone();
        let Some((wanted, lost)) = tracker.read(|state| self.look(state)) else {
            // The group is gone, or has not shown yet. Its Machines are not to boot meanwhile.
            tokio::time::sleep(PAUSE).await;
            return Ok(false);
        };

        let now = self.group.load.context.clock.now();
        if !lost.is_empty() {
            self.retire(lost).await?;
        } else if self.slots.len() > wanted {
            self.retire(self.least_needed(self.slots.len() - wanted).await?).await?;
        } else if self.slots.len() < wanted {
            let serials = self.next_serial..self.next_serial + BATCH.min(wanted - self.slots.len()) as u64;
            self.next_serial = serials.end;
            let made: Vec<_> = stream::iter(serials)
                .map(|serial| self.make_machine(serial))
                .buffer_unordered(BATCH)
                .try_collect()
                .await?;
            self.slots.extend(made);
        }
        let due = self.slots.iter().filter(|(_, slot)| slot.node_uid.is_none() && slot.boots_at <= now).take(BATCH);
        let booting: Vec<_> = due.map(|(serial, slot)| self.boot(*serial, slot.clone())).collect();
        let booted = futures_util::future::try_join_all(booting).await?;
        self.slots.extend(booted);
        self.report(wanted).await?;

        Ok(self.slots.len() != wanted || self.next_boot().is_some_and(|boot| boot <= now))
    }

    /// The wanted size, and the Machines that someone else has deleted.
    fn look(&mut self, state: &State) -> Option<(usize, Vec<u64>)> {
        let Detail::Whole(object) =
            &state.object(self.table, &self.group.key).filter(|seen| seen.uid == self.uid)?.detail
        else {
            return None;
        };
        let mut lost = Vec::new();
        for (serial, slot) in &mut self.slots {
            let seen = state.object(self.group.machines.table, &slot.key);
            lost.extend(seen.map_or(slot.was_seen, |seen| seen.is_terminating()).then_some(*serial));
            slot.was_seen |= seen.is_some();
        }
        Some((object["spec"]["replicas"].as_u64().map_or(self.slots.len(), |wanted| wanted as usize), lost))
    }

    /// Marked Machines first, from the latest mark, then the newest.
    /// Marks are read afresh, since one comes just before its shrink.
    async fn least_needed(&self, count: usize) -> Result<Vec<u64>> {
        let query = crate::api::Query {
            resource: &self.group.machines.resource,
            namespace: self.group.key.namespace(),
            labels: "",
        };
        let machines = self.group.load.control.list_metadata(query).await?;
        let marked_at = |slot: &Slot| {
            let mark = machines.iter().find(|machine| machine.uid == slot.uid)?.annotations.get(DELETE_MARK)?;
            Some(mark.parse().unwrap_or(jiff::Timestamp::MIN))
        };
        let mut order: Vec<_> = self.slots.iter().map(|(serial, slot)| (marked_at(slot), *serial)).collect();
        order.sort_unstable();
        Ok(order.into_iter().rev().take(count.min(BATCH)).map(|(_, serial)| serial).collect())
    }

    async fn make(&self, resource: &Resource, key: &Key, object: Value) -> Result<Value> {
        let clock = self.group.load.context.clock;
        let sent = clock.now();
        let others_in_flight = self.server.lock().in_flight;
        self.server.lock().in_flight += 1;
        let made = self.group.make(resource, key, object).await;

        let server = &mut *self.server.lock();
        server.in_flight -= 1;
        server.was_usual = server.usual.judge(clock.now() - sent, others_in_flight);
        made
    }

    async fn make_machine(&self, serial: u64) -> Result<(u64, Slot)> {
        let key = Key::new(self.group.key.namespace(), &self.blueprint.lock().group.member(serial));
        let mut machine = self.template.clone();
        machine["metadata"]["ownerReferences"] = json!([self.set.2]);
        let made = self.make(&self.group.machines.resource, &key, machine).await?;
        let boots_at = self.group.load.context.clock.now()
            + self.spec.boot.at(fractions(self.group.load.stamp.seed, key.name())[0]);
        Ok((
            serial,
            Slot {
                key,
                uid: made["uid"].as_str().unwrap_or_default().into(),
                boots_at,
                node_uid: None,
                was_seen: false,
            },
        ))
    }

    async fn boot(&self, serial: u64, slot: Slot) -> Result<(u64, Slot)> {
        let NodeGroup { machines, nodes, .. } = &self.group;
        let parameters = &self.spec.parameters[serial as usize % self.spec.parameters.len()];
        let mut node: Value =
            serde_json::from_slice(&self.blueprint.lock().render(serial, parameters)?).unwrap_or_default();
        let (name, id) = (slot.key.name(), format!("kwok-sim://{}", slot.key));
        let annotations =
            json!({"cluster.x-k8s.io/machine": name, "cluster.x-k8s.io/cluster-namespace": slot.key.namespace()});
        // Without the group's label, so that `scale` never takes it for a member.
        let metadata = json!({"annotations": annotations, "labels": {crate::names::GROUP_LABEL: null}});
        json_patch::merge(&mut node, &json!({"metadata": metadata, "spec": {"providerID": id}}));
        let made = self.make(&nodes.resource, &Key::new("", name), node).await?;
        let patch = |body: Value| Call::patch(&machines.resource, &slot.key, Patch::Merge, &body);
        self.unless_gone(patch(json!({"spec": {"providerID": id}}))).await?;
        self.unless_gone(
            patch(json!({"status": {"phase": "Running", "nodeRef": {"name": name}}})).subresource("status"),
        )
        .await?;
        Ok((serial, Slot { node_uid: made["uid"].as_str().map(str::to_owned), ..slot.clone() }))
    }

    async fn retire(&mut self, serials: Vec<u64>) -> Result<()> {
        let slots: Vec<Slot> = serials.iter().filter_map(|serial| self.slots.remove(serial)).collect();
        let (this, NodeGroup { machines, nodes, .. }) = (&*self, &self.group);
        let retire = |slot: Slot| async move {
            if let Some(uid) = &slot.node_uid {
                this.unless_gone(Call::delete(&nodes.resource, &Key::new("", slot.key.name()), uid, false)).await?;
            }
            this.unless_gone(Call::delete(&machines.resource, &slot.key, &slot.uid, false)).await
        };
        stream::iter(slots).map(retire).buffer_unordered(BATCH).try_collect().await
    }

    async fn report(&mut self, wanted: usize) -> Result<()> {
        let counts = (wanted, self.slots.len(), self.slots.values().filter(|slot| slot.node_uid.is_some()).count());
        if self.reported.replace(counts) == Some(counts) {
            return Ok(());
        }
        let (resource, key, _) = &self.set;
        let status =
            json!({"status": {"replicas": counts.1, "readyReplicas": counts.2, "availableReplicas": counts.2}});
        if *key != self.group.key {
            self.unless_gone(Call::patch(resource, key, Patch::Merge, &json!({"spec": {"replicas": wanted}}))).await?;
            self.unless_gone(Call::patch(resource, key, Patch::Merge, &status).subresource("status")).await?;
        }
        self.unless_gone(
            Call::patch(&self.group.resource, &self.group.key, Patch::Merge, &status).subresource("status"),
        )
        .await
    }

    async fn unless_gone(&self, call: Call) -> Result<()> {
        match self.group.load.control.send_with_retries(&call).await {
            Err(failure) if !failure.is_gone() => Err(failure.into()),
            _ => Ok(()),
        }
    }
}
