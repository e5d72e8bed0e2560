//! TLS on a loopback port, for those who have the token.

use std::{convert::Infallible, io, net::SocketAddr, sync::Arc, time::Duration};

use http::{Request, Response, header};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper_util::{rt::TokioIo, server::conn::auto};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use super::{Body, refusal};
use crate::{
    apiserver::{ApiServer, status::Status},
    credentials::{self, Credentials},
    input::MAX_OBJECT_BYTES,
};

/// For a handshake or a request's body.
const READ_TIMEOUT: Duration = Duration::from_secs(60);
const STREAMS_A_CONNECTION: u32 = 1000;

pub(crate) struct Listener {
    socket: std::net::TcpListener,
    tls: TlsAcceptor,
    authorization: Arc<str>,
}

impl Listener {
    pub fn bind(credentials: &Credentials) -> io::Result<Self> {
        let socket = std::net::TcpListener::bind(("127.0.0.1", 0))?;
        socket.set_nonblocking(true)?;
        let mut tls = rustls::ServerConfig::builder_with_provider(credentials::crypto())
            .with_safe_default_protocol_versions()
            .and_then(|builder| {
                builder
                    .with_no_client_auth()
                    .with_single_cert(vec![credentials.certificate_der()], credentials.key_der())
            })
            .map_err(io::Error::other)?;
        tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Self { socket, tls: Arc::new(tls).into(), authorization: format!("Bearer {}", credentials.token).into() })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// Serves on the current runtime until that shuts down.
    pub fn spawn(self, server: Arc<ApiServer>) -> io::Result<()> {
        let socket = TcpListener::from_std(self.socket)?;
        server.clone().spawn(async move {
            loop {
                match socket.accept().await {
                    Ok((stream, _)) => {
                        server.spawn(serve(stream, self.tls.clone(), self.authorization.clone(), server.clone()))
                    }
                    // Out of file descriptors, most likely. Closing connections frees some.
                    Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
                }
            }
        });
        Ok(())
    }
}

/// Runs each HTTP/2 request as a task of the server.
#[derive(Clone)]
struct Executor(Arc<ApiServer>);

impl<F: Future + Send + 'static> hyper::rt::Executor<F> for Executor {
    fn execute(&self, task: F) {
        self.0.spawn(task);
    }
}

/// A connection's failure is its client's to report.
async fn serve(stream: TcpStream, tls: TlsAcceptor, authorization: Arc<str>, server: Arc<ApiServer>) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let stream = tokio::time::timeout(READ_TIMEOUT, tls.accept(stream)).await.ok()?.ok()?;
    let mut builder = auto::Builder::new(Executor(server.clone()));
    let service = hyper::service::service_fn(move |request| {
        let (server, is_trusted) = (server.clone(), has_token(&request, &authorization));
        async move {
            Ok::<_, Infallible>(answer(&server, request, is_trusted).await.unwrap_or_else(|status| refusal(&status)))
        }
    });
    builder.http2().max_concurrent_streams(STREAMS_A_CONNECTION);
    builder.serve_connection(TokioIo::new(stream), service).await.ok()
}

fn has_token(request: &Request<Incoming>, expected: &str) -> bool {
    let given = request.headers().get(header::AUTHORIZATION).map_or(&[][..], |value| value.as_bytes());
    // Every byte is compared, so that timing tells nothing about the token.
    given.len() == expected.len()
        && given.iter().zip(expected.bytes()).fold(0, |differs, (a, b)| differs | (a ^ b)) == 0
}

async fn answer(server: &ApiServer, request: Request<Incoming>, is_trusted: bool) -> Result<Response<Body>, Status> {
    if !is_trusted {
        return Err(Status::new(401, "Unauthorized", "Unauthorized"));
    }
    let (head, mut body) = request.into_parts();
    match tokio::time::timeout(READ_TIMEOUT, Limited::new(&mut body, MAX_OBJECT_BYTES).collect()).await {
        Ok(Ok(body)) => Ok(server.handle(&head, &body.to_bytes())),
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            // A client that is still sending would see a reset in place of the answer.
            _ = tokio::time::timeout(Duration::from_secs(5), async { while let Some(Ok(_)) = body.frame().await {} })
                .await;
            Err(Status::new(
                413,
                "RequestEntityTooLarge",
                format!("Request entity too large: limit is {MAX_OBJECT_BYTES}"),
            ))
        }
        _ => Err(Status::bad_request("the body did not arrive")),
    }
}
