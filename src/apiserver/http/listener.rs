//! Serves TLS on a loopback port: accepts connections, checks the token, reads bodies and logs each request.

use std::{
    convert::Infallible,
    io,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{Request, Response, StatusCode, header, request::Parts};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper_util::{rt::TokioIo, server::conn::auto};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tracing::{Level, debug, trace};

use super::{Body, cork::Corked, refusal, request::Account};
use crate::{
    apiserver::{
        ApiServer,
        status::{Outcome, Status},
    },
    credentials::{self, Credentials},
    input::MAX_OBJECT_BYTES,
};

/// How long a handshake or a request's body may take.
const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// How long the rest of a body that is too large is read and dropped.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
const ACCEPT_RETRY_PAUSE: Duration = Duration::from_millis(50);
const HTTP2: &[u8] = b"h2";
const STREAMS_PER_CONNECTION: u32 = 1000;

pub(crate) struct Listener {
    socket: std::net::TcpListener,
    tls: TlsAcceptor,
    administrator_token: String,
}

impl Listener {
    pub fn bind(credentials: &Credentials) -> io::Result<Self> {
        let socket = std::net::TcpListener::bind(("127.0.0.1", 0))?;
        socket.set_nonblocking(true)?;

        let tls = tls_config(credentials).map_err(io::Error::other)?;
        Ok(Self { socket, tls: Arc::new(tls).into(), administrator_token: credentials.token.clone() })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// Serves on the current runtime until that shuts down.
    pub fn spawn(self, server: Arc<ApiServer>) -> io::Result<()> {
        let socket = TcpListener::from_std(self.socket)?;
        server.tokens.set_administrator(&self.administrator_token);
        let service = Service { server: server.clone(), tls: self.tls };

        server.spawn(Arc::new(service).accept_connections(socket));
        Ok(())
    }
}

fn tls_config(credentials: &Credentials) -> Result<rustls::ServerConfig, rustls::Error> {
    let mut config = rustls::ServerConfig::builder_with_provider(credentials::crypto())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![credentials.certificate_der()], credentials.key_der())?;

    config.alpn_protocols = vec![HTTP2.to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}

/// Runs each HTTP/2 request as a task of the server, which keeps its panic.
#[derive(Clone)]
struct Executor(Arc<ApiServer>);

impl<F: Future + Send + 'static> hyper::rt::Executor<F> for Executor {
    fn execute(&self, task: F) {
        self.0.spawn(task);
    }
}

/// What all connections share.
struct Service {
    server: Arc<ApiServer>,
    tls: TlsAcceptor,
}

impl Service {
    async fn accept_connections(self: Arc<Self>, socket: TcpListener) {
        loop {
            match socket.accept().await {
                // A connection's failure is its client's to report, so the result is dropped.
                Ok((stream, _)) => self.server.spawn(self.clone().serve_connection(stream)),
                Err(error) => {
                    // The process is most likely out of file descriptors, and connections that close will free some.
                    debug!(%error, "cannot accept a connection");
                    tokio::time::sleep(ACCEPT_RETRY_PAUSE).await;
                }
            }
        }
    }

    async fn serve_connection(self: Arc<Self>, stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let stream = timeout(READ_TIMEOUT, self.tls.accept(stream)).await??;

        let (_, session) = stream.get_ref();
        let is_http2 = session.alpn_protocol() == Some(HTTP2);
        if is_http2 { self.serve_http(Corked::new(stream), true).await } else { self.serve_http(stream, false).await }
    }

    async fn serve_http(
        self: Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        is_http2: bool,
    ) -> io::Result<()> {
        let mut builder = auto::Builder::new(Executor(self.server.clone()));
        builder.http2().max_concurrent_streams(STREAMS_PER_CONNECTION);
        if is_http2 {
            builder = builder.http2_only();
        }

        let service = hyper::service::service_fn(move |request| self.clone().serve_request(request));
        builder.serve_connection(TokioIo::new(stream), service).await.map_err(io::Error::other)
    }

    async fn serve_request(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>, Infallible> {
        let started = Instant::now();
        let (mut head, body) = request.into_parts();
        let response = self.answer(&mut head, body).await.unwrap_or_else(|status| refusal(&status));

        log_request(&head, response.status(), started);
        Ok(response)
    }

    async fn answer(&self, head: &mut Parts, body: Incoming) -> Outcome<Response<Body>> {
        self.authenticate(head)?;

        let body = read_body(body).await?;
        Ok(self.server.handle(head, &body))
    }

    fn authenticate(&self, head: &mut Parts) -> Outcome<()> {
        let ApiServer { tokens, registry, .. } = &*self.server;
        let given = head.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let token = given.and_then(|given| given.strip_prefix("Bearer ")).unwrap_or_default();
        if tokens.is_administrator(token) {
            return Ok(());
        }

        let holder = tokens.authenticate(registry, token, &[]);
        let holder = holder.map_err(|_| Status::new(401, "Unauthorized", "Unauthorized"))?;
        head.extensions.insert(Account(holder.user));
        Ok(())
    }
}

/// Logs no body and no header but the user agent, since either may hold a secret.
///
/// The time ends when the answer's head is ready, which for a list or a watch is before its body is sent.
pub(super) fn log_request(head: &Parts, status: StatusCode, started: Instant) {
    if !tracing::enabled!(Level::TRACE) {
        return;
    }

    let took = started.elapsed();
    let path = head.uri.path_and_query().map_or("", |path| path.as_str());
    let user_agent = head.headers.get(header::USER_AGENT).and_then(|value| value.to_str().ok()).unwrap_or_default();
    trace!(method = %head.method, %path, status = status.as_u16(), ?took, user_agent, "served");
}

async fn read_body(mut body: Incoming) -> Outcome<Bytes> {
    let read = timeout(READ_TIMEOUT, Limited::new(&mut body, MAX_OBJECT_BYTES).collect()).await;

    match read {
        Ok(Ok(collected)) => Ok(collected.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            // A client that is still sending would see a reset in place of the answer.
            _ = timeout(DRAIN_TIMEOUT, drain(body)).await;
            Err(too_large())
        }
        _ => Err(Status::bad_request("the body did not arrive")),
    }
}

pub(super) fn too_large() -> Status {
    Status::too_large(format!("Request entity too large: limit is {MAX_OBJECT_BYTES}"))
}

async fn drain(mut body: Incoming) {
    while let Some(Ok(_)) = body.frame().await {}
}
