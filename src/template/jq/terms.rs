//! Builds the terms of jaq's syntax tree. Each comment gives the term as jq code.

use jaq_core::load::parse::{self, BinaryOp, Pattern};

use super::budget::{CHECK, TICK, WEIGH};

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

/// `!tick | term`, which charges the budget for evaluating a term.
pub(super) fn ticked(term: Term<'_>) -> Term<'_> {
    pipe(call(TICK, Vec::new()), term)
}

/// `!check | term`, which checks the meter before a term whose work may depend on the size of a value.
pub(super) fn checked(term: Term<'_>) -> Term<'_> {
    pipe(call(CHECK, Vec::new()), term)
}

/// `term | !weigh`, which charges the budget for the size of each result, and makes a whole float an integer.
pub(super) fn weighed(term: Term<'_>) -> Term<'_> {
    pipe(term, call(WEIGH, Vec::new()))
}
