//! The order in which clean-up goes through resources.

use crate::api::Resource;

/// Owners go before what they would make again, and namespaces and CRDs after what is in them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    Owners,
    Others,
    Pods,
    Nodes,
    Leases,
    Accounts,
    Namespaces,
    Definitions,
}

impl Stage {
    pub fn of(resource: &Resource) -> Self {
        match (&*resource.api_version, &*resource.plural) {
            ("v1", "pods") => Self::Pods,
            ("v1", "nodes") => Self::Nodes,
            ("v1", "serviceaccounts") => Self::Accounts,
            ("v1", "namespaces") => Self::Namespaces,
            ("coordination.k8s.io/v1", _) => Self::Leases,
            ("apiextensions.k8s.io/v1", _) => Self::Definitions,
            ("v1", _) | ("apps/v1", "replicasets" | "controllerrevisions") => Self::Others,
            _ => Self::Owners,
        }
    }
}
