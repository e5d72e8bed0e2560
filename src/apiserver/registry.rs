//! The resource types that the server serves, and the list in which a request finds its own.
//!
//! This is only data. `kinds` supplies the built-in types, and `crd_controller` keeps the custom ones up to date.

use std::{collections::HashMap, sync::Arc};

use parking_lot::{Mutex, RwLock};

use super::{
    callout::Endpoint,
    json::Value,
    schema::Schema,
    store::{Collection, Revision},
};

/// One version of one resource.
pub(super) struct ResourceType {
    pub api_version: String,
    pub group: String,
    pub kind: String,
    pub plural: String,
    pub singular: String,
    pub short_names: Vec<String>,
    pub categories: Vec<String>,
    pub namespaced: bool,
    /// Whether an object is a question, which is answered and never stored.
    pub is_review: bool,
    pub has_status: bool,
    pub scale: Option<ScalePaths>,
    /// The subresources beside `status` and `scale`.
    pub other_subresources: &'static [&'static str],
    pub schema: Arc<Schema>,
    /// The objects, which all versions of the resource share.
    pub collection: Arc<Collection>,
    pub custom: Option<Custom>,
}

/// Where an object keeps what its Scale shows, as dotted paths.
pub(super) struct ScalePaths {
    pub wanted: String,
    pub actual: String,
    /// This path is empty if a custom resource has no selector.
    pub selector: String,
}

/// What only a custom resource's type has.
pub(super) struct Custom {
    pub definition_uid: String,
    /// The resourceVersion of the definition from which this type was made.
    pub definition_version: String,
    pub definition_generation: i64,
    /// Whether the definition is being deleted.
    pub is_terminating: bool,
    pub list_kind: String,
    /// The warning for each request, if this version is deprecated.
    pub deprecation: Option<String>,
    pub versions: Arc<Versions>,
    /// The definition's `additionalPrinterColumns`.
    pub columns: Value,
    /// The OpenAPI schema, for validation.
    pub source: Value,
    /// The same with the ways to its CEL rules marked, if it has any.
    pub with_rules: Option<Value>,
}

/// What the versions of a custom resource have in common.
pub(super) struct Versions {
    /// The apiVersion in which objects are written to the store.
    pub storage: String,
    /// By apiVersion. A version that is not served may still have stored objects.
    pub schemas: HashMap<String, Arc<Schema>>,
    /// Without one, a conversion changes nothing but the apiVersion.
    pub webhook: Option<ConversionWebhook>,
}

pub(super) struct ConversionWebhook {
    pub endpoint: Endpoint,
    pub review_version: String,
}

impl ScalePaths {
    pub fn builtin() -> Self {
        Self { wanted: ".spec.replicas".into(), actual: ".status.replicas".into(), selector: ".spec.selector".into() }
    }
}

impl ResourceType {
    /// The resource as messages name it, such as `pods` or `jobs.batch`.
    pub fn qualified_plural(&self) -> String {
        if self.group.is_empty() { self.plural.clone() } else { format!("{}.{}", self.plural, self.group) }
    }

    /// The apiVersion without the group.
    pub fn version(&self) -> &str {
        self.api_version.rsplit('/').next().unwrap_or_default()
    }

    /// Whether the type has this subresource. An empty name stands for the resource itself.
    pub fn serves(&self, subresource: &str) -> bool {
        subresource.is_empty() || self.subresources().any(|served| served == subresource)
    }

    /// Whether this is the resource `plural` of the core group.
    pub fn is_core(&self, plural: &str) -> bool {
        self.group.is_empty() && self.plural == plural
    }

    /// Whether the objects are CustomResourceDefinitions.
    pub fn is_definitions(&self) -> bool {
        self.group == "apiextensions.k8s.io"
    }

    /// Whether this is a custom resource whose definition is being deleted.
    pub fn is_terminating(&self) -> bool {
        self.custom.as_ref().is_some_and(|custom| custom.is_terminating)
    }

    /// Whether this is a custom resource whose definition has had its spec changed since.
    pub fn is_outdated(&self) -> bool {
        self.custom.as_ref().is_some_and(|custom| custom.definition_generation < self.collection.generation())
    }

    /// The warning that every request for this type gets, if there is one.
    pub fn deprecation(&self) -> Option<&str> {
        if self.is_core("endpoints") {
            return Some("v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice");
        }
        self.custom.as_ref()?.deprecation.as_deref()
    }

    pub fn can_delete_collection(&self) -> bool {
        !self.is_core("namespaces")
    }

    pub fn subresources(&self) -> impl Iterator<Item = &'static str> {
        let scale = self.scale.is_some().then_some("scale");
        let status = self.has_status.then_some("status");
        self.other_subresources.iter().copied().chain(scale).chain(status)
    }
}

pub(super) struct Registry {
    /// The built-in types come first.
    types: RwLock<Vec<Arc<ResourceType>>>,
    builtin_count: usize,
    pub revision: Revision,
    /// The objects of custom resources, by their definition's uid. Only this lock's holder may change the custom types.
    pub custom_collections: Mutex<HashMap<String, Arc<Collection>>>,
}

impl Registry {
    pub fn with_builtin(types: Vec<ResourceType>, revision: Revision) -> Self {
        Self {
            builtin_count: types.len(),
            types: RwLock::new(types.into_iter().map(Arc::new).collect()),
            revision,
            custom_collections: Mutex::default(),
        }
    }

    pub fn find(&self, api_version: &str, plural: &str) -> Option<Arc<ResourceType>> {
        let types = self.types.read();
        types.iter().find(|resource| resource.plural == plural && resource.api_version == api_version).cloned()
    }

    pub fn builtin(&self, api_version: &str, plural: &str) -> Arc<ResourceType> {
        self.find(api_version, plural).expect("built-in types are never removed")
    }

    /// The types that share their objects with this one, which is among them.
    pub fn versions_of(&self, resource: &ResourceType) -> Vec<Arc<ResourceType>> {
        let types = self.types.read();
        types.iter().filter(|other| Arc::ptr_eq(&other.collection, &resource.collection)).cloned().collect()
    }

    pub fn all(&self) -> Vec<Arc<ResourceType>> {
        self.types.read().clone()
    }

    pub fn replace_custom(&self, custom: Vec<Arc<ResourceType>>) {
        self.types.write().splice(self.builtin_count.., custom);
    }
}
