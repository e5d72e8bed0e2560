//! From an HTTP request to a handler, and from its outcome to a response.
//!
//! Only this part of the server knows HTTP, and `listener` has its I/O. A handler waits only for webhooks:
//! it has the whole body, and gives a list or a watch as a stream that the connection reads at its own pace.

mod cork;
mod direct;
mod discovery;
mod listener;
mod openapi;
mod options;
mod read;
mod request;
mod write;

use std::{collections::HashSet, convert::Infallible};

use bytes::Bytes;
pub(crate) use direct::Direct;
use futures_util::{Stream, StreamExt};
use http::{HeaderValue, Method, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, StreamBody, combinators::BoxBody};
use hyper::body::Frame;
pub(crate) use listener::Listener;
use request::{Request, Target};

use super::{
    ApiServer,
    reviews::NO_RBAC,
    status::{Outcome, Status},
};
use crate::input::excerpt;

const MAX_WARNINGS: usize = 20;
const MAX_WARNING_LENGTH: usize = 1024;

type Body = BoxBody<Bytes, Infallible>;

impl ApiServer {
    /// Answers a request whose sender is already trusted.
    pub fn handle(&self, head: &http::request::Parts, body: &[u8]) -> Response<Body> {
        let request = Request::new(head, body);
        let mut response = self.route(&request).unwrap_or_else(|status| refusal(&status));

        // Such a request is most likely meant to show that something is forbidden, or that a role is enough.
        if request.is_from_other_user() {
            self.notices.add(NO_RBAC);
            add_warnings(&mut response, [NO_RBAC]);
        }
        response
    }

    fn route(&self, request: &Request<'_>) -> Outcome<Response<Body>> {
        let Some(target) = Target::find(&self.registry, request.path())? else {
            return discovery::answer(&self.registry, request);
        };

        // A client that could not read the answer is refused before anything is written.
        request.view()?;

        if target.resource.is_review && request.method() != Method::POST {
            return Err(Status::wrong_method());
        }

        let resource = target.resource.clone();
        let outcome = match *request.method() {
            Method::GET => read::answer(&self.registry, request, target),
            Method::POST | Method::PUT | Method::PATCH | Method::DELETE => write::answer(self, request, &target),
            _ => Err(Status::wrong_method()),
        };

        let mut response = outcome.unwrap_or_else(|status| refusal(&status));
        add_warnings(&mut response, resource.deprecation());
        Ok(response)
    }
}

fn respond(code: u16, content_type: &'static str, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    *response.status_mut() = StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

fn json(code: u16, body: impl Into<Bytes>) -> Response<Body> {
    respond(code, "application/json", Full::new(body.into()).boxed())
}

fn streamed(chunks: impl Stream<Item = Bytes> + Send + Sync + 'static) -> Response<Body> {
    respond(200, "application/json", stream_of(chunks))
}

fn stream_of(chunks: impl Stream<Item = Bytes> + Send + Sync + 'static) -> Body {
    let frames = chunks.map(|chunk| Ok(Frame::data(chunk)));
    BodyExt::boxed(StreamBody::new(frames))
}

fn refusal(status: &Status) -> Response<Body> {
    let mut response = json(status.code, status.to_json().to_string());
    if let Some(seconds) = status.retry_after() {
        response.headers_mut().insert(header::RETRY_AFTER, seconds.into());
    }
    response
}

/// A warning that is repeated, as by a write that had to start again, is sent once.
fn add_warnings<'a>(response: &mut Response<Body>, warnings: impl IntoIterator<Item = &'a str>) {
    let mut seen = HashSet::new();
    for warning in
        warnings.into_iter().filter(|warning| !warning.is_empty() && seen.insert(*warning)).take(MAX_WARNINGS)
    {
        let quoted = serde_json::json!(excerpt(warning, MAX_WARNING_LENGTH));
        if let Ok(value) = HeaderValue::try_from(format!("299 - {quoted}")) {
            response.headers_mut().append(header::WARNING, value);
        }
    }
}
