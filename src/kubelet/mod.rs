//! A kubelet for fake nodes: they become Ready and stay so, and their pods run and finish deleting.
//!
//! It works from a set of changed keys, so it can fall behind without losing anything.

mod addresses;
mod behaviour;
mod lease;
mod node;
mod pod;
mod presence;
mod queue;
mod status;

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

pub(crate) use behaviour::Behaviour;
use tokio::task::{JoinHandle, JoinSet};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    api::{Api, Call, Failure, Key},
    context::Context,
    error::{Error, Result},
    state::{State, TableId, Tracker},
};

/// Status writes in flight. Leases have a budget of their own.
pub(crate) const CONCURRENCY: usize = 64;
/// Keys to look at for each hold of the state's lock, which the watches also need.
const KEYS_A_TURN: usize = 16;

pub(crate) struct Setup {
    pub context: Context,
    pub api: Api,
    pub lease_api: Api,
    pub tracker: Arc<Tracker>,
    pub nodes: TableId,
    pub pods: TableId,
    /// With one, only that run's nodes are driven. Without, every fake node that no run drives.
    pub run_id: Option<String>,
    /// Someone else runs the cluster, so it may have a kubelet of its own.
    pub is_on_shared_cluster: bool,
    pub behaviour: Behaviour,
    pub seed: u64,
}

pub(crate) struct Kubelet {
    stop: CancellationToken,
    task: JoinHandle<Result<()>>,
    tracker: Arc<Tracker>,
    tables: [TableId; 2],
}

impl Kubelet {
    pub async fn start(setup: Setup) -> Self {
        let stop = CancellationToken::new();
        let context = setup.context.clone();
        let tracker = setup.tracker.clone();
        let tables = [setup.nodes, setup.pods];

        let renewals = TaskTracker::new();
        if let Some(run_id) = setup.run_id.as_ref().filter(|_| setup.is_on_shared_cluster)
            && let Some(presence) = presence::Presence::announce(&setup.lease_api, run_id).await
        {
            renewals.spawn_on(context.halt.on_panic(presence.keep(context.clone(), stop.clone())), &context.background);
        }

        let driver = Driver {
            leases: Arc::new(lease::Leases::new(&setup)),
            setup,
            nodes: HashMap::new(),
            pods: HashMap::new(),
            pods_by_node: HashMap::new(),
            spare_addresses: addresses::Pool::spare(),
            alarms: BinaryHeap::new(),
            writes: JoinSet::new(),
            queue: queue::QueueAccount::default(),
            other_runs: HashMap::new(),
            ending_runs: JoinSet::new(),
            renewals,
            stop: stop.clone(),
        };
        Self { stop, task: context.background.spawn(context.halt.on_panic(driver.run())), tracker, tables }
    }

    /// Since when the object that has waited longest for a look has done so.
    pub fn oldest_queued(&self) -> Option<Duration> {
        self.tracker.edit(|state| self.tables.into_iter().filter_map(|table| state.dirty(table).oldest()).min())
    }

    /// Returns once no request is in flight, so that no lease appears after clean-up has looked.
    pub async fn stop(self) {
        self.stop.cancel();
        _ = self.task.await;
    }
}

/// A request, and the object to look at again afterwards.
struct Write {
    table: TableId,
    key: Key,
    call: Call,
}

/// A write that is over.
struct Written {
    write: Write,
    outcome: Result<(), Failure>,
    took: Duration,
    /// When it was sent.
    others_in_flight: usize,
}

/// What the kubelet of `serve` knows of a run whose nodes it has seen.
#[derive(Clone, Copy, PartialEq)]
enum OtherRun {
    MayDriveItsNodes,
    Absent,
}

struct Driver {
    setup: Setup,
    nodes: HashMap<Key, node::Driven>,
    /// Every bound pod, driven or not: its node may be seen later than it is.
    pods: HashMap<Key, Box<pod::Hosted>>,
    pods_by_node: HashMap<Key, HashSet<Key>>,
    spare_addresses: addresses::Pool,
    /// Pods to look at again at a time.
    alarms: BinaryHeap<Reverse<(Duration, Key)>>,
    writes: JoinSet<Result<Written>>,
    queue: queue::QueueAccount,
    other_runs: HashMap<Arc<str>, OtherRun>,
    /// Each gives the id of another run once that is absent.
    ending_runs: JoinSet<Result<Arc<str>>>,
    leases: Arc<lease::Leases>,
    renewals: TaskTracker,
    stop: CancellationToken,
}

impl Driver {
    async fn run(mut self) {
        let (tracker, clock, stop) = (self.setup.tracker.clone(), self.setup.context.clock, self.stop.clone());
        while !stop.is_cancelled() {
            let changed = tracker.changed();
            let has_more = tracker.edit(|state| self.take_turn(state));
            if has_more {
                tokio::task::yield_now().await;
                continue;
            }
            let alarm = self.alarms.peek().map(|Reverse((at, _))| *at);
            tokio::select! {
                biased;
                Some(joined) = self.writes.join_next() => {
                    // A write that panicked has halted the run.
                    if let Ok(Ok(written)) = joined {
                        self.conclude(written);
                    }
                }
                Some(joined) = self.ending_runs.join_next() => {
                    if let Ok(Ok(run_id)) = joined {
                        tracker.edit(|state| self.take_over_from(state, run_id));
                    }
                }
                () = changed => {}
                () = clock.sleep_until(alarm.unwrap_or_default()), if alarm.is_some() => {}
                () = stop.cancelled() => {}
            }
        }
        self.writes.shutdown().await;
        self.renewals.close();
        self.renewals.wait().await;
    }

    /// Looks at some changed keys, nodes first. Says whether more are waiting.
    fn take_turn(&mut self, state: &mut State) -> bool {
        let (nodes, pods, now) = (self.setup.nodes, self.setup.pods, self.setup.context.clock.now());
        while let Some(Reverse((at, key))) = self.alarms.peek().filter(|Reverse((at, _))| *at <= now) {
            state.dirty(pods).mark(key, *at);
            self.alarms.pop();
        }
        for _ in 0..KEYS_A_TURN {
            if self.writes.len() >= CONCURRENCY {
                return false;
            }
            let write = if let Some((key, since)) = state.dirty(nodes).take() {
                self.look_at_node(state, &key, since).map(|call| Write { table: nodes, key, call })
            } else if let Some((key, since)) = state.dirty(pods).take() {
                self.look_at_pod(state, &key, since).map(|call| Write { table: pods, key, call })
            } else {
                return false;
            };
            if let Some(write) = write {
                let api = self.setup.api.clone();
                let clock = self.setup.context.clock;
                let others_in_flight = self.writes.len();
                self.writes.spawn(self.setup.context.halt.on_panic(async move {
                    let outcome = api.send_with_retries(&write.call).await.map(drop);
                    Written { write, outcome, took: clock.now() - now, others_in_flight }
                }));
            }
        }
        true
    }

    /// Books the time since a write was due on the clocks of its object, as far as the kubelet is to blame.
    fn book_wait(&mut self, state: &mut State, table: TableId, key: &Key, due: Duration) {
        let wait = self.setup.context.clock.now().saturating_sub(due);
        state.add_kubelet_wait(table, key, self.queue.own_part(wait));
    }

    fn conclude(&mut self, Written { write: Write { table, key, .. }, outcome, took, others_in_flight }: Written) {
        self.queue.note_write(took, others_in_flight, self.writes.len() + 1 >= CONCURRENCY);

        let is_node = table == self.setup.nodes;
        // The object has changed or gone, and the watch will say how.
        let is_outdated = |failure: &Failure| {
            failure.is_gone()
                || failure.is_lost_race()
                || failure.is(422) && (is_node || failure.message.contains("metadata.uid"))
        };
        if let Err(failure) = outcome
            && !is_outdated(&failure)
        {
            return self.setup.context.halt.raise(Error::from(failure).at("the fake kubelet"));
        }
        let is_busy = match is_node {
            true => self.nodes.get_mut(&key).map(|node| &mut node.is_busy),
            false => self.pods.get_mut(&key).map(|pod| &mut pod.is_busy),
        };
        is_busy.into_iter().for_each(|is_busy| *is_busy = false);
        self.setup.tracker.edit(|state| state.dirty(table).mark(&key, self.setup.context.clock.now()));
    }
}
