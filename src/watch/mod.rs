//! One reflector for each resource that a run touches, which keeps that resource's table in the state current.
//!
//! This module only reads from the cluster, through `api`. A watch's bytes are stamped on the `io` thread and decoded on
//! the `background` one. A first list is decoded on its caller's thread. Nothing is decoded under the state's lock.

mod decode;
mod event;
mod fields;
mod reflector;
mod salvage;
mod stream;
#[cfg(test)]
mod tests;
mod wishes;
mod workload;

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

#[cfg(feature = "benchmarks")]
pub(crate) use decode::Decoder;
use decode::Interest;
use reflector::Reflector;
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};

use crate::{
    api::{Api, Failure, Key, Metadata, Query, Resource},
    context::Context,
    error::Error,
    state::{State, States, TableId, Tracker},
    template::StateDefinition,
};

/// How long a healthy watch may take to show what a list has shown.
const CATCH_UP_TIME: Duration = Duration::from_secs(3);

struct RunningWatch {
    table: TableId,
    _task: AbortOnDropHandle<Result<(), Error>>,
}

/// An object as a table had it at one moment.
struct Known {
    key: Key,
    uid: Arc<str>,
}

pub(crate) struct Watches {
    api: Api,
    context: Context,
    tracker: Arc<Tracker>,
    /// The lock is held for one lookup.
    interests: parking_lot::Mutex<HashMap<Resource, Arc<Interest>>>,
    /// The lock is held across a first list, so that two callers cannot both start a reflector for one resource.
    running: tokio::sync::Mutex<HashMap<Resource, RunningWatch>>,
    tasks: TaskTracker,
    stopped: CancellationToken,
}

impl Watches {
    pub fn new(api: Api, context: Context, tracker: Arc<Tracker>) -> Self {
        Self {
            api,
            context,
            tracker,
            interests: Default::default(),
            running: Default::default(),
            tasks: TaskTracker::new(),
            stopped: CancellationToken::new(),
        }
    }

    /// Returns the bit of each of these states. If one is new, objects that were seen before are judged again.
    pub async fn define_states(&self, resource: &Resource, defined: &[StateDefinition]) -> Result<Vec<States>, Error> {
        let interest = self.interest_in(resource);
        let mut states = Vec::new();
        let mut has_new = false;

        for StateDefinition { predicate, .. } in defined {
            let mut known = interest.predicates.write();
            if let Some(same) = known.state_of(predicate) {
                states.push(same);
                continue;
            }

            let Some(state) = known.add(predicate) else {
                return Err(Error::input(format!("{} have too many different states", resource.plural)));
            };
            states.push(state);
            has_new = true;
        }

        if has_new {
            self.reflector(resource).reread().await?;
        }
        Ok(states)
    }

    /// Returns once the table holds every object of the resource. If its watch later fails for good, the run halts.
    ///
    /// A watch is never filtered by label: other people's pods land on fake nodes, and their objects can hold a
    /// member's name.
    pub async fn follow(&self, resource: &Resource) -> Result<TableId, Failure> {
        let mut running = self.running.lock().await;
        if let Some(watch) = running.get(resource) {
            return Ok(watch.table);
        }

        let mut reflector = self.reflector(resource);
        reflector.list("", "").await?;
        let table = reflector.table;

        let halt = self.context.halt.clone();
        let stopped = self.stopped.clone();
        let following = async move {
            if let Some(failure) = stopped.run_until_cancelled(reflector.follow()).await {
                halt.raise(failure.into());
            }
        };
        let task = self.tasks.spawn_on(self.context.halt.on_panic(following), &self.context.background);
        running.insert(resource.clone(), RunningWatch { table, _task: AbortOnDropHandle::new(task) });
        Ok(table)
    }

    /// Follows a resource, and hands each version of its objects to the state whole, starting with the present ones.
    pub async fn follow_whole(&self, resource: &Resource) -> Result<(), Failure> {
        let was_followed = {
            let running = self.running.lock().await;
            self.interest_in(resource).is_in_whole.store(true, Ordering::SeqCst);
            running.contains_key(resource)
        };

        if was_followed { self.reflector(resource).reread().await } else { self.follow(resource).await.map(drop) }
    }

    /// Fills the table once, for a command that waits for nothing.
    pub async fn list(&self, resource: &Resource, namespace: &str, labels: &str) -> Result<TableId, Failure> {
        let mut reflector = self.reflector(resource);
        reflector.list(namespace, labels).await?;
        Ok(reflector.table)
    }

    /// Compares each table with a list, and puts the run in doubt at the first that is behind.
    ///
    /// A dead watch looks like a quiet cluster, so this comes before anything counts as unfinished.
    pub async fn check_current(&self) {
        let api = self.api.without_retries();
        let running = self.running.lock().await;

        for (resource, watch) in running.iter() {
            let known = self.known_objects(watch.table);
            let fault = match api.list_metadata(Query::all(resource)).await {
                Ok(listed) => {
                    let has_caught_up = self.catches_up(watch.table, known, &listed).await;
                    if has_caught_up {
                        continue;
                    }
                    "was behind the cluster"
                }
                Err(_) => "could not be checked",
            };

            self.context.audit.doubt(format!(
                "the watch on {} {fault} at the end, so what counts as unfinished may have finished",
                resource.plural
            ));
            return;
        }
    }

    /// Ends every watch. It takes no lock, since a script that could not be stopped may hold one for ever.
    pub async fn stop(&self) {
        self.stopped.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn reflector(&self, resource: &Resource) -> Reflector {
        let interest = self.interest_in(resource);
        Reflector::new(self.api.clone(), self.context.clone(), self.tracker.clone(), resource.clone(), interest)
    }

    fn interest_in(&self, resource: &Resource) -> Arc<Interest> {
        self.interests.lock().entry(resource.clone()).or_default().clone()
    }

    fn known_objects(&self, table: TableId) -> Vec<Known> {
        self.tracker.read(|state| {
            let objects = state.objects(table);
            objects.map(|object| Known { key: object.key.clone(), uid: object.uid.clone() }).collect()
        })
    }

    /// Whether the table soon shows the newest of the `listed` objects, and drops those `known` that the list lacks.
    async fn catches_up(&self, table: TableId, known: Vec<Known>, listed: &[Metadata]) -> bool {
        let listed_uids: HashSet<&str> = listed.iter().map(|object| &*object.uid).collect();
        let mut stale = known;
        stale.retain(|object| !listed_uids.contains(&*object.uid));

        let versions = listed.iter().filter_map(|object| object.resource_version.parse().ok());
        let newest_version = versions.max().unwrap_or(0);

        let check = |state: &mut State| {
            stale.retain(|Known { key, uid }| state.object(table, key).is_some_and(|object| object.uid == *uid));
            let is_current = stale.is_empty() && state[table].newest_version() >= newest_version;
            is_current.then_some(())
        };
        self.tracker.until(CATCH_UP_TIME, check).await.is_some()
    }
}
