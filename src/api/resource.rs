//! Resource types, and the objects in them.

use std::{fmt, sync::Arc};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::names::LEASE_NAMESPACE;

const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// `namespace/name`, or the bare name of a cluster-scoped object.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Key(Arc<str>);

impl Key {
    /// An empty namespace is none.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self(if namespace.is_empty() { name.into() } else { [namespace, "/", name].concat().into() })
    }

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

    pub fn is_custom(&self) -> bool {
        self.api_version.split_once('/').is_some_and(|(group, _)| group.contains('.') && !group.ends_with(".k8s.io"))
    }

    /// The resources that may stand between an object and its pods.
    pub fn owners_of_its_pods(&self) -> Vec<Self> {
        let jobs = Self::new("batch/v1", "Job", "jobs", true);
        match &*self.kind {
            _ if self.is_custom() => {
                vec![Self::apps("Deployment"), Self::apps("ReplicaSet"), Self::apps("StatefulSet"), jobs]
            }
            "Deployment" => vec![Self::apps("ReplicaSet")],
            "CronJob" => vec![jobs],
            _ => Vec::new(),
        }
    }

    pub(super) fn root(api_version: &str) -> String {
        format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
    }

    /// With an empty namespace, the objects of all of them.
    pub(super) fn collection_path(&self, namespace: &str) -> String {
        match namespace {
            "" => format!("{}/{}", Self::root(&self.api_version), self.plural),
            _ => format!("{}/namespaces/{namespace}/{}", Self::root(&self.api_version), self.plural),
        }
    }

    pub(super) fn object_path(&self, key: &Key) -> String {
        format!("{}/{}", self.collection_path(key.namespace()), utf8_percent_encode(key.name(), ESCAPED_IN_PATHS))
    }
}
