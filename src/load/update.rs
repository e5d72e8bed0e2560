//! Changing members: their replica counts, their content, and the health of nodes.

use std::{collections::HashSet, sync::Arc};

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::{Chosen, Load, Target, Undo, edit, operation::Action};
use crate::{
    api::{Call, Failure, Key, Patch, Resource},
    error::{Error, Result},
    metrics::{Cause, Scope, Verb},
    request::{Revision, Write},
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
        self.warn_if_empty("resize", target, &members);
        self.tracker.edit(|state| {
            members.iter().for_each(|member| state.mark_emptied(target.table, &member.key, replicas == 0));
        });

        let route = self.route(Verb::Scale, target);
        let write =
            |member: &Chosen| Ok(Write::fixed(&route, &member.key, scale_call(&target.resource, member, replicas)));
        self.perform(Action { name: "scale", target, pace, scope }, members.iter().map(write)).await
    }

    pub async fn patch(self: &Arc<Self>, target: &Target, edit: &Edit, pace: Pace, scope: Scope) -> Result<()> {
        let members = self.members(target).await?;
        self.warn_if_empty("patch", target, &members);
        if self.discovery.has_subresource(&target.resource, "scale").await? {
            self.note_borrowed(target, &members).await?;
        }

        let may_taint = match edit {
            Edit::Merge(patch) => patch["spec"]["taints"].is_array(),
            Edit::Jq(expression) => expression.source().contains("taints"),
        };
        if may_taint && target.resource == Resource::nodes() {
            self.blame_pods_on(members.iter().map(|member| &member.key), scope);
        }

        let route = self.route(Verb::Patch, target);
        let writes = members.iter().map(|member| match edit {
            Edit::Jq(expression) => {
                let expression = expression.clone();
                let uid = member.uid.clone();
                let revision =
                    Revision::new(&target.resource, move |object| edit::patch_for(object, &expression, &uid));
                Ok(Write::revising(&route, &member.key, revision))
            }
            Edit::Merge(patch) => {
                let mut patch = patch.clone();
                json_patch::merge(&mut patch, &json!({"metadata": {"uid": &*member.uid}}));
                Ok(Write::fixed(&route, &member.key, Call::patch(&target.resource, &member.key, Patch::Merge, &patch)))
            }
        });
        self.perform(Action { name: "patch", target, pace, scope }, writes).await
    }

    /// These nodes are about to go or to evict their pods. The pods that replace those belong to `scope`.
    pub fn blame_pods_on<'a>(&self, nodes: impl IntoIterator<Item = &'a Key>, scope: Scope) {
        let nodes: HashSet<&Key> = nodes.into_iter().collect();
        let cause = Cause { scope, start: self.context.clock.now(), ..Cause::default() };
        self.tracker.edit(|state| state.blame_pods_on(|node| nodes.contains(node), cause));
    }

    fn warn_if_empty(&self, action: &str, target: &Target, members: &[Chosen]) {
        if members.is_empty() {
            self.context.audit.warn(format!("{target} has no members, so there was nothing to {action}"));
        }
    }

    async fn note_borrowed(&self, target: &Target, members: &[Chosen]) -> Result<()> {
        let foreign: Vec<&Chosen> = self.tracker.read(|state| {
            let is_foreign = |key: &Key| state.object(target.table, key).is_some_and(|object| !state.is_own(object));
            members.iter().filter(|member| is_foreign(&member.key)).collect()
        });

        for member in foreign {
            if self.borrowed.lock().sizes.contains_key(&member.uid) {
                continue;
            }
            let replicas = self.read_replicas(&target.resource, &member.key).await?;
            // Another branch may have noted it meanwhile, and changed it since. The first note stands.
            let undo = size_undo(&target.resource, member, replicas);
            self.borrowed.lock().sizes.entry(member.uid.clone()).or_insert(undo);
        }
        Ok(())
    }

    /// The same, for an object that has just been read.
    pub fn note_borrowed_size(&self, resource: &Resource, key: &Key, object: &Value, replicas: u64) {
        let metadata = &object["metadata"];
        if metadata["labels"][crate::names::RUN_LABEL].as_str() != self.stamp.run_id.as_deref() {
            let object = Chosen {
                key: key.clone(),
                uid: metadata["uid"].as_str().unwrap_or_default().into(),
                was_terminating: false,
            };
            let undo = size_undo(resource, &object, replicas);
            self.borrowed.lock().sizes.entry(object.uid).or_insert(undo);
        }
    }

    /// Fails the nodes, or with `None` brings them back.
    pub async fn set_outage(&self, target: &Target, outage: Option<Outage>, scope: Scope) -> Result<()> {
        let members = self.members(target).await?;
        self.warn_if_empty(if outage.is_some() { "fail" } else { "recover" }, target, &members);

        let keys: HashSet<Key> = members.iter().map(|member| member.key.clone()).collect();
        let cause = Cause { scope, start: self.context.clock.now(), ..Cause::default() };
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
            state.set_outage(target.table, &keys, outage, &target.lifecycle, cause);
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
