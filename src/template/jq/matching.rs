//! Regular expression matches in jq's shape. jaq omits a group that took no part, and panics on some repeated groups.

use std::rc::Rc;

use jaq_core::native::{Fun, bome, run, v};
use jaq_json::Val;
use regex::{Captures, Regex};

use super::{Data, budget, natives::text};
use crate::template::{
    meter::{self, Limit},
    pattern::{Pattern, Refusal},
};

fn compile(pattern: &str, flags: &str) -> Result<Rc<Pattern>, Limit> {
    if !flags.chars().all(|flag| "gixn".contains(flag)) {
        return Err("a regular expression takes only the flags g, i, x and n");
    }

    // The flags i and x change the pattern, while g and n change the search.
    let modes = flags.chars().filter(|flag| "ix".contains(*flag)).map(|flag| format!("(?{flag})"));
    let pattern = modes.collect::<String>() + pattern;

    Pattern::compile(&pattern).map_err(|refusal| match refusal {
        Refusal::Invalid(_) => "a regular expression is invalid, too large, or uses look-around or a back-reference",
        Refusal::TooLarge(limit) => limit,
    })
}

/// The text that a match or a group took.
#[derive(Clone, Copy)]
struct Span<'a> {
    /// The distance from the start of the searched text, in characters.
    offset: usize,
    text: &'a str,
}

/// jq's map for a match or a group, with one further field. A group that took no part has no span.
fn describe_span(span: Option<Span<'_>>, extra_field: &str, extra_value: Val) -> Val {
    let fields = [
        ("offset", span.map_or(Val::from(-1isize), |span| span.offset.into())),
        ("length", span.map_or(0, |span| span.text.chars().count()).into()),
        ("string", span.map_or(Val::Null, |span| span.text.to_owned().into())),
        (extra_field, extra_value),
    ];
    Val::obj(fields.into_iter().map(|(name, value)| (name.to_owned().into(), value)).collect())
}

/// jq's map for a match that starts `offset` characters into `text`.
fn describe_match(regex: &Regex, groups: &Captures<'_>, text: &str, offset: usize) -> Val {
    let whole = groups.get_match();

    let captures = groups.iter().zip(regex.capture_names()).skip(1).map(|(group, name)| {
        let span = group.map(|group| {
            let before_group = &text[whole.start()..group.start()];
            Span { offset: offset + before_group.chars().count(), text: group.as_str() }
        });
        let name = name.map_or(Val::Null, |name| name.to_owned().into());
        describe_span(span, "name", name)
    });

    describe_span(Some(Span { offset, text: whole.as_str() }), "captures", captures.collect())
}

/// A list of the first match, or of every match with the flag g.
fn find(text: &str, pattern: &str, flags: &str) -> Result<Val, Limit> {
    let pattern = compile(pattern, flags)?;
    let regex = pattern.for_text(text)?;
    let finds_all = flags.contains('g');
    let skips_empty = flags.contains('n');

    let mut matches = Vec::new();
    let mut search_from = 0;
    // jq's offsets count characters. `offset` is their number in the first `counted_bytes` of the text.
    let mut counted_bytes = 0;
    let mut offset = 0;

    while search_from <= text.len() {
        meter::check()?;
        let Some(groups) = regex.captures_at(text, search_from) else { break };
        let whole = groups.get_match();
        offset += text[counted_bytes..whole.start()].chars().count();
        counted_bytes = whole.start();

        search_from = whole.end();
        if whole.is_empty() {
            // The search moves on by a character, or it would find the same empty match again.
            search_from += text[search_from..].chars().next().map_or(1, char::len_utf8);
            if skips_empty {
                continue;
            }
        }

        let found = describe_match(regex, &groups, text, offset);
        budget::weigh(&found)?;
        matches.push(found);

        if !finds_all {
            break;
        }
    }
    Ok(matches.into_iter().collect())
}

/// `_matches($pattern; $flags)`, on which every regular expression builtin rests.
///
/// A pattern that cannot be compiled halts the expression, since jq might match it and `try` would hide that.
pub(super) fn native() -> Fun<Data> {
    run::<Data>(("_matches", v(2), |(mut context, value)| {
        let flags = context.pop_var();
        let pattern = context.pop_var();

        match (text(&value), text(&pattern), text(&flags)) {
            (Ok(text), Ok(pattern), Ok(flags)) => budget::value_or_halt(find(text, pattern, flags)),
            (Err(error), ..) | (_, Err(error), _) | (.., Err(error)) => bome(Err(error)),
        }
    }))
}
