//! Requests to a Kubernetes API server, as raw bytes.
//!
//! kube supplies the configuration and the credentials. Its default client is not used: it retries
//! in silence, speaks only HTTP/1.1 and has no deadline.

mod answer;
mod call;
mod connect;
mod discovery;
mod failure;
mod kubeconfig;
mod list;
mod resource;
mod retry;
mod tunnel;

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
pub(crate) use call::{Call, Patch};
pub(crate) use connect::Connector;
pub(crate) use discovery::Discovery;
pub(crate) use failure::{Backoff, Failure};
use http::{Request, Response};
use http_body_util::{BodyExt, Full, combinators::BoxBody};
pub(crate) use kubeconfig::Access;
pub(crate) use list::{Metadata, Query, WithMetadata};
pub(crate) use resource::{Key, Resource};
pub(crate) use retry::{Retryable, retry};
use serde::de::DeserializeOwned;
use tokio::time::Instant;
use tower::{BoxError, Service, util::BoxCloneSyncService};

use crate::context::Audit;

/// A page of 500 objects of the largest size that etcd stores.
const MAX_ANSWER_BYTES: usize = 1 << 30;
/// A server that has just started again refuses everyone until it has loaded its RBAC rules.
const START_UP_TIME: Duration = Duration::from_secs(10);

pub(crate) type Body = BoxBody<Bytes, BoxError>;
/// One connection's worth of requests.
pub(crate) type Transport = BoxCloneSyncService<Request<Full<Bytes>>, Response<Body>, BoxError>;

#[derive(Clone, Copy)]
pub(crate) struct Patience {
    pub request_timeout: Duration,
    pub retry_for: Duration,
}

/// What the server sent for a request that succeeded.
pub(crate) struct Answer {
    pub body: Bytes,
    /// The `resourceVersion` of the object in it, or 0.
    pub version: u64,
}

struct Pool {
    transports: Vec<Transport>,
    next: AtomicUsize,
    address: String,
    audit: Arc<Audit>,
}

/// A set of connections. Clones share it.
#[derive(Clone)]
pub(crate) struct Api {
    pool: Arc<Pool>,
    pub patience: Patience,
    shows_warnings: bool,
}

impl Api {
    pub fn new(transports: Vec<Transport>, address: String, patience: Patience, audit: Arc<Audit>) -> Self {
        Self { pool: Arc::new(Pool { transports, next: 0.into(), address, audit }), patience, shows_warnings: true }
    }

    /// For requests that the user did not write, such as a list of each resource, deprecated or not.
    pub fn without_warnings(&self) -> Self {
        Self { shows_warnings: false, ..self.clone() }
    }

    /// Opens every connection, so that no measured request pays for a handshake. Returns the server's version.
    pub async fn warm_up(&self) -> Result<String, Failure> {
        #[derive(serde::Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Version {
            git_version: String,
        }
        let mut version = String::new();
        for _ in &self.pool.transports {
            version = self.read::<Version>(&Call::get("/version".into())).await?.git_version;
        }
        Ok(version)
    }

    /// One attempt, within the request timeout.
    pub async fn send(&self, call: &Call) -> Result<Answer, Failure> {
        let body = self.in_time(call, async { self.collect(call, self.open(call).await?).await }).await?;
        let version = answer::check(call, &body)?;
        Ok(Answer { body, version })
    }

    /// One attempt at a request whose answer goes on. Only its start is held to the request timeout.
    pub async fn stream(&self, call: &Call) -> Result<Body, Failure> {
        self.in_time(call, self.open(call)).await
    }

    /// Tries until the answer is final. For traffic that is not measured.
    pub async fn send_with_retries(&self, call: &Call) -> Result<Bytes, Failure> {
        retry(&mut Unmeasured { api: self, call }, self.patience.retry_for).await
    }

    pub async fn read<T: DeserializeOwned>(&self, call: &Call) -> Result<T, Failure> {
        serde_json::from_slice(&self.send_with_retries(call).await?).map_err(|error| Failure::unreadable(call, &error))
    }

    async fn in_time<T>(&self, call: &Call, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let timeout = self.patience.request_timeout;
        tokio::time::timeout(timeout, work)
            .await
            .unwrap_or_else(|_| Err(Failure::timed_out(call, &self.pool.address, timeout)))
    }

    async fn open(&self, call: &Call) -> Result<Body, Failure> {
        let Pool { transports, next, address, audit } = &*self.pool;
        let mut transport = transports[next.fetch_add(1, Ordering::Relaxed) % transports.len()].clone();
        let request = call.request().map_err(|error| Failure::unreadable(call, &error))?;
        let broken = |error: BoxError| {
            audit.evidence().last_out_of_reach = Some(Instant::now());
            Failure::transport(call, address, &*error)
        };
        std::future::poll_fn(|context| transport.poll_ready(context)).await.map_err(broken)?;
        let response = transport.call(request).await.map_err(broken)?;
        for warning in response.headers().get_all(http::header::WARNING).iter().filter(|_| self.shows_warnings) {
            let text = String::from_utf8_lossy(warning.as_bytes());
            let text = text
                .strip_prefix("299 - ")
                .and_then(|quoted| serde_json::from_str(quoted).ok())
                .unwrap_or(text.to_string());
            audit.warn(format!("the server warns: {text}"));
        }
        let (head, body) = response.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let refusal = Failure::refused(call, &head, &self.collect(call, body).await?);
        let may_be_starting = audit.evidence().last_out_of_reach.is_some_and(|at| at.elapsed() < START_UP_TIME);
        Err(if refusal.is(403) && may_be_starting { refusal.worth_a_retry() } else { refusal })
    }

    async fn collect(&self, call: &Call, mut body: Body) -> Result<Bytes, Failure> {
        let mut whole = Vec::new();
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| Failure::transport(call, &self.pool.address, &*error))?;
            whole.extend_from_slice(frame.data_ref().map_or(&[], |bytes| bytes));
            if whole.len() > MAX_ANSWER_BYTES {
                return Err(Failure::unreadable(call, &"an answer without end"));
            }
        }
        Ok(whole.into())
    }
}

struct Unmeasured<'a> {
    api: &'a Api,
    call: &'a Call,
}

impl Retryable for Unmeasured<'_> {
    type Output = Bytes;

    async fn attempt(&mut self, _: bool) -> Result<Bytes, Failure> {
        Ok(self.api.send(self.call).await?.body)
    }

    async fn wait_to_retry(&mut self, pause: Duration) -> bool {
        tokio::time::sleep(pause).await;
        self.api.pool.audit.evidence().unmeasured_retries += 1;
        true
    }
}
