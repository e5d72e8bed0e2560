//! jq expressions, on jaq, with jq's results and bounded work.
//!
//! `compile` parses an expression, and `precedence` and `rewrite` change its syntax tree. The result calls the natives
//! in `budget`, `natives` and `matching`, and the definitions in `compat.jq` and `builtins.jq`.
//!
//! This module uses nothing else of `template`, and takes no lock. The budget and a cache of regular expressions are
//! thread-local.

mod budget;
mod compile;
mod convert;
mod matching;
mod natives;
mod precedence;
mod rewrite;
mod terms;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use jaq_core::{Ctx, Exn, Vars, data::JustLut};
use jaq_json::Val;
use serde_json::Value;

use crate::{
    error::{Error, Result},
    input::excerpt,
};

/// Tells jaq that filters run on JSON values and need no other data.
type Data = JustLut<Val>;
type Filter = jaq_core::Filter<Data>;

/// A compiled expression. It is cheap to clone, and equals another with the same text.
#[derive(Clone)]
pub(crate) struct Jq {
    code: Arc<str>,
    filter: Arc<Filter>,
}

impl Jq {
    pub fn compile(code: &str) -> Result<Self> {
        let filter = compile::compile(code).map_err(|error| error.at(describe(code)))?;
        Ok(Self { code: code.into(), filter: Arc::new(filter) })
    }

    /// The error to show when an expression fails on a Secret. jq's own message quotes the values involved.
    pub fn failure_on_secret() -> Error {
        Error::input("a jq expression failed on a Secret, and its message is left out, since it may quote the content")
    }

    pub fn source(&self) -> &str {
        &self.code
    }

    /// The expression's one result. No result, several results and null are errors, since none can be parameters.
    pub fn transform(&self, input: &Value) -> Result<Value> {
        let fault = match self.first_results(input, 2)?.as_mut_slice() {
            [] => "gave no result",
            [Value::Null] => "gave null",
            [result] => return Ok(result.take()),
            _ => "gave more than one result",
        };

        let error = Error::input(format!("{} {fault}", describe(&self.code)));
        Err(error.hint("an expression must give the whole parameters, as `.a = 1 | .b = 2` does"))
    }

    /// Whether there is a first result, and it is neither false nor null.
    pub fn holds_for(&self, input: &Value) -> Result<bool> {
        let results = self.first_results(input, 1)?;
        Ok(!matches!(results.first(), None | Some(Value::Null | Value::Bool(false))))
    }

    /// Runs the expression with a fresh budget, and stops it after `limit` results.
    fn first_results(&self, input: &Value, limit: usize) -> Result<Vec<Value>> {
        budget::reset();
        let context = Ctx::<Data>::new(&self.filter.lut, Vars::new([]));
        let outputs = self.filter.id.run((context, convert::to_jaq(input)));

        let results = outputs.take(limit).map(|output| match output {
            Ok(value) => convert::from_jaq(&value),
            Err(exception) => Err(explain(exception)),
        });
        results.collect::<Result<_>>().map_err(|error| error.at(describe(&self.code)))
    }
}

impl PartialEq for Jq {
    fn eq(&self, other: &Self) -> bool {
        self.code == other.code
    }
}

/// Names an expression in errors.
fn describe(code: &str) -> String {
    format!("jq expression `{}`", excerpt(code, 120))
}

/// Words what ended an expression: an error that it raised, a limit, or a `halt` of its own.
fn explain(exception: Exn<'_, Val>) -> Error {
    match exception.get_err() {
        Ok(error) => Error::input(excerpt(&error.to_string(), 300)),
        Err(_) => Error::input(budget::halt_reason().unwrap_or("it halted")),
    }
}
