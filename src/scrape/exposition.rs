//! Reads Prometheus' text format. A program shows thousands of series, so only those that are asked for are parsed.

use std::borrow::Cow;

use crate::input::excerpt;

/// One line: a series with its value.
#[derive(Debug, PartialEq)]
pub(super) struct Series<'a> {
    pub name: &'a str,
    pub labels: Vec<(&'a str, Cow<'a, str>)>,
    pub value: f64,
}

impl Series<'_> {
    /// A label that is missing counts as empty, as in Prometheus.
    pub fn label(&self, name: &str) -> &str {
        self.labels.iter().find(|(known, _)| *known == name).map_or("", |(_, value)| value)
    }
}

/// All that a program has answered.
#[derive(Default)]
pub(super) struct Exposition(String);

impl Exposition {
    /// The error says why the text is not in the format.
    pub fn new(bytes: &[u8]) -> Result<Self, String> {
        let exposition = Self(String::from_utf8_lossy(bytes).into_owned());
        let is_readable = exposition.lines().next().and_then(parse_line).is_some();
        if is_readable { Ok(exposition) } else { Err("its answer has no metrics in Prometheus' text format".into()) }
    }

    fn lines(&self) -> impl Iterator<Item = &str> {
        self.0.lines().map(str::trim_start).filter(|line| !line.is_empty() && !line.starts_with('#'))
    }

    /// The series of exactly this name.
    pub fn series(&self, name: &str) -> Result<Vec<Series<'_>>, String> {
        let lines = self.lines().filter(|line| line.starts_with(name) && name_in(line) == name);
        let unreadable = || format!("a line of {} cannot be read", excerpt(name, 100));
        lines.map(|line| parse_line(line).ok_or_else(unreadable)).collect()
    }

    /// What the `TYPE` line of this name says.
    pub fn type_of(&self, name: &str) -> Option<&str> {
        self.types().find(|(known, _)| *known == name).map(|(_, r#type)| r#type)
    }

    /// Each family's name and type.
    pub fn types(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.trim().split_once(' '))
    }
}

fn name_in(line: &str) -> &str {
    let is_end = |character: char| !character.is_ascii_alphanumeric() && !matches!(character, '_' | ':');
    line.split(is_end).next().unwrap_or_default()
}

fn parse_line(line: &str) -> Option<Series<'_>> {
    let name = Some(name_in(line)).filter(|name| !name.is_empty())?;
    let mut rest = line[name.len()..].trim_start();

    let mut labels = Vec::new();
    if let Some(inside) = rest.strip_prefix('{') {
        rest = inside.trim_start();
        while !rest.starts_with('}') {
            let (label, after) = rest.split_once('=')?;
            let (value, after) = quoted_text(after.trim_start())?;
            labels.push((label.trim(), value));
            rest = after.trim_start_matches([' ', '\t', ',']);
        }
        rest = &rest[1..];
    }

    // A timestamp may follow the value.
    let value = rest.split_whitespace().next()?.parse().ok()?;
    Some(Series { name, labels, value })
}

/// Reads a text in quotes, and gives what follows it too.
fn quoted_text(source: &str) -> Option<(Cow<'_, str>, &str)> {
    let source = source.strip_prefix('"')?;
    let end = source.find(['"', '\\'])?;
    if source[end..].starts_with('"') {
        return Some((source[..end].into(), &source[end + 1..]));
    }

    let mut text = String::new();
    let mut characters = source.chars();
    loop {
        match characters.next()? {
            '"' => return Some((text.into(), characters.as_str())),
            '\\' => text.push(characters.next().map(|escaped| if escaped == 'n' { '\n' } else { escaped })?),
            other => text.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn labels_may_hold_any_text() {
        let series = parse_line(r#"a_b{path="/x},y=\"z\"\\\n", le = "+Inf",} 1.5e3 1700000000"#).unwrap();
        assert_eq!(series.label("path"), "/x},y=\"z\"\\\n");
        assert_eq!((series.name, series.label("le"), series.value), ("a_b", "+Inf", 1500.0));
    }

    #[test]
    fn a_name_does_not_stand_for_longer_ones() {
        let exposition = Exposition::new(b"# TYPE a counter\r\na 1\r\na_sum 2\r\na{x=\"y\"} 3\r\n").unwrap();
        assert_eq!(Vec::from_iter(exposition.series("a").unwrap().iter().map(|series| series.value)), [1.0, 3.0]);
        assert_eq!(exposition.type_of("a"), Some("counter"));
    }

    #[test]
    fn another_page_is_refused() {
        for page in ["", "ok", "<html>1", r#"{"a": 1}"#] {
            assert!(Exposition::new(page.as_bytes()).is_err(), "{page}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn an_escaped_label_reads_back(text in "[a\"\\\\\n{},= é]{0,12}") {
            let escaped = text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            let line = format!("m{{l=\"{escaped}\"}} 2");
            let series = parse_line(&line).unwrap();
            prop_assert_eq!(series.label("l"), text);
        }
    }
}
