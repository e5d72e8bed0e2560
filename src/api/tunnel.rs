//! A TCP stream to the server, direct or through the kubeconfig's proxy.

use std::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderValue, Uri};
use hyper_rustls::{HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::{
    client::legacy::connect::{
        HttpConnector,
        proxy::{SocksV5, Tunnel},
    },
    rt::TokioIo,
};
use kube::client::ConfigExt;
use percent_encoding::percent_decode_str;
use tokio::{net::TcpStream, runtime::Handle};
use tokio_util::task::AbortOnDropHandle;
use tower::{BoxError, Service, ServiceExt, util::BoxCloneSyncService};

use crate::error::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;

/// The user and password in a proxy's URL.
struct Login {
    user: String,
    password: String,
}

impl Login {
    fn of(proxy: &Uri) -> Option<Self> {
        let (user_info, _host) = proxy.authority()?.as_str().rsplit_once('@')?;
        let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));

        let decode = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
        Some(Self { user: decode(user), password: decode(password) })
    }

    fn basic_auth_header(&self) -> Result<HeaderValue> {
        let encoded = BASE64_STANDARD.encode(format!("{}:{}", self.user, self.password));

        // `InvalidHeaderValue` does not quote the value, so it is safe to keep.
        HeaderValue::try_from(format!("Basic {encoded}"))
            .map_err(|error| Error::input("the proxy's password cannot be sent").with_source(error))
    }
}

/// Opens streams to a server.
#[derive(Clone)]
pub(super) struct Dialer(BoxCloneSyncService<Uri, Stream, BoxError>);

impl Dialer {
    pub fn new(proxy: Option<&Uri>) -> Result<Self> {
        let Some(proxy) = proxy else { return Ok(Self::direct()) };

        match proxy.scheme_str() {
            Some("socks5" | "socks5h") => Ok(Self::through_socks(proxy)),
            Some("http") => Self::through_http(proxy, Self::direct()),
            Some("https") => Self::through_http(proxy, Self::with_tls_to(proxy)?),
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
        Self::over(tcp().map_response(Stream::Http))
    }

    /// Reaches an HTTPS proxy, whose certificate is checked against the system's roots.
    fn with_tls_to(proxy: &Uri) -> Result<Self> {
        let tls = kube::Config::new(proxy.clone())
            .rustls_client_config()
            .map_err(|error| Error::input("cannot use the HTTPS proxy").because(error))?;

        let builder = HttpsConnectorBuilder::new().with_tls_config(tls).https_only().enable_http1();
        Ok(Self::over(builder.wrap_connector(tcp())))
    }

    fn through_socks(proxy: &Uri) -> Self {
        let mut socks = SocksV5::new(proxy.clone(), tcp().map_response(Stream::Http));
        if let Some(Login { user, password }) = Login::of(proxy) {
            socks = socks.with_auth(user, password);
        }
        Self::over(socks)
    }

    /// Tunnels with `CONNECT` over the stream that `to_proxy` opens.
    fn through_http(proxy: &Uri, to_proxy: Self) -> Result<Self> {
        let mut tunnel = Tunnel::new(proxy.clone(), to_proxy);
        if let Some(login) = Login::of(proxy) {
            tunnel = tunnel.with_auth(login.basic_auth_header()?);
        }
        Ok(Self::over(tunnel))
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
