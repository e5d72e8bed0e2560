//! Tells the run's objects, and what controllers made for them, from those of others.
//!
//! The run's label proves nothing, since a copy of an object has it too. An object is the run's if the run created it,
//! or if its chain of owners leads to such an object.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::{
    api::{Key, Metadata, OwnerReference},
    error::Result,
    load::Shared,
    names::RUN_LABEL,
    state::{Observed, State, TableId},
};

/// The most owners that are followed upwards from one object. The limit also ends a loop of owners.
const LONGEST_CHAIN: usize = 8;
const LOOKUPS_AT_ONCE: usize = 8;
/// Verdicts are forgotten beyond this many, so that churn cannot grow them without end.
const MAX_VERDICTS: usize = 100_000;
/// A watch can show an object before the answer to its create has come. That answer is given this long.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Own,
    Foreign,
    /// The chain ends at an object that has the run's label, but that the run is not known to have created.
    Labelled,
    /// An owner is gone, or may not be read.
    Broken,
}

pub(super) struct Lineage {
    shared: Arc<Shared>,
    /// Whether each owner that had to be looked up is the run's, by its uid. The lock is held for one lookup.
    verdicts: Mutex<HashMap<String, bool>>,
    lookups: Semaphore,
}

/// Whether an object is the run's, if the state alone can tell.
pub(super) fn is_own_at_a_glance(state: &State, table: TableId, object: &Observed) -> Option<bool> {
    let has_own_owner = object.owner.as_ref().is_some_and(|owner| state.has_created(owner));
    if has_own_owner || state.has_made(&object.key, &object.uid) || state.is_claim_of_own_set(table, object) {
        return Some(true);
    }

    match object.owner {
        None if !state.is_own(object) => Some(false),
        None if !state.is_foreign(table, object) => Some(true),
        _ => None,
    }
}

impl Lineage {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, verdicts: Mutex::default(), lookups: Semaphore::new(LOOKUPS_AT_ONCE) }
    }

    /// Without a run, every object counts.
    pub async fn is_own(&self, object: &Metadata) -> Result<bool> {
        if self.shared.stamp.run_id.is_none() {
            return Ok(true);
        }

        let mut pause = Duration::from_millis(1);
        loop {
            match self.judge(object, LONGEST_CHAIN).await? {
                Verdict::Labelled if pause < PATIENCE => tokio::time::sleep(pause).await,
                // An owner that is gone does not speak against the label of what it owned.
                Verdict::Broken => return Ok(self.has_label(object)),
                verdict => return Ok(verdict == Verdict::Own),
            }
            pause *= 2;
        }
    }

    fn has_label(&self, object: &Metadata) -> bool {
        object.labels.get(RUN_LABEL) == self.shared.stamp.run_id.as_ref()
    }

    async fn judge(&self, object: &Metadata, steps_left: usize) -> Result<Verdict> {
        if self.is_known_as_own(&object.key(), &object.uid) {
            return Ok(Verdict::Own);
        }

        let owners = &object.owner_references;
        let controller = owners.iter().find(|owner| owner.controller == Some(true));
        match controller.or(owners.first()) {
            Some(owner) if steps_left > 0 => Box::pin(self.judge_owner(owner, &object.namespace, steps_left)).await,
            None if self.has_label(object) => Ok(Verdict::Labelled),
            _ => Ok(Verdict::Foreign),
        }
    }

    async fn judge_owner(&self, owner: &OwnerReference, namespace: &str, steps_left: usize) -> Result<Verdict> {
        let Shared { discovery, control, .. } = &*self.shared;
        let keys = [Key::new(namespace, &owner.name), Key::new("", &owner.name)];
        if keys.iter().any(|key| self.is_known_as_own(key, &owner.uid)) {
            return Ok(Verdict::Own);
        }

        // Siblings wait here, and then find the verdict that the first of them has looked up.
        let permit = self.lookups.acquire().await;
        if let Some(is_own) = self.verdicts.lock().get(&owner.uid) {
            return Ok(if *is_own { Verdict::Own } else { Verdict::Foreign });
        }

        let Ok(resource) = discovery.resource(&owner.api_version, &owner.kind).await else {
            return Ok(Verdict::Broken);
        };
        let key = if resource.namespaced { &keys[0] } else { &keys[1] };
        let found = match control.metadata(&resource, key).await {
            Ok(Some(found)) if found.uid == owner.uid => found,
            Err(failure) if !failure.is(403) => return Err(failure.into()),
            _ => return Ok(Verdict::Broken),
        };
        drop(permit);

        let verdict = self.judge(&found, steps_left - 1).await?;
        if matches!(verdict, Verdict::Own | Verdict::Foreign) {
            self.remember(found.uid, verdict == Verdict::Own);
        }
        Ok(verdict)
    }

    fn is_known_as_own(&self, key: &Key, uid: &str) -> bool {
        self.shared.tracker.read(|state| {
            let mut namesakes = state.namesakes(key).filter(|(_, object)| *object.uid == *uid);
            state.has_created(uid)
                || namesakes.any(|(table, object)| is_own_at_a_glance(state, table, object) == Some(true))
        })
    }

    fn remember(&self, uid: String, is_own: bool) {
        let mut verdicts = self.verdicts.lock();
        if verdicts.len() == MAX_VERDICTS {
            verdicts.clear();
        }
        verdicts.insert(uid, is_own);
    }
}
