//! A pass before gotmpl's parser, for two things that it does unlike Go: it takes a missing or
//! stray `end` in silence, and a comment that trims on one side trims on both.

use crate::input::MAX_DEPTH;

/// A line, and what is wrong there.
type Fault = (usize, String);

/// The source with the same lines, and each comment turned into an action that does nothing.
pub(super) fn checked(source: &str) -> Result<String, Fault> {
    // Each open block's keyword and line. An `else if` nests in the parser, and so counts as one.
    let mut open: Vec<(&str, usize)> = Vec::new();
    let (mut rest, mut line, mut rewritten) = (source, 1, String::with_capacity(source.len()));
    while let Some((text, after)) = rest.split_once("{{") {
        line += text.matches('\n').count();
        let (trim, body) = match after.strip_prefix('-') {
            Some(body) if body.starts_with([' ', '\t', '\r', '\n']) => ("- ", body),
            _ => ("", after),
        };
        let end = action_length(body).ok_or((line, "this action is not closed".to_owned()))?;
        let (action, lines) = (&body[..end], body[..end].matches('\n').count());
        rewritten += text;
        match action.trim_start().strip_prefix("/*").and_then(|comment| comment.split_once("*/")) {
            Some((_, tail)) if matches!(tail.trim(), "" | "-") => {
                rewritten += &format!("{{{{{trim}if false{}}}}}{{{{end {}}}}}", "\n".repeat(lines), tail.trim())
            }
            Some(_) => return Err((line, "a comment must end right before }}".to_owned())),
            None => {
                follow(&mut open, action, line).map_err(|fault| (line, fault))?;
                rewritten.extend(["{{", &after[..after.len() - body.len() + end], "}}"]);
            }
        }
        (rest, line) = (&body[end + 2..], line + lines);
    }
    match open.iter().rfind(|(keyword, _)| !keyword.starts_with("else")) {
        Some((keyword, line)) => Err((*line, format!("this {keyword} has no end"))),
        None => Ok(rewritten + rest),
    }
}

/// Up to the `}}` that is in no string or comment.
fn action_length(body: &str) -> Option<usize> {
    let mut at = if body.trim_start().starts_with("/*") { body.find("*/")? } else { 0 };
    let (bytes, mut quote) = (body.as_bytes(), None);
    loop {
        match (quote, *bytes.get(at)?) {
            (None, b'}') if bytes.get(at + 1) == Some(&b'}') => return Some(at),
            (None, opening @ (b'"' | b'\'' | b'`')) => quote = Some(opening),
            (Some(b'"' | b'\''), b'\\') => at += 1,
            (Some(opening), closing) if opening == closing => quote = None,
            _ => {}
        }
        at += 1;
    }
}

fn follow<'a>(open: &mut Vec<(&'a str, usize)>, action: &'a str, line: usize) -> Result<(), String> {
    let mut words = action.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_');
    let innermost = open.last().map(|(keyword, _)| *keyword);
    match words.next().unwrap_or_default() {
        "define" if innermost.is_some() => return Err("define must be at the top level".into()),
        keyword @ ("if" | "range" | "with" | "define" | "block") => open.push((keyword, line)),
        "else" if matches!(innermost, Some("if" | "range" | "with" | "else if")) => {
            open.push((if words.any(|word| !word.is_empty()) { "else if" } else { "else" }, line));
        }
        "end" if innermost.is_some() => while open.pop().is_some_and(|(keyword, _)| keyword.starts_with("else")) {},
        keyword @ ("else" | "end") => return Err(format!("this {keyword} belongs to nothing")),
        keyword @ ("break" | "continue")
            if !open.iter().rev().take_while(|(it, _)| *it != "block").any(|(it, _)| *it == "range") =>
        {
            return Err(format!("{keyword} is outside any range"));
        }
        _ => {}
    }
    if open.len() > MAX_DEPTH { Err(format!("blocks nest deeper than the limit of {MAX_DEPTH}")) } else { Ok(()) }
}
