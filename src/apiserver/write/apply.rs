//! Joins a write to field ownership: a server-side apply, and the manager of any other update.

use super::{OnUnknownField, Operation, Part, Write, Written};
use crate::apiserver::{
    json::{Lenient, Value},
    ownership::Manager,
    status::{Outcome, Status},
};

impl<'a> Write<'a> {
    pub(super) fn record_owners(&self, operation: Operation<'_>, object: &mut Value) {
        match operation {
            Operation::Create => self.record_update(&Value::Null, object),
            Operation::Update { part: Part::Scale, .. } => {}
            Operation::Update { old, .. } => self.record_update(old, object),
        }
    }

    /// Gives the fields that an update changes to its manager. `old` is null on a create.
    pub fn record_update(&self, old: &Value, new: &mut Value) {
        // An apply has recorded its fields already, and the server itself owns none.
        if self.is_apply || self.manager.is_empty() {
            return;
        }
        self.field_manager().record_update(old, new);
    }

    /// Carries out a server-side apply, which creates the object if it is missing.
    pub fn apply(&mut self, part: Part, mut config: Value, force: bool) -> Outcome<Written> {
        self.check_apply_config(&config)?;
        config.child("metadata").set_default("name", self.name);
        self.is_apply = true;
        self.on_unknown_field = OnUnknownField::Fail;

        let manager = self.field_manager();
        let applied = |write: &mut Self, old: &Value| manager.apply(old, &config, force, |merged| write.decode(merged));

        if self.subresource.is_empty() && self.current().is_err() {
            let object = applied(self, &Value::Null)?;
            match self.create(object) {
                // Another request has just created the object, so this one becomes an update.
                Err(status) if status.code == 409 && self.current().is_ok() => {}
                created => return Ok(Written { json: created?, is_new: true }),
            }
        }

        let updated = self.update(part, applied)?;
        Ok(Written { json: updated, is_new: false })
    }

    fn check_apply_config(&self, config: &Value) -> Outcome<()> {
        let api_version = self.resource.api_version.as_str();
        let kind = self.resource.kind.as_str();
        if config["apiVersion"] != api_version || config["kind"] != kind {
            let why = format!("an apply must have the apiVersion {api_version} and the kind {kind}");
            return Err(Status::bad_request(why));
        }

        if !config["metadata"]["managedFields"].is_null() {
            return Err(Status::bad_request("metadata.managedFields must be nil"));
        }
        Ok(())
    }

    pub fn field_manager(&self) -> Manager<'a> {
        Manager {
            name: self.manager,
            subresource: self.subresource,
            api_version: &self.resource.api_version,
            schema: &self.resource.schema,
            has_status: self.resource.has_status,
        }
    }
}
