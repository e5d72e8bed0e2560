//! The `Status` objects with which the server refuses a request, or answers one that has no object to give.

use std::{borrow::Cow, fmt::Display};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{self as meta, StatusCause, StatusDetails};

use super::{
    callout::Busy,
    json::{Lenient, Value, json},
    registry::ResourceType,
};

pub(super) type Outcome<T> = Result<T, Status>;

/// A refusal. Its messages are kube-apiserver's wherever a client or a person may look for them.
#[derive(Debug)]
pub(super) struct Status {
    pub code: u16,
    reason: Cow<'static, str>,
    pub message: String,
    /// The box keeps every `Outcome` small.
    details: Option<Box<StatusDetails>>,
}

impl Status {
    pub fn new(code: u16, reason: &'static str, message: impl Into<String>) -> Self {
        Self { code, reason: reason.into(), message: message.into(), details: None }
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

    pub fn too_large(message: impl Into<String>) -> Self {
        Self::new(413, "RequestEntityTooLarge", message)
    }

    pub fn internal(cause: impl Display) -> Self {
        Self::new(500, "InternalError", format!("Internal error occurred: {cause}"))
    }

    pub fn expired(message: impl Into<String>) -> Self {
        Self::new(410, "Expired", message)
    }

    pub fn not_found(resource: &ResourceType, name: &str) -> Self {
        let message = format!("{} {name:?} not found", resource.qualified_plural());
        Self::new(404, "NotFound", message).about(resource, name)
    }

    pub fn already_exists(resource: &ResourceType, name: &str, is_terminating: bool) -> Self {
        let prefix = if is_terminating { "object is being deleted: " } else { "" };
        let message = format!("{prefix}{} {name:?} already exists", resource.qualified_plural());
        Self::new(409, "AlreadyExists", message).about(resource, name)
    }

    pub fn conflict(resource: &ResourceType, name: &str, why: impl Display) -> Self {
        let message = format!("Operation cannot be fulfilled on {} {name:?}: {why}", resource.qualified_plural());
        Self::new(409, "Conflict", message).about(resource, name)
    }

    pub fn forbidden(resource: &ResourceType, name: &str, why: impl Display) -> Self {
        let message = format!("{} {name:?} is forbidden: {why}", resource.qualified_plural());
        Self::new(403, "Forbidden", message).about(resource, name)
    }

    /// A webhook's refusal. `status` is the one in its response, and may be null.
    pub fn denied(webhook: &str, status: &Value) -> Self {
        let denied = format!("admission webhook {webhook:?} denied the request");
        let message = match [&status["message"], &status["reason"]].map(Value::text) {
            ["", ""] => format!("{denied} without explanation"),
            ["", why] | [why, _] => format!("{denied}: {why}"),
        };

        Self {
            code: status["code"].to::<u16>().unwrap_or(0).max(400),
            reason: status["reason"].text().to_owned().into(),
            message,
            details: status["details"].to().ok(),
        }
    }

    /// After how many seconds the client may try again, if it may.
    pub fn retry_after(&self) -> Option<i32> {
        self.details.as_ref()?.retry_after_seconds
    }

    fn about(self, resource: &ResourceType, name: &str) -> Self {
        self.with_details(details(&resource.group, &resource.plural, name))
    }

    fn with_details(self, details: StatusDetails) -> Self {
        Self { details: Some(Box::new(details)), ..self }
    }

    pub fn with_cause(mut self, reason: &str, field: &str, message: &str) -> Self {
        let cause =
            StatusCause { reason: Some(reason.into()), field: Some(field.into()), message: Some(message.into()) };

        let details = self.details.get_or_insert_default();
        details.causes.get_or_insert_default().push(cause);
        self
    }

    pub fn to_json(&self) -> Value {
        json!(meta::Status {
            status: Some("Failure".into()),
            code: Some(self.code.into()),
            reason: Some(self.reason.to_string()),
            message: Some(self.message.clone()),
            details: self.details.as_deref().cloned(),
            ..meta::Status::default()
        })
    }
}

impl From<Busy> for Status {
    fn from(_: Busy) -> Self {
        let details = StatusDetails { retry_after_seconds: Some(1), ..StatusDetails::default() };
        Self::new(429, "TooManyRequests", "too many requests are waiting for webhooks").with_details(details)
    }
}

/// The body of the answer to a binding or an eviction.
pub(super) fn created() -> String {
    json!(meta::Status { code: Some(201), ..success() }).to_string()
}

/// The body of the answer to a delete, for a kind that does not answer with the object.
pub(super) fn deleted(resource: &ResourceType, name: &str, uid: Option<&str>) -> String {
    let mut details = details(&resource.group, &resource.plural, name);
    details.uid = uid.map(str::to_owned);
    json!(meta::Status { details: Some(details), ..success() }).to_string()
}

fn success() -> meta::Status {
    meta::Status { status: Some("Success".into()), ..meta::Status::default() }
}

/// Says which object a Status is about. As in Go, empty parts are left out.
fn details(group: &str, kind: &str, name: &str) -> StatusDetails {
    let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    StatusDetails { group: given(group), kind: given(kind), name: given(name), ..StatusDetails::default() }
}

struct Fault {
    reason: &'static str,
    field: String,
    message: String,
}

impl Fault {
    fn line(&self) -> String {
        format!("{}: {}", self.field, self.message)
    }
}

/// What validation finds wrong with an object.
#[derive(Default)]
pub(super) struct Faults {
    found: Vec<Fault>,
    /// Faults that do not refuse the object.
    pub warnings: Vec<String>,
}

impl Faults {
    /// Further faults are dropped, so that a large object cannot make a huge answer.
    const MOST: usize = 100;

    fn add(&mut self, reason: &'static str, field: impl Display, message: String) {
        if self.found.len() < Self::MOST {
            self.found.push(Fault { reason, field: field.to_string(), message });
        }
    }

    pub fn required(&mut self, field: impl Display) {
        self.add("FieldValueRequired", field, "Required value".into());
    }

    pub fn required_because(&mut self, field: impl Display, why: impl Display) {
        self.add("FieldValueRequired", field, format!("Required value: {why}"));
    }

    /// `found` is the name of the value's type, or the value itself if only its format is wrong.
    pub fn wrong_type(&mut self, field: impl Display, wanted: &str, found: &str) {
        let found = json!(crate::input::excerpt(found, 200));
        let message = format!("Invalid value: {found}: {field} in body must be of type {wanted}: {found}");
        self.add("FieldValueTypeInvalid", field, message);
    }

    pub fn too_long(&mut self, field: impl Display, most: &Value) {
        let unit = if *most == 1 { "byte" } else { "bytes" };
        self.add("FieldValueTooLong", field, format!("Too long: may not be more than {most} {unit}"));
    }

    pub fn too_many(&mut self, field: impl Display, count: usize, most: &Value) {
        let unit = if *most == 1 { "item" } else { "items" };
        self.add("FieldValueTooMany", field, format!("Too many: {count}: must have at most {most} {unit}"));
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
        let message = format!("Unsupported value: {value}: supported values: {}", supported.join(", "));
        self.add("FieldValueNotSupported", field, message);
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

    /// Turns the faults that `find` adds into warnings.
    pub fn tolerate(&mut self, find: impl FnOnce(&mut Self)) {
        let mut tolerated = Self::default();
        find(&mut tolerated);

        if self.warnings.len() < Self::MOST {
            self.warnings.extend(tolerated.found.iter().map(Fault::line));
        }
    }

    /// Whether a value is missing, mistyped or out of bounds, so that CEL rules cannot be run on the object.
    pub fn has_broken_shape(&self) -> bool {
        let harmless = ["FieldValueInvalid", "FieldValueForbidden", "FieldValueDuplicate", "FieldValueNotFound"];
        self.found.iter().any(|fault| !harmless.contains(&fault.reason))
    }

    /// Refuses the object with 422 and every fault, if there is one.
    pub fn verdict(self, group: &str, kind: &str, name: &str) -> Outcome<()> {
        let lines: Vec<String> = self.found.iter().map(Fault::line).collect();
        let listed = match lines.as_slice() {
            [] => return Ok(()),
            [only] => only.clone(),
            _ => format!("[{}]", lines.join(", ")),
        };

        let dot = if group.is_empty() { "" } else { "." };
        let message = format!("{kind}{dot}{group} {name:?} is invalid: {listed}");
        let mut status = Status::new(422, "Invalid", message).with_details(details(group, kind, name));
        for fault in &self.found {
            status = status.with_cause(fault.reason, &fault.field, &fault.message);
        }
        Err(status)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apiserver::registry::Registry;

    #[test]
    fn a_refusal_has_every_field_that_clients_read() {
        let jobs = Registry::new().builtin("batch/v1", "jobs");
        let expected = json!({
            "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure", "code": 404,
            "reason": "NotFound", "message": r#"jobs.batch "a" not found"#,
            "details": {"group": "batch", "kind": "jobs", "name": "a"},
        });
        assert_eq!(Status::not_found(&jobs, "a").to_json(), expected);
    }

    #[test]
    fn a_deletion_names_the_uid_and_leaves_out_the_core_group() {
        let secrets = Registry::new().builtin("v1", "secrets");
        let answer: Value = serde_json::from_str(&deleted(&secrets, "a", Some("1-2"))).unwrap();
        let expected = json!({
            "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success",
            "details": {"kind": "secrets", "name": "a", "uid": "1-2"},
        });
        assert_eq!(answer, expected);
    }

    #[test]
    fn an_object_without_faults_passes() {
        assert!(Faults::default().verdict("", "Pod", "a").is_ok());
    }

    #[test]
    fn one_fault_is_in_the_message_and_is_a_cause() {
        let mut faults = Faults::default();
        faults.required("spec");
        let status = faults.verdict("", "Pod", "a").unwrap_err().to_json();

        assert_eq!(status["message"], r#"Pod "a" is invalid: spec: Required value"#);
        let cause = json!({"reason": "FieldValueRequired", "field": "spec", "message": "Required value"});
        assert_eq!(status["details"]["causes"], json!([cause]));
    }

    #[test]
    fn several_faults_are_listed_in_brackets() {
        let mut faults = Faults::default();
        faults.required("a");
        faults.forbidden("b", "no");
        let status = faults.verdict("batch", "Job", "j").unwrap_err().to_json();

        assert_eq!(status["message"], r#"Job.batch "j" is invalid: [a: Required value, b: Forbidden: no]"#);
    }

    #[test]
    fn the_number_of_faults_is_bounded() {
        let mut faults = Faults::default();
        for index in 0..=Faults::MOST {
            faults.required(index);
        }
        let status = faults.verdict("", "Pod", "a").unwrap_err().to_json();

        assert_eq!(status["details"]["causes"].as_array().unwrap().len(), Faults::MOST);
    }
}
