//! A loopback proxy in front of a cluster, which breaks the requests that a test picks.

use std::{path::Path, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, future::pending, stream};
use http::{Request, Response};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use serde_json::json;
use tokio::{
    net::{TcpListener, TcpStream},
    runtime::Runtime,
    sync::mpsc,
};
use tokio_rustls::TlsAcceptor;
use tower::BoxError;

use super::{Folder, write_kubeconfig};

type Body = UnsyncBoxBody<Bytes, BoxError>;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// The proxy answers with this status and plain text, and the cluster never gets the request.
    Refuse(u16, &'static str),
    /// The request is held for this long, as if the cluster were far away but had no limit of capacity.
    Delay(Duration),
    ResetStream,
    ResetConnection,
    GoAway,
    /// The connection stays open, and nothing more passes.
    FreezeConnection,
    NeverAnswer,
    /// The cluster gets the request, and the stream is reset in place of the answer.
    LoseAnswer,
    /// The answer's body is swallowed, and ends in good order after this long.
    Swallow(Duration),
    /// A watch says, after this long without events, that its version is too old.
    Expire(Duration),
    /// The cluster's answer gains a `Warning` header with this text.
    Warn(&'static str),
}

type Choose = dyn FnMut(&str, usize) -> Option<Fault> + Send;

struct Shared {
    cluster: kube::Client,
    choose: Mutex<Box<Choose>>,
    /// The line of each request so far, cut at its first `=` so that the query's values do not matter.
    requests: Mutex<Vec<String>>,
}

impl Shared {
    /// Records the request, and asks the test which fault it gets.
    fn fault_for(&self, line: &str) -> Option<Fault> {
        let kind = line.split('=').next().unwrap();

        let mut requests = self.requests.lock();
        let before = requests.iter().filter(|earlier| *earlier == kind).count();
        requests.push(kind.to_owned());

        let mut choose = self.choose.lock();
        choose(line, before)
    }
}

pub struct Proxy {
    pub kubeconfig: String,
    shared: Arc<Shared>,
    _folder: Folder,
    _runtime: Runtime,
}

impl Proxy {
    /// Starts a proxy to the cluster whose kubeconfig is at `cluster`.
    ///
    /// `choose` gets each request as `"METHOD /path?query"`, and the number of earlier requests that were the same up
    /// to the query's first value.
    pub fn start(cluster: impl AsRef<Path>, choose: impl FnMut(&str, usize) -> Option<Fault> + Send + 'static) -> Self {
        let runtime = Runtime::new().unwrap();
        let cluster = runtime.block_on(client_for(cluster.as_ref()));
        let shared = Arc::new(Shared { cluster, choose: Mutex::new(Box::new(choose)), requests: Mutex::default() });

        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        runtime.spawn(accept(listener, tls_acceptor(), shared.clone()));

        let folder = Folder::new();
        let server = json!({"server": format!("https://{address}"), "insecure-skip-tls-verify": true});
        let kubeconfig = write_kubeconfig(&folder, server, json!({}));
        Self { kubeconfig, shared, _folder: folder, _runtime: runtime }
    }

    /// Returns `flags`, followed by those that point kwok-sim at this proxy.
    pub fn flags<'a>(&'a self, flags: &[&'a str]) -> Vec<&'a str> {
        [flags, &["--kubeconfig", &self.kubeconfig]].concat()
    }

    /// How many requests so far had a line that begins with `start`.
    pub fn count(&self, start: &str) -> usize {
        self.shared.requests.lock().iter().filter(|line| line.starts_with(start)).count()
    }
}

async fn client_for(kubeconfig: &Path) -> kube::Client {
    let kubeconfig = kube::config::Kubeconfig::read_from(kubeconfig).unwrap();
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.unwrap();

    // The cluster is on loopback, which a proxy from the environment could not reach.
    config.proxy_url = None;
    config.try_into().unwrap()
}

/// Offers HTTP/2 only, with a self-signed certificate.
fn tls_acceptor() -> TlsAcceptor {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = identity.signing_key.serialize_der().try_into().unwrap();

    #[allow(deprecated, reason = "ring is what kwok-sim itself uses")]
    let builder = rustls::ServerConfig::builder().with_no_client_auth();
    let mut tls = builder.with_single_cert(vec![identity.cert.der().clone()], key).unwrap();
    tls.alpn_protocols = vec![b"h2".to_vec()];
    Arc::new(tls).into()
}

async fn accept(listener: TcpListener, tls: TlsAcceptor, shared: Arc<Shared>) {
    while let Ok((stream, _)) = listener.accept().await {
        tokio::spawn(serve(stream, tls.clone(), shared.clone()));
    }
}

/// Serves one connection, and carries out the faults that hit a whole connection.
async fn serve(stream: TcpStream, tls: TlsAcceptor, shared: Arc<Shared>) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    let stream = TokioIo::new(tls.accept(stream).await?);

    let (to_connection, mut faults) = mpsc::unbounded_channel();
    let service = hyper::service::service_fn(move |request| answer(shared.clone(), request, to_connection.clone()));
    let builder = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
    let mut connection = Box::pin(builder.serve_connection(stream, service));

    loop {
        let fault = tokio::select! {
            _ = &mut connection => return Ok(()),
            fault = faults.recv() => fault,
        };
        match fault {
            Some(Fault::GoAway) => connection.as_mut().graceful_shutdown(),
            Some(Fault::FreezeConnection) => pending().await,
            Some(Fault::ResetConnection) | None => return Ok(()),
            Some(_) => {}
        }
    }
}

/// Answers one request, and carries out the faults that hit one stream. An error resets the stream.
async fn answer(
    shared: Arc<Shared>,
    request: Request<Incoming>,
    connection: mpsc::UnboundedSender<Fault>,
) -> Result<Response<Body>, BoxError> {
    let (mut head, body) = request.into_parts();
    head.uri = head.uri.path_and_query().unwrap().clone().into();
    head.version = http::Version::HTTP_11;

    let fault = shared.fault_for(&format!("{} {}", head.method, head.uri));
    let body = body.collect().await?.to_bytes();
    if let Some(fault) = fault {
        _ = connection.send(fault);
    }

    match fault {
        Some(Fault::Refuse(code, text)) => return refusal(code, text),
        Some(Fault::Delay(delay)) => tokio::time::sleep(delay).await,
        Some(Fault::ResetStream) => return Err("reset".into()),
        Some(Fault::NeverAnswer) => pending().await,
        Some(Fault::Swallow(delay)) => return Ok(late_body(delay, "")),
        Some(Fault::Expire(delay)) => return Ok(late_body(delay, "{\"type\":\"ERROR\",\"object\":{\"code\":410}}\n")),
        _ => {}
    }

    let mut response = shared.cluster.send(Request::from_parts(head, body.into())).await?;
    response.headers_mut().remove(http::header::TRANSFER_ENCODING);

    match fault {
        Some(Fault::LoseAnswer) => return Err("lost".into()),
        Some(Fault::Warn(text)) => {
            let warning = format!("299 - {text:?}").parse()?;
            response.headers_mut().append("warning", warning);
        }
        _ => {}
    }
    Ok(response.map(|body| body.map_err(Into::into).boxed_unsync()))
}

fn refusal(code: u16, text: &'static str) -> Result<Response<Body>, BoxError> {
    let body = Full::from(text).map_err(Into::into).boxed_unsync();
    Ok(Response::builder().status(code).body(body)?)
}

/// A 200 whose headers go out at once, and whose body is `text` after `delay`.
fn late_body(delay: Duration, text: &'static str) -> Response<Body> {
    let frames = stream::once(tokio::time::sleep(delay)).map(move |()| Ok(Frame::data(Bytes::from(text))));
    Response::new(StreamBody::new(frames).boxed_unsync())
}
