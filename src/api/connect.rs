//! Connections to one cluster: TLS, credentials and HTTP/2.

use std::{pin::Pin, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{client::legacy::Client, rt::TokioTimer};
use kube::client::{
    ConfigExt,
    middleware::{BaseUriLayer, ExtraHeadersLayer},
};
use rustls::{ClientConfig, pki_types::ServerName};
use tokio::runtime::Handle;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use super::{
    auth::{Grant, Keeper, Source},
    authorize::Authorizer,
    client::{Api, Patience},
    kubeconfig::Access,
    line::{Line, Transport},
    tls::{self, LastAlert},
    tunnel::Dialer,
};
use crate::{
    context::{Context, Halt},
    error::{Error, Result},
};

/// kube-apiserver allows 100 streams on a connection, and a request beyond that would wait unseen.
pub(crate) const STREAMS_PER_CONNECTION: usize = 80;
const MIN_PING_TIME: Duration = Duration::from_secs(1);

/// Makes connections that share one set of credentials.
#[derive(Clone)]
pub(crate) struct Connector {
    address: String,
    route: Arc<Route>,
    keeper: Arc<Keeper>,
    /// The way to a server in this same process.
    direct: Option<Transport>,
}

/// The way to the server, which is the same for every credential.
struct Route {
    server_name: Option<ServerName<'static>>,
    dialer: Dialer,
    base: BaseUriLayer,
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
        let config = &access.config;
        let verifying = tls::verifying(config)?;

        let unusable = |error| Error::input("the kubeconfig's impersonation cannot be used").because(error);
        let route = Route {
            server_name: config.tls_server_name.clone().map(parse_server_name).transpose()?,
            dialer: Dialer::new(config.proxy_url.as_ref(), &verifying)?,
            base: config.base_uri_layer(),
            headers: config.extra_headers_layer().map_err(unusable)?,
        };

        let keeper = Keeper::new(Source::of(config).await?, verifying).await?;
        Ok(Self { address: access.address(), route: Arc::new(route), keeper: Arc::new(keeper), direct: None })
    }

    pub fn with_direct(self, direct: Option<Transport>) -> Self {
        Self { direct, ..self }
    }

    /// Like [`Self::api`], but requests to a server in this process need no connection.
    pub fn shortest_api(&self, concurrency: usize, patience: Patience, runtime: &Handle, context: &Context) -> Api {
        match &self.direct {
            Some(direct) => Api::new(vec![direct.clone()], self.address.clone(), patience, context.audit.clone()),
            None => self.api(concurrency, patience, runtime, context),
        }
    }

    /// Makes a client with connections of its own, enough for `concurrency` requests at once. `runtime` drives them.
    pub fn api(&self, concurrency: usize, patience: Patience, runtime: &Handle, context: &Context) -> Api {
        let executor = OnRuntime { runtime: runtime.clone(), halt: context.halt.clone() };
        let connections = concurrency.div_ceil(STREAMS_PER_CONNECTION);
        let transports = (0..connections).map(|_| self.transport(patience, executor.clone(), context)).collect();

        let authorizer = Authorizer { keeper: self.keeper.clone(), audit: context.audit.clone(), is_timed: true };
        Api::new(transports, self.address.clone(), patience, context.audit.clone()).authorized_by(authorizer)
    }

    /// Sends each request with the grant among its extensions, over a connection that has that grant's certificate.
    fn transport(&self, patience: Patience, executor: OnRuntime, context: &Context) -> Transport {
        let route = self.route.clone();
        let line = Arc::new(Line::new(move |tls| route.connect(tls, patience, &executor)));
        self.keeper.serve(&line, context);

        let keeper = self.keeper.clone();
        Transport::new(tower::service_fn(move |mut request: Request<Full<Bytes>>| {
            let grant = request.extensions_mut().remove::<Arc<Grant>>().unwrap_or_else(|| keeper.latest());
            if let Some(authorization) = grant.header() {
                request.headers_mut().insert(header::AUTHORIZATION, authorization.clone());
            }
            line.transport(&grant.tls).oneshot(request)
        }))
    }
}

impl Route {
    fn connect(&self, tls: &ClientConfig, patience: Patience, executor: &OnRuntime) -> Transport {
        let alert = LastAlert::default();
        let watcher = alert.clone();
        let connector = self.tls_connector(tls, &executor.runtime).map_response(move |stream| watcher.watch(stream));

        // A dead connection is given up by the time a request on it is, so that the retry gets a new one.
        let ping_time = MIN_PING_TIME.max(patience.request_timeout / 2);
        let client = Client::builder(executor.clone())
            .retry_canceled_requests(false)
            .timer(executor.clone())
            .pool_idle_timeout(None)
            .http2_keep_alive_interval(ping_time)
            .http2_keep_alive_timeout(ping_time)
            .build(connector);

        let stack = ServiceBuilder::new()
            .map_response(|response: Response<Incoming>| response.map(|body| body.map_err(BoxError::from).boxed()))
            .layer(self.base.clone())
            .layer(self.headers.clone())
            .map_err(move |error: hyper_util::client::legacy::Error| alert.or(error))
            .service(client);
        Transport::new(stack)
    }

    fn tls_connector(&self, tls: &ClientConfig, runtime: &Handle) -> HttpsConnector<Dialer> {
        let mut builder = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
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
