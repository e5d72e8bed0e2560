//! Runs a parsed Go template.
//!
//! gotmpl has its own evaluator, but its maps cannot change in place, its errors have no line, and
//! it cannot bound memory.

use std::{
    collections::HashMap,
    fmt::{Display, Write},
};

use gotmpl::parse::{BranchNode, CommandNode, Expr, ListNode, Node, Number, PipeNode, TemplateNode};

use super::{
    budget::check_size,
    functions::Library,
    value::{Outcome, Val},
};
use crate::input::MAX_DEPTH;

const STEPS_PER_NODE: usize = 2;
/// Variables are searched one by one, and this many cost a step.
const VARIABLES_PER_STEP: usize = 64;

/// What runs after a node.
enum Flow {
    Next,
    Break,
    Continue,
}

struct Variable<'a> {
    name: &'a str,
    value: Val,
}

/// One pass through the body of a `range`.
struct Iteration {
    key: Val,
    element: Val,
}

/// A piece of the output, and where in the template it came from.
struct Piece {
    /// The piece's offset in the output, in bytes.
    start: usize,
    template_line: usize,
    source: Source,
}

enum Source {
    /// The template's literal text, whose lines match those of the output.
    Text,
    Action,
}

/// The state of one rendering.
pub(super) struct Evaluator<'a> {
    definitions: &'a HashMap<String, ListNode>,
    library: Library<'a>,
    /// The variables that are in scope, innermost last.
    variables: Vec<Variable<'a>>,
    /// The number of node lists that are being run inside each other.
    depth: usize,
    line: usize,
    output: String,
    pieces: Vec<Piece>,
}

impl<'a> Evaluator<'a> {
    pub fn new(definitions: &'a HashMap<String, ListNode>, library: Library<'a>) -> Self {
        Self {
            definitions,
            library,
            variables: Vec::new(),
            depth: 0,
            line: 1,
            output: String::new(),
            pieces: Vec::new(),
        }
    }

    /// Runs a template, which sees none of its caller's variables.
    pub fn run(&mut self, body: &'a ListNode, dot: &Val) -> Outcome<()> {
        let root = Variable { name: "$", value: dot.clone() };
        let callers_variables = std::mem::replace(&mut self.variables, vec![root]);
        self.run_list(body, dot)?;
        self.variables = callers_variables;
        Ok(())
    }

    /// The text that has been written so far.
    pub fn output(&self) -> &str {
        &self.output
    }

    /// The template's line that ran last, which is where an error happened.
    pub fn line(&self) -> usize {
        self.line
    }

    /// The template's line that wrote a line of the output. Both are counted from 1.
    pub fn template_line_of(&self, output_line: usize) -> usize {
        // The byte before the newline decides, since the line's indentation may come from the text before an action.
        let line_end: usize = self.output.split_inclusive('\n').take(output_line).map(str::len).sum();
        let offset = line_end.saturating_sub(2);

        let Some(piece) = self.pieces.iter().rfind(|piece| piece.start <= offset) else { return 1 };
        match piece.source {
            Source::Action => piece.template_line,
            Source::Text => {
                let before = &self.output.as_bytes()[piece.start..offset];
                piece.template_line + memchr::memchr_iter(b'\n', before).count()
            }
        }
    }

    fn emit(&mut self, text: impl Display, source: Source) -> Outcome<()> {
        self.pieces.push(Piece { start: self.output.len(), template_line: self.line, source });
        _ = write!(self.output, "{text}");
        check_size(self.output.len())
    }

    /// Runs nodes in a scope of their own, up to the first `break`, `continue` or error.
    fn run_list(&mut self, list: &'a ListNode, dot: &Val) -> Outcome<Flow> {
        if self.depth == MAX_DEPTH {
            return Err(format!("templates nest deeper than the limit of {MAX_DEPTH}"));
        }
        self.depth += 1;
        let scope = self.variables.len();

        let mut flow = Ok(Flow::Next);
        for node in &list.nodes {
            flow = self.run_node(node, dot);
            if !matches!(flow, Ok(Flow::Next)) {
                break;
            }
        }

        self.variables.truncate(scope);
        self.depth -= 1;
        flow
    }

    fn run_node(&mut self, node: &'a Node, dot: &Val) -> Outcome<Flow> {
        self.library.budget.spend(STEPS_PER_NODE)?;

        match node {
            Node::Text(text) => {
                // The parser gives the line on which a text ends, before any trimming.
                self.line = text.pos.line.saturating_sub(text.text.matches('\n').count());
                self.emit(&text.text, Source::Text)?;
            }
            Node::Action(action) => self.run_action(&action.pipe, dot)?,
            Node::Template(call) => self.run_definition(call, dot)?,
            Node::Define(_) => {}

            Node::List(list) => return self.run_list(list, dot),
            Node::If(branch) | Node::With(branch) | Node::Range(branch) => {
                // Variables that the condition declares end with the block.
                let scope = self.variables.len();
                let flow = self.run_branch(node, branch, dot)?;
                self.variables.truncate(scope);
                return Ok(flow);
            }
            Node::Break(_) => return Ok(Flow::Break),
            Node::Continue(_) => return Ok(Flow::Continue),
        }
        Ok(Flow::Next)
    }

    /// Prints a pipeline's value, unless the pipeline sets a variable.
    fn run_action(&mut self, pipe: &'a PipeNode, dot: &Val) -> Outcome<()> {
        let value = self.eval_pipeline(pipe, dot)?;
        if !pipe.decl.is_empty() {
            return Ok(());
        }
        if value.is_nil() {
            return self.emit("<no value>", Source::Action);
        }

        self.library.budget.weigh(&value)?;
        self.emit(value, Source::Action)
    }

    /// Runs `{{ template "name" argument }}`.
    fn run_definition(&mut self, call: &'a TemplateNode, dot: &Val) -> Outcome<()> {
        let argument = match &call.pipe {
            Some(pipe) => self.eval_pipeline(pipe, dot)?,
            None => Val::Nil,
        };

        self.line = call.pos.line;
        let Some(body) = self.definitions.get(call.name.as_str()) else {
            return Err(format!("no template {:?} is defined", call.name));
        };
        self.run(body, &argument)
    }

    /// Runs the body of an `if`, a `with` or a `range`, or else its `else`.
    fn run_branch(&mut self, node: &Node, branch: &'a BranchNode, dot: &Val) -> Outcome<Flow> {
        let value = self.eval_pipeline(&branch.pipe, dot)?;
        match node {
            Node::If(_) if value.is_true() => return self.run_list(&branch.body, dot),
            Node::With(_) if value.is_true() => return self.run_list(&branch.body, &value),
            Node::Range(_) => {
                let has_run = self.run_range(branch, &value)?;
                if has_run {
                    return Ok(Flow::Next);
                }
            }
            _ => {}
        }

        match &branch.else_body {
            Some(body) => self.run_list(body, dot),
            None => Ok(Flow::Next),
        }
    }

    /// Runs the body for each element of `over`, and returns whether there was any.
    fn run_range(&mut self, branch: &'a BranchNode, over: &Val) -> Outcome<bool> {
        let names = &branch.pipe.decl;
        let iterations: Box<dyn Iterator<Item = Iteration>> = match over {
            Val::Nil => return Ok(false),
            Val::List(items) => {
                let numbered = (0i64..).zip(items.iter());
                Box::new(numbered.map(|(index, item)| Iteration { key: index.into(), element: item.clone() }))
            }
            Val::Map(map) => {
                // The loop goes over a copy, since its body may change the map.
                self.library.budget.spend(map.borrow().len())?;
                let entries = map.borrow().clone();
                Box::new(entries.into_iter().map(|(key, element)| Iteration { key: key.into(), element }))
            }
            Val::Int(_) | Val::Param(_) if names.len() < 2 => {
                let numbers = 0..over.int()?;
                Box::new(numbers.map(|number| Iteration { key: Val::Nil, element: number.into() }))
            }
            _ => return Err(format!("range cannot iterate over this {}", over.kind())),
        };

        let mut has_run = false;
        for Iteration { key, element } in iterations {
            has_run = true;
            self.library.budget.spend(1)?;

            // The last variable gets the element, and one before it gets the key.
            for (name, value) in names.iter().rev().zip([&element, &key]) {
                *self.variable(name)? = value.clone();
            }

            let flow = self.run_list(&branch.body, &element)?;
            if let Flow::Break = flow {
                break;
            }
        }
        Ok(has_run)
    }

    /// The innermost variable of this name.
    fn variable(&mut self, name: &str) -> Outcome<&mut Val> {
        self.library.budget.spend(self.variables.len() / VARIABLES_PER_STEP)?;

        match self.variables.iter_mut().rfind(|variable| variable.name == name) {
            Some(variable) => Ok(&mut variable.value),
            None => Err(format!("undefined variable {name}")),
        }
    }

    /// Evaluates `a | b | c`, and declares or assigns the pipeline's variables.
    fn eval_pipeline(&mut self, pipe: &'a PipeNode, dot: &Val) -> Outcome {
        let mut piped = None;
        for command in &pipe.commands {
            piped = Some(self.eval_command(command, dot, piped)?);
        }
        let value = piped.unwrap_or_default();

        for name in &pipe.decl {
            if pipe.is_assign {
                *self.variable(name)? = value.clone();
            } else {
                self.variables.push(Variable { name, value: value.clone() });
            }
        }
        Ok(value)
    }

    /// `piped` is the value of the command before this one in the pipeline.
    fn eval_command(&mut self, command: &'a CommandNode, dot: &Val, piped: Option<Val>) -> Outcome {
        self.line = command.pos.line;

        match command.args.as_slice() {
            [Expr::Identifier(_, name), arguments @ ..] => self.eval_call(name, arguments, dot, piped),
            [Expr::Nil(_)] if piped.is_none() => Err("nil is not a command".into()),
            [only] if piped.is_none() => self.eval_operand(only, dot),
            _ => Err("only a function can take arguments".into()),
        }
    }

    /// Calls a function, with the piped value as its last argument.
    fn eval_call(&mut self, name: &str, arguments: &'a [Expr], dot: &Val, piped: Option<Val>) -> Outcome {
        let mut values = Vec::with_capacity(arguments.len() + 1);
        for argument in arguments {
            let value = self.eval_operand(argument, dot)?;

            let short_circuits = matches!((name, value.is_true()), ("and", false) | ("or", true));
            if short_circuits {
                return Ok(value);
            }
            values.push(value);
        }
        values.extend(piped);

        self.library.call(name, &values)
    }

    fn eval_operand(&mut self, expression: &'a Expr, dot: &Val) -> Outcome {
        self.library.budget.spend(1)?;

        match expression {
            Expr::Nil(_) => Ok(Val::Nil),
            Expr::Bool(_, flag) => Ok((*flag).into()),
            Expr::Number(_, Number::Int(number)) => Ok((*number).into()),
            Expr::Number(_, Number::Uint(number)) => Err(format!("{number} overflows int")),
            Expr::Number(_, Number::Float(number)) => Ok((*number).into()),
            Expr::String(_, text) => {
                self.library.budget.spend_on_text(text)?;
                Ok((**text).into())
            }

            Expr::Identifier(_, name) => self.eval_call(name, &[], dot, None),
            Expr::Pipe(_, pipe) => self.eval_pipeline(pipe, dot),

            Expr::Dot(_) => Ok(dot.clone()),
            Expr::Field(_, fields) => follow_fields(dot.clone(), fields),
            Expr::Variable(_, name, fields) => follow_fields(self.variable(name)?.clone(), fields),
            Expr::Chain(_, base, fields) => follow_fields(self.eval_operand(base, dot)?, fields),
        }
    }
}

/// Evaluates `value.a.b`. A missing key gives nil, and so does any field of nil.
fn follow_fields(mut value: Val, fields: &[impl AsRef<str>]) -> Outcome {
    for field in fields {
        let field = field.as_ref();
        value = match value {
            Val::Nil => Val::Nil,
            Val::Map(map) => map.borrow().get(field).cloned().unwrap_or_default(),
            other => return Err(format!("a {} has no field {field}", other.kind())),
        };
    }
    Ok(value)
}
