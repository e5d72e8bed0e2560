//! Regular expressions in Go's syntax, RE2, in which schemas and CEL rules are written.
//!
//! Rust's syntax is close. But its `\w`, `\d` and `\s` go beyond ASCII, and it gives a meaning to some characters that
//! Go takes as they stand.

use std::sync::{Arc, LazyLock};

use regex::{Captures, Regex};

use super::compiled::Cache;

const MAX_CACHED: usize = 2000;

/// Finds quoted text, an escape, a class, a count or a brace that is no count.
static OUTSIDE_CLASS: LazyLock<Regex> = LazyLock::new(|| {
    let class = r"\[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]\\])*\]";
    let parts = format!(r"(?s)\\Q(?<quoted>.*?)(?:\\E|$)|\\[pPx]\{{[^}}]*\}}|\\.|{class}|\{{\d+(?:,\d*)?\}}|[{{}}]");
    Regex::new(&parts).expect("the expression is valid")
});

/// Finds a named class or an escape, each with any dash after it, or a character that only Rust treats specially.
static INSIDE_CLASS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)(?:\[:\^?[a-z]+:\]|\\[wdsWDS])-?|\\.|[\[&~]|--").expect("the expression is valid")
});

/// Gives `None` for an expression that does not compile.
pub(super) fn compile(pattern: &str) -> Option<Arc<Regex>> {
    static CACHE: LazyLock<Cache<Option<Arc<Regex>>>> = LazyLock::new(|| Cache::new(MAX_CACHED));

    CACHE.get_or_compile(pattern, || Regex::new(&translate(pattern)).ok().map(Arc::new))
}

fn translate(pattern: &str) -> String {
    let part = |found: &Captures| {
        if let Some(quoted) = found.name("quoted") {
            return regex::escape(quoted.as_str());
        }

        match &found[0] {
            brace @ ("{" | "}") => format!(r"\{brace}"),
            boundary @ (r"\b" | r"\B") => format!("(?-u:{boundary})"),
            class if class.starts_with('[') => translate_class(&class[1..class.len() - 1]),
            other => translate_escape(other).to_owned(),
        }
    };
    OUTSIDE_CLASS.replace_all(pattern, part).into_owned()
}

fn translate_class(inside: &str) -> String {
    let part = |found: &Captures| match &found[0] {
        special @ ("[" | "&" | "~") => format!(r"\{special}"),
        "--" => r"-\-".to_owned(),
        // A dash after a whole class starts no range.
        class if class.len() > 2 && class.ends_with('-') => {
            format!(r"{}\-", translate_escape(&class[..class.len() - 1]))
        }
        other => translate_escape(other).to_owned(),
    };
    format!("[{}]", INSIDE_CLASS.replace_all(inside, part))
}

fn translate_escape(escape: &str) -> &str {
    match escape {
        r"\w" => "[0-9A-Za-z_]",
        r"\W" => "[^0-9A-Za-z_]",
        r"\d" => "[0-9]",
        r"\D" => "[^0-9]",
        r"\s" => r"[\t\n\f\r ]",
        r"\S" => r"[^\t\n\f\r ]",
        r"\<" => "<",
        r"\>" => ">",
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_expression_matches_what_it_matches_in_go() {
        for (pattern, good, bad) in [
            (r"^[\w-.]+$", "a-b.c", "é"),
            (r"^\d{1,2}\s?$", "12 ", "١"),
            (r"^[a-z[]+$", "a[", "]"),
            (r"^[]&&~]+$", "]&", "a"),
            (r"^[+--]$", ",", "a"),
            (r"^[[:alpha:]-]+$", "a-", "1"),
            (r"^{{.*}}$", "{{a}}", "a"),
            (r"^a{,3}$", "a{,3}", "aa"),
            (r"^\Qa.b\E\<$", "a.b<", "axb<"),
            (r"^\p{L}\x{41}$", "éA", "1A"),
        ] {
            let regex = compile(pattern).expect(pattern);
            assert!(regex.is_match(good) && !regex.is_match(bad), "{pattern}");
        }
    }
}
