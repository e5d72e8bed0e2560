//! Tells the run's objects from those of others.
//!
//! An object is the run's if the run created it, whatever its labels say, or if a controller made it for such an
//! object. The label alone proves nothing while the run's ledger is at hand, since a copy of an object has it too.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::{Sweeper, places::Stage};
use crate::{
    api::{Failure, Key, Metadata, OwnerReference, Query, Resource},
    names::{LEASE_NAMESPACE, RUN_LABEL},
    state::possible_sets_of,
};

/// The most owners that are followed upwards from one object. The limit also ends a loop of owners.
const LONGEST_CHAIN: usize = 8;

/// The little that clean-up keeps of one of the run's objects.
pub(super) struct Own {
    pub key: Key,
    pub uid: Arc<str>,
    pub is_terminating: bool,
    /// The object is terminating, and its grace period is still to run.
    pub has_grace: bool,
    pub has_label: bool,
    pub finalizers: Box<[String]>,
}

/// The objects of one resource that concern clean-up.
#[derive(Default)]
pub(super) struct Sorted {
    pub own: Vec<Own>,
    /// The objects of others that have the run's label.
    pub copies: Vec<Key>,
}

/// What clean-up has learned about who owns what.
#[derive(Default)]
pub(super) struct Lineage {
    /// The uids of what clean-up has set out to delete.
    pub doomed: HashSet<Arc<str>>,
    /// Whether each owner that had to be looked up is the run's, by its uid.
    owners: HashMap<String, bool>,
    /// Whether each StatefulSet and Service is the run's. Only a name links them to their claims and Endpoints.
    stateful_sets: HashMap<Key, bool>,
    services: HashMap<Key, bool>,
}

impl Lineage {
    /// A set that is still there is judged again when it is listed, since someone else may have taken its name.
    pub fn with_own_sets(keys: Vec<Key>) -> Self {
        let stateful_sets = keys.into_iter().map(|key| (key, true)).collect();
        Self { stateful_sets, ..Self::default() }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    Own,
    Foreign,
    /// The object is the run's if all its owners are.
    AsItsOwners,
}

enum Listed {
    Own(Own),
    Unsure(Box<Metadata>),
}

impl Sweeper {
    /// Lists a resource, and picks out what is the run's.
    pub(super) async fn sort_out(&self, query: Query<'_>) -> Result<Sorted, Failure> {
        let resource = query.resource;
        let pick = |object: Metadata| {
            let verdict = self.judge(resource, &object);
            self.note_namesake(resource, &object, verdict == Verdict::Own);
            match verdict {
                Verdict::Own => Some(Listed::Own(self.own(object))),
                _ if self.has_label(&object) => Some(Listed::Unsure(Box::new(object))),
                _ => None,
            }
        };

        let mut sorted = Sorted::default();
        for listed in self.api.pick_from_metadata(query, pick).await? {
            match listed {
                Listed::Own(own) => sorted.own.push(own),
                Listed::Unsure(object) if self.is_own(resource, &object).await? => {
                    self.note_namesake(resource, &object, true);
                    sorted.own.push(self.own(*object));
                }
                Listed::Unsure(object) => sorted.copies.push(object.key()),
            }
        }
        Ok(sorted)
    }

    fn own(&self, object: Metadata) -> Own {
        Own {
            key: object.key(),
            uid: object.uid.as_str().into(),
            is_terminating: object.deletion_timestamp.is_some(),
            has_grace: object.deletion_grace_period_seconds.is_some_and(|seconds| seconds > 0),
            has_label: self.has_label(&object),
            finalizers: object.finalizers.into(),
        }
    }

    pub(super) async fn is_own(&self, resource: &Resource, object: &Metadata) -> Result<bool, Failure> {
        match self.judge(resource, object) {
            Verdict::AsItsOwners => self.are_owners_own(object, LONGEST_CHAIN).await,
            verdict => Ok(verdict == Verdict::Own),
        }
    }

    fn has_label(&self, object: &Metadata) -> bool {
        object.labels.get(RUN_LABEL) == Some(&self.run_id)
    }

    /// Judges an object as far as that needs no request.
    pub(super) fn judge(&self, resource: &Resource, object: &Metadata) -> Verdict {
        let key = object.key();
        let is_made = self.tracker.as_ref().is_some_and(|run| run.read(|state| state.has_made(&key, &object.uid)));
        if is_made || self.is_controlled_by_doomed(object) {
            return Verdict::Own;
        }

        if !self.has_label(object) {
            return Verdict::Foreign;
        }
        if self.trusts_label || self.may_be_from_lost_create(resource, object) {
            return Verdict::Own;
        }
        if !object.owner_references.is_empty() {
            return Verdict::AsItsOwners;
        }
        if self.is_from_controller(resource, &key) { Verdict::Own } else { Verdict::Foreign }
    }

    /// Whether a controller made the object for deleted ones, so that the garbage collector would remove it anyway.
    fn is_controlled_by_doomed(&self, object: &Metadata) -> bool {
        let lineage = self.lineage.lock();
        object.has_controller() && object.owner_references.iter().all(|owner| lineage.doomed.contains(&*owner.uid))
    }

    fn may_be_from_lost_create(&self, resource: &Resource, object: &Metadata) -> bool {
        let Some(tracker) = &self.tracker else { return false };
        tracker.read(|state| state.may_have_made(&resource.kind, &object.key()))
    }

    /// Judges an object that has the label and no owner, and that the run did not create.
    ///
    /// Only a name can link it to the run. Anything else may be a copy, even of something that a controller made.
    fn is_from_controller(&self, resource: &Resource, key: &Key) -> bool {
        let lineage = self.lineage.lock();
        match (resource.group(), &*resource.plural) {
            ("", "persistentvolumeclaims") => is_of_own_set(key, &lineage.stateful_sets) == Some(true),
            ("", "endpoints") => lineage.services.get(key) == Some(&true),
            _ => Stage::of(resource) == Stage::Leases && key.namespace() == LEASE_NAMESPACE,
        }
    }

    fn note_namesake(&self, resource: &Resource, object: &Metadata, is_own: bool) {
        match (resource.group(), &*resource.plural) {
            ("apps", "statefulsets") => self.lineage.lock().stateful_sets.insert(object.key(), is_own),
            ("", "services") => self.lineage.lock().services.insert(object.key(), is_own),
            _ => None,
        };
    }

    async fn are_owners_own(&self, object: &Metadata, steps_left: usize) -> Result<bool, Failure> {
        if steps_left == 0 || object.owner_references.is_empty() {
            return Ok(false);
        }

        for owner in &object.owner_references {
            let is_own = match self.known_owner(owner) {
                Some(is_own) => is_own,
                None => Box::pin(self.look_up_owner(owner, &object.namespace, steps_left)).await?,
            };
            self.lineage.lock().owners.insert(owner.uid.clone(), is_own);
            if !is_own {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn known_owner(&self, owner: &OwnerReference) -> Option<bool> {
        let lineage = self.lineage.lock();
        if lineage.doomed.contains(&*owner.uid) {
            return Some(true);
        }
        lineage.owners.get(&owner.uid).copied()
    }

    /// An owner that is gone, or that cannot be read, does not speak against the label of what it owns.
    async fn look_up_owner(&self, owner: &OwnerReference, namespace: &str, steps_left: usize) -> Result<bool, Failure> {
        let Ok(resource) = self.discovery.resource(&owner.api_version, &owner.kind).await else { return Ok(true) };
        let key = Key::new(if resource.namespaced { namespace } else { "" }, &owner.name);

        let found = match self.api.metadata(&resource, &key).await {
            Ok(Some(found)) if found.uid == owner.uid => found,
            Err(failure) if !failure.is(403) => return Err(failure),
            _ => return Ok(true),
        };
        if self.judge(&resource, &found) == Verdict::Own {
            return Ok(true);
        }

        // An operator need not label what it puts between the run's object and its pods.
        self.are_owners_own(&found, steps_left - 1).await
    }
}

/// Whether a claim is named `TEMPLATE-SET-ORDINAL` after one of the run's StatefulSets, or after someone else's.
fn is_of_own_set(claim: &Key, stateful_sets: &HashMap<Key, bool>) -> Option<bool> {
    // Someone else's set wins.
    possible_sets_of(claim).filter_map(|set| stateful_sets.get(&set).copied()).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_belongs_to_the_set_in_its_name() {
        let sets = HashMap::from([(Key::new("ns", "db-1"), true), (Key::new("ns", "copy-db-1"), false)]);
        let cases = [
            ("my-data-db-1-0", Some(true)),
            ("data-copy-db-1-0", Some(false)),
            ("data-db-1-backup", None),
            ("data-web-0", None),
        ];
        for (name, expected) in cases {
            assert_eq!(is_of_own_set(&Key::new("ns", name), &sets), expected, "{name}");
        }
    }
}
