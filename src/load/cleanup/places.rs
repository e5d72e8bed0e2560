//! The resources that clean-up looks in, and the order in which it goes through them.

use crate::{api::Resource, state::Shape};

/// Owners go before what they would make again, and namespaces and CRDs after what is in them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    CustomOwners,
    Owners,
    Others,
    Pods,
    /// What controllers make for pods and Services.
    Attachments,
    Nodes,
    Leases,
    Namespaces,
    /// A namespace that stays keeps its account, so the namespace is judged first.
    Accounts,
    Definitions,
    /// An operator may need these to remove its finalizers, and the run to delete all the rest.
    Rights,
}

impl Stage {
    pub fn of(resource: &Resource) -> Self {
        match (resource.group(), &*resource.plural) {
            ("", "pods") => Self::Pods,
            ("", "nodes") => Self::Nodes,
            ("", "serviceaccounts") => Self::Accounts,
            ("", "namespaces") => Self::Namespaces,
            ("coordination.k8s.io", _) => Self::Leases,
            ("rbac.authorization.k8s.io", _) => Self::Rights,
            ("apiextensions.k8s.io", _) => Self::Definitions,
            ("", "persistentvolumeclaims" | "persistentvolumes" | "endpoints")
            | ("discovery.k8s.io", _)
            | ("resource.k8s.io", "resourceclaims") => Self::Attachments,
            ("", _) | ("apps", "replicasets" | "controllerrevisions") | ("batch", "jobs") => Self::Others,
            _ if resource.is_custom() => Self::CustomOwners,
            _ => Self::Owners,
        }
    }
}

/// Why clean-up looks in a resource. A later reason outweighs an earlier one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reason {
    /// Controllers may make objects here that they also remove, so the run needs no right to the resource.
    Attached,
    /// Controllers may make objects here that nobody else removes. Without the right to look, the run warns.
    Unowned,
    /// The run has created objects here, or its objects cause others here which may outlive them.
    Caused,
}

#[derive(Clone)]
pub(super) struct Place {
    pub resource: Resource,
    pub reason: Reason,
}

/// The resources in which a run may have objects, in the order of their stages.
#[derive(Clone, Default)]
pub(crate) struct Places(Vec<Place>);

impl Places {
    /// Adds a resource in which the run creates objects, and those in which others appear because of them.
    pub fn add(&mut self, resource: &Resource) {
        self.insert(resource, Reason::Caused);
        for Place { resource, reason } in dependents_of(resource) {
            self.insert(&resource, reason);
        }
    }

    /// Adds a resource in which a search of the whole cluster has found the run's label.
    pub fn add_found(&mut self, resource: &Resource) {
        self.insert(resource, Reason::Caused);
        for dependent in dependents_of(resource) {
            self.insert(&dependent.resource, Reason::Attached);
        }
    }

    fn insert(&mut self, resource: &Resource, reason: Reason) {
        if let Some(known) = self.0.iter_mut().find(|known| known.resource == *resource) {
            known.reason = known.reason.max(reason);
            return;
        }

        self.0.push(Place { resource: resource.clone(), reason });
        self.0.sort_by_key(|place| Stage::of(&place.resource));
    }

    pub(super) fn at(&self, is_wanted: impl Fn(Stage) -> bool) -> Vec<&Place> {
        self.0.iter().filter(|place| is_wanted(Stage::of(&place.resource))).collect()
    }
}

/// The kubelet labels its leases, and controllers copy labels from a template or a Service to what they make.
fn dependents_of(resource: &Resource) -> Vec<Place> {
    let mut dependents = Vec::new();
    let mut add = |reason, resources: Vec<Resource>| {
        dependents.extend(resources.into_iter().map(|resource| Place { resource, reason }));
    };

    let shape = Shape::of(resource);
    if shape == Shape::Workload || resource.is_custom() {
        add(Reason::Caused, vec![Resource::pods()]);

        // Few custom resources have pods at all, so a role need not allow the resources between the two.
        let reason = if resource.is_custom() { Reason::Attached } else { Reason::Caused };
        add(reason, resource.owners_of_its_pods());
    }
    if matches!(shape, Shape::Workload | Shape::Pod) {
        let resource_claims = Resource::new("resource.k8s.io/v1", "ResourceClaim", "resourceclaims", true);
        add(Reason::Attached, vec![Resource::claims(), resource_claims]);
    }

    match (resource.group(), &*resource.kind) {
        ("", "Node") => add(Reason::Caused, vec![Resource::leases()]),
        ("", "Service") => {
            let endpoints = Resource::new("v1", "Endpoints", "endpoints", true);
            let slices = Resource::new("discovery.k8s.io/v1", "EndpointSlice", "endpointslices", true);
            add(Reason::Attached, vec![endpoints, slices]);
        }
        ("apps", "DaemonSet") => add(Reason::Caused, vec![Resource::apps("ControllerRevision")]),
        ("apps", "StatefulSet") => {
            add(Reason::Caused, vec![Resource::apps("ControllerRevision")]);
            add(Reason::Unowned, vec![Resource::claims()]);
        }
        _ => {}
    }
    dependents
}
