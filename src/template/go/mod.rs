//! Go templates, as KwokctlResource files have them.

mod budget;
mod functions;
mod machine;
mod structure;
mod value;

use std::collections::HashMap;

pub(super) use functions::{call_with_json, sprig_and_kwok_names};
use gotmpl::{
    TemplateError,
    parse::{Expr, ListNode, Node, Parser, PipeNode},
};
use machine::Machine;
use serde_json::Value;
use value::Val;

use super::{Member, output};
use crate::{
    error::{Error, Result},
    input::{MAX_OBJECT_BYTES, excerpt, suggest},
};

pub(super) struct Template {
    body: ListNode,
    definitions: HashMap<String, ListNode>,
    origin: Origin,
}

/// Where a template stands in its file.
struct Origin {
    file: String,
    first_line: usize,
    source: String,
}

impl Origin {
    fn place(&self, line: usize) -> String {
        format!("{}:{}", self.file, self.first_line + line.saturating_sub(1))
    }

    fn explain(&self, error: Error, line: usize) -> Error {
        let text = self.source.lines().nth(line.saturating_sub(1)).unwrap_or_default();
        error.at(self.place(line)).detail(format!("in: {}", excerpt(text.trim(), 160)))
    }
}

impl Template {
    pub fn new(file: &str, first_line: usize, source: &str) -> Result<Self> {
        let origin = Origin { file: file.to_owned(), first_line, source: source.to_owned() };
        if source.len() > MAX_OBJECT_BYTES {
            return Err(Error::input("the template is larger than the limit of 3 MiB").at(origin.place(1)));
        }
        // kwokctl trims the template, so a block scalar at its end has no final newline.
        let checked =
            structure::checked(source.trim_end()).map_err(|(line, fault)| origin.explain(Error::input(fault), line))?;
        let (body, defined) =
            Parser::new(&checked, "{{", "}}").and_then(Parser::parse).map_err(|error| match error {
                TemplateError::Parse { line, message, .. } | TemplateError::Lex { line, message, .. } => {
                    origin.explain(Error::input(message), line)
                }
                other => Error::input(other.to_string()).at(origin.place(1)),
            })?;
        let mut definitions: HashMap<String, ListNode> = HashMap::new();
        for definition in defined {
            let name = definition.name.to_string();
            match definitions.get(&name).filter(|earlier| !earlier.is_empty_tree()) {
                None => drop(definitions.insert(name, definition.body)),
                Some(_) if definition.body.is_empty_tree() => {}
                Some(_) => {
                    return Err(origin.explain(
                        Error::input(format!("the template {name:?} is defined twice")),
                        definition.pos.line,
                    ));
                }
            }
        }
        let mut unknown = definitions.values().chain([&body]).filter_map(unknown_function).collect::<Vec<_>>();
        unknown.sort_unstable();
        if let Some((line, name)) = unknown.first() {
            let error = suggest::unknown("function", name, functions::names());
            return Err(origin.explain(error, *line));
        }
        Ok(Self { body, definitions, origin })
    }

    pub fn render(&self, member: &Member<'_>) -> Result<Value> {
        let mut machine = Machine::new(&self.definitions, functions::Library::new(member));
        let outcome = machine.run(&self.body, &Val::from_json(member.parameters, |number| Val::Param(number.clone())));
        let text = &machine.output;
        if let Err(cause) = outcome {
            let error = self.origin.explain(Error::input(excerpt(&cause, 600)), machine.line);
            return Err(output::with_lines(error, text, text.lines().count(), str::to_owned));
        }
        output::parse(text, str::to_owned).map_err(|output::OutputError { error, line }| {
            // The last byte of that line, since its indentation may come from the text before an action.
            let offset = text.split_inclusive('\n').take(line).map(str::len).sum::<usize>().saturating_sub(2);
            let origin = machine.origins.iter().rev().find(|(start, ..)| *start <= offset);
            let line = origin.map_or(1, |&(start, line, is_literal)| match is_literal {
                true => line + memchr::memchr_iter(b'\n', &text.as_bytes()[start..offset]).count(),
                false => line,
            });
            error.at(self.origin.place(line))
        })
    }
}

/// The line and name of the first one.
fn unknown_function(list: &ListNode) -> Option<(usize, &str)> {
    fn in_pipe(pipe: &PipeNode) -> Option<(usize, &str)> {
        pipe.commands.iter().flat_map(|command| &command.args).find_map(in_expression)
    }
    fn in_expression(expression: &Expr) -> Option<(usize, &str)> {
        match expression {
            Expr::Identifier(place, name) if !functions::exists(name) => Some((place.line, name)),
            Expr::Pipe(_, pipe) => in_pipe(pipe),
            Expr::Chain(_, base, _) => in_expression(base),
            _ => None,
        }
    }
    list.nodes.iter().find_map(|node| match node {
        Node::List(list) => unknown_function(list),
        Node::Action(action) => in_pipe(&action.pipe),
        Node::If(branch) | Node::Range(branch) | Node::With(branch) => in_pipe(&branch.pipe)
            .or_else(|| unknown_function(&branch.body))
            .or_else(|| unknown_function(branch.else_body.as_ref()?)),
        Node::Template(call) => in_pipe(call.pipe.as_ref()?),
        Node::Define(definition) => unknown_function(&definition.body),
        Node::Text(_) | Node::Break(_) | Node::Continue(_) => None,
    })
}

#[cfg(test)]
mod tests;
