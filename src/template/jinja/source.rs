//! A pass over a template's tokens, which keeps minijinja's compiler from overflowing the stack or doing huge work.

use minijinja::{
    machinery::{Token, tokenize},
    syntax::SyntaxConfig,
};

/// minijinja bounds the nesting of brackets and blocks, but also recurses on each operator and each `elif`.
const MAX_CHAIN: usize = 1000;

/// The compiler calculates with constants, without any fuel, and `[1] * 100000000` is one. Each product gets this
/// variable as a further factor, so that it is left to run time. `program` takes the factor out again.
pub(super) const EXTRA_FACTOR: &str = "__not_constant__";

/// What is wrong with a template's text.
pub(super) struct Fault {
    pub line: usize,
    pub message: String,
}

/// The text to compile in place of `source`. Lines keep their numbers.
pub(super) fn prepare(source: &str, syntax: SyntaxConfig) -> Result<String, Fault> {
    let mut prepared = String::with_capacity(source.len());
    let mut copied_bytes = 0;
    let mut chains = Chains::default();
    let mut previous = Token::BlockEnd;

    // The parser reports a token that cannot be read, and goes no further either.
    for (token, span) in tokenize(source, false, syntax).map_while(Result::ok) {
        chains.update(&previous, &token);
        if chains.open > MAX_CHAIN {
            let message = format!("a chain of operators or of `elif`s is longer than the limit of {MAX_CHAIN}");
            return Err(Fault { line: span.start_line.into(), message });
        }

        // A star at the start of an argument unpacks a list.
        if matches!(token, Token::Mul) && !matches!(previous, Token::ParenOpen | Token::Comma) {
            let start = span.start_offset as usize;
            prepared.extend([&source[copied_bytes..start], "*", EXTRA_FACTOR]);
            copied_bytes = start;
        }
        previous = token;
    }
    Ok(prepared + &source[copied_bytes..])
}

/// Takes the extra factors out of a message that quotes the prepared text.
pub(super) fn restore(message: &str) -> String {
    message.replace(&format!("*{EXTRA_FACTOR}"), "")
}

/// A tag, a pair of brackets or an `if` block that is still open.
#[derive(Default)]
struct Group {
    /// The links since the last comma.
    links: usize,
    /// The most links of an item before the last comma.
    longest: usize,
}

/// Estimates how deep the syntax tree is at the current token, to within a factor of two.
#[derive(Default)]
struct Chains {
    /// The innermost group is last.
    groups: Vec<Group>,
    /// The links of all open groups.
    open: usize,
}

impl Chains {
    fn update(&mut self, previous: &Token<'_>, token: &Token<'_>) {
        let starts_statement = matches!(previous, Token::BlockStart);

        match token {
            // An `if` block's group stays open below those of its tags.
            Token::Ident("if") if starts_statement => self.groups.push(Group::default()),
            Token::Ident("elif") if starts_statement => {
                self.close();
                self.lengthen(|links| links + 1);
                self.groups.push(Group::default());
            }
            Token::Ident("endif") if starts_statement => _ = self.close(),

            Token::VariableStart | Token::BlockStart => self.groups.push(Group::default()),
            Token::VariableEnd | Token::BlockEnd => _ = self.close(),

            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => {
                self.lengthen(|links| links + 1);
                self.groups.push(Group::default());
            }
            Token::ParenClose | Token::BracketClose | Token::BraceClose => {
                let inner = self.close();
                self.lengthen(|links| links.max(inner + 1));
            }
            Token::Comma => {
                let longest = self.close();
                self.groups.push(Group { links: 0, longest });
            }

            Token::Ident("not" | "and" | "or" | "if" | "is" | "in") => self.lengthen(|links| links + 1),
            Token::TemplateData(_) | Token::Ident(_) | Token::Str(_) | Token::String(_) => {}
            Token::Int(_) | Token::Int128(_) | Token::Float(_) => {}
            _ => self.lengthen(|links| links + 1),
        }
    }

    fn lengthen(&mut self, change: impl FnOnce(usize) -> usize) {
        let Some(group) = self.groups.last_mut() else { return };
        let links = change(group.links);
        self.open += links - group.links;
        group.links = links;
    }

    /// Closes the innermost group, and returns the links of its longest item.
    fn close(&mut self) -> usize {
        let group = self.groups.pop().unwrap_or_default();
        self.open -= group.links;
        group.links.max(group.longest)
    }
}
