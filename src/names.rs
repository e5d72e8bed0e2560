//! Labels and annotations with a meaning, and Kubernetes' rules for names.

/// Names the group that an object is a member of. Shared with kwokctl.
pub(crate) const GROUP_LABEL: &str = "kwok.x-k8s.io/kwokctl-scale";
/// Names the run that made an object. Clean-up goes by it.
pub(crate) const RUN_LABEL: &str = "kwok-sim/run";
/// With the value [`FAKE`], marks a node that no real kubelet drives.
pub(crate) const FAKE_NODE_KEY: &str = "kwok.x-k8s.io/node";
pub(crate) const FAKE: &str = "fake";
pub(crate) const NOT_READY_TAINT: &str = "node.kubernetes.io/not-ready";
pub(crate) const CLUSTER_API: &str = "cluster.x-k8s.io";
pub(crate) const LEASE_NAMESPACE: &str = "kube-node-lease";
/// How the embedded server's version ends.
pub(crate) const EMBEDDED_BUILD: &str = "+kwok-sim";

fn is_word(text: &str, edge: fn(&u8) -> bool, inside: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(edge)
        && bytes.last().is_some_and(edge)
        && bytes.iter().all(|byte| edge(byte) || inside.contains(byte))
}

fn is_lower_word(text: &str) -> bool {
    is_word(text, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(), b"-")
}

/// An RFC 1123 label, as a namespace or container name must be.
pub(crate) fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_lower_word(text)
}

/// An RFC 1123 subdomain, as most object names must be.
pub(crate) fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_lower_word)
}

pub(crate) fn is_label_value(text: &str) -> bool {
    text.is_empty() || text.len() <= 63 && is_word(text, u8::is_ascii_alphanumeric, b"-_.")
}

/// The key of a label, annotation or taint: `name` or `prefix/name`.
pub(crate) fn is_qualified_name(text: &str) -> bool {
    let name = match text.split_once('/') {
        Some((prefix, name)) if is_dns_subdomain(prefix) => name,
        Some(_) => return false,
        None => text,
    };
    !name.is_empty() && is_label_value(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_follow_the_rules_of_kubernetes() {
        assert!(is_dns_label("web-0") && !is_dns_label("web.0") && !is_dns_label("-web"));
        assert!(is_dns_subdomain("web.0") && !is_dns_subdomain("Web") && !is_dns_subdomain("a..b"));
        assert!(is_label_value("") && is_label_value("A_b.c") && !is_label_value("a b"));
        assert!(!is_label_value(&"a".repeat(64)));
        assert!(is_qualified_name(GROUP_LABEL) && !is_qualified_name("a/b/c") && !is_qualified_name("a/"));
    }
}
