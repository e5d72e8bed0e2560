//! Labels and annotations with a meaning, and Kubernetes' rules for names.

/// The label that names an object's group. kwokctl uses the same one.
pub(crate) const GROUP_LABEL: &str = "kwok.x-k8s.io/kwokctl-scale";
/// The label that names the run that made an object. Clean-up finds objects by it.
pub(crate) const RUN_LABEL: &str = "kwok-sim/run";
/// With the value [`FAKE`], this key marks a node that no real kubelet drives.
pub(crate) const FAKE_NODE_KEY: &str = "kwok.x-k8s.io/node";
pub(crate) const FAKE: &str = "fake";
/// The annotations that say how long a pod takes to start, and how long it runs. kwok's own stages read them too.
pub(crate) const START_TIME: DelayAnnotations = DelayAnnotations {
    least: "pod-ready.stage.kwok.x-k8s.io/delay",
    most: "pod-ready.stage.kwok.x-k8s.io/jitter-delay",
};
pub(crate) const RUN_TIME: DelayAnnotations = DelayAnnotations {
    least: "pod-complete.stage.kwok.x-k8s.io/delay",
    most: "pod-complete.stage.kwok.x-k8s.io/jitter-delay",
};
/// The annotation that gives the chance that a pod fails, from 0 to 1.
pub(crate) const FAILURE_CHANCE: &str = "kwok-sim/failure-chance";
pub(crate) const NOT_READY_TAINT: &str = "node.kubernetes.io/not-ready";
// The finalizers that kube-apiserver gives to storage objects, and that only kube-controller-manager removes.
pub(crate) const CLAIM_PROTECTION: &str = "kubernetes.io/pvc-protection";
pub(crate) const VOLUME_PROTECTION: &str = "kubernetes.io/pv-protection";
pub(crate) const ATTRIBUTES_CLASS_PROTECTION: &str = "kubernetes.io/vac-protection";
pub(crate) const CLUSTER_API: &str = "cluster.x-k8s.io";
pub(crate) const LEASE_NAMESPACE: &str = "kube-node-lease";
/// The suffix of the embedded server's version.
pub(crate) const EMBEDDED_BUILD: &str = "+kwok-sim";

/// The annotations with the two ends of a range of delays.
pub(crate) struct DelayAnnotations {
    pub least: &'static str,
    pub most: &'static str,
}

/// Whether `text` starts and ends with a letter, and has only letters and `punctuation` in between.
fn is_word(text: &str, is_letter: fn(&u8) -> bool, punctuation: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(is_letter)
        && bytes.last().is_some_and(is_letter)
        && bytes.iter().all(|byte| is_letter(byte) || punctuation.contains(byte))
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
    text.is_empty() || (text.len() <= 63 && is_word(text, u8::is_ascii_alphanumeric, b"-_."))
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
    fn a_dns_label_has_no_dots_and_starts_with_a_letter_or_digit() {
        assert!(is_dns_label("web-0"));
        assert!(!is_dns_label("web.0"));
        assert!(!is_dns_label("-web"));
    }

    #[test]
    fn a_dns_subdomain_is_lower_case_words_between_dots() {
        assert!(is_dns_subdomain("web.0"));
        assert!(!is_dns_subdomain("Web"));
        assert!(!is_dns_subdomain("a..b"));
    }

    #[test]
    fn a_label_value_is_empty_or_one_short_word() {
        assert!(is_label_value(""));
        assert!(is_label_value("A_b.c"));
        assert!(!is_label_value("a b"));
        assert!(!is_label_value(&"a".repeat(64)));
    }

    #[test]
    fn a_qualified_name_has_a_name_and_at_most_one_prefix() {
        assert!(is_qualified_name(GROUP_LABEL));
        assert!(!is_qualified_name("a/b/c"));
        assert!(!is_qualified_name("a/"));
    }
}
