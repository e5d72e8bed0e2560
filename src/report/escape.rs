//! Names from scenarios and messages from servers stay text in every format.

/// For HTML and XML, in text and in attributes. XML cannot hold most control characters at all.
pub(super) fn markup(text: &str) -> String {
    let escape = |character: char| match character {
        '&' | '<' | '>' | '"' | '\'' | '\n' => format!("&#{};", u32::from(character)),
        _ if character.is_control() || matches!(character, '\u{FFFE}' | '\u{FFFF}') => {
            character.escape_default().to_string()
        }
        _ => character.into(),
    };
    text.chars().map(escape).collect()
}

/// Anything but plain words becomes a code span: GitHub makes links of URLs and mentions, whatever escapes they have.
pub(super) fn markdown(text: &str, is_in_table: bool) -> String {
    let is_plain = |word: &str| {
        word.chars().all(|c| c.is_ascii_alphanumeric() || ".,-:/()=%".contains(c))
            && word.matches(':').count() < 2
            && !word.contains("://")
            && !word.contains("www.")
    };
    // At the start of a line, a digit or dash would begin a list.
    if text.split(' ').all(is_plain) && (is_in_table || text.starts_with(|c: char| c.is_ascii_alphabetic())) {
        return text.to_owned();
    }
    let fence = "`".repeat(1 + text.split(|c| c != '`').map(str::len).max().unwrap_or(0));
    let line = text.replace(char::is_control, " ");
    format!("{fence} {} {fence}", if is_in_table { line.replace('|', "\\|") } else { line })
}

/// A spreadsheet would run a cell that starts like a formula.
pub(super) fn csv(text: &str) -> String {
    let guard = if text.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r']) { "'" } else { "" };
    format!("\"{guard}{}\"", text.replace('"', "\"\""))
}
