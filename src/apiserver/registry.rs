//! The resource types that the server serves.

use std::sync::Arc;

use parking_lot::RwLock;

use super::{
    rules::{self, Rules},
    schema::{self, Schema},
    store::{Collection, Revision},
};

const NAMESPACED: bool = true;
const CLUSTER: bool = false;

/// apiVersion, kind, plural, short name, scope, and whatever sets the kind apart.
#[rustfmt::skip]
const BUILTIN: &[(&str, &str, &str, &str, bool, &Rules)] = &[
    ("v1", "ConfigMap", "configmaps", "cm", NAMESPACED, &rules::CONFIG_MAP),
    ("v1", "Namespace", "namespaces", "ns", CLUSTER, &rules::NAMESPACE),
    ("v1", "Node", "nodes", "no", CLUSTER, &rules::NODE),
    ("v1", "Pod", "pods", "po", NAMESPACED, &rules::POD),
    ("v1", "ServiceAccount", "serviceaccounts", "sa", NAMESPACED, &rules::SERVICE_ACCOUNT),
    ("coordination.k8s.io/v1", "Lease", "leases", "", NAMESPACED, &rules::LEASE),
];

pub(super) struct ResourceType {
    pub api_version: String,
    pub group: String,
    pub kind: String,
    pub plural: String,
    pub singular: String,
    pub short_names: Vec<String>,
    pub namespaced: bool,
    pub has_status: bool,
    pub schema: Arc<Schema>,
    pub rules: &'static Rules,
    pub collection: Arc<Collection>,
}

impl ResourceType {
    pub fn qualified_plural(&self) -> String {
        if self.group.is_empty() { self.plural.clone() } else { format!("{}.{}", self.plural, self.group) }
    }

    pub fn subresources(&self) -> Vec<&'static str> {
        self.rules.subresources.iter().copied().chain(self.has_status.then_some("status")).collect()
    }

    /// The stored path of a field that a selector may name.
    pub fn selectable(&self, field: &str) -> Option<String> {
        let is_known = matches!(field, "metadata.name" | "metadata.namespace")
            || self.collection.fields.iter().any(|known| known == field);
        is_known.then(|| field.to_owned())
    }
}

pub(super) struct Registry {
    types: RwLock<Vec<Arc<ResourceType>>>,
}

impl Registry {
    pub fn new() -> Self {
        // Clients take version 0 to mean "any".
        let revision = Revision::new(1.into());
        let types = BUILTIN.iter().map(|&(api_version, kind, plural, short_name, namespaced, rules)| {
            let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
            let package = group.split('.').next().filter(|package| !package.is_empty()).unwrap_or("core");
            let schema = schema::builtin(&format!("{package}.{version}.{kind}"));
            let fields = rules.fields.iter().map(|field| (*field).to_owned()).collect();
            Arc::new(ResourceType {
                api_version: api_version.into(),
                group: group.into(),
                kind: kind.into(),
                plural: plural.into(),
                singular: kind.to_lowercase(),
                short_names: short_name.split_whitespace().map(Into::into).collect(),
                namespaced,
                has_status: schema.properties.contains_key("status"),
                schema,
                rules,
                collection: Arc::new(Collection::new(revision.clone(), fields)),
            })
        });
        Self { types: RwLock::new(types.collect()) }
    }

    pub fn find(&self, api_version: &str, plural: &str) -> Option<Arc<ResourceType>> {
        self.types.read().iter().find(|it| it.plural == plural && it.api_version == api_version).cloned()
    }

    pub fn builtin(&self, api_version: &str, plural: &str) -> Arc<ResourceType> {
        self.find(api_version, plural).expect("built-in types are never removed")
    }

    pub fn all(&self) -> Vec<Arc<ResourceType>> {
        self.types.read().clone()
    }
}
