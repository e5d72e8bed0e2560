//! What an X.509 certificate of any version says about itself. Nothing here checks a signature.

use rustls::{CertificateError, pki_types::UnixTime};
use x509_cert::{
    TbsCertificate, Version,
    der::{
        self, Decode, Encode,
        asn1::UintRef,
        oid::db::{rfc5280, rfc5912},
    },
    ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage},
};

#[derive(Debug)]
pub(crate) struct Certificate(TbsCertificate);

impl Certificate {
    pub fn parse(bytes: &[u8]) -> der::Result<Self> {
        let whole = x509_cert::Certificate::from_der(bytes)?;
        Ok(Self(whole.tbs_certificate().clone()))
    }

    pub fn not_after(&self) -> UnixTime {
        UnixTime::since_unix_epoch(self.0.validity().not_after.to_unix_duration())
    }

    pub fn check_dates(&self, time: UnixTime) -> Result<(), CertificateError> {
        let not_before = UnixTime::since_unix_epoch(self.0.validity().not_before.to_unix_duration());
        if time < not_before {
            return Err(CertificateError::NotValidYetContext { time, not_before });
        }

        let not_after = self.not_after();
        if time > not_after {
            return Err(CertificateError::ExpiredContext { time, not_after });
        }
        Ok(())
    }

    /// Whether its extended key usage allows a server. A certificate without one allows every use.
    pub fn may_serve(&self) -> bool {
        let allowing = [rfc5280::ID_KP_SERVER_AUTH, rfc5280::ANY_EXTENDED_KEY_USAGE];
        match self.0.get_extension::<ExtendedKeyUsage>() {
            Ok(Some((_is_critical, usages))) => usages.0.iter().any(|usage| allowing.contains(usage)),
            Ok(None) => true,
            Err(_) => false,
        }
    }

    /// Whether it may sign other certificates. Before version 3, a certificate had no way to say so.
    pub fn may_issue(&self) -> bool {
        let is_authority = match self.0.get_extension::<BasicConstraints>() {
            Ok(Some((_is_critical, constraints))) => constraints.ca,
            Ok(None) => self.0.version() != Version::V3,
            Err(_) => false,
        };
        let forbids_signing = match self.0.get_extension::<KeyUsage>() {
            Ok(Some((_is_critical, usage))) => !usage.0.is_empty() && !usage.key_cert_sign(),
            Ok(None) | Err(_) => false,
        };
        is_authority && !forbids_signing
    }

    /// Whether it is for this key, which is an encoded `SubjectPublicKeyInfo`.
    pub fn is_for(&self, public_key: &[u8]) -> bool {
        self.0.subject_public_key_info().to_der().is_ok_and(|own| own == public_key)
    }

    /// The type of its key, such as `ECDSA P-521`. `None` means a type that kubectl is unlikely to take either.
    pub fn key_type(&self) -> Option<String> {
        let key = self.0.subject_public_key_info();
        if key.algorithm.oid == rfc5912::RSA_ENCRYPTION {
            let numbers = Vec::<UintRef>::from_der(key.subject_public_key.raw_bytes()).ok()?;
            let modulus = numbers.first()?;
            return Some(format!("RSA of {} bits", 8 * modulus.as_bytes().len()));
        }

        let curve = match key.algorithm.parameters.as_ref()?.decode_as().ok()? {
            rfc5912::SECP_224_R_1 => "P-224",
            rfc5912::SECP_256_R_1 => "P-256",
            rfc5912::SECP_384_R_1 => "P-384",
            rfc5912::SECP_521_R_1 => "P-521",
            _ => return None,
        };
        Some(format!("ECDSA {curve}"))
    }
}
