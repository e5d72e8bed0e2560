//! Follows owner references from pods up to the run's workloads, and times those pods from their first sight.
//!
//! A workload whose pods count as the run's is their root owner. Other owners, such as a ReplicaSet, may stand between.

use std::{collections::HashMap, sync::Arc, time::Duration};

use super::{
    Lifecycle, Observed, Shape, States, TableId,
    address::Address,
    lifecycle::Clocks,
    record::{Deleter, Intent, OwnedPods},
    table::Tables,
};
use crate::{
    api::{Key, Resource},
    metrics::{Cause, End, Metrics},
};

/// A Deployment's pod has two owners above it, and an operator's three or four. The limit also ends a loop of owners.
const LONGEST_CHAIN: usize = 8;

/// When the watch first and last showed a pod.
#[derive(Clone, Copy, Default)]
struct Sights {
    first: Duration,
    last: Duration,
}

pub(super) struct Owners {
    pods: TableId,
    pub pod_lifecycle: Arc<Lifecycle>,
    /// The tables whose objects can be owners.
    owner_tables: Vec<TableId>,
    /// The objects of those tables.
    by_uid: HashMap<Arc<str>, Address>,
    /// Pods whose root owner is not known, by the uid of their direct owner.
    /// Watches keep no order among each other, so a pod can show before its owners do.
    unresolved: HashMap<Arc<str>, HashMap<Key, Sights>>,
}

impl Owners {
    pub fn new(tables: &mut Tables, metrics: &mut Metrics) -> Self {
        let resource = Resource::pods();
        let pods = tables.find_or_add(&resource);
        let pod_lifecycle = Lifecycle::new("pod", Shape::states(&resource), States::NONE, metrics);

        let mut unresolved: HashMap<_, HashMap<_, _>> = HashMap::new();
        for pod in tables[pods].objects() {
            if let Some(owner) = &pod.owner {
                unresolved.entry(owner.clone()).or_default().insert(pod.key.clone(), Sights::default());
            }
        }

        Self { pods, pod_lifecycle, owner_tables: Vec::new(), by_uid: HashMap::new(), unresolved }
    }

    pub fn add_table(&mut self, table: TableId, tables: &Tables) {
        if self.owner_tables.contains(&table) {
            return;
        }

        self.owner_tables.push(table);
        for object in tables[table].objects() {
            self.by_uid.insert(object.uid.clone(), Address { table, key: object.key.clone() });
        }
    }

    /// Makes the object a root owner, if objects of its table can own pods.
    pub fn add_root(
        &mut self,
        table: TableId,
        key: &Key,
        cause: Option<Cause>,
        tables: &mut Tables,
        metrics: &mut Metrics,
    ) {
        if !self.owner_tables.contains(&table) {
            return;
        }

        let may_have_pods_already = tables[table].update(key, |record| {
            if record.pods.is_some() {
                return false;
            }
            record.pods = Some(OwnedPods::default());
            record.seen.is_some()
        });
        // Pods that were there first do not follow from the cause, so they are adopted before it is set.
        if may_have_pods_already {
            self.adopt_all(tables, metrics);
        }

        tables[table].update_pods(key, |pods| pods.cause = cause.or(pods.cause));
    }

    /// Gives `cause` to the root owner of each pod that is on an affected node.
    pub fn blame_pods_on(&self, is_affected: impl Fn(&Key) -> bool, cause: Cause, tables: &mut Tables) {
        let mut roots = Vec::new();
        for (_, record) in tables[self.pods].records() {
            let node = record.seen.as_ref().and_then(Observed::node);
            if node.is_some_and(&is_affected) {
                roots.extend(record.root_owner.clone());
            }
        }

        for root in roots {
            tables[root.table].update_pods(&root.key, |pods| pods.cause = Some(cause));
        }
    }

    /// Must be called after each sight of any object.
    pub fn after_sight(&mut self, table: TableId, key: &Key, at: Duration, tables: &mut Tables, metrics: &mut Metrics) {
        if table == self.pods {
            self.after_pod(key, at, tables, metrics);
        } else if self.owner_tables.contains(&table) {
            self.after_owner(table, key, tables, metrics);
        }
    }

    fn after_owner(&mut self, table: TableId, key: &Key, tables: &mut Tables, metrics: &mut Metrics) {
        let Some(owner) = tables[table].object(key) else { return };
        let earlier = self.by_uid.insert(owner.uid.clone(), Address { table, key: key.clone() });

        // A new owner may be the link that some pods were missing.
        if earlier.is_none() && self.find_root(&owner.uid, tables).is_some() {
            self.adopt_all(tables, metrics);
        }
    }

    fn after_pod(&mut self, key: &Key, at: Duration, tables: &mut Tables, metrics: &mut Metrics) {
        let Some(record) = tables[self.pods].record(key) else { return };
        let Some(pod) = &record.seen else { return };

        if record.root_owner.is_some() {
            self.follow_owned_pod(key, at, tables, metrics);
            return;
        }

        // A pod that the run created is timed from its own request, whoever owns it.
        if record.call > 0 {
            return;
        }
        let Some(owner) = pod.owner.clone() else { return };

        let siblings = self.unresolved.entry(owner.clone()).or_default();
        let sights = siblings.entry(key.clone()).or_insert(Sights { first: at, last: at });
        sights.last = at;

        self.adopt_pods_of(&owner, tables, metrics);
    }

    /// Must be called just before any object is lost.
    pub fn before_loss(&mut self, table: TableId, key: &Key, at: Duration, tables: &mut Tables, metrics: &mut Metrics) {
        let Some(object) = tables[table].object(key) else { return };
        self.by_uid.remove(&object.uid);
        if table != self.pods {
            return;
        }

        if let Some(owner) = &object.owner {
            self.forget_unresolved(owner, key);
        }

        self.count_as_ready(key, false, tables);
        let root = tables[table].update(key, |record| record.root_owner.take());
        let Some(root) = root else { return };

        tables[root.table].update(&root.key, |record| {
            let Some(pods) = &mut record.pods else { return };
            pods.count -= 1;

            // A deleted workload is gone only once its last pod is.
            if record.is_gone() {
                record.removal.end(States::REMOVAL, End::Reached(at), metrics);
            }
        });
    }

    fn forget_unresolved(&mut self, owner: &str, pod: &Key) {
        let Some(siblings) = self.unresolved.get_mut(owner) else { return };
        siblings.remove(pod);
        if siblings.is_empty() {
            self.unresolved.remove(owner);
        }
    }

    /// The first root owner on the way up from the object with this uid, which may be that object.
    fn find_root(&self, uid: &str, tables: &Tables) -> Option<Address> {
        let mut address = self.by_uid.get(uid)?;
        for _ in 0..LONGEST_CHAIN {
            let table = &tables[address.table];
            if table.pods_of(&address.key).is_some() {
                return Some(address.clone());
            }

            let owner = table.object(&address.key)?.owner.as_ref()?;
            address = self.by_uid.get(owner)?;
        }
        None
    }

    fn adopt_all(&mut self, tables: &mut Tables, metrics: &mut Metrics) {
        let owners: Vec<_> = self.unresolved.keys().cloned().collect();
        for owner in owners {
            self.adopt_pods_of(&owner, tables, metrics);
        }
    }

    /// Gives the unresolved pods of one direct owner to its root owner, if that is known by now.
    fn adopt_pods_of(&mut self, owner: &str, tables: &mut Tables, metrics: &mut Metrics) {
        let Some(root) = self.find_root(owner, tables) else { return };
        let Some(adopted) = self.unresolved.remove(owner) else { return };

        let root_cause = cause_of(&root, tables);
        tables[root.table].update_pods(&root.key, |pods| pods.count += adopted.len() as u32);

        for (key, sights) in adopted {
            tables[self.pods].update(&key, |record| record.root_owner = Some(root.clone()));
            // What the kubelet does about a pod can depend on its root owner.
            tables[self.pods].queue_again(&key);
            if let Some(root_cause) = root_cause {
                self.time_arrival(&key, sights, root_cause, tables, metrics);
            }
            self.follow_owned_pod(&key, sights.last, tables, metrics);
        }
    }

    /// Starts a pod's clocks at its first sight, and ends those that its last sight has settled.
    fn time_arrival(&self, pod: &Key, sights: Sights, root_cause: Cause, tables: &mut Tables, metrics: &mut Metrics) {
        tables[self.pods].update(pod, |record| {
            let Some(seen) = record.seen.take() else { return };

            let cause = Cause { scope: root_cause.scope, start: sights.first, ..Cause::default() };
            let cause = metrics.about(pod, seen.split.as_ref(), cause);
            record.arrival = Clocks::start(&self.pod_lifecycle, States::ARRIVAL.without(seen.lacks), cause, metrics);
            // The controller's time to make the pod is no part of its latency, but it is part of the rate.
            record.arrival.widen(States::ALL, root_cause.start, metrics);

            record.observe(seen, Deleter::Run, sights.last, metrics);
        });
    }

    /// Brings a root owner up to date with the last sight of one of its pods.
    fn follow_owned_pod(&self, key: &Key, at: Duration, tables: &mut Tables, metrics: &mut Metrics) {
        let Some(pod) = tables[self.pods].object(key) else { return };
        let is_terminating = pod.is_terminating();
        let is_ready = pod.holds.has(States::READY) && !is_terminating;

        self.count_as_ready(key, is_ready, tables);
        if is_terminating {
            self.time_removal(key, at, tables, metrics);
        }
    }

    fn count_as_ready(&self, pod: &Key, is_ready: bool, tables: &mut Tables) {
        let Some(record) = tables[self.pods].record(pod) else { return };
        if record.counts_as_ready == is_ready {
            return;
        }
        let Some(root) = record.root_owner.clone() else { return };

        tables[self.pods].update(pod, |record| record.counts_as_ready = is_ready);
        tables[root.table].update_pods(&root.key, |pods| {
            pods.ready = if is_ready { pods.ready + 1 } else { pods.ready.saturating_sub(1) };
        });
    }

    /// Starts `gone` for a pod that its controller has begun to delete.
    fn time_removal(&self, pod: &Key, at: Duration, tables: &mut Tables, metrics: &mut Metrics) {
        let Some(record) = tables[self.pods].record(pod) else { return };
        if record.intent != Intent::None {
            return;
        }
        let Some(root) = &record.root_owner else { return };
        let Some(root_cause) = cause_of(root, tables) else { return };

        let split = record.seen.as_ref().and_then(|seen| seen.split.as_ref());
        let cause = metrics.about(pod, split, Cause { scope: root_cause.scope, start: at, ..Cause::default() });
        let removal = Clocks::start(&self.pod_lifecycle, States::GONE, cause, metrics);
        removal.widen(States::ALL, root_cause.start, metrics);

        tables[self.pods].update(pod, |record| {
            record.intent = Intent::Removed;
            record.removal = removal;
        });
    }
}

fn cause_of(root: &Address, tables: &Tables) -> Option<Cause> {
    tables[root.table].pods_of(&root.key)?.cause
}
