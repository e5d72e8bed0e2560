//! Picking metrics by a name with wildcards, such as `api.create.*`.

use regex::Regex;

use super::MetricName;

/// A longer pattern is taken as it stands, since compiling it takes some hundred times its size.
const MAX_PATTERN_BYTES: usize = 100_000;

/// The names that `pattern` stands for. A `*` matches any text but a `/`, so phases and bare names stay apart.
pub(crate) fn matching<'a>(pattern: &str, names: impl Iterator<Item = &'a MetricName>) -> Vec<&'a MetricName> {
    let mut names: Vec<_> = names.collect();

    // A phase or a kind may have a `*` in its own name.
    let has_wildcards = pattern.contains('*') && pattern.len() <= MAX_PATTERN_BYTES;
    let is_literal = !has_wildcards || names.iter().any(|name| name.as_str() == pattern);
    if is_literal {
        names.retain(|name| name.as_str() == pattern);
        return names;
    }

    let parts: Vec<String> = pattern.split('*').map(regex::escape).collect();
    let Ok(expression) = Regex::new(&format!("^{}$", parts.join("[^/]*"))) else {
        // Only a pattern far longer than any name can be too large to compile.
        return Vec::new();
    };

    names.retain(|name| expression.is_match(name.as_str()));
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(pattern: &str) -> Vec<String> {
        let names =
            ["api.create.pods", "api.delete.pods", "pod.ready", "up/api.create.pods", "u*/pod.ready", "up/pod.ready"];
        let names = names.map(|name| MetricName::from(name.to_owned()));
        matching(pattern, names.iter()).into_iter().map(MetricName::to_string).collect()
    }

    #[test]
    fn a_wildcard_stays_on_its_side_of_the_slash() {
        assert_eq!(found("api.create.*"), ["api.create.pods"]);
        assert_eq!(found("*.pods"), ["api.create.pods", "api.delete.pods"]);
        assert_eq!(found("*/pod.ready"), ["u*/pod.ready", "up/pod.ready"]);
    }

    #[test]
    fn a_name_with_a_star_of_its_own_matches_only_itself() {
        assert_eq!(found("u*/pod.ready"), ["u*/pod.ready"]);
    }

    #[test]
    fn a_wildcard_may_match_nothing() {
        assert!(found("api.patch.*").is_empty());
    }

    #[test]
    fn a_dot_is_no_wildcard() {
        assert!(found("pod.read.").is_empty());
    }
}
