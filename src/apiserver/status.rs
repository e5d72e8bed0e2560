//! The `Status` objects with which the server refuses a request.

use std::fmt::Display;

use serde_json::{Value, json};

use super::registry::ResourceType;

pub(super) type Outcome<T> = Result<T, Status>;

#[derive(Debug)]
pub(super) struct Status {
    pub code: u16,
    reason: &'static str,
    message: String,
    details: Value,
}

impl Status {
    pub fn new(code: u16, reason: &'static str, message: impl Into<String>) -> Self {
        Self { code, reason, message: message.into(), details: json!({}) }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(400, "BadRequest", message)
    }

    pub fn no_such_path() -> Self {
        Self::new(404, "NotFound", "the server could not find the requested resource")
    }

    pub fn wrong_method() -> Self {
        Self::new(405, "MethodNotAllowed", "the server does not allow this method on the requested resource")
    }

    pub fn unsupported_media(message: impl Into<String>) -> Self {
        Self::new(415, "UnsupportedMediaType", message)
    }

    pub fn internal(cause: impl Display) -> Self {
        Self::new(500, "InternalError", format!("Internal error occurred: {cause}"))
    }

    pub fn expired(message: impl Into<String>) -> Self {
        Self::new(410, "Expired", message)
    }

    pub fn not_found(resource: &ResourceType, name: &str) -> Self {
        Self::new(404, "NotFound", format!("{} {name:?} not found", resource.qualified_plural())).about(resource, name)
    }

    pub fn already_exists(resource: &ResourceType, name: &str, is_terminating: bool) -> Self {
        let prefix = if is_terminating { "object is being deleted: " } else { "" };
        Self::new(409, "AlreadyExists", format!("{prefix}{} {name:?} already exists", resource.qualified_plural()))
            .about(resource, name)
    }

    pub fn conflict(resource: &ResourceType, name: &str, why: impl Display) -> Self {
        let message = format!("Operation cannot be fulfilled on {} {name:?}: {why}", resource.qualified_plural());
        Self::new(409, "Conflict", message).about(resource, name)
    }

    pub fn forbidden(resource: &ResourceType, name: &str, why: impl Display) -> Self {
        Self::new(403, "Forbidden", format!("{} {name:?} is forbidden: {why}", resource.qualified_plural()))
            .about(resource, name)
    }

    fn about(self, resource: &ResourceType, name: &str) -> Self {
        Self { details: details(&resource.group, &resource.plural, name), ..self }
    }

    pub fn with_cause(mut self, reason: &str, field: &str, message: &str) -> Self {
        super::json::push(&mut self.details["causes"], json!({"reason": reason, "message": message, "field": field}));
        self
    }

    pub fn to_json(&self) -> Value {
        json!({
            "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
            "message": self.message, "reason": self.reason, "details": self.details, "code": self.code,
        })
    }
}

pub(super) fn details(group: &str, kind: &str, name: &str) -> Value {
    let given = [("name", name), ("group", group), ("kind", kind)].into_iter().filter(|(_, value)| !value.is_empty());
    given.collect()
}

pub(super) fn success() -> Value {
    json!({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success"})
}

struct Fault {
    reason: &'static str,
    field: String,
    message: String,
}

/// What validation finds wrong with an object.
#[derive(Default)]
pub(super) struct Faults(Vec<Fault>);

impl Faults {
    const MOST: usize = 100;

    fn add(&mut self, reason: &'static str, field: impl Display, message: String) {
        if self.0.len() < Self::MOST {
            self.0.push(Fault { reason, field: field.to_string(), message });
        }
    }

    pub fn required(&mut self, field: impl Display) {
        self.add("FieldValueRequired", field, "Required value".into());
    }

    pub fn invalid(&mut self, field: impl Display, value: impl Into<Value>, why: impl Display) {
        let value = crate::input::excerpt(&value.into().to_string(), 200);
        self.add("FieldValueInvalid", field, format!("Invalid value: {value}: {why}"));
    }

    pub fn forbidden(&mut self, field: impl Display, why: impl Display) {
        self.add("FieldValueForbidden", field, format!("Forbidden: {why}"));
    }

    pub fn duplicate(&mut self, field: impl Display, value: &Value) {
        self.add("FieldValueDuplicate", field, format!("Duplicate value: {value}"));
    }

    pub fn not_found(&mut self, field: impl Display, value: &Value) {
        self.add("FieldValueNotFound", field, format!("Not found: {value}"));
    }

    pub fn unsupported(&mut self, field: impl Display, value: &Value, supported: &[Value]) {
        let supported: Vec<String> = supported.iter().map(Value::to_string).collect();
        self.add(
            "FieldValueNotSupported",
            field,
            format!("Unsupported value: {value}: supported values: {}", supported.join(", ")),
        );
    }

    pub fn immutable(&mut self, field: impl Display, new: &Value, old: &Value) {
        if new != old {
            self.invalid(field, new.clone(), "field is immutable");
        }
    }

    pub fn non_negative(&mut self, field: impl Display, value: &Value) {
        if value.as_i64().is_some_and(|number| number < 0) {
            self.invalid(field, value.clone(), "must be greater than or equal to 0");
        }
    }

    /// 422 with every fault, if there is one.
    pub fn verdict(self, group: &str, kind: &str, name: &str) -> Outcome<()> {
        let lines: Vec<String> = self.0.iter().map(|fault| format!("{}: {}", fault.field, fault.message)).collect();
        let listed = match lines.as_slice() {
            [] => return Ok(()),
            [only] => only.clone(),
            _ => format!("[{}]", lines.join(", ")),
        };
        let dot = if group.is_empty() { "" } else { "." };
        let status = Status::new(422, "Invalid", format!("{kind}{dot}{group} {name:?} is invalid: {listed}"));
        let status = Status { details: details(group, kind, name), ..status };
        Err(self.0.iter().fold(status, |status, fault| status.with_cause(fault.reason, &fault.field, &fault.message)))
    }
}
