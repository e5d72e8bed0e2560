//! The AdmissionReview that a webhook is sent, and the meaning of the one that it sends back.

use super::{Admission, Verb, hooks::Hook};
use crate::apiserver::{
    callout, convert,
    json::{Lenient, Value, json, random_uid},
    registry::ResourceType,
    status::{Outcome, Status},
};

impl Verb {
    pub(super) fn operation(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
        }
    }

    /// A patch is shown as the create or the update that it leads to.
    fn options_kind(self) -> &'static str {
        match self {
            Self::Create => "CreateOptions",
            Self::Update => "UpdateOptions",
            Self::Delete => "DeleteOptions",
        }
    }
}

impl Admission<'_> {
    /// The review of `object`, converted to the version of `resource`.
    pub(super) fn review(&self, hook: &Hook, resource: &ResourceType, object: &Value) -> Outcome<Value> {
        let subject = if self.verb == Verb::Delete { self.old } else { object };
        let converted_object = self.converted(resource, object)?;
        let converted_old = self.converted(resource, self.old)?;
        let converted_subject = if self.verb == Verb::Delete { &converted_old } else { &converted_object };

        let mut options = self.caller.options.clone();
        options.set("apiVersion", "meta.k8s.io/v1");
        options.set("kind", self.verb.options_kind());

        let mut request = json!({
            "uid": random_uid(),
            "kind": kind_of(converted_subject),
            "resource": name_of(resource),
            "requestKind": kind_of(subject),
            "requestResource": name_of(self.resource),
            "operation": self.verb.operation(),
            "userInfo": self.caller.user,
            "dryRun": self.is_dry_run,
            "options": options,
        });
        request["object"] = converted_object;
        request["oldObject"] = converted_old;

        let name = if self.name.is_empty() { object["metadata"]["name"].text() } else { self.name };
        let namespace = if self.resource.is_core("namespaces") { name } else { self.namespace };
        for (field, text) in [
            ("name", name),
            ("namespace", namespace),
            ("subResource", self.subresource),
            ("requestSubResource", self.subresource),
        ] {
            request.set(field, (!text.is_empty()).then_some(text));
        }

        let version = callout::review_version(&hook.spec["admissionReviewVersions"]).unwrap_or("v1");
        let mut review = json!({"apiVersion": format!("admission.k8s.io/{version}"), "kind": "AdmissionReview"});
        review.set("request", request);
        Ok(review)
    }

    fn converted(&self, resource: &ResourceType, object: &Value) -> Outcome<Value> {
        let mut object = object.clone();
        if self.is_of_resource(&object) {
            convert::to_version(resource, std::slice::from_mut(&mut object), &resource.api_version)?;
        }
        Ok(object)
    }
}

fn kind_of(object: &Value) -> Value {
    let api_version = object["apiVersion"].text();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    json!({"group": group, "version": version, "kind": object["kind"]})
}

fn name_of(resource: &ResourceType) -> Value {
    json!({"group": resource.group, "version": resource.version(), "resource": resource.plural})
}

/// The response of a webhook that allows the request, or `None` if the call has failed and that is to be ignored.
pub(super) fn judge(
    hook: &Hook,
    review: &Value,
    answer: Result<Value, String>,
    warnings: &mut Vec<String>,
) -> Outcome<Option<Value>> {
    let answer = match answer {
        Ok(answer) => answer,
        Err(why) => return failure(hook, &format!("failed to call webhook: {why}")),
    };
    let response = match callout::response_to(review, answer).and_then(|response| check_patch(hook, review, response)) {
        Ok(response) => response,
        Err(why) => return failure(hook, &format!("received invalid webhook response: {why}")),
    };

    warnings.extend(response["warnings"].items().iter().map(|warning| warning.text().to_owned()));
    if response["allowed"] != true {
        return Err(Status::denied(hook.spec["name"].text(), &response["status"]));
    }
    Ok(Some(response))
}

fn check_patch(hook: &Hook, review: &Value, response: Value) -> Result<Value, String> {
    if review["apiVersion"] == "admission.k8s.io/v1beta1" {
        return Ok(response);
    }

    let has_patch = !response["patch"].text().is_empty();
    let has_type = !response["patchType"].is_null();
    match (has_patch, has_type) {
        (false, false) => Ok(response),
        (true, _) if !hook.is_mutating => Err("validating webhook may not return response.patch".into()),
        (true, false) => Err("webhook returned response.patch but not response.patchType".into()),
        (false, true) => Err("webhook returned response.patchType but not response.patch".into()),
        (true, true) if response["patchType"] == "JSONPatch" => Ok(response),
        (true, true) => Err(format!("unsupported patch type {}", response["patchType"])),
    }
}

/// What the webhook's failure policy makes of a call that has failed.
pub(super) fn failure<T>(hook: &Hook, why: &str) -> Outcome<Option<T>> {
    let name = &hook.spec["name"];
    if hook.ignores_failures() {
        tracing::debug!(webhook = name.text(), why, "ignoring a webhook's failure");
        return Ok(None);
    }
    Err(Status::internal(format!("failed calling webhook {name}: {why}")))
}
