//! Resource types, the keys of their objects, and the paths of both.

use std::{fmt, sync::Arc};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::names::LEASE_NAMESPACE;

const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// `namespace/name`, or the bare name of a cluster-scoped object.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Key(Arc<str>);

impl Key {
    /// An empty namespace makes the key of a cluster-scoped object.
    pub fn new(namespace: &str, name: &str) -> Self {
        if namespace.is_empty() {
            return Self(name.into());
        }
        Self([namespace, "/", name].concat().into())
    }

    /// The key of the Lease that is a node's heartbeat.
    pub fn lease_of(node: &Self) -> Self {
        Self::new(LEASE_NAMESPACE, node.name())
    }

    pub fn namespace(&self) -> &str {
        self.0.split_once('/').map_or("", |(namespace, _)| namespace)
    }

    pub fn name(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(_, name)| name)
    }
}

impl From<Arc<str>> for Key {
    fn from(text: Arc<str>) -> Self {
        Self(text)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A type of object at one API version, as discovery describes it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Resource {
    pub api_version: Arc<str>,
    pub kind: Arc<str>,
    pub plural: Arc<str>,
    pub namespaced: bool,
}

impl Resource {
    pub fn new(api_version: &str, kind: &str, plural: &str, namespaced: bool) -> Self {
        Self { api_version: api_version.into(), kind: kind.into(), plural: plural.into(), namespaced }
    }

    pub fn pods() -> Self {
        Self::new("v1", "Pod", "pods", true)
    }

    pub fn nodes() -> Self {
        Self::new("v1", "Node", "nodes", false)
    }

    pub fn namespaces() -> Self {
        Self::new("v1", "Namespace", "namespaces", false)
    }

    pub fn service_accounts() -> Self {
        Self::new("v1", "ServiceAccount", "serviceaccounts", true)
    }

    pub fn config_maps() -> Self {
        Self::new("v1", "ConfigMap", "configmaps", true)
    }

    pub fn leases() -> Self {
        Self::new("coordination.k8s.io/v1", "Lease", "leases", true)
    }

    pub fn apps(kind: &str) -> Self {
        Self::new("apps/v1", kind, &format!("{}s", kind.to_lowercase()), true)
    }

    pub fn claims() -> Self {
        Self::new("v1", "PersistentVolumeClaim", "persistentvolumeclaims", true)
    }

    pub fn definitions() -> Self {
        Self::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", false)
    }

    /// The API group, which is empty for the core resources.
    pub fn group(&self) -> &str {
        Self::group_of(&self.api_version)
    }

    pub(super) fn group_of(api_version: &str) -> &str {
        api_version.split_once('/').map_or("", |(group, _version)| group)
    }

    /// Such as `pods` or `jobs.batch`. It is the same at every version, and is the name of a custom resource's CRD.
    pub fn qualified_name(&self) -> String {
        match self.group() {
            "" => self.plural.to_string(),
            group => format!("{}.{group}", self.plural),
        }
    }

    /// Whether the API group is not one of Kubernetes' own, which have no dot or end in `.k8s.io`.
    pub fn is_custom(&self) -> bool {
        let group = self.group();
        group.contains('.') && !group.ends_with(".k8s.io")
    }

    /// Whether the server surely refuses a patch of `/status` or `/scale` that names another uid.
    ///
    /// It does for the core resources and the built-in workloads. Any other resource may be a custom one.
    pub fn checks_uid_of_subresources(&self) -> bool {
        matches!(&*self.api_version, "v1" | "apps/v1")
    }

    /// The resources that may stand between an object of this one and its pods, in the chain of owners.
    pub fn owners_of_its_pods(&self) -> Vec<Self> {
        let jobs = Self::new("batch/v1", "Job", "jobs", true);
        if self.is_custom() {
            return vec![Self::apps("Deployment"), Self::apps("ReplicaSet"), Self::apps("StatefulSet"), jobs];
        }

        match &*self.kind {
            "Deployment" => vec![Self::apps("ReplicaSet")],
            "CronJob" => vec![jobs],
            _ => Vec::new(),
        }
    }

    /// The path under which an API version is served.
    pub(super) fn root(api_version: &str) -> String {
        let prefix = if api_version.contains('/') { "apis" } else { "api" };
        format!("/{prefix}/{api_version}")
    }

    /// The path of the objects in a namespace. An empty namespace means all of them.
    pub(super) fn collection_path(&self, namespace: &str) -> String {
        let root = Self::root(&self.api_version);
        match namespace {
            "" => format!("{root}/{}", self.plural),
            _ => format!("{root}/namespaces/{namespace}/{}", self.plural),
        }
    }

    pub(super) fn object_path(&self, key: &Key) -> String {
        let collection = self.collection_path(key.namespace());
        let name = utf8_percent_encode(key.name(), ESCAPED_IN_PATHS);
        format!("{collection}/{name}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_gives_back_its_namespace_and_name() {
        for namespace in ["ns", ""] {
            let key = Key::new(namespace, "a");
            assert_eq!([key.namespace(), key.name()], [namespace, "a"], "{key}");
        }
    }

    #[test]
    fn a_named_group_is_served_under_apis() {
        let path = Resource::apps("Deployment").object_path(&Key::new("ns", "a"));
        assert_eq!(path, "/apis/apps/v1/namespaces/ns/deployments/a");
    }

    #[test]
    fn a_name_is_escaped_in_its_path() {
        assert_eq!(Resource::nodes().object_path(&Key::new("", "a-b.c:d?e")), "/api/v1/nodes/a-b.c%3Ad%3Fe");
    }

    #[test]
    fn only_groups_outside_kubernetes_are_custom() {
        let cases = [("v1", false), ("apps/v1", false), ("storage.k8s.io/v1", false), ("cluster.x-k8s.io/v1", true)];
        for (api_version, is_custom) in cases {
            assert_eq!(Resource::new(api_version, "A", "as", true).is_custom(), is_custom, "{api_version}");
        }
    }
}
