//! POST, PUT, PATCH and DELETE.

use bytes::Bytes;
use http::{HeaderValue, Method, Response, header};
use serde_json::{Value, json};

use super::{
    Body,
    request::{Request, Target},
};
use crate::apiserver::{
    ApiServer, binder,
    json::Lenient,
    patch::Patch,
    schema,
    status::{self, Faults, Outcome, Status},
    write::{OnUnknownField, Part, Write},
};

const MAX_WARNINGS: usize = 20;

pub(super) fn answer(server: &ApiServer, request: &Request<'_>, target: &Target) -> Outcome<Response<Body>> {
    let view = request.view()?;
    let mut write = Write::new(&server.registry, &target.resource, &target.namespace, &target.name);
    read_options(request, &mut write)?;
    if target.resource.namespaced && target.namespace.is_empty() {
        return Err(Status::wrong_method());
    }
    let stored = |code: u16, object: Bytes| super::json(code, view.one(&target.resource, object));
    let part = match target.subresource.as_str() {
        "status" => Part::Status,
        "finalize" => Part::Finalize,
        _ => Part::Main,
    };
    let mut response = match (request.method(), target.name.is_empty(), target.subresource.as_str()) {
        (&Method::POST, true, _) => {
            let object = write.decode(request.object()?)?;
            write.warnings.extend(server.has_binder.then(|| binder::warning(&object)).flatten());
            stored(201, write.create(object)?)
        }
        (&Method::POST, _, "binding") => bind(request, &mut write)?,
        (&Method::PUT, false, "" | "status" | "finalize") => {
            let object = write.decode(request.object()?)?;
            let (object, is_new) = write.replace(part, object)?;
            stored(if is_new { 201 } else { 200 }, object)
        }
        (&Method::PATCH, false, "" | "status") => {
            let patch = Patch::parse(request.content_type(), request.body)?;
            stored(
                200,
                write.update(part, |write, old| write.decode(patch.apply(&write.resource.schema, old.clone())?))?,
            )
        }
        (&Method::DELETE, false, "") => {
            let options = delete_options(request, &mut write)?;
            super::json(200, write.delete(&options)?)
        }
        _ => return Err(Status::wrong_method()),
    };
    for warning in write.warnings.iter().take(MAX_WARNINGS) {
        let quoted = HeaderValue::try_from(format!("299 - {}", json!(crate::input::excerpt(warning, 256))));
        quoted.into_iter().for_each(|quoted| _ = response.headers_mut().append(header::WARNING, quoted));
    }
    Ok(response)
}

fn read_options(request: &Request<'_>, write: &mut Write<'_>) -> Outcome<()> {
    let mut faults = Faults::default();
    let mut choice = |name: &str, choices: &[&str]| {
        let given = request.parameter(name);
        if !given.is_empty() && !choices.contains(&given) {
            faults.unsupported(name, &given.into(), &choices.iter().map(|choice| json!(choice)).collect::<Vec<_>>());
        }
        given
    };
    write.is_dry_run = choice("dryRun", &["All"]) == "All";
    write.on_unknown_field = match choice("fieldValidation", &["Ignore", "Strict", "Warn"]) {
        "Ignore" => OnUnknownField::Ignore,
        "Strict" => OnUnknownField::Refuse,
        _ => OnUnknownField::Warn,
    };
    faults.verdict("meta.k8s.io", "Options", "")
}

fn delete_options(request: &Request<'_>, write: &mut Write<'_>) -> Outcome<Value> {
    if request.body.is_empty() {
        let policy = Some(request.parameter("propagationPolicy")).filter(|policy| !policy.is_empty());
        return Ok(
            json!({"gracePeriodSeconds": request.number::<i64>("gracePeriodSeconds")?, "propagationPolicy": policy}),
        );
    }
    let options = request.object()?;
    write.is_dry_run |= !options["dryRun"].items().is_empty();
    Ok(options)
}

fn bind(request: &Request<'_>, write: &mut Write<'_>) -> Outcome<Response<Body>> {
    let binding = write.decode_as("v1", "Binding", &schema::builtin("core.v1.Binding"), request.object()?)?;
    let (node, mut faults) = (binding["target"]["name"].text(), Faults::default());
    if node.is_empty() {
        faults.required("target.name");
    }
    faults.verdict("", "Binding", write.name)?;
    write.bind(node, &binding["metadata"])?;
    Ok(super::json(201, status::success().to_string()))
}
