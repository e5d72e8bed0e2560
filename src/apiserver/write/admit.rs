//! The admit step: whether the state of the cluster allows a request, and what admission adds to it.

use super::{Operation, Write};
use crate::apiserver::{
    json::Value,
    rules,
    status::{Outcome, Status},
};

/// An admission step may refuse a decoded object, or change it before it is validated.
type Step = fn(&Write<'_>, Operation<'_>, &mut Value) -> Outcome<()>;

/// The admission steps in the order in which they run. To add one, write a function and list it here.
const STEPS: &[Step] = &[definition_lifecycle, namespace_lifecycle, plugins_of_the_kind];

const PERMANENT_NAMESPACES: [&str; 3] = ["default", "kube-system", "kube-public"];

impl Write<'_> {
    pub(super) fn admit(&self, operation: Operation<'_>, object: &mut Value) -> Outcome<()> {
        STEPS.iter().try_for_each(|step| step(self, operation, object))
    }

    /// Admits a delete, which has no object to take through the pipeline.
    pub fn admit_deletion(&self) -> Outcome<()> {
        if self.resource.is_core("namespaces") && PERMANENT_NAMESPACES.contains(&self.name) {
            return Err(Status::forbidden(self.resource, self.name, "this namespace may not be deleted"));
        }
        Ok(())
    }
}

/// Refuses to create a custom resource whose definition is being deleted.
fn definition_lifecycle(write: &Write<'_>, operation: Operation<'_>, _: &mut Value) -> Outcome<()> {
    if matches!(operation, Operation::Create) && write.resource.is_terminating() {
        let why = "create not allowed while custom resource definition is terminating";
        return Err(Status::forbidden(write.resource, write.name, why));
    }
    Ok(())
}

/// Refuses to create an object in a namespace that is missing or being deleted.
fn namespace_lifecycle(write: &Write<'_>, operation: Operation<'_>, object: &mut Value) -> Outcome<()> {
    if !matches!(operation, Operation::Create) || !write.resource.namespaced {
        return Ok(());
    }

    let namespace = write.namespace;
    let namespaces = write.registry.builtin("v1", "namespaces");
    let stored = Write::new(write.registry, &namespaces, "", namespace).current()?;
    if !stored.is_terminating {
        return Ok(());
    }

    let why = format!("unable to create new content in namespace {namespace} because it is being terminated");
    let cause = format!("namespace {namespace} is being terminated");
    let refusal = Status::forbidden(write.resource, rules::name_in_messages(object), why);
    Err(refusal.with_cause("NamespaceTerminating", "metadata.namespace", &cause))
}

fn plugins_of_the_kind(write: &Write<'_>, operation: Operation<'_>, object: &mut Value) -> Outcome<()> {
    if !operation.is_whole() {
        return Ok(());
    }
    (write.rules.admit)(object, operation.old(), write.registry)
}
