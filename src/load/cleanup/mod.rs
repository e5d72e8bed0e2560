//! Removes what a run made, each object by its uid.
//!
//! A live run knows its objects from the state's ledger. After a kill, the label in the cluster is all there is.
//!
//! Nobody can tell whose deletion a finalizer waits for, so clean-up deletes everything before it waits for anything.
//! Its locks are held for one lookup, and never while it takes the state's.

mod finalize;
mod in_use;
mod ownership;
mod pass;
mod places;
mod report;
mod throttle;

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

use in_use::Spared;
use ownership::Lineage;
use parking_lot::Mutex;
use pass::Left;
pub(crate) use places::Places;
use places::{Place, Stage};
use throttle::Throttle;
use tracing::info;

use crate::{
    api::{Api, Discovery, Key, Resource},
    context::Context,
    error::{Error, Result},
    state::{State, Tracker},
};

/// The pause between two passes grows by this much each time, up to `LONGEST_POLL`.
const POLL_STEP: Duration = Duration::from_millis(100);
const LONGEST_POLL: Duration = Duration::from_secs(1);
/// How long objects may linger before their namespaces and CRDs are deleted too, which a finalizer may be waiting for.
const HEAD_START: Duration = Duration::from_secs(3);
/// How long a create that got no answer is given to land, before clean-up looks for it again.
const SECOND_LOOK_AFTER: Duration = Duration::from_secs(1);

pub(crate) struct Sweeper {
    api: Api,
    throttle: Throttle,
    discovery: Discovery,
    context: Context,
    pub run_id: String,
    places: Places,
    patience: Duration,
    /// The state of the run, if it is still alive.
    tracker: Option<Arc<Tracker>>,
    /// Whatever has the run's label counts as the run's.
    trusts_label: bool,
    lineage: Mutex<Lineage>,
    notes: Mutex<Notes>,
}

/// What one pass leaves for later ones, and for the report.
#[derive(Default)]
struct Notes {
    spared: Vec<Spared>,
    /// The objects of others that have the run's label, by the name of their resource.
    copies: BTreeMap<String, Vec<Key>>,
    /// The resources in which the label finds all of the run's objects.
    all_labelled: HashSet<Resource>,
    /// The resources that are not served, or in which a request has failed for good.
    given_up: HashSet<Resource>,
    deleted_namespaces: HashSet<Key>,
    /// The deleted namespaces that are finalized, or left to the namespace controller.
    attended_namespaces: HashSet<Key>,
    faults: Vec<Error>,
}

impl Sweeper {
    /// `patience` is how long deleted objects may linger while none of them goes.
    pub fn new(api: &Api, context: &Context, run_id: &str, places: Places, patience: Duration) -> Self {
        let api = api.without_warnings();
        Self {
            throttle: Throttle::new(&api, context, patience),
            discovery: Discovery::new(api.clone()),
            api,
            context: context.clone(),
            run_id: run_id.to_owned(),
            places,
            patience,
            tracker: None,
            trusts_label: true,
            lineage: Mutex::default(),
            notes: Mutex::default(),
        }
    }

    /// Makes the sweeper go by what the run knows that it made, and not by the label alone.
    pub(super) fn knowing(self, tracker: Arc<Tracker>) -> Self {
        let lineage = Lineage::with_own_sets(tracker.read(State::made_stateful_sets));
        Self { tracker: Some(tracker), trusts_label: false, lineage: Mutex::new(lineage), ..self }
    }

    /// Removes everything, and returns what had to stay for the sake of others.
    ///
    /// `before_nodes` runs once the pods are deleted, which is when the kubelet can stop.
    pub async fn sweep(self, before_nodes: impl Future<Output = ()>) -> Result<Vec<String>> {
        let outcome = self.remove_everything(before_nodes).await;
        self.warn_of_leftovers();

        let Notes { spared, faults, .. } = self.notes.into_inner();
        if let Some(error) = outcome.err().into_iter().chain(faults).reduce(Error::detail) {
            return Err(error);
        }

        let named = spared.iter().filter(|spared| !spared.follows_namespace);
        Ok(named.map(|spared| format!("{} {}", spared.kind, spared.key)).collect())
    }

    async fn remove_everything(&self, before_nodes: impl Future<Output = ()>) -> Result<()> {
        let early = self.pass(&self.places.at(|stage| stage < Stage::Nodes), "").await;
        before_nodes.await;
        early?;
        self.pass(&self.places.at(|stage| matches!(stage, Stage::Nodes | Stage::Leases)), "").await?;

        let everything = self.places.at(|_| true);
        let contents = self.places.at(|stage| stage < Stage::Namespaces);
        let holders = self.places.at(|stage| stage >= Stage::Namespaces);

        let lingering = self.drain(&contents, "", HEAD_START).await?;
        if !lingering.is_empty() {
            self.drain_or_fail(&everything, "").await?;
            // What looked like someone else's may have gone with the objects that lingered.
            self.notes.lock().spared.clear();
        }
        self.drain_or_fail(&holders, "").await?;

        if !self.late_creates().is_empty() {
            info!("looking again for creates that got no answer");
            tokio::time::sleep(SECOND_LOOK_AFTER).await;
            self.drain_or_fail(&everything, "").await?;
        }
        Ok(())
    }

    fn late_creates(&self) -> Vec<String> {
        self.tracker.as_ref().map_or_else(Vec::new, |tracker| tracker.read(State::late_creates))
    }

    async fn drain_or_fail(&self, places: &[&Place], namespace: &str) -> Result<()> {
        let mut errors = Vec::new();
        for stuck in self.drain(places, namespace, self.patience).await? {
            errors.push(self.explain(&stuck).await);
        }
        errors.into_iter().reduce(Error::detail).map_or(Ok(()), Err)
    }

    /// Makes passes until one through all the places finds nothing. Gives what is left if nothing goes for `patience`.
    async fn drain<'a>(&self, places: &[&'a Place], namespace: &str, patience: Duration) -> Result<Vec<Left<'a>>> {
        let mut next = places.to_vec();
        let mut fewest = usize::MAX;
        let mut last_progress = self.context.clock.now();
        let mut pause = Duration::ZERO;
        let mut activity = None;

        loop {
            let left = self.pass(&next, namespace).await?;
            let count: usize = left.iter().map(|left| left.count).sum();
            if count == 0 && next.len() == places.len() {
                return Ok(left);
            }
            if count == 0 {
                // A controller may have made something more while it dealt with what lingered.
                next = places.to_vec();
                continue;
            }

            let now = self.context.clock.now();
            if count < fewest {
                fewest = count;
                last_progress = now;
            } else if now > last_progress + patience {
                return Ok(left);
            }

            let begin = || self.context.board.begin("wait for deleted objects to go".into(), count);
            let waiting = activity.get_or_insert_with(begin);
            let total = count.max(waiting.total() as usize);
            waiting.set(total - count, total);

            next = left.iter().map(|left| left.place).collect();
            tokio::time::sleep(pause).await;
            pause = LONGEST_POLL.min(pause + POLL_STEP);
        }
    }
}
