//! Writes that hold only for the version of an object that was read.
//!
//! Three kinds of write need that. A change to someone else's object must be known exactly, to be put back. The server
//! ignores the uid in a write to a custom resource's `/scale` or `/status`, which could then hit a later object of that
//! name. And beside real nodes, a patch must not undo what keeps the run's objects apart from them. A patch that takes
//! two requests, since it changes the status and more, goes the same way.
//!
//! The objects are read before a call's first write is due, so that the read is no part of the write's latency.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::{
    borrowed::{Borrowed, Part},
    edit,
    target::{Chosen, Target},
};
use crate::{
    api::{Api, Call, Discovery, Failure, Key, Resource},
    context::Audit,
    error::{Error, Result},
    request::{ReadAhead, Revision, changes_only_status},
    state::{State, Tracker},
    template::{Jq, Stamp},
};

const READS_AT_ONCE: usize = 32;

/// It is boxed, since most members of a large group have none.
type Guarded = Option<Box<Revision>>;

pub(crate) struct Guard {
    audit: Arc<Audit>,
    control: Api,
    discovery: Arc<Discovery>,
    tracker: Arc<Tracker>,
    borrowed: Arc<Borrowed>,
    stamp: Stamp,
}

impl Guard {
    pub(super) fn new(
        audit: Arc<Audit>,
        control: Api,
        discovery: Arc<Discovery>,
        tracker: Arc<Tracker>,
        borrowed: Arc<Borrowed>,
        stamp: Stamp,
    ) -> Self {
        Self { audit, control, discovery, tracker, borrowed, stamp }
    }

    /// Gives each member its guarded write, or `None` if a plain write will do or it has no fixed patch.
    ///
    /// `patch_at` gives the patch for a position among the members.
    pub(super) async fn fixed<'a>(
        &self,
        target: &Target,
        members: &[Chosen],
        part: Part,
        patch_at: impl Fn(usize) -> Option<&'a Value>,
    ) -> Result<Vec<Guarded>> {
        self.prepare_loans(target, members).await?;

        let prepare = |position: usize| self.prepare(target, &members[position], part, patch_at(position));
        Ok(stream::iter(0..members.len()).map(prepare).buffered(READS_AT_ONCE).try_collect().await?)
    }

    async fn prepare_loans(&self, target: &Target, members: &[Chosen]) -> Result<()> {
        if members.iter().any(|member| self.is_foreign(target, member)) {
            self.borrowed.prepare_for(&target.resource).await?;
        }
        Ok(())
    }

    /// Like [`Guard::fixed`], for one object.
    pub async fn fixed_for(&self, target: &Target, member: Chosen, patch: &Value) -> Result<Guarded> {
        let mut guarded = self.fixed(target, &[member], Part::Object, |_| Some(patch)).await?;
        Ok(guarded.pop().flatten())
    }

    async fn prepare(
        &self,
        target: &Target,
        member: &Chosen,
        part: Part,
        patch: Option<&Value>,
    ) -> Result<Guarded, Failure> {
        let Some(patch) = patch else { return Ok(None) };
        let is_foreign = self.is_foreign(target, member);
        let has_status_apart =
            patch.get("status").is_some() && self.discovery.has_subresource(&target.resource, "status").await?;
        let is_split = has_status_apart && !changes_only_status(patch);
        let ignores_uid = (part == Part::Scale || has_status_apart) && !target.resource.checks_uid_of_subresources();
        let may_undo_stamp = !is_foreign && self.stamp.may_be_undone_by(patch, target.resource.is_custom());
        if !is_foreign && !ignores_uid && !may_undo_stamp && !is_split {
            return Ok(None);
        }

        let changes_size = patch["spec"].get("replicas").is_some();
        let stamp = may_undo_stamp.then(|| self.stamp.clone());
        let revision =
            revision_of(&target.resource, member, part, patch.clone(), stamp).with_status_apart(has_status_apart);
        let revision = match self.read_ahead(revision, target, &member.key, part).await {
            Ok(revision) => revision,
            // Someone's workload must never be left at a size that the run cannot take back.
            Err(failure) if is_foreign && changes_size => return Err(failure),
            Err(failure) if may_undo_stamp || is_split => return Err(failure),
            // A role may allow `patch` without `get`.
            Err(failure) if failure.is(403) => {
                if is_foreign {
                    let topic = format!("clean-up cannot put back what the run changes on {target}");
                    self.audit.warn_once(&topic, || failure.to_string());
                }
                return Ok(None);
            }
            Err(failure) => return Err(failure),
        };
        let revision = if is_foreign { self.noted(revision, target, member, part) } else { revision };
        Ok(Some(Box::new(revision)))
    }

    /// The write of a jq expression. It needs the object anyway, so its read is a part of it.
    ///
    /// [`Guard::fixed`] must come first, since it prepares the loans.
    pub(super) fn computed(&self, target: &Target, member: &Chosen, expression: &Jq) -> Revision {
        let expression = expression.clone();
        let uid = member.uid.clone();
        let is_foreign = self.is_foreign(target, member);
        let is_custom = target.resource.is_custom();
        let stamp = self.stamp.clone();

        let revision = Revision::new(&target.resource, move |object| {
            let patch = edit::patch_for(object, &expression, &uid)?;
            let may_undo_stamp = !is_foreign && stamp.may_be_undone_by(&patch, is_custom);
            if may_undo_stamp { edit::kept_apart(object, &patch, &stamp, &uid) } else { Ok(patch) }
        });
        if is_foreign { self.noted(revision, target, member, Part::Object) } else { revision }
    }

    fn is_foreign(&self, target: &Target, member: &Chosen) -> bool {
        self.tracker.read(|state: &State| {
            let object = state.object(target.table, &member.key);
            object.is_some_and(|object| state.is_foreign(target.table, object))
        })
    }

    fn noted(&self, revision: Revision, target: &Target, member: &Chosen, part: Part) -> Revision {
        revision.noted_in(self.borrowed.journal(&target.resource, &member.key, part))
    }

    async fn read_ahead(
        &self,
        revision: Revision,
        target: &Target,
        key: &Key,
        part: Part,
    ) -> Result<Revision, Failure> {
        let call = part.address(Call::read(&target.resource, key));
        let object = match self.control.send_with_retries(&call).await {
            Ok(object) => object,
            // The write finds that too, and counts it as its error.
            Err(failure) if failure.is(404) => return Ok(revision),
            Err(failure) => return Err(failure),
        };

        let tracker = self.tracker.clone();
        let table = target.table;
        let key = key.clone();
        let newest_version = move || tracker.read(|state| state.object(table, &key).map(|object| object.version));
        Ok(revision.with_read_ahead(ReadAhead { object, newest_version: Arc::new(newest_version) }))
    }
}

/// With a `stamp`, the patched object is kept apart from real nodes and pods.
fn revision_of(resource: &Resource, member: &Chosen, part: Part, patch: Value, stamp: Option<Stamp>) -> Revision {
    let member = member.clone();
    let kind = resource.kind.clone();
    let revise = move |object: &Value| {
        if object["metadata"]["uid"] != *member.uid {
            return Err(Error::cluster(format!("{kind} {} is gone, and another object has its name", member.key)));
        }
        match &stamp {
            Some(stamp) => edit::kept_apart(object, &patch, stamp, &member.uid),
            None => Ok(edit::with_uid(&patch, &member.uid)),
        }
    };

    let revision = Revision::new(resource, revise);
    match part {
        Part::Object | Part::Status => revision,
        Part::Scale => revision.of_subresource("scale"),
    }
}
