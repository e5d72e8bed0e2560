//! A server of metrics and profiles, which need not be an API server.

use std::{path::PathBuf, sync::Arc};

use bytes::Bytes;
use http::{HeaderValue, Request, header};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use tokio::{net::UnixStream, runtime::Handle};
use tower::BoxError;

use super::{
    call::Call,
    client::{Api, Patience},
    connect::Connector,
    failure::Failure,
    line::{Body, Transport},
};
use crate::context::Context;

#[derive(Clone)]
pub(crate) enum Endpoint {
    Network(Connector),
    /// Plain HTTP on a Unix socket.
    Socket(PathBuf),
}

impl Endpoint {
    /// A client with a new connection, which the caller's runtime drives.
    pub fn client(&self, patience: Patience, context: &Context) -> Api {
        let path = match self {
            Self::Network(connector) => return connector.api(1, patience, &Handle::current(), context).untimed(),
            Self::Socket(path) => Arc::new(path.clone()),
        };

        let transport = Transport::new(tower::service_fn(move |request| over_socket(path.clone(), request)));
        Api::new(vec![transport], "its socket".into(), patience, context.audit.clone())
    }
}

async fn over_socket(path: Arc<PathBuf>, mut request: Request<Full<Bytes>>) -> Result<http::Response<Body>, BoxError> {
    let socket = TokioIo::new(UnixStream::connect(&*path).await?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(socket).await?;

    // A failure of the connection shows in the answer too.
    tokio::spawn(connection);
    request.headers_mut().insert(header::HOST, HeaderValue::from_static("localhost"));
    let response = sender.send_request(request).await?;
    Ok(response.map(|body| body.map_err(BoxError::from).boxed()))
}

impl Api {
    /// Reads the rest of an answer that [`Api::stream`] has begun, within the request timeout.
    pub async fn read_rest(&self, call: &Call, body: Body) -> Result<Bytes, Failure> {
        self.in_time(call, self.collect(call, body)).await
    }
}
