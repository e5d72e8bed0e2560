//! Making a group have a number of members.

use std::{fmt, sync::Arc};

use serde_json::Value;

use super::{
    Load,
    operation::Operation,
    send::{Claim, Verb, Write},
};
use crate::{
    api::{Call, Resource},
    error::{Error, Result},
    input::duration,
    metrics::Scope,
    names::GROUP_LABEL,
    schedule::Pace,
    state::{Change, Detail, GroupKey, Lifecycle, Shape, TableId},
    template::{Blueprint, GroupName, Kind},
};

/// The parameters of each member.
pub(crate) trait Parameters {
    /// The same `Arc` each time lets one rendering serve all members.
    fn of(&mut self, serial: u64) -> Result<Arc<Value>>;

    /// Those of the first member, to learn from the template what it makes.
    fn sample(&mut self) -> Result<Arc<Value>> {
        self.of(0)
    }
}

impl Parameters for Arc<Value> {
    fn of(&mut self, _: u64) -> Result<Arc<Value>> {
        Ok(self.clone())
    }
}

pub(crate) struct Scaling {
    pub kind: Arc<Kind>,
    pub group: GroupName,
    pub replicas: usize,
    pub pace: Pace,
    pub scope: Scope,
}

/// A group, as later calls refer to it.
#[derive(Clone)]
pub(crate) struct Target {
    pub resource: Resource,
    pub(super) table: TableId,
    pub(super) lifecycle: Arc<Lifecycle>,
    pub(super) group: GroupKey,
}

impl Target {
    pub fn name(&self) -> &str {
        self.group.name()
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.lifecycle.kind, self.name())
    }
}

impl Load {
    /// Returns once every request is answered.
    pub async fn scale(self: &Arc<Self>, scaling: Scaling, parameters: &mut dyn Parameters) -> Result<Target> {
        let (pace, scope) = (scaling.pace, scaling.scope);
        let (mut blueprint, target, change) = self.prepare(scaling, parameters, false).await?;
        let claim = |key| Claim::new(&self.tracker, target.table, key);
        match change {
            Change::Create(members) if members.is_empty() => {}
            Change::Create(members) => {
                let claims: Vec<_> = members.into_iter().map(|(key, serial)| (claim(key), serial)).collect();
                let writes = claims.into_iter().map(|(claim, serial)| {
                    let body = blueprint.render(serial, &parameters.of(serial)?)?;
                    Ok(Write { call: Call::create(&target.resource, &claim.key, body), claim })
                });
                self.prepare_namespace(target.group.namespace()).await?;
                self.touch(&target.resource);
                self.perform(Operation { verb: Verb::Create, target: &target, pace, scope }, writes).await?;
            }
            Change::Delete(members) => {
                let claims: Vec<_> = members.into_iter().map(|(key, uid)| (claim(key), uid)).collect();
                let writes = claims.into_iter().map(|(claim, uid)| {
                    Ok(Write { call: Call::delete(&target.resource, &claim.key, &uid, false), claim })
                });
                self.perform(Operation { verb: Verb::Delete, target: &target, pace, scope }, writes).await?;
                if target.resource == Resource::namespaces() {
                    self.release_namespaces(&target).await?;
                }
            }
        }
        Ok(target)
    }

    /// What `scale` would do, in words. The load is of no further use afterwards.
    pub async fn preview(&self, scaling: Scaling, parameters: &mut dyn Parameters) -> Result<Vec<String>> {
        let (_, target, change) = self.prepare(scaling, parameters, true).await?;
        let describe = |verb: &str, key| format!("{verb} {} {key}", target.resource.kind);
        Ok(match change {
            Change::Create(members) => members.into_iter().map(|(key, _)| describe("create", key)).collect(),
            Change::Delete(members) => members.into_iter().map(|(key, _)| describe("delete", key)).collect(),
        })
    }

    async fn prepare(
        &self,
        scaling: Scaling,
        parameters: &mut dyn Parameters,
        is_preview: bool,
    ) -> Result<(Blueprint, Target, Change)> {
        let Scaling { kind, mut group, replicas, .. } = scaling;
        group.check_size(replicas)?;
        let (is_namespace_named, sample) = (group.namespace.is_some(), parameters.sample()?);
        group.namespace = group.namespace.or(self.placement.forced.clone());
        let mut blueprint = Blueprint::new(kind, group, &sample)?;
        let target = self.locate(&mut blueprint, is_namespace_named, is_preview).await?;
        let change = self.plan(&target, replicas, &blueprint.group).await?;
        // In a run this would hold up other branches, and clean-up undoes a half-made group anyway.
        if let (Change::Create(members), false) = (&change, self.is_timing_states()) {
            blueprint.rehearse(members.iter().map(|(_, serial)| *serial), &sample)?;
        }
        Ok((blueprint, target, change))
    }

    /// Finds the blueprint's resource and namespace, and brings the state up to date with it.
    async fn locate(&self, blueprint: &mut Blueprint, is_namespace_named: bool, is_preview: bool) -> Result<Target> {
        let resource = self.discovery.resource(&blueprint.api_version, &blueprint.object_kind).await?;
        let namespace = &mut blueprint.group.namespace;
        *namespace = match (resource.namespaced, namespace.take()) {
            (true, named) => named.or(Some(self.placement.fallback.clone())),
            (false, Some(named)) if is_namespace_named => {
                return Err(Error::input(format!(
                    "a {} has no namespace, so it cannot be in {named:?}",
                    resource.kind
                )));
            }
            (false, _) => None,
        };
        let group = GroupKey::new(namespace.as_deref().unwrap_or_default(), &blueprint.group.name);
        let shape = Shape::of(&resource);
        let table = match shape {
            _ if self.is_timing_states() => self.watches.follow(&resource).await?,
            // New nodes must not take the addresses of any other.
            Shape::Node => self.watches.list(&resource, "", "").await?,
            // No create will tell that a name is taken.
            _ if is_preview => self.watches.list(&resource, group.namespace(), "").await?,
            _ => self.watches.list(&resource, group.namespace(), &format!("{GROUP_LABEL}={}", group.name())).await?,
        };
        let mut state = self.tracker.lock();
        if shape == Shape::Node {
            for object in state.objects(table) {
                let Detail::Node(node) = &object.detail else { continue };
                let singles = node.addresses.iter().map(|address| (*address).into());
                node.pod_ranges.iter().copied().chain(singles).for_each(|range| self.addresses.reserve(range));
            }
        }
        (blueprint.stamp, blueprint.addresses) = (self.stamp.clone(), self.addresses.clone());
        let states = shape.states().into_iter().filter(|_| self.is_timing_states());
        Ok(Target {
            resource,
            table,
            group,
            lifecycle: Lifecycle::new(&blueprint.kind.name, states, &mut state.metrics),
        })
    }

    async fn plan(&self, target: &Target, replicas: usize, names: &GroupName) -> Result<Change> {
        let timeout = self.limits.wait_timeout.max(self.limits.request_timeout);
        let plan = self
            .tracker
            .until(timeout, |state| state.plan(target.table, &target.group, replicas, |serial| names.member(serial)));
        plan.await.unwrap_or_else(|| {
            Err(Error::cluster(format!(
                "earlier requests for {target} had not shown on the watch after {}",
                duration::show(timeout)
            )))
        })
    }
}
