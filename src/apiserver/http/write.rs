//! The handlers of POST, PUT, PATCH and DELETE. Each reads its request, and hands it to a [`Write`].

use http::{Method, Response};

use super::{
    Body, options,
    request::{Request, Target},
};
use crate::apiserver::{
    ApiServer,
    admission::{Caller, Verb},
    binder, crd_controller,
    delete::Deleted,
    json::{Lenient, Value, json},
    patch::Patch,
    protobuf, rules, schema,
    status::{self, Faults, Outcome, Status},
    store::Listing,
    write::{Part, Write, Written},
};

pub(super) fn answer(server: &ApiServer, request: &Request<'_>, target: &Target) -> Outcome<Response<Body>> {
    let Target { resource, namespace, name, subresource } = target;
    let mut write = Write::new(&server.registry, resource, namespace, name);
    write.subresource = subresource;
    options::read_write_options(request, &mut write)?;

    // A collection across all namespaces can only be read.
    if resource.namespaced && namespace.is_empty() {
        return Err(Status::wrong_method());
    }

    // A custom resource has no message, but its Scale and its DeleteOptions do.
    let is_custom_body = resource.custom.is_some() && subresource != "scale" && request.method() != Method::DELETE;
    if is_custom_body && request.content_type() == protobuf::MEDIA_TYPE {
        return Err(Status::unsupported_media("a custom resource must be sent as JSON or YAML"));
    }

    if let Some(hooks) = server.webhooks.for_write_to(resource) {
        write.caller = Some(Caller { hooks, user: request.user(), options: options::for_webhooks(request)? });
    }

    let is_collection = name.is_empty();
    let outcome = match (request.method(), subresource.as_str()) {
        (&Method::POST, "") if resource.is_review => review(server, request, &mut write),
        (&Method::POST, "token") => issue_token(server, request, &mut write),
        (&Method::POST, "binding") => bind(request, &mut write),
        (&Method::POST, "eviction") => evict(request, &mut write),
        (&Method::PUT | &Method::PATCH, "scale") => scale(request, &mut write),
        (&Method::DELETE, "") if !is_collection => delete(request, &mut write),
        (&Method::DELETE, "") if resource.can_delete_collection() => delete_collection(request, target, &mut write),
        _ => create_or_update(server, request, &mut write),
    };

    // The write may have changed a definition, or removed the last object that a deleted one was waiting for.
    if resource.is_definitions() || resource.is_terminating() {
        crd_controller::reconcile(&server.registry);
    }
    server.webhooks.note_write_to(resource, &server.registry);

    if outcome.is_ok() && !write.is_dry_run {
        write.limitations.iter().for_each(|limitation| server.notices.add(limitation));
    }

    // A refusal has its warnings too.
    let mut response = outcome.unwrap_or_else(|status| super::refusal(&status));
    super::add_warnings(&mut response, write.limitations.iter().chain(&write.warnings).map(String::as_str));
    Ok(response)
}

fn create_or_update(server: &ApiServer, request: &Request<'_>, write: &mut Write<'_>) -> Outcome<Response<Body>> {
    let view = request.view()?;
    let part = match write.subresource {
        "status" => Part::Status,
        "finalize" => Part::Finalize,
        "resize" => Part::Spec(&rules::RESIZE),
        "ephemeralcontainers" => Part::Spec(&rules::EPHEMERAL_CONTAINERS),
        "" => Part::Main,
        _ => return Err(Status::wrong_method()),
    };

    let written = match *request.method() {
        Method::POST if write.name.is_empty() => create(server, request, write)?,
        _ if write.name.is_empty() => return Err(Status::wrong_method()),
        Method::PUT => replace(request, write, part)?,
        _ if matches!(part, Part::Finalize) => return Err(Status::wrong_method()),
        Method::PATCH if request.is_apply() => apply(server, request, write, part)?,
        Method::PATCH => patch(request, write, part)?,
        _ => return Err(Status::wrong_method()),
    };

    let code = if written.is_new { 201 } else { 200 };
    Ok(super::json(code, view.one(write.resource, written.json)?))
}

fn create(server: &ApiServer, request: &Request<'_>, write: &mut Write<'_>) -> Outcome<Written> {
    let object = write.decode(request.object()?)?;
    let limitation = binder_limitation(server, &object);

    let json = write.create(object)?;
    write.limitations.extend(limitation);
    Ok(Written { json, is_new: true })
}

fn replace(request: &Request<'_>, write: &mut Write<'_>, part: Part) -> Outcome<Written> {
    let object = write.decode(request.object()?)?;
    write.replace(part, object)
}

fn apply(server: &ApiServer, request: &Request<'_>, write: &mut Write<'_>, part: Part) -> Outcome<Written> {
    let config = request.object()?;
    let limitation = binder_limitation(server, &config);

    let written = write.apply(part, config, request.flag("force"))?;
    write.limitations.extend(limitation);
    Ok(written)
}

fn patch(request: &Request<'_>, write: &mut Write<'_>, part: Part) -> Outcome<Written> {
    let patch = read_patch(request, write)?;

    let json = write.update(part, |write, old| {
        let patched = patch.apply(&write.resource.schema, old.clone())?;
        write.decode(patched)
    })?;
    Ok(Written { json, is_new: false })
}

fn binder_limitation(server: &ApiServer, object: &Value) -> Option<String> {
    if server.has_binder { binder::warning(object) } else { None }
}

fn read_patch(request: &Request<'_>, write: &Write<'_>) -> Outcome<Patch> {
    let patch = Patch::parse(request.content_type(), request.body)?;
    if matches!(patch, Patch::Strategic(_)) && write.resource.custom.is_some() {
        return Err(Status::unsupported_media("a custom resource takes no strategic merge patch"));
    }
    Ok(patch)
}

fn scale(request: &Request<'_>, write: &mut Write<'_>) -> Outcome<Response<Body>> {
    let scale = if request.method() == Method::PUT {
        write.replace_scale(request.object()?)?
    } else if request.is_apply() {
        write.apply_scale(request.object()?, request.flag("force"))?
    } else {
        let patch = read_patch(request, write)?;
        write.patch_scale(&patch)?
    };

    Ok(super::json(200, request.view()?.scale(&scale)))
}

fn delete(request: &Request<'_>, write: &mut Write<'_>) -> Outcome<Response<Body>> {
    let options = options::delete_options(request)?;
    write.is_dry_run |= options::asks_for_dry_run(&options);

    match write.delete(&options)? {
        Deleted::Object(stored) => Ok(super::json(200, request.view()?.one(write.resource, stored)?)),
        Deleted::Status(status) => Ok(super::json(200, status)),
    }
}

/// Deletes the selected objects one by one, and answers with them as they were before.
fn delete_collection(request: &Request<'_>, target: &Target, write: &mut Write<'_>) -> Outcome<Response<Body>> {
    let options = options::delete_options(request)?;
    let is_dry_run = write.is_dry_run || options::asks_for_dry_run(&options);
    let selector = request.selector(target)?;
    let view = request.view()?;

    let collection = &target.resource.collection;
    let Listing { objects, version } = collection.select(&selector.prefix, |object| selector.matches(object));
    for object in &objects {
        let mut one = Write::new(write.registry, write.resource, write.namespace, object.name());
        one.is_dry_run = is_dry_run;
        one.is_one_of_many = true;
        one.caller.clone_from(&write.caller);

        let outcome = one.delete(&options);
        write.warnings.append(&mut one.warnings);

        // Another client may have deleted the object since it was listed.
        match outcome {
            Err(status) if status.code != 404 => return Err(status),
            _ => {}
        }
    }

    let metadata = json!({"resourceVersion": version.to_string()});
    let list = view.list(target.resource.clone(), &objects, &metadata)?;
    Ok(super::streamed(futures_util::stream::iter(list)))
}

fn bind(request: &Request<'_>, write: &mut Write<'_>) -> Outcome<Response<Body>> {
    let schema = schema::builtin("core.v1.Binding");
    let mut binding = write.decode_as("v1", "Binding", &schema, request.object()?)?;
    write.call_webhooks(Verb::Create, &mut binding, &Value::Null)?;
    let node = binding["target"]["name"].text();

    let mut faults = Faults::default();
    if node.is_empty() {
        faults.required("target.name");
    }
    faults.verdict("", "Binding", write.name)?;

    write.bind(node, &binding["metadata"])?;
    Ok(super::json(201, status::created()))
}

fn evict(request: &Request<'_>, write: &mut Write<'_>) -> Outcome<Response<Body>> {
    let schema = schema::builtin("policy.v1.Eviction");
    let mut eviction = write.decode_as("policy/v1", "Eviction", &schema, request.object()?)?;
    write.call_webhooks(Verb::Create, &mut eviction, &Value::Null)?;

    let options = &eviction["deleteOptions"];
    write.is_dry_run |= options::asks_for_dry_run(options);
    write.evict(options)?;
    Ok(super::json(201, status::created()))
}

fn review(server: &ApiServer, request: &Request<'_>, write: &mut Write<'_>) -> Outcome<Response<Body>> {
    let answered = write.review(request.object()?, &request.user(), &server.tokens)?;
    Ok(super::json(201, answered.to_string()))
}

fn issue_token(server: &ApiServer, request: &Request<'_>, write: &mut Write<'_>) -> Outcome<Response<Body>> {
    let answered = write.issue_token(request.object()?, &server.tokens)?;
    Ok(super::json(201, answered.to_string()))
}
