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
use tokio::{net::TcpStream, runtime::Runtime, sync::mpsc};
use tokio_rustls::TlsAcceptor;
use tower::BoxError;

use super::Folder;

type Body = UnsyncBoxBody<Bytes, BoxError>;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Answers with this status and plain text.
    Refuse(u16, &'static str),
    /// The cluster is this far away, and has no limit of capacity.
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
    Warn(&'static str),
}

type Choose = dyn FnMut(&str, usize) -> Option<Fault> + Send;

struct Shared {
    cluster: kube::Client,
    choose: Mutex<Box<Choose>>,
    requests: Mutex<Vec<String>>,
}

pub struct Proxy {
    pub kubeconfig: String,
    shared: Arc<Shared>,
    _folder: Folder,
    _runtime: Runtime,
}

impl Proxy {
    /// `choose` gets `"METHOD /path?query"`, and how many such requests, but for the query's values, came before.
    pub fn start(cluster: impl AsRef<Path>, choose: impl FnMut(&str, usize) -> Option<Fault> + Send + 'static) -> Self {
        let (runtime, folder) = (Runtime::new().unwrap(), Folder::new());
        let (cluster, listener) = runtime.block_on(async {
            let kubeconfig = kube::config::Kubeconfig::read_from(cluster).unwrap();
            let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.unwrap();
            config.proxy_url = None;
            (config.try_into().unwrap(), tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap())
        });
        let server =
            json!({"server": format!("https://{}", listener.local_addr().unwrap()), "insecure-skip-tls-verify": true});
        let shared = Arc::new(Shared { cluster, choose: Mutex::new(Box::new(choose)), requests: Mutex::default() });
        let (tls, for_connections) = (acceptor(), shared.clone());
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(stream, tls.clone(), for_connections.clone()));
            }
        });
        Self {
            kubeconfig: crate::kubeconfig::write(&folder, server, json!({})),
            shared,
            _folder: folder,
            _runtime: runtime,
        }
    }

    pub fn count(&self, start: &str) -> usize {
        self.shared.requests.lock().iter().filter(|line| line.starts_with(start)).count()
    }
}

fn acceptor() -> TlsAcceptor {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = made.signing_key.serialize_der().try_into().unwrap();
    #[allow(deprecated, reason = "ring is what kwok-sim itself uses")]
    let builder = rustls::ServerConfig::builder().with_no_client_auth();
    let mut tls = builder.with_single_cert(vec![made.cert.der().clone()], key).unwrap();
    tls.alpn_protocols = vec![b"h2".to_vec()];
    Arc::new(tls).into()
}

async fn serve(stream: TcpStream, tls: TlsAcceptor, shared: Arc<Shared>) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let (to_connection, mut faults) = mpsc::unbounded_channel();
    let service = hyper::service::service_fn(move |request| answer(shared.clone(), request, to_connection.clone()));
    let builder = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
    let mut connection = Box::pin(builder.serve_connection(TokioIo::new(tls.accept(stream).await.ok()?), service));
    loop {
        match tokio::select! { _ = &mut connection => None, fault = faults.recv() => fault }? {
            Fault::GoAway => connection.as_mut().graceful_shutdown(),
            Fault::FreezeConnection => pending().await,
            Fault::ResetConnection => return None,
            _ => {}
        }
    }
}

async fn answer(
    shared: Arc<Shared>,
    request: Request<Incoming>,
    connection: mpsc::UnboundedSender<Fault>,
) -> Result<Response<Body>, BoxError> {
    let (mut head, body) = request.into_parts();
    head.uri = head.uri.path_and_query().unwrap().clone().into();
    head.version = http::Version::HTTP_11;
    let line = format!("{} {}", head.method, head.uri);
    let fault = {
        let (mut requests, kind) = (shared.requests.lock(), line.split('=').next().unwrap().to_owned());
        let before = requests.iter().filter(|earlier| **earlier == kind).count();
        requests.push(kind);
        shared.choose.lock()(&line, before)
    };
    let body = body.collect().await?.to_bytes();
    fault.into_iter().for_each(|fault| _ = connection.send(fault));
    let after = |delay, text: &'static str| {
        let late = stream::once(tokio::time::sleep(delay)).map(move |()| Ok(Frame::data(Bytes::from(text))));
        Ok(Response::new(StreamBody::new(late).boxed_unsync()))
    };
    match fault {
        Some(Fault::Refuse(code, text)) => {
            return Ok(Response::builder().status(code).body(Full::from(text).map_err(Into::into).boxed_unsync())?);
        }
        Some(Fault::Delay(delay)) => tokio::time::sleep(delay).await,
        Some(Fault::ResetStream) => return Err("reset".into()),
        Some(Fault::NeverAnswer) => pending().await,
        Some(Fault::Swallow(delay)) => return after(delay, ""),
        Some(Fault::Expire(delay)) => return after(delay, "{\"type\":\"ERROR\",\"object\":{\"code\":410}}\n"),
        _ => {}
    }
    let mut response = shared.cluster.send(Request::from_parts(head, body.into())).await?;
    response.headers_mut().remove(http::header::TRANSFER_ENCODING);
    match fault {
        Some(Fault::LoseAnswer) => return Err("lost".into()),
        Some(Fault::Warn(text)) => _ = response.headers_mut().append("warning", format!("299 - {text:?}").parse()?),
        _ => {}
    }
    Ok(response.map(|body| body.map_err(Into::into).boxed_unsync()))
}
