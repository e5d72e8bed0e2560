//! jq expressions, on jaq, with jq's results and bounded work.
//!
//! `compile` parses an expression, and `precedence`, `rewrite` and `calls` change its syntax tree. The result calls the
//! natives in `budget`, `natives` and `matching`, and the definitions in `compat.jq` and `builtins.jq`.
//!
//! Of `template`, this module uses only `meter` and `pattern`. The budget is thread-local.

mod budget;
mod calls;
mod compile;
mod convert;
mod matching;
mod natives;
mod precedence;
#[cfg(test)]
mod properties;
mod rewrite;
mod terms;
#[cfg(test)]
mod tests;

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicUsize, Ordering},
};

use jaq_core::{Ctx, Exn, Vars, data::JustLut};
use jaq_json::Val;
use serde_json::Value;

use super::meter::{self, Limit};
use crate::{
    error::{Error, Result},
    input::excerpt,
};

/// Tells jaq that filters run on JSON values and need no other data.
type Data = JustLut<Val>;
type Filter = jaq_core::Filter<Data>;

/// A predicate runs for every event of a watch, so one that reaches a limit this often in a row is not run again.
const MAX_HALTS_IN_A_ROW: usize = 3;

/// A compiled expression. It is cheap to clone, and equals another with the same text.
#[derive(Clone)]
pub(crate) struct Jq {
    code: Arc<str>,
    filter: Arc<Filter>,
    halts: Arc<Halts>,
}

/// How an expression has fared as a predicate.
#[derive(Default)]
struct Halts {
    in_a_row: AtomicUsize,
    /// The limit at which the predicate was given up.
    given_up_at: OnceLock<Limit>,
}

impl Jq {
    pub fn compile(code: &str) -> Result<Self> {
        let filter = compile::compile(code).map_err(|error| error.at(describe(code)))?;
        Ok(Self { code: code.into(), filter: Arc::new(filter), halts: Arc::default() })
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

    /// The expression's one result, or null if it has none.
    pub fn project(&self, input: &Value) -> Result<Value> {
        let mut results = self.first_results(input, 2)?;
        if results.len() > 1 {
            let error = Error::input(format!("{} gave more than one result", describe(&self.code)));
            return Err(error.hint("put it in brackets to get a list, as in `[.spec.containers[].name]`"));
        }
        Ok(results.pop().unwrap_or_default())
    }

    /// Whether there is a first result, and it is neither false nor null.
    pub fn holds_for(&self, input: &Value) -> Result<bool> {
        if let Some(limit) = self.halts.given_up_at.get() {
            return Err(Error::input(*limit).at(describe(&self.code)));
        }

        let results = self.first_results(input, 1);
        self.count_halt(budget::halt_reason());
        Ok(!matches!(results?.first(), None | Some(Value::Null | Value::Bool(false))))
    }

    fn count_halt(&self, reason: Option<Limit>) {
        let Some(limit) = reason else {
            self.halts.in_a_row.store(0, Ordering::Relaxed);
            return;
        };

        let earlier = self.halts.in_a_row.fetch_add(1, Ordering::Relaxed);
        if earlier + 1 >= MAX_HALTS_IN_A_ROW {
            self.halts.given_up_at.get_or_init(|| limit);
        }
    }

    /// Runs the expression with a fresh budget, and stops it after `limit` results.
    fn first_results(&self, input: &Value, limit: usize) -> Result<Vec<Value>> {
        meter::run(|| self.evaluate(input, limit)).map_err(|error| error.at(describe(&self.code)))
    }

    fn evaluate(&self, input: &Value, limit: usize) -> Result<Vec<Value>> {
        budget::reset();
        let context = Ctx::<Data>::new(&self.filter.lut, Vars::new([]));
        let outputs = self.filter.id.run((context, convert::to_jaq(input)));

        let results = outputs.take(limit).map(|output| match output {
            Ok(value) => convert::from_jaq(&value),
            Err(exception) => Err(explain(exception)),
        });
        results.collect()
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
