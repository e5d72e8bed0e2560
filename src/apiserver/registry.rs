//! The resource types that the server serves.

use std::{collections::HashMap, sync::Arc};

use parking_lot::{Mutex, RwLock};
use serde_json::Value;

use super::{
    custom::{self, Custom},
    json::{Lenient, Path},
    rules::{self, Rules},
    scale::ScalePaths,
    schema::{self, Schema},
    store::{Collection, Revision},
};

const NAMESPACED: bool = true;
const CLUSTER: bool = false;
const NEWER_EVENTS: &str = "events.k8s.io/v1";

/// apiVersion, kind, plural, short names, scope, and whatever sets the kind apart.
#[rustfmt::skip]
const BUILTIN: &[(&str, &str, &str, &str, bool, &Rules)] = &[
    ("v1", "ConfigMap", "configmaps", "cm", NAMESPACED, &rules::CONFIG_MAP),
    ("v1", "Endpoints", "endpoints", "ep", NAMESPACED, &rules::PLAIN),
    ("v1", "Event", "events", "ev", NAMESPACED, &rules::EVENT),
    ("v1", "LimitRange", "limitranges", "limits", NAMESPACED, &rules::PLAIN),
    ("v1", "Namespace", "namespaces", "ns", CLUSTER, &rules::NAMESPACE),
    ("v1", "Node", "nodes", "no", CLUSTER, &rules::NODE),
    ("v1", "PersistentVolumeClaim", "persistentvolumeclaims", "pvc", NAMESPACED, &rules::PLAIN),
    ("v1", "PersistentVolume", "persistentvolumes", "pv", CLUSTER, &rules::PLAIN),
    ("v1", "Pod", "pods", "po", NAMESPACED, &rules::POD),
    ("v1", "PodTemplate", "podtemplates", "", NAMESPACED, &rules::PLAIN),
    ("v1", "ReplicationController", "replicationcontrollers", "rc", NAMESPACED, &rules::REPLICATION_CONTROLLER),
    ("v1", "ResourceQuota", "resourcequotas", "quota", NAMESPACED, &rules::PLAIN),
    ("v1", "Secret", "secrets", "", NAMESPACED, &rules::SECRET),
    ("v1", "ServiceAccount", "serviceaccounts", "sa", NAMESPACED, &rules::SERVICE_ACCOUNT),
    ("v1", "Service", "services", "svc", NAMESPACED, &rules::SERVICE),
    ("apps/v1", "ControllerRevision", "controllerrevisions", "", NAMESPACED, &rules::PLAIN),
    ("apps/v1", "DaemonSet", "daemonsets", "ds", NAMESPACED, &rules::DAEMON_SET),
    ("apps/v1", "Deployment", "deployments", "deploy", NAMESPACED, &rules::DEPLOYMENT),
    ("apps/v1", "ReplicaSet", "replicasets", "rs", NAMESPACED, &rules::REPLICA_SET),
    ("apps/v1", "StatefulSet", "statefulsets", "sts", NAMESPACED, &rules::STATEFUL_SET),
    (NEWER_EVENTS, "Event", "events", "ev", NAMESPACED, &rules::EVENT),
    ("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", "hpa", NAMESPACED, &rules::WITH_GENERATION),
    ("batch/v1", "CronJob", "cronjobs", "cj", NAMESPACED, &rules::CRON_JOB),
    ("batch/v1", "Job", "jobs", "", NAMESPACED, &rules::JOB),
    ("networking.k8s.io/v1", "Ingress", "ingresses", "ing", NAMESPACED, &rules::WITH_GENERATION),
    ("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies", "netpol", NAMESPACED, &rules::WITH_GENERATION),
    ("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", "pdb", NAMESPACED, &rules::WITH_GENERATION),
    ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings", "", CLUSTER, &rules::RBAC),
    ("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", "", CLUSTER, &rules::RBAC),
    ("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings", "", NAMESPACED, &rules::RBAC),
    ("rbac.authorization.k8s.io/v1", "Role", "roles", "", NAMESPACED, &rules::RBAC),
    ("storage.k8s.io/v1", "CSIDriver", "csidrivers", "", CLUSTER, &rules::PLAIN),
    ("storage.k8s.io/v1", "CSINode", "csinodes", "", CLUSTER, &rules::PLAIN),
    ("storage.k8s.io/v1", "CSIStorageCapacity", "csistoragecapacities", "", NAMESPACED, &rules::PLAIN),
    ("storage.k8s.io/v1", "StorageClass", "storageclasses", "sc", CLUSTER, &rules::PLAIN),
    ("storage.k8s.io/v1", "VolumeAttachment", "volumeattachments", "", CLUSTER, &rules::PLAIN),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", "crd crds", CLUSTER, &custom::DEFINITION),
    ("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", "pc", CLUSTER, &rules::PRIORITY_CLASS),
    ("coordination.k8s.io/v1", "Lease", "leases", "", NAMESPACED, &rules::LEASE),
    ("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", "", CLUSTER, &rules::PLAIN),
    ("discovery.k8s.io/v1", "EndpointSlice", "endpointslices", "", NAMESPACED, &rules::PLAIN),
    ("resource.k8s.io/v1", "DeviceClass", "deviceclasses", "", CLUSTER, &rules::WITH_GENERATION),
    ("resource.k8s.io/v1", "ResourceClaim", "resourceclaims", "", NAMESPACED, &rules::PLAIN),
    ("resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates", "", NAMESPACED, &rules::PLAIN),
    ("resource.k8s.io/v1", "ResourceSlice", "resourceslices", "", CLUSTER, &rules::WITH_GENERATION),
];

pub(super) struct ResourceType {
    pub api_version: String,
    pub group: String,
    pub kind: String,
    pub plural: String,
    pub singular: String,
    pub short_names: Vec<String>,
    pub categories: Vec<String>,
    pub namespaced: bool,
    pub has_status: bool,
    pub scale: Option<ScalePaths>,
    pub schema: Arc<Schema>,
    pub rules: &'static Rules,
    /// Shared by all versions of the resource.
    pub collection: Arc<Collection>,
    pub custom: Option<Custom>,
}

impl ResourceType {
    pub fn qualified_plural(&self) -> String {
        if self.group.is_empty() { self.plural.clone() } else { format!("{}.{}", self.plural, self.group) }
    }

    pub fn is_definitions(&self) -> bool {
        self.group == "apiextensions.k8s.io"
    }

    pub fn can_delete_collection(&self) -> bool {
        self.qualified_plural() != "namespaces"
    }

    pub fn subresources(&self) -> Vec<&'static str> {
        let common = [self.scale.is_some().then_some("scale"), self.has_status.then_some("status")];
        self.rules.subresources.iter().copied().chain(common.into_iter().flatten()).collect()
    }

    /// The stored path of a field that a selector may name.
    pub fn selectable(&self, field: &str) -> Option<String> {
        let field = if self.api_version == NEWER_EVENTS { rules::stored_event_field(field) } else { field.to_owned() };
        (matches!(&*field, "metadata.name" | "metadata.namespace") || self.collection.fields.contains(&field))
            .then_some(field)
    }

    /// A custom resource may be stored in another version, or from before its schema had a default.
    pub fn is_served_as_stored(&self) -> bool {
        self.custom.is_none() && self.api_version != NEWER_EVENTS
    }

    /// A stored object as this version of the resource shows it.
    pub fn served(&self, stored: &[u8]) -> Value {
        let mut object: Value = serde_json::from_slice(stored).unwrap_or_default();
        if self.custom.is_some() {
            // It passed when it was stored.
            _ = custom::decode(&self.schema, &mut object, Path::Root(""), &mut Vec::new());
        } else if self.api_version == NEWER_EVENTS {
            rules::convert_event(&mut object, false);
        }
        object.set("apiVersion", self.api_version.as_str());
        object
    }

    /// `None` if the object is stored as it is.
    pub fn stored_form(&self, object: &Value) -> Option<Value> {
        let mut event = (self.api_version == NEWER_EVENTS).then(|| object.clone())?;
        rules::convert_event(&mut event, true);
        event.set("apiVersion", "v1");
        Some(event)
    }
}

pub(super) struct Registry {
    types: RwLock<Vec<Arc<ResourceType>>>,
    pub revision: Revision,
    /// By the uid of their definition. Holding this is the right to change the custom types.
    pub custom_collections: Mutex<HashMap<String, Arc<Collection>>>,
}

impl Registry {
    pub fn new() -> Self {
        // Clients take version 0 to mean "any".
        let (revision, mut collections) = (Revision::new(1.into()), HashMap::new());
        let types = BUILTIN.iter().map(|&(api_version, kind, plural, short_names, namespaced, rules)| {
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
                short_names: short_names.split_whitespace().map(Into::into).collect(),
                categories: rules.is_in_all.then(|| "all".into()).into_iter().collect(),
                namespaced,
                has_status: schema.properties.contains_key("status"),
                scale: rules.is_scalable.then(ScalePaths::builtin),
                schema,
                rules,
                collection: collections
                    .entry(plural)
                    .or_insert_with(|| Arc::new(Collection::new(revision.clone(), fields)))
                    .clone(),
                custom: None,
            })
        });
        Self { types: RwLock::new(types.collect()), revision, custom_collections: Mutex::default() }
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

    pub fn replace_custom(&self, custom: Vec<ResourceType>) {
        self.types.write().splice(BUILTIN.len().., custom.into_iter().map(Arc::new));
    }
}
