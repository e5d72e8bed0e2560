//! One connection to the server, which is replaced when the client certificate changes.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use bytes::Bytes;
use futures_util::FutureExt;
use http::{HeaderValue, Request, Response, header};
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use parking_lot::Mutex;
use rustls::ClientConfig;
use tower::{BoxError, ServiceExt, util::BoxCloneSyncService};
use tracing::debug;

use super::call::Call;

const WARM_UP_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) type Body = BoxBody<Bytes, BoxError>;
/// Sends requests over one HTTP/2 connection, which it opens when needed.
pub(crate) type Transport = BoxCloneSyncService<Request<Full<Bytes>>, Response<Body>, BoxError>;

type Connect = Box<dyn Fn(&ClientConfig) -> Transport + Send + Sync>;

pub(super) struct Line {
    connect: Connect,
    /// There are two only while a certificate is being replaced.
    connections: Mutex<Vec<Connection>>,
}

struct Connection {
    tls: Weak<ClientConfig>,
    transport: Transport,
}

impl Line {
    pub fn new(connect: impl Fn(&ClientConfig) -> Transport + Send + Sync + 'static) -> Self {
        Self { connect: Box::new(connect), connections: Mutex::default() }
    }

    /// The transport for these very settings.
    pub fn transport(&self, tls: &Arc<ClientConfig>) -> Transport {
        let mut connections = self.connections.lock();

        // A connection that is dropped here closes once its requests and watches have ended.
        connections.retain(|connection| connection.tls.strong_count() > 0);
        if let Some(known) = connections.iter().find(|connection| connection.tls.as_ptr() == Arc::as_ptr(tls)) {
            return known.transport.clone();
        }

        let transport = (self.connect)(tls);
        connections.push(Connection { tls: Arc::downgrade(tls), transport: transport.clone() });
        transport
    }

    /// Opens the connection for these settings. If that fails, the first request tries again and reports the cause.
    pub async fn warm_up(&self, tls: &Arc<ClientConfig>, authorization: Option<&HeaderValue>) {
        let exchange = async {
            let mut request = Call::get("/version".into()).request()?;
            request.headers_mut().extend(authorization.map(|value| (header::AUTHORIZATION, value.clone())));

            // An HTTP/1.1 connection is kept only if its answer is read to the end.
            let mut body = self.transport(tls).oneshot(request).boxed().await?.into_body();
            while let Some(frame) = body.frame().await {
                frame?;
            }
            Ok::<(), BoxError>(())
        };

        let outcome = tokio::time::timeout(WARM_UP_TIMEOUT, exchange).await;
        if !matches!(outcome, Ok(Ok(()))) {
            debug!("a connection with the new client certificate could not be opened ahead of time");
        }
    }
}
