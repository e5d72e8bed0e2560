//! The table of built-in kinds, which ties each to its names, its schema and its rules.
//!
//! A new kind needs a row here, its schema in `schema/builtin.json` (`tools/record-schemas` records that from a real
//! kube-apiserver), and an entry in `rules` unless it is a plain object. `table` has the columns of `kubectl get`.

use std::{collections::HashMap, sync::Arc};

use super::{
    convert::NEWER_EVENTS,
    custom,
    json::{Lenient, Path, Value},
    registry::{Registry, ResourceType, ScalePaths},
    rules::{self, Rules},
    schema::{self, Decoding},
    store::{Collection, Revision},
};

pub(super) const ADMISSION: &str = "admissionregistration.k8s.io/v1";

/// Each row has the apiVersion, the kind, the plural, the short names and the rules.
#[rustfmt::skip]
const BUILTIN: &[Kind] = &[
    namespaced("v1", "ConfigMap", "configmaps", "cm", &rules::CONFIG_MAP),
    namespaced("v1", "Endpoints", "endpoints", "ep", &rules::ENDPOINTS),
    namespaced("v1", "Event", "events", "ev", &rules::EVENT),
    namespaced("v1", "LimitRange", "limitranges", "limits", &rules::LIMIT_RANGE),
    cluster_wide("v1", "Namespace", "namespaces", "ns", &rules::NAMESPACE),
    cluster_wide("v1", "Node", "nodes", "no", &rules::NODE),
    namespaced("v1", "PersistentVolumeClaim", "persistentvolumeclaims", "pvc", &rules::VOLUME_CLAIM),
    cluster_wide("v1", "PersistentVolume", "persistentvolumes", "pv", &rules::VOLUME),
    namespaced("v1", "Pod", "pods", "po", &rules::POD),
    namespaced("v1", "PodTemplate", "podtemplates", "", &rules::POD_TEMPLATE),
    namespaced("v1", "ReplicationController", "replicationcontrollers", "rc", &rules::REPLICATION_CONTROLLER),
    namespaced("v1", "ResourceQuota", "resourcequotas", "quota", &rules::RESOURCE_QUOTA),
    namespaced("v1", "Secret", "secrets", "", &rules::SECRET),
    namespaced("v1", "ServiceAccount", "serviceaccounts", "sa", &rules::SERVICE_ACCOUNT),
    namespaced("v1", "Service", "services", "svc", &rules::SERVICE),
    namespaced("apps/v1", "ControllerRevision", "controllerrevisions", "", &rules::PLAIN),
    namespaced("apps/v1", "DaemonSet", "daemonsets", "ds", &rules::DAEMON_SET),
    namespaced("apps/v1", "Deployment", "deployments", "deploy", &rules::DEPLOYMENT),
    namespaced("apps/v1", "ReplicaSet", "replicasets", "rs", &rules::REPLICA_SET),
    namespaced("apps/v1", "StatefulSet", "statefulsets", "sts", &rules::STATEFUL_SET),
    namespaced(NEWER_EVENTS, "Event", "events", "ev", &rules::EVENT),
    cluster_wide("authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews", "", &rules::REVIEW),
    cluster_wide("authentication.k8s.io/v1", "TokenReview", "tokenreviews", "", &rules::REVIEW),
    namespaced("authorization.k8s.io/v1", "LocalSubjectAccessReview", "localsubjectaccessreviews", "", &rules::REVIEW),
    cluster_wide("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews", "", &rules::REVIEW),
    cluster_wide("authorization.k8s.io/v1", "SelfSubjectRulesReview", "selfsubjectrulesreviews", "", &rules::REVIEW),
    cluster_wide("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews", "", &rules::REVIEW),
    namespaced("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", "hpa", &rules::AUTOSCALER),
    namespaced("autoscaling/v1", "HorizontalPodAutoscaler", "horizontalpodautoscalers", "hpa", &rules::AUTOSCALER),
    namespaced("batch/v1", "CronJob", "cronjobs", "cj", &rules::CRON_JOB),
    namespaced("batch/v1", "Job", "jobs", "", &rules::JOB),
    namespaced("networking.k8s.io/v1", "Ingress", "ingresses", "ing", &rules::INGRESS),
    cluster_wide("networking.k8s.io/v1", "IngressClass", "ingressclasses", "", &rules::WITH_GENERATION),
    namespaced("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies", "netpol", &rules::NETWORK_POLICY),
    namespaced("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", "pdb", &rules::DISRUPTION_BUDGET),
    cluster_wide("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings", "", &rules::RBAC),
    cluster_wide("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", "", &rules::RBAC),
    namespaced("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings", "", &rules::RBAC),
    namespaced("rbac.authorization.k8s.io/v1", "Role", "roles", "", &rules::RBAC),
    cluster_wide("storage.k8s.io/v1", "CSIDriver", "csidrivers", "", &rules::CSI),
    cluster_wide("storage.k8s.io/v1", "CSINode", "csinodes", "", &rules::CSI),
    namespaced("storage.k8s.io/v1", "CSIStorageCapacity", "csistoragecapacities", "", &rules::CSI_CAPACITY),
    cluster_wide("storage.k8s.io/v1", "StorageClass", "storageclasses", "sc", &rules::STORAGE_CLASS),
    cluster_wide("storage.k8s.io/v1", "VolumeAttachment", "volumeattachments", "", &rules::VOLUME_ATTACHMENT),
    cluster_wide("storage.k8s.io/v1", "VolumeAttributesClass", "volumeattributesclasses", "vac", &rules::VOLUME_ATTRIBUTES_CLASS),
    cluster_wide(ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", "", &rules::WEBHOOK_CONFIGURATION),
    cluster_wide(ADMISSION, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", "", &rules::WEBHOOK_CONFIGURATION),
    cluster_wide(ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies", "", &rules::ADMISSION_POLICY),
    cluster_wide(ADMISSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", "", &rules::ADMISSION_POLICY),
    cluster_wide("apiregistration.k8s.io/v1", "APIService", "apiservices", "", &rules::API_SERVICE),
    cluster_wide("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", "crd crds", &rules::DEFINITION),
    cluster_wide("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", "pc", &rules::PRIORITY_CLASS),
    namespaced("coordination.k8s.io/v1", "Lease", "leases", "", &rules::LEASE),
    cluster_wide("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", "", &rules::RUNTIME_CLASS),
    namespaced("discovery.k8s.io/v1", "EndpointSlice", "endpointslices", "", &rules::ENDPOINT_SLICE),
    cluster_wide("resource.k8s.io/v1", "DeviceClass", "deviceclasses", "", &rules::DEVICE_CLASS),
    cluster_wide("resource.k8s.io/v1", "DeviceTaintRule", "devicetaintrules", "", &rules::DEVICE_TAINT_RULE),
    namespaced("resource.k8s.io/v1", "ResourceClaim", "resourceclaims", "", &rules::RESOURCE_CLAIM),
    namespaced("resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates", "", &rules::RESOURCE_CLAIM_TEMPLATE),
    cluster_wide("resource.k8s.io/v1", "ResourceSlice", "resourceslices", "", &rules::RESOURCE_SLICE),
];

struct Kind {
    api_version: &'static str,
    name: &'static str,
    /// Rows with the same plural are versions of one resource. They share their objects, and need the same rules.
    plural: &'static str,
    /// Spaces separate the names.
    short_names: &'static str,
    namespaced: bool,
    rules: &'static Rules,
}

const fn namespaced(
    api_version: &'static str,
    name: &'static str,
    plural: &'static str,
    short_names: &'static str,
    rules: &'static Rules,
) -> Kind {
    Kind { api_version, name, plural, short_names, namespaced: true, rules }
}

const fn cluster_wide(
    api_version: &'static str,
    name: &'static str,
    plural: &'static str,
    short_names: &'static str,
    rules: &'static Rules,
) -> Kind {
    Kind { api_version, name, plural, short_names, namespaced: false, rules }
}

impl Kind {
    fn resource_type(&self, collection: Arc<Collection>) -> ResourceType {
        let (group, _) = self.api_version.split_once('/').unwrap_or_default();
        let schema = schema::builtin(&schema::type_name(self.api_version, self.name));
        let categories = if self.rules.is_in_all { vec!["all".into()] } else { Vec::new() };

        ResourceType {
            api_version: self.api_version.into(),
            group: group.into(),
            kind: self.name.into(),
            plural: self.plural.into(),
            singular: self.name.to_lowercase(),
            short_names: self.short_names.split_whitespace().map(Into::into).collect(),
            categories,
            namespaced: self.namespaced,
            is_review: self.rules.is_review,
            has_status: schema.properties.contains_key("status") && !self.rules.is_review,
            scale: self.rules.is_scalable.then(ScalePaths::builtin),
            other_subresources: self.rules.subresources,
            schema,
            collection,
            custom: None,
        }
    }
}

impl Registry {
    /// A registry of the built-in kinds, with no objects.
    pub fn new() -> Self {
        // Versions start at 1, since clients take 0 to mean "any".
        let revision = Revision::new(1.into());

        let mut collections = HashMap::new();
        let mut types = Vec::new();
        for kind in BUILTIN {
            let collection = collections.entry(kind.plural).or_insert_with(|| {
                let fields = kind.rules.fields.iter().map(|field| (*field).to_owned()).collect();
                Arc::new(Collection::new(revision.clone(), fields))
            });
            types.push(kind.resource_type(collection.clone()));
        }

        Self::with_builtin(types, revision)
    }
}

/// The rules of a resource type. The type does not hold them, because rules read the registry that holds the type.
pub(super) fn rules_of(resource: &ResourceType) -> &'static Rules {
    if resource.custom.is_some() {
        return &rules::CUSTOM_RESOURCE;
    }

    let kind = BUILTIN.iter().find(|kind| kind.plural == resource.plural);
    kind.expect("a type that is not custom was made from the table").rules
}

/// Decodes and defaults an object of the resource that a webhook has changed. Unknown fields are dropped.
pub(super) fn normalize(resource: &ResourceType, object: &mut Value) -> Result<(), String> {
    for (field, expected) in [("apiVersion", &resource.api_version), ("kind", &resource.kind)] {
        if object.get(field).is_some_and(|found| found != expected) {
            return Err(format!("a webhook may not change the {field}"));
        }
    }

    let decode = if resource.custom.is_some() { custom::decode } else { schema::decode };
    decode(&resource.schema, object, Path::Root(""), &mut Decoding::default())?;

    object.set("apiVersion", resource.api_version.as_str());
    object.set("kind", resource.kind.as_str());
    (rules_of(resource).default)(object);
    Ok(())
}

/// Like [`normalize`], for the body of a subresource. `original` is the body as it was sent to the webhook.
pub(super) fn normalize_as(original: &Value, body: &mut Value) -> Result<(), String> {
    let schema = schema::builtin(&schema::type_name(original["apiVersion"].text(), original["kind"].text()));
    schema::decode(&schema, body, Path::Root(""), &mut Decoding::default())?;

    for field in ["apiVersion", "kind"] {
        body.set(field, original[field].clone());
    }
    Ok(())
}
