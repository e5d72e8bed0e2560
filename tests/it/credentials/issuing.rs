//! Makes certificates.

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, date_time_ymd};

/// A certificate and its key, in PEM form.
#[derive(Clone)]
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

pub struct Issued {
    pub pair: Pair,
    issuer: Issuer<'static, KeyPair>,
}

/// A change to the parameters of a certificate for 127.0.0.1.
pub type Trait = fn(&mut CertificateParams);

pub const AUTHORITY: Trait = |parameters| parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
pub const EXPIRED: Trait = |parameters| parameters.not_after = date_time_ymd(2001, 1, 1);

/// Without an `issuer`, the certificate is self-signed.
pub fn issue(name: &str, traits: &[Trait], issuer: Option<&Issued>) -> Issued {
    let mut parameters = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    parameters.distinguished_name.push(DnType::CommonName, name);
    for change in traits {
        change(&mut parameters);
    }

    let key = KeyPair::generate().unwrap();
    let certificate = match issuer {
        Some(issued) => parameters.signed_by(&key, &issued.issuer),
        None => parameters.self_signed(&key),
    };

    let pair = Pair { certificate: certificate.unwrap().pem(), key: key.serialize_pem() };
    Issued { pair, issuer: Issuer::new(parameters, key) }
}
