//! From an HTTP request to a handler, and from its outcome to a response.

mod discovery;
mod listener;
mod read;
mod request;
mod write;

use std::convert::Infallible;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use http::{HeaderValue, Method, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, StreamBody, combinators::BoxBody};
use hyper::body::Frame;
pub(crate) use listener::Listener;
use request::{Request, Target};

use super::{
    ApiServer,
    status::{Outcome, Status},
};

type Body = BoxBody<Bytes, Infallible>;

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
    respond(200, "application/json", BodyExt::boxed(StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk))))))
}

fn refusal(status: &Status) -> Response<Body> {
    json(status.code, status.to_json().to_string())
}

impl ApiServer {
    /// Answers a request whose sender is already trusted.
    pub fn handle(&self, head: &http::request::Parts, body: &[u8]) -> Response<Body> {
        self.route(&Request::new(head, body)).unwrap_or_else(|status| refusal(&status))
    }

    fn route(&self, request: &Request<'_>) -> Outcome<Response<Body>> {
        let Some(target) = Target::find(&self.registry, request.path())? else {
            return discovery::answer(&self.registry, request);
        };
        if request.content_type() == "application/vnd.kubernetes.protobuf" {
            self.has_refused_protobuf.store(true, std::sync::atomic::Ordering::Relaxed);
            return Err(Status::unsupported_media(super::NO_PROTOBUF));
        }
        match *request.method() {
            Method::GET => read::answer(&self.registry, request, target),
            Method::POST | Method::PUT | Method::PATCH | Method::DELETE => write::answer(self, request, &target),
            _ => Err(Status::wrong_method()),
        }
    }
}
