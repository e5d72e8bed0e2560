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

#[derive(Clone)]
pub(super) struct Dialer(BoxCloneSyncService<Uri, Stream, BoxError>);

impl Dialer {
    pub fn new(proxy: Option<&Uri>) -> Result<Self> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let plain = tcp.clone().map_response(Stream::Http);
        let Some(proxy) = proxy else { return Ok(Self::over(plain)) };
        let login = proxy.authority().and_then(|authority| authority.as_str().rsplit_once('@')).map(|(login, _)| {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            [user, password].map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned())
        });
        match proxy.scheme_str() {
            Some("socks5" | "socks5h") => Ok(match (SocksV5::new(proxy.clone(), plain), login) {
                (socks, Some([user, password])) => Self::over(socks.with_auth(user, password)),
                (socks, None) => Self::over(socks),
            }),
            Some("http") => Self::tunnel(proxy, Self::over(plain), login),
            Some("https") => {
                let system_roots = kube::Config::new(proxy.clone()).rustls_client_config();
                let tls = system_roots.map_err(|error| Error::input(format!("cannot use the HTTPS proxy: {error}")))?;
                let secure = HttpsConnectorBuilder::new().with_tls_config(tls).https_only().enable_http1();
                Self::tunnel(proxy, Self::over(secure.wrap_connector(tcp)), login)
            }
            _ => Err(Error::input("a proxy's URL must start with http://, https:// or socks5://")),
        }
    }

    /// A socket is polled by the runtime that opens it.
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

    fn tunnel(proxy: &Uri, to_proxy: Self, login: Option<[String; 2]>) -> Result<Self> {
        let tunnel = Tunnel::new(proxy.clone(), to_proxy);
        let Some(login) = login else { return Ok(Self::over(tunnel)) };
        let header = HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(login.join(":"))));
        Ok(Self::over(tunnel.with_auth(header.map_err(|_| Error::input("the proxy's password cannot be sent"))?)))
    }

    fn over<S>(service: S) -> Self
    where
        S: Service<Uri, Response = Stream, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
    {
        Self(BoxCloneSyncService::new(service.map_err(Into::into)))
    }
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
