//! A pool of connections to one server, and one attempt at a request over it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, Response, header};
use http_body_util::BodyExt;
use serde::{Deserialize, de::DeserializeOwned};
use tokio::time::Instant;
use tower::{BoxError, Service};

use super::{
    answer,
    authorize::{Authorizer, Pass},
    call::Call,
    failure::Failure,
    line::{Body, Transport},
    request_log::RequestLog,
    retry::{Retryable, retry},
};
use crate::context::Audit;

/// The limit on an answer leaves room for a page of 500 objects of the largest size that etcd stores.
const MAX_ANSWER_BYTES: usize = 1 << 30;
/// A server that has just started again refuses everyone until it has loaded its RBAC rules.
const START_UP_TIME: Duration = Duration::from_secs(10);

/// How long the client waits for the server.
#[derive(Clone, Copy)]
pub(crate) struct Patience {
    /// The limit on one attempt.
    pub request_timeout: Duration,
    /// How long after its first failure a request may still be retried.
    pub retry_for: Duration,
}

/// What the server sent for a request that succeeded.
pub(crate) struct Answer {
    pub body: Bytes,
    /// The `resourceVersion` of the object in the body, or 0.
    pub version: u64,
}

/// One exchange with the server, which has just ended.
pub(crate) struct Exchange {
    /// It leaves out any wait for a credential.
    pub took: Duration,
    pub succeeded: bool,
}

struct Pool {
    transports: Vec<Transport>,
    /// Counts requests, so that the transports take turns.
    next: AtomicUsize,
    address: String,
    audit: Arc<Audit>,
}

impl Pool {
    fn next_transport(&self) -> Transport {
        let turn = self.next.fetch_add(1, Ordering::Relaxed);
        self.transports[turn % self.transports.len()].clone()
    }
}

/// A client of one API server. Clones share their connections.
#[derive(Clone)]
pub(crate) struct Api {
    pool: Arc<Pool>,
    pub patience: Patience,
    shows_warnings: bool,
    /// `None` if the transports need no credential.
    authorizer: Option<Authorizer>,
}

impl Api {
    pub fn new(transports: Vec<Transport>, address: String, patience: Patience, audit: Arc<Audit>) -> Self {
        let pool = Pool { transports, next: AtomicUsize::new(0), address, audit };
        Self { pool: Arc::new(pool), patience, shows_warnings: true, authorizer: None }
    }

    pub(super) fn authorized_by(self, authorizer: Authorizer) -> Self {
        Self { authorizer: Some(authorizer), ..self }
    }

    /// A client for requests that no clock waits for, so that their wait for a credential puts no figure in doubt.
    pub fn untimed(mut self) -> Self {
        if let Some(authorizer) = &mut self.authorizer {
            authorizer.is_timed = false;
        }
        self
    }

    /// The wait for a credential, if a request that is sent now would have one.
    pub fn credential_wait(&self) -> Option<impl Future<Output = ()>> {
        let authorizer = self.authorizer.as_ref()?;
        let must_wait = !authorizer.keeper.latest().is_usable();
        must_wait.then(|| authorizer.before_request())
    }

    /// A client that drops the server's warnings.
    ///
    /// It is for requests that the user did not write, such as a list of each resource, deprecated or not.
    pub fn without_warnings(&self) -> Self {
        Self { shows_warnings: false, ..self.clone() }
    }

    /// A client that gives up where it would have to back off.
    pub fn without_retries(&self) -> Self {
        let mut api = self.clone();
        api.patience.retry_for = Duration::ZERO;
        api
    }

    /// Opens every connection, so that no measured request pays for a handshake. Returns the server's version.
    pub async fn warm_up(&self) -> Result<String, Failure> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Version {
            git_version: String,
        }

        let call = Call::get("/version".into());
        let mut version = String::new();
        for _ in &self.pool.transports {
            version = self.read::<Version>(&call).await?.git_version;
        }
        Ok(version)
    }

    /// Makes one attempt, within the request timeout. After a 401 it is repeated once, with a renewed credential.
    pub async fn send(&self, call: &Call) -> Result<Answer, Failure> {
        self.authorized(call, |pass| {
            self.count_unmeasured_retry(&pass);
            self.exchange(call, pass)
        })
        .await
    }

    /// Like [`Api::send`], and tells `observe` of each exchange.
    pub async fn send_measured(&self, call: &Call, observe: impl Fn(Exchange)) -> Result<Answer, Failure> {
        self.measured(call, |pass| self.exchange(call, pass), observe).await
    }

    pub(super) async fn measured<T, F>(
        &self,
        call: &Call,
        exchange: impl Fn(Pass) -> F,
        observe: impl Fn(Exchange),
    ) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let exchange = &exchange;
        let observe = &observe;
        self.authorized(call, |pass| async move {
            if pass.is_retry {
                self.pool.audit.evidence().retries += 1;
            }

            let sent = Instant::now();
            let answer = exchange(pass).await;
            observe(Exchange { took: sent.elapsed(), succeeded: answer.is_ok() });
            answer
        })
        .await
    }

    pub(super) fn address(&self) -> &str {
        &self.pool.address
    }

    async fn authorized<T, F>(&self, call: &Call, attempt: impl Fn(Pass) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        match &self.authorizer {
            Some(authorizer) => authorizer.run(call, attempt).await,
            None => attempt(Pass::default()).await,
        }
    }

    fn count_unmeasured_retry(&self, pass: &Pass) {
        if pass.is_retry {
            self.pool.audit.evidence().unmeasured_retries += 1;
        }
    }

    async fn exchange(&self, call: &Call, pass: Pass) -> Result<Answer, Failure> {
        let mut log = RequestLog::start(call);

        let exchange = async {
            let (head, body) = self.open(call, pass).await?.into_parts();
            let body = self.collect(call, body).await?;
            let version = answer::check(call, &body)?;
            Ok(Response::from_parts(head, Answer { body, version }))
        };
        let outcome = self.in_time(call, exchange).await;

        log.finish(&outcome);
        outcome.map(Response::into_body)
    }

    /// Makes one attempt at a request whose answer goes on, such as a watch.
    ///
    /// Only the start of the answer is held to the request timeout.
    pub async fn stream(&self, call: &Call) -> Result<Body, Failure> {
        self.authorized(call, |pass| async move {
            self.count_unmeasured_retry(&pass);

            let mut log = RequestLog::start(call);
            let outcome = self.in_time(call, self.open(call, pass)).await;

            log.finish(&outcome);
            outcome.map(Response::into_body)
        })
        .await
    }

    /// Makes attempts until the answer is final. This is for traffic that is not measured.
    pub async fn send_with_retries(&self, call: &Call) -> Result<Bytes, Failure> {
        retry(&mut Unmeasured { api: self, call }, self.patience.retry_for).await
    }

    /// Sends with retries, and decodes the answer.
    pub async fn read<T: DeserializeOwned>(&self, call: &Call) -> Result<T, Failure> {
        let body = self.send_with_retries(call).await?;
        serde_json::from_slice(&body).map_err(|error| Failure::unreadable_because(call, error))
    }

    pub(super) async fn in_time<T>(
        &self,
        call: &Call,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let timeout = self.patience.request_timeout;
        match tokio::time::timeout(timeout, work).await {
            Ok(outcome) => outcome,
            Err(_) => Err(Failure::timed_out(call, &self.pool.address, timeout)),
        }
    }

    /// Sends the request. If the status is a success, returns the response with its body still unread.
    pub(super) async fn open(&self, call: &Call, pass: Pass) -> Result<Response<Body>, Failure> {
        let mut transport = self.pool.next_transport();
        let mut request = call.request().map_err(|error| Failure::unreadable_because(call, error))?;
        if let Some(grant) = pass.grant {
            request.extensions_mut().insert(grant);
        }

        let out_of_reach = |error: BoxError| {
            self.pool.audit.evidence().last_out_of_reach = Some(Instant::now());
            Failure::transport(call, &self.pool.address, error)
        };
        std::future::poll_fn(|context| transport.poll_ready(context)).await.map_err(out_of_reach)?;
        let response = transport.call(request).await.map_err(out_of_reach)?;

        if self.shows_warnings {
            self.show_warnings(response.headers());
        }
        if response.status().is_success() {
            return Ok(response);
        }

        let (head, body) = response.into_parts();
        let body = self.collect(call, body).await?;
        let refusal = Failure::refused(call, &head, &body);
        if refusal.is(403) && self.may_be_starting() {
            return Err(refusal.worth_a_retry());
        }
        Err(refusal)
    }

    /// Whether the server was out of reach so recently that it may still be starting.
    fn may_be_starting(&self) -> bool {
        let last_out_of_reach = self.pool.audit.evidence().last_out_of_reach;
        last_out_of_reach.is_some_and(|at| at.elapsed() < START_UP_TIME)
    }

    fn show_warnings(&self, headers: &HeaderMap) {
        for warning in headers.get_all(header::WARNING) {
            let text = warning_text(warning.as_bytes());
            self.pool.audit.warn(format!("the server warns: {text}"));
        }
    }

    /// Reads a body to its end.
    pub(super) async fn collect(&self, call: &Call, mut body: Body) -> Result<Bytes, Failure> {
        let mut whole = Vec::new();
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| Failure::transport(call, &self.pool.address, error))?;
            if let Some(bytes) = frame.data_ref() {
                whole.extend_from_slice(bytes);
            }
            if whole.len() > MAX_ANSWER_BYTES {
                return Err(Failure::unreadable(call, "an answer without end"));
            }
        }
        Ok(whole.into())
    }
}

/// The text of a `Warning` header, which Kubernetes writes as `299 - "text"`. Any other form is returned whole.
fn warning_text(header: &[u8]) -> String {
    let header = String::from_utf8_lossy(header);
    if let Some(quoted) = header.strip_prefix("299 - ")
        && let Ok(text) = serde_json::from_str(quoted)
    {
        return text;
    }
    header.into_owned()
}

/// A request whose attempts no metric shows. Its retries are only counted.
struct Unmeasured<'a> {
    api: &'a Api,
    call: &'a Call,
}

impl Retryable for Unmeasured<'_> {
    type Output = Bytes;

    async fn attempt(&mut self, _follows_lost_answer: bool) -> Result<Bytes, Failure> {
        Ok(self.api.send(self.call).await?.body)
    }

    async fn wait_to_retry(&mut self, pause: Duration) -> bool {
        tokio::time::sleep(pause).await;
        self.api.pool.audit.evidence().unmeasured_retries += 1;
        true
    }
}

#[cfg(test)]
impl Api {
    /// A client whose server is a function from a request's path and query to a response.
    pub(super) fn answering(server: impl Fn(&str) -> Response<String> + Send + Sync + 'static) -> Self {
        let server = Arc::new(server);
        let service = tower::service_fn(move |request: http::Request<http_body_util::Full<Bytes>>| {
            let response = server(&request.uri().to_string());
            let response = response.map(|body| body.map_err(BoxError::from).boxed());
            std::future::ready(Ok(response))
        });

        let patience = Patience { request_timeout: Duration::from_secs(1), retry_for: Duration::from_secs(5) };
        let audit = Arc::new(Audit::new(Arc::new(|_| {})));
        Self::new(vec![Transport::new(service)], "test".into(), patience, audit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn forbidding() -> Api {
        Api::answering(|_| Response::builder().status(403).body(String::new()).unwrap())
    }

    async fn is_refusal_transient(api: &Api) -> bool {
        api.send(&Call::get("/version".into())).await.err().unwrap().is_transient()
    }

    #[tokio::test]
    async fn a_403_is_final_while_the_server_has_been_in_reach() {
        assert!(!is_refusal_transient(&forbidding()).await);
    }

    #[tokio::test(start_paused = true)]
    async fn a_403_is_transient_only_just_after_the_server_was_out_of_reach() {
        let api = forbidding();
        api.pool.audit.evidence().last_out_of_reach = Some(Instant::now());
        assert!(is_refusal_transient(&api).await);

        tokio::time::advance(START_UP_TIME).await;
        assert!(!is_refusal_transient(&api).await);
    }

    #[test]
    fn a_warning_loses_its_code_and_quotes() {
        assert_eq!(warning_text(br#"299 - "field \"a\" is unknown""#), r#"field "a" is unknown"#);
    }

    #[test]
    fn a_warning_of_another_form_stays_whole() {
        for header in ["110 proxy stale", "299 - unquoted"] {
            assert_eq!(warning_text(header.as_bytes()), header, "{header}");
        }
    }
}
