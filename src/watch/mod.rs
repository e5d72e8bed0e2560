//! One watch for each resource that a run touches, feeding its state.

mod decode;
mod reflector;
mod stream;
mod workload;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

#[cfg(feature = "benchmarks")]
pub(crate) use decode::Decoder;
use reflector::Reflector;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    api::{Api, Failure, Key, Metadata, Query, Resource},
    context::Context,
    error::Error,
    state::{State, States, TableId, Tracker},
    template::Jq,
};

/// How long a healthy watch may take to show what a list has shown.
const CATCH_UP_TIME: Duration = Duration::from_secs(3);

struct RunningWatch {
    table: TableId,
    _task: AbortOnDropHandle<Result<(), Error>>,
}

pub(crate) struct Watches {
    api: Api,
    context: Context,
    tracker: Arc<Tracker>,
    predicates: parking_lot::Mutex<HashMap<Resource, decode::Predicates>>,
    running: tokio::sync::Mutex<HashMap<Resource, RunningWatch>>,
}

impl Watches {
    pub fn new(api: Api, context: Context, tracker: Arc<Tracker>) -> Self {
        Self { api, context, tracker, predicates: Default::default(), running: Default::default() }
    }

    fn reflector(&self, resource: &Resource) -> Reflector {
        Reflector::new(
            self.api.clone(),
            self.context.clone(),
            self.tracker.clone(),
            resource.clone(),
            self.predicates_of(resource),
        )
    }

    fn predicates_of(&self, resource: &Resource) -> decode::Predicates {
        self.predicates.lock().entry(resource.clone()).or_default().clone()
    }

    /// The bit of each of these states. Objects that were seen before are judged again.
    pub async fn define_states(&self, resource: &Resource, defined: &[(String, Jq)]) -> Result<Vec<States>, Error> {
        let (shared, mut states, mut has_new) = (self.predicates_of(resource), Vec::new(), false);
        for (_, predicate) in defined {
            let mut known = shared.write();
            let number = known.iter().position(|(_, other)| other == predicate).unwrap_or(known.len());
            let state = States::defined(number)
                .ok_or_else(|| Error::input(format!("{} have too many different states", resource.plural)))?;
            if number == known.len() {
                known.push((state, predicate.clone()));
                has_new = true;
            }
            states.push(state);
        }
        if has_new {
            self.reflector(resource).reread().await?;
        }
        Ok(states)
    }

    /// Returns once the table holds every object of the resource. If its watch fails for good, the run halts.
    ///
    /// Never filtered by label: other people's pods land on fake nodes, and their objects can hold a member's name.
    pub async fn follow(&self, resource: &Resource) -> Result<TableId, Failure> {
        let mut running = self.running.lock().await;
        if let Some(RunningWatch { table, .. }) = running.get(resource) {
            return Ok(*table);
        }
        let mut reflector = self.reflector(resource);
        reflector.list("", "").await?;
        let (table, halt) = (reflector.table, self.context.halt.clone());
        let following = async move { halt.raise(reflector.follow().await.into()) };
        let task = self.context.background.spawn(self.context.halt.on_panic(following));
        running.insert(resource.clone(), RunningWatch { table, _task: AbortOnDropHandle::new(task) });
        Ok(table)
    }

    /// Fills the table once, for a command that waits for nothing.
    pub async fn list(&self, resource: &Resource, namespace: &str, labels: &str) -> Result<TableId, Failure> {
        let mut reflector = self.reflector(resource);
        reflector.list(namespace, labels).await?;
        Ok(reflector.table)
    }

    /// A dead watch looks like a quiet cluster. Before anything counts as unfinished, a list tells them apart.
    pub async fn check_current(&self) {
        let mut api = self.api.clone();
        api.patience.retry_for = Duration::ZERO;
        for (resource, RunningWatch { table, .. }) in self.running.lock().await.iter() {
            let known: Vec<_> =
                self.tracker.read(|state| state.objects(*table).map(|it| (it.key.clone(), it.uid.clone())).collect());
            let fault = match api.list_metadata(Query::all(resource)).await {
                Ok(listed) if self.catches_up(*table, known, &listed).await => continue,
                Ok(_) => "was behind the cluster",
                Err(_) => "could not be checked",
            };
            return self.context.audit.doubt(format!(
                "the watch on {} {fault} at the end, so what counts as unfinished may have finished",
                resource.plural
            ));
        }
    }

    async fn catches_up(&self, table: TableId, mut deleted: Vec<(Key, Arc<str>)>, listed: &[Metadata]) -> bool {
        let uids: HashSet<&str> = listed.iter().map(|object| &*object.uid).collect();
        deleted.retain(|(_, uid)| !uids.contains(&**uid));
        let newest = listed.iter().filter_map(|object| object.resource_version.parse().ok()).max().unwrap_or(0);
        let is_current = |state: &mut State| {
            deleted.retain(|(key, uid)| state.object(table, key).is_some_and(|object| object.uid == *uid));
            (deleted.is_empty() && state.newest_version(table) >= newest).then_some(())
        };
        self.tracker.until(CATCH_UP_TIME, is_current).await.is_some()
    }

    pub async fn stop(&self) {
        self.running.lock().await.clear();
    }
}
