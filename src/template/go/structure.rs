//! A pass before gotmpl's parser, for two things that it does unlike Go: it takes a missing or
//! stray `end` in silence, and a comment that trims on one side trims on both.

use crate::input::MAX_DEPTH;

/// What is wrong with a template's structure.
pub(super) struct Fault {
    pub line: usize,
    pub message: String,
}

/// Checks that the blocks match, and turns each comment into an action that does nothing. Lines keep their numbers.
pub(super) fn prepare(source: &str) -> Result<String, Fault> {
    let mut prepared = String::with_capacity(source.len());
    let mut blocks = OpenBlocks::default();
    let mut rest = source;
    let mut line = 1;

    while let Some((text, after_braces)) = rest.split_once("{{") {
        prepared += text;
        line += text.matches('\n').count();
        let fault = |message: String| Fault { line, message };

        let Some(action) = Action::read(after_braces) else {
            return Err(fault("this action is not closed".to_owned()));
        };

        if let Some(after_comment) = action.after_comment() {
            prepared += &action.without_comment(after_comment).map_err(fault)?;
        } else {
            blocks.update(action.body, line).map_err(fault)?;
            prepared.extend(["{{", action.whole, "}}"]);
        }

        line += action.newlines();
        rest = &after_braces[action.whole.len() + "}}".len()..];
    }

    blocks.check_all_closed()?;
    Ok(prepared + rest)
}

/// The text between `{{` and `}}`.
struct Action<'a> {
    whole: &'a str,
    /// The text without the `-` that trims on the left.
    body: &'a str,
    trims_left: bool,
}

impl<'a> Action<'a> {
    /// Reads the action that starts right after a `{{`. The result is `None` if it is not closed.
    fn read(text: &'a str) -> Option<Self> {
        let trims_left = text.strip_prefix('-').is_some_and(|rest| rest.starts_with([' ', '\t', '\r', '\n']));
        let start = usize::from(trims_left);
        let end = start + find_closing_braces(&text[start..])?;
        Some(Self { whole: &text[..end], body: &text[start..end], trims_left })
    }

    fn newlines(&self) -> usize {
        self.body.matches('\n').count()
    }

    /// The text after the `*/`, if this action is a comment.
    fn after_comment(&self) -> Option<&'a str> {
        let comment = self.body.trim_start().strip_prefix("/*")?;
        let (_, after) = comment.split_once("*/")?;
        Some(after)
    }

    /// An empty `if` that has this comment's lines and trims on the same sides.
    fn without_comment(&self, after_comment: &str) -> Result<String, String> {
        let right_trim = after_comment.trim();
        if !matches!(right_trim, "" | "-") {
            return Err("a comment must end right before }}".to_owned());
        }

        let left_trim = if self.trims_left { "- " } else { "" };
        let newlines = "\n".repeat(self.newlines());
        Ok(["{{", left_trim, "if false", &newlines, "}}{{end ", right_trim, "}}"].concat())
    }
}

/// The offset of the first `}}` that is in no string or comment.
fn find_closing_braces(body: &str) -> Option<usize> {
    let is_comment = body.trim_start().starts_with("/*");
    let mut at = if is_comment { body.find("*/")? } else { 0 };

    let bytes = body.as_bytes();
    let mut open_quote = None;
    loop {
        match (open_quote, *bytes.get(at)?) {
            (None, b'}') if bytes.get(at + 1) == Some(&b'}') => return Some(at),
            (None, quote @ (b'"' | b'\'' | b'`')) => open_quote = Some(quote),
            (Some(b'"' | b'\''), b'\\') => at += 1,
            (Some(quote), byte) if byte == quote => open_quote = None,
            _ => {}
        }
        at += 1;
    }
}

struct Block<'a> {
    /// The word that opened the block, or `else if` for an `else` with a condition.
    keyword: &'a str,
    line: usize,
}

impl Block<'_> {
    fn is_else(&self) -> bool {
        self.keyword.starts_with("else")
    }
}

/// The blocks that have no `end` yet, innermost last. An `else if` nests in the parser, so each `else` counts as one.
#[derive(Default)]
struct OpenBlocks<'a>(Vec<Block<'a>>);

impl<'a> OpenBlocks<'a> {
    /// Opens or closes the block that `action` calls for, and fails if its keyword is out of place.
    fn update(&mut self, action: &'a str, line: usize) -> Result<(), String> {
        let mut words = action.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_');
        let keyword = words.next().unwrap_or_default();
        let innermost = self.0.last().map(|block| block.keyword);

        match keyword {
            "define" if innermost.is_some() => return Err("define must be at the top level".into()),
            "if" | "range" | "with" | "define" | "block" => self.0.push(Block { keyword, line }),
            "else" if matches!(innermost, Some("if" | "range" | "with" | "else if")) => {
                let has_condition = words.any(|word| !word.is_empty());
                let keyword = if has_condition { "else if" } else { "else" };
                self.0.push(Block { keyword, line });
            }
            "end" if innermost.is_some() => self.close(),
            "else" | "end" => return Err(format!("this {keyword} belongs to nothing")),
            "break" | "continue" if !self.is_in_range() => return Err(format!("{keyword} is outside any range")),
            _ => {}
        }

        if self.0.len() > MAX_DEPTH {
            return Err(format!("blocks nest deeper than the limit of {MAX_DEPTH}"));
        }
        Ok(())
    }

    /// One `end` closes a block together with all its `else` branches.
    fn close(&mut self) {
        while let Some(block) = self.0.pop() {
            if !block.is_else() {
                break;
            }
        }
    }

    /// A `block` is a template of its own, so a `range` around it does not count.
    fn is_in_range(&self) -> bool {
        let mut in_this_template = self.0.iter().rev().take_while(|block| block.keyword != "block");
        in_this_template.any(|block| block.keyword == "range")
    }

    fn check_all_closed(&self) -> Result<(), Fault> {
        match self.0.iter().rfind(|block| !block.is_else()) {
            Some(block) => Err(Fault { line: block.line, message: format!("this {} has no end", block.keyword) }),
            None => Ok(()),
        }
    }
}
