//! One pass through some resources: it lists each, deletes what is the run's, and waits for nothing.

use std::collections::HashSet;

use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tracing::{debug, info};

use super::{
    Sweeper,
    ownership::{Own, Sorted},
    places::{Place, Reason, Stage},
    throttle::CONCURRENCY,
};
use crate::{
    api::{Call, Failure, Query, Resource},
    error::Result,
    load::unattended::{self, Doomed},
    names::RUN_LABEL,
};

/// One object that a webhook protects must not keep the others. After this many refusals, it is about them all.
const MOST_REFUSALS: usize = 100;

/// The run's objects of one resource that a pass has found. It has asked for the deletion of each.
pub(super) struct Left<'a> {
    pub place: &'a Place,
    pub count: usize,
    pub example: Own,
}

impl Sweeper {
    /// Goes on after a resource that is forbidden or broken, and notes that fault. Fails if the cluster is away.
    ///
    /// An empty `namespace` means all of them.
    pub(super) async fn pass<'a>(&self, places: &[&'a Place], namespace: &str) -> Result<Vec<Left<'a>>> {
        let mut left = Vec::new();
        let mut occupied = HashSet::new();
        let mut deleted_namespaces = Vec::new();

        for &place in places {
            let mut objects = match self.delete_all(place, namespace).await {
                Ok(objects) => objects,
                Err(failure) => {
                    self.give_up_on(place, failure).await?;
                    continue;
                }
            };

            for object in &objects {
                if !occupied.contains(object.key.namespace()) {
                    occupied.insert(object.key.namespace().to_owned());
                }
            }
            if Stage::of(&place.resource) == Stage::Namespaces {
                deleted_namespaces.extend(objects.iter().map(|object| object.key.clone()));
                self.notes.lock().deleted_namespaces.extend(deleted_namespaces.iter().cloned());
            }

            let count = objects.len();
            if count > 0 {
                left.push(Left { place, count, example: objects.swap_remove(0) });
            }
        }

        deleted_namespaces.retain(|namespace| !occupied.contains(namespace.name()));
        if let Err(failure) = self.finalize_unattended(deleted_namespaces).await {
            let namespaces = Place { resource: Resource::namespaces(), reason: Reason::Caused };
            self.give_up_on(&namespaces, failure).await?;
        }
        Ok(left)
    }

    /// Keeps later passes out of a resource, and notes why.
    async fn give_up_on(&self, place: &Place, failure: Failure) -> Result<()> {
        let is_passing = failure.is_transient() || failure.is(401);
        if is_passing && !self.api.is_up_despite(&failure).await {
            return Err(failure.into());
        }

        let resource = &place.resource;
        self.notes.lock().given_up.insert(resource.clone());
        match place.reason {
            // The resource is not served, or its CRD is gone and its objects with it.
            _ if failure.is(404) => {}
            Reason::Attached if failure.is(403) => debug!("{} is forbidden: leaving it to controllers", failure.call()),
            Reason::Unowned if failure.is(403) => {
                let warning = format!("any {} that controllers made for the run stay: {failure}", resource.plural);
                self.context.audit.conclude(warning);
            }
            _ => self.notes.lock().faults.push(failure.into()),
        }
        Ok(())
    }

    /// Gives the objects that were still there, apart from those that must stay.
    async fn delete_all(&self, place: &Place, namespace: &str) -> Result<Vec<Own>, Failure> {
        let resource = &place.resource;
        if self.notes.lock().given_up.contains(resource) {
            return Ok(Vec::new());
        }

        let mut objects = self.find(resource, namespace).await?;
        // A namespace that the script deletes takes everything with it.
        if namespace.is_empty() {
            self.spare_those_in_use(resource, &mut objects).await?;
        }
        self.lineage.lock().doomed.extend(objects.iter().map(|object| object.uid.clone()));

        // A pod may be terminating with its grace period still to run and no kubelet to end it, so it is deleted again.
        let is_pods = Stage::of(resource) == Stage::Pods;
        let needs_delete = |object: &&Own| !object.is_terminating || (is_pods && object.has_grace);
        let to_delete: Vec<&Own> = objects.iter().filter(needs_delete).collect();
        if !to_delete.is_empty() {
            self.delete_each(resource, &to_delete, is_pods).await?;
        }

        self.lift_protection(resource, &objects).await?;
        Ok(objects)
    }

    async fn lift_protection(&self, resource: &Resource, deleted: &[Own]) -> Result<(), Failure> {
        let Some(finalizer) = unattended::protection_of(resource) else { return Ok(()) };

        let protected = deleted.iter().filter(|object| object.finalizers.iter().any(|name| name == finalizer));
        let doomed: Vec<_> =
            protected.map(|object| Doomed { key: object.key.clone(), uid: object.uid.clone() }).collect();

        if !doomed.is_empty() && unattended::needs_release(&self.throttle, resource).await? {
            unattended::release(&self.throttle, resource, doomed).await?;
        }
        Ok(())
    }

    /// Lists every object at first, since the run's may have lost its label. Later lists need only the labelled ones.
    async fn find(&self, resource: &Resource, namespace: &str) -> Result<Vec<Own>, Failure> {
        let is_all_labelled = self.notes.lock().all_labelled.contains(resource);
        let labels = if is_all_labelled { format!("{RUN_LABEL}={}", self.run_id) } else { String::new() };
        let Sorted { own, copies } = self.sort_out(Query { resource, namespace, labels: &labels, fields: "" }).await?;

        // What holds for one namespace says nothing about the next.
        if namespace.is_empty() {
            let mut notes = self.notes.lock();
            notes.copies.insert(resource.qualified_name(), copies);
            if own.iter().all(|object| object.has_label) {
                notes.all_labelled.insert(resource.clone());
            }
        }
        Ok(own)
    }

    async fn delete_each(&self, resource: &Resource, objects: &[&Own], at_once: bool) -> Result<(), Failure> {
        info!(objects = objects.len(), "clean up {}", resource.plural);
        let activity = self.context.board.begin(format!("clean up {}", resource.plural), objects.len());
        let refusals = Mutex::new(Vec::new());

        let delete = async |object: &&Own| {
            let answer = self.throttle.send(&Call::delete(resource, &object.key, &object.uid, at_once)).await;
            activity.advance();

            let failure = match answer {
                Err(failure) if !failure.is_gone() => failure,
                _ => return Ok(()),
            };
            let mut refusals = refusals.lock();
            if failure.is_transient() || failure.is(401) || refusals.len() >= MOST_REFUSALS {
                return Err(failure);
            }
            refusals.push(failure);
            Ok(())
        };
        stream::iter(objects).map(Ok).try_for_each_concurrent(CONCURRENCY, delete).await?;

        match refusals.into_inner().into_iter().next() {
            Some(first) => Err(first),
            None => Ok(()),
        }
    }
}
