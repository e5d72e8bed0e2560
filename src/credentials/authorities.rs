//! Verifies a server against a kubeconfig's `certificate-authority` or a webhook's `caBundle`, by Go's rules.
//!
//! A server's certificate is trusted if an authority issued it, or if it is itself among the authorities. Either way,
//! it must be in date, be for the server's name and allow a server, and the server must prove that it has the key.

use rustls::{
    CertificateError, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use tracing::warn;

use super::certificate::Certificate;

#[derive(Debug)]
pub(crate) struct Authorities {
    /// What messages call the bundle.
    name: &'static str,
    all: Vec<Authority>,
    algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
struct Authority {
    bytes: CertificateDer<'static>,
    /// It holds this authority alone, so that a chain is known to end here.
    store: RootCertStore,
    /// `None` if only rustls can read the certificate. It can then issue, but is never taken as a server's own.
    details: Option<Certificate>,
}

impl Authorities {
    /// Passes over a certificate that cannot be read, as Go does, and gives `None` if none is left.
    pub fn new(name: &'static str, certificates: Vec<Vec<u8>>, crypto: &CryptoProvider) -> Option<Self> {
        let mut all = Vec::new();
        for bytes in certificates.into_iter().map(CertificateDer::from) {
            let mut store = RootCertStore::empty();
            match store.add(bytes.clone()) {
                Ok(()) => all.push(Authority { details: Certificate::parse(&bytes).ok(), store, bytes }),
                Err(error) => warn!(%error, "passing over a certificate authority that cannot be read"),
            }
        }

        if all.is_empty() {
            return None;
        }
        Some(Self { name, all, algorithms: crypto.signature_verification_algorithms })
    }

    /// The authority that is, byte for byte, this certificate.
    fn pinned(&self, certificate: &CertificateDer) -> Option<&Certificate> {
        self.all.iter().find(|authority| authority.bytes == *certificate)?.details.as_ref()
    }

    fn check_chain(
        &self,
        certificate: &ParsedCertificate,
        intermediates: &[CertificateDer],
        now: UnixTime,
    ) -> Result<(), rustls::Error> {
        let unknown_issuer = rustls::Error::from(CertificateError::UnknownIssuer);
        let algorithms = self.algorithms.all;

        let mut refusal = unknown_issuer.clone();
        for Authority { store, details, .. } in &self.all {
            let chain = verify_server_cert_signed_by_trust_anchor(certificate, store, intermediates, now, algorithms);
            match chain.and_then(|()| check_issuer(self.name, details.as_ref(), now)) {
                Ok(()) => return Ok(()),
                // Any other refusal says more than that this authority is not the issuer.
                Err(error) if error != unknown_issuer => refusal = error,
                Err(_) => {}
            }
        }
        Err(refusal)
    }
}

/// rustls takes only a name and a key from an authority, whereas Go also holds it to its dates and its purpose.
fn check_issuer(name: &str, issuer: Option<&Certificate>, now: UnixTime) -> Result<(), rustls::Error> {
    let Some(issuer) = issuer else { return Ok(()) };

    let problem = if issuer.check_dates(now).is_err() {
        "has expired or is not valid yet"
    } else if !issuer.may_issue() {
        "may not sign certificates"
    } else {
        return Ok(());
    };
    Err(rustls::Error::General(format!("{name} {problem}")))
}

fn check_pinned(certificate: &Certificate, now: UnixTime) -> Result<(), CertificateError> {
    certificate.check_dates(now)?;
    if !certificate.may_serve() {
        return Err(CertificateError::InvalidPurpose);
    }
    Ok(())
}

impl ServerCertVerifier for Authorities {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        server_name: &ServerName,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        // Parsing also refuses a critical extension that is not understood.
        let parsed = ParsedCertificate::try_from(certificate)?;

        match self.pinned(certificate) {
            Some(pinned) => check_pinned(pinned, now)?,
            None => self.check_chain(&parsed, intermediates, now)?,
        }
        verify_server_name(&parsed, server_name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
