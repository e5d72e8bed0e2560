//! Creating and updating one object, in the order of kube-apiserver's checks.

use std::sync::Arc;

use bytes::Bytes;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

use super::{
    custom, delete,
    json::{Lenient, Path, measure, timestamp},
    registry::{Registry, ResourceType},
    rules, schema,
    status::{Faults, Outcome, Status},
    store::{Object, key_of},
};

/// What etcd stores at most.
const MAX_STORED_BYTES: usize = 1536 << 10;
/// The most that the JSON parser reads back.
const MAX_STORED_DEPTH: usize = 127;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum OnUnknownField {
    Ignore,
    #[default]
    Warn,
    Refuse,
    /// In an apply, kube-apiserver takes it for its own fault.
    Fail,
}

/// Which part of an object an update is about.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Main,
    Status,
    /// A namespace's `spec.finalizers`.
    Finalize,
    /// The server's own change, which no rule holds back.
    Internal,
}

/// One write request.
pub(super) struct Write<'a> {
    pub registry: &'a Registry,
    pub resource: &'a ResourceType,
    pub namespace: &'a str,
    /// Empty for a POST to a collection.
    pub name: &'a str,
    pub subresource: &'a str,
    /// Who comes to own the changed fields. Empty for the server itself.
    pub manager: &'a str,
    pub is_apply: bool,
    pub is_dry_run: bool,
    pub on_unknown_field: OnUnknownField,
    pub warnings: Vec<String>,
}

impl<'a> Write<'a> {
    pub fn new(registry: &'a Registry, resource: &'a ResourceType, namespace: &'a str, name: &'a str) -> Self {
        Self {
            registry,
            resource,
            namespace,
            name,
            subresource: "",
            manager: "",
            is_apply: false,
            is_dry_run: false,
            on_unknown_field: OnUnknownField::Warn,
            warnings: Vec::new(),
        }
    }

    pub fn current(&self) -> Outcome<Arc<Object>> {
        self.resource
            .collection
            .get(&key_of(self.namespace, self.name))
            .ok_or_else(|| Status::not_found(self.resource, self.name))
    }

    /// Checks a body's type and fields against `schema`, and that it is about the object in the URL.
    pub fn decode_as(
        &mut self,
        api_version: &str,
        kind: &str,
        schema: &schema::Schema,
        mut object: Value,
    ) -> Outcome<Value> {
        let refuse = |why: String| {
            Status::bad_request(format!("{kind} in version {api_version:?} cannot be handled as a {kind}: {why}"))
        };
        for (field, expected) in [("apiVersion", api_version), ("kind", kind)] {
            match object.get(field).filter(|found| !found.is_null() && *found != "") {
                Some(found) if found != expected => return Err(refuse(format!("its {field} is {found}"))),
                None if object.is_object() => object.set(field, expected),
                _ => {}
            }
        }
        let mut unknown = Vec::new();
        let is_custom = self.resource.custom.is_some() && kind == self.resource.kind;
        let decode = if is_custom { custom::decode } else { schema::decode };
        decode(schema, &mut object, Path::Root(""), &mut unknown).map_err(refuse)?;
        let unknown = unknown.iter().map(|path| format!("unknown field {path:?}"));
        match self.on_unknown_field {
            OnUnknownField::Refuse if unknown.len() > 0 => {
                return Err(refuse(format!("strict decoding error: {}", unknown.collect::<Vec<_>>().join(", "))));
            }
            OnUnknownField::Fail if unknown.len() > 0 => {
                return Err(Status::new(
                    500,
                    "",
                    format!("failed to create typed patch object: {}", unknown.collect::<Vec<_>>().join(", ")),
                ));
            }
            OnUnknownField::Warn => self.warnings = unknown.collect(),
            _ => {}
        }
        let metadata = object.child("metadata");
        if self.resource.namespaced && !["", self.namespace].contains(&metadata["namespace"].text()) {
            return Err(Status::bad_request(
                "the namespace of the provided object does not match the namespace sent on the request",
            ));
        }
        metadata.set("namespace", self.resource.namespaced.then_some(self.namespace));
        if !self.name.is_empty() && metadata["name"] != self.name {
            let found = metadata["name"].text();
            return Err(Status::bad_request(format!(
                "the name of the object ({found}) does not match the name on the URL ({})",
                self.name
            )));
        }
        Ok(object)
    }

    pub fn decode(&mut self, object: Value) -> Outcome<Value> {
        let resource = self.resource;
        let mut object = self.decode_as(&resource.api_version, &resource.kind, &resource.schema, object)?;
        (resource.rules.default)(&mut object);
        Ok(object)
    }

    /// Takes a decoded object.
    pub fn create(&mut self, mut object: Value) -> Outcome<Bytes> {
        let (resource, rules) = (self.resource, self.resource.rules);
        if resource.custom.as_ref().is_some_and(|custom| custom.is_terminating) {
            return Err(Status::forbidden(
                resource,
                self.name,
                "create not allowed while custom resource definition is terminating",
            ));
        }
        self.record_update(&Value::Null, &mut object);
        let metadata = object.child("metadata");
        if let Some(prefix) = metadata["generateName"].as_str().filter(|_| metadata["name"].is_null()) {
            let mut names = std::iter::repeat_with(|| generate_name(prefix)).take(8);
            metadata.set("name", names.find(|name| resource.collection.get(&key_of(self.namespace, name)).is_none()));
        }
        let name = metadata["name"].text().to_owned();
        self.check_namespace(&name)?;
        metadata.set("uid", random_uid());
        metadata.set("creationTimestamp", timestamp());
        metadata.set("generation", (!rules.generation_fields.is_empty()).then_some(1));
        for field in ["deletionTimestamp", "deletionGracePeriodSeconds", "selfLink"] {
            metadata.remove(field);
        }
        if resource.has_status && !rules.keeps_status_on_create {
            object.set("status", resource.custom.is_none().then(|| self.empty_status()));
        }
        (rules.on_create)(&mut object, self.registry)?;
        self.validate(&object, None)?;
        if object["metadata"]["resourceVersion"].is_string() {
            return Err(Status::internal("resourceVersion should not be set on objects to be created"));
        }
        let key = key_of(self.namespace, &name);
        loop {
            if let Some(existing) = resource.collection.get(&key) {
                return Err(Status::already_exists(resource, &name, existing.is_terminating));
            }
            if let Some(stored) = self.commit(&key, None, &mut object, false)? {
                return Ok(stored);
            }
        }
    }

    fn empty_status(&self) -> Value {
        let (mut status, schema) = (json!({}), self.resource.schema.child("status"));
        schema
            .and_then(|schema| schema::decode(schema, &mut status, Path::Root(""), &mut Vec::new()).ok())
            .map_or(Value::Null, |()| status)
    }

    fn check_namespace(&self, name: &str) -> Outcome<()> {
        if !self.resource.namespaced {
            return Ok(());
        }
        let namespaces = self.registry.builtin("v1", "namespaces");
        if !Write::new(self.registry, &namespaces, "", self.namespace).current()?.is_terminating {
            return Ok(());
        }
        let why =
            format!("unable to create new content in namespace {} because it is being terminated", self.namespace);
        let cause = format!("namespace {} is being terminated", self.namespace);
        Err(Status::forbidden(self.resource, name, why).with_cause(
            "NamespaceTerminating",
            "metadata.namespace",
            &cause,
        ))
    }

    /// A PUT of a decoded object. Says whether that created it.
    pub fn replace(&mut self, part: Part, object: Value) -> Outcome<(Bytes, bool)> {
        let rules = self.resource.rules;
        if rules.is_created_by_put && part == Part::Main && self.current().is_err() {
            let mut object = object;
            object.child("metadata").remove("resourceVersion");
            return Ok((self.create(object)?, true));
        }
        let stored = self.update(part, |write, old| {
            write.check_uid(&object["metadata"]["uid"], old)?;
            if rules.needs_version_on_put && object["metadata"]["resourceVersion"].is_null() {
                let mut faults = Faults::default();
                faults.invalid("metadata.resourceVersion", 0, "must be specified for an update");
                faults.verdict(&write.resource.group, &write.resource.plural, write.name)?;
            }
            Ok(object.clone())
        });
        Ok((stored?, false))
    }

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

    /// Stores what `make` makes of the current object, starting again if that changes meanwhile.
    pub fn update(&mut self, part: Part, mut make: impl FnMut(&mut Self, &Value) -> Outcome<Value>) -> Outcome<Bytes> {
        loop {
            let current = self.current()?;
            let old = self.resource.served(&current.json);
            let mut new = make(self, &old)?;
            let version = &new["metadata"]["resourceVersion"];
            if !version.is_null() && *version != old["metadata"]["resourceVersion"] {
                let why = "the object has been modified; please apply your changes to the latest version and try again";
                return Err(Status::conflict(self.resource, self.name, why));
            }
            if part != Part::Internal {
                self.record_update(&old, &mut new);
                self.hold_back(part, &mut new, &old);
                self.validate(&new, Some(&old))?;
            }
            if new == old {
                return Ok(current.json.clone());
            }
            let is_released = current.is_terminating && delete::is_released(&new);
            if let Some(stored) = self.commit(&current.key, Some(&current), &mut new, is_released)? {
                return Ok(stored);
            }
        }
    }

    /// Takes from the old object whatever this kind of update may not change.
    fn hold_back(&self, part: Part, new: &mut Value, old: &Value) {
        let rules = self.resource.rules;
        if part == Part::Status && self.resource.custom.is_some() {
            let (status, owners) = (new.remove("status"), new.child("metadata").remove("managedFields"));
            *new = old.clone();
            new.set("status", status);
            new.child("metadata").set("managedFields", owners);
        } else if part == Part::Status {
            new.set("spec", old["spec"].clone());
        } else if self.resource.has_status {
            new.set("status", old["status"].clone());
        }
        if part == Part::Main {
            (rules.on_update)(new, old);
        }
        let differs = |field: &&str| match *field {
            "*" => new.entries().chain(old.entries()).any(|(key, _)| key != "metadata" && new[key] != old[key]),
            _ => new.at(field) != old.at(field),
        };
        let is_new_generation = part == Part::Main && rules.generation_fields.iter().any(differs);
        let (metadata, old) = (new.child("metadata"), &old["metadata"]);
        for field in ["uid", "deletionGracePeriodSeconds"] {
            metadata.set_default(field, old[field].clone());
        }
        for field in ["creationTimestamp", "resourceVersion", "deletionTimestamp"]
            .into_iter()
            .filter(|field| !old[field].is_null())
        {
            metadata.set(field, old[field].clone());
        }
        metadata
            .set("generation", old["generation"].as_i64().map(|generation| generation + i64::from(is_new_generation)));
    }

    fn validate(&self, object: &Value, old: Option<&Value>) -> Outcome<()> {
        let mut faults = Faults::default();
        rules::validate_metadata(
            self.resource.rules,
            &object["metadata"],
            old.map(|old| &old["metadata"]),
            &mut faults,
        );
        (self.resource.rules.validate)(object, old, &mut faults);
        if let Some(custom) = &self.resource.custom {
            custom.validate(object, old, self.resource.scale.as_ref(), &mut faults);
        }
        faults.verdict(&self.resource.group, &self.resource.kind, object["metadata"]["name"].text())
    }

    /// `None` if the object is no longer `expected`.
    pub fn commit(
        &self,
        key: &str,
        expected: Option<&Arc<Object>>,
        object: &mut Value,
        is_deletion: bool,
    ) -> Outcome<Option<Bytes>> {
        match measure(object, MAX_STORED_DEPTH) {
            _ if is_deletion => {}
            Some(..=MAX_STORED_BYTES) => {}
            Some(_) => return Err(Status::new(500, "", "etcdserver: request is too large")),
            None => {
                return Err(Status::bad_request(format!(
                    "the object nests deeper than the limit of {MAX_STORED_DEPTH}"
                )));
            }
        }
        let mut converted = self.resource.stored_form(object);
        let object = converted.as_mut().unwrap_or(object);
        if self.is_dry_run {
            return Ok(Some(object.to_string().into()));
        }
        Ok(self.resource.collection.swap(key, expected, object, is_deletion).map(|stored| stored.json.clone()))
    }
}

const SUFFIX_LENGTH: usize = 5;

fn generate_name(prefix: &str) -> String {
    let suffix = (0..SUFFIX_LENGTH)
        .filter_map(|_| b"bcdfghjklmnpqrstvwxz2456789".choose(&mut rand::rng()).copied().map(char::from));
    prefix.chars().take(63 - SUFFIX_LENGTH).chain(suffix).collect()
}

fn random_uid() -> String {
    let bits = rand::random::<u128>() & !(0xF << 76 | 0x3 << 62) | 0x4 << 76 | 0x2 << 62;
    let hex = format!("{bits:032x}");
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
