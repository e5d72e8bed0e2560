//! The pipeline that every create and update goes through: decode, admit, default, validate, store.
//!
//! [`Write::run`] shows the steps in order, and each has a file here. The order is that of kube-apiserver's checks, so
//! that a request with several faults gets the same answer from both.
//!
//! This module calls a kind's rules and changes the store. It knows nothing of HTTP, and holds no lock between steps:
//! an update starts again if its object has changed meanwhile.

mod admit;
mod apply;
mod commit;
mod decode;
mod defaults;
#[cfg(test)]
mod tests;
mod validate;
mod webhooks;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

pub(super) use commit::is_released;

use super::{
    admission::Caller,
    convert,
    json::{Lenient, Value},
    kinds,
    registry::{Registry, ResourceType},
    rules::{Rules, SpecChange},
    status::{Faults, Outcome, Status},
    store::{Object, Stored, key_of},
};

/// What a field that the schema does not have leads to. Unless the request fails, the field is dropped.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum OnUnknownField {
    Ignore,
    #[default]
    Warn,
    /// The answer is 400.
    Refuse,
    /// The answer is 500, which is what kube-apiserver gives to an apply with an unknown field.
    Fail,
}

/// Which part of an object an update is about.
#[derive(Clone, Copy)]
pub(super) enum Part {
    Main,
    Status,
    /// The replicas. The Scale that asks for them has been admitted, and their owner recorded.
    Scale,
    /// A part of a pod's spec that has a subresource of its own.
    Spec(&'static SpecChange),
    /// A namespace's `spec.finalizers`.
    Finalize,
    /// The server's own change, which is stored without admission, defaults or validation.
    Internal,
}

/// What one pass through the pipeline does.
#[derive(Clone, Copy)]
enum Operation<'a> {
    Create,
    Update {
        part: Part,
        /// The stored object that the update replaces.
        current: &'a Arc<Object>,
        /// The same object, as the request's version of the resource shows it.
        old: &'a Value,
    },
}

impl<'a> Operation<'a> {
    fn old(self) -> Option<&'a Value> {
        match self {
            Self::Create => None,
            Self::Update { old, .. } => Some(old),
        }
    }

    /// Whether the request is about the object as a whole, and not about a subresource.
    fn is_whole(self) -> bool {
        matches!(self, Self::Create | Self::Update { part: Part::Main, .. })
    }
}

/// Bounds the retries of one write. A webhook that itself changes the object would make them endless.
#[derive(Default)]
pub(super) struct Attempts {
    count: usize,
    first_retry: Option<Instant>,
}

impl Attempts {
    /// kube-apiserver gives a write as long.
    const TIME_LIMIT: Duration = Duration::from_secs(34);

    pub fn start(&mut self) -> Outcome<()> {
        self.count += 1;
        if self.count > 1 && self.first_retry.get_or_insert_with(Instant::now).elapsed() > Self::TIME_LIMIT {
            return Err(Status::new(504, "Timeout", "Timeout: the object kept changing while it was being written"));
        }
        Ok(())
    }
}

/// The result of a request that may either create or update.
pub(super) struct Written {
    /// The object as it is stored.
    pub json: Stored,
    pub is_new: bool,
}

/// One write request.
pub(super) struct Write<'a> {
    pub registry: &'a Registry,
    pub resource: &'a ResourceType,
    pub rules: &'static Rules,
    pub namespace: &'a str,
    /// The name in the URL, which is empty for a POST to a collection.
    pub name: &'a str,
    pub subresource: &'a str,
    /// The field manager, who comes to own the changed fields. It is empty for the server itself.
    pub manager: &'a str,
    /// Whether the body is a patch other than an apply.
    pub is_patch: bool,
    pub is_apply: bool,
    pub is_dry_run: bool,
    /// Whether the request is about a whole collection, and this write about one of its objects.
    pub is_one_of_many: bool,
    pub on_unknown_field: OnUnknownField,
    /// This is `None` if no webhook is to be called.
    pub caller: Option<Caller>,
    /// The texts of the answer's Warning headers.
    pub warnings: Vec<String>,
    /// What the written object asks for that this server does not do.
    pub limitations: Vec<String>,
}

impl<'a> Write<'a> {
    pub fn new(registry: &'a Registry, resource: &'a ResourceType, namespace: &'a str, name: &'a str) -> Self {
        Self {
            registry,
            resource,
            rules: kinds::rules_of(resource),
            namespace,
            name,
            subresource: "",
            manager: "",
            is_patch: false,
            is_apply: false,
            is_dry_run: false,
            is_one_of_many: false,
            on_unknown_field: OnUnknownField::Warn,
            caller: None,
            warnings: Vec::new(),
            limitations: Vec::new(),
        }
    }

    /// Takes one object through the pipeline. Gives `None` if another writer changed the object first.
    ///
    /// The caller supplies the first step, because the object may come from a body, a patch, an apply or a
    /// subresource. What a client sent has been through [`Self::decode`] or [`Self::decode_as`] by the end of it.
    fn run(
        &mut self,
        operation: Operation<'_>,
        decode: impl FnOnce(&mut Self) -> Outcome<Value>,
    ) -> Outcome<Option<Stored>> {
        let mut object = decode(self)?;

        let is_internal = matches!(operation, Operation::Update { part: Part::Internal, .. });
        if !is_internal {
            // This comes first, because what admission adds belongs to no field manager.
            self.record_owners(operation, &mut object);
            self.admit(operation, &mut object)?;
            self.call_mutating_webhooks(operation, &mut object)?;
            self.set_defaults(operation, &mut object)?;
            self.validate(operation, &object)?;
            self.call_validating_webhooks(operation, &object)?;
            self.note_limitations(operation, &object);
        }

        self.store(operation, &mut object)
    }

    /// Creates a decoded object, and gives it as it is stored.
    pub fn create(&mut self, mut object: Value) -> Outcome<Stored> {
        for field in ["uid", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "selfLink"] {
            object.child("metadata").remove(field);
        }

        let stored = self.run(Operation::Create, |_| Ok(object))?;
        Ok(stored.expect("a create that loses a race is refused, since the object then exists"))
    }

    /// Stores what `make` makes of the current object, starting again if that changes meanwhile.
    pub fn update(&mut self, part: Part, mut make: impl FnMut(&mut Self, &Value) -> Outcome<Value>) -> Outcome<Stored> {
        let mut attempts = Attempts::default();
        loop {
            attempts.start()?;
            let current = self.current()?;
            let old = convert::served(self.resource, &current.json)?;

            let stored = self.run(Operation::Update { part, current: &current, old: &old }, |write| {
                let new = make(write, &old)?;
                write.check_version(&new, &old)?;
                Ok(new)
            })?;

            if let Some(stored) = stored {
                return Ok(stored);
            }
        }
    }

    /// Carries out a PUT of a decoded object, which creates it if it is missing and its kind allows that.
    pub fn replace(&mut self, part: Part, mut object: Value) -> Outcome<Written> {
        let may_create = self.rules.is_created_by_put && matches!(part, Part::Main);
        if may_create && self.current().is_err() {
            object.child("metadata").remove("resourceVersion");
            return Ok(Written { json: self.create(object)?, is_new: true });
        }

        let json = self.update(part, |write, old| {
            write.check_uid(&object["metadata"]["uid"], old)?;
            write.check_put_has_version(&object)?;
            Ok(object.clone())
        })?;
        Ok(Written { json, is_new: false })
    }

    /// The stored object that the request names.
    pub fn current(&self) -> Outcome<Arc<Object>> {
        let found = self.resource.collection.get(&key_of(self.namespace, self.name));
        found.ok_or_else(|| Status::not_found(self.resource, self.name))
    }

    /// Refuses the request if it wants a uid, and `object` has another.
    pub fn check_uid(&self, wanted: &Value, object: &Value) -> Outcome<()> {
        let found = &object["metadata"]["uid"];
        if wanted.text().is_empty() || wanted == found {
            return Ok(());
        }

        let why = format!(
            "Precondition failed: UID in precondition: {}, UID in object meta: {}",
            wanted.text(),
            found.text()
        );
        Err(Status::conflict(self.resource, self.name, why))
    }

    /// Refuses an update that was made from an older version. One without a version is unconditional.
    fn check_version(&self, new: &Value, old: &Value) -> Outcome<()> {
        let version = &new["metadata"]["resourceVersion"];
        if version.is_null() || *version == old["metadata"]["resourceVersion"] {
            return Ok(());
        }

        let why = "the object has been modified; please apply your changes to the latest version and try again";
        Err(Status::conflict(self.resource, self.name, why))
    }

    fn check_put_has_version(&self, object: &Value) -> Outcome<()> {
        let mut faults = Faults::default();
        if self.rules.needs_version_on_put && object["metadata"]["resourceVersion"].is_null() {
            faults.invalid("metadata.resourceVersion", 0, "must be specified for an update");
        }
        faults.verdict(&self.resource.group, &self.resource.plural, self.name)
    }
}
