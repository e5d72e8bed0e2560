//! A TCP stream to the server, direct or through a proxy.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::TryFutureExt;
use http::{HeaderName, HeaderValue, Uri, header};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::{
    client::legacy::connect::{
        Connected, Connection, HttpConnector,
        proxy::{SocksV5, Tunnel},
    },
    rt::TokioIo,
};
use kube::client::ConfigExt;
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use tokio::{net::TcpStream, runtime::Handle};
use tokio_util::task::AbortOnDropHandle;
use tower::{BoxError, Service, ServiceExt, util::BoxCloneSyncService};

use crate::error::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// The user and password in a URL.
pub(super) struct Login {
    pub user: String,
    pub password: String,
}

impl Login {
    pub fn of(url: &Uri) -> Option<Self> {
        let (user_info, _host) = url.authority()?.as_str().rsplit_once('@')?;
        let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));

        let decode = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
        Some(Self { user: decode(user), password: decode(password) })
    }

    fn basic_auth_header(&self) -> Result<HeaderValue> {
        let encoded = BASE64_STANDARD.encode(format!("{}:{}", self.user, self.password));

        // `InvalidHeaderValue` does not quote the value, so it is safe to keep.
        let mut value = HeaderValue::try_from(format!("Basic {encoded}"))
            .map_err(|error| Error::input("the proxy's password cannot be sent").with_source(error))?;
        value.set_sensitive(true);
        Ok(value)
    }
}

/// The header that logs each request in to an HTTP proxy. It is needed only where there is no tunnel to log in to.
pub(super) fn header_for_proxy(config: &kube::Config) -> Result<Option<(HeaderName, HeaderValue)>> {
    let Some(proxy) = &config.proxy_url else { return Ok(None) };
    let is_forwarded = is_plain(&config.cluster_url) && matches!(proxy.scheme_str(), Some("http" | "https"));

    match Login::of(proxy) {
        Some(login) if is_forwarded => Ok(Some((header::PROXY_AUTHORIZATION, login.basic_auth_header()?))),
        _ => Ok(None),
    }
}

fn is_plain(server: &Uri) -> bool {
    server.scheme_str() == Some("http")
}

/// Opens streams to a server.
#[derive(Clone)]
pub(super) struct Dialer(BoxCloneSyncService<Uri, Stream, BoxError>);

impl Dialer {
    /// `verifying` has the TLS settings that verify the cluster's server.
    pub fn new(proxy: Option<&Uri>, verifying: &ClientConfig) -> Result<Self> {
        let Some(proxy) = proxy else { return Ok(Self::direct()) };

        match proxy.scheme_str() {
            Some("socks5" | "socks5h") => Ok(Self::through_socks(proxy)),
            Some("http") => Self::through_http(proxy, Self::direct()),
            Some("https") => Self::through_http(proxy, Self::to_https_proxy(proxy, verifying)),
            _ => Err(Error::input("a proxy's URL must start with http://, https:// or socks5://")),
        }
    }

    /// Returns a dialer that opens its sockets on `runtime`, since the runtime that opens a socket polls it.
    pub fn on(&self, runtime: Handle) -> Self {
        let dialer = self.clone();
        Self::over(tower::service_fn(move |server| {
            let mut dialer = dialer.clone();
            let dialling = runtime.spawn(async move {
                std::future::poll_fn(|context| dialer.poll_ready(context)).await?;
                dialer.call(server).await
            });
            async { AbortOnDropHandle::new(dialling).await? }
        }))
    }

    fn direct() -> Self {
        Self::over(tcp().map_response(|socket| Stream::new(MaybeHttpsStream::Http(socket))))
    }

    /// kubectl checks an HTTPS proxy against the cluster's authority. One that the system's roots vouch for will do too.
    fn to_https_proxy(proxy: &Uri, verifying: &ClientConfig) -> Self {
        let by_cluster = Self::with_tls(verifying.clone());

        // A container may have no roots of its own.
        let Ok(system) = kube::Config::new(proxy.clone()).rustls_client_config() else { return by_cluster };
        let by_system = Self::with_tls(system);

        Self::over(tower::service_fn(move |proxy: Uri| {
            let first = by_cluster.clone().oneshot(proxy.clone());
            let second = by_system.clone().oneshot(proxy);
            first.or_else(|_| second)
        }))
    }

    fn with_tls(settings: ClientConfig) -> Self {
        // The usual words for this fault would blame the server.
        let name_proxy = |error: BoxError| {
            let is_unknown = error.to_string().contains("UnknownIssuer");
            if is_unknown { "no trusted certificate authority issued the proxy's certificate".into() } else { error }
        };

        let builder = HttpsConnectorBuilder::new().with_tls_config(settings).https_only().enable_http1();
        Self::over(builder.wrap_connector(tcp()).map_response(Stream::new).map_err(name_proxy))
    }

    fn through_socks(proxy: &Uri) -> Self {
        let mut socks = SocksV5::new(proxy.clone(), Self::direct());
        if let Some(Login { user, password }) = Login::of(proxy) {
            socks = socks.with_auth(user, password);
        }
        Self::over(socks)
    }

    /// Tunnels with `CONNECT` over the stream that `to_proxy` opens. Requests without TLS are handed to the proxy
    /// as they are, since many proxies refuse a tunnel for them.
    fn through_http(proxy: &Uri, to_proxy: Self) -> Result<Self> {
        let mut tunnel = Tunnel::new(proxy.clone(), to_proxy.clone());
        if let Some(login) = Login::of(proxy) {
            tunnel = tunnel.with_auth(login.basic_auth_header()?);
        }

        let proxy = proxy.clone();
        let tunnel = Self::over(tunnel);
        let forwarder = Self::over(to_proxy.map_response(|stream| Stream { is_forwarded: true, ..stream }));
        Ok(Self::over(tower::service_fn(move |server: Uri| {
            if is_plain(&server) { forwarder.clone().oneshot(proxy.clone()) } else { tunnel.clone().oneshot(server) }
        })))
    }

    fn over<S>(service: S) -> Self
    where
        S: Service<Uri, Response = Stream, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
    {
        Self(BoxCloneSyncService::new(service.map_err(Into::into)))
    }
}

fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp
}

impl Service<Uri> for Dialer {
    type Response = Stream;
    type Error = BoxError;
    type Future = Pin<Box<dyn Future<Output = Result<Stream, BoxError>> + Send>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, server: Uri) -> Self::Future {
        self.0.call(server)
    }
}

/// A stream to the server or to its proxy.
pub(super) struct Stream {
    socket: MaybeHttpsStream<TokioIo<TcpStream>>,
    /// A proxy reads the requests, so each must have the server's whole URL.
    is_forwarded: bool,
}

impl Stream {
    fn new(socket: MaybeHttpsStream<TokioIo<TcpStream>>) -> Self {
        Self { socket, is_forwarded: false }
    }
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        self.socket.connected().proxy(self.is_forwarded)
    }
}

impl Read for Stream {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, into: ReadBufCursor<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(context, into)
    }
}

impl Write for Stream {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
