//! What sets each built-in kind apart from a plain object.

mod core;
mod event;
mod metadata;
mod pod;
mod pod_spec;
mod service;
mod workloads;

pub(super) use core::{CONFIG_MAP, LEASE, NAMESPACE, NODE, PRIORITY_CLASS, SECRET, SERVICE_ACCOUNT};
pub(super) use event::{EVENT, convert_event, stored_event_field};
pub(super) use service::SERVICE;
pub(super) use workloads::{CRON_JOB, DAEMON_SET, DEPLOYMENT, JOB, REPLICA_SET, REPLICATION_CONTROLLER, STATEFUL_SET};

pub(super) use metadata::validate_metadata;
pub(super) use pod::{POD, set_condition};
use serde_json::Value;

use super::{
    registry::Registry,
    status::{Faults, Outcome},
};
use crate::names;

pub(super) struct Rules {
    pub is_valid_name: fn(&str) -> bool,
    /// Dotted paths that a field selector may name.
    pub fields: &'static [&'static str],
    /// Beside `status` and `scale`.
    pub subresources: &'static [&'static str],
    /// Defaults that depend on other fields.
    pub default: fn(&mut Value),
    /// What admission and the server add to a new object.
    pub on_create: fn(&mut Value, &Registry) -> Outcome<()>,
    /// What a client may not change, taken from the old object.
    pub on_update: fn(&mut Value, &Value),
    /// With the old object, on an update.
    pub validate: fn(&Value, Option<&Value>, &mut Faults),
    /// Changes to these raise the generation. With none, the kind has no generation. `*` is all but metadata.
    pub generation_fields: &'static [&'static str],
    pub keeps_status_on_create: bool,
    pub is_created_by_put: bool,
    pub needs_version_on_put: bool,
    /// A delete answers with the object, and not a Status.
    pub returns_deleted: bool,
    pub is_scalable: bool,
    /// `kubectl get all` shows it.
    pub is_in_all: bool,
}

pub(super) const PLAIN: Rules = Rules {
    is_valid_name: names::is_dns_subdomain,
    fields: &[],
    subresources: &[],
    default: |_| {},
    on_create: |_, _| Ok(()),
    on_update: |_, _| {},
    validate: |_, _, _| {},
    generation_fields: &[],
    keeps_status_on_create: false,
    is_created_by_put: false,
    needs_version_on_put: false,
    returns_deleted: false,
    is_scalable: false,
    is_in_all: false,
};

pub(super) const WITH_GENERATION: Rules = Rules { generation_fields: &["spec"], ..PLAIN };
pub(super) const RBAC: Rules =
    Rules { is_valid_name: |name| !name.contains(['/', '%']), is_created_by_put: true, ..PLAIN };
