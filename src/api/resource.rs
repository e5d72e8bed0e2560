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
