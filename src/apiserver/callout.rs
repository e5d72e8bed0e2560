//! Calls to webhooks, which are the server's only outgoing connections. They go to loopback and nowhere else.
//!
//! A handler waits for a call on its own thread, after handing the runtime's other work to another thread. So a slow
//! webhook holds up only the requests that need it, and the write pipeline has no `await`.

use std::{
    error::Error,
    future::{Ready, ready},
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::{Arc, mpsc},
    task::{Context, Poll},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{Request, Uri, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{
        self,
        connect::{HttpConnector, dns::Name},
    },
    rt::TokioExecutor,
};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::json::{Lenient, Value};
use crate::credentials::{self, Authorities};

/// Each waiting call takes one of the runtime's 512 spare threads, and some must stay for its other work.
const MAX_CALLS: usize = 400;
const MAX_ANSWER_BYTES: usize = 256 << 20;

static CALLS: Semaphore = Semaphore::const_new(MAX_CALLS);

type Client = legacy::Client<HttpsConnector<HttpConnector<Localhost>>, Full<Bytes>>;

/// Resolves `localhost` without asking the system, which might give any address for it. No other name gets this far.
#[derive(Clone)]
struct Localhost;

impl tower::Service<Name> for Localhost {
    type Response = std::array::IntoIter<SocketAddr, 2>;
    type Error = io::Error;
    type Future = Ready<io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Name) -> Self::Future {
        ready(Ok([(Ipv4Addr::LOCALHOST, 0).into(), (Ipv6Addr::LOCALHOST, 0).into()].into_iter()))
    }
}

/// Whether a `clientConfig` has a `url` on loopback.
pub(super) fn is_on_loopback(client_config: &Value) -> bool {
    let Ok(url) = client_config["url"].text().parse::<Uri>() else { return false };
    let host = url.host().unwrap_or_default();

    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

pub(super) struct Endpoint {
    url: String,
    /// As in kube-apiserver, a `caBundle` that cannot be read fails the calls, and not the configuration.
    client: Result<Client, String>,
}

/// Too many calls are under way.
pub(super) struct Busy;

/// A call that is under way.
pub(super) struct Call {
    answer: mpsc::Receiver<Result<Value, String>>,
    _place: SemaphorePermit<'static>,
}

impl Endpoint {
    /// Gives `None` for a webhook that is not on loopback.
    pub fn new(client_config: &Value) -> Option<Self> {
        if !is_on_loopback(client_config) {
            return None;
        }

        let url = client_config["url"].text().parse().ok()?;
        Some(Self { url: without_empty_steps(&url)?, client: client(client_config["caBundle"].text()) })
    }

    /// Starts to post a review.
    pub fn call(&self, review: &Value, timeout: Duration) -> Result<Call, Busy> {
        let place = CALLS.try_acquire().map_err(|_| Busy)?;
        let url = format!("{}?timeout={}s", self.url, timeout.as_secs());
        let client = self.client.clone();
        let body = review.to_string();

        let (sender, answer) = mpsc::channel();
        tokio::spawn(async move {
            let outcome = match tokio::time::timeout(timeout, post(client, &url, body)).await {
                Ok(answer) => answer.map_err(|error| with_causes(&*error)),
                Err(_) => Err("context deadline exceeded".to_owned()),
            };
            _ = sender.send(outcome.map_err(|why| format!("Post {url:?}: {why}")));
        });
        Ok(Call { answer, _place: place })
    }
}

impl Call {
    /// Waits for the answer, or until the timeout. It needs a runtime with several threads.
    pub fn wait(self) -> Result<Value, String> {
        let received = tokio::task::block_in_place(|| self.answer.recv());
        received.unwrap_or_else(|_| Err("the server is shutting down".into()))
    }
}

/// envtest writes two slashes after the port. kube-apiserver sends one, and a Go server would answer two with a redirect.
fn without_empty_steps(url: &Uri) -> Option<String> {
    let steps: Vec<&str> = url.path().split('/').filter(|step| !step.is_empty()).collect();
    Some(format!("https://{}/{}", url.authority()?, steps.join("/")))
}

fn client(ca_bundle: &str) -> Result<Client, String> {
    let pem = BASE64_STANDARD.decode(ca_bundle.replace(['\r', '\n'], "")).unwrap_or_default();
    let certificates = CertificateDer::pem_slice_iter(&pem).flatten().map(|certificate| certificate.to_vec()).collect();

    let crypto = credentials::crypto();
    let authorities = Authorities::new("the caBundle", certificates, &crypto);
    let authorities = authorities.ok_or("the caBundle holds no certificate that can be read")?;

    let tls = rustls::ClientConfig::builder_with_provider(crypto).with_safe_default_protocol_versions();
    let tls = tls.map_err(|error| error.to_string())?;
    let tls = tls.dangerous().with_custom_certificate_verifier(Arc::new(authorities)).with_no_client_auth();

    let mut tcp = HttpConnector::new_with_resolver(Localhost);
    tcp.enforce_http(false);
    tcp.set_nodelay(true);

    let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_only().enable_http1().wrap_connector(tcp);
    Ok(legacy::Client::builder(TokioExecutor::new()).build(connector))
}

/// It follows no redirect and uses no proxy, since either could lead away from loopback.
async fn post(client: Result<Client, String>, url: &str, body: String) -> Result<Value, tower::BoxError> {
    let request = Request::post(url).header(header::CONTENT_TYPE, "application/json");
    let request = request.header(header::ACCEPT, "application/json").body(body.into())?;

    let response = client?.request(request).await?;
    if !response.status().is_success() {
        return Err(format!("the webhook answered {}", response.status()).into());
    }

    let body = Limited::new(response.into_body(), MAX_ANSWER_BYTES).collect().await?;
    Ok(serde_json::from_slice(&body.to_bytes())?)
}

fn with_causes(error: &dyn Error) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// The `response` of a review that a webhook has sent back. Reviews of `v1beta1` need not say what they answer.
pub(super) fn response_to(review: &Value, mut answer: Value) -> Result<Value, String> {
    let response = answer.remove("response");
    if !response.is_object() {
        return Err("webhook response was absent".into());
    }
    if review["apiVersion"].text().ends_with("/v1beta1") {
        return Ok(response);
    }

    let uid = &review["request"]["uid"];
    if response["uid"] != *uid {
        return Err(format!("expected response.uid={uid}, got {:?}", response["uid"].text()));
    }
    if answer["apiVersion"] != review["apiVersion"] || answer["kind"] != review["kind"] {
        return Err(format!(
            "expected webhook response of {}, Kind={}",
            review["apiVersion"].text(),
            review["kind"].text()
        ));
    }
    Ok(response)
}

/// The first of a webhook's review versions that the server knows.
pub(super) fn review_version(versions: &Value) -> Option<&str> {
    versions.items().iter().map(Value::text).find(|version| matches!(*version, "v1" | "v1beta1"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apiserver::json::json;

    #[test]
    fn only_a_url_on_loopback_is_an_endpoint() {
        for url in ["https://127.0.0.1:9443/a", "https://127.1.2.3", "https://[::1]:1", "https://localhost:1/"] {
            assert!(Endpoint::new(&json!({"url": url})).is_some(), "{url}");
        }

        for url in
            ["https://192.0.2.1", "https://0.0.0.0", "https://localhost.example", "https://127.0.0.1@a.example", ""]
        {
            assert!(Endpoint::new(&json!({"url": url})).is_none(), "{url}");
        }
        assert!(Endpoint::new(&json!({"service": {"name": "localhost"}})).is_none());
    }

    #[test]
    fn empty_steps_of_the_path_are_dropped() {
        let endpoint = Endpoint::new(&json!({"url": "https://127.0.0.1:9443//mutate/app/"})).unwrap();
        assert_eq!(endpoint.url, "https://127.0.0.1:9443/mutate/app");
    }
}
