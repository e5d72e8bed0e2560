//! Three servers and their proxies on loopback, which note who tries to create a ConfigMap.
//!
//! `a` and `b` have TLS, and `plain` has none. They refuse the ConfigMap, and pass all else to one embedded cluster.

use std::{net::SocketAddr, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{Method, Request, Response, header, request::Parts};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use kube::client::Body;
use kwok_sim::Cluster;
use parking_lot::Mutex;
use rcgen::{CertifiedKey, KeyPair};
use rustls::server::WebPkiClientVerifier;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    runtime::Runtime,
};
use tokio_rustls::TlsAcceptor;
use tower::BoxError;

use crate::support::read_json;

#[derive(Default)]
struct Notes {
    visit: Option<String>,
    /// How the proxy carried a connection, if it did.
    route: Option<&'static str>,
}

pub struct Servers {
    notes: Arc<Mutex<Notes>>,
    /// Each placeholder, with its text.
    placeholders: Vec<(String, String)>,
    _runtime: Runtime,
    _cluster: Cluster,
}

impl Servers {
    pub fn start() -> Self {
        let cluster = Cluster::embedded().unwrap();
        let runtime = Runtime::new().unwrap();
        let _inside = runtime.enter();

        let server_identity = rcgen::generate_simple_self_signed(["127.0.0.1".into(), "localhost".into()]).unwrap();
        let client_identity = rcgen::generate_simple_self_signed(["client".into()]).unwrap();
        let tls = tls_acceptor(&server_identity, &client_identity, b"h2");

        let notes = Arc::<Mutex<Notes>>::default();
        let upstream = client_for(&cluster);
        let serve = |name, tls: Option<TlsAcceptor>| {
            let front = Front { name, has_certificate: false, upstream: upstream.clone(), notes: notes.clone() };
            listen(move |stream| front.clone().accept(stream, tls.clone()))
        };
        let a = serve("a", Some(tls.clone()));
        let b = serve("b", Some(tls));
        let plain = serve("plain", None);

        let proxy_notes = notes.clone();
        let proxy = listen(move |client| relay(client, a, plain, proxy_notes.clone()));

        let tls_proxy = |identity| {
            let tls = tls_acceptor(identity, &client_identity, b"http/1.1");
            let notes = notes.clone();
            listen(move |client| {
                let handshake = tls.accept(client);
                let notes = notes.clone();
                async move { relay(handshake.await?, a, plain, notes).await }
            })
        };
        let unknown_identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let proxies = [
            ("proxy", proxy),
            ("tls-proxy", tls_proxy(&server_identity)),
            ("unknown-proxy", tls_proxy(&unknown_identity)),
        ];

        let mut placeholders = Vec::new();
        for (name, address) in [("a", a), ("b", b), ("plain", plain)].into_iter().chain(proxies) {
            placeholders.push((format!("<{name}>"), address.to_string()));
            placeholders.push((format!("<{name}-port>"), address.port().to_string()));
        }
        placeholders.extend(pem_placeholders("authority", server_identity.cert.pem()));
        placeholders.extend(pem_placeholders("certificate", client_identity.cert.pem()));
        placeholders.extend(pem_placeholders("key", client_identity.signing_key.serialize_pem()));

        Self { notes, placeholders, _runtime: runtime, _cluster: cluster }
    }

    /// Fills in addresses, such as `<a>` and `<a-port>`, and the PEM of `<authority>`, `<certificate>` and `<key>`.
    /// `<key-data>` is base64, and `<wrapped-key-data>` is base64 with the line breaks of a JSON string.
    pub fn fill(&self, text: &str) -> String {
        self.placeholders.iter().fold(text.to_owned(), |text, (name, value)| text.replace(name, value))
    }

    /// The last attempt since this was called: the server with any path prefix, the namespace, the identity and the
    /// route, as in `a/prefix, default, Bearer t, certificate, tunnelled`.
    pub fn take_visit(&self) -> Option<String> {
        let notes = std::mem::take(&mut *self.notes.lock());
        match notes.route {
            Some(route) => Some(format!("{}, {route}", notes.visit.unwrap_or_default())),
            None => notes.visit,
        }
    }
}

fn pem_placeholders(name: &str, pem: String) -> [(String, String); 3] {
    let data = BASE64_STANDARD.encode(&pem);
    let wrapped = format!(r"{}\r\n{}\n", &data[..76], &data[76..]);
    [(format!("<{name}>"), pem), (format!("<{name}-data>"), data), (format!("<wrapped-{name}-data>"), wrapped)]
}

/// Asks for the client's certificate, but does not need one.
#[allow(deprecated, reason = "ring is what kwok-sim itself uses")]
fn tls_acceptor(server: &CertifiedKey<KeyPair>, client: &CertifiedKey<KeyPair>, protocol: &[u8]) -> TlsAcceptor {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(client.cert.der().clone()).unwrap();
    let verifier = WebPkiClientVerifier::builder(roots.into()).allow_unauthenticated().build().unwrap();

    let builder = rustls::ServerConfig::builder().with_client_cert_verifier(verifier);
    let key = server.signing_key.serialize_der().try_into().unwrap();
    let mut tls = builder.with_single_cert(vec![server.cert.der().clone()], key).unwrap();
    tls.alpn_protocols = vec![protocol.to_vec()];
    Arc::new(tls).into()
}

fn client_for(cluster: &Cluster) -> kube::Client {
    let file = read_json(cluster.kubeconfig_path());
    let server = file["clusters"][0]["cluster"]["server"].as_str().unwrap();

    let mut config = kube::Config::new(server.parse().unwrap());
    config.accept_invalid_certs = true;
    config.root_cert = Some(Vec::new());
    config.auth_info = serde_json::from_value(file["users"][0]["user"].clone()).unwrap();
    config.try_into().unwrap()
}

/// Serves each connection to a new loopback port in a task of its own.
fn listen<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> SocketAddr
where
    F: Future<Output = Result<(), BoxError>> + Send + 'static,
{
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    listener.set_nonblocking(true).unwrap();

    let listener = TcpListener::from_std(listener).unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            _ = stream.set_nodelay(true);
            tokio::spawn(serve(stream));
        }
    });
    address
}

/// The proxy. Whatever address it is asked for, a tunnel leads to `tunnelled` and any other request to `forwarded`.
async fn relay(
    client: impl AsyncRead + AsyncWrite + Unpin,
    tunnelled: SocketAddr,
    forwarded: SocketAddr,
    notes: Arc<Mutex<Notes>>,
) -> Result<(), BoxError> {
    let mut client = BufReader::new(client);
    let mut head = String::new();
    while client.read_line(&mut head).await? > "\r\n".len() {}

    let mut server;
    if head.starts_with("CONNECT ") {
        notes.lock().route = Some("tunnelled");
        server = TcpStream::connect(tunnelled).await?;
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    } else if head.starts_with("GET http://") || head.starts_with("POST http://") {
        notes.lock().route = Some("forwarded");
        server = TcpStream::connect(forwarded).await?;
        server.write_all(head.as_bytes()).await?;
    } else {
        return Ok(());
    }

    tokio::io::copy_bidirectional(&mut client, &mut server).await?;
    Ok(())
}

/// One server, as one connection sees it.
#[derive(Clone)]
struct Front {
    name: &'static str,
    has_certificate: bool,
    upstream: kube::Client,
    notes: Arc<Mutex<Notes>>,
}

impl Front {
    async fn accept(mut self, stream: TcpStream, tls: Option<TlsAcceptor>) -> Result<(), BoxError> {
        let Some(tls) = tls else { return self.serve(stream).await };

        let stream = tls.accept(stream).await?;
        self.has_certificate = stream.get_ref().1.peer_certificates().is_some();
        self.serve(stream).await
    }

    async fn serve(self, stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> Result<(), BoxError> {
        let service = hyper::service::service_fn(move |request| self.clone().answer(request));
        auto::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service).await
    }

    async fn answer(self, request: Request<Incoming>) -> Result<Response<Body>, BoxError> {
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();

        let target = head.uri.path_and_query().unwrap().as_str();
        let start = target.find("/api").or(target.find("/version")).unwrap_or(0);
        let (prefix, target) = target.split_at(start);

        if head.method == Method::POST && head.uri.path().ends_with("/configmaps") {
            let namespace = target.split('/').nth(4).unwrap();
            self.notes.lock().visit = Some(self.describe(prefix, namespace, &head));
            return Ok(Response::builder().status(403).body(Body::empty())?);
        }

        let mut request = Request::builder().method(head.method.clone()).uri(target);
        for name in [header::ACCEPT, header::CONTENT_TYPE] {
            if let Some(value) = head.headers.get(&name) {
                request = request.header(name, value);
            }
        }
        let mut response = self.upstream.send(request.body(body.into())?).await?;
        response.headers_mut().remove(header::TRANSFER_ENCODING);
        Ok(response)
    }

    fn describe(&self, prefix: &str, namespace: &str, head: &Parts) -> String {
        let mut identity = Vec::new();
        for (name, value) in &head.headers {
            let value = value.to_str().unwrap();
            if name == header::AUTHORIZATION {
                identity.push(value.to_owned());
            } else if name == header::PROXY_AUTHORIZATION || name.as_str().starts_with("impersonate-") {
                identity.push(format!("{name}: {value}"));
            }
        }
        if self.has_certificate {
            identity.push("certificate".to_owned());
        }
        identity.sort();

        let place = [format!("{}{prefix}", self.name), namespace.to_owned()];
        [&place[..], &identity].concat().join(", ")
    }
}
