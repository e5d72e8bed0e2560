//! A client certificate with its key. No error from here quotes either.

use std::sync::Arc;

use rustls::{
    InconsistentKeys,
    client::ResolvesClientCert,
    pki_types::{CertificateDer, PrivateKeyDer, UnixTime, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};

use crate::{
    credentials::Certificate,
    error::{Error, Result},
};

const SUPPORTED_KEYS: &str = "kwok-sim can use ECDSA P-256 and P-384, Ed25519, and RSA of 2048, 3072 or 4096 bits";

#[derive(Clone)]
pub(in crate::api) struct Identity {
    pair: Arc<CertifiedKey>,
    /// The certificate's last moment, if it can be read.
    pub not_after: Option<UnixTime>,
}

impl Identity {
    /// `certificates` starts with the client's own, and may go on with its issuers.
    pub fn from_pem(certificates: &[u8], key: &[u8]) -> Result<Self> {
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(certificates).collect();
        let chain = chain.unwrap_or_default();
        let Some(own) = chain.first() else {
            return Err(Error::input("the client certificate is not a certificate in PEM form"));
        };
        let details = Certificate::parse(own).ok();

        let signer = crate::credentials::crypto().key_provider.load_private_key(parse_key(key)?);
        let signer = signer.map_err(|_| unusable_key(details.as_ref()))?;

        let pair = CertifiedKey::new(chain, signer);
        check_match(&pair, details.as_ref())?;
        Ok(Self { pair: Arc::new(pair), not_after: details.as_ref().map(Certificate::not_after) })
    }

    pub(super) fn resolver(&self) -> Arc<dyn ResolvesClientCert> {
        Arc::new(SingleCertAndKey::from(self.pair.clone()))
    }
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.pair.cert == other.pair.cert
    }
}

fn parse_key(pem: &[u8]) -> Result<PrivateKeyDer<'static>> {
    // The parser's error may quote a line of the key, so it is dropped.
    if let Ok(key) = PrivateKeyDer::from_pem_slice(pem) {
        return Ok(key);
    }

    let is_encrypted = memchr::memmem::find(pem, b"ENCRYPTED").is_some();
    if is_encrypted {
        return Err(Error::input("the client key is encrypted").hint("`openssl pkey` writes a decrypted copy"));
    }
    Err(Error::input("the client key is not a private key in PEM form"))
}

fn unusable_key(certificate: Option<&Certificate>) -> Error {
    let mut message = "the client key is damaged or of a type that is not supported".to_owned();
    if let Some(key_type) = certificate.and_then(Certificate::key_type) {
        message += &format!(": its certificate is for {key_type}");
    }
    Error::input(message).hint(SUPPORTED_KEYS)
}

fn check_match(pair: &CertifiedKey, details: Option<&Certificate>) -> Result<()> {
    let is_match = match (pair.keys_match(), details) {
        (Ok(()) | Err(rustls::Error::InconsistentKeys(InconsistentKeys::Unknown)), _) => true,
        (Err(rustls::Error::InconsistentKeys(_)), _) => false,
        // rustls reads only version 3, and only extensions that it knows. Whether those matter is the server's to say.
        (Err(_), Some(details)) => pair.key.public_key().is_some_and(|key| details.is_for(&key)),
        (Err(error), None) => return Err(Error::input("the client certificate cannot be read").because(error)),
    };

    if !is_match {
        return Err(Error::input("the client key does not match the client certificate"));
    }
    Ok(())
}
