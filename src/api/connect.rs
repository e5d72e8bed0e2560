//! Connections to one cluster: TLS, credentials and HTTP/2.

use std::{pin::Pin, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{client::legacy::Client, rt::TokioTimer};
use kube::client::{
    AuthError, ConfigExt,
    middleware::{AuthLayer, BaseUriLayer, ExtraHeadersLayer},
};
use rustls::pki_types::ServerName;
use tokio::{runtime::Handle, sync::oneshot};
use tower::{BoxError, ServiceBuilder};

use super::{
    client::{Api, Patience, Transport},
    kubeconfig::{self, Access},
    token_file::TokenFile,
    tunnel::Dialer,
};
use crate::{
    context::{Context, Halt},
    error::{Error, Result},
};

/// kube-apiserver allows 100 streams on a connection, and a request beyond that would wait unseen.
const STREAMS_PER_CONNECTION: usize = 80;
/// A credential plugin gets long enough for a person to finish a log-in that it starts.
const PLUGIN_TIMEOUT: Duration = Duration::from_secs(120);
const MIN_PING_TIME: Duration = Duration::from_secs(1);

/// Makes connections that share one set of credentials.
pub(crate) struct Connector {
    address: String,
    tls: rustls::ClientConfig,
    server_name: Option<ServerName<'static>>,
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
    /// Loads the certificates and gets the first credential. No connection is opened yet.
    pub async fn new(access: &Access) -> Result<Self> {
        let access = access.clone();
        let (sender, receiver) = oneshot::channel();

        // A credential plugin blocks and may never return, so it runs on a thread that nobody joins.
        std::thread::spawn(move || _ = sender.send(Self::prepare(access)));

        let no_credential = || Error::cluster("the kubeconfig's credential plugin gave no credential within 2m");
        match tokio::time::timeout(PLUGIN_TIMEOUT, receiver).await {
            Ok(Ok(prepared)) => prepared,
            Ok(Err(thread_died)) => Err(no_credential().with_source(thread_died)),
            Err(elapsed) => Err(no_credential().with_source(elapsed)),
        }
    }

    fn prepare(access: Access) -> Result<Self> {
        // kube needs the process's TLS provider to be installed.
        crate::credentials::crypto();

        let address = access.address();
        let mut config = access.config;

        // The path is taken out of the configuration, so that kube does not read the file as well.
        let token_file = match config.auth_info.token_file.take() {
            Some(path) => Some(Arc::new(TokenFile::open(path.into())?)),
            None => None,
        };

        // The credentials come first, since the TLS set-up runs the plugin too but hides its failure.
        let auth = config.auth_layer().map_err(explain)?;
        let tls = config.rustls_client_config().map_err(explain)?;

        let server_name = config.tls_server_name.clone().map(parse_server_name).transpose()?;
        let dialer = Dialer::new(config.proxy_url.as_ref())?;
        let base = config.base_uri_layer();
        let headers = config.extra_headers_layer().map_err(explain)?;
        Ok(Self { address, tls, server_name, dialer, base, auth, token_file, headers })
    }

    /// Makes a client with connections of its own, enough for `concurrency` requests at once. `runtime` drives them.
    pub fn api(&self, concurrency: usize, patience: Patience, runtime: &Handle, context: &Context) -> Api {
        let executor = OnRuntime { runtime: runtime.clone(), halt: context.halt.clone() };
        let connections = concurrency.div_ceil(STREAMS_PER_CONNECTION);
        let transports = (0..connections).map(|_| self.transport(patience, &executor)).collect();
        Api::new(transports, self.address.clone(), patience, context.audit.clone())
    }

    fn transport(&self, patience: Patience, executor: &OnRuntime) -> Transport {
        // A dead connection is given up by the time a request on it is, so that the retry gets a new one.
        let ping_time = MIN_PING_TIME.max(patience.request_timeout / 2);
        let client = Client::builder(executor.clone())
            .retry_canceled_requests(false)
            .timer(executor.clone())
            .pool_idle_timeout(None)
            .http2_keep_alive_interval(ping_time)
            .http2_keep_alive_timeout(ping_time)
            .build(self.tls_connector(&executor.runtime));

        let token_file = self.token_file.clone();
        let authorize = move |mut request: Request<Full<Bytes>>| {
            if let Some(file) = &token_file {
                request.headers_mut().insert(header::AUTHORIZATION, file.header());
            }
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

    fn tls_connector(&self, runtime: &Handle) -> HttpsConnector<Dialer> {
        let mut builder = HttpsConnectorBuilder::new().with_tls_config(self.tls.clone()).https_or_http();
        if let Some(name) = &self.server_name {
            builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name.clone()));
        }
        builder.enable_all_versions().wrap_connector(self.dialer.on(runtime.clone()))
    }
}

fn parse_server_name(name: String) -> Result<ServerName<'static>> {
    ServerName::try_from(name)
        .map_err(|error| Error::input("the kubeconfig's tls-server-name is not a host name").with_source(error))
}

/// Rewords an error of kube's. Most may hold a plugin's output or a part of a key, so they are not kept as the source.
fn explain(error: kube::Error) -> Error {
    let kube::Error::Auth(error) = error else {
        return Error::input(format!("the kubeconfig cannot be used: {error}"));
    };

    let explained = Error::cluster(kubeconfig::describe_auth_error(&error));
    match error {
        AuthError::AuthExecStart(cause) => explained.with_source(cause),
        _ => explained,
    }
}
