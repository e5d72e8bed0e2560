//! The certificate and token of a cluster that kwok-sim starts, and the files that hold them.
//!
//! `authorities` and `certificate` judge the certificates of others, for the client and for webhooks alike.

mod authorities;
mod certificate;

use std::{fs::OpenOptions, io, io::Write, net::SocketAddr, os::unix::fs::OpenOptionsExt, path::Path, sync::Arc};

pub(crate) use authorities::Authorities;
use base64::{Engine, prelude::BASE64_STANDARD};
pub(crate) use certificate::Certificate;
use rcgen::{CertificateParams, CertifiedKey, DnType, KeyPair};
use rustls::{
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer},
};
use serde_json::json;

pub(crate) const CONTEXT_NAME: &str = "kwok-sim";

/// A self-signed certificate for loopback, and the bearer token of the one user.
pub(crate) struct Credentials {
    pair: CertifiedKey<KeyPair>,
    pub token: String,
}

impl Credentials {
    pub fn generate() -> io::Result<Self> {
        let pair = self_signed().map_err(io::Error::other)?;
        let token = format!("{:032x}", rand::random::<u128>());
        Ok(Self { pair, token })
    }

    pub fn certificate_der(&self) -> CertificateDer<'static> {
        self.pair.cert.der().clone()
    }

    pub fn key_der(&self) -> PrivateKeyDer<'static> {
        PrivatePkcs8KeyDer::from(self.pair.signing_key.serialize_der()).into()
    }

    pub fn certificate_pem(&self) -> String {
        self.pair.cert.pem()
    }

    pub fn key_pem(&self) -> String {
        self.pair.signing_key.serialize_pem()
    }

    /// Writes a new, private kubeconfig for the server at this address.
    pub fn write_kubeconfig(&self, path: &Path, server: SocketAddr) -> io::Result<()> {
        let authority = BASE64_STANDARD.encode(self.certificate_pem());
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": CONTEXT_NAME,
            "clusters": [{"name": "kwok-sim", "cluster": {
                "server": format!("https://{server}"), "certificate-authority-data": authority,
            }}],
            "users": [{"name": "kwok-sim", "user": {"token": self.token}}],
            "contexts": [{"name": CONTEXT_NAME, "context": {"cluster": "kwok-sim", "user": "kwok-sim"}}],
        });
        write_private(path, &format!("{kubeconfig:#}\n"))
    }
}

/// A client certificate that is its own authority, with which kwok-sim reads its programs' metrics and profiles.
///
/// Kubernetes' programs let the group `system:masters` do so. The API server does not know this certificate.
pub(crate) struct Observer {
    pub certificate_pem: String,
    pub key_pem: String,
}

impl Observer {
    pub fn generate() -> io::Result<Self> {
        let mut parameters = CertificateParams::default();
        parameters.distinguished_name.push(DnType::OrganizationName, "system:masters");

        let key = KeyPair::generate().map_err(io::Error::other)?;
        let certificate = parameters.self_signed(&key).map_err(io::Error::other)?;
        Ok(Self { certificate_pem: certificate.pem(), key_pem: key.serialize_pem() })
    }
}

fn self_signed() -> Result<CertifiedKey<KeyPair>, rcgen::Error> {
    let signing_key = KeyPair::generate()?;
    let parameters = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
    let cert = parameters.self_signed(&signing_key)?;
    Ok(CertifiedKey { cert, signing_key })
}

/// Returns the process's TLS provider.
///
/// If the process has none, ring is installed as it, since kube panics when a build has two to choose from.
pub(crate) fn crypto() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "the other provider needs more than a C compiler to build")]
    let ring = rustls::crypto::ring::default_provider();
    _ = ring.clone().install_default();
    CryptoProvider::get_default().cloned().unwrap_or_else(|| Arc::new(ring))
}

/// Writes a new file that only its owner can read. Fails if the file exists.
pub(crate) fn write_private(path: &Path, text: &str) -> io::Result<()> {
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
    file.write_all(text.as_bytes())
}
