//! Changing members: their replica counts, their content, and the health of nodes.

use std::{collections::HashSet, sync::Arc};

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::{
    Load, Target,
    borrowed::Undo,
    operation::Operation,
    send::{Request, Verb, Write},
    target::Chosen,
};
use crate::{
    api::{Call, Failure, Key, Patch, Resource},
    error::{Error, Result},
    metrics::Scope,
    schedule::Pace,
    state::{Outage, Shape, States},
    template::Edit,
};

const READS_AT_ONCE: usize = 32;

fn scale_call(resource: &Resource, object: &Chosen, replicas: u64) -> Call {
    let patch = json!({"metadata": {"uid": &*object.uid}, "spec": {"replicas": replicas}});
    Call::patch(resource, &object.key, Patch::Merge, &patch).subresource("scale")
}

fn size_undo(resource: &Resource, object: &Chosen, replicas: u64) -> Undo {
    Undo { call: scale_call(resource, object, replicas), what: format!("{} had {replicas} replicas", object.key) }
}

impl Load {
    async fn scalable_members(&self, target: &Target) -> Result<Arc<[Chosen]>> {
        if !self.discovery.has_subresource(&target.resource, "scale").await? {
            let error = Error::input(format!(
                "a {} has no scale subresource, so {target} has no replicas",
                target.resource.kind
            ));
            return Err(error.hint("scale(kind, name, n) changes how many objects there are"));
        }
        self.members(target).await
    }

    async fn read_replicas(&self, resource: &Resource, key: &Key) -> Result<u64, Failure> {
        let scale: Value = self.control.read(&Call::read(resource, key).subresource("scale")).await?;
        Ok(scale["spec"]["replicas"].as_u64().unwrap_or(0))
    }

    /// The sum of what the members' `/scale` asks for, read afresh.
    pub async fn replicas(&self, target: &Target) -> Result<u64> {
        let members = self.scalable_members(target).await?;
        let counts = stream::iter(members.iter()).map(|member| self.read_replicas(&target.resource, &member.key));
        Ok(counts.buffer_unordered(READS_AT_ONCE).try_fold(0, async |sum, count| Ok(sum + count)).await?)
    }

    pub async fn resize(self: &Arc<Self>, target: &Target, replicas: u64, pace: Pace, scope: Scope) -> Result<()> {
        let members = self.scalable_members(target).await?;
        self.note_borrowed(target, &members).await?;
        members.iter().for_each(|member| self.tracker.lock().mark_emptied(target.table, &member.key, replicas == 0));
        let writes = members.iter().map(|member| {
            Ok(Write::unclaimed(
                Verb::Scale,
                &member.key,
                Request::Ready(scale_call(&target.resource, member, replicas)),
            ))
        });
        self.perform(Operation { verbs: &[Verb::Scale], target, pace, scope }, writes).await
    }

    pub async fn patch(self: &Arc<Self>, target: &Target, edit: &Edit, pace: Pace, scope: Scope) -> Result<()> {
        let members = self.members(target).await?;
        if self.discovery.has_subresource(&target.resource, "scale").await? {
            self.note_borrowed(target, &members).await?;
        }
        let writes = members.iter().map(|member| {
            let request = match edit {
                Edit::Jq(expression) => Request::Edit(expression.clone(), member.uid.clone()),
                Edit::Merge(patch) => {
                    let mut patch = patch.clone();
                    json_patch::merge(&mut patch, &json!({"metadata": {"uid": &*member.uid}}));
                    Request::Ready(Call::patch(&target.resource, &member.key, Patch::Merge, &patch))
                }
            };
            Ok(Write::unclaimed(Verb::Patch, &member.key, request))
        });
        self.perform(Operation { verbs: &[Verb::Patch], target, pace, scope }, writes).await
    }

    async fn note_borrowed(&self, target: &Target, members: &[Chosen]) -> Result<()> {
        let mut borrowed = self.borrowed.lock().await;
        for member in members {
            let is_foreign = {
                let state = self.tracker.lock();
                state.object(target.table, &member.key).is_some_and(|object| !state.is_own(object))
            };
            if is_foreign && !borrowed.sizes.contains_key(&member.uid) {
                let replicas = self.read_replicas(&target.resource, &member.key).await?;
                borrowed.sizes.insert(member.uid.clone(), size_undo(&target.resource, member, replicas));
            }
        }
        Ok(())
    }

    /// The same, for an object that has just been read.
    pub(super) async fn note_borrowed_size(&self, resource: &Resource, key: &Key, object: &Value, replicas: u64) {
        let metadata = &object["metadata"];
        if metadata["labels"][crate::names::RUN_LABEL].as_str() != self.stamp.run_id.as_deref() {
            let object = Chosen {
                key: key.clone(),
                uid: metadata["uid"].as_str().unwrap_or_default().into(),
                was_terminating: false,
            };
            let undo = size_undo(resource, &object, replicas);
            self.borrowed.lock().await.sizes.entry(object.uid).or_insert(undo);
        }
    }

    /// Fails the nodes, or with `None` brings them back.
    pub async fn set_outage(&self, target: &Target, outage: Option<Outage>, scope: Scope) -> Result<()> {
        let keys: HashSet<Key> = self.members(target).await?.iter().map(|member| member.key.clone()).collect();
        self.tracker.change(|state| {
            let is_driven = |key: &Key| state.object(target.table, key).is_none_or(|node| state.is_own(node));
            if Shape::of(&target.resource) != Shape::Node
                || !self.surroundings.has_kubelet
                || !keys.iter().all(is_driven)
            {
                return Err(Error::input(format!(
                    "{target} cannot fail or recover: that is for the run's own nodes, with the fake kubelet on"
                )));
            }
            state.set_outage(target.table, &keys, outage, &target.lifecycle, scope, self.context.clock.now());
            Ok(())
        })?;
        // So that a wait which follows does not find them still ready.
        let is_shown = |state: &mut crate::state::State| {
            let is_ready =
                |key: &Key| state.object(target.table, key).is_some_and(|node| node.holds.has(States::READY));
            (outage != Some(Outage::NotReady) || !keys.iter().any(is_ready)).then_some(())
        };
        self.caught_up(target, is_shown).await
    }
}
