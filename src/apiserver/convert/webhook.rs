//! Conversion of custom resources by their definition's webhook.

use std::time::Duration;

use crate::apiserver::{
    callout,
    json::{Lenient, Value, json, random_uid},
    registry::ConversionWebhook,
    rules,
    status::{Faults, Outcome, Status},
};

const TIMEOUT: Duration = Duration::from_secs(30);

/// Converts all the objects with one call.
pub(super) fn convert(webhook: &ConversionWebhook, objects: &mut [&mut Value], api_version: &str) -> Outcome<()> {
    let Some(first) = objects.first() else { return Ok(()) };
    let subject = format!("{}, Kind={}", first["apiVersion"].text(), first["kind"].text());

    let review = json!({
        "apiVersion": format!("apiextensions.k8s.io/{}", webhook.review_version),
        "kind": "ConversionReview",
        "request": {"uid": random_uid(), "desiredAPIVersion": api_version, "objects": objects},
    });

    let answer = webhook.endpoint.call(&review, TIMEOUT)?.wait();
    let response = answer.and_then(|answer| callout::response_to(&review, answer));
    let taken = response.and_then(|response| take_objects(response, objects, api_version));
    taken.map_err(|why| Status::new(500, "", format!("conversion webhook for {subject} failed: {why}")))
}

fn take_objects(mut response: Value, objects: &mut [&mut Value], api_version: &str) -> Result<(), String> {
    let result = &response["result"];
    if result["status"] != "Success" {
        return Err(result["message"].as_str().unwrap_or("response.result.status was not 'Success'").to_owned());
    }

    let converted = response.items_mut("convertedObjects");
    if converted.len() != objects.len() {
        return Err(format!("returned {} objects, expected {}", converted.len(), objects.len()));
    }

    for (index, (object, converted)) in objects.iter_mut().zip(converted).enumerate() {
        check(converted, object, api_version)
            .map_err(|why| format!("returned invalid object at index {index}: {why}"))?;

        // Of the metadata, a webhook may change only these.
        let mut metadata = object.remove("metadata");
        for field in ["labels", "annotations"] {
            metadata.set(field, converted["metadata"][field].clone());
        }
        converted.set("metadata", metadata);
        **object = converted.take();
    }
    Ok(())
}

fn check(converted: &Value, original: &Value, api_version: &str) -> Result<(), String> {
    if converted["apiVersion"] != api_version {
        return Err(format!(
            "invalid groupVersion (expected {api_version}, received {})",
            converted["apiVersion"].text()
        ));
    }

    for path in ["kind", "metadata.name", "metadata.namespace", "metadata.uid"] {
        let before = original.at(path).text();
        let after = converted.at(path).text();
        if before != after {
            return Err(format!("must have the same {}: {before} != {after}", path.trim_start_matches("metadata.")));
        }
    }

    // Labels that were wrong before are for the pipeline to refuse.
    let mut faults = Faults::default();
    if converted["metadata"]["labels"] != original["metadata"]["labels"] {
        rules::validate_labels(&converted["metadata"]["labels"], "metadata.labels", &mut faults);
    }
    faults.verdict("", original["kind"].text(), original["metadata"]["name"].text()).map_err(|status| status.message)
}
