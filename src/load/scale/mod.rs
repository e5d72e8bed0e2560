//! The `scale` command, which makes a group have a number of members.

mod churn;

use std::sync::Arc;

use serde_json::Value;
use tracing::info;

use super::{
    cache::Cache,
    collector::CollectorCheck,
    creations::Creations,
    namespaces::Namespaces,
    shared::Shared,
    target::Target,
    unattended::{self, Doomed},
    writer::{Action, Writer},
};
use crate::{
    api::{Api, Call, Discovery, Key, Resource},
    context::Audit,
    error::Result,
    metrics::{Scope, Verb},
    names::GROUP_LABEL,
    request::Write,
    schedule::Pace,
    state::{Change, Claim, Detail, GroupKey, NewMember, OldMember, Shape, State, States, Tracker},
    template::{Addresses, Blueprint, GroupName, Kind, Rendered, Stamp},
};

/// The parameters of each member.
pub(crate) trait Parameters {
    /// Giving the same `Arc` each time lets one rendering serve all members.
    fn of(&mut self, serial: u64) -> Result<Arc<Value>>;

    /// The parameters of the first member, which are rendered to learn what the template makes.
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

/// Whether the planned requests will be sent.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Send,
    Preview,
}

/// A group that has been looked up in the cluster, with the template of its members.
struct Group {
    blueprint: Blueprint,
    target: Target,
}

struct Plan {
    group: Group,
    change: Change,
}

pub(crate) struct Scaler {
    audit: Arc<Audit>,
    control: Api,
    tracker: Arc<Tracker>,
    discovery: Arc<Discovery>,
    cache: Arc<Cache>,
    writer: Arc<Writer>,
    creations: Arc<Creations>,
    namespaces: Arc<Namespaces>,
    collector: CollectorCheck,
    stamp: Stamp,
    /// The node addresses and pod ranges that are taken.
    addresses: Addresses,
}

impl Scaler {
    pub(super) fn new(shared: &Shared) -> Self {
        Self {
            audit: shared.context.audit.clone(),
            control: shared.control.clone(),
            tracker: shared.tracker.clone(),
            discovery: shared.discovery.clone(),
            cache: shared.cache.clone(),
            writer: shared.writer.clone(),
            creations: shared.creations.clone(),
            namespaces: shared.namespaces.clone(),
            collector: CollectorCheck::new(shared),
            stamp: shared.stamp.clone(),
            addresses: Addresses::default(),
        }
    }

    /// Creates or deletes members, and returns once every request is answered.
    pub async fn scale(&self, scaling: Scaling, parameters: &mut dyn Parameters) -> Result<Target> {
        let Scaling { replicas, pace, scope, .. } = scaling;
        let Plan { group: Group { mut blueprint, target }, change } =
            self.plan(scaling, parameters, Purpose::Send).await?;

        let action = |name| Action { name, target: &target, pace, scope };
        match change {
            Change::Create(members) if members.is_empty() => info!("{target} has {replicas} members already"),
            Change::Create(members) => self.create(action("create"), members, &mut blueprint, parameters).await?,
            Change::Delete(members) => self.delete(action("delete"), members).await?,
        }
        Ok(target)
    }

    /// Says in words what `scale` would do. Its claims are never released, so nothing may be scaled afterwards.
    pub async fn preview(&self, scaling: Scaling, parameters: &mut dyn Parameters) -> Result<Vec<String>> {
        let Plan { group, change } = self.plan(scaling, parameters, Purpose::Preview).await?;

        let kind = &group.target.resource.kind;
        Ok(match change {
            Change::Create(members) => members.iter().map(|member| format!("create {kind} {}", member.key)).collect(),
            Change::Delete(members) => members.iter().map(|member| format!("delete {kind} {}", member.key)).collect(),
        })
    }

    async fn create(
        &self,
        action: Action<'_>,
        members: Vec<NewMember>,
        blueprint: &mut Blueprint,
        parameters: &mut dyn Parameters,
    ) -> Result<()> {
        let target = action.target;
        let claims = self.guard_claims(target, members.iter().map(|member| &member.key));

        let route = self.writer.route(Verb::Create, target);
        self.namespaces.prepare(target.group.namespace()).await?;
        self.creations.note_resource(&target.resource);

        // A selector that has the member's name in it, as the built-in ones do, fits nobody else's pods.
        if !blueprint.kind.is_builtin {
            self.creations.refuse_adoption(&target.resource, &members[0].key, &blueprint.first_selector).await?;
        }

        // A member is rendered only shortly before it is due.
        let writes = members.into_iter().zip(claims).map(|(NewMember { key, serial }, claim)| {
            let rendered = blueprint.render_member(serial, &parameters.of(serial)?)?;
            let unlikely = unlikely_states(target, &rendered);
            let call = Call::create(&target.resource, &key, rendered.body);
            Ok(Write::claimed(&route, claim, call).unlikely_to_be(unlikely).in_split(rendered.split))
        });
        self.writer.perform(action, writes).await?;

        self.pass_on_warning(blueprint);
        Ok(())
    }

    async fn delete(&self, action: Action<'_>, members: Vec<OldMember>) -> Result<()> {
        let target = action.target;
        let claims = self.guard_claims(target, members.iter().map(|member| &member.key));

        self.collector.before_deletes(target).await;
        if target.resource == Resource::nodes() {
            self.writer.blame_pods_on(members.iter().map(|member| &member.key), action.scope);
        }

        // This comes first, so that no deletion's time includes the wait for it.
        if unattended::needs_release(&self.control, &target.resource).await? {
            let doomed = members.iter().map(|member| Doomed { key: member.key.clone(), uid: member.uid.clone() });
            unattended::release(&self.control, &target.resource, doomed.collect()).await?;
        }

        let route = self.writer.route(Verb::Delete, target);
        let writes = members.into_iter().zip(claims).map(|(OldMember { key, uid }, claim)| {
            let call = Call::delete(&target.resource, &key, &uid, false);
            Ok(Write::claimed(&route, claim, call))
        });
        self.writer.perform(action, writes).await?;

        if target.resource == Resource::namespaces() {
            let deleted: Vec<Key> = self.tracker.read(|state| target.removed(state).cloned().collect());
            self.namespaces.release(&deleted).await?;
        }
        Ok(())
    }

    /// Gives each claimed key a guard that releases it if its request is never sent. No `await` may come first.
    fn guard_claims<'a>(&self, target: &Target, keys: impl Iterator<Item = &'a Key>) -> Vec<Claim> {
        keys.map(|key| Claim::new(&self.tracker, target.table, key.clone())).collect()
    }

    /// Claims the creates or deletes that the group needs.
    async fn plan(&self, scaling: Scaling, parameters: &mut dyn Parameters, purpose: Purpose) -> Result<Plan> {
        let replicas = scaling.replicas;
        let sample = parameters.sample()?;
        scaling.group.check_size(replicas)?;

        let Group { mut blueprint, target } = self.look_up(scaling, &sample, purpose).await?;
        let name_of = |serial| blueprint.group.member(serial);
        let claim = |state: &mut State| state.plan(target.table, &target.group, replicas, name_of);
        let change = self.cache.caught_up(&target, claim).await??;

        // Nothing cleans up after the `scale` command, so it renders every member before it creates the first.
        // In a run that would hold up other branches, and clean-up undoes a half-made group anyway.
        if let Change::Create(members) = &change
            && !self.is_in_run()
        {
            blueprint.rehearse(members.iter().map(|member| member.serial), &sample)?;
        }
        Ok(Plan { group: Group { blueprint, target }, change })
    }

    /// Finds the group's resource and namespace, and brings the state up to date with that resource.
    async fn look_up(&self, scaling: Scaling, sample: &Value, purpose: Purpose) -> Result<Group> {
        let Scaling { kind, group: mut name, .. } = scaling;
        let named_namespace = name.namespace.clone();
        name.namespace = named_namespace.clone().or_else(|| self.namespaces.forced());

        let mut blueprint = Blueprint::new(kind.clone(), name, sample)?;
        self.pass_on_warning(&blueprint);
        let resource = self.discovery.resource(&blueprint.api_version, &blueprint.object_kind).await?;

        // `-n` does not apply to a cluster-scoped kind, whereas a namespace in its group's name is an error.
        let namespace = if resource.namespaced { blueprint.group.namespace.take() } else { named_namespace };
        blueprint.group.namespace = self.namespaces.resolve(&resource, namespace)?;
        blueprint.stamp = self.stamp.clone();
        blueprint.split_by = self.tracker.read(State::split_label);

        let group = GroupKey::new(blueprint.group.namespace.as_deref().unwrap_or_default(), &blueprint.group.name);
        let target = if self.is_in_run() {
            self.cache.track(&kind.name, &kind.states, resource, group).await?
        } else {
            let labels = labels_to_list(&resource, &group, purpose);
            self.cache.list_once(&kind.name, resource, group, &labels).await?
        };

        blueprint.addresses = self.free_addresses(&target);
        Ok(Group { blueprint, target })
    }

    /// A run watches its objects and times their states. The `scale` command only lists them.
    fn is_in_run(&self) -> bool {
        self.stamp.run_id.is_some()
    }

    fn pass_on_warning(&self, blueprint: &Blueprint) {
        if let Some(warning) = &blueprint.warning {
            self.audit.warn(warning);
        }
    }

    /// The pool that new members take their addresses from. For nodes, it leaves out those of every existing node.
    pub fn free_addresses(&self, target: &Target) -> Addresses {
        if target.resource == Resource::nodes() {
            self.tracker.read(|state| self.reserve_addresses_of_nodes(state, target));
        }
        self.addresses.clone()
    }

    fn reserve_addresses_of_nodes(&self, state: &State, nodes: &Target) {
        for object in state.objects(nodes.table) {
            let Detail::Node(node) = &object.detail else { continue };
            for range in &node.pod_ranges {
                self.addresses.reserve(*range);
            }
            for address in &node.addresses {
                self.addresses.reserve((*address).into());
            }
        }
    }
}

/// The label selector of the one list that the `scale` command makes.
fn labels_to_list(resource: &Resource, group: &GroupKey, purpose: Purpose) -> String {
    // New nodes must not take the addresses of any other, and in a preview no create will tell that a name is taken.
    let needs_all = purpose == Purpose::Preview || *resource == Resource::nodes();
    if needs_all { String::new() } else { format!("{GROUP_LABEL}={}", group.name()) }
}

/// The states that a new member is not expected to have. A pod that restarts is never done.
fn unlikely_states(target: &Target, member: &Rendered) -> States {
    let is_pod = Shape::of(&target.resource) == Shape::Pod;
    States::DONE.when(is_pod && member.restarts)
}
