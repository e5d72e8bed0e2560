//! What sets each built-in kind apart from a plain object.

mod core;
mod metadata;
mod pod;
mod pod_spec;

pub(super) use core::{CONFIG_MAP, LEASE, NAMESPACE, NODE, SERVICE_ACCOUNT};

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
    /// Changes to these raise the generation. With none, the kind has no generation.
    pub generation_fields: &'static [&'static str],
    pub keeps_status_on_create: bool,
    pub is_created_by_put: bool,
    pub needs_version_on_put: bool,
    /// A delete answers with the object, and not a Status.
    pub returns_deleted: bool,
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
};
