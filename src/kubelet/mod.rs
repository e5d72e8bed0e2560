//! A kubelet for fake nodes: they become Ready and stay so, and their pods run and finish deleting.
//!
//! Beside real nodes, it starts only pods that are meant for fake nodes, and gives them addresses that nothing routes.
//!
//! It works from a set of changed keys, so it can fall behind without losing anything.
//!
//! One task on the `background` thread, the driver, owns all that the kubelet remembers, so the module has no lock of
//! its own. The driver holds the state's lock for one turn of a few keys, and never across an `await`. Requests go
//! through `api` in tasks of their own, and are not measured.

mod behaviour;
mod guest;
mod lease;
mod life;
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
use tracing::debug;

use crate::{
    api::{Api, Call, Failure, Key},
    context::Context,
    error::{Error, Result},
    state::{DirtyKey, State, TableId, Tracker},
};

/// How many status writes may be in flight. Leases have a budget of their own.
pub(crate) const CONCURRENCY: usize = 64;
/// How many keys are synced in one hold of the state's lock, which the watches also need.
const KEYS_PER_TURN: usize = 16;

pub(crate) struct Setup {
    pub context: Context,
    pub api: Api,
    pub lease_api: Api,
    pub tracker: Arc<Tracker>,
    pub nodes: TableId,
    pub pods: TableId,
    /// With an id, the kubelet drives only that run's nodes. Without, it drives every fake node that no run drives.
    pub run_id: Option<String>,
    /// Someone else runs the cluster, so it may have a kubelet of its own.
    pub is_on_shared_cluster: bool,
    /// The cluster may have real nodes, and real clients that dial the addresses of pods.
    pub is_beside_real_nodes: bool,
    /// Stages write the status of nodes. The kubelet still keeps their leases, untaints them and fails them.
    pub has_node_stages: bool,
    /// Stages drive the pods, apart from those that they leave to the kubelet.
    pub has_pod_stages: bool,
    pub behaviour: Behaviour,
    pub seed: u64,
}

/// The handle of a running kubelet.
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

        let driver = Driver::new(setup, stop.clone());
        driver.announce_presence().await;

        let task = context.background.spawn(context.halt.on_panic(driver.run()));
        Self { stop, task, tracker, tables }
    }

    /// When the object that has waited longest for the kubelet was queued, on the run's clock.
    pub fn oldest_queued(&self) -> Option<Duration> {
        self.tracker.edit(|state| self.tables.into_iter().filter_map(|table| state.dirty(table).oldest()).min())
    }

    /// Returns once no request is in flight, so that no lease appears after clean-up has looked.
    pub async fn stop(self) {
        self.stop.cancel();
        _ = self.task.await;
    }
}

/// A request, and the object to sync again afterwards.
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
    /// How many other writes were in flight when this one was sent.
    others_in_flight: usize,
}

/// A pod to sync again at a time. Alarms are ordered by that time.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Alarm {
    at: Duration,
    pod: Key,
}

/// The kubelet's main loop and its memory. `node` and `pod` decide what each object needs.
struct Driver {
    setup: Setup,
    nodes: HashMap<Key, node::DrivenNode>,
    /// Holds every bound pod, driven or not, since a node may be seen later than its pods.
    pods: HashMap<Key, Box<pod::HostedPod>>,
    pods_by_node: HashMap<Key, HashSet<Key>>,
    /// The earliest alarm is on top.
    alarms: BinaryHeap<Reverse<Alarm>>,
    writes: JoinSet<Result<Written>>,
    queue: queue::QueueAccount,
    warned: guest::Warned,
    /// Under `serve`, the runs whose nodes it has seen.
    other_runs: HashSet<Arc<str>>,
    /// Each task returns the id of another run once that run is absent.
    ending_runs: JoinSet<Result<Arc<str>>>,
    leases: Arc<lease::Leases>,
    /// The tasks that keep Leases: one for each node, and one for the run's presence.
    renewals: TaskTracker,
    stop: CancellationToken,
}

impl Driver {
    fn new(setup: Setup, stop: CancellationToken) -> Self {
        Self {
            leases: Arc::new(lease::Leases::new(&setup)),
            setup,
            nodes: HashMap::new(),
            pods: HashMap::new(),
            pods_by_node: HashMap::new(),
            alarms: BinaryHeap::new(),
            writes: JoinSet::new(),
            queue: queue::QueueAccount::default(),
            warned: guest::Warned::default(),
            other_runs: HashSet::new(),
            ending_runs: JoinSet::new(),
            renewals: TaskTracker::new(),
            stop,
        }
    }

    /// Tells a `serve` that may be on this cluster to leave the run's nodes alone.
    async fn announce_presence(&self) {
        let Setup { context, lease_api, run_id, is_on_shared_cluster, .. } = &self.setup;
        if !is_on_shared_cluster {
            return;
        }
        let Some(run_id) = run_id else { return };
        let Some(presence) = presence::Presence::announce(lease_api, run_id).await else { return };

        let renewing = presence.keep(context.clone(), self.stop.clone());
        self.renewals.spawn_on(context.halt.on_panic(renewing), &context.background);
    }

    async fn run(mut self) {
        let tracker = self.setup.tracker.clone();

        while !self.stop.is_cancelled() {
            // This comes before the turn, so that a change during the turn is not missed.
            let changed = tracker.changed();

            let may_have_more = tracker.edit(|state| self.take_turn(state));
            if may_have_more {
                tokio::task::yield_now().await;
            } else {
                self.wait_for_work(changed).await;
            }
        }

        self.writes.shutdown().await;
        self.renewals.close();
        self.renewals.wait().await;
    }

    /// Waits until a write or another run ends, the state has `changed`, an alarm is due, or the kubelet stops.
    async fn wait_for_work(&mut self, changed: impl Future<Output = ()>) {
        let clock = self.setup.context.clock;
        let next_alarm = self.alarms.peek().map(|Reverse(alarm)| alarm.at);

        // A task that panicked has halted the run, so its error needs no handling here.
        tokio::select! {
            biased;
            Some(joined) = self.writes.join_next() => {
                if let Ok(Ok(written)) = joined {
                    self.finish_write(written);
                }
            }
            Some(joined) = self.ending_runs.join_next() => {
                if let Ok(Ok(run_id)) = joined {
                    debug!("taking over the nodes of the run {run_id}, which does not drive them");
                    let tracker = self.setup.tracker.clone();
                    tracker.change(|state| self.take_over_from(state, run_id));
                }
            }
            () = changed => {}
            () = clock.sleep_until(next_alarm.unwrap_or_default()), if next_alarm.is_some() => {}
            () = self.stop.cancelled() => {}
        }
    }

    /// Syncs some changed keys, nodes first. Says whether another turn could follow at once.
    fn take_turn(&mut self, state: &mut State) -> bool {
        let Setup { nodes, pods, .. } = self.setup;
        let now = self.setup.context.clock.now();
        self.queue_due_pods(state, now);

        for _ in 0..KEYS_PER_TURN {
            if self.writes.len() >= CONCURRENCY {
                return false;
            }

            let table = if state.dirty(nodes).is_empty() { pods } else { nodes };
            let changed = state.dirty(table).take();
            let Some(DirtyKey { key, since }) = changed else { return false };

            let call =
                if table == nodes { self.sync_node(state, &key, since) } else { self.sync_pod(state, &key, since) };
            if let Some(call) = call {
                self.start_write(Write { table, key, call }, now);
            }
        }
        true
    }

    fn queue_due_pods(&mut self, state: &mut State, now: Duration) {
        while let Some(Reverse(alarm)) = self.alarms.peek()
            && alarm.at <= now
        {
            state.dirty(self.setup.pods).mark(&alarm.pod, alarm.at);
            self.alarms.pop();
        }
    }

    /// Books the time since a write was due on the clocks of its object, as far as the kubelet is to blame.
    fn book_wait(&mut self, state: &mut State, table: TableId, key: &Key, due: Duration) {
        let wait = self.setup.context.clock.now().saturating_sub(due);
        let own_part = self.queue.own_part(wait);
        state.add_kubelet_wait(table, key, own_part);
    }

    fn start_write(&mut self, write: Write, started: Duration) {
        let api = self.setup.api.clone();
        let clock = self.setup.context.clock;
        let others_in_flight = self.writes.len();

        self.writes.spawn(self.setup.context.halt.on_panic(async move {
            let outcome = api.send_with_retries(&write.call).await.map(drop);
            Written { write, outcome, took: clock.now() - started, others_in_flight }
        }));
    }

    /// Queues the object of a write again. A failure halts the run, unless the write was merely out of date.
    fn finish_write(&mut self, written: Written) {
        let Written { write, outcome, took, others_in_flight } = written;
        let was_full = self.writes.len() + 1 >= CONCURRENCY;
        self.queue.note_write(took, others_in_flight, was_full);

        let is_node = write.table == self.setup.nodes;
        if let Err(failure) = outcome {
            if !is_outdated(&failure, is_node) {
                self.setup.context.halt.raise(Error::from(failure).at("the fake kubelet"));
                return;
            }
            debug!("{} failed ({}): the object has changed or gone", write.call, failure.class());
        }

        if is_node {
            if let Some(node) = self.nodes.get_mut(&write.key) {
                node.is_busy = false;
            }
        } else if let Some(pod) = self.pods.get_mut(&write.key) {
            pod.is_busy = false;
        }
        self.setup.tracker.edit(|state| state.dirty(write.table).mark(&write.key, self.setup.context.clock.now()));
    }
}

/// Whether a write failed because its object has changed or gone. The watch will then say how.
fn is_outdated(failure: &Failure, is_node: bool) -> bool {
    // A patch gets a 422 if it names another uid, or if a test in the JSON patch of a node's taint fails.
    let has_failed_precondition = failure.is(422) && (is_node || failure.message.contains("metadata.uid"));
    failure.is_gone() || failure.is_lost_race() || has_failed_precondition
}
