//! The commands that change members: their replica counts and their content.

use std::{collections::HashMap, sync::Arc};

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::{
    borrowed::Part,
    cache::Cache,
    edit,
    guard::Guard,
    replicas,
    shared::Shared,
    target::{Chosen, Target},
    writer::{Action, Writer},
};
use crate::{
    api::{Api, Call, Discovery, Patch, Resource},
    context::Audit,
    error::{Error, Result},
    metrics::{Scope, Verb},
    request::Write,
    schedule::Pace,
    state::Tracker,
    template::Edit,
};

const READS_AT_ONCE: usize = 32;

/// What a call gives the members: one thing to all, or one to each member of a selection, in the order of their keys.
pub(crate) enum PerMember<T> {
    Same(T),
    Each(Vec<T>),
}

impl<T> PerMember<T> {
    fn at(&self, position: usize) -> &T {
        match self {
            Self::Same(same) => same,
            Self::Each(each) => &each[position],
        }
    }

    pub fn all(&self) -> &[T] {
        match self {
            Self::Same(same) => std::slice::from_ref(same),
            Self::Each(each) => each,
        }
    }
}

pub(crate) struct Updater {
    audit: Arc<Audit>,
    control: Api,
    tracker: Arc<Tracker>,
    discovery: Arc<Discovery>,
    cache: Arc<Cache>,
    writer: Arc<Writer>,
    guard: Arc<Guard>,
}

impl Updater {
    pub(super) fn new(shared: &Shared) -> Self {
        Self {
            audit: shared.context.audit.clone(),
            control: shared.control.clone(),
            tracker: shared.tracker.clone(),
            discovery: shared.discovery.clone(),
            cache: shared.cache.clone(),
            writer: shared.writer.clone(),
            guard: shared.guard.clone(),
        }
    }

    /// The sum of the replicas that the members ask for, read afresh.
    pub async fn replicas(&self, target: &Target) -> Result<u64> {
        let members = self.scalable_members(target).await?;

        let read = |member: &Chosen| {
            let key = member.key.clone();
            async move { replicas::read(&self.control, &target.resource, &key).await }
        };
        let counts = stream::iter(members.iter()).map(read).buffer_unordered(READS_AT_ONCE);
        Ok(counts.try_fold(0, async |sum, count| Ok(sum + count)).await?)
    }

    /// Gives each member its count of replicas.
    pub async fn resize(&self, target: &Target, counts: &PerMember<usize>, pace: Pace, scope: Scope) -> Result<()> {
        let members = self.scalable_members(target).await?;
        target.warn_if_empty(&members, "resize", &self.audit);

        let mut patches = HashMap::new();
        for count in counts.all() {
            patches.entry(count).or_insert_with(|| json!({"spec": {"replicas": count}}));
        }
        let patch_at = |position| &patches[counts.at(position)];
        let guarded = self.guard.fixed(target, &members, Part::Scale, |position| Some(patch_at(position))).await?;

        self.tracker.edit(|state| {
            for (position, member) in members.iter().enumerate() {
                state.mark_emptied(target.table, &member.key, *counts.at(position) == 0);
            }
        });

        let route = self.writer.route(Verb::Scale, target);
        let writes = guarded.into_iter().enumerate().map(|(position, guarded)| {
            let member = &members[position];
            Ok(match guarded {
                Some(revision) => Write::revising(&route, &member.key, *revision),
                None => {
                    Write::fixed(&route, &member.key, plain(target, member, patch_at(position)).subresource("scale"))
                }
            })
        });
        self.writer.perform(Action { name: "scale", target, pace, scope }, writes).await
    }

    async fn scalable_members(&self, target: &Target) -> Result<Arc<[Chosen]>> {
        if !self.discovery.has_subresource(&target.resource, "scale").await? {
            let kind = &target.resource.kind;
            let error = Error::input(format!("a {kind} has no scale subresource, so {target} has no replicas"));
            return Err(error.hint("scale(kind, name, n) changes how many objects there are"));
        }

        self.cache.members(target).await
    }

    pub async fn patch(&self, target: &Target, edits: &PerMember<Edit>, pace: Pace, scope: Scope) -> Result<()> {
        let members = self.cache.members(target).await?;
        target.warn_if_empty(&members, "patch", &self.audit);

        if target.resource == Resource::pods() {
            self.tracker.edit(|state| {
                for member in members.iter() {
                    state.keep_as_own(target.table, &member.key, &member.uid);
                }
            });
        }

        let patch_at = |position| if let Edit::Merge(patch) = edits.at(position) { Some(patch) } else { None };
        let guarded = self.guard.fixed(target, &members, Part::Object, patch_at).await?;

        // A taint can evict a node's pods.
        if target.resource == Resource::nodes() && edits.all().iter().any(may_taint) {
            self.writer.blame_pods_on(members.iter().map(|member| &member.key), scope);
        }

        let has_status_apart = self.discovery.has_subresource(&target.resource, "status").await?;
        let route = self.writer.route(Verb::Patch, target);
        let writes = guarded.into_iter().enumerate().map(|(position, guarded)| {
            let member = &members[position];
            let key = &member.key;
            Ok(match (edits.at(position), guarded) {
                (_, Some(revision)) => Write::revising(&route, key, *revision),
                (Edit::Jq(expression), None) => {
                    let revision = self.guard.computed(target, member, expression);
                    Write::revising(&route, key, revision.with_status_apart(has_status_apart))
                }
                (Edit::Merge(patch), None) if has_status_apart && patch.get("status").is_some() => {
                    Write::fixed(&route, key, plain(target, member, patch).subresource("status"))
                }
                (Edit::Merge(patch), None) => Write::fixed(&route, key, plain(target, member, patch)),
            })
        });
        self.writer.perform(Action { name: "patch", target, pace, scope }, writes).await
    }
}

fn may_taint(edit: &Edit) -> bool {
    match edit {
        Edit::Merge(patch) => patch["spec"]["taints"].is_array(),
        Edit::Jq(expression) => expression.source().contains("taints"),
    }
}

/// The write holds only for the member's uid, and not for a later object of its name.
fn plain(target: &Target, member: &Chosen, patch: &Value) -> Call {
    Call::patch(&target.resource, &member.key, Patch::Merge, &edit::with_uid(patch, &member.uid))
}
