//! Regular expression matches in jq's shape. jaq omits a group that took no part, and panics on some repeated groups.

use std::{cell::RefCell, collections::HashMap};

use jaq_core::native::{Fun, bome, run, v};
use jaq_json::Val;
use regex::Regex;

use super::{Data, budget, natives::text};

const STEPS_TO_COMPILE: usize = 1000;
const MAX_COMPILED: usize = 32;

thread_local! {
    /// Compiling costs far more than matching, and an expression runs once for each object.
    static COMPILED: RefCell<HashMap<String, Regex>> = RefCell::default();
}

fn compile(pattern: &str, flags: &str) -> Result<Regex, &'static str> {
    if !flags.chars().all(|flag| "gixn".contains(flag)) {
        return Err("a regular expression takes only the flags g, i, x and n");
    }
    let modes = flags.chars().filter(|flag| "ix".contains(*flag)).map(|flag| format!("(?{flag})"));
    let pattern = modes.collect::<String>() + pattern;

    COMPILED.with_borrow_mut(|compiled| {
        if let Some(regex) = compiled.get(&pattern) {
            return Ok(regex.clone());
        }
        if compiled.len() == MAX_COMPILED {
            compiled.clear();
        }

        budget::spend(STEPS_TO_COMPILE)?;
        let regex = Regex::new(&pattern)
            .map_err(|_| "a regular expression is invalid, too large, or uses look-around or a back-reference")?;
        compiled.insert(pattern, regex.clone());
        Ok(regex)
    })
}

/// A match or a group, with its offset in characters and one further field.
fn describe(found: Option<(usize, &str)>, name: &str, value: Val) -> Val {
    let fields = [
        ("offset", found.map_or(Val::from(-1isize), |(offset, _)| offset.into())),
        ("length", found.map_or(0, |(_, text)| text.chars().count()).into()),
        ("string", found.map_or(Val::Null, |(_, text)| text.to_owned().into())),
        (name, value),
    ];
    Val::obj(fields.into_iter().map(|(name, value)| (name.to_owned().into(), value)).collect())
}

fn find(text: &str, pattern: &str, flags: &str) -> Result<Val, &'static str> {
    let regex = compile(pattern, flags)?;
    let mut matches = Vec::new();
    let mut search_from = 0;
    let mut counted_bytes = 0;
    let mut offset = 0;

    while search_from <= text.len() {
        let Some(groups) = regex.captures_at(text, search_from) else { break };
        let whole = groups.get_match();
        offset += text[counted_bytes..whole.start()].chars().count();
        counted_bytes = whole.start();

        search_from = whole.end();
        if whole.is_empty() {
            search_from += text[search_from..].chars().next().map_or(1, char::len_utf8);
            if flags.contains('n') {
                continue;
            }
        }

        let captures = groups.iter().zip(regex.capture_names()).skip(1).map(|(group, name)| {
            let found =
                group.map(|group| (offset + text[whole.start()..group.start()].chars().count(), group.as_str()));
            describe(found, "name", name.map_or(Val::Null, |name| name.to_owned().into()))
        });
        let found = describe(Some((offset, whole.as_str())), "captures", captures.collect());
        budget::weigh(&found)?;
        matches.push(found);

        if !flags.contains('g') {
            break;
        }
    }
    Ok(matches.into_iter().collect())
}

/// A pattern that cannot be compiled halts the expression, since jq might match it and `try` would hide that.
pub(super) fn native() -> Fun<Data> {
    run::<Data>(("_matches", v(2), |(mut context, value)| {
        let flags = context.pop_var();
        let pattern = context.pop_var();
        match (text(&value), text(&pattern), text(&flags)) {
            (Ok(text), Ok(pattern), Ok(flags)) => budget::outcome(find(text, pattern, flags)),
            (Err(error), ..) | (_, Err(error), _) | (.., Err(error)) => bome(Err(error)),
        }
    }))
}
