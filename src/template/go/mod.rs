//! Go templates, as KwokctlResource files and Stages have them.
//!
//! `structure` checks a template's blocks, gotmpl parses it, and `evaluator` runs it with the built-in `functions`,
//! within a `budget`. This module takes no lock. Of its functions, only `Now` and `StartTime` read the clock.

mod budget;
mod evaluator;
mod functions;
mod origin;
mod parse;
#[cfg(test)]
mod properties;
mod structure;
#[cfg(test)]
mod tests;
mod value;

use evaluator::Evaluator;
use functions::{Dialect, Library};
pub(super) use functions::{call_with_json, sprig_and_kwok_names};
use origin::Origin;
use parse::Program;
use serde_json::Value;
use value::Val;

use super::{Member, Network, meter, output};
use crate::{
    error::{Error, Result},
    input::excerpt,
};

pub(super) struct Template {
    program: Program,
    origin: Origin,
}

impl Template {
    /// Parses `source`, which starts on line `first_line` of `file`.
    pub fn new(file: &str, first_line: usize, source: &str) -> Result<Self> {
        let origin = Origin { file: file.to_owned(), first_line, source: source.to_owned() };
        Ok(Self { program: parse::parse(&origin, Dialect::Resource)?, origin })
    }

    /// Parses a template that may call the address functions too.
    pub fn of_stage(place: &str, source: &str) -> Result<Self> {
        let origin = Origin { file: place.to_owned(), first_line: 1, source: source.to_owned() };
        Ok(Self { program: parse::parse(&origin, Dialect::Stage)?, origin })
    }

    /// Runs the template with the member's parameters as its dot, and parses the output as YAML.
    pub fn render(&self, member: &Member<'_>) -> Result<Value> {
        meter::run(|| self.evaluate(member, None))
    }

    /// As [`Template::render`], for a Stage. An empty output gives null.
    pub fn render_in(&self, member: &Member<'_>, network: &dyn Network) -> Result<Value> {
        meter::run(|| self.evaluate(member, Some(network)))
    }

    fn evaluate(&self, member: &Member<'_>, network: Option<&dyn Network>) -> Result<Value> {
        let mut library = Library::new(member);
        library.network = network.map(|network| network as _);
        let mut evaluator = Evaluator::new(&self.program.definitions, library);
        let outcome = evaluator.run(&self.program.body, &Val::from_parameters(member.parameters));
        let text = evaluator.output();

        if let Err(cause) = outcome {
            let error = self.origin.explain(Error::input(excerpt(&cause, 600)), evaluator.line());
            let last_line = text.lines().count();
            return Err(output::with_lines(error, text, last_line, str::to_owned));
        }

        if network.is_some() && text.trim().is_empty() {
            return Ok(Value::Null);
        }
        output::parse(text, str::to_owned).map_err(|fault| {
            let template_line = evaluator.template_line_of(fault.line);
            fault.error.at(self.origin.place(template_line))
        })
    }
}
