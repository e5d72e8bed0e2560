//! Picking metrics by a name with wildcards, such as `api.create.*`.

use regex::Regex;

use super::{MetricName, Summary, without_phase};

/// A longer pattern is taken as it stands, since compiling it takes some hundred times its size.
const MAX_PATTERN_BYTES: usize = 100_000;
/// Stands in for a `/` that does not end a phase, such as that of `nvidia.com/gpu`.
const INNER_SLASH: &str = "\u{0}";
/// Stands in for the brace that opens a split's selector.
const SELECTOR_START: &str = "\u{1}";

/// A name that a pattern can match.
#[derive(Clone, Copy)]
pub(crate) struct Candidate<'a> {
    pub text: &'a str,
    pub phase: Option<&'a str>,
    pub is_split: bool,
    pub is_of_server: bool,
}

impl<'a> From<(&'a MetricName, &Summary)> for Candidate<'a> {
    fn from((name, summary): (&'a MetricName, &Summary)) -> Self {
        let is_split = name.key().is_split();
        Self { text: name.as_str(), phase: name.phase(), is_split, is_of_server: summary.is_of_server() }
    }
}

impl Candidate<'_> {
    /// The text with stand-ins, by which an expression can tell where a `*` has to stop.
    fn marked(self) -> String {
        let phase_length = self.phase.map_or(0, |phase| phase.len() + 1);
        let (phase, bare) = self.text.split_at_checked(phase_length).unwrap_or(("", self.text));

        let mut bare = bare.replace('/', INNER_SLASH);
        if self.is_split
            && let Some(brace) = bare.rfind('{')
        {
            bare.replace_range(brace..=brace, SELECTOR_START);
        }
        format!("{phase}{bare}")
    }
}

/// The names that `pattern` stands for.
///
/// A `*` stops at a phase's `/` and at a split's `{`, so that neither a phase nor a split changes what a gate covers.
/// For the same reason, it stands for a server's own metric only if it spells out the program's name.
pub(crate) fn matching<'a>(pattern: &str, names: impl Iterator<Item = Candidate<'a>>) -> Vec<&'a str> {
    let names: Vec<_> = names.collect();

    // A phase or a kind may have a `*` in its own name.
    if let Some(name) = names.iter().find(|name| name.text == pattern) {
        return vec![name.text];
    }
    if !pattern.contains('*') || pattern.len() > MAX_PATTERN_BYTES {
        return Vec::new();
    }

    let parts: Vec<String> = pattern.split('*').map(literal).collect();
    let wildcard = format!("[^/{SELECTOR_START}]*");
    let Ok(expression) = Regex::new(&format!("^{}$", parts.join(&wildcard))) else {
        // Only a pattern far longer than any name can be too large to compile.
        return Vec::new();
    };

    let bare = pattern.rsplit('/').next().unwrap_or(pattern);
    let spelt_out = bare.split('*').next().unwrap_or(bare);
    let is_meant = |name: &Candidate<'_>| match without_phase(name.text, name.phase).split_once('.') {
        Some((program, _)) => spelt_out.starts_with(program),
        None => !spelt_out.is_empty(),
    };

    let names = names.into_iter().filter(|name| !name.is_of_server || is_meant(name));
    let matched = names.filter(|name| expression.is_match(&name.marked()));
    matched.map(|name| name.text).collect()
}

/// An expression that matches `text`, with or without stand-ins.
fn literal(text: &str) -> String {
    let escaped = regex::escape(text);
    escaped.replace('/', &format!("[/{INNER_SLASH}]")).replace(r"\{", &format!("[{{{SELECTOR_START}]"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(pattern: &str) -> Vec<String> {
        let names = [
            "api.create.pods",
            "api.delete.pods",
            "pod.ready",
            "up/api.create.pods",
            "u*/pod.ready",
            "up/pod.ready",
            "api.create.pods{a.io/class=x}",
            "up/pod.ready{a.io/class=x}",
        ];
        let names = names.map(|name| MetricName::from(name.to_owned()));
        let summary = Summary::default();
        matching(pattern, names.iter().map(|name| (name, &summary).into())).into_iter().map(str::to_owned).collect()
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

    #[test]
    fn a_split_is_matched_only_by_a_pattern_with_braces() {
        assert_eq!(found("api.create.pods*"), ["api.create.pods"]);
        assert_eq!(found("api.*{*}"), ["api.create.pods{a.io/class=x}"]);
        assert_eq!(found("*/pod.ready{a.io/class=*}"), ["up/pod.ready{a.io/class=x}"]);
    }
}
