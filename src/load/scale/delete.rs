//! Deletes members: those that `scale` has too many of, or all of a selection.

use std::sync::Arc;

use super::Scaler;
use crate::{
    api::{Call, Key, Resource},
    error::Result,
    load::{
        target::{Chosen, Target},
        unattended::{self, Doomed},
        writer::Action,
    },
    metrics::{Scope, Verb},
    request::Write,
    schedule::Pace,
    state::{Claim, DeleteClaim, State},
};

/// A member that is to be deleted.
pub(super) struct Removal {
    pub claim: Claim,
    pub uid: Arc<str>,
}

impl Scaler {
    /// Deletes every member that is still there, and never a later object of its name.
    pub async fn delete_members(&self, target: &Target, pace: Pace, scope: Scope) -> Result<()> {
        let mut removals = Vec::new();
        for member in self.cache.members(target).await?.iter() {
            let claim = self.cache.caught_up(target, |state| claim_if_same(state, target, member)).await?;
            if let DeleteClaim::Claimed { uid } = claim {
                removals.push(Removal { claim: Claim::new(&self.tracker, target.table, member.key.clone()), uid });
            }
        }

        if removals.is_empty() {
            self.audit.warn(format!("{target} has no members, so there was nothing to delete"));
            return Ok(());
        }
        self.delete(Action { name: "delete", target, pace, scope }, removals).await
    }

    pub(super) async fn delete(&self, action: Action<'_>, removals: Vec<Removal>) -> Result<()> {
        let target = action.target;
        let keys: Vec<Key> = removals.iter().map(|removal| removal.claim.key().clone()).collect();
        self.before_deletes(target, &keys, action.scope).await;

        // This comes first, so that no deletion's time includes the wait for it.
        if unattended::needs_release(&self.control, &target.resource).await? {
            let doomed =
                removals.iter().map(|Removal { claim, uid }| Doomed { key: claim.key().clone(), uid: uid.clone() });
            unattended::release(&self.control, &target.resource, doomed.collect()).await?;
        }

        let route = self.writer.route(Verb::Delete, target);
        let writes = removals.into_iter().map(|Removal { claim, uid }| {
            let call = Call::delete(&target.resource, claim.key(), &uid, false);
            Ok(Write::claimed(&route, claim, call))
        });
        self.writer.perform(action, writes).await?;

        self.after_deletes(target, keys).await
    }

    /// Notes what will follow from deleting these members. Pods that take the place of lost ones belong to `scope`.
    pub(super) async fn before_deletes(&self, target: &Target, keys: &[Key], scope: Scope) {
        self.collector.before_deletes(target).await;

        if target.resource == Resource::nodes() {
            self.writer.blame_pods_on(keys, scope);
        } else if target.resource == Resource::pods() {
            let cause = self.writer.cause_now(scope);
            self.tracker.edit(|state| state.blame_owners_of(target.table, keys, cause));
        } else if target.resource == Resource::namespaces() {
            self.namespaces.forget(keys).await;
        }
    }

    pub(super) async fn after_deletes(&self, target: &Target, mut keys: Vec<Key>) -> Result<()> {
        if target.resource != Resource::namespaces() {
            return Ok(());
        }

        self.tracker.read(|state| keys.retain(|key| state[target.table].is_being_removed(key)));
        self.namespaces.release(&keys).await
    }
}

fn claim_if_same(state: &mut State, target: &Target, member: &Chosen) -> Option<DeleteClaim> {
    let is_same = state.object(target.table, &member.key).is_some_and(|object| object.uid == member.uid);
    if !is_same {
        return Some(DeleteClaim::NotAMember);
    }
    state.claim_delete(target.table, &member.key)
}
