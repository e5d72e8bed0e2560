//! sprig's regular expression functions. All but `regexQuoteMeta` take a pattern first and a text second.

use regex::{NoExpand, Regex};

use super::{Function, Library, Outcome, Val, check_size, function, strings::limit};
use crate::template::{
    meter,
    pattern::{Pattern, Refusal},
};

const STEPS_TO_COMPILE: usize = 500;

pub(super) const FUNCTIONS: &[Function] = &[
    function("regexMatch mustRegexMatch", 2..=2, is_match),
    function("regexFind mustRegexFind", 2..=2, find),
    function("regexFindAll mustRegexFindAll", 3..=3, find_all),
    function("regexSplit mustRegexSplit", 3..=3, split),
    function("regexReplaceAll mustRegexReplaceAll", 3..=3, replace_all),
    function("regexReplaceAllLiteral mustRegexReplaceAllLiteral", 3..=3, replace_all_literal),
    function("regexQuoteMeta", 1..=1, |_, args| Ok(quote_meta(&args[0].text()?).into())),
];

/// Compiles the first argument, and charges the budget for a search of the second.
fn compile(library: &mut Library<'_>, args: &[Val]) -> Outcome<Regex> {
    let pattern = args[0].text()?;
    let text = args[1].text()?;

    // At worst, a search takes time in proportion to the product of the two lengths.
    let search_steps = pattern.len() * (8 + text.len() / 64);
    library.budget.spend(STEPS_TO_COMPILE + search_steps)?;

    let compiled = Pattern::compile(&with_ascii_classes(&pattern)).map_err(|refusal| match refusal {
        Refusal::Invalid(error) => error.to_string(),
        Refusal::TooLarge(limit) => limit.to_owned(),
    })?;
    Ok(compiled.for_text(&text)?.clone())
}

/// Counts up to `limit` matches under the meter. Each search may read all the rest of the text, so a function that
/// needs every match finds out here whether that takes too long.
fn count_matches(regex: &Regex, text: &str, limit: usize) -> Outcome<usize> {
    let mut count = 0;
    for _ in regex.captures_iter(text).take(limit) {
        meter::check()?;
        count += 1;
    }
    Ok(count)
}

/// Spells out `\d` and `\w`. In Go these classes are ASCII, which also keeps the compiled form small.
fn with_ascii_classes(pattern: &str) -> String {
    let mut rewritten = String::new();
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        if character != '\\' {
            rewritten.push(character);
            continue;
        }

        match characters.next() {
            Some('d') => rewritten += "[0-9]",
            Some('w') => rewritten += "[0-9A-Za-z_]",
            Some(escaped) => rewritten.extend(['\\', escaped]),
            None => rewritten.push('\\'),
        }
    }
    rewritten
}

/// `regexMatch PATTERN TEXT`
fn is_match(library: &mut Library<'_>, args: &[Val]) -> Outcome {
    let regex = compile(library, args)?;
    let text = args[1].text()?;
    Ok(regex.is_match(&text).into())
}

/// `regexFind PATTERN TEXT` gives the first match, or an empty string.
fn find(library: &mut Library<'_>, args: &[Val]) -> Outcome {
    let regex = compile(library, args)?;
    let text = args[1].text()?;
    Ok(regex.find(&text).map_or("", |found| found.as_str()).into())
}

/// `regexFindAll PATTERN TEXT LIMIT`
fn find_all(library: &mut Library<'_>, args: &[Val]) -> Outcome {
    let regex = compile(library, args)?;
    let text = args[1].text()?;
    let limit = limit(&args[2])?;
    count_matches(&regex, &text, limit)?;
    Ok(regex.find_iter(&text).take(limit).map(|found| found.as_str()).collect())
}

/// `regexSplit PATTERN TEXT LIMIT`
fn split(library: &mut Library<'_>, args: &[Val]) -> Outcome {
    let regex = compile(library, args)?;
    let text = args[1].text()?;
    let limit = limit(&args[2])?;
    count_matches(&regex, &text, limit)?;
    Ok(regex.splitn(&text, limit).collect())
}

/// `regexReplaceAll PATTERN TEXT NEW`, where `$1` in NEW stands for a group.
fn replace_all(library: &mut Library<'_>, args: &[Val]) -> Outcome {
    let regex = compile(library, args)?;
    let text = args[1].text()?;
    let new = args[2].text()?;

    // Over all matches, each reference to a group can copy the whole text once.
    let references = new.matches('$').count();
    check_size(references.saturating_mul(text.len()))?;
    check_replacements(&regex, &text, &new)?;

    let replaced = regex.replace_all(&text, &*new);
    Ok(Val::from(&*replaced))
}

/// `regexReplaceAllLiteral PATTERN TEXT NEW`
fn replace_all_literal(library: &mut Library<'_>, args: &[Val]) -> Outcome {
    let regex = compile(library, args)?;
    let text = args[1].text()?;
    let new = args[2].text()?;
    check_replacements(&regex, &text, &new)?;

    let replaced = regex.replace_all(&text, NoExpand(&new));
    Ok(Val::from(&*replaced))
}

/// Fails if one copy of `new` for each match would be too large.
fn check_replacements(regex: &Regex, text: &str, new: &str) -> Outcome<()> {
    let matches = count_matches(regex, text, usize::MAX)?;
    check_size(matches.saturating_mul(new.len()))
}

/// Escapes the characters that Go's `QuoteMeta` does, which are fewer than those of `regex::escape`.
fn quote_meta(text: &str) -> String {
    let mut quoted = String::new();
    for character in text.chars() {
        if r"\.+*?()|[]{}^$".contains(character) {
            quoted.push('\\');
        }
        quoted.push(character);
    }
    quoted
}
