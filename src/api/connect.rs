//! Connections to one cluster: TLS, credentials and HTTP/2.

use std::{path::PathBuf, pin::Pin, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, Request, Response, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{client::legacy::Client, rt::TokioTimer};
use kube::client::{
    ConfigExt,
    middleware::{AuthLayer, BaseUriLayer, ExtraHeadersLayer},
};
use parking_lot::Mutex;
use tokio::{runtime::Handle, time::Instant};
use tower::{BoxError, ServiceBuilder};

use super::{Access, Api, Patience, Transport, kubeconfig, tunnel::Dialer};
use crate::{
    context::{Context, Halt},
    error::{Error, Result},
};

/// kube-apiserver allows 100, and a request beyond that would wait unseen.
const STREAMS_A_CONNECTION: usize = 80;
/// Long enough for a person to finish a log-in that a plugin starts.
const PLUGIN_TIMEOUT: Duration = Duration::from_secs(120);
const TOKEN_FILE_LIFETIME: Duration = Duration::from_secs(10);
const LEAST_PING_TIME: Duration = Duration::from_secs(1);

/// Makes connections that share one set of credentials.
pub(crate) struct Connector {
    address: String,
    tls: rustls::ClientConfig,
    server_name: Option<rustls::pki_types::ServerName<'static>>,
    dialer: Dialer,
    base: BaseUriLayer,
    auth: Option<AuthLayer>,
    token_file: Option<Arc<TokenFile>>,
    headers: ExtraHeadersLayer,
}

/// Keeps a connection's tasks and timers on one runtime, whichever thread sends the first request.
#[derive(Clone)]
struct OnRuntime {
    runtime: Handle,
    halt: Halt,
}

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for OnRuntime {
    fn execute(&self, task: F) {
        self.runtime.spawn(self.halt.on_panic(task));
    }
}

impl hyper::rt::Timer for OnRuntime {
    fn sleep(&self, duration: Duration) -> Pin<Box<dyn hyper::rt::Sleep>> {
        let _inside = self.runtime.enter();
        TokioTimer::new().sleep(duration)
    }

    fn sleep_until(&self, deadline: std::time::Instant) -> Pin<Box<dyn hyper::rt::Sleep>> {
        let _inside = self.runtime.enter();
        TokioTimer::new().sleep_until(deadline)
    }
}

impl Connector {
    pub async fn new(access: &Access) -> Result<Self> {
        let (access, (sender, receiver)) = (access.clone(), tokio::sync::oneshot::channel());
        // A credential plugin blocks, and may never return.
        std::thread::spawn(move || sender.send(Self::prepare(access)).ok());
        match tokio::time::timeout(PLUGIN_TIMEOUT, receiver).await {
            Ok(Ok(connector)) => connector,
            _ => Err(Error::cluster("the kubeconfig's credential plugin gave no credential within 2m")),
        }
    }

    fn prepare(access: Access) -> Result<Self> {
        crate::credentials::crypto();
        let (address, mut config) = (access.address(), access.config);
        let explain = |error| match error {
            kube::Error::Auth(error) => Error::cluster(kubeconfig::describe_auth_error(&error)),
            other => Error::input(format!("the kubeconfig cannot be used: {other}")),
        };
        let token_file = config.auth_info.token_file.take().map(|path| TokenFile::open(path.into())).transpose()?;
        let server_name = config.tls_server_name.clone().map(TryInto::try_into).transpose();
        // First, since the TLS set-up runs the plugin too but hides its failure.
        let auth = config.auth_layer().map_err(explain)?;
        let tls = config.rustls_client_config().map_err(explain)?;
        Ok(Self {
            address,
            auth,
            token_file,
            tls,
            server_name: server_name
                .map_err(|_| Error::input("the kubeconfig's tls-server-name is not a host name"))?,
            dialer: Dialer::new(config.proxy_url.as_ref())?,
            base: config.base_uri_layer(),
            headers: config.extra_headers_layer().map_err(explain)?,
        })
    }

    /// Connections of their own for up to `concurrency` requests, driven by `runtime`.
    pub fn api(&self, concurrency: usize, patience: Patience, runtime: &Handle, context: &Context) -> Api {
        let executor = OnRuntime { runtime: runtime.clone(), halt: context.halt.clone() };
        let transports = (0..concurrency.div_ceil(STREAMS_A_CONNECTION)).map(|_| self.transport(patience, &executor));
        Api::new(transports.collect(), self.address.clone(), patience, context.audit.clone())
    }

    fn transport(&self, patience: Patience, executor: &OnRuntime) -> Transport {
        // A dead connection is given up by the time a request on it is, so that the retry gets a new one.
        let ping_time = LEAST_PING_TIME.max(patience.request_timeout / 2);
        let mut tls = HttpsConnectorBuilder::new().with_tls_config(self.tls.clone()).https_or_http();
        if let Some(name) = &self.server_name {
            tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name.clone()));
        }
        let client = Client::builder(executor.clone())
            .retry_canceled_requests(false)
            .timer(executor.clone())
            .pool_idle_timeout(None)
            .http2_keep_alive_interval(ping_time)
            .http2_keep_alive_timeout(ping_time)
            .build(tls.enable_all_versions().wrap_connector(self.dialer.on(executor.runtime.clone())));
        let token_file = self.token_file.clone();
        let authorize = move |mut request: Request<Full<Bytes>>| {
            request.headers_mut().extend(token_file.as_ref().map(|file| (header::AUTHORIZATION, file.header())));
            request
        };
        let stack = ServiceBuilder::new()
            .map_response(|response: Response<Incoming>| response.map(|body| body.map_err(BoxError::from).boxed()))
            .layer(self.base.clone())
            .option_layer(self.auth.as_ref())
            .layer(self.headers.clone())
            .map_request(authorize)
            .map_err(BoxError::from)
            .service(client);
        Transport::new(stack)
    }
}

/// A token that is rotated on disk. kube reads these too, but fails on a final newline.
struct TokenFile {
    path: PathBuf,
    last_read: Mutex<(Instant, HeaderValue)>,
}

impl TokenFile {
    fn open(path: PathBuf) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { last_read: Mutex::new((Instant::now(), Self::read(&path)?)), path }))
    }

    fn read(path: &std::path::Path) -> Result<HeaderValue> {
        let text = crate::input::text::read(path)?;
        let mut value = HeaderValue::try_from(format!("Bearer {}", text.trim()))
            .map_err(|_| Error::input(format!("{} does not hold a token", path.display())))?;
        value.set_sensitive(true);
        Ok(value)
    }

    fn header(&self) -> HeaderValue {
        let mut last_read = self.last_read.lock();
        if last_read.0.elapsed() > TOKEN_FILE_LIFETIME {
            // While the file is being replaced the old token still works. If not, the server says so.
            *last_read = (Instant::now(), Self::read(&self.path).unwrap_or_else(|_| last_read.1.clone()));
        }
        last_read.1.clone()
    }
}
