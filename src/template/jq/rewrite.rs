//! Rewrites parsed jq so that it is metered (see `budget`) and assigns, indexes and calculates as jq does.

use std::mem::take;

use jaq_core::{
    load::{
        lex::StrPart,
        parse::{BinaryOp, Def, Pattern},
    },
    ops::Math,
    path::{Opt, Part, Path},
};

use super::{
    budget::WEIGH,
    calls,
    natives::KEY,
    precedence::regroup,
    terms::{Operator, Term, array, binary, bind, call, checked, pipe, ticked, weighed},
};

/// The variable that holds the right operand of an operator.
const OPERAND: &str = "$_operand";
/// jaq joins the parts of a string recursively, so a string with more is cut in two.
const MAX_STRING_PARTS: usize = 16;

/// Whose code is rewritten.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rewrite {
    /// The built-in definitions are metered, but rely on jaq's own assignments and numbers.
    Library,
    /// A user's expression is metered, and made to behave as in jq.
    User,
}

impl Rewrite {
    pub fn definition(self, definition: Def<&str>) -> Def<&str> {
        let mut body = ticked(self.term(definition.body));

        // A filter argument keeps its caller's variables. Tail calls could chain those without any use of the stack,
        // and jaq frees such a chain recursively.
        let takes_filter = definition.args.iter().any(|name| !name.starts_with('$'));
        if self == Self::User && takes_filter {
            body = pipe(body, Term::Id);
        }
        Def { body, ..definition }
    }

    pub fn term<'a>(self, term: Term<'a>) -> Term<'a> {
        let boxed = |term: Box<Term<'a>>| Box::new(self.term(*term));
        let term = if self == Self::User { regroup(term) } else { term };

        match term {
            // Weighing turns a literal such as `1e3` into an integer.
            Term::Num(literal) if self == Self::User && literal.contains(['.', 'e', 'E']) => weighed(term),
            Term::Id | Term::Num(_) | Term::Break(_) | Term::Var(_) => term,
            Term::Recurse => pipe(term, ticked(Term::Id)),

            Term::Str(format, parts) => self.string(format, parts),
            Term::Arr(items) => weighed(Term::Arr(items.map(boxed))),
            Term::Obj(entries) => {
                let entries = entries.into_iter().map(|(key, value)| match value {
                    Some(value) => (self.object_key(key), Some(self.term(value))),
                    None => (self.term(key), None),
                });
                weighed(Term::Obj(entries.collect()))
            }

            Term::Neg(inner) => Term::Neg(boxed(inner)),
            Term::BinOp(left, operator, right) => self.operation(self.term(*left), operator, self.term(*right)),
            Term::Path(base, path) => self.path(self.term(*base), path),

            Term::Label(name, body) => Term::Label(name, boxed(body)),
            Term::Fold(name, source, pattern, steps) => {
                Term::Fold(name, boxed(source), self.pattern(pattern), self.fold_steps(name, steps))
            }
            Term::TryCatch(body, handler) => {
                // The message of an error quotes values, so it can grow.
                let handler = handler.map(|handler| pipe(call(WEIGH, Vec::new()), self.term(*handler)));
                Term::TryCatch(boxed(body), handler.map(Box::new))
            }
            Term::IfThenElse(branches, otherwise) => {
                let branches = branches.into_iter().map(|(test, body)| (self.term(test), self.term(body)));
                Term::IfThenElse(branches.collect(), otherwise.map(boxed))
            }

            Term::Def(definitions, body) => {
                let definitions = definitions.into_iter().map(|definition| self.definition(definition));
                Term::Def(definitions.collect(), boxed(body))
            }
            Term::Call(name, arguments) => {
                let arguments = arguments.into_iter().map(|argument| self.term(argument));
                match self {
                    Self::Library => calls::in_library(name, arguments.collect()),
                    Self::User => calls::in_expression(name, arguments.collect()),
                }
            }
        }
    }

    /// Weighs a string that has interpolations. A plain literal cannot grow.
    fn string<'a>(self, format: Option<&'a str>, parts: Vec<StrPart<&'a str, Term<'a>>>) -> Term<'a> {
        let is_literal = !parts.iter().any(|part| matches!(part, StrPart::Term(_)));
        if is_literal && parts.len() <= MAX_STRING_PARTS {
            return Term::Str(format, parts);
        }

        let parts = parts.into_iter().map(|part| match part {
            StrPart::Term(term) => StrPart::Term(weighed(self.term(term))),
            literal => literal,
        });
        weighed(balanced_string(format, parts.collect()))
    }

    /// jq refuses a computed key that is not a string, and jaq does not.
    fn object_key(self, key: Term<'_>) -> Term<'_> {
        let key = self.term(key);
        if self == Self::Library || matches!(key, Term::Str(..)) {
            return key;
        }
        pipe(key, call("_string", Vec::new()))
    }

    /// Rewrites the parts of a path, whose `base` has been rewritten.
    fn path<'a>(self, base: Term<'a>, Path(parts): Path<Term<'a>>) -> Term<'a> {
        let bound = |bound: Option<Term<'a>>| bound.map(|term| self.term(term));
        let parts = parts.into_iter().map(|(part, mode)| match part {
            Part::Index(index) => (Part::Index(self.term(index)), mode),
            Part::Range(from, to) => (Part::Range(bound(from), bound(to)), mode),
        });

        match self {
            Self::Library => Term::Path(Box::new(base), Path(parts.collect())),
            Self::User => checked(parts.fold(base, |base, (part, mode)| add_path_part(base, part, mode))),
        }
    }

    /// Rewrites the arguments of a `reduce` or a `foreach`.
    fn fold_steps<'a>(self, name: &str, steps: Vec<Term<'a>>) -> Vec<Term<'a>> {
        let steps = steps.into_iter().map(|step| ticked(self.term(step))).collect();
        match self {
            Self::Library => steps,
            Self::User => with_single_state(name, steps),
        }
    }

    /// Joins two operands that have been rewritten.
    fn operation<'a>(self, left: Term<'a>, operator: Operator<'a>, right: Term<'a>) -> Term<'a> {
        match operator {
            BinaryOp::Pipe(pattern) => {
                let pattern = pattern.map(|pattern| self.pattern(pattern));
                binary(left, BinaryOp::Pipe(pattern), ticked(right))
            }
            BinaryOp::Comma => binary(left, operator, ticked(right)),
            _ if self == Self::Library => library_operation(left, operator, right),
            _ => user_operation(left, operator, right),
        }
    }

    /// A computed key in a pattern is checked like one in a path.
    fn pattern_key(self, key: Term<'_>) -> Term<'_> {
        let key = self.term(key);
        if self == Self::Library || matches!(key, Term::Str(..)) {
            return key;
        }
        call(KEY, vec![key])
    }

    fn pattern(self, pattern: Pattern<&str>) -> Pattern<&str> {
        match pattern {
            Pattern::Var(_) => pattern,
            Pattern::Arr(items) => Pattern::Arr(items.into_iter().map(|item| self.pattern(item)).collect()),
            Pattern::Obj(entries) => {
                let entries = entries.into_iter().map(|(key, value)| (self.pattern_key(key), self.pattern(value)));
                Pattern::Obj(entries.collect())
            }
        }
    }
}

fn balanced_string<'a>(format: Option<&'a str>, mut parts: Vec<StrPart<&'a str, Term<'a>>>) -> Term<'a> {
    if parts.len() <= MAX_STRING_PARTS {
        return Term::Str(format, parts);
    }

    let second_half = parts.split_off(parts.len() / 2);
    parts.shrink_to_fit();
    binary(balanced_string(format, parts), BinaryOp::Math(Math::Add), balanced_string(format, second_half))
}

fn library_operation<'a>(left: Term<'a>, operator: Operator<'a>, right: Term<'a>) -> Term<'a> {
    match operator {
        BinaryOp::Math(Math::Div | Math::Rem) => weighed(binary(left, operator, right)),
        BinaryOp::Math(operator) => arithmetic(left, operator, right),
        _ => binary(left, operator, right),
    }
}

fn user_operation<'a>(left: Term<'a>, operator: Operator<'a>, right: Term<'a>) -> Term<'a> {
    // jq loops over the results of the right operand outermost, so that operand is bound first.
    let operand = Term::Var(OPERAND);
    let modify = |paths, update| call("_modify", vec![paths, update]);

    match operator {
        BinaryOp::Math(operator) => bind(right, OPERAND, arithmetic(left, operator, operand)),
        BinaryOp::Cmp(_) => bind(right, OPERAND, pipe(binary(left, operator, operand), checked(Term::Id))),
        BinaryOp::Assign => weighed(call("_assign", vec![left, right])),
        BinaryOp::Update => weighed(modify(left, right)),
        BinaryOp::UpdateMath(operator) => {
            let update = arithmetic(Term::Id, operator, operand);
            weighed(bind(right, OPERAND, modify(left, update)))
        }
        BinaryOp::UpdateAlt => {
            let update = binary(Term::Id, BinaryOp::Alt, operand);
            weighed(bind(right, OPERAND, modify(left, update)))
        }
        BinaryOp::Pipe(_) | BinaryOp::Comma | BinaryOp::Alt | BinaryOp::Or | BinaryOp::And => {
            binary(left, operator, right)
        }
    }
}

/// Calculates as jq does, and weighs the result.
fn arithmetic<'a>(left: Term<'a>, operator: Math, right: Term<'a>) -> Term<'a> {
    let result = match operator {
        Math::Mul => call("_times", vec![left, right]),
        Math::Div => call("_divide", vec![left, right]),
        Math::Rem => call("_remainder", vec![left, right]),
        _ => binary(left, BinaryOp::Math(operator), right),
    };
    weighed(result)
}

/// Adds one part to a path. jaq gives null for a key of the wrong type, so such parts go through `compat.jq`.
fn add_path_part<'a>(base: Term<'a>, part: Part<Term<'a>>, mode: Opt) -> Term<'a> {
    let step = |name, variables: &[&'a str]| {
        let step = call(name, variables.iter().copied().map(Term::Var).collect());
        match mode {
            Opt::Essential => step,
            Opt::Optional => Term::TryCatch(Box::new(step), None),
        }
    };
    let or_null = |bound: Option<Term<'a>>| bound.unwrap_or_else(|| call("null", Vec::new()));

    match part {
        // jaq treats `.name` and `.[]` as jq does.
        Part::Index(Term::Str(..)) | Part::Range(None, None) => match base {
            Term::Path(base, Path(mut parts)) => {
                parts.push((part, mode));
                Term::Path(base, Path(parts))
            }
            _ => Term::Path(Box::new(base), Path(vec![(part, mode)])),
        },
        Part::Index(key) => {
            let element = pipe(base, step("_at", &["$_key"]));
            bind(key, "$_key", element)
        }
        Part::Range(from, to) => {
            let slice = pipe(base, step("_slice", &["$_from", "$_to"]));
            bind(or_null(from), "$_from", bind(or_null(to), "$_to", slice))
        }
    }
}

/// In jq, the state after a step is its last result, or null if it has none. jaq continues from every result.
fn with_single_state<'a>(name: &str, mut steps: Vec<Term<'a>>) -> Vec<Term<'a>> {
    let last = || call("_last", Vec::new());

    match (name, steps.as_mut_slice()) {
        // `update` becomes `[update] | _last`.
        ("reduce", [_, update]) => *update = pipe(array(take(update)), last()),
        // The state is the list of the step's results, since each of them is emitted.
        ("foreach", [start, update, ..]) => {
            *start = pipe(take(start), array(Term::Id));
            *update = array(pipe(last(), take(update)));

            let extract = if steps.len() > 2 { steps.remove(2) } else { Term::Id };
            let each_result = add_path_part(Term::Id, Part::Range(None, None), Opt::Essential);
            steps.push(pipe(each_result, extract));
        }
        _ => {}
    }
    steps
}
