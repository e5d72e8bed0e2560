//! What the run knows about the cluster: each object, its group, its owner and its running clocks.
//!
//! Two things go in, each with its time: the events of requests, and the facts that watches show. [`State`] hands them
//! to its parts, which own the data. Nothing here does I/O or reads the run's clock. Only [`Tracker`] locks or waits.

mod address;
mod claims;
mod dirty;
mod events;
mod facts;
mod groups;
mod ledger;
mod lifecycle;
mod network;
mod observed;
mod outage;
mod owners;
mod record;
mod requests;
mod sightings;
mod table;
mod tracker;
mod updates;

use std::{collections::HashSet, ops::Index, sync::Arc, time::Duration};

pub(crate) use address::TableId;
use claims::Claims;
pub(crate) use claims::{Change, DeleteClaim, NewMember, OldMember, Size, not_a_member};
pub(crate) use dirty::{Dirty, DirtyKey};
pub(crate) use events::{Answered, Attempted, Event, Objects, Outcome, RequestId, Route, Sent, Stored};
pub(crate) use facts::Fact;
pub(crate) use groups::{GroupHistory, GroupKey};
use ledger::Ledger;
pub(crate) use ledger::{Creation, LostAttempts, possible_sets_of};
pub(crate) use lifecycle::Lifecycle;
use network::Network;
pub(crate) use observed::{
    Container, Detail, NamedState, NodeDetail, Observed, PodDetail, PodPhase, PodSpec, PodWishes, Restart, Shape,
    States, WholeObject,
};
pub(crate) use outage::Outage;
use owners::Owners;
pub(crate) use record::Standing;
use requests::OpenRequests;
pub(crate) use sightings::{Sighted, Sighting};
pub(crate) use table::Table;
use table::Tables;
pub(crate) use tracker::{Claim, Tracker};

use crate::{
    api::{Key, Resource},
    error::{Error, Result},
    metrics::{Cause, MetricKey, Metrics, Verb},
};

/// `state[table]` gives read access to the objects and groups of one resource.
#[derive(Default)]
pub(crate) struct State {
    /// With a run id, only objects that carry it or are in the ledger are the run's own. Without one, all are.
    run_id: Option<Arc<str>>,
    ledger: Ledger,
    tables: Tables,
    claims: Claims,
    requests: OpenRequests,
    /// `None` until the run follows a resource whose objects can own pods.
    owners: Option<Owners>,
    network: Network,
    /// The other runs that are known not to drive their nodes.
    absent_runs: HashSet<Arc<str>>,
    pub metrics: Metrics,
}

impl Index<TableId> for State {
    type Output = Table;

    fn index(&self, table: TableId) -> &Table {
        &self.tables[table]
    }
}

/// Objects.
impl State {
    pub fn new(run_id: Option<&str>) -> Self {
        Self { run_id: run_id.map(Into::into), ..Self::default() }
    }

    /// Finds the table of a resource, or adds an empty one.
    pub fn table(&mut self, resource: &Resource) -> TableId {
        self.tables.find_or_add(resource)
    }

    pub fn find_table(&self, resource: &Resource) -> Option<TableId> {
        self.tables.find(resource)
    }

    /// The objects that have this key, in any table.
    pub fn namesakes(&self, key: &Key) -> impl Iterator<Item = (TableId, &Observed)> {
        self.tables().enumerate().filter_map(move |(position, table)| Some((TableId(position), table.object(key)?)))
    }

    pub fn tables(&self) -> impl Iterator<Item = &Table> {
        self.tables.iter()
    }

    pub fn is_own(&self, object: &Observed) -> bool {
        self.run_id.is_none() || object.run == self.run_id || self.ledger.has(&object.uid)
    }

    pub fn object(&self, table: TableId, key: &Key) -> Option<&Observed> {
        self[table].object(key)
    }

    pub fn objects(&self, table: TableId) -> impl Iterator<Item = &Observed> {
        self[table].objects()
    }

    /// The queue of keys that changed. The first call queues every known key.
    pub fn dirty(&mut self, table: TableId) -> &mut Dirty {
        self.tables[table].dirty()
    }

    /// How many of the run's members someone else has deleted.
    pub fn lost_members(&self) -> u64 {
        self.tables().map(Table::lost_members).sum()
    }
}

/// What the run has made.
impl State {
    /// Notes how a create has ended. Without a run id nothing is cleaned up, so nothing is kept.
    pub fn note_creation(&mut self, kind: &Arc<str>, key: &Key, mut creation: Creation) {
        if self.run_id.is_none() {
            return;
        }

        // If the watch was first, the ledger shares the uid that the table has.
        if let Some(uid) = &mut creation.uid {
            let mut namesakes = self.tables().filter_map(|table| table.object(key));
            if let Some(seen) = namesakes.find(|seen| seen.uid == *uid) {
                *uid = seen.uid.clone();
            }
        }
        self.ledger.note(kind, key, creation);
    }

    pub fn has_created(&self, uid: &str) -> bool {
        self.ledger.has(uid)
    }

    /// Whether an object is a claim that one of the run's StatefulSets has made. Only its label and its name tell.
    pub fn is_claim_of_own_set(&self, table: TableId, object: &Observed) -> bool {
        let is_labelled_claim = &*self[table].resource().kind == "PersistentVolumeClaim" && self.is_own(object);
        is_labelled_claim && possible_sets_of(&object.key).any(|set| self.ledger.has_stateful_set(&set))
    }

    /// Whether the run created the object with this uid, or it is a pod of a workload that the run created.
    pub fn has_made(&self, key: &Key, uid: &str) -> bool {
        self.ledger.has(uid) || self.tables().any(|table| self.is_pod_of_own_workload(table, key, uid))
    }

    fn is_pod_of_own_workload(&self, table: &Table, key: &Key, uid: &str) -> bool {
        let Some(root) = table.root_owner(key) else { return false };
        let is_same_pod = table.object(key).is_some_and(|pod| *pod.uid == *uid);
        is_same_pod && self.object(root.table, &root.key).is_some_and(|root| self.ledger.has(&root.uid))
    }

    /// Remembers a pod of the run's workloads by its uid, since a change of its labels can part it from its owner.
    pub fn keep_as_own(&mut self, table: TableId, key: &Key, uid: &Arc<str>) {
        if self.is_pod_of_own_workload(&self[table], key, uid) {
            self.ledger.add(uid);
        }
    }

    /// Every StatefulSet that the run has created, including those that are gone.
    pub fn made_stateful_sets(&self) -> Vec<Key> {
        self.ledger.stateful_sets().cloned().collect()
    }

    /// Whether a create of this name may have made an object whose uid the run never learned.
    pub fn may_have_made(&self, kind: &Arc<str>, key: &Key) -> bool {
        self.ledger.is_in_doubt(kind, key)
    }

    /// The kind and key of each create that the server may yet store, in order.
    pub fn late_creates(&self) -> Vec<String> {
        self.ledger.late_creates()
    }

    /// Whether clean-up may leave the object in place, so that changes to it have to be put back.
    pub fn is_foreign(&self, table: TableId, object: &Observed) -> bool {
        !self.is_own(object) || self.is_copy(table, object)
    }

    /// Whether an object has the run's label although neither the run nor a controller made it.
    fn is_copy(&self, table: TableId, object: &Observed) -> bool {
        if self.run_id.is_none() || object.owner.is_some() {
            return false;
        }

        let table = &self[table];
        let is_claimed = table.record(&object.key).is_some_and(|record| record.call > 0);
        !is_claimed
            && !self.has_made(&object.key, &object.uid)
            && !self.may_have_made(&table.resource().kind, &object.key)
    }
}

/// Clocks.
impl State {
    /// Registers the metrics of one verb on one resource.
    pub fn route(&mut self, verb: Verb, resource: &Resource, objects: Option<Objects>) -> Arc<Route> {
        let api = self.metrics.metric(MetricKey::Api { verb, resource: resource.plural.clone() });
        let service = self.metrics.metric(MetricKey::Service { verb, resource: resource.plural.clone() });
        Arc::new(Route { verb, resource: resource.clone(), api, service, objects })
    }

    /// How many clocks are running, or may start once the watch has shown an update.
    pub fn open_clocks(&self) -> u64 {
        let unseen_updates: usize = self.tables().map(Table::unseen_updates).sum();
        self.metrics.running() + unseen_updates as u64
    }

    /// Notes that the object has waited for the fake kubelet. The wait is part of each state that it has yet to reach.
    pub fn add_kubelet_wait(&mut self, table: TableId, key: &Key, wait: Duration) {
        for clocks in self.tables[table].clocks(key) {
            clocks.add_kubelet_wait(wait);
        }
    }

    /// The like for a stage that was played late. Says whether the object has any state to reach.
    pub fn add_stage_wait(&mut self, table: TableId, key: &Key, wait: Duration) -> bool {
        let mut has_clocks = false;
        for clocks in self.tables[table].clocks(key) {
            clocks.add_stage_wait(wait);
            has_clocks |= !clocks.are_over();
        }
        has_clocks
    }

    /// Notes that a wait for `wanted` has given up on the object, so the window of that state's rate lasts until `at`.
    pub fn give_up_on(&mut self, table: TableId, key: &Key, wanted: States, at: Duration) {
        for clocks in self.tables[table].clocks(key) {
            clocks.widen(wanted, at, &mut self.metrics);
        }
    }

    /// The value that the request's object has of the label that metrics are split by.
    fn split_of(&self, sent: &Sent) -> Option<Arc<str>> {
        self.metrics.splits()?;
        if sent.route.verb == Verb::Create {
            return sent.split.clone();
        }

        let table = self.tables().find(|table| *table.resource() == sent.route.resource)?;
        table.object(&sent.key)?.split.clone()
    }

    pub fn split_label(&self) -> Option<Arc<str>> {
        Some(self.metrics.splits()?.label.clone())
    }

    /// Fails if the objects have more values of the label to split by than the limit allows.
    pub fn check_splits(&self) -> Result<()> {
        self.metrics.splits().map_or(Ok(()), |splits| splits.check())
    }

    fn fold(&mut self, event: Event) {
        match event {
            Event::Sent(mut sent) => {
                let split = self.split_of(&sent);
                sent.cause = self.metrics.about(&sent.key, split.as_ref(), sent.cause);
                if let Some(objects) = &sent.route.objects {
                    self.own_pods_of(objects.table, &sent.key, Some(sent.cause));
                }
                self.requests.sent(sent, &mut self.tables, &mut self.metrics);
            }
            Event::Attempted(attempted) => self.requests.attempted(&attempted, &mut self.metrics),
            Event::Created { route, key, creation } => {
                if let Some(objects) = &route.objects {
                    let kind = self[objects.table].resource().kind.clone();
                    self.note_creation(&kind, &key, creation);
                }
            }
            Event::Answered(answered) => self.requests.answered(&answered, &mut self.tables, &mut self.metrics),
            Event::Released { table, key } => claims::release(&mut self.tables[table], &key),
        }
    }
}

/// Claims. A claim keeps two calls from creating or deleting the same member.
impl State {
    /// Claims the requests that bring a group to `size`. `name_of` gives the name for a serial.
    ///
    /// `None` means that the watch must first catch up with earlier requests: a delete needs its
    /// member's uid, and only the watch tells whether a removed member's name is free again.
    pub fn plan(
        &mut self,
        table: TableId,
        group: &GroupKey,
        size: Size,
        name_of: impl Fn(u64) -> String,
    ) -> Option<Result<Change>> {
        let mut seen = self[table].groups.doubtful_members(group).iter().filter_map(|key| self.object(table, key));
        if let Some(foreign) = seen.find(|member| !self.is_own(member) || self.is_copy(table, member)) {
            let message =
                format!("the group {:?} has members that this run did not make, such as {}", group.name(), foreign.key);
            return Some(Err(Error::cluster(message).hint("choose another name or namespace, or remove them first")));
        }

        self.claims.plan(&mut self.tables[table], group, size, name_of)
    }

    /// Claims the create of one more member.
    pub fn claim_create(&mut self, table: TableId, group: &GroupKey, key: &Key) -> Result<()> {
        self.claims.claim_create(&mut self.tables[table], group, key)
    }

    /// Claims a member's delete. `None` means that the watch has yet to show its create.
    pub fn claim_delete(&mut self, table: TableId, key: &Key) -> Option<DeleteClaim> {
        self.claims.claim_delete(&mut self.tables[table], key)
    }
}

/// Owners of pods.
impl State {
    /// From now on, objects of `table` can be owners of pods.
    pub fn add_owner_table(&mut self, table: TableId) {
        let owners = self.owners.get_or_insert_with(|| Owners::new(&mut self.tables, &mut self.metrics));
        owners.add_table(table, &self.tables);
    }

    /// Sets the states that are timed for the pods which workloads get from now on.
    pub fn time_owned_pods_by(&mut self, lifecycle: Arc<Lifecycle>) {
        if let Some(owners) = &mut self.owners {
            owners.pod_lifecycle = lifecycle;
        }
    }

    /// Counts the object's pods as the run's. With a cause, those that come and go from now on are timed in its scope.
    pub fn own_pods_of(&mut self, table: TableId, key: &Key, cause: Option<Cause>) {
        if let Some(owners) = &mut self.owners {
            owners.add_root(table, key, cause, &mut self.tables, &mut self.metrics);
        }
    }

    /// Notes whether a workload was last resized to 0.
    pub fn mark_emptied(&mut self, table: TableId, key: &Key, is_emptied: bool) {
        self.tables[table].update_pods(key, |pods| pods.is_emptied = is_emptied);
    }

    /// Makes `cause` the cause of what happens from now on to the workloads of these pods.
    pub fn blame_owners_of(&mut self, pods: TableId, keys: &[Key], cause: Cause) {
        for key in keys {
            let Some(root) = self[pods].root_owner(key).cloned() else { continue };
            self.tables[root.table].update_pods(&root.key, |pods| pods.cause = Some(cause));
        }
    }

    /// Makes `cause` the cause of what happens from now on to the workloads that have pods on the affected nodes.
    pub fn blame_pods_on(&mut self, is_affected: impl Fn(&Key) -> bool, cause: Cause) {
        if let Some(owners) = &self.owners {
            owners.blame_pods_on(is_affected, cause, &mut self.tables);
        }
    }
}

#[cfg(test)]
mod tests;
