//! Rewrites parsed jq so that it is metered (see `budget`) and assigns as jq does (see `compat.jq`).

use jaq_core::{
    load::{
        lex::StrPart,
        parse::{BinaryOp, Def, Pattern, Term},
    },
    ops::Math,
    path::{Part, Path},
};

type T<'a> = Term<&'a str>;

/// Natives whose result can be much larger than their input, or endless.
const GROWING: [&str; 9] =
    ["range", "tojson", "fromjson", "explode", "implode", "encode_base64", "encode_uri", "escape_html", "escape_sh"];

#[derive(Clone, Copy)]
pub(super) struct Rewrite {
    is_users: bool,
}

fn call<'a>(name: &'a str, arguments: Vec<T<'a>>) -> T<'a> {
    Term::Call(name, arguments)
}

fn binary<'a>(left: T<'a>, operator: BinaryOp<&'a str>, right: T<'a>) -> T<'a> {
    Term::BinOp(Box::new(left), operator, Box::new(right))
}

fn bind<'a>(value: T<'a>, variable: &'a str, body: T<'a>) -> T<'a> {
    binary(value, BinaryOp::Pipe(Some(Pattern::Var(variable))), body)
}

/// Bound to a variable, since a native in the pipe itself would not be a path expression.
fn ticked(term: T<'_>) -> T<'_> {
    bind(call("_tick", Vec::new()), "$_tick", term)
}

fn weighed(term: T<'_>) -> T<'_> {
    binary(term, BinaryOp::Pipe(None), call("_weigh", Vec::new()))
}

fn arithmetic<'a>(left: T<'a>, operator: Math, right: T<'a>) -> T<'a> {
    weighed(match operator {
        Math::Mul => call("_times", vec![left, right]),
        Math::Rem => call("_remainder", vec![left, right]),
        _ => binary(left, BinaryOp::Math(operator), right),
    })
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
        match term {
            Term::Num(literal) if literal.contains(['.', 'e', 'E']) && self.is_users => weighed(term),
            Term::Id | Term::Num(_) | Term::Break(_) | Term::Var(_) => term,
            Term::Recurse => binary(term, BinaryOp::Pipe(None), ticked(Term::Id)),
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
                weighed(Term::Obj(entries.into_iter().map(|(key, value)| (self.term(key), optional(value))).collect()))
            }
            Term::Neg(inner) => Term::Neg(boxed(inner)),
            Term::BinOp(left, operator, right) => self.operation(self.term(*left), operator, self.term(*right)),
            Term::Label(name, body) => Term::Label(name, boxed(body)),
            Term::Fold(name, source, pattern, steps) => {
                let steps = steps.into_iter().map(|step| ticked(self.term(step)));
                Term::Fold(name, boxed(source), self.pattern(pattern), steps.collect())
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
                if GROWING.contains(&name) { weighed(call) } else { call }
            }
            Term::Path(base, Path(parts)) => {
                let parts = parts.into_iter().map(|(part, mode)| match part {
                    Part::Index(index) => (Part::Index(self.term(index)), mode),
                    Part::Range(from, to) => (Part::Range(optional(from), optional(to)), mode),
                });
                Term::Path(boxed(base), Path(parts.collect()))
            }
        }
    }

    fn operation<'a>(self, left: T<'a>, operator: BinaryOp<&'a str>, right: T<'a>) -> T<'a> {
        const OPERAND: &str = "$_operand";
        let modify = |paths, update| call("_modify", vec![paths, update]);
        match operator {
            BinaryOp::Pipe(pattern) => binary(left, BinaryOp::Pipe(pattern.map(|it| self.pattern(it))), ticked(right)),
            BinaryOp::Comma => binary(left, operator, ticked(right)),
            BinaryOp::Math(Math::Rem) if !self.is_users => weighed(binary(left, operator, right)),
            BinaryOp::Math(operator) => arithmetic(left, operator, right),
            _ if !self.is_users => binary(left, operator, right),
            BinaryOp::Assign => weighed(call("_assign", vec![left, right])),
            BinaryOp::Update => weighed(modify(left, right)),
            BinaryOp::UpdateMath(operator) => {
                weighed(bind(right, OPERAND, modify(left, arithmetic(Term::Id, operator, Term::Var(OPERAND)))))
            }
            BinaryOp::UpdateAlt => {
                weighed(bind(right, OPERAND, modify(left, binary(Term::Id, BinaryOp::Alt, Term::Var(OPERAND)))))
            }
            BinaryOp::Alt | BinaryOp::Or | BinaryOp::And | BinaryOp::Cmp(_) => binary(left, operator, right),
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
