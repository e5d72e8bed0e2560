//! Parses a Go template, and refuses one that defines a name twice or calls an unknown function.

use std::collections::HashMap;

use gotmpl::{
    TemplateError,
    parse::{DefineNode, Expr, ListNode, Node, Parser, PipeNode},
};

use super::{functions::Dialect, origin::Origin, structure};
use crate::{
    error::{Error, Result},
    input::{MAX_OBJECT_BYTES, excerpt, suggest},
};

/// A parsed template.
pub(super) struct Program {
    pub body: ListNode,
    /// The templates that `define` and `block` named.
    pub definitions: HashMap<String, ListNode>,
}

pub(super) fn parse(origin: &Origin, dialect: Dialect) -> Result<Program> {
    if origin.source.len() > MAX_OBJECT_BYTES {
        return Err(Error::input("the template is larger than the limit of 3 MiB").at(origin.place(1)));
    }

    // kwokctl trims the template, so a block scalar at its end has no final newline.
    let source = origin.source.trim_end();
    let source = structure::prepare(source).map_err(|fault| origin.explain(Error::input(fault.message), fault.line))?;

    let parsed = Parser::new(&source, "{{", "}}").and_then(Parser::parse);
    let (body, defined) = parsed.map_err(|cause| syntax_error(origin, cause))?;

    let program = Program { body, definitions: definitions_by_name(origin, defined)? };
    check_functions(origin, &program, dialect)?;
    Ok(program)
}

fn syntax_error(origin: &Origin, cause: TemplateError) -> Error {
    let error = match &cause {
        TemplateError::Parse { line, message, .. } | TemplateError::Lex { line, message, .. } => {
            origin.explain(Error::input(message), *line)
        }
        other => Error::input(other.to_string()).at(origin.place(1)),
    };
    error.with_source(cause)
}

/// As in Go, a name may be defined again as long as only one of its bodies is not empty.
fn definitions_by_name(origin: &Origin, defined: Vec<DefineNode>) -> Result<HashMap<String, ListNode>> {
    let mut definitions: HashMap<String, ListNode> = HashMap::new();
    for definition in defined {
        let name = definition.name.to_string();
        let has_body = definitions.get(&name).is_some_and(|earlier| !earlier.is_empty_tree());

        if !has_body {
            definitions.insert(name, definition.body);
        } else if !definition.body.is_empty_tree() {
            let error = Error::input(format!("the template {name:?} is defined twice"));
            return Err(origin.explain(error, definition.pos.line));
        }
    }
    Ok(definitions)
}

/// A call of a function that does not exist. Calls order by their line.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct UnknownCall<'a> {
    line: usize,
    name: &'a str,
}

/// Reports the first unknown function, even in a branch that never runs.
fn check_functions(origin: &Origin, program: &Program, dialect: Dialect) -> Result<()> {
    let bodies = program.definitions.values().chain([&program.body]);
    let Some(call) = bodies.filter_map(|body| unknown_in_list(body, dialect)).min() else { return Ok(()) };

    let error = suggest::unknown("function", &excerpt(call.name, 60), dialect.names());
    Err(origin.explain(error, call.line))
}

fn unknown_in_list(list: &ListNode, dialect: Dialect) -> Option<UnknownCall<'_>> {
    list.nodes.iter().find_map(|node| unknown_in_node(node, dialect))
}

fn unknown_in_node(node: &Node, dialect: Dialect) -> Option<UnknownCall<'_>> {
    match node {
        Node::List(list) => unknown_in_list(list, dialect),
        Node::Action(action) => unknown_in_pipe(&action.pipe, dialect),
        Node::If(branch) | Node::Range(branch) | Node::With(branch) => unknown_in_pipe(&branch.pipe, dialect)
            .or_else(|| unknown_in_list(&branch.body, dialect))
            .or_else(|| unknown_in_list(branch.else_body.as_ref()?, dialect)),
        Node::Template(call) => unknown_in_pipe(call.pipe.as_ref()?, dialect),
        Node::Define(definition) => unknown_in_list(&definition.body, dialect),
        Node::Text(_) | Node::Break(_) | Node::Continue(_) => None,
    }
}

fn unknown_in_pipe(pipe: &PipeNode, dialect: Dialect) -> Option<UnknownCall<'_>> {
    pipe.commands
        .iter()
        .flat_map(|command| &command.args)
        .find_map(|expression| unknown_in_expression(expression, dialect))
}

fn unknown_in_expression(expression: &Expr, dialect: Dialect) -> Option<UnknownCall<'_>> {
    match expression {
        Expr::Identifier(place, name) if !dialect.has(name) => Some(UnknownCall { line: place.line, name }),
        Expr::Pipe(_, pipe) => unknown_in_pipe(pipe, dialect),
        Expr::Chain(_, base, _) => unknown_in_expression(base, dialect),
        _ => None,
    }
}
