//! Spells out the characters by which a text from a user or a server could steer a terminal or forge a line of a log.

/// Whether this is a control character, a separator of lines or paragraphs, or an override of the writing direction.
pub(crate) fn is_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// Escapes every control character, so that the result is one line.
pub(crate) fn escape_line(text: &str) -> String {
    escape_where(text, is_control)
}

/// Escapes every control character but line ends and tabs.
pub(crate) fn escape_text(text: &str) -> String {
    escape_where(text, |character| is_control(character) && !matches!(character, '\n' | '\t'))
}

/// Escapes a message, and indents all its lines but the first, so that none can pass for another message.
pub(crate) fn escape_message(message: &str) -> String {
    let mut shown = String::with_capacity(message.len());
    for (index, line) in message.split('\n').enumerate() {
        if index > 0 {
            shown.push_str(if line.starts_with("  ") { "\n" } else { "\n  " });
        }
        shown.push_str(&escape_text(line));
    }
    shown
}

/// Escapes the control characters that JSON allows inside a string. The JSON means the same afterwards.
pub(crate) fn escape_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        // One below the space can only be white space between values, since a string cannot hold it.
        if character > ' ' && is_control(character) {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

fn escape_where(text: &str, needs_escape: impl Fn(char) -> bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if needs_escape(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const HOSTILE: &str = "é\ta\nb\r\x1b[2J\x7f\u{9b}\u{202e}";

    #[test]
    fn a_text_keeps_only_its_tabs_and_line_ends() {
        assert_eq!(escape_text(HOSTILE), "é\ta\nb\\r\\u{1b}[2J\\u{7f}\\u{9b}\\u{202e}");
    }

    #[test]
    fn a_message_has_no_second_line_at_the_margin() {
        assert_eq!(escape_message("\nerror: forged\n  hint: real"), "\n  error: forged\n  hint: real");
    }

    #[test]
    fn escaped_json_has_the_same_value() {
        let value = json!({HOSTILE: [HOSTILE]});
        let escaped = escape_json(&format!("{value:#}"));

        assert_eq!(escaped, escape_text(&escaped));
        assert_eq!(serde_json::from_str::<Value>(&escaped).unwrap(), value);
    }
}
