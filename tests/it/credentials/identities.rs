//! Which client certificates are sent.

use std::process::Command;

use serde_json::{Value, json};

use super::{
    front::{Front, Handshake},
    issuing::{Pair, issue},
    kubectl_connects, run_once,
};
use crate::support::{Folder, words};

const P256: &str = "ecparam -genkey -name prime256v1";

/// Makes a key with the openssl command `generate`, and a certificate of X.509 version 1 for it.
fn version_1_pair(generate: &str) -> Pair {
    let folder = Folder::new();
    let openssl = |line: &str| {
        let output = Command::new("openssl").args(words(line)).current_dir(folder.path("")).output().unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    };

    let key = openssl(generate).expect(generate);
    folder.write("key", &key);
    folder.write("bare.cnf", "[req]\ndistinguished_name = name\n[name]\n");

    // From OpenSSL 3.2 on, version 1 must be asked for.
    let sign = |form| openssl(&format!("req -new {form} -config bare.cnf -key key -passin pass:word -subj /CN=user"));
    let certificate = sign("-x509v1").or_else(|| sign("-x509")).unwrap();

    folder.write("certificate", &certificate);
    assert!(openssl("x509 -in certificate -text").unwrap().contains("Version: 1"));
    Pair { certificate, key }
}

fn user_with(pair: &Pair, folder: &Folder) -> Value {
    json!({
        "client-certificate": folder.write("user.crt", &pair.certificate),
        "client-key": folder.write("user.key", &pair.key),
    })
}

#[test]
#[ignore = "needs kubectl and openssl"]
fn a_version_1_certificate_is_sent_with_each_form_of_key() {
    for generate in ["genrsa 2048", P256, "ecparam -genkey -name secp384r1", "genpkey -algorithm ed25519"] {
        let pair = version_1_pair(generate);
        let folder = Folder::new();
        let user = user_with(&pair, &folder);
        let kubeconfig_for = |front: &Front| front.kubeconfig(&folder, user.clone());

        let front = Front::admitting(move |visit| visit.shows(&pair));
        assert!(kubectl_connects(&kubeconfig_for(&front)), "{generate}");
        run_once(&folder, &kubeconfig_for(&front)).in_case(generate).exits(0);
    }
}

#[test]
#[ignore = "needs openssl"]
fn a_key_that_cannot_be_used_is_refused_with_the_cause() {
    let cases = [
        (version_1_pair("ecparam -genkey -name secp521r1"), "is for ECDSA P-521"),
        (version_1_pair("genrsa 1024"), "is for RSA of 1024 bits"),
        (version_1_pair("genpkey -algorithm ed25519 -aes128 -pass pass:word"), "is encrypted"),
        (Pair { key: version_1_pair(P256).key, ..version_1_pair(P256) }, "does not match"),
    ];
    assert_each_is_refused(&cases);
}

#[test]
fn files_that_are_no_pair_are_refused_with_the_cause() {
    let pair = issue("user", &[], None).pair;
    let cases = [
        (Pair { key: issue("other", &[], None).pair.key, ..pair.clone() }, "does not match"),
        (Pair { key: pair.key.replace("-----END", "!"), ..pair.clone() }, "not a private key in PEM form"),
        (Pair { certificate: pair.key.clone(), ..pair }, "not a certificate in PEM form"),
    ];
    assert_each_is_refused(&cases);
}

fn assert_each_is_refused(cases: &[(Pair, &str)]) {
    let front = Front::admitting(|_| true);
    for (pair, cause) in cases {
        let folder = Folder::new();
        let kubeconfig = front.kubeconfig(&folder, user_with(pair, &folder));

        let line_of_key = pair.key.lines().filter(|line| !line.starts_with("-----")).max_by_key(|line| line.len());
        run_once(&folder, &kubeconfig).in_case(cause).exits(2).says(cause).never_says(line_of_key.unwrap());
    }
    assert!(front.visits().is_empty());
}

#[test]
fn a_certificate_that_the_server_rejects_is_not_retried() {
    for version in [&rustls::version::TLS12, &rustls::version::TLS13] {
        let handshake = Handshake { pair: issue("server", &[], None).pair, version, knows_clients: false };
        let front = Front::start(handshake, |_| true);

        let folder = Folder::new();
        let kubeconfig = front.kubeconfig(&folder, user_with(&issue("user", &[], None).pair, &folder));

        let done = run_once(&folder, &kubeconfig).in_case(version);
        done.exits(3).says("does not know the issuer of the client certificate");
    }
}
