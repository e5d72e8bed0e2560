//! What sets each kind apart from a plain object.
//!
//! Rules are the leaves of the write pipeline: it calls them, and they never call it. They change only the object that
//! they are given. Some may also read other objects through the registry.

mod autoscaler;
mod core;
mod default_class;
mod definition;
mod devices;
mod event;
#[cfg(test)]
mod fixtures;
mod inert;
mod metadata;
mod network;
mod pod;
mod pod_admission;
mod pod_changes;
mod pod_spec;
mod service;
mod storage;
mod webhooks;
mod workloads;

pub(super) use autoscaler::{AUTOSCALER, cpu_target};
pub(super) use core::{CONFIG_MAP, LEASE, NAMESPACE, NODE, PRIORITY_CLASS, SECRET, SERVICE_ACCOUNT};
pub(super) use definition::{CLEANUP_FINALIZER, DEFINITION, is_established};
pub(super) use devices::{DEVICE_CLASS, DEVICE_TAINT_RULE, RESOURCE_CLAIM, RESOURCE_CLAIM_TEMPLATE, RESOURCE_SLICE};
pub(super) use event::{EVENT, convert_event, stored_event_field};
pub(super) use inert::{ADMISSION_POLICY, API_SERVICE, LIMIT_RANGE, RBAC, RESOURCE_QUOTA, RUNTIME_CLASS};
pub(super) use metadata::{name_in_messages, validate_labels, validate_metadata};
pub(super) use network::{ENDPOINT_SLICE, ENDPOINTS, INGRESS, NETWORK_POLICY};
pub(super) use pod::{POD, set_condition};
pub(super) use pod_changes::{EPHEMERAL_CONTAINERS, RESIZE, SpecChange};
pub(super) use pod_spec::nanos;
pub(super) use service::SERVICE;
pub(super) use storage::{
    CSI, CSI_CAPACITY, STORAGE_CLASS, VOLUME, VOLUME_ATTACHMENT, VOLUME_ATTRIBUTES_CLASS, VOLUME_CLAIM,
};
pub(super) use webhooks::WEBHOOK_CONFIGURATION;
pub(super) use workloads::{
    CRON_JOB, DAEMON_SET, DEPLOYMENT, JOB, POD_TEMPLATE, REPLICA_SET, REPLICATION_CONTROLLER, STATEFUL_SET,
};

use super::json::Value;

use super::{
    registry::Registry,
    status::{Faults, Outcome},
};
use crate::names;

pub(super) struct Rules {
    pub is_valid_name: fn(&str) -> bool,
    /// The dotted paths that a field selector may name.
    pub fields: &'static [&'static str],
    /// The kind's subresources beside `status` and `scale`.
    pub subresources: &'static [&'static str],
    /// Sets the defaults that depend on other fields, whenever an object is decoded. The schema has the others.
    pub default: fn(&mut Value),
    /// Does what the kind's admission plugins do, before any webhook. On an update, it also gets the old object.
    pub admit: fn(&mut Value, Option<&Value>, &Registry) -> Outcome<()>,
    /// Adds to a new object what kube-apiserver adds after admission.
    pub on_create: fn(&mut Value, &Registry) -> Outcome<()>,
    /// Copies what a client may not change from the old object, which is the second argument.
    pub on_update: fn(&mut Value, &Value, &Registry) -> Outcome<()>,
    /// The same for an update of the status, which never changes the spec.
    pub on_status_update: fn(&mut Value, &Value),
    /// Finds an object's faults. On an update, the second argument is the old object.
    pub validate: fn(&Value, Option<&Value>, &mut Faults),
    /// A warning for each thing that an object asks for, and that only a real cluster does.
    pub limitations: fn(&Value) -> Vec<String>,
    /// A change to one of these raises the generation, and `*` stands for all but the metadata. With none, the kind has
    /// no generation.
    pub generation_fields: &'static [&'static str],
    pub keeps_status_on_create: bool,
    pub is_created_by_put: bool,
    pub needs_version_on_put: bool,
    /// Whether a delete answers with the object, and not a Status.
    pub returns_deleted: bool,
    pub is_scalable: bool,
    pub is_review: bool,
    /// Whether `kubectl get all` shows the kind.
    pub is_in_all: bool,
}

pub(super) const PLAIN: Rules = Rules {
    is_valid_name: names::is_dns_subdomain,
    fields: &[],
    subresources: &[],
    default: |_| {},
    admit: |_, _, _| Ok(()),
    on_create: |_, _| Ok(()),
    on_update: |_, _, _| Ok(()),
    on_status_update: |_, _| {},
    validate: |_, _, _| {},
    limitations: |_| Vec::new(),
    generation_fields: &[],
    keeps_status_on_create: false,
    is_created_by_put: false,
    needs_version_on_put: false,
    returns_deleted: false,
    is_scalable: false,
    is_review: false,
    is_in_all: false,
};

pub(super) const WITH_GENERATION: Rules = Rules { generation_fields: &["spec"], ..PLAIN };

pub(super) const REVIEW: Rules = Rules { is_review: true, ..PLAIN };

pub(super) const DISRUPTION_BUDGET: Rules = Rules { needs_version_on_put: true, ..WITH_GENERATION };

/// The rules of every custom resource. Its definition's schema does the rest.
pub(super) const CUSTOM_RESOURCE: Rules = Rules { generation_fields: &["*"], needs_version_on_put: true, ..PLAIN };
