//! Making a group have a number of members.

use std::sync::Arc;

use serde_json::Value;

use super::{Load, Target, operation::Action};
use crate::{
    api::{Call, Resource},
    error::Result,
    metrics::{Scope, Verb},
    names::GROUP_LABEL,
    request::Write,
    schedule::Pace,
    state::{Change, Claim, Detail, GroupKey, Lifecycle, Shape, State, States},
    template::{Blueprint, GroupName, Kind, Rendered},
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

/// A pod that restarts is never done.
pub(super) fn unlikely_states(target: &Target, member: &Rendered) -> States {
    States::DONE.when(Shape::of(&target.resource) == Shape::Pod && member.restarts)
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
                let claims: Vec<_> = members.into_iter().map(|member| (claim(member.key), member.serial)).collect();
                let route = self.route(Verb::Create, &target);
                let writes = claims.into_iter().map(|(claim, serial)| {
                    let rendered = blueprint.render_member(serial, &parameters.of(serial)?)?;
                    let unlikely = unlikely_states(&target, &rendered);
                    let call = Call::create(&target.resource, claim.key(), rendered.body);
                    Ok(Write::claimed(&route, claim, call).unlikely_to_be(unlikely))
                });
                self.prepare_namespace(target.group.namespace()).await?;
                self.touch(&target.resource);
                self.perform(Action { name: "create", target: &target, pace, scope }, writes).await?;
                self.pass_on_warning(&blueprint);
            }
            Change::Delete(members) => {
                let claims: Vec<_> = members.into_iter().map(|member| (claim(member.key), member.uid)).collect();
                self.note_new_definition(&target).await;
                if target.resource == Resource::nodes() {
                    self.blame_pods_on(claims.iter().map(|(claim, _)| claim.key()), scope);
                }

                let route = self.route(Verb::Delete, &target);
                let writes = claims.into_iter().map(|(claim, uid)| {
                    let call = Call::delete(&target.resource, claim.key(), &uid, false);
                    Ok(Write::claimed(&route, claim, call))
                });
                self.perform(Action { name: "delete", target: &target, pace, scope }, writes).await?;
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
            Change::Create(members) => members.into_iter().map(|member| describe("create", member.key)).collect(),
            Change::Delete(members) => members.into_iter().map(|member| describe("delete", member.key)).collect(),
        })
    }

    async fn prepare(
        &self,
        scaling: Scaling,
        parameters: &mut dyn Parameters,
        is_preview: bool,
    ) -> Result<(Blueprint, Target, Change)> {
        let (replicas, sample) = (scaling.replicas, parameters.sample()?);
        scaling.group.check_size(replicas)?;
        let (mut blueprint, target) = self.blueprint(scaling, &sample, is_preview).await?;
        let plan = |state: &mut State| {
            state.plan(target.table, &target.group, replicas, |serial| blueprint.group.member(serial))
        };
        let change = self.caught_up(&target, plan).await??;
        // In a run this would hold up other branches, and clean-up undoes a half-made group anyway.
        if let (Change::Create(members), false) = (&change, self.is_timing_states()) {
            blueprint.rehearse(members.iter().map(|member| member.serial), &sample)?;
        }
        Ok((blueprint, target, change))
    }

    /// Finds the group's resource and namespace, and brings the state up to date with it.
    pub(super) async fn blueprint(
        &self,
        Scaling { kind, mut group, .. }: Scaling,
        sample: &Value,
        is_preview: bool,
    ) -> Result<(Blueprint, Target)> {
        let named = group.namespace.clone();
        group.namespace = named.clone().or(self.placement.forced.clone());
        let mut blueprint = Blueprint::new(kind.clone(), group, sample)?;
        self.pass_on_warning(&blueprint);

        let resource = self.discovery.resource(&blueprint.api_version, &blueprint.object_kind).await?;
        blueprint.group.namespace =
            self.namespace_for(&resource, if resource.namespaced { blueprint.group.namespace.take() } else { named })?;
        (blueprint.stamp, blueprint.addresses) = (self.stamp.clone(), self.addresses.clone());
        let group = GroupKey::new(blueprint.group.namespace.as_deref().unwrap_or_default(), &blueprint.group.name);
        let target = match self.is_timing_states() {
            true => self.track(&kind.name, &kind.states, resource, group).await?,
            false => self.list_once(&kind.name, resource, group, is_preview).await?,
        };
        self.reserve_addresses(&target);
        Ok((blueprint, target))
    }

    fn pass_on_warning(&self, blueprint: &Blueprint) {
        if let Some(warning) = &blueprint.warning {
            self.context.audit.warn(warning);
        }
    }

    /// Keeps new nodes off the addresses of those that exist.
    pub fn reserve_addresses(&self, target: &Target) {
        if target.resource != Resource::nodes() {
            return;
        }
        self.tracker.read(|state| {
            for object in state.objects(target.table) {
                let Detail::Node(node) = &object.detail else { continue };
                let singles = node.addresses.iter().map(|address| (*address).into());
                node.pod_ranges.iter().copied().chain(singles).for_each(|range| self.addresses.reserve(range));
            }
        });
    }

    async fn list_once(&self, kind: &str, resource: Resource, group: GroupKey, is_preview: bool) -> Result<Target> {
        // New nodes must not take the addresses of any other, and in a preview no create will tell that a name is taken.
        let needs_all = is_preview || resource == Resource::nodes();
        let labels = if needs_all { String::new() } else { format!("{GROUP_LABEL}={}", group.name()) };
        let table = self.watches.list(&resource, group.namespace(), &labels).await?;
        let lifecycle = Lifecycle::untimed(kind);
        Ok(Target { resource, table, lifecycle, group, selection: None })
    }
}
