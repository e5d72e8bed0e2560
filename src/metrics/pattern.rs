//! Picking metrics by a name with wildcards, such as `api.create.*`.

use regex::Regex;

use super::MetricName;

/// The names that `pattern` stands for. A `*` matches any text but a `/`, so phases and bare names stay apart.
pub(crate) fn matching<'a>(pattern: &str, names: impl Iterator<Item = &'a MetricName>) -> Vec<&'a MetricName> {
    let mut names: Vec<_> = names.collect();

    // A phase or a kind may have a `*` in its own name.
    let is_literal = !pattern.contains('*') || names.iter().any(|name| name.as_str() == pattern);
    if is_literal {
        names.retain(|name| name.as_str() == pattern);
        return names;
    }

    let parts: Vec<String> = pattern.split('*').map(regex::escape).collect();
    let expression = Regex::new(&format!("^{}$", parts.join("[^/]*")));
    // Only a pattern far longer than any name can be too large to compile.
    names.retain(|name| expression.as_ref().is_ok_and(|expression| expression.is_match(name.as_str())));
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_stays_on_its_side_of_the_slash() {
        let names =
            ["api.create.pods", "api.delete.pods", "pod.ready", "up/api.create.pods", "u*/pod.ready", "up/pod.ready"];
        let names = names.map(|name| MetricName::from(name.to_owned()));
        let found = |pattern| matching(pattern, names.iter()).into_iter().map(MetricName::as_str).collect::<Vec<_>>();

        assert_eq!(found("api.create.*"), ["api.create.pods"]);
        assert_eq!(found("*.pods"), ["api.create.pods", "api.delete.pods"]);
        assert_eq!(found("*/pod.ready"), ["u*/pod.ready", "up/pod.ready"]);
        assert_eq!(found("u*/pod.ready"), ["u*/pod.ready"]);
        assert!(found("api.patch.*").is_empty() && found("pod.read.").is_empty());
    }
}
