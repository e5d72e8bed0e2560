//! The machine controller of a node group that the run made. It follows the replica count, whoever writes it.
//!
//! This file decides what to do next, `order` says which Machines go first, and `provider` makes the requests.

mod order;
mod provider;

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};
use order::{Order, Priority};
pub(super) use provider::Machinery;
use provider::{Counts, Instance, Provider};

use super::{group::NodeGroup, machine::DELETE_MARK};
use crate::{
    api::Query,
    error::Result,
    state::{Detail, State, States, TableId},
};

/// The most Machines that one step acts on, so that boots and new sizes are not held up for long.
const BATCH: usize = 32;
/// With nothing queued, the controller looks at the cluster at most this often.
const PAUSE: Duration = Duration::from_millis(5);

pub(super) struct Controller {
    group: NodeGroup,
    group_table: TableId,
    group_uid: String,
    provider: Provider,
    /// The Machines that this controller made, by serial. The watch may not show one yet, so these are what counts.
    instances: BTreeMap<u64, Instance>,
    next_serial: u64,
    /// What the group's status last said.
    reported: Option<Counts>,
    /// The rest of a shrinking that takes several steps. Cluster API also chooses all its Machines at once.
    doomed: Doomed,
    /// How many changes to Machines the watch had shown when they were last searched for lost ones.
    searched_changes: Option<u64>,
}

/// The Machines that were chosen to go, and have not gone yet.
#[derive(Default)]
struct Doomed {
    /// The generation of the group that they were chosen for.
    generation: i64,
    /// The next to go is last.
    serials: Vec<u64>,
}

/// What the watch shows of the group.
struct Sight {
    wanted: usize,
    generation: i64,
    order: Order,
    /// The serials of the Machines that someone else has deleted.
    lost: Vec<u64>,
}

enum Queue {
    Empty,
    /// There was more to do than fits in one step.
    Waiting,
}

impl Controller {
    pub fn start(group: NodeGroup, machinery: Machinery) {
        let tasks = group.tasks.clone();
        let controller = Self {
            group_table: machinery.group_table,
            group_uid: machinery.group_uid.clone(),
            provider: Provider::new(group.clone(), machinery),
            group,
            instances: BTreeMap::new(),
            next_serial: 0,
            reported: None,
            doomed: Doomed::default(),
            searched_changes: None,
        };
        tasks.spawn(controller.run());
    }

    async fn run(mut self) {
        let shared = self.group.shared.clone();
        let stopping = self.group.tasks.stopping.clone();
        let clock = shared.context.clock;

        while !stopping.is_cancelled() {
            let changed = shared.tracker.changed();
            let started = clock.now();

            match self.step().await {
                Ok(Queue::Empty) => {}
                Ok(Queue::Waiting) => {
                    self.note_wait(clock.now() - started);
                    continue;
                }
                Err(error) => {
                    shared.context.halt.raise(error.at(format!("the machine controller of {}", self.group)));
                    return;
                }
            }

            let next_boot = self.next_boot();
            tokio::select! {
                () = changed => clock.sleep_until(started + PAUSE).await,
                () = clock.sleep_until(next_boot.unwrap_or_default()), if next_boot.is_some() => {}
                () = stopping.cancelled() => {}
            }
        }
    }

    /// Work that did not fit in a step had to wait for it. If the server was at its usual speed, that wait is
    /// owed to the size of a batch, and the audit must know that it is part of the group's latency.
    fn note_wait(&self, step_time: Duration) {
        if !self.provider.was_server_at_usual_speed() {
            return;
        }
        for change in &mut self.group.history.lock().changes {
            change.controller_wait += step_time;
        }
    }

    fn next_boot(&self) -> Option<Duration> {
        let booting = self.instances.values().filter(|instance| !instance.has_node());
        booting.map(|instance| instance.boots_at).min()
    }

    async fn step(&mut self) -> Result<Queue> {
        let shared = self.group.shared.clone();
        let sight = shared.tracker.read(|state| self.look(state));
        let Some(Sight { wanted, generation, order, lost }) = sight else {
            // The group is gone, or has not shown yet. Its Machines are not to boot meanwhile.
            tokio::time::sleep(PAUSE).await;
            return Ok(Queue::Empty);
        };

        let now = shared.context.clock.now();
        let present = self.instances.len();
        if !lost.is_empty() {
            self.doomed = Doomed::default();
            self.retire(lost).await?;
        } else if present > wanted {
            let is_choice_current =
                self.doomed.generation == generation && self.doomed.serials.len() == present - wanted;
            if !is_choice_current {
                self.doomed = Doomed { generation, serials: self.least_needed(present - wanted, order).await? };
            }

            let batch = self.doomed.serials.split_off((present - wanted).saturating_sub(BATCH));
            self.retire(batch.into_iter().rev().collect()).await?;
        } else if present < wanted {
            self.add(wanted - present).await?;
        }

        self.boot_those_due(now).await?;
        self.report(wanted).await?;

        let has_due_boot = self.next_boot().is_some_and(|boot| boot <= now);
        Ok(if self.instances.len() != wanted || has_due_boot { Queue::Waiting } else { Queue::Empty })
    }

    /// `None` means that the watch does not show the group that the run made.
    fn look(&mut self, state: &State) -> Option<Sight> {
        let group = state.object(self.group_table, &self.group.key)?;
        if *group.uid != *self.group_uid {
            return None;
        }
        let generation = group.generation;
        let Detail::Whole(group) = &group.detail else { return None };

        let wanted = group.json["spec"]["replicas"].as_u64().map_or(self.instances.len(), |wanted| wanted as usize);
        Some(Sight { wanted, generation, order: Order::of(&group.json), lost: self.find_lost(state) })
    }

    /// The serials of the Machines that someone else has deleted.
    fn find_lost(&mut self, state: &State) -> Vec<u64> {
        // Every change to a pod wakes the controller too.
        let changes = Some(state[self.group.machines.table].changes());
        if self.searched_changes == changes {
            return Vec::new();
        }
        self.searched_changes = changes;

        let mut lost = Vec::new();
        for instance in self.instances.values_mut() {
            let seen = state.object(self.group.machines.table, &instance.key);
            let is_lost = match seen {
                Some(machine) => machine.is_terminating(),
                None => instance.was_seen,
            };
            if is_lost {
                lost.push(instance.serial);
            }
            instance.was_seen |= seen.is_some();
        }
        lost
    }

    /// The serials of the Machines to remove. The least needed is last.
    async fn least_needed(&self, surplus: usize, order: Order) -> Result<Vec<u64>> {
        // Marks are read afresh, since one is set just before its shrink and the watch may not show it yet.
        let query = Query {
            resource: &self.group.machines.resource,
            namespace: self.group.key.namespace(),
            labels: "",
            fields: "",
        };
        let machines = self.group.shared.control.list_metadata(query).await?;

        let mut marks = HashMap::new();
        for machine in &machines {
            if let Some(mark) = machine.annotations.get(DELETE_MARK) {
                marks.insert(&machine.uid, mark.parse().unwrap_or(jiff::Timestamp::MIN));
            }
        }

        let mut instances: Vec<&Instance> = self.instances.values().collect();
        self.group.shared.tracker.read(|state| {
            instances.sort_by_cached_key(|instance| Priority {
                marked_at: marks.get(&instance.uid).copied(),
                lacks_node: !instance.has_node(),
                is_unhealthy: self.is_unhealthy(state, instance),
                rank_by_age: order.rank(instance.serial),
            });
        });

        let least_needed = &instances[instances.len() - surplus..];
        Ok(least_needed.iter().map(|instance| instance.serial).collect())
    }

    fn is_unhealthy(&self, state: &State, instance: &Instance) -> bool {
        let node = state.object(self.group.nodes.table, &instance.node_key());
        let is_ready = node.is_some_and(|node| node.holds.has(States::READY));

        let machine = state.object(self.group.machines.table, &instance.key).map(|machine| &machine.detail);
        !is_ready || matches!(machine, Some(Detail::Whole(machine)) if order::reports_bad_health(&machine.json))
    }

    async fn add(&mut self, missing: usize) -> Result<()> {
        let serials = self.next_serial..self.next_serial + missing.min(BATCH) as u64;
        self.next_serial = serials.end;

        let creating = stream::iter(serials).map(|serial| self.provider.create(serial));
        let created: Vec<Instance> = creating.buffer_unordered(BATCH).try_collect().await?;
        self.keep(created);
        Ok(())
    }

    async fn boot_those_due(&mut self, now: Duration) -> Result<()> {
        let due = self.instances.values().filter(|instance| !instance.has_node() && instance.boots_at <= now);
        let booting: Vec<_> = due.take(BATCH).map(|instance| self.provider.boot(instance.clone())).collect();

        let booted = try_join_all(booting).await?;
        self.keep(booted);
        Ok(())
    }

    fn keep(&mut self, instances: Vec<Instance>) {
        // The watch may have shown them already.
        if !instances.is_empty() {
            self.searched_changes = None;
        }
        for instance in instances {
            self.instances.insert(instance.serial, instance);
        }
    }

    async fn retire(&mut self, serials: Vec<u64>) -> Result<()> {
        let mut retired = Vec::new();
        for serial in serials {
            retired.extend(self.instances.remove(&serial));
        }

        let deleting = stream::iter(retired).map(|instance| self.provider.delete(instance));
        deleting.buffer_unordered(BATCH).try_collect().await
    }

    async fn report(&mut self, wanted: usize) -> Result<()> {
        let booted = self.instances.values().filter(|instance| instance.has_node()).count();
        let counts = Counts { wanted, machines: self.instances.len(), booted };
        if self.reported == Some(counts) {
            return Ok(());
        }

        self.reported = Some(counts);
        self.provider.report(counts).await
    }
}
