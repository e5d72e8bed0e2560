//! Tells a handshake that no retry can mend from a connection that broke, and gives its cause in plain words.
//!
//! HTTP/2 passes on only the text of a TLS error, so the text is what is examined.

/// A part of an error of rustls, and what it means.
const CAUSES: [(&str, &str); 10] = [
    ("UnknownIssuer", "no trusted certificate authority issued the server's certificate"),
    (
        "CaUsedAsEndEntity",
        "the server's certificate is marked as an authority, so it must itself be in the kubeconfig's \
         certificate-authority",
    ),
    ("UnsupportedCertVersion", "the server's certificate is older than X.509 version 3, so it can name no host"),
    ("InvalidPurpose", "the extended key usage of the server's certificate does not allow a server"),
    ("BadSignature", "a signature in the server's certificate or handshake is wrong"),
    (
        "UnsupportedSignatureAlgorithm",
        "the server's certificate is signed in a way that is not supported, such as ECDSA P-521 or ECDSA with SHA-512",
    ),
    (
        "alert: HandshakeFailure",
        "the server refused the TLS handshake: it may want a client certificate, or have a key of a type that is not \
         supported, such as ECDSA P-521",
    ),
    ("alert: CertificateRequired", "the server wants a client certificate"),
    ("alert: UnknownCA", "the server does not know the issuer of the client certificate"),
    ("alert: DecryptError", "the server finds a signature of the client certificate wrong"),
];

/// `None` means that `error` is not about a certificate.
pub(in crate::api) fn explain_refusal(error: &str) -> Option<String> {
    if let Some((sign, cause)) = CAUSES.iter().find(|(sign, _)| error.contains(sign)) {
        return Some(format!("{cause} ({sign})"));
    }

    let is_about_certificate = error.contains("certificate") || error.contains("Certificate");
    is_about_certificate.then(|| error.trim_start_matches("unexpected error: ").to_owned())
}

#[cfg(test)]
mod tests {
    use rustls::AlertDescription::*;

    use super::*;

    fn is_refusal(alert: rustls::AlertDescription) -> bool {
        explain_refusal(&rustls::Error::AlertReceived(alert).to_string()).is_some()
    }

    #[test]
    fn each_alert_about_a_certificate_is_a_refusal() {
        for alert in [BadCertificate, CertificateExpired, CertificateRequired, UnknownCA, DecryptError] {
            assert!(is_refusal(alert), "{alert:?}");
        }
    }

    #[test]
    fn a_fault_of_the_server_or_the_network_is_no_refusal() {
        assert!(!is_refusal(InternalError));
        assert_eq!(explain_refusal("tls handshake eof"), None);
    }
}
