//! sprig's string and regex functions.

use rand::seq::{IndexedRandom, SliceRandom};
use regex::{NoExpand, Regex, RegexBuilder};

use super::{ANY, Library, Outcome, Row, Val};
use crate::template::go::{budget::room_for, value::Entries};

const DIGITS: &str = "0123456789";
const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
/// What compiling an expression costs, in steps.
const REGEX_STEPS: usize = 500;

pub(super) const ROWS: &[Row] = &[
    ("trim", 1..=1, |_, a| Ok(a[0].text()?.trim().into())),
    ("trimAll trimall", 2..=2, |_, a| two(a, |cut, text| text.trim_matches(|c| cut.contains(c)).into())),
    ("trimPrefix", 2..=2, |_, a| two(a, |prefix, text| text.strip_prefix(prefix).unwrap_or(text).into())),
    ("trimSuffix", 2..=2, |_, a| two(a, |suffix, text| text.strip_suffix(suffix).unwrap_or(text).into())),
    ("contains", 2..=2, |_, a| two(a, |part, text| text.contains(part).into())),
    ("hasPrefix", 2..=2, |_, a| two(a, |prefix, text| text.starts_with(prefix).into())),
    ("hasSuffix", 2..=2, |_, a| two(a, |suffix, text| text.ends_with(suffix).into())),
    ("upper", 1..=1, |_, a| Ok(a[0].text()?.to_uppercase().into())),
    ("lower", 1..=1, |_, a| Ok(a[0].text()?.to_lowercase().into())),
    ("title", 1..=1, |_, a| {
        Ok(at_word_starts(&a[0].text()?, |c| !c.is_alphanumeric() && c != '_', str::to_uppercase).into())
    }),
    ("untitle", 1..=1, |_, a| Ok(at_word_starts(&a[0].text()?, char::is_whitespace, str::to_lowercase).into())),
    ("swapcase", 1..=1, |_, a| {
        let swap = |c: char| if c.is_uppercase() { c.to_lowercase().to_string() } else { c.to_uppercase().to_string() };
        Ok(a[0].text()?.chars().map(swap).collect::<String>().into())
    }),
    ("snakecase", 1..=1, |_, a| Ok(words(&a[0].text()?).join("_").to_lowercase().into())),
    ("kebabcase", 1..=1, |_, a| Ok(words(&a[0].text()?).join("-").to_lowercase().into())),
    ("camelcase", 1..=1, |_, a| {
        let is_gap = |c| matches!(c, '_' | '-' | ' ');
        Ok(at_word_starts(&a[0].text()?, is_gap, str::to_uppercase).replace(is_gap, "").into())
    }),
    ("nospace", 1..=1, |_, a| Ok(a[0].text()?.replace(char::is_whitespace, "").into())),
    ("initials", 1..=1, |_, a| {
        Ok(a[0].text()?.split_whitespace().filter_map(|word| word.chars().next()).collect::<String>().into())
    }),
    ("repeat", 2..=2, |_, a| {
        let (count, text) = (count(&a[0])?, a[1].text()?);
        room_for(count.saturating_mul(text.len())).map(|()| text.repeat(count).into())
    }),
    ("substr", 3..=3, |_, a| {
        let text = a[2].text()?;
        let end = usize::try_from(a[1].int()?).map_or(text.len(), |end| end.min(text.len()));
        bytes(&text, a[0].int()?.max(0) as usize, end).map(Val::from)
    }),
    ("trunc", 2..=2, |_, a| {
        let (count, text) = (a[0].int()?, a[1].text()?);
        let kept = text.len().min(count.unsigned_abs() as usize);
        if count < 0 { bytes(&text, text.len() - kept, text.len()) } else { bytes(&text, 0, kept) }.map(Val::from)
    }),
    ("abbrev", 2..=2, |_, a| abbreviate(&a[1].text()?, 0, a[0].int()?).map(Val::from)),
    ("abbrevboth", 3..=3, |_, a| abbreviate(&a[2].text()?, a[0].int()?, a[1].int()?).map(Val::from)),
    ("wrap", 2..=2, |_, a| wrap(&a[1].text()?, a[0].int()?, "\n", false)),
    ("wrapWith", 3..=3, |_, a| wrap(&a[2].text()?, a[0].int()?, &a[1].text()?, true)),
    ("quote", 0..=ANY, |_, a| Ok(present(a).map(|text| go_quote(&text)).collect::<Vec<_>>().join(" ").into())),
    ("squote", 0..=ANY, |_, a| Ok(present(a).map(|text| format!("'{text}'")).collect::<Vec<_>>().join(" ").into())),
    ("cat", 0..=ANY, |_, a| Ok(present(a).collect::<Vec<_>>().join(" ").into())),
    ("indent", 2..=2, |_, a| indent(a).map(Val::from)),
    ("nindent", 2..=2, |_, a| Ok(format!("\n{}", indent(a)?).into())),
    ("replace", 3..=3, |_, a| replace(&a[2].text()?, &a[0].text()?, &a[1].text()?).map(Val::from)),
    ("plural", 3..=3, |_, a| Ok(a[usize::from(a[2].int()? != 1)].clone())),
    ("toString", 1..=1, |_, a| Ok(a[0].to_string().into())),
    ("toStrings", 1..=1, |_, a| Ok(texts(&a[0]).into_iter().collect())),
    ("sortAlpha", 1..=1, |_, a| {
        let mut texts = texts(&a[0]);
        texts.sort();
        Ok(texts.into_iter().collect())
    }),
    ("join", 2..=2, |_, a| {
        let (separator, texts) = (a[0].text()?, texts(&a[1]));
        room_for(separator.len().saturating_mul(texts.len())).map(|()| texts.join(&separator).into())
    }),
    ("splitList", 2..=2, |_, a| two(a, |separator, text| split(text, separator, ANY).into_iter().collect())),
    ("split", 2..=2, |_, a| two(a, |separator, text| numbered(split(text, separator, ANY)))),
    ("splitn", 3..=3, |_, a| Ok(numbered(split(&a[2].text()?, &a[0].text()?, limit(&a[1])?)))),
    ("randAlphaNum", 1..=1, |it, a| random_text(it, &a[0], &[LETTERS, DIGITS].concat())),
    ("randAlpha", 1..=1, |it, a| random_text(it, &a[0], LETTERS)),
    ("randNumeric", 1..=1, |it, a| random_text(it, &a[0], DIGITS)),
    ("randAscii", 1..=1, |it, a| random_text(it, &a[0], &(' '..='~').collect::<String>())),
    ("shuffle", 1..=1, |it, a| {
        let mut characters: Vec<char> = a[0].text()?.chars().collect();
        characters.shuffle(it.random());
        Ok(String::from_iter(characters).into())
    }),
    ("regexMatch mustRegexMatch", 2..=2, |it, a| Ok(regex(it, a)?.is_match(&a[1].text()?).into())),
    ("regexFind mustRegexFind", 2..=2, |it, a| {
        Ok(regex(it, a)?.find(&a[1].text()?).map_or("", |found| found.as_str()).into())
    }),
    ("regexFindAll mustRegexFindAll", 3..=3, |it, a| {
        Ok(regex(it, a)?.find_iter(&a[1].text()?).take(limit(&a[2])?).map(|found| found.as_str()).collect())
    }),
    ("regexSplit mustRegexSplit", 3..=3, |it, a| Ok(regex(it, a)?.splitn(&a[1].text()?, limit(&a[2])?).collect())),
    ("regexReplaceAll mustRegexReplaceAll", 3..=3, |it, a| regex_replace(it, a, true)),
    ("regexReplaceAllLiteral mustRegexReplaceAllLiteral", 3..=3, |it, a| regex_replace(it, a, false)),
    ("regexQuoteMeta", 1..=1, |_, a| {
        let escape = |c: char| if "\\.+*?()|[]{}^$".contains(c) { format!("\\{c}") } else { c.into() };
        Ok(a[0].text()?.chars().map(escape).collect::<String>().into())
    }),
];

fn two(arguments: &[Val], body: impl Fn(&str, &str) -> Val) -> Outcome {
    Ok(body(&arguments[0].text()?, &arguments[1].text()?))
}

pub(super) fn count(value: &Val) -> Outcome<usize> {
    usize::try_from(value.int()?).map_err(|_| format!("the count {value} is negative"))
}

/// A negative one is none.
fn limit(value: &Val) -> Outcome<usize> {
    Ok(usize::try_from(value.int()?).unwrap_or(ANY))
}

/// Go cuts strings by bytes.
pub(super) fn bytes(text: &str, start: usize, end: usize) -> Outcome<String> {
    let part = text
        .as_bytes()
        .get(start..end)
        .ok_or_else(|| format!("{start} to {end} is out of range for {} bytes", text.len()))?;
    Ok(String::from_utf8_lossy(part).into_owned())
}

fn present(values: &[Val]) -> impl Iterator<Item = String> {
    values.iter().filter(|value| !matches!(value, Val::Nil)).map(Val::to_string)
}

fn texts(value: &Val) -> Vec<String> {
    present(value.list().unwrap_or(std::slice::from_ref(value))).collect()
}

fn go_quote(text: &str) -> String {
    let escape = |c: char| match "\u{7}\u{8}\u{c}\n\r\t\u{b}\"\\".find(c) {
        Some(at) => format!("\\{}", &"abfnrtv\"\\"[at..=at]),
        None if c.is_ascii_control() => format!("\\x{:02x}", u32::from(c)),
        None if c.is_control() || c.is_whitespace() && c != ' ' => format!("\\u{:04x}", u32::from(c)),
        None => c.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

fn at_word_starts(text: &str, is_gap: fn(char) -> bool, change: fn(&str) -> String) -> String {
    let words = text.split_inclusive(is_gap).map(|word| word.split_at(word.ceil_char_boundary(1)));
    words.map(|(first, rest)| change(first) + rest).collect()
}

/// `HTTPServer2go` has the words HTTP, Server and 2go.
fn words(text: &str) -> Vec<String> {
    let characters: Vec<char> = text.chars().collect();
    let mut words = vec![String::new()];
    for (at, &this) in characters.iter().enumerate() {
        let before = at.checked_sub(1).map(|at| characters[at]).filter(|c| c.is_alphanumeric());
        let goes_on_lower = characters[at + 1..]
            .iter()
            .take(8)
            .find(|c| !this.is_numeric() || !c.is_numeric())
            .is_some_and(|c| c.is_lowercase());
        let starts_word = before.is_some_and(|before| match this {
            _ if this.is_uppercase() => !before.is_uppercase() || goes_on_lower,
            _ => this.is_numeric() && before.is_alphabetic() && goes_on_lower,
        });
        let is_gap = matches!(this, '_' | '-') || this.is_whitespace();
        words.extend((starts_word || is_gap).then(String::new));
        words.last_mut().into_iter().for_each(|word| word.extend((!is_gap).then_some(this)));
    }
    words
}

fn abbreviate(text: &str, offset: i64, width: i64) -> Outcome<String> {
    let (length, width) = (text.len(), width.max(0) as usize);
    if width < if offset > 0 { 7 } else { 4 } || length <= width {
        return Ok(text.to_owned());
    }
    match (offset.max(0) as usize).min(length - (width - 3)) {
        ..=4 => Ok(bytes(text, 0, width - 3)? + "..."),
        offset if offset + width - 3 < length => {
            Ok(format!("...{}", abbreviate(&bytes(text, offset, length)?, 0, width as i64 - 3)?))
        }
        _ => Ok(format!("...{}", bytes(text, length - (width - 3), length)?)),
    }
}

fn wrap(text: &str, width: i64, separator: &str, breaks_words: bool) -> Outcome {
    let (width, mut rest, mut lines) = (width.max(1) as usize, text, Vec::new());
    while rest.len() > width {
        if let Some(after) = rest.strip_prefix(' ') {
            rest = after;
            continue;
        }
        let (end, gap) = match rest.as_bytes()[..=width].iter().rposition(|byte| *byte == b' ') {
            Some(space) => (space, 1),
            None if breaks_words => (rest.ceil_char_boundary(width), 0),
            None => match rest.find(' ') {
                Some(space) => (space, 1),
                None => break,
            },
        };
        lines.push(&rest[..end]);
        rest = &rest[end + gap..];
    }
    lines.push(rest);
    room_for(lines.len().saturating_mul(separator.len())).map(|()| lines.join(separator).into())
}

fn replace(text: &str, old: &str, new: &str) -> Outcome<String> {
    room_for(text.matches(old).count().saturating_mul(new.len())).map(|()| text.replace(old, new))
}

fn indent(arguments: &[Val]) -> Outcome<String> {
    let width = count(&arguments[0])?;
    let margin = room_for(width).map(|()| " ".repeat(width))?;
    Ok(format!("{margin}{}", replace(&arguments[1].text()?, "\n", &format!("\n{margin}"))?))
}

fn split<'a>(text: &'a str, separator: &'a str, limit: usize) -> Vec<&'a str> {
    match separator {
        "" => text.split_inclusive(|_| true).collect(),
        _ => text.splitn(limit, separator).collect(),
    }
}

fn numbered(parts: Vec<&str>) -> Val {
    parts.into_iter().enumerate().map(|(at, part)| (format!("_{at}").into(), part.into())).collect::<Entries>().into()
}

fn random_text(library: &mut Library<'_>, length: &Val, alphabet: &str) -> Outcome {
    let length = count(length)?;
    room_for(length)?;
    Ok((0..length)
        .filter_map(|_| alphabet.as_bytes().choose(library.random()).copied().map(char::from))
        .collect::<String>()
        .into())
}

fn regex(library: &mut Library<'_>, arguments: &[Val]) -> Outcome<Regex> {
    let pattern = arguments[0].text()?;
    library.budget.spend(REGEX_STEPS + pattern.len() * (8 + arguments[1].text()?.len() / 64))?;
    // In Go these classes are ASCII, which also keeps the compiled form small.
    let mut ascii = String::new();
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        match (character, (character == '\\').then(|| characters.next()).flatten()) {
            (_, Some('d')) => ascii += "[0-9]",
            (_, Some('w')) => ascii += "[0-9A-Za-z_]",
            (first, second) => ascii.extend([first].into_iter().chain(second)),
        }
    }
    RegexBuilder::new(&ascii).size_limit(1 << 20).build().map_err(|error| error.to_string())
}

fn regex_replace(library: &mut Library<'_>, arguments: &[Val], expands: bool) -> Outcome {
    let (regex, text, new) = (regex(library, arguments)?, arguments[1].text()?, arguments[2].text()?);
    let copies = if expands { new.matches('$').count() } else { 0 };
    room_for(regex.find_iter(&text).count().saturating_mul(new.len()).max(copies.saturating_mul(text.len())))?;
    Ok((*if expands { regex.replace_all(&text, &*new) } else { regex.replace_all(&text, NoExpand(&new)) }).into())
}
