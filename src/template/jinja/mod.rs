//! minijinja templates that make YAML.
//!
//! A printed string, list or map never passes through the YAML parser: see `markers`. Templates can call the functions
//! of Go templates, which come from `go`. No loader is set, so a template cannot include a file.

mod convert;
mod helpers;
mod markers;
#[cfg(test)]
mod tests;
mod variables;

use std::io;

use markers::{Filler, Printed};
use minijinja::{AutoEscape, Environment, ErrorKind, UndefinedBehavior, syntax::SyntaxConfig};
use serde_json::Value;
use variables::Variables;

use super::{Member, Rendering, output};
use crate::{
    error::{Error, Result},
    input::{MAX_OBJECT_BYTES, excerpt},
};

/// The number of minijinja's steps that one rendering may take.
const FUEL: u64 = 2_000_000;
const RECURSION_LIMIT: usize = 100;
const TOO_LARGE: &str = "the output is larger than the limit of 3 MiB";

pub(super) struct Template {
    /// Holds the one template, under the name `place`.
    environment: Environment<'static>,
    place: String,
}

impl Template {
    /// Parses `source`. `place` names the template in errors.
    pub fn new(place: &str, source: &str) -> Result<Self> {
        let explain = |error| explain(place, &error);
        let mut environment = Environment::new();

        let syntax = SyntaxConfig::builder().keep_trailing_newline(true).build().map_err(explain)?;
        environment.set_syntax(syntax);
        environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        environment.set_fuel(Some(FUEL));
        environment.set_recursion_limit(RECURSION_LIMIT);
        // An error quotes its line only with this on, and by default it is off in a release build.
        environment.set_debug(true);

        // With any auto-escaping on, minijinja marks a macro's output as safe, so it does not get a second marker.
        environment.set_auto_escape_callback(|_| AutoEscape::Custom("yaml".into()));
        environment.set_formatter(markers::print);
        helpers::add_to(&mut environment);

        environment.add_template_owned(place.to_owned(), source.to_owned()).map_err(explain)?;
        Ok(Self { environment, place: place.to_owned() })
    }

    pub fn render(&self, member: &Member<'_>) -> Result<Rendering> {
        let explain = |error| explain(&self.place, &error);
        let template = self.environment.get_template(&self.place).map_err(explain)?;

        let variables = Variables::of(member);
        let context = minijinja::Value::from_dyn_object(variables.clone());
        let mut output = BoundedBuffer(Vec::new());
        let captured = template.render_captured_to(context, &mut output).map_err(explain)?;

        let text = String::from_utf8_lossy(&output.0);
        let printed = Printed::values_in(captured.state());
        let value = parse_and_fill(&text, printed).map_err(|error| error.at(&self.place))?;

        Ok(Rendering { value, may_vary: variables.was_member_read() })
    }
}

/// Parses a template's output, and puts the printed values in the place of their markers.
fn parse_and_fill(text: &str, printed: &[Value]) -> Result<Value> {
    let readable = |line: &str| Filler::new(printed, MAX_OBJECT_BYTES).fill_text(line).unwrap_or_default();
    let skeleton = output::parse(text, readable).map_err(|fault| fault.error)?;

    Filler::new(printed, 2 * MAX_OBJECT_BYTES).fill_value(skeleton)
}

/// Words minijinja's error, with the template's line where that is known.
///
/// The error is not kept as a source, since its `Debug` form lists variables, which may hold a Secret's data.
fn explain(place: &str, error: &minijinja::Error) -> Error {
    let cause = match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => "the template takes more steps than the limit allows".to_owned(),
        (ErrorKind::WriteFailure, _) => TOO_LARGE.to_owned(),
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => kind.to_string(),
    };
    let explained = Error::input(cause);

    let Some(line) = error.line() else { return explained.at(place) };
    let Some(source) = error.template_source() else { return explained.at(place) };

    let text = source.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    explained.at(format!("{place}:{line}")).detail(format!("> {line:3} | {}", excerpt(text, 160)))
}

/// A buffer that refuses to grow beyond the size of an object.
struct BoundedBuffer(Vec<u8>);

impl io::Write for BoundedBuffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_OBJECT_BYTES {
            return Err(io::Error::other(TOO_LARGE));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
