//! Joins a write to the admission webhooks. The server's own writes have no caller, and so reach none.

use super::{Operation, Part, Write};
use crate::apiserver::{
    admission::{Admission, Verb},
    convert,
    json::Value,
    status::Outcome,
    store::Stored,
};

impl Write<'_> {
    /// The request as webhooks see it, or `None` if there are none to call.
    fn admission<'s>(&'s self, verb: Verb, old: &'s Value) -> Option<Admission<'s>> {
        Some(Admission {
            caller: self.caller.as_ref()?,
            registry: self.registry,
            resource: self.resource,
            subresource: self.subresource,
            namespace: self.namespace,
            name: self.name,
            verb,
            old,
            is_dry_run: self.is_dry_run,
        })
    }

    fn admission_of<'s>(&'s self, operation: Operation<'s>) -> Option<Admission<'s>> {
        match operation {
            Operation::Create => self.admission(Verb::Create, &Value::Null),
            Operation::Update { part: Part::Scale, .. } => None,
            Operation::Update { old, .. } => self.admission(Verb::Update, old),
        }
    }

    pub(super) fn call_mutating_webhooks(&mut self, operation: Operation<'_>, object: &mut Value) -> Outcome<()> {
        let Some(admission) = self.admission_of(operation) else { return Ok(()) };

        let mut warnings = Vec::new();
        let outcome = admission.mutate(object, &mut warnings, |object| {
            self.match_url(object)?;
            self.admit(operation, object)
        });
        self.warnings.append(&mut warnings);

        outcome?;
        self.match_url(object)
    }

    pub(super) fn call_validating_webhooks(&mut self, operation: Operation<'_>, object: &Value) -> Outcome<()> {
        let Some(admission) = self.admission_of(operation) else { return Ok(()) };

        let mut warnings = Vec::new();
        let outcome = admission.validate(object, &mut warnings);
        self.warnings.append(&mut warnings);
        outcome
    }

    /// Shows both kinds of webhook a body that is never stored, such as a Binding or a Scale.
    pub fn call_webhooks(&mut self, verb: Verb, body: &mut Value, old: &Value) -> Outcome<()> {
        let Some(admission) = self.admission(verb, old) else { return Ok(()) };

        let mut warnings = Vec::new();
        let mutated = admission.mutate(body, &mut warnings, |_| Ok(()));
        let outcome = mutated.and_then(|()| admission.validate(body, &mut warnings));
        self.warnings.append(&mut warnings);
        outcome
    }

    pub fn call_webhooks_for_deletion(&mut self, stored: &Stored) -> Outcome<()> {
        // An eviction was admitted as such, and not as the delete that it leads to.
        if self.caller.is_none() || !self.subresource.is_empty() {
            return Ok(());
        }

        let old = convert::served(self.resource, stored)?;

        // kube-apiserver gives no name for the objects of a collection that is deleted.
        let name = self.name;
        if self.is_one_of_many {
            self.name = "";
        }
        let outcome = self.call_webhooks(Verb::Delete, &mut Value::Null, &old);
        self.name = name;
        outcome
    }
}
