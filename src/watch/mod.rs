//! One watch for each resource that a run touches, feeding its state.

mod decode;
mod follower;
mod stream;
mod workload;

use std::{collections::HashMap, sync::Arc};

#[cfg(feature = "benchmarks")]
pub(crate) use decode::Decoder;
use follower::Follower;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    api::{Api, Failure, Resource},
    context::Context,
    error::Error,
    state::{States, TableId, Tracker},
    template::Jq,
};

pub(crate) struct Watches {
    api: Api,
    context: Context,
    tracker: Arc<Tracker>,
    predicates: parking_lot::Mutex<HashMap<Resource, decode::Predicates>>,
    running: tokio::sync::Mutex<HashMap<Resource, (TableId, AbortOnDropHandle<()>)>>,
}

impl Watches {
    pub fn new(api: Api, context: Context, tracker: Arc<Tracker>) -> Self {
        Self { api, context, tracker, predicates: Default::default(), running: Default::default() }
    }

    fn follower(&self, resource: &Resource) -> Follower {
        Follower::new(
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
            self.follower(resource).reread().await?;
        }
        Ok(states)
    }

    /// Returns once the table holds every object of the resource. If its watch fails for good, the run halts.
    ///
    /// Never filtered by label: other people's pods land on fake nodes, and their objects can hold a member's name.
    pub async fn follow(&self, resource: &Resource) -> Result<TableId, Failure> {
        let mut running = self.running.lock().await;
        if let Some((table, _)) = running.get(resource) {
            return Ok(*table);
        }
        let mut follower = self.follower(resource);
        follower.list("", "").await?;
        let (table, halt) = (follower.table, self.context.halt.clone());
        let task = self.context.background.spawn(async move { halt.raise(follower.follow().await.into()) });
        running.insert(resource.clone(), (table, AbortOnDropHandle::new(task)));
        Ok(table)
    }

    /// Fills the table once, for a command that waits for nothing.
    pub async fn list(&self, resource: &Resource, namespace: &str, labels: &str) -> Result<TableId, Failure> {
        let mut follower = self.follower(resource);
        follower.list(namespace, labels).await?;
        Ok(follower.table)
    }

    pub async fn stop(&self) {
        self.running.lock().await.clear();
    }
}
