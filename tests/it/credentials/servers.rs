//! Which servers are trusted.

use rcgen::{CustomExtension, ExtendedKeyUsagePurpose, SanType, date_time_ymd};
use serde_json::json;

use super::{
    front::{Front, Handshake},
    issuing::{AUTHORITY, EXPIRED, Pair, Trait, issue},
    kubectl_connects, run_once,
};
use crate::support::Folder;

const EARLY: Trait = |parameters| parameters.not_before = date_time_ymd(3000, 1, 1);
const NAMELESS: Trait = |parameters| parameters.subject_alt_names.clear();
const MISNAMED: Trait =
    |parameters| parameters.subject_alt_names = vec![SanType::DnsName("other.invalid".try_into().unwrap())];
const FOR_SERVERS: Trait = |parameters| parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
const FOR_CLIENTS: Trait = |parameters| parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
const UNKNOWN_DEMAND: Trait = |parameters| {
    let mut extension = CustomExtension::from_oid_content(&[1, 3, 6, 1, 4, 1, 32473, 1], vec![5, 0]);
    extension.set_criticality(true);
    parameters.custom_extensions.push(extension);
};

struct Case {
    name: &'static str,
    handshake: Handshake,
    authorities: String,
    /// A part of the error. `None` means that the server is trusted.
    refusal: Option<&'static str>,
}

impl Case {
    fn new(name: &'static str, shown: Pair, authorities: &str) -> Self {
        Self { name, handshake: Handshake::showing(shown), authorities: authorities.to_owned(), refusal: None }
    }

    /// A self-signed server whose certificate is the only authority.
    fn pinned(name: &'static str, traits: &[Trait]) -> Self {
        let pair = issue("server", traits, None).pair;
        Self::new(name, pair.clone(), &pair.certificate)
    }

    fn issued(name: &'static str, authority_traits: &[Trait], traits: &[Trait]) -> Self {
        let authority = issue("authority", authority_traits, None);
        Self::new(name, issue("server", traits, Some(&authority)).pair, &authority.pair.certificate)
    }

    fn with_other_key(mut self) -> Self {
        self.handshake.pair.key = issue("other", &[], None).pair.key;
        self
    }

    fn over_tls_12(mut self) -> Self {
        self.handshake.version = &rustls::version::TLS12;
        self
    }

    fn refused(self, cause: &'static str) -> Self {
        Self { refusal: Some(cause), ..self }
    }
}

fn cases() -> Vec<Case> {
    let root = issue("root", &[AUTHORITY], None);
    let middle = issue("middle", &[AUTHORITY], Some(&root));
    let leaf = issue("server", &[FOR_SERVERS], Some(&middle)).pair;
    let chain = Pair { certificate: leaf.certificate.clone() + &middle.pair.certificate, ..leaf.clone() };

    let stranger = issue("server", &[AUTHORITY], None).pair;
    let sibling = issue("server", &[], Some(&middle)).pair;
    let bundle = stranger.certificate.clone() + &root.pair.certificate;

    vec![
        Case::pinned("a pinned authority", &[AUTHORITY]),
        Case::pinned("a pinned authority over TLS 1.2", &[AUTHORITY]).over_tls_12(),
        Case::new("a pinned leaf of an unknown issuer", leaf.clone(), &leaf.certificate),
        Case::new("a chain to the second of a bundle", chain, &bundle),
        Case::new("a leaf of a trusted intermediate", leaf.clone(), &middle.pair.certificate),
        Case::pinned("pinned and expired", &[AUTHORITY, EXPIRED]).refused("certificate expired"),
        Case::pinned("pinned and early", &[AUTHORITY, EARLY]).refused("not valid yet"),
        Case::pinned("pinned for another name", &[AUTHORITY, MISNAMED]).refused("not valid for name"),
        Case::pinned("pinned for no name", &[AUTHORITY, NAMELESS]).refused("not valid for name"),
        Case::pinned("pinned for clients", &[AUTHORITY, FOR_CLIENTS]).refused("key usage"),
        Case::pinned("pinned with an unknown demand", &[AUTHORITY, UNKNOWN_DEMAND]).refused("CriticalExtension"),
        Case::pinned("pinned without its key", &[AUTHORITY]).with_other_key().refused("BadSignature"),
        Case::pinned("pinned without its key, TLS 1.2", &[]).with_other_key().over_tls_12().refused("BadSignature"),
        Case::new("a sibling of the pinned leaf", sibling, &leaf.certificate).refused("no trusted certificate"),
        Case::new("an authority that is not pinned", stranger, &root.pair.certificate).refused("must itself be in"),
        Case::issued("issued and expired", &[AUTHORITY], &[EXPIRED]).refused("certificate expired"),
        Case::issued("issued for another name", &[AUTHORITY], &[MISNAMED]).refused("not valid for name"),
        Case::issued("issued for clients", &[AUTHORITY], &[FOR_CLIENTS]).refused("key usage"),
        Case::issued("issued by an expired authority", &[AUTHORITY, EXPIRED], &[]).refused("authority has expired"),
        Case::issued("issued by a pinned leaf", &[], &[]).refused("may not sign"),
    ]
}

#[test]
fn a_server_is_trusted_or_refused_at_once_with_the_cause() {
    for Case { name, handshake, authorities, refusal } in cases() {
        let folder = Folder::new();
        let front = Front::start(handshake, |_| true);
        let kubeconfig = front.kubeconfig_trusting(&authorities, &folder, json!({"token": "t"}));

        let done = run_once(&folder, &kubeconfig).in_case(name);
        let Some(cause) = refusal else {
            done.exits(0);
            continue;
        };
        done.exits(3).says(cause).never_says("retried");
        assert!(front.visits().is_empty(), "{name}: the server got a request");
    }
}

#[test]
#[ignore = "needs kubectl"]
fn kubectl_trusts_the_same_servers() {
    for Case { name, handshake, authorities, refusal } in cases() {
        let folder = Folder::new();
        let front = Front::start(handshake, |_| true);
        let kubeconfig = front.kubeconfig_trusting(&authorities, &folder, json!({"token": "t"}));

        assert_eq!(kubectl_connects(&kubeconfig), refusal.is_none(), "{name}");
    }
}
