//! The rules of webhook configurations, and of the address of any webhook.

use http::Uri;

use super::{PLAIN, Rules};
use crate::apiserver::{
    callout,
    cel::{self, Unfit},
    json::{Lenient, Path, Value},
    selector::Labels,
    status::Faults,
};

pub(in crate::apiserver) const WEBHOOK_CONFIGURATION: Rules =
    Rules { validate, limitations, generation_fields: &["webhooks"], needs_version_on_put: true, ..PLAIN };

pub(super) const NOT_ON_LOOPBACK: &str = "since it has no url on loopback";

fn limitations(configuration: &Value) -> Vec<String> {
    let mut warnings = Vec::new();
    for webhook in configuration["webhooks"].items() {
        if let Some(why) = reason_to_skip(webhook) {
            warnings.push(format!("the embedded cluster skips the webhook {}, {why}", webhook["name"].text()));
        }
    }
    warnings
}

fn reason_to_skip(webhook: &Value) -> Option<String> {
    if !callout::is_on_loopback(&webhook["clientConfig"]) {
        return Some(NOT_ON_LOOPBACK.to_owned());
    }

    for condition in webhook["matchConditions"].items() {
        if let Err(Unfit::Unsupported(why)) = cel::compile(condition["expression"].text()) {
            return Some(format!("since it cannot run the match condition {}: {why}", condition["name"].text()));
        }
    }
    None
}

fn validate(configuration: &Value, _: Option<&Value>, faults: &mut Faults) {
    let webhooks = configuration["webhooks"].items();
    for (index, webhook) in webhooks.iter().enumerate() {
        let path = Path::Root("webhooks");
        let path = path.index(index);

        let name = &webhook["name"];
        if name.text().split('.').count() < 3 {
            faults.invalid(
                path.field("name"),
                name.clone(),
                "should be a domain with at least three segments separated by dots",
            );
        }
        if webhooks[..index].iter().any(|earlier| earlier["name"] == *name) {
            faults.duplicate(path.field("name"), name);
        }

        validate_client_config(&webhook["clientConfig"], path.field("clientConfig"), faults);
        validate_review_versions(&webhook["admissionReviewVersions"], path.field("admissionReviewVersions"), faults);
        validate_settings(webhook, path, faults);
        validate_matching(webhook, path, faults);
    }
}

pub(super) fn validate_client_config(config: &Value, path: Path<'_>, faults: &mut Faults) {
    if config["url"].is_null() == config["service"].is_null() {
        return faults.required_because(path, "exactly one of url or service is required");
    }
    let Some(text) = config["url"].as_str() else { return };

    let why = match text.parse::<Uri>() {
        Err(_) => "url must be a valid URL",
        Ok(url) if url.scheme_str() != Some("https") => "'https' is the only allowed URL scheme",
        Ok(url) if url.authority().is_some_and(|it| it.as_str().contains('@')) => {
            "user information is not permitted in the URL"
        }
        Ok(_) if text.contains(['?', '#']) => "query parameters and fragments are not permitted in the URL",
        Ok(_) => return,
    };

    // The URL is not shown, since it may hold a password.
    faults.invalid(path.field("url"), "", why);
}

pub(super) fn validate_review_versions(versions: &Value, path: Path<'_>, faults: &mut Faults) {
    if versions.items().is_empty() {
        faults.required_because(path, "must specify one of v1, v1beta1");
    } else if callout::review_version(versions).is_none() {
        faults.invalid(path, versions.clone(), "must include at least one of v1, v1beta1");
    }
}

fn validate_settings(webhook: &Value, path: Path<'_>, faults: &mut Faults) {
    let seconds = &webhook["timeoutSeconds"];
    if !matches!(seconds.as_i64(), Some(1..=30)) {
        faults.invalid(
            path.field("timeoutSeconds"),
            seconds.clone(),
            "the timeout value must be between 1 and 30 seconds",
        );
    }
    if webhook["sideEffects"].is_null() {
        faults.required_because(path.field("sideEffects"), "must specify one of None, NoneOnDryRun");
    }

    for (field, choices) in [
        ("sideEffects", ["None", "NoneOnDryRun"]),
        ("failurePolicy", ["Fail", "Ignore"]),
        ("matchPolicy", ["Equivalent", "Exact"]),
        ("reinvocationPolicy", ["IfNeeded", "Never"]),
    ] {
        if let Some(given) = webhook.get(field)
            && !choices.contains(&given.text())
        {
            faults.unsupported(path.field(field), given, &choices.map(Value::from));
        }
    }
}

fn validate_matching(webhook: &Value, path: Path<'_>, faults: &mut Faults) {
    for field in ["namespaceSelector", "objectSelector"] {
        if Labels::from_json(&webhook[field]).is_none() {
            faults.invalid(path.field(field), webhook[field].clone(), "the selector is not valid");
        }
    }

    let operations = ["*", "CONNECT", "CREATE", "DELETE", "UPDATE"].map(Value::from);
    for (index, rule) in webhook["rules"].items().iter().enumerate() {
        for field in ["apiGroups", "apiVersions", "operations", "resources"] {
            if rule[field].is_null() {
                faults.required(path.field("rules").index(index).field(field));
            }
        }
        for unknown in rule["operations"].items().iter().filter(|given| !operations.contains(given)) {
            faults.unsupported(path.field("rules").index(index).field("operations"), unknown, &operations);
        }
    }

    for (index, condition) in webhook["matchConditions"].items().iter().enumerate() {
        let text = condition["expression"].text();
        if let Err(Unfit::Invalid(why)) = cel::compile(text) {
            let why = format!("compilation failed: {why}");
            faults.invalid(path.field("matchConditions").index(index).field("expression"), text, why);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apiserver::{
        json::json,
        rules::fixtures::{assert_cases, patched},
    };

    fn webhook() -> Value {
        json!({
            "name": "check.example.com", "clientConfig": {"url": "https://127.0.0.1:1"},
            "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 10,
        })
    }

    #[test]
    fn each_broken_rule_names_its_field() {
        let cases = json!([
            {"patch": {}},
            {"patch": {"name": "check"}, "fault": "webhooks[0].name"},
            {"patch": {"clientConfig": {"url": "http://127.0.0.1"}}, "fault": "webhooks[0].clientConfig.url"},
            {"patch": {"clientConfig": {"url": "https://a:b@127.0.0.1"}}, "fault": "webhooks[0].clientConfig.url"},
            {"patch": {"clientConfig": {"service": {}}}, "fault": "webhooks[0].clientConfig"},
            {"patch": {"admissionReviewVersions": ["v9"]}, "fault": "webhooks[0].admissionReviewVersions"},
            {"patch": {"timeoutSeconds": 31}, "fault": "webhooks[0].timeoutSeconds"},
            {"patch": {"sideEffects": "Some"}, "fault": "webhooks[0].sideEffects"},
            {"patch": {"matchConditions": [{"expression": "1 +"}]}, "fault": "webhooks[0].matchConditions[0].expression"},
        ]);
        assert_cases(&webhook(), cases, |webhook, faults| validate(&json!({"webhooks": [webhook]}), None, faults));
    }

    #[test]
    fn a_webhook_that_cannot_be_called_draws_a_warning() {
        let elsewhere = patched(&webhook(), &json!({"clientConfig": {"url": "https://hooks.example"}}));
        let warnings = limitations(&json!({"webhooks": [webhook(), elsewhere]}));
        assert_eq!(
            warnings,
            ["the embedded cluster skips the webhook check.example.com, since it has no url on loopback"]
        );
    }
}
