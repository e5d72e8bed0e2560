//! The options of a request, read and checked as kube-apiserver does.

use http::{Method, header};

use super::request::Request;
use crate::apiserver::{
    json::{Lenient, Value, json},
    status::{Faults, Outcome},
    write::{OnUnknownField, Write},
};

/// The group of the kinds that a refusal of options names.
const META: &str = "meta.k8s.io";

pub(super) fn check_list_options(request: &Request<'_>) -> Outcome<()> {
    let mut faults = Faults::default();

    let rule = request.parameter("resourceVersionMatch");
    if !rule.is_empty() {
        if !request.has("resourceVersion") || request.has("continue") {
            faults.forbidden("resourceVersionMatch", "it needs resourceVersion, and cannot go with continue");
        } else if !matches!(rule, "Exact" | "NotOlderThan") {
            faults.forbidden("resourceVersionMatch", "it must be Exact or NotOlderThan");
        }
    }

    if request.has("sendInitialEvents") {
        faults.forbidden("sendInitialEvents", "it is forbidden for list");
    }
    faults.verdict(META, "ListOptions", "")
}

pub(super) fn check_watch_options(request: &Request<'_>) -> Outcome<()> {
    let mut faults = Faults::default();

    let rule = request.parameter("resourceVersionMatch");
    if request.has("sendInitialEvents") {
        if rule != "NotOlderThan" {
            let why = "sendInitialEvents requires setting resourceVersionMatch to NotOlderThan";
            faults.forbidden("resourceVersionMatch", why);
        }
    } else if !rule.is_empty() {
        faults.forbidden("resourceVersionMatch", "it is forbidden for watch unless sendInitialEvents is provided");
    }

    faults.verdict(META, "ListOptions", "")
}

/// Gives `write` the request's `dryRun`, `fieldValidation` and `fieldManager`.
pub(super) fn read_write_options<'a>(request: &'a Request<'_>, write: &mut Write<'a>) -> Outcome<()> {
    let mut faults = Faults::default();
    check_choice(request, "dryRun", &["All"], &mut faults);
    check_choice(request, "fieldValidation", &["Ignore", "Strict", "Warn"], &mut faults);

    if request.is_apply() {
        if !request.has("fieldManager") {
            faults.required("fieldManager");
        }
    } else if request.method() == Method::PATCH && request.has("force") {
        faults.forbidden("force", "may not be specified for non-apply patch");
    }
    faults.verdict(META, "Options", "")?;

    write.manager = manager(request);
    write.is_patch = request.method() == Method::PATCH && !request.is_apply();
    write.is_dry_run = request.parameter("dryRun") == "All";
    write.on_unknown_field = match request.parameter("fieldValidation") {
        "Ignore" => OnUnknownField::Ignore,
        "Strict" => OnUnknownField::Refuse,
        _ => OnUnknownField::Warn,
    };
    Ok(())
}

fn check_choice(request: &Request<'_>, name: &str, choices: &[&str], faults: &mut Faults) {
    let given = request.parameter(name);
    if given.is_empty() || choices.contains(&given) {
        return;
    }

    let choices: Vec<Value> = choices.iter().copied().map(Value::from).collect();
    faults.unsupported(name, &given.into(), &choices);
}

/// The field manager that a request names, or else the program in its user agent.
fn manager<'a>(request: &'a Request<'_>) -> &'a str {
    let named = request.parameter("fieldManager");
    if !named.is_empty() {
        return named;
    }

    match request.header(header::USER_AGENT).split('/').next() {
        None | Some("") => "unknown",
        Some(program) => program,
    }
}

/// The `DeleteOptions` in a request's body, or else those in its query.
pub(super) fn delete_options(request: &Request<'_>) -> Outcome<Value> {
    if !request.body.is_empty() {
        return request.object();
    }

    let grace_seconds = request.number::<i64>("gracePeriodSeconds")?;
    let policy = Some(request.parameter("propagationPolicy")).filter(|policy| !policy.is_empty());

    let mut options = json!({});
    options.set("gracePeriodSeconds", grace_seconds);
    options.set("propagationPolicy", policy);
    Ok(options)
}

/// The options that webhooks are shown.
pub(super) fn for_webhooks(request: &Request<'_>) -> Outcome<Value> {
    let mut options = json!({});
    if request.method() == Method::DELETE {
        options = delete_options(request)?;
    } else {
        for name in ["fieldManager", "fieldValidation"].into_iter().filter(|name| request.has(name)) {
            options.set(name, request.parameter(name));
        }
    }

    if request.has("dryRun") {
        options.set("dryRun", vec!["All"]);
    }
    Ok(options)
}

pub(super) fn asks_for_dry_run(delete_options: &Value) -> bool {
    !delete_options["dryRun"].items().is_empty()
}
