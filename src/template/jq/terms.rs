//! Builds the terms of jaq's syntax tree. Each comment gives the term as jq code.

use jaq_core::load::parse::{self, BinaryOp, Pattern};

pub(super) type Term<'a> = parse::Term<&'a str>;
pub(super) type Operator<'a> = BinaryOp<&'a str>;

/// `name(arguments)`
pub(super) fn call<'a>(name: &'a str, arguments: Vec<Term<'a>>) -> Term<'a> {
    Term::Call(name, arguments)
}

/// `left operator right`
pub(super) fn binary<'a>(left: Term<'a>, operator: Operator<'a>, right: Term<'a>) -> Term<'a> {
    Term::BinOp(Box::new(left), operator, Box::new(right))
}

/// `left | right`
pub(super) fn pipe<'a>(left: Term<'a>, right: Term<'a>) -> Term<'a> {
    binary(left, BinaryOp::Pipe(None), right)
}

/// `value as $variable | body`
pub(super) fn bind<'a>(value: Term<'a>, variable: &'a str, body: Term<'a>) -> Term<'a> {
    binary(value, BinaryOp::Pipe(Some(Pattern::Var(variable))), body)
}

/// `[term]`
pub(super) fn array(term: Term<'_>) -> Term<'_> {
    Term::Arr(Some(Box::new(term)))
}

/// `_tick as $_tick | term`, which charges the budget for evaluating a term.
///
/// The tick is bound to a variable, since a native in the pipe itself would not be a path expression.
pub(super) fn ticked(term: Term<'_>) -> Term<'_> {
    bind(call("_tick", Vec::new()), "$_tick", term)
}

/// `term | _weigh`, which charges the budget for the size of each result, and makes a whole float an integer.
pub(super) fn weighed(term: Term<'_>) -> Term<'_> {
    pipe(term, call("_weigh", Vec::new()))
}
