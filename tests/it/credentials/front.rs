//! A loopback server in front of an embedded cluster. It shows any certificate, and decides whom to let in.

use std::{net::SocketAddr, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{Request, Response, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use kwok_sim::Cluster;
use parking_lot::Mutex;
use rustls::{
    DigitallySignedStruct, DistinguishedName, ServerConfig, SignatureScheme, SupportedProtocolVersion,
    client::danger::HandshakeSignatureValid,
    pki_types::{CertificateDer, PrivateKeyDer, UnixTime, pem::PemObject},
    server::danger::{ClientCertVerified, ClientCertVerifier},
    sign::{CertifiedKey, SingleCertAndKey},
};
use serde_json::{Value, json};
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
    runtime::Runtime,
};
use tokio_rustls::TlsAcceptor;
use tower::BoxError;

use super::issuing::{Pair, issue};
use crate::support::{Folder, write_kubeconfig};

/// One request, with the credentials that it came with.
#[derive(Clone, Debug)]
pub struct Visit {
    /// The method and the path.
    pub line: String,
    pub token: String,
    pub certificate: Option<CertificateDer<'static>>,
    /// The client's address, which tells connections apart.
    pub connection: SocketAddr,
}

impl Visit {
    pub fn is_create(&self) -> bool {
        self.line == "POST /api/v1/namespaces/default/configmaps"
    }

    pub fn shows(&self, pair: &Pair) -> bool {
        self.certificate == CertificateDer::from_pem_slice(pair.certificate.as_bytes()).ok()
    }
}

/// How the front conducts a handshake.
pub struct Handshake {
    pub pair: Pair,
    pub version: &'static SupportedProtocolVersion,
    pub knows_clients: bool,
}

impl Handshake {
    pub fn showing(pair: Pair) -> Self {
        Self { pair, version: &rustls::version::TLS13, knows_clients: true }
    }
}

type Admit = dyn FnMut(&Visit) -> bool + Send;

struct Shared {
    cluster: kube::Client,
    admit: Mutex<Box<Admit>>,
    visits: Mutex<Vec<Visit>>,
}

pub struct Front {
    pub address: SocketAddr,
    certificate: String,
    shared: Arc<Shared>,
    _runtime: Runtime,
    _cluster: Cluster,
}

impl Front {
    /// A request gets a 401 unless `admit` lets it in.
    pub fn admitting(admit: impl FnMut(&Visit) -> bool + Send + 'static) -> Self {
        Self::start(Handshake::showing(issue("front", &[], None).pair), admit)
    }

    pub fn start(handshake: Handshake, admit: impl FnMut(&Visit) -> bool + Send + 'static) -> Self {
        let cluster = Cluster::embedded().unwrap();
        let runtime = Runtime::new().unwrap();

        let client = runtime.block_on(client_for(&cluster));
        let shared = Arc::new(Shared { cluster: client, admit: Mutex::new(Box::new(admit)), visits: Mutex::default() });

        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        runtime.spawn(accept(listener, acceptor(&handshake), shared.clone()));
        Self { address, certificate: handshake.pair.certificate, shared, _runtime: runtime, _cluster: cluster }
    }

    /// Writes a kubeconfig that trusts the front's own certificate.
    pub fn kubeconfig(&self, folder: &Folder, user: Value) -> String {
        self.kubeconfig_trusting(&self.certificate, folder, user)
    }

    pub fn kubeconfig_trusting(&self, authorities: &str, folder: &Folder, user: Value) -> String {
        let server = format!("https://{}", self.address);
        let cluster = json!({"server": server, "certificate-authority-data": BASE64_STANDARD.encode(authorities)});
        write_kubeconfig(folder, cluster, user)
    }

    pub fn visits(&self) -> Vec<Visit> {
        self.shared.visits.lock().clone()
    }

    pub fn creates(&self) -> Vec<Visit> {
        self.visits().into_iter().filter(Visit::is_create).collect()
    }
}

async fn client_for(cluster: &Cluster) -> kube::Client {
    let kubeconfig = kube::config::Kubeconfig::read_from(cluster.kubeconfig_path()).unwrap();
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.unwrap();
    config.proxy_url = None;
    config.try_into().unwrap()
}

/// The key need not match the certificate, so that a test can play a server that has only copied one.
fn acceptor(Handshake { pair, version, knows_clients }: &Handshake) -> TlsAcceptor {
    #[allow(deprecated, reason = "ring is what kwok-sim itself uses")]
    let builder = ServerConfig::builder_with_protocol_versions(&[version]);

    let chain = CertificateDer::pem_slice_iter(pair.certificate.as_bytes()).map(Result::unwrap).collect();
    let key = PrivateKeyDer::from_pem_slice(pair.key.as_bytes()).unwrap();
    let key = builder.crypto_provider().key_provider.load_private_key(key).unwrap();

    let builder = builder.with_client_cert_verifier(Arc::new(Clients { are_known: *knows_clients }));
    let mut tls = builder.with_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key))));
    tls.alpn_protocols = vec![b"h2".to_vec()];
    Arc::new(tls).into()
}

async fn accept(listener: TcpListener, tls: TlsAcceptor, shared: Arc<Shared>) {
    while let Ok((stream, connection)) = listener.accept().await {
        tokio::spawn(serve(stream, connection, tls.clone(), shared.clone()));
    }
}

async fn serve(
    stream: TcpStream,
    connection: SocketAddr,
    tls: TlsAcceptor,
    shared: Arc<Shared>,
) -> Result<(), BoxError> {
    stream.set_nodelay(true)?;
    let stream = match tls.accept(stream).into_fallible().await {
        Ok(stream) => stream,
        Err((error, mut stream)) => {
            // A socket that is closed with unread data is reset, and the alert may then be lost.
            stream.shutdown().await?;
            tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
            return Err(error.into());
        }
    };
    let certificate = stream.get_ref().1.peer_certificates().map(|chain| chain[0].clone());

    let service = hyper::service::service_fn(move |request: Request<Incoming>| {
        let authorization = request.headers().get(header::AUTHORIZATION).map_or("", |value| value.to_str().unwrap());
        let token = authorization.trim_start_matches("Bearer ").to_owned();
        let line = format!("{} {}", request.method(), request.uri().path_and_query().unwrap());
        answer(shared.clone(), Visit { line, token, certificate: certificate.clone(), connection }, request)
    });
    let builder = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
    Ok(builder.serve_connection(TokioIo::new(stream), service).await?)
}

async fn answer(
    shared: Arc<Shared>,
    visit: Visit,
    request: Request<Incoming>,
) -> Result<Response<kube::client::Body>, BoxError> {
    let (mut head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();

    let is_admitted = shared.admit.lock()(&visit);
    shared.visits.lock().push(visit);
    if !is_admitted {
        return Ok(Response::builder().status(401).body(kube::client::Body::empty())?);
    }

    head.uri = head.uri.path_and_query().unwrap().clone().into();
    head.version = http::Version::HTTP_11;
    head.headers.remove(header::AUTHORIZATION);

    let mut response = shared.cluster.send(Request::from_parts(head, body.into())).await?;
    response.headers_mut().remove(header::TRANSFER_ENCODING);
    Ok(response)
}

/// Takes every client certificate or none. It checks no signature, since rustls cannot for X.509 version 1.
#[derive(Debug)]
struct Clients {
    are_known: bool,
}

impl ClientCertVerifier for Clients {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        self.are_known.then(ClientCertVerified::assertion).ok_or(rustls::CertificateError::UnknownIssuer.into())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        use SignatureScheme::*;
        vec![ECDSA_NISTP256_SHA256, ECDSA_NISTP384_SHA384, ECDSA_NISTP521_SHA512, ED25519, RSA_PSS_SHA256]
    }
}
