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
mod fields;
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

pub(crate) use fields::Fields;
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
/// No object has more values than this, so only an expression without end has further results.
const MAX_RESULTS: usize = 1_000_000;

/// A compiled expression. It is cheap to clone, and equals another with the same text.
#[derive(Clone)]
pub(crate) struct Jq {
    code: Arc<str>,
    filter: Arc<Filter>,
    halts: Arc<Halts>,
    fields_seen: Arc<Fields>,
    /// This is `Some` if the expression is nothing but these keys.
    keys: Option<Arc<[String]>>,
}

/// A value that is converted once for several expressions.
pub(crate) struct JqInput(Val);

impl JqInput {
    pub fn new(value: &Value) -> Self {
        Self(convert::to_jaq(value))
    }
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
        let fields_seen = Arc::new(compile::fields_seen_by(code));
        Ok(Self {
            code: code.into(),
            filter: Arc::new(filter),
            halts: Arc::default(),
            fields_seen,
            keys: plain_keys(code),
        })
    }

    /// An expression that takes a whole object, and runs `code` on its status with the object as `$object`.
    pub fn compile_for_status(code: &str) -> Result<Self> {
        // The line break ends a comment at the end of the code.
        let filter = compile::compile(&format!(". as $object | .status | {code}\n"));
        let filter = filter.map_err(|error| error.at(describe(code)))?;
        let fields_seen = Arc::new(Fields::All);
        Ok(Self { code: code.into(), filter: Arc::new(filter), halts: Arc::default(), fields_seen, keys: None })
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
        let fault = match self.first_results(&JqInput::new(input), 2)?.as_mut_slice() {
            [] => "gave no result",
            [Value::Null] => "gave null",
            [result] => return Ok(result.take()),
            _ => "gave more than one result",
        };

        let error = Error::input(format!("{} {fault}", describe(&self.code)));
        Err(error.hint("an expression must give the whole parameters, as `.a = 1 | .b = 2` does"))
    }

    /// All that the expression can see of its input, such as `status` for `.status | length`.
    pub fn fields_seen(&self) -> &Fields {
        &self.fields_seen
    }

    /// What the expression gives, if it is nothing but keys. Running it would take many times as long.
    pub fn look_up<'a>(&self, input: &'a Value) -> Option<&'a Value> {
        Some(self.keys.as_ref()?.iter().fold(input, |value, key| &value[key]))
    }

    /// The expression's one result, or null if it has none.
    pub fn project(&self, input: &Value) -> Result<Value> {
        let mut results = self.first_results(&JqInput::new(input), 2)?;
        if results.len() > 1 {
            let error = Error::input(format!("{} gave more than one result", describe(&self.code)));
            return Err(error.hint("put it in brackets to get a list, as in `[.spec.containers[].name]`"));
        }
        Ok(results.pop().unwrap_or_default())
    }

    /// Whether there is a first result, and it is neither false nor null.
    pub fn holds_for(&self, input: &JqInput) -> Result<bool> {
        self.check_not_given_up()?;

        let results = self.first_results(input, 1);
        self.count_halt(budget::halt_reason());
        Ok(!matches!(results?.first(), None | Some(Value::Null | Value::Bool(false))))
    }

    /// The results that are not null. An expression that raises an error has none, but one that hits a limit fails.
    pub fn results_or_none(&self, input: &JqInput) -> Result<Vec<Value>> {
        self.check_not_given_up()?;

        let results = self.first_results(input, MAX_RESULTS);
        let limit = budget::halt_reason();
        self.count_halt(limit);

        let mut results = if limit.is_some() { results? } else { results.unwrap_or_default() };
        results.retain(|result| !result.is_null());
        Ok(results)
    }

    fn check_not_given_up(&self) -> Result<()> {
        match self.halts.given_up_at.get() {
            Some(limit) => Err(Error::input(*limit).at(describe(&self.code))),
            None => Ok(()),
        }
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
    fn first_results(&self, input: &JqInput, limit: usize) -> Result<Vec<Value>> {
        meter::run(|| self.evaluate(input, limit)).map_err(|error| error.at(describe(&self.code)))
    }

    fn evaluate(&self, input: &JqInput, limit: usize) -> Result<Vec<Value>> {
        budget::reset();
        let context = Ctx::<Data>::new(&self.filter.lut, Vars::new([]));
        let outputs = self.filter.id.run((context, input.0.clone()));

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
/// The keys of an expression such as `.status.phase`.
fn plain_keys(code: &str) -> Option<Arc<[String]>> {
    let keys = code.trim().strip_prefix('.')?.split('.');
    let is_name = |key: &str| {
        !key.starts_with(|c: char| c.is_ascii_digit()) && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    keys.map(|key| (!key.is_empty() && is_name(key)).then(|| key.to_owned())).collect()
}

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
