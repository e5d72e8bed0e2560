//! CEL, the language of a definition's validation rules and of a webhook's match conditions. `stage` has kwok's
//! dialect of it.
//!
//! The crates `cel` and `kube-cel` parse and evaluate it. `source`, `rewrite`, `functions` and `corrections` close
//! the gaps between them and Kubernetes' dialect.
//!
//! This module only computes, and its one lock guards the cache of compiled expressions.

mod corrections;
mod functions;
mod reach;
mod rewrite;
mod source;
mod stage;
#[cfg(test)]
mod tests;
mod types;
mod values;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, LazyLock},
};

pub(super) use kube_cel::cel::Value;
use kube_cel::cel::{Context, ExecutionError, IdedExpr, parser::Parser};
pub(super) use reach::within_reach;
pub(crate) use stage::{StageExpression, StageValue};
pub(super) use values::{optional, typed, untyped};

use super::compiled::Cache;

const MAX_EXPRESSION_BYTES: usize = 16 << 10;
const MAX_CACHED: usize = 10_000;

/// Why an expression cannot be run.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Unfit {
    /// kube-apiserver refuses it too.
    Invalid(String),
    /// It may be right, but needs something that this server lacks.
    Unsupported(String),
}

#[derive(Debug)]
pub(super) struct Program {
    expression: IdedExpr,
    reaches: Vec<reach::Reach>,
    /// The rule uses `oldSelf`.
    pub is_transition: bool,
}

type Compiled = Result<Arc<Program>, Unfit>;

pub(super) fn compile(text: &str) -> Compiled {
    static CACHE: LazyLock<Cache<Compiled>> = LazyLock::new(|| Cache::new(MAX_CACHED));

    if text.len() > MAX_EXPRESSION_BYTES {
        return Err(Unfit::Unsupported(format!("it is longer than {MAX_EXPRESSION_BYTES} bytes")));
    }
    CACHE.get_or_compile(text, || parse(text).map(Arc::new))
}

fn parse(text: &str) -> Result<Program, Unfit> {
    let mut expression = parse_unchanged(text)?;
    rewrite::rewrite(&mut expression)?;
    Ok(Program::new(expression))
}

fn parse_unchanged(text: &str) -> Result<IdedExpr, Unfit> {
    // The parser panics on some syntax errors.
    match catch_unwind(|| Parser::new().enable_optional_syntax(true).parse(&source::respell(text))) {
        Ok(Ok(expression)) => Ok(expression),
        Ok(Err(errors)) => Err(Unfit::Invalid(errors.to_string())),
        Err(_) => Err(Unfit::Invalid("syntax error".into())),
    }
}

impl Program {
    fn new(mut expression: IdedExpr) -> Self {
        let mut reaches = Vec::new();
        reach::collect(&mut expression, &mut reaches);

        let is_transition = expression.references().has_variable("oldSelf");
        Self { expression, reaches, is_transition }
    }

    /// The paths into `self` and `oldSelf` beyond which the rule may see everything.
    pub fn reaches(&self) -> impl Iterator<Item = &[String]> {
        self.reaches.iter().map(Vec::as_slice)
    }
}

/// The variables that expressions see.
pub(super) struct Scope(Context<'static>);

impl Scope {
    pub fn new() -> Self {
        Self(functions::LIBRARY.new_inner_scope())
    }

    pub fn set(&mut self, name: &str, value: Value) {
        self.0.add_variable_from_value(name, value);
    }

    /// An error is in the words of Kubernetes' own evaluator, where clients may look for those.
    pub fn evaluate(&self, program: &Program) -> Result<Value, String> {
        functions::start_clock();

        // The evaluator panics on some arguments, such as a time that is out of range.
        match catch_unwind(AssertUnwindSafe(|| self.0.resolve(&program.expression))) {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(ExecutionError::NoSuchKey(key))) => Err(format!("no such key: {key}")),
            Ok(Err(ExecutionError::NoSuchOverload)) => Err("no such overload".into()),
            Ok(Err(error)) => Err(crate::input::excerpt(&error.to_string(), 200).to_string()),
            Err(_) => Err("the expression cannot be evaluated".into()),
        }
    }

    pub fn test(&self, condition: &Program) -> Result<bool, String> {
        match self.evaluate(condition)? {
            Value::Bool(holds) => Ok(holds),
            _ => Err("the expression must evaluate to a bool".into()),
        }
    }
}
