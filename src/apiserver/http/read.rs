//! Get, list and watch.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use futures_util::stream;
use http::Response;
use serde_json::json;

use super::{
    Body,
    request::{Request, Target},
};
use crate::apiserver::{
    registry::Registry,
    status::{Faults, Outcome, Status},
    store::{Expired, Listing, Page, key_of},
    watch::{Options, Watch},
    write::Write,
};

const LONGEST_WATCH: u64 = 3600;

pub(super) fn answer(registry: &Registry, request: &Request<'_>, target: Target) -> Outcome<Response<Body>> {
    match target.subresource.as_str() {
        "" if request.flag("watch") => watch(request, target),
        "" if target.name.is_empty() => list(request, target),
        "" | "status" => {
            let Target { resource, namespace, name, .. } = &target;
            let object =
                resource.collection.get(&key_of(namespace, name)).ok_or_else(|| Status::not_found(resource, name))?;
            Ok(super::json(200, request.view()?.one(resource, object.json.clone())))
        }
        "scale" => Ok(super::json(
            200,
            Write::new(registry, &target.resource, &target.namespace, &target.name).read_scale()?.to_string(),
        )),
        _ => Err(Status::wrong_method()),
    }
}

fn list(request: &Request<'_>, target: Target) -> Outcome<Response<Body>> {
    check_options(request, false)?;
    let (selector, view) = (request.selector(&target)?, request.view()?);
    let asked: Option<u64> = request.number("resourceVersion")?;
    let limit = request.number::<i64>("limit")?.filter(|limit| *limit > 0).map_or(usize::MAX, |limit| limit as usize);
    let (version, after) = match request.parameter("continue") {
        "" => (asked.filter(|_| request.parameter("resourceVersionMatch") == "Exact"), String::new()),
        token => parse_token(token).ok_or_else(|| Status::bad_request("invalid continue token"))?,
    };
    // Counting the rest means walking it, which is cheap only without a selector.
    let wanted = if selector.takes_all() { usize::MAX } else { limit.saturating_add(1) };
    let listed = target
        .resource
        .collection
        .list(&Page { prefix: &selector.prefix, after: &after, version, limit: wanted }, |object| {
            selector.matches(object)
        });
    let Listing { mut objects, version } = listed
        .map_err(|Expired| Status::expired("the list's resourceVersion is too old: start again without continue"))?;
    let mut metadata = json!({"resourceVersion": version.to_string()});
    if target.resource.custom.is_some() {
        metadata["continue"] = "".into();
    }
    if objects.len() > limit {
        metadata["continue"] = BASE64_URL_SAFE_NO_PAD.encode(format!("{version} {}", objects[limit - 1].key)).into();
        if selector.takes_all() {
            metadata["remainingItemCount"] = (objects.len() - limit).into();
        }
        objects.truncate(limit);
    }
    Ok(super::streamed(stream::iter(view.list(target.resource, objects, &metadata))))
}

fn parse_token(token: &str) -> Option<(Option<u64>, String)> {
    let text = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
    let (version, key) = text.split_once(' ')?;
    Some((Some(version.parse().ok()?), key.to_owned()))
}

fn watch(request: &Request<'_>, target: Target) -> Outcome<Response<Body>> {
    check_options(request, true)?;
    let (selector, view) = (request.selector(&target)?, request.view()?);
    let (version, bookmarks) =
        (request.number("resourceVersion")?.filter(|version| *version > 0), request.flag("allowWatchBookmarks"));
    let from = match request.parameter("sendInitialEvents") {
        "" => version,
        _ if request.flag("sendInitialEvents") => None,
        _ => version.or_else(|| Some(target.resource.collection.all("", |_| false).1)),
    };
    let seconds = request
        .number("timeoutSeconds")?
        .filter(|seconds| (1..LONGEST_WATCH).contains(seconds))
        .unwrap_or(LONGEST_WATCH);
    let marks_initial_events = bookmarks && request.flag("sendInitialEvents");
    let watch = Watch::new(
        target.resource,
        selector,
        view,
        &Options { from, timeout: Duration::from_secs(seconds), bookmarks, marks_initial_events },
    );
    Ok(super::streamed(stream::unfold(watch, async |mut watch| Some((watch.next().await?, watch)))))
}

fn check_options(request: &Request<'_>, is_watch: bool) -> Outcome<()> {
    let has = |name| !request.parameter(name).is_empty();
    let (mut faults, rule) = (Faults::default(), request.parameter("resourceVersionMatch"));
    let why = match (is_watch, has("sendInitialEvents")) {
        (true, true) => (rule != "NotOlderThan")
            .then_some("sendInitialEvents requires setting resourceVersionMatch to NotOlderThan"),
        (true, false) => (!rule.is_empty()).then_some("it is forbidden for watch unless sendInitialEvents is provided"),
        _ if rule.is_empty() => None,
        _ if !has("resourceVersion") || has("continue") => {
            Some("it needs resourceVersion, and cannot go with continue")
        }
        _ => (!matches!(rule, "Exact" | "NotOlderThan")).then_some("it must be Exact or NotOlderThan"),
    };
    why.into_iter().for_each(|why| faults.forbidden("resourceVersionMatch", why));
    if !is_watch && has("sendInitialEvents") {
        faults.forbidden("sendInitialEvents", "it is forbidden for list");
    }
    faults.verdict("meta.k8s.io", "ListOptions", "")
}
