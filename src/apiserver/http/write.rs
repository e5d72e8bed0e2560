//! POST, PUT, PATCH and DELETE.

use bytes::Bytes;
use http::{HeaderValue, Method, Response, header};
use serde_json::{Value, json};

use super::{
    Body,
    request::{Request, Target},
};
use crate::apiserver::{
    ApiServer, binder, crd_controller,
    json::Lenient,
    patch::Patch,
    rules, schema,
    status::{self, Faults, Outcome, Status},
    write::{OnUnknownField, Part, Write},
};

const MAX_WARNINGS: usize = 20;
const APPLY: &str = "application/apply-patch+yaml";

pub(super) fn answer(server: &ApiServer, request: &Request<'_>, target: &Target) -> Outcome<Response<Body>> {
    let Target { resource, namespace, name, subresource } = target;
    let mut write = Write::new(&server.registry, resource, namespace, name);
    write.subresource = subresource;
    read_options(request, &mut write)?;
    if resource.namespaced && namespace.is_empty() {
        return Err(Status::wrong_method());
    }
    let mut response = match (request.method(), name.is_empty(), subresource.as_str()) {
        (&Method::POST, _, "binding") => bind(request, &mut write)?,
        (&Method::POST, _, "eviction") => evict(request, &mut write)?,
        (&Method::PUT | &Method::PATCH, _, "scale") => super::json(200, scale(request, &mut write)?.to_string()),
        (&Method::DELETE, true, _) if resource.can_delete_collection() => {
            delete_collection(request, target, &mut write)?
        }
        (&Method::DELETE, false, "") => {
            let options = delete_options(request, &mut write)?;
            super::json(200, write.delete(&options)?)
        }
        _ => {
            let view = request.view()?;
            let (object, is_new) = store(server, request, &mut write)?;
            super::json(if is_new { 201 } else { 200 }, view.one(resource, object))
        }
    };
    if resource.is_definitions() || resource.custom.as_ref().is_some_and(|custom| custom.is_terminating) {
        crd_controller::reconcile(&server.registry);
    }
    for warning in write.warnings.iter().take(MAX_WARNINGS) {
        let quoted = HeaderValue::try_from(format!("299 - {}", json!(crate::input::excerpt(warning, 256))));
        quoted.into_iter().for_each(|quoted| _ = response.headers_mut().append(header::WARNING, quoted));
    }
    Ok(response)
}

/// The stored object, and whether it is new.
fn store(server: &ApiServer, request: &Request<'_>, write: &mut Write<'_>) -> Outcome<(Bytes, bool)> {
    let part = match write.subresource {
        "status" => Part::Status,
        "finalize" => Part::Finalize,
        _ => Part::Main,
    };
    let warn = |write: &mut Write<'_>, object: &Value| {
        write.warnings.extend(
            rules::definition_warning(object).or_else(|| server.has_binder.then(|| binder::warning(object)).flatten()),
        );
    };
    match (request.method(), write.name.is_empty(), write.subresource) {
        (&Method::POST, true, _) => {
            let object = write.decode(request.object()?)?;
            warn(write, &object);
            Ok((write.create(object)?, true))
        }
        (&Method::PUT, false, "" | "status" | "finalize") => {
            let object = write.decode(request.object()?)?;
            write.replace(part, object).map(|written| (written.json, written.is_new))
        }
        (&Method::PATCH, false, "" | "status") if request.content_type() == APPLY => {
            let config = request.object()?;
            let applied = write.apply(part, config.clone(), request.flag("force"));
            warn(write, &config);
            applied
        }
        (&Method::PATCH, false, "" | "status") => {
            let patch = patch(request, write)?;
            Ok((
                write.update(part, |write, old| write.decode(patch.apply(&write.resource.schema, old.clone())?))?,
                false,
            ))
        }
        _ => Err(Status::wrong_method()),
    }
}

fn patch(request: &Request<'_>, write: &Write<'_>) -> Outcome<Patch> {
    match Patch::parse(request.content_type(), request.body)? {
        Patch::Strategic(_) if write.resource.custom.is_some() => {
            Err(Status::unsupported_media("a custom resource takes no strategic merge patch"))
        }
        patch => Ok(patch),
    }
}

fn scale(request: &Request<'_>, write: &mut Write<'_>) -> Outcome<Value> {
    match (request.method(), request.content_type()) {
        (&Method::PUT, _) => write.replace_scale(request.object()?),
        (_, APPLY) => write.apply_scale(request.object()?, request.flag("force")),
        _ => patch(request, write).and_then(|patch| write.patch_scale(&patch)),
    }
}

fn read_options<'a>(request: &'a Request<'_>, write: &mut Write<'a>) -> Outcome<()> {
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
    let (named, is_apply) = (request.parameter("fieldManager"), request.content_type() == APPLY);
    let program = request.header(header::USER_AGENT).split('/').next().unwrap_or_default();
    write.manager = [named, program].into_iter().find(|name| !name.is_empty()).unwrap_or("unknown");
    if is_apply && named.is_empty() {
        faults.required("fieldManager");
    }
    if !is_apply && request.method() == Method::PATCH && !request.parameter("force").is_empty() {
        faults.forbidden("force", "may not be specified for non-apply patch");
    }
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

fn delete_collection(request: &Request<'_>, target: &Target, write: &mut Write<'_>) -> Outcome<Response<Body>> {
    let (options, selector, view) = (delete_options(request, write)?, request.selector(target)?, request.view()?);
    let (objects, version) = target.resource.collection.all(&selector.prefix, |object| selector.matches(object));
    for object in &objects {
        let mut one = Write::new(write.registry, write.resource, write.namespace, object.namespace_and_name().1);
        one.is_dry_run = write.is_dry_run;
        one.delete(&options).map(drop).or_else(|status| if status.code == 404 { Ok(()) } else { Err(status) })?;
    }
    let list = view.list(target.resource.clone(), objects, &json!({"resourceVersion": version.to_string()}));
    Ok(super::streamed(futures_util::stream::iter(list)))
}

fn created() -> Response<Body> {
    super::json(201, status::created())
}

fn bind(request: &Request<'_>, write: &mut Write<'_>) -> Outcome<Response<Body>> {
    let binding = write.decode_as("v1", "Binding", &schema::builtin("core.v1.Binding"), request.object()?)?;
    let (node, mut faults) = (binding["target"]["name"].text(), Faults::default());
    if node.is_empty() {
        faults.required("target.name");
    }
    faults.verdict("", "Binding", write.name)?;
    write.bind(node, &binding["metadata"]).map(|()| created())
}

fn evict(request: &Request<'_>, write: &mut Write<'_>) -> Outcome<Response<Body>> {
    let eviction =
        write.decode_as("policy/v1", "Eviction", &schema::builtin("policy.v1.Eviction"), request.object()?)?;
    write.is_dry_run |= !eviction["deleteOptions"]["dryRun"].items().is_empty();
    write.evict(&eviction["deleteOptions"]).map(|()| created())
}
