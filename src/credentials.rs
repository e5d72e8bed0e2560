//! The certificate and token of a cluster that kwok-sim starts.

use std::{fs::OpenOptions, io, io::Write, net::SocketAddr, os::unix::fs::OpenOptionsExt, path::Path, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{CertificateParams, CertifiedKey, KeyPair};
use rustls::{
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer},
};
use serde_json::json;

pub(crate) const CONTEXT_NAME: &str = "kwok-sim";

pub(crate) struct Credentials {
    pair: CertifiedKey<KeyPair>,
    pub token: String,
}

impl Credentials {
    pub fn generate() -> io::Result<Self> {
        let generate = || {
            let signing_key = KeyPair::generate()?;
            let cert =
                CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?.self_signed(&signing_key)?;
            Ok::<_, rcgen::Error>(CertifiedKey { cert, signing_key })
        };
        Ok(Self { pair: generate().map_err(io::Error::other)?, token: format!("{:032x}", rand::random::<u128>()) })
    }

    pub fn certificate_der(&self) -> CertificateDer<'static> {
        self.pair.cert.der().clone()
    }

    pub fn key_der(&self) -> PrivateKeyDer<'static> {
        PrivatePkcs8KeyDer::from(self.pair.signing_key.serialize_der()).into()
    }

    /// The certificate and its key.
    pub fn pem(&self) -> [String; 2] {
        [self.pair.cert.pem(), self.pair.signing_key.serialize_pem()]
    }

    pub fn write_kubeconfig(&self, path: &Path, server: SocketAddr) -> io::Result<()> {
        let authority = BASE64_STANDARD.encode(self.pair.cert.pem());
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

/// The process's TLS provider. If it has none, ring becomes it: kube panics when a build has two to choose from.
pub(crate) fn crypto() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "the other provider needs more than a C compiler to build")]
    let ring = rustls::crypto::ring::default_provider();
    _ = ring.clone().install_default();
    CryptoProvider::get_default().cloned().unwrap_or_else(|| Arc::new(ring))
}

/// A new file that only its owner can read.
pub(crate) fn write_private(path: &Path, text: &str) -> io::Result<()> {
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?.write_all(text.as_bytes())
}
