//! Go templates, as KwokctlResource files have them.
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
use functions::Library;
pub(super) use functions::{call_with_json, sprig_and_kwok_names};
use origin::Origin;
use parse::Program;
use serde_json::Value;
use value::Val;

use super::{Member, meter, output};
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
        let program = parse::parse(&origin)?;
        Ok(Self { program, origin })
    }

    /// Runs the template with the member's parameters as its dot, and parses the output as YAML.
    pub fn render(&self, member: &Member<'_>) -> Result<Value> {
        meter::run(|| self.evaluate(member))
    }

    fn evaluate(&self, member: &Member<'_>) -> Result<Value> {
        let mut evaluator = Evaluator::new(&self.program.definitions, Library::new(member));
        let outcome = evaluator.run(&self.program.body, &Val::from_parameters(member.parameters));
        let text = evaluator.output();

        if let Err(cause) = outcome {
            let error = self.origin.explain(Error::input(excerpt(&cause, 600)), evaluator.line());
            let last_line = text.lines().count();
            return Err(output::with_lines(error, text, last_line, str::to_owned));
        }

        output::parse(text, str::to_owned).map_err(|fault| {
            let template_line = evaluator.template_line_of(fault.line);
            fault.error.at(self.origin.place(template_line))
        })
    }
}
