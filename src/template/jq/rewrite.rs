//! Rewrites parsed jq so that it is metered (see `budget`) and assigns, indexes and calculates as jq does.

use std::mem::take;

use jaq_core::{
    load::{
        lex::StrPart,
        parse::{BinaryOp, Def, Pattern, Term},
    },
    ops::Math,
    path::{Opt, Part, Path},
};

use super::precedence::regroup;

pub(super) type T<'a> = Term<&'a str>;

/// Natives whose result can be much larger than their input, or endless.
const GROWING: [&str; 10] = [
    "range",
    "_tonumber",
    "tojson",
    "fromjson",
    "explode",
    "implode",
    "encode_base64",
    "encode_uri",
    "escape_html",
    "escape_sh",
];

/// Functions that give a float where jq gives a whole number, so that jaq would print `4.0`.
const FLOATING: [&str; 20] = [
    "add",
    "cbrt",
    "exp",
    "exp10",
    "exp2",
    "fabs",
    "fmax",
    "fmin",
    "fmod",
    "hypot",
    "ldexp",
    "log",
    "log10",
    "log2",
    "logb",
    "nearbyint",
    "pow",
    "rint",
    "sqrt",
    "trunc",
];

#[derive(Clone, Copy)]
pub(super) struct Rewrite {
    is_users: bool,
}

fn call<'a>(name: &'a str, arguments: Vec<T<'a>>) -> T<'a> {
    Term::Call(name, arguments)
}

pub(super) fn binary<'a>(left: T<'a>, operator: BinaryOp<&'a str>, right: T<'a>) -> T<'a> {
    Term::BinOp(Box::new(left), operator, Box::new(right))
}

fn bind<'a>(value: T<'a>, variable: &'a str, body: T<'a>) -> T<'a> {
    binary(value, BinaryOp::Pipe(Some(Pattern::Var(variable))), body)
}

/// Bound to a variable, since a native in the pipe itself would not be a path expression.
fn ticked(term: T<'_>) -> T<'_> {
    bind(call("_tick", Vec::new()), "$_tick", term)
}

fn pipe<'a>(left: T<'a>, right: T<'a>) -> T<'a> {
    binary(left, BinaryOp::Pipe(None), right)
}

fn weighed(term: T<'_>) -> T<'_> {
    pipe(term, call("_weigh", Vec::new()))
}

fn arithmetic<'a>(left: T<'a>, operator: Math, right: T<'a>) -> T<'a> {
    weighed(match operator {
        Math::Mul => call("_times", vec![left, right]),
        Math::Div => call("_divide", vec![left, right]),
        Math::Rem => call("_remainder", vec![left, right]),
        _ => binary(left, BinaryOp::Math(operator), right),
    })
}

/// Adds one part to a path. jaq gives null for a key of the wrong type, so such parts go through `compat.jq`.
fn indexed<'a>(base: T<'a>, (part, mode): (Part<T<'a>>, Opt)) -> T<'a> {
    let step = |name, variables: &[&'a str]| {
        let step = call(name, variables.iter().copied().map(Term::Var).collect());
        match mode {
            Opt::Essential => step,
            Opt::Optional => Term::TryCatch(Box::new(step), None),
        }
    };
    let bound = |bound: Option<T<'a>>| bound.unwrap_or_else(|| call("null", Vec::new()));

    match part {
        Part::Index(Term::Str(..)) | Part::Range(None, None) => match base {
            Term::Path(base, Path(mut parts)) => {
                parts.push((part, mode));
                Term::Path(base, Path(parts))
            }
            _ => Term::Path(Box::new(base), Path(vec![(part, mode)])),
        },
        Part::Index(key) => bind(key, "$_key", pipe(base, step("_at", &["$_key"]))),
        Part::Range(from, to) => {
            let slice = pipe(base, step("_slice", &["$_from", "$_to"]));
            bind(bound(from), "$_from", bind(bound(to), "$_to", slice))
        }
    }
}

/// In jq, the state after a step is its last result, or null if it has none. jaq continues from every result.
fn single_state<'a>(name: &str, mut steps: Vec<T<'a>>) -> Vec<T<'a>> {
    let collected = |term| Term::Arr(Some(Box::new(term)));
    let last = || call("_last", Vec::new());
    let items = || indexed(Term::Id, (Part::Range(None, None), Opt::Essential));

    match (name, steps.as_mut_slice()) {
        ("reduce", [_, update]) => *update = pipe(collected(take(update)), last()),
        // The state is the list of the step's results, since each of them is emitted.
        ("foreach", [start, update, ..]) => {
            *start = pipe(take(start), collected(Term::Id));
            *update = collected(pipe(last(), take(update)));
            let extract = if steps.len() > 2 { steps.remove(2) } else { Term::Id };
            steps.push(pipe(items(), extract));
        }
        _ => {}
    }
    steps
}

impl Rewrite {
    /// The library relies on jaq's own assignments and numbers.
    pub const LIBRARY: Self = Self { is_users: false };
    pub const USER: Self = Self { is_users: true };

    pub fn definition(self, definition: Def<&str>) -> Def<&str> {
        Def { body: ticked(self.term(definition.body)), ..definition }
    }

    pub fn term<'a>(self, term: T<'a>) -> T<'a> {
        let boxed = |term: Box<T<'a>>| Box::new(self.term(*term));
        let optional = |term: Option<T<'a>>| term.map(|term| self.term(term));
        let term = if self.is_users { regroup(term) } else { term };

        match term {
            Term::Num(literal) if literal.contains(['.', 'e', 'E']) && self.is_users => weighed(term),
            Term::Id | Term::Num(_) | Term::Break(_) | Term::Var(_) => term,
            Term::Recurse => pipe(term, ticked(Term::Id)),
            Term::Str(_, ref parts) if !parts.iter().any(|part| matches!(part, StrPart::Term(_))) => term,
            Term::Str(format, parts) => {
                let parts = parts.into_iter().map(|part| match part {
                    StrPart::Term(term) => StrPart::Term(self.term(term)),
                    literal => literal,
                });
                weighed(Term::Str(format, parts.collect()))
            }
            Term::Arr(items) => weighed(Term::Arr(items.map(boxed))),
            Term::Obj(entries) => {
                let entries = entries.into_iter().map(|(key, value)| match (self.term(key), optional(value)) {
                    (key @ Term::Str(..), value) | (key, value @ None) => (key, value),
                    (key, value) if self.is_users => (pipe(key, call("_string", Vec::new())), value),
                    entry => entry,
                });
                weighed(Term::Obj(entries.collect()))
            }
            Term::Neg(inner) => Term::Neg(boxed(inner)),
            Term::BinOp(left, operator, right) => self.operation(self.term(*left), operator, self.term(*right)),
            Term::Label(name, body) => Term::Label(name, boxed(body)),
            Term::Fold(name, source, pattern, steps) => {
                let steps = steps.into_iter().map(|step| ticked(self.term(step))).collect();
                let steps = if self.is_users { single_state(name, steps) } else { steps };
                Term::Fold(name, boxed(source), self.pattern(pattern), steps)
            }
            Term::TryCatch(body, handler) => Term::TryCatch(boxed(body), handler.map(boxed)),
            Term::IfThenElse(branches, otherwise) => {
                let branches = branches.into_iter().map(|(test, body)| (self.term(test), self.term(body)));
                Term::IfThenElse(branches.collect(), otherwise.map(boxed))
            }
            Term::Def(definitions, body) => {
                Term::Def(definitions.into_iter().map(|definition| self.definition(definition)).collect(), boxed(body))
            }
            Term::Call(name, arguments) => {
                let call = call(name, arguments.into_iter().map(|argument| self.term(argument)).collect());
                if GROWING.contains(&name) || FLOATING.contains(&name) { weighed(call) } else { call }
            }
            Term::Path(base, Path(parts)) => {
                let parts = parts.into_iter().map(|(part, mode)| match part {
                    Part::Index(index) => (Part::Index(self.term(index)), mode),
                    Part::Range(from, to) => (Part::Range(optional(from), optional(to)), mode),
                });
                if self.is_users {
                    parts.fold(self.term(*base), indexed)
                } else {
                    Term::Path(boxed(base), Path(parts.collect()))
                }
            }
        }
    }

    fn operation<'a>(self, left: T<'a>, operator: BinaryOp<&'a str>, right: T<'a>) -> T<'a> {
        const OPERAND: &str = "$_operand";
        let modify = |paths, update| call("_modify", vec![paths, update]);
        match operator {
            BinaryOp::Pipe(pattern) => binary(left, BinaryOp::Pipe(pattern.map(|it| self.pattern(it))), ticked(right)),
            BinaryOp::Comma => binary(left, operator, ticked(right)),
            BinaryOp::Math(Math::Div | Math::Rem) if !self.is_users => weighed(binary(left, operator, right)),
            BinaryOp::Math(operator) if !self.is_users => arithmetic(left, operator, right),
            _ if !self.is_users => binary(left, operator, right),
            // jq loops over the results of the right operand outermost.
            BinaryOp::Math(operator) => bind(right, OPERAND, arithmetic(left, operator, Term::Var(OPERAND))),
            BinaryOp::Cmp(_) => bind(right, OPERAND, binary(left, operator, Term::Var(OPERAND))),
            BinaryOp::Assign => weighed(call("_assign", vec![left, right])),
            BinaryOp::Update => weighed(modify(left, right)),
            BinaryOp::UpdateMath(operator) => {
                weighed(bind(right, OPERAND, modify(left, arithmetic(Term::Id, operator, Term::Var(OPERAND)))))
            }
            BinaryOp::UpdateAlt => {
                weighed(bind(right, OPERAND, modify(left, binary(Term::Id, BinaryOp::Alt, Term::Var(OPERAND)))))
            }
            BinaryOp::Alt | BinaryOp::Or | BinaryOp::And => binary(left, operator, right),
        }
    }

    fn pattern(self, pattern: Pattern<&str>) -> Pattern<&str> {
        match pattern {
            Pattern::Var(_) => pattern,
            Pattern::Arr(items) => Pattern::Arr(items.into_iter().map(|item| self.pattern(item)).collect()),
            Pattern::Obj(entries) => {
                Pattern::Obj(entries.into_iter().map(|(key, value)| (self.term(key), self.pattern(value))).collect())
            }
        }
    }
}
