//! Selections: objects that the run did not make, a sample of a group, and a group's pods.

use std::{collections::HashSet, sync::Arc};

use serde_json::Value;

use super::{Load, Target, target::Chosen};
use crate::{
    api::{Key, Query, Resource},
    error::{Error, Result},
    state::{GroupKey, Shape, State, TableId},
    template::{Blueprint, GroupName, Kind},
};

/// What `find` looks for.
pub(crate) struct Search {
    pub namespace: Option<String>,
    pub name: Option<String>,
    /// A label selector.
    pub labels: String,
}

impl Load {
    /// `known` is the kind of that name, if there is one. Otherwise the cluster is asked for a resource.
    pub async fn find(
        &self,
        kind_name: &str,
        known: Option<(Arc<Kind>, Arc<Value>)>,
        search: Search,
    ) -> Result<Target> {
        let resource = match &known {
            Some((kind, parameters)) => {
                let sample = Blueprint::new(kind.clone(), GroupName::parse("sample"), parameters)?;
                self.discovery.resource(&sample.api_version, &sample.object_kind).await?
            }
            None => self.discovery.by_name(kind_name).await?,
        };
        let namespace = self.namespace_for(&resource, search.namespace)?.unwrap_or_default();
        let states = known.as_ref().map_or(&[][..], |(kind, _)| &kind.states);
        let label = search.name.clone().unwrap_or_else(|| "selection".into());
        let target = self.track(kind_name, states, resource, GroupKey::new(&namespace, &label)).await?;
        let mut keys = self.listed(&target, &target.resource, &namespace, &search.labels).await?;
        keys.retain(|key| search.name.as_ref().is_none_or(|name| key.name() == name));
        let found: Vec<_> = self.tracker.read(|state| {
            let objects = keys.iter().filter_map(|key| state.object(target.table, key));
            objects.filter(|it| !it.is_terminating()).map(Chosen::of).collect()
        });
        if let Some(name) = search.name.filter(|_| found.is_empty()) {
            return Err(Error::cluster(format!(
                "there is no {} {}",
                target.resource.kind,
                Key::new(&namespace, &name)
            )));
        }
        self.tracker.edit(|state| found.iter().for_each(|object| state.own_pods_of(target.table, &object.key, None)));
        Ok(target.selecting(found))
    }

    /// The keys of a fresh list, once the watch has shown all that is in it.
    pub async fn listed(
        &self,
        target: &Target,
        resource: &Resource,
        namespace: &str,
        labels: &str,
    ) -> Result<Vec<Key>> {
        let (table, objects) = (
            self.watches.follow(resource).await?,
            self.control.list_metadata(Query { resource, namespace, labels }).await?,
        );
        let newest = objects.iter().filter_map(|object| object.resource_version.parse().ok()).max().unwrap_or(0);
        self.caught_up(target, |state| (state.newest_version(table) >= newest).then_some(())).await?;
        Ok(objects.iter().map(|object| object.key()).collect())
    }

    /// `choose` gets the group's size, and gives positions in it.
    pub async fn pick(&self, target: &Target, choose: impl FnOnce(usize) -> Result<Vec<usize>>) -> Result<Target> {
        let members = self.members(target).await?;
        Ok(target.selecting(choose(members.len())?.into_iter().map(|position| members[position].clone()).collect()))
    }

    /// The pods that the members own or host, terminating ones included.
    pub async fn pods(&self, target: &Target) -> Result<Target> {
        let shape = Shape::of(&target.resource);
        if shape == Shape::Pod {
            return self.pick(target, |size| Ok((0..size).collect())).await;
        }
        let pods = self.track("pod", &[], Resource::pods(), target.group.clone()).await?;
        let namespace = if target.selection.is_some() { "" } else { target.group.namespace() };
        for resource in
            target.resource.owners_of_its_pods().iter().filter(|_| shape == Shape::Workload).chain([&pods.resource])
        {
            self.listed(target, resource, namespace, "").await?;
        }
        Ok(pods.selecting(self.tracker.read(|state| pods_of(target, pods.table, state))))
    }
}

fn pods_of(target: &Target, pods: TableId, state: &State) -> Vec<Chosen> {
    let removed = state[target.table].removed(&target.group).iter().filter(|_| target.selection.is_none());
    let members: HashSet<&Key> = target.keys(state).chain(removed).collect();

    let shape = Shape::of(&target.resource);
    let is_namespaces = target.resource == Resource::namespaces();
    let chosen = state.objects(pods).filter(|pod| match shape {
        Shape::Node => pod.node().is_some_and(|node| members.contains(node)),
        _ if is_namespaces => members.contains(&Key::new("", pod.key.namespace())),
        _ => state[pods].root_owner(&pod.key).is_some_and(|it| it.table == target.table && members.contains(&it.key)),
    });
    chosen.map(Chosen::of).collect()
}
