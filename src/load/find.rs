//! The commands that read a target or make a selection: objects of others, a sample of a group, or a group's pods.

use std::{collections::HashSet, sync::Arc};

use serde_json::Value;
use tracing::info;

use super::{
    cache::Cache,
    namespaces::Namespaces,
    shared::Shared,
    target::{Chosen, Target},
};
use crate::{
    api::{Discovery, Key, Query, Resource},
    error::{Error, Result},
    state::{GroupKey, Observed, Shape, State, TableId, Tracker},
    template::{Blueprint, GroupName, Kind},
};

/// What `find` looks for.
pub(crate) struct Search {
    /// `*` stands for all.
    pub namespace: Option<String>,
    pub name: Option<String>,
    /// A label selector.
    pub labels: String,
    /// A field selector.
    pub fields: String,
}

/// A kind that has a template. Rendering it with its default parameters shows which resource it makes.
pub(crate) struct KnownKind {
    pub kind: Arc<Kind>,
    pub parameters: Arc<Value>,
}

/// A member, with the number by which a script's function knows it.
pub(crate) struct Member {
    pub index: u64,
    pub key: Key,
}

pub(crate) struct Finder {
    tracker: Arc<Tracker>,
    discovery: Arc<Discovery>,
    cache: Arc<Cache>,
    namespaces: Arc<Namespaces>,
}

impl Finder {
    pub(super) fn new(shared: &Shared) -> Self {
        Self {
            tracker: shared.tracker.clone(),
            discovery: shared.discovery.clone(),
            cache: shared.cache.clone(),
            namespaces: shared.namespaces.clone(),
        }
    }

    pub fn size(&self, target: &Target) -> usize {
        match &target.selection {
            Some(chosen) => chosen.len(),
            None => {
                self.tracker.read(|state| target.parts.iter().map(|part| state[target.table].members(part).len()).sum())
            }
        }
    }

    pub fn names(&self, target: &Target) -> Vec<String> {
        self.tracker.read(|state| target.names(state))
    }

    /// Selects existing objects. Without a `known` kind of that name, the cluster is asked for a resource of it.
    pub async fn find(&self, kind_name: &str, known: Option<KnownKind>, search: Search) -> Result<Target> {
        let resource = self.resource_of(kind_name, known.as_ref()).await?;
        let namespace = self.namespaces.resolve_or_all(&resource, search.namespace)?;

        let defined_states = known.as_ref().map_or(&[][..], |known| &known.kind.states);
        let title = GroupKey::new(&namespace, search.name.as_deref().unwrap_or("selection"));
        let target = self.cache.track(kind_name, defined_states, resource, title).await?;

        let fields = with_name(&search.fields, search.name.as_deref());
        let query =
            Query { resource: &target.resource, namespace: &namespace, labels: &search.labels, fields: &fields };
        let mut keys = self.cache.list_and_catch_up(&target, query).await?;
        if let Some(name) = &search.name {
            keys.retain(|key| key.name() == name);
        }

        let found: Vec<Chosen> = self.tracker.read(|state| {
            let objects = keys.iter().filter_map(|key| state.object(target.table, key));
            objects.filter(|object| !object.is_terminating()).map(Chosen::of).collect()
        });
        if search.name.is_some() && found.is_empty() {
            return Err(Error::cluster(format!("there is no {} {}", target.resource.kind, target.group)));
        }
        info!(objects = found.len(), "found {target}");

        self.tracker.edit(|state| {
            for object in &found {
                state.own_pods_of(target.table, &object.key, None);
            }
        });
        Ok(target.selecting(found))
    }

    pub async fn resource_of(&self, kind_name: &str, known: Option<&KnownKind>) -> Result<Resource> {
        let Some(KnownKind { kind, parameters }) = known else {
            return self.discovery.by_name(kind_name).await;
        };

        let sample = Blueprint::new(kind.clone(), GroupName::parse("sample"), parameters)?;
        self.discovery.resource(&sample.api_version, &sample.object_kind).await
    }

    /// Selects the members as they are now.
    pub async fn snapshot(&self, target: &Target) -> Result<Target> {
        Ok(Target { selection: Some(self.cache.members(target).await?), ..target.clone() })
    }

    /// The index of each member: the serial that `scale` gave it, or else its place by name, counted from `first`.
    pub fn indexed(&self, target: &Target, first: u64) -> Vec<Member> {
        let serial_of = |object: &Observed| {
            let suffix = object.key.name().strip_prefix(object.group.as_deref()?)?;
            suffix.strip_prefix('-')?.parse().ok()
        };

        self.tracker.read(|state| {
            let mut by_name = Vec::from_iter(target.keys(state));
            by_name.sort_by_key(|key| key.name());

            let mut members = Vec::new();
            for (place, key) in (first..).zip(by_name) {
                let serial = state.object(target.table, key).and_then(serial_of);
                members.push(Member { index: serial.unwrap_or(place), key: key.clone() });
            }
            members.sort_by(|a, b| a.key.cmp(&b.key));
            members
        })
    }

    /// Selects some of the members. `choose` gets their number, and gives the positions of those that it wants.
    pub async fn pick(&self, target: &Target, choose: impl FnOnce(usize) -> Result<Vec<usize>>) -> Result<Target> {
        let members = self.cache.members(target).await?;
        let positions = choose(members.len())?;

        let picked = positions.into_iter().map(|position| members[position].clone()).collect();
        Ok(target.selecting(picked))
    }

    /// Selects the pods that the members own or host, terminating ones included.
    pub async fn pods(&self, target: &Target) -> Result<Target> {
        let shape = Shape::of(&target.resource);
        if shape == Shape::Pod {
            return self.snapshot(target).await;
        }

        let pods = self.cache.track("pod", &self.cache.pod_states(), Resource::pods(), target.group.clone()).await?;

        // A pod is known to be a workload's only once the watches have shown it and each owner between the two.
        let mut resources = if shape == Shape::Workload { target.resource.owners_of_its_pods() } else { Vec::new() };
        resources.push(Resource::pods());
        let namespace = if target.selection.is_some() { "" } else { target.group.namespace() };
        for resource in &resources {
            self.cache.list_and_catch_up(target, Query { resource, namespace, labels: "", fields: "" }).await?;
        }

        let chosen = self.tracker.read(|state| pods_of(target, pods.table, state));
        Ok(pods.selecting(chosen))
    }
}

/// Adds a name to a field selector, so that the server lists one object and not all.
fn with_name(fields: &str, name: Option<&str>) -> String {
    // A name with a selector's own punctuation is rare, and is left for the caller to look for.
    match name.filter(|name| !name.contains([',', '=', '\\'])) {
        Some(name) if fields.is_empty() => format!("metadata.name={name}"),
        Some(name) => format!("{fields},metadata.name={name}"),
        None => fields.to_owned(),
    }
}

fn pods_of(target: &Target, pods: TableId, state: &State) -> Vec<Chosen> {
    let mut members: HashSet<&Key> = target.keys(state).collect();
    if target.selection.is_none() {
        members.extend(target.removed(state));
    }

    let is_nodes = Shape::of(&target.resource) == Shape::Node;
    let is_namespaces = target.resource == Resource::namespaces();
    let belongs = |pod: &&Observed| {
        if is_nodes {
            return pod.node().is_some_and(|node| members.contains(node));
        }
        if is_namespaces {
            return members.contains(&Key::new("", pod.key.namespace()));
        }
        let Some(owner) = state[pods].root_owner(&pod.key) else { return false };
        owner.table == target.table && members.contains(&owner.key)
    };

    state.objects(pods).filter(belongs).map(Chosen::of).collect()
}
