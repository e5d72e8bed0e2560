//! The handlers of GET: get, list and watch.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use futures_util::stream;
use http::Response;

use super::{
    Body, options,
    request::{Request, Target},
};
use crate::apiserver::{
    json::json,
    registry::Registry,
    status::{Outcome, Status},
    store::{Listing, Page, key_of},
    watch::{self, Watch},
    write::Write,
};

const LONGEST_WATCH_SECONDS: u64 = 3600;

pub(super) fn answer(registry: &Registry, request: &Request<'_>, target: Target) -> Outcome<Response<Body>> {
    match target.subresource.as_str() {
        "" if request.flag("watch") => watch(request, target),
        "" if target.name.is_empty() => list(request, target),
        "" | "status" | "resize" | "ephemeralcontainers" => get(request, &target),
        "scale" => get_scale(registry, request, &target),
        _ => Err(Status::wrong_method()),
    }
}

fn get(request: &Request<'_>, target: &Target) -> Outcome<Response<Body>> {
    let Target { resource, namespace, name, .. } = target;
    let Some(object) = resource.collection.get(&key_of(namespace, name)) else {
        return Err(Status::not_found(resource, name));
    };

    let view = request.view()?;
    Ok(super::json(200, view.one(resource, object.json.clone())?))
}

fn get_scale(registry: &Registry, request: &Request<'_>, target: &Target) -> Outcome<Response<Body>> {
    let scale = Write::new(registry, &target.resource, &target.namespace, &target.name).read_scale()?;
    Ok(super::json(200, request.view()?.scale(&scale)))
}

fn list(request: &Request<'_>, target: Target) -> Outcome<Response<Body>> {
    options::check_list_options(request)?;
    let selector = request.selector(&target)?;
    let view = request.view()?;
    let asked_version = request.number("resourceVersion")?;
    let limit = page_size(request)?;
    let token = ContinueToken::of(request)?;

    // One object beyond the limit shows that there are more. Without a selector, the first page counts them all.
    let wanted = if selector.takes_all() && token.is_none() { usize::MAX } else { limit.saturating_add(1) };
    let mut page = Page { prefix: &selector.prefix, after: "", version: None, limit: wanted };
    if let Some(token) = &token {
        page.after = &token.last_key;
        page.version = Some(token.version);
    } else if request.parameter("resourceVersionMatch") == "Exact" {
        page.version = asked_version;
    }

    let listed = target.resource.collection.list(&page, |object| selector.matches(object));
    let Ok(Listing { mut objects, version }) = listed else {
        return Err(Status::expired("the list's resourceVersion is too old: start again without continue"));
    };

    let mut metadata = json!({"resourceVersion": version.to_string()});
    if objects.len() > limit {
        let remaining = token.as_ref().map_or(objects.len(), |token| token.remaining).saturating_sub(limit);
        let next = ContinueToken { version, remaining, last_key: objects[limit - 1].key.to_string() };
        metadata["continue"] = next.encode().into();
        if selector.takes_all() {
            metadata["remainingItemCount"] = remaining.into();
        }
        objects.truncate(limit);
    } else if target.resource.custom.is_some() {
        // kube-apiserver writes the field in a list of custom resources even when it is empty.
        metadata["continue"] = "".into();
    }

    Ok(super::streamed(stream::iter(view.list(target.resource, &objects, &metadata)?)))
}

/// The request's `limit`. Zero or less means that there is none.
fn page_size(request: &Request<'_>) -> Outcome<usize> {
    match request.number::<i64>("limit")? {
        Some(limit @ 1..) => Ok(limit as usize),
        _ => Ok(usize::MAX),
    }
}

/// Where the next page of a list starts. All pages are of the first one's version.
struct ContinueToken {
    version: u64,
    /// How many objects follow the last page. It is known only for a list without a selector.
    remaining: usize,
    last_key: String,
}

impl ContinueToken {
    fn of(request: &Request<'_>) -> Outcome<Option<Self>> {
        let text = request.parameter("continue");
        if text.is_empty() {
            return Ok(None);
        }

        let token = Self::decode(text).ok_or_else(|| Status::bad_request("invalid continue token"))?;
        Ok(Some(token))
    }

    fn encode(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(format!("{} {} {}", self.version, self.remaining, self.last_key))
    }

    fn decode(token: &str) -> Option<Self> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(token).ok()?;
        let text = String::from_utf8(bytes).ok()?;
        let (version, rest) = text.split_once(' ')?;
        let (remaining, last_key) = rest.split_once(' ')?;
        Some(Self { version: version.parse().ok()?, remaining: remaining.parse().ok()?, last_key: last_key.to_owned() })
    }
}

fn watch(request: &Request<'_>, target: Target) -> Outcome<Response<Body>> {
    options::check_watch_options(request)?;
    let selector = request.selector(&target)?;
    let view = request.view()?;

    let bookmarks = request.flag("allowWatchBookmarks");
    let options = watch::Options {
        from: watch_start(request, &target)?,
        timeout: watch_timeout(request)?,
        bookmarks,
        marks_initial_events: bookmarks && request.flag("sendInitialEvents"),
    };

    let watch = Watch::new(target.resource, selector, view, &options);
    let chunks = stream::unfold(watch, async |mut watch| Some((watch.next().await?, watch)));
    Ok(super::streamed(chunks))
}

/// The version after which a watch starts, or `None` if it starts with every object as it is now.
fn watch_start(request: &Request<'_>, target: &Target) -> Outcome<Option<u64>> {
    // Version 0 means "any".
    let asked = request.number("resourceVersion")?.filter(|version| *version > 0);
    if !request.has("sendInitialEvents") {
        return Ok(asked);
    }
    if request.flag("sendInitialEvents") {
        return Ok(None);
    }

    Ok(Some(asked.unwrap_or_else(|| target.resource.collection.version())))
}

fn watch_timeout(request: &Request<'_>) -> Outcome<Duration> {
    let seconds = match request.number("timeoutSeconds")? {
        Some(seconds @ 1..LONGEST_WATCH_SECONDS) => seconds,
        _ => LONGEST_WATCH_SECONDS,
    };
    Ok(Duration::from_secs(seconds))
}
