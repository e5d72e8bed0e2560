//! Turns the text of an expression into a jaq filter: checks its size, parses it, rewrites it and links the library.

use std::sync::LazyLock;

use jaq_core::{
    Compiler,
    compile::Undefined,
    load::{Arena, File, Lexer, Loader, Parser, lex::Token, parse::Def},
    native::Fun,
};

use super::{Data, Filter, budget, fields::Fields, matching, natives, precedence, rewrite::Rewrite, terms::Term};
use crate::{
    error::{Error, Result},
    input::{MAX_DEPTH, MAX_OBJECT_BYTES, excerpt},
};

/// Parsing and compiling recurse on operators, so this bound on characters limits their number.
const MAX_CODE_OUTSIDE_STRINGS: usize = 4096;
/// These natives are left out, so that an expression's result does not depend on environment variables or stdin.
const IMPURE: [&str; 3] = ["env", "input", "inputs"];
/// The name under which the user's expression is defined.
const EXPRESSION: &str = "_expression";

/// The definitions that every expression can call. Ours come last, and so hide jaq's of the same name.
static PRELUDE: LazyLock<Vec<Def<&'static str>>> = LazyLock::new(|| {
    let mut definitions: Vec<_> = jaq_core::defs().chain(jaq_std::defs()).chain(jaq_json::defs()).collect();
    for source in [include_str!("compat.jq"), include_str!("builtins.jq")] {
        let parsed = jaq_core::load::parse(source, |parser| parser.defs());
        definitions.extend(parsed.expect("the library parses"));
    }

    definitions.into_iter().map(|definition| Rewrite::Library.definition(definition)).collect()
});

/// What `code` can see of its input.
pub(super) fn fields_seen_by(code: &str) -> Fields {
    let Ok(term) = parse(code) else { return Fields::All };

    let mut fields = Fields::default();
    fields.add_seen_by(&term);
    fields
}

/// Compiles `code`. jaq's errors borrow from the code, so none can be kept as a source.
pub(super) fn compile(code: &str) -> Result<Filter> {
    check_size(code)?;
    let body = Rewrite::User.term(parse(code)?);

    // A loaded module's body cannot be rewritten, so the expression goes in as a definition that the module calls.
    let expression = Def { name: EXPRESSION, args: Vec::new(), body };
    let loader = Loader::new(PRELUDE.iter().cloned().chain([expression]));
    let arena = Arena::default();
    let Ok(modules) = loader.load(&arena, File { code: EXPRESSION, path: () }) else {
        return Err(Error::input("it cannot be loaded"));
    };

    let compiler = Compiler::default().with_funs(all_natives());
    compiler.compile(modules).map_err(|errors| {
        let first = errors.iter().flat_map(|(_, errors)| errors).next();
        match first {
            // A bare word is most often a string that lost its quotes.
            Some((name, Undefined::Filter(0))) => with_quoting_hint(format!("{name} is not defined")),
            Some((name, what)) => Error::input(format!("the {} {name} is not defined", what.as_str())),
            None => Error::input("it cannot be compiled"),
        }
    })
}

fn all_natives() -> impl Iterator<Item = Fun<Data>> {
    let of_jaq = jaq_core::funs().chain(jaq_std::funs()).chain(jaq_json::funs());
    let ours = budget::natives().into_iter().chain(natives::natives()).chain([matching::native()]);
    of_jaq.chain(ours).filter(|(name, ..)| !IMPURE.contains(name))
}

fn parse(code: &str) -> Result<Term<'_>> {
    let mut tokens = Lexer::new(code).lex().map_err(|errors| {
        let (expected, found) = &errors[0];
        syntax_error(expected.as_str(), found)
    })?;
    tokens.iter_mut().for_each(precedence::keep_parentheses);

    Parser::new(&tokens).parse(|parser| parser.term()).map_err(|errors| {
        let (expected, found) = &errors[0];
        syntax_error(expected.as_str(), Token::opt_as_str(*found, code))
    })
}

fn syntax_error(expected: &str, found: &str) -> Error {
    match found {
        "" => with_quoting_hint(format!("expected {expected} at the end")),
        _ => with_quoting_hint(format!("expected {expected} at `{}`", excerpt(found, 20))),
    }
}

fn with_quoting_hint(message: String) -> Error {
    let hint = r#"a string needs double quotes, kept from the shell by single quotes: '.image="nginx"'"#;
    Error::input(message).hint(hint)
}

/// Refuses code that would overflow the stack of the recursive parser.
fn check_size(code: &str) -> Result<()> {
    if code.len() > MAX_OBJECT_BYTES {
        return Err(Error::input("it is longer than the limit of 3 MiB"));
    }

    // The brackets and quotes that are open, innermost last.
    let mut open = Vec::new();
    let mut size = 0;

    let mut characters = code.chars();
    while let Some(character) = characters.next() {
        let in_string = open.last() == Some(&'"');
        if !in_string && !character.is_whitespace() {
            size += 1;
        }

        match character {
            '\\' if in_string => {
                let escaped = characters.next();
                if escaped == Some('(') {
                    open.push('(');
                }
            }
            '"' if in_string => drop(open.pop()),
            _ if in_string => {}
            '"' | '(' | '[' | '{' => open.push(character),
            ')' | ']' | '}' => drop(open.pop()),
            '#' => characters = after_comment(characters.as_str()).chars(),
            _ => {}
        }

        if open.len() > MAX_DEPTH {
            return Err(Error::input(format!("it nests deeper than the limit of {MAX_DEPTH}")));
        }
        if size > MAX_CODE_OUTSIDE_STRINGS {
            let message =
                format!("it is longer than the limit of {MAX_CODE_OUTSIDE_STRINGS} characters outside strings");
            return Err(Error::input(message).hint("split it into several expressions"));
        }
    }
    Ok(())
}

/// The code after a comment, which runs to the first line that does not end in an odd number of backslashes.
fn after_comment(mut code: &str) -> &str {
    while let Some((line, rest)) = code.split_once('\n') {
        let line = line.strip_suffix('\r').unwrap_or(line);
        let backslashes = line.len() - line.trim_end_matches('\\').len();
        if backslashes % 2 == 0 {
            return rest;
        }
        code = rest;
    }
    ""
}
