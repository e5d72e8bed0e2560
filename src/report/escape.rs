//! Escapes names from scenarios and messages from servers, so that every format shows them as plain text.

use crate::input::controls::is_control;

/// A spreadsheet takes a cell that starts with one of these for a formula, and runs it.
const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// Escapes for HTML and XML, both in text and in attributes.
pub(super) fn markup(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '&' | '<' | '>' | '"' | '\'' | '\n' => escaped += &format!("&#{};", u32::from(character)),
            _ if is_unfit_for_xml(character) => escaped.extend(character.escape_default()),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// XML cannot hold most control characters even as references, so they are spelled out with a backslash.
fn is_unfit_for_xml(character: char) -> bool {
    is_control(character) || matches!(character, '\u{FFFE}' | '\u{FFFF}')
}

/// Escapes for Markdown, as a heading or a list item.
pub(super) fn markdown_line(text: &str) -> String {
    // At the start of a line, a digit or a dash would begin a list.
    let starts_with_letter = text.starts_with(|character: char| character.is_ascii_alphabetic());
    if starts_with_letter && is_plain_text(text) {
        return text.to_owned();
    }
    code_span(text)
}

/// Escapes for a cell of a Markdown table.
pub(super) fn markdown_cell(text: &str) -> String {
    if is_plain_text(text) {
        return text.to_owned();
    }
    // A bar ends the cell even inside a code span.
    code_span(text).replace('|', "\\|")
}

/// Whether Markdown finds no formatting, link or emoji in the text.
fn is_plain_text(text: &str) -> bool {
    text.split(' ').all(is_plain_word)
}

fn is_plain_word(word: &str) -> bool {
    let is_harmless = |character: char| character.is_ascii_alphanumeric() || ".,-:/()=%".contains(character);
    let may_be_emoji = word.matches(':').count() >= 2;
    let may_be_link = word.contains("://") || word.contains("www.");

    word.chars().all(is_harmless) && !may_be_emoji && !may_be_link
}

/// Backslashes would not be enough: outside a code span, GitHub links URLs and mentions however they are escaped.
fn code_span(text: &str) -> String {
    let backtick_runs = text.split(|character| character != '`');
    let longest_run = backtick_runs.map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);

    let one_line = text.replace(is_control, " ");
    format!("{fence} {one_line} {fence}")
}

/// Quotes a CSV cell. A cell that looks like a formula gets an apostrophe in front, which makes it text.
pub(super) fn csv(text: &str) -> String {
    let looks_like_formula = text.trim_start_matches(' ').starts_with(FORMULA_STARTS);
    let guard = if looks_like_formula { "'" } else { "" };
    format!("\"{guard}{}\"", text.replace('"', "\"\""))
}
