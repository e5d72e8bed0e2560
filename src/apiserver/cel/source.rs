//! Respells the parts of an expression that the parser misreads: quotes inside strings, and doubled operators.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Finds a comment, a string with its prefix, or a doubled operator.
static PARTS: LazyLock<Regex> = LazyLock::new(|| {
    let raw = r#"\b[rR](?<raw>""".*?"""|'{3}.*?'{3}|"[^"]*"|'[^']*')"#;
    let escaped =
        r#"(?<bytes>\b[bB])?(?<escaped>"""(?:\\.|.)*?"""|'{3}(?:\\.|.)*?'{3}|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"#;
    let doubled = r"(?<not>!\s*!)|(?<before_minus>(?:^|[(\[,=<>&|?:+*/%])\s*)-\s*-";
    Regex::new(&format!(r"(?s)//[^\n]*|{raw}|{escaped}|{doubled}")).expect("the expression is valid")
});

pub(super) fn respell(source: &str) -> String {
    let part = |found: &Captures| {
        if let Some(raw) = found.name("raw") {
            return quoted(&between_quotes(raw.as_str()).replace('\\', r"\\"));
        }
        if let Some(escaped) = found.name("escaped").filter(|_| found.name("bytes").is_none()) {
            return quoted(between_quotes(escaped.as_str()));
        }
        if found.name("not").is_some() {
            return String::new();
        }
        found.name("before_minus").map_or(&found[0], |before| before.as_str()).to_owned()
    };
    PARTS.replace_all(source, part).into_owned()
}

fn between_quotes(literal: &str) -> &str {
    let is_triple = literal.len() >= 6 && literal.as_bytes()[1..3] == [literal.as_bytes()[0]; 2];
    let quotes = if is_triple { 3 } else { 1 };
    &literal[quotes..literal.len() - quotes]
}

/// A string with no quote or line break inside it. `content` has its escapes already.
fn quoted(content: &str) -> String {
    let mut literal = String::new();
    let mut is_escaped = false;

    for character in content.chars() {
        let needs_code = matches!(character, '"' | '\'' | '\n' | '\r');
        if needs_code && !is_escaped {
            literal.push('\\');
        }
        if needs_code {
            literal += &format!("x{:02x}", u32::from(character));
        } else {
            literal.push(character);
        }
        is_escaped = character == '\\' && !is_escaped;
    }
    format!("\"{literal}\"")
}
