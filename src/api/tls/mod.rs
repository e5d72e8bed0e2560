//! The TLS settings of a connection: whom the client trusts, and which certificate it shows.
//!
//! rustls is made for the public web, and refuses some certificates that Go, and so kubectl, accepts. This module
//! accepts those that clusters use, and names the cause where it cannot. It does no I/O but for the system's roots.

mod alert;
mod identity;
mod refusal;

use std::sync::Arc;

use kube::client::ConfigExt;
use rustls::{ClientConfig, client::Resumption};

pub(super) use self::{alert::LastAlert, identity::Identity, refusal::explain_refusal};
use crate::{
    credentials::Authorities,
    error::{Error, Result},
};

const BUNDLE: &str = "the kubeconfig's certificate-authority";

/// The settings that verify the cluster's server, and show no certificate.
pub(super) fn verifying(cluster: &kube::Config) -> Result<ClientConfig> {
    // kube needs the process's TLS provider to be installed.
    let crypto = crate::credentials::crypto();

    // Given the user, kube would run the credential plugin.
    let mut cluster = cluster.clone();
    cluster.auth_info = Default::default();

    // kube's verifier stays for the system's roots, and for a pod's file of authorities, which it reads again.
    let is_fixed = !cluster.accept_invalid_certs && cluster.root_cert_file.is_none();
    let authorities = match &mut cluster.root_cert {
        Some(certificates) if is_fixed => {
            let readable = Authorities::new(BUNDLE, std::mem::take(certificates), &crypto);
            Some(readable.ok_or_else(|| Error::input(format!("{BUNDLE} holds no certificate that can be read")))?)
        }
        _ => None,
    };

    let mut settings =
        cluster.rustls_client_config().map_err(|error| Error::input("TLS cannot be set up").because(error))?;
    if let Some(authorities) = authorities {
        settings.dangerous().set_certificate_verifier(Arc::new(authorities));
    }
    Ok(settings)
}

/// A copy of `settings` that shows this certificate.
pub(super) fn showing(settings: &ClientConfig, identity: &Identity) -> ClientConfig {
    let mut settings = settings.clone();
    settings.client_auth_cert_resolver = identity.resolver();

    // A resumed session would keep the certificate with which it began.
    settings.resumption = Resumption::default();
    settings
}
