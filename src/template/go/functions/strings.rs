//! sprig's functions that trim, cut, quote, join and split strings. As in Go, lengths and offsets are in bytes.

use std::collections::BTreeSet;

use super::{ANY, Entries, Function, Outcome, Val, check_size, function};

const ELLIPSIS: &str = "...";

pub(super) const FUNCTIONS: &[Function] = &[
    // Testing
    function("contains", 2..=2, |_, args| on_texts(args, |part, text| text.contains(part).into())),
    function("hasPrefix", 2..=2, |_, args| on_texts(args, |prefix, text| text.starts_with(prefix).into())),
    function("hasSuffix", 2..=2, |_, args| on_texts(args, |suffix, text| text.ends_with(suffix).into())),
    // Trimming and cutting
    function("trim", 1..=1, |_, args| Ok(args[0].text()?.trim().into())),
    function("trimAll trimall", 2..=2, |_, args| on_texts(args, trim_all)),
    function("trimPrefix", 2..=2, |_, args| on_texts(args, trim_prefix)),
    function("trimSuffix", 2..=2, |_, args| on_texts(args, trim_suffix)),
    function("nospace", 1..=1, |_, args| Ok(args[0].text()?.replace(char::is_whitespace, "").into())),
    function("initials", 1..=1, |_, args| Ok(initials(&args[0].text()?).into())),
    function("substr", 3..=3, |_, args| substr(args)),
    function("trunc", 2..=2, |_, args| trunc(args[0].int()?, &args[1].text()?).map(Val::from)),
    function("abbrev", 2..=2, |_, args| abbreviate(&args[1].text()?, 0, args[0].int()?).map(Val::from)),
    function("abbrevboth", 3..=3, |_, args| {
        abbreviate(&args[2].text()?, args[0].int()?, args[1].int()?).map(Val::from)
    }),
    // Building and laying out
    function("repeat", 2..=2, |_, args| repeat(args[0].count()?, &args[1].text()?)),
    function("replace", 3..=3, |_, args| replace(&args[2].text()?, &args[0].text()?, &args[1].text()?).map(Val::from)),
    function("plural", 3..=3, |_, args| Ok(if args[2].int()? == 1 { args[0].clone() } else { args[1].clone() })),
    function("wrap", 2..=2, |_, args| wrap(&args[1].text()?, args[0].int()?, "\n", LongWords::Keep)),
    function("wrapWith", 3..=3, |_, args| wrap(&args[2].text()?, args[0].int()?, &args[1].text()?, LongWords::Break)),
    function("indent", 2..=2, |_, args| indent(args).map(Val::from)),
    function("nindent", 2..=2, |_, args| Ok(format!("\n{}", indent(args)?).into())),
    // Printing values
    function("quote", 0..=ANY, |_, args| Ok(with_spaces(printed(args).map(|text| go_quote(&text))))),
    function("squote", 0..=ANY, |_, args| Ok(with_spaces(printed(args).map(|text| format!("'{text}'"))))),
    function("cat", 0..=ANY, |_, args| Ok(with_spaces(printed(args)))),
    function("toString", 1..=1, |_, args| Ok(args[0].to_string().into())),
    // Lists of strings
    function("toStrings", 1..=1, |_, args| Ok(to_strings(&args[0]).into_iter().collect())),
    function("sortAlpha", 1..=1, |_, args| Ok(sort_alpha(&args[0]))),
    function("join", 2..=2, |_, args| join(&args[0].text()?, &args[1])),
    function("splitList", 2..=2, |_, args| {
        on_texts(args, |separator, text| split(text, separator, usize::MAX).into_iter().collect())
    }),
    function("split", 2..=2, |_, args| on_texts(args, |separator, text| numbered(split(text, separator, usize::MAX)))),
    function("splitn", 3..=3, |_, args| Ok(numbered(split(&args[2].text()?, &args[0].text()?, limit(&args[1])?)))),
];

/// Calls `body` with two arguments that must be strings.
fn on_texts(args: &[Val], body: impl Fn(&str, &str) -> Val) -> Outcome {
    Ok(body(&args[0].text()?, &args[1].text()?))
}

/// Reads a limit on the number of results. A negative number means that there is no limit.
pub(super) fn limit(value: &Val) -> Outcome<usize> {
    Ok(usize::try_from(value.int()?).unwrap_or(usize::MAX))
}

/// Cuts by bytes, as Go does. What is left of a character that is cut through becomes U+FFFD.
pub(super) fn byte_range(text: &str, start: usize, end: usize) -> Outcome<String> {
    match text.as_bytes().get(start..end) {
        Some(part) => Ok(String::from_utf8_lossy(part).into_owned()),
        None => Err(format!("{start} to {end} is out of range for {} bytes", text.len())),
    }
}

fn trim_all(characters: &str, text: &str) -> Val {
    let characters: BTreeSet<char> = characters.chars().collect();
    text.trim_matches(|c| characters.contains(&c)).into()
}

fn trim_prefix(prefix: &str, text: &str) -> Val {
    text.strip_prefix(prefix).unwrap_or(text).into()
}

fn trim_suffix(suffix: &str, text: &str) -> Val {
    text.strip_suffix(suffix).unwrap_or(text).into()
}

fn initials(text: &str) -> String {
    text.split_whitespace().filter_map(|word| word.chars().next()).collect()
}

/// `substr START END TEXT`. A negative START is the text's start, and a negative END is its end.
fn substr(args: &[Val]) -> Outcome {
    let text = args[2].text()?;
    let end = limit(&args[1])?.min(text.len());
    let start = args[0].int()?.max(0) as usize;
    byte_range(&text, start, end).map(Val::from)
}

/// Keeps the first `count` bytes, or the last ones if `count` is negative.
fn trunc(count: i64, text: &str) -> Outcome<String> {
    let kept = text.len().min(count.unsigned_abs() as usize);
    if count < 0 { byte_range(text, text.len() - kept, text.len()) } else { byte_range(text, 0, kept) }
}

/// Shortens the text to `width` bytes that start near `offset`, with an ellipsis on each side that was cut.
fn abbreviate(text: &str, offset: i64, width: i64) -> Outcome<String> {
    let length = text.len();
    let width = width.max(0) as usize;

    // The result needs room for its ellipses and one byte of the text.
    let min_width = if offset > 0 { 7 } else { 4 };
    if width < min_width || length <= width {
        return Ok(text.to_owned());
    }

    let kept = width - ELLIPSIS.len();
    let offset = (offset.max(0) as usize).min(length - kept);
    if offset <= 4 {
        return Ok(byte_range(text, 0, kept)? + ELLIPSIS);
    }

    let mut tail = byte_range(text, offset, length)?;
    if offset + kept < length {
        tail = abbreviate(&tail, 0, kept as i64)?;
    }
    Ok(format!("{ELLIPSIS}{tail}"))
}

fn repeat(count: usize, text: &str) -> Outcome {
    check_size(count.saturating_mul(text.len()))?;
    Ok(text.repeat(count).into())
}

fn replace(text: &str, old: &str, new: &str) -> Outcome<String> {
    let matches = text.matches(old).count();
    check_size(matches.saturating_mul(new.len()))?;
    Ok(text.replace(old, new))
}

/// What wrapping does with a word that is longer than a line.
#[derive(PartialEq)]
enum LongWords {
    Keep,
    Break,
}

fn wrap(text: &str, width: i64, separator: &str, long_words: LongWords) -> Outcome {
    let width = width.max(1) as usize;
    let mut lines = Vec::new();
    let mut rest = text;

    while rest.len() > width {
        if let Some(after_space) = rest.strip_prefix(' ') {
            rest = after_space;
            continue;
        }

        let last_space_in_line = rest.as_bytes()[..=width].iter().rposition(|byte| *byte == b' ');
        if last_space_in_line.is_none() && long_words == LongWords::Break {
            let (line, after) = rest.split_at(rest.ceil_char_boundary(width));
            lines.push(line);
            rest = after;
            continue;
        }

        let Some(space) = last_space_in_line.or_else(|| rest.find(' ')) else { break };
        lines.push(&rest[..space]);
        rest = &rest[space + 1..];
    }
    lines.push(rest);

    check_size(lines.len().saturating_mul(separator.len()))?;
    Ok(lines.join(separator).into())
}

/// `indent WIDTH TEXT` puts spaces before every line.
fn indent(args: &[Val]) -> Outcome<String> {
    let width = args[0].count()?;
    check_size(width)?;

    let margin = " ".repeat(width);
    let indented = replace(&args[1].text()?, "\n", &format!("\n{margin}"))?;
    Ok(margin + &indented)
}

/// The text of each value that is not nil.
fn printed(values: &[Val]) -> impl Iterator<Item = String> {
    values.iter().filter(|value| !value.is_nil()).map(Val::to_string)
}

fn with_spaces(texts: impl Iterator<Item = String>) -> Val {
    texts.collect::<Vec<_>>().join(" ").into()
}

/// Writes a string literal, as Go's `%q` does.
fn go_quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        let code = u32::from(character);
        match character {
            '\u{7}' => quoted += r"\a",
            '\u{8}' => quoted += r"\b",
            '\u{c}' => quoted += r"\f",
            '\n' => quoted += r"\n",
            '\r' => quoted += r"\r",
            '\t' => quoted += r"\t",
            '\u{b}' => quoted += r"\v",
            '"' | '\\' => quoted.extend(['\\', character]),
            ' ' => quoted.push(' '),
            _ if character.is_ascii_control() => quoted += &format!("\\x{code:02x}"),
            _ if character.is_control() || character.is_whitespace() => quoted += &format!("\\u{code:04x}"),
            _ => quoted.push(character),
        }
    }
    quoted + "\""
}

/// The texts of a list's items. Any other value counts as a list of one.
fn to_strings(value: &Val) -> Vec<String> {
    let items = value.list().unwrap_or(std::slice::from_ref(value));
    printed(items).collect()
}

fn sort_alpha(list: &Val) -> Val {
    let mut texts = to_strings(list);
    texts.sort();
    texts.into_iter().collect()
}

fn join(separator: &str, list: &Val) -> Outcome {
    let texts = to_strings(list);
    check_size(separator.len().saturating_mul(texts.len()))?;
    Ok(texts.join(separator).into())
}

/// Splits into at most `limit` parts. An empty separator splits into all the characters, whatever the limit.
fn split<'a>(text: &'a str, separator: &'a str, limit: usize) -> Vec<&'a str> {
    if !separator.is_empty() {
        return text.splitn(limit, separator).collect();
    }

    // Go cuts after each character, and the last part has all that the limit leaves over.
    let mut cuts: Vec<usize> = text.char_indices().map(|(start, _)| start).take(limit).collect();
    cuts.push(text.len());
    cuts.windows(2).map(|part| &text[part[0]..part[1]]).collect()
}

/// A map with the keys `_0`, `_1` and so on, which is what sprig's `split` gives.
fn numbered(parts: Vec<&str>) -> Val {
    let entries = parts.into_iter().enumerate().map(|(at, part)| (format!("_{at}").into(), part.into()));
    entries.collect::<Entries>().into()
}
