//! The `scale` command, which makes a group have a number of members.

mod churn;
mod delete;
mod plan;

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use futures_util::{StreamExt, TryStreamExt, stream};
use plan::{Addition, Plan};
use serde_json::Value;
use tokio::time::Instant;
use tracing::info;

use super::{
    cache::Cache,
    collector::CollectorCheck,
    creations::Creations,
    namespaces::Namespaces,
    shared::Shared,
    target::Target,
    writer::{Action, Writer},
};
use crate::{
    api::{Api, Call, Discovery, Key, Resource},
    context::Audit,
    error::{Error, Result},
    input::duration,
    metrics::{Scope, Verb},
    names::GROUP_LABEL,
    request::Write,
    schedule::{Pace, Speed},
    state::{Detail, GroupKey, Shape, State, States, Tracker},
    template::{Addresses, Blueprint, GroupName, Kind, Rendered, Stamp},
};

const CHECKS_AT_ONCE: usize = 32;
/// A replay that starts later than this after its call draws a warning.
const NOTABLE_PREPARATION: Duration = Duration::from_millis(500);

/// The parameters of each member.
pub(crate) trait Parameters {
    /// Giving the same `Arc` each time lets one rendering serve all members.
    fn of(&mut self, index: u64, namespace: &str) -> Result<Arc<Value>>;

    /// The parameters of the first member, which are rendered to learn what the template makes.
    fn sample(&mut self) -> Result<Arc<Value>> {
        self.of(0, "")
    }
}

impl Parameters for Arc<Value> {
    fn of(&mut self, _: u64, _: &str) -> Result<Arc<Value>> {
        Ok(self.clone())
    }
}

pub(crate) struct Scaling {
    pub kind: Arc<Kind>,
    pub group: GroupName,
    /// The namespaces that the group is spread over, each once and at least one, in the order in which they are taken.
    pub namespaces: Option<Arc<[String]>>,
    /// How many members each namespace is to have. A pace with listed offsets adds one for each of those instead.
    pub replicas: usize,
    pub pace: Pace,
    pub scope: Scope,
}

impl Scaling {
    /// The namespace that the caller has given the first member, if any.
    fn named_namespace(&self) -> Result<Option<String>> {
        match (&self.group.namespace, &self.namespaces) {
            (Some(named), Some(_)) => {
                Err(Error::input(format!("a group that has per cannot also have the namespace {named:?} in its name")))
            }
            (_, Some(namespaces)) => Ok(namespaces.first().cloned()),
            (named, None) => Ok(named.clone()),
        }
    }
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
    /// The addresses of the nodes up to this resourceVersion are among them.
    newest_reserved: AtomicU64,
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
            newest_reserved: AtomicU64::new(0),
        }
    }

    /// Creates or deletes members, and returns once every request is answered.
    pub async fn scale(&self, scaling: Scaling, parameters: &mut dyn Parameters) -> Result<Target> {
        let called = Instant::now();
        let (Group { mut blueprint, target }, plan) = self.prepare(&scaling, parameters, Purpose::Send).await?;
        let Plan { additions, removals } = plan;
        if additions.is_empty() && removals.is_empty() {
            info!("{target} has {} members already", scaling.replicas);
        }

        let action = |name| Action { name, target: &target, pace: scaling.pace.clone(), scope: scaling.scope };
        if !removals.is_empty() {
            self.delete(action("delete"), removals).await?;
        }
        if !additions.is_empty() {
            self.make_room(&target, &additions, &blueprint).await?;
            if matches!(scaling.pace.speed, Speed::At(_)) && called.elapsed() > NOTABLE_PREPARATION {
                let late = duration::show(called.elapsed());
                self.audit
                    .warn(format!("the offsets of {target} count from {late} after the call, when it was prepared"));
            }
            self.create(action("create"), additions, &mut blueprint, parameters).await?;
        }
        Ok(target)
    }

    /// Says in words what `scale` would do.
    pub async fn preview(&self, scaling: Scaling, parameters: &mut dyn Parameters) -> Result<Vec<String>> {
        let (group, plan) = self.prepare(&scaling, parameters, Purpose::Preview).await?;

        let kind = &group.target.resource.kind;
        let deletes = plan.removals.iter().map(|removal| format!("delete {kind} {}", removal.claim.key()));
        let creates = plan.additions.iter().map(|addition| format!("create {kind} {}", addition.claim.key()));
        Ok(deletes.chain(creates).collect())
    }

    async fn create(
        &self,
        action: Action<'_>,
        additions: Vec<Addition>,
        blueprint: &mut Blueprint,
        parameters: &mut dyn Parameters,
    ) -> Result<()> {
        let target = action.target;
        let route = self.writer.route(Verb::Create, target);

        // A member is rendered only shortly before it is due.
        let writes = additions.into_iter().map(|Addition { claim, serial, index }| {
            let namespace = claim.key().namespace();
            blueprint.move_to(namespace);
            let rendered = blueprint.render_member(serial, &parameters.of(index, namespace)?)?;

            let unlikely = unlikely_states(target, &rendered);
            let call = Call::create(&target.resource, claim.key(), rendered.body);
            Ok(Write::claimed(&route, claim, call).unlikely_to_be(unlikely).in_split(rendered.split))
        });
        self.writer.perform(action, writes).await?;

        self.pass_on_warning(blueprint);
        Ok(())
    }

    /// Prepares each namespace that gets members, and makes sure that they will harm nobody there.
    async fn make_room(&self, target: &Target, additions: &[Addition], blueprint: &Blueprint) -> Result<()> {
        let mut first_in: BTreeMap<&str, &Key> = BTreeMap::new();
        for key in additions.iter().map(|addition| addition.claim.key()) {
            first_in.entry(key.namespace()).or_insert(key);
        }

        self.namespaces.prepare_all(&Vec::from_iter(first_in.keys().copied())).await?;
        self.creations.note_resource(&target.resource);

        // A selector that has the member's name in it, as the built-in ones do, fits nobody else's pods.
        if blueprint.kind.is_builtin {
            return Ok(());
        }
        let check = |key| self.creations.refuse_adoption(&target.resource, key, &blueprint.first_selector);
        let checks: Vec<_> = first_in.into_values().map(check).collect();
        stream::iter(checks).buffer_unordered(CHECKS_AT_ONCE).try_collect().await
    }

    /// Looks the group up, and claims the creates or deletes that it needs.
    async fn prepare(
        &self,
        scaling: &Scaling,
        parameters: &mut dyn Parameters,
        purpose: Purpose,
    ) -> Result<(Group, Plan)> {
        let sample = parameters.sample()?;
        let parts = scaling.namespaces.as_ref().map_or(1, |namespaces| namespaces.len());
        scaling.group.check_size(scaling.replicas * parts)?;

        let mut group = self.look_up(scaling, &sample, purpose).await?;
        let plan = self.plan(scaling, &group).await?;

        // Nothing cleans up after the `scale` command, so it renders every member before it creates the first.
        // In a run that would hold up other branches, and clean-up undoes a half-made group anyway.
        if !self.is_in_run() {
            group.blueprint.rehearse(plan.additions.iter().map(|addition| addition.serial), &sample)?;
        }
        Ok((group, plan))
    }

    /// Finds the group's resource and namespace, and brings the state up to date with that resource.
    async fn look_up(&self, scaling: &Scaling, sample: &Value, purpose: Purpose) -> Result<Group> {
        let kind = &scaling.kind;
        let named_namespace = scaling.named_namespace()?;
        let mut name = scaling.group.clone();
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
        let mut target = if self.is_in_run() {
            self.cache.track(&kind.name, &kind.states, resource, group).await?
        } else {
            let labels = labels_to_list(&resource, &group, purpose);
            self.cache.list_once(&kind.name, resource, group, &labels).await?
        };
        if let Some(namespaces) = &scaling.namespaces {
            target = target.spread_over(namespaces);
        }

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
        let seen_up_to = self.newest_reserved.swap(state[nodes.table].newest_version(), Ordering::Relaxed);
        for object in state.objects(nodes.table).filter(|node| node.version > seen_up_to || node.version == 0) {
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
