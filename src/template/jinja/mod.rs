//! minijinja templates that make YAML.
//!
//! A printed string, list or map never passes through the YAML parser: see `markers`. Templates can call the functions
//! of Go templates, which come from `go`. No loader is set, so a template cannot include a file.
//!
//! minijinja's fuel bounds the number of steps, but not what one step does. So `source` checks the text, and `program`
//! compiles it with calls of the `guards`.

mod convert;
mod guards;
mod helpers;
mod markers;
mod program;
#[cfg(test)]
mod properties;
mod scratch;
mod size;
mod source;
#[cfg(test)]
mod tests;
mod variables;

use std::sync::LazyLock;

use markers::{Filler, Printed};
use minijinja::{Environment, ErrorKind, UndefinedBehavior, syntax::SyntaxConfig};
use program::Program;
use serde_json::Value;
use variables::Variables;

use super::{Member, Rendering, meter, output};
use crate::{
    error::{Error, Result},
    input::{MAX_OBJECT_BYTES, excerpt},
};

/// The number of minijinja's steps that one rendering may take. The guards take up to half of them.
const FUEL: u64 = 4_000_000;
const RECURSION_LIMIT: usize = 100;
const TOO_LARGE: &str = "the output is larger than the limit of 3 MiB";
/// To describe an error, minijinja takes time in proportion to the square of the template's size.
const MAX_DESCRIBED_BYTES: usize = 256 << 10;

/// With this, an error also names the value that is undefined.
static DESCRIBING: LazyLock<Environment<'static>> = LazyLock::new(|| new_environment(true));
static TERSE: LazyLock<Environment<'static>> = LazyLock::new(|| new_environment(false));

fn new_environment(describes_errors: bool) -> Environment<'static> {
    let mut environment = Environment::new();

    let syntax = SyntaxConfig::builder().keep_trailing_newline(true).build();
    environment.set_syntax(syntax.expect("the default delimiters are valid"));
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment.set_fuel(Some(FUEL));
    environment.set_recursion_limit(RECURSION_LIMIT);
    environment.set_debug(describes_errors);

    environment.set_formatter(markers::print);
    helpers::add_to(&mut environment);
    guards::add_to(&mut environment);
    environment
}

pub(super) struct Template {
    program: Program,
    origin: Origin,
}

impl Template {
    /// Parses `source`. `place` names the template in errors.
    pub fn new(place: &str, source: &str) -> Result<Self> {
        if source.len() > MAX_OBJECT_BYTES {
            return Err(Error::input("the template is larger than the limit of 3 MiB").at(place));
        }
        let origin = Origin { place: place.to_owned(), source: source.to_owned() };
        let environment = origin.environment();

        let prepared = source::prepare(source, environment.syntax().clone());
        let prepared = prepared.map_err(|fault| origin.at_line(fault.message, fault.line))?;

        let program = Program::compile(environment, place, prepared).map_err(|error| origin.explain(&error))?;
        Ok(Self { program, origin })
    }

    pub fn render(&self, member: &Member<'_>) -> Result<Rendering> {
        meter::run(|| self.evaluate(member))
    }

    fn evaluate(&self, member: &Member<'_>) -> Result<Rendering> {
        let variables = Variables::of(member);
        let context = minijinja::Value::from_dyn_object(variables.clone());

        let mut text = String::with_capacity(self.origin.source.len());
        let outcome = self.program.run(self.origin.environment(), context, &mut text);
        if text.len() > MAX_OBJECT_BYTES {
            return Err(Error::input(TOO_LARGE).at(&self.origin.place));
        }
        let state = outcome.map_err(|error| self.origin.explain(&error))?;

        let value = parse_and_fill(&text, Printed::values_in(&state)).map_err(|error| error.at(&self.origin.place))?;
        Ok(Rendering { value, may_vary: variables.was_member_read() })
    }
}

/// Parses a template's output, and puts the printed values in the place of their markers.
fn parse_and_fill(text: &str, printed: &[Value]) -> Result<Value> {
    let readable = |line: &str| Filler::new(printed, MAX_OBJECT_BYTES).fill_text(line).unwrap_or_default();
    let skeleton = output::parse(text, readable).map_err(|fault| fault.error)?;

    Filler::new(printed, 2 * MAX_OBJECT_BYTES).fill_value(skeleton)
}

/// A template as its author wrote it, which errors quote.
struct Origin {
    place: String,
    source: String,
}

impl Origin {
    fn environment(&self) -> &'static Environment<'static> {
        if self.source.len() > MAX_DESCRIBED_BYTES { &TERSE } else { &DESCRIBING }
    }

    /// Words minijinja's error, with the template's line where that is known.
    ///
    /// The error is not kept as a source, since its `Debug` form lists variables, which may hold a Secret's data.
    fn explain(&self, error: &minijinja::Error) -> Error {
        let cause = match (error.kind(), error.detail()) {
            (ErrorKind::OutOfFuel, _) => "the template takes more steps than the limit allows".to_owned(),
            (kind, Some(detail)) => format!("{kind}: {}", excerpt(&source::restore(detail), 600)),
            (kind, None) => kind.to_string(),
        };

        match error.line() {
            Some(line) => self.at_line(cause, line),
            None => Error::input(cause).at(&self.place),
        }
    }

    fn at_line(&self, cause: String, line: usize) -> Error {
        let text = self.source.lines().nth(line.saturating_sub(1)).unwrap_or_default();
        Error::input(cause).at(format!("{}:{line}", self.place)).detail(format!("> {line:3} | {}", excerpt(text, 160)))
    }
}
