//! Runs a parsed Go template.
//!
//! gotmpl has its own evaluator, but its maps cannot change in place, its errors have no line, and
//! it cannot bound memory.

use std::{collections::HashMap, fmt::Write};

use gotmpl::parse::{BranchNode, CommandNode, Expr, ListNode, Node, Number, PipeNode};

use super::{
    budget::room_for,
    functions::Library,
    value::{Outcome, Val},
};
use crate::input::MAX_DEPTH;

enum Flow {
    Next,
    Break,
    Continue,
}

pub(super) struct Machine<'a> {
    definitions: &'a HashMap<String, ListNode>,
    library: Library<'a>,
    variables: Vec<(&'a str, Val)>,
    depth: usize,
    pub output: String,
    /// The template's line that is being run.
    pub line: usize,
    /// For each piece of the output: where it starts, its line in the template, and whether it is literal text.
    pub origins: Vec<(usize, usize, bool)>,
}

impl<'a> Machine<'a> {
    pub fn new(definitions: &'a HashMap<String, ListNode>, library: Library<'a>) -> Self {
        Self {
            definitions,
            library,
            variables: Vec::new(),
            depth: 0,
            output: String::new(),
            line: 1,
            origins: Vec::new(),
        }
    }

    /// A template sees none of its caller's variables.
    pub fn run(&mut self, body: &'a ListNode, dot: &Val) -> Outcome<()> {
        let outer = std::mem::replace(&mut self.variables, vec![("$", dot.clone())]);
        self.list(body, dot)?;
        self.variables = outer;
        Ok(())
    }

    fn list(&mut self, list: &'a ListNode, dot: &Val) -> Outcome<Flow> {
        if self.depth == MAX_DEPTH {
            return Err(format!("templates nest deeper than the limit of {MAX_DEPTH}"));
        }
        self.depth += 1;
        let scope = self.variables.len();
        let mut flows = list.nodes.iter().map(|node| self.node(node, dot));
        let flow = flows.find(|flow| !matches!(flow, Ok(Flow::Next))).unwrap_or(Ok(Flow::Next));
        self.variables.truncate(scope);
        self.depth -= 1;
        flow
    }

    fn emit(&mut self, text: impl std::fmt::Display, is_literal: bool) -> Outcome<()> {
        self.origins.push((self.output.len(), self.line, is_literal));
        _ = write!(self.output, "{text}");
        room_for(self.output.len())
    }

    fn node(&mut self, node: &'a Node, dot: &Val) -> Outcome<Flow> {
        self.library.budget.spend(2)?;
        match node {
            Node::List(list) => return self.list(list, dot),
            Node::Text(text) => {
                // The parser gives the line on which a text ends, before any trimming.
                self.line = text.pos.line.saturating_sub(text.text.matches('\n').count());
                self.emit(&text.text, true)?;
            }
            Node::Action(action) => match self.pipeline(&action.pipe, dot)? {
                _ if !action.pipe.decl.is_empty() => {}
                Val::Nil => self.emit("<no value>", false)?,
                value => self.library.budget.weigh(&value).and_then(|()| self.emit(value, false))?,
            },
            Node::If(branch) | Node::With(branch) | Node::Range(branch) => {
                let scope = self.variables.len();
                let flow = self.branch(node, branch, dot)?;
                self.variables.truncate(scope);
                return Ok(flow);
            }
            Node::Template(call) => {
                let argument = call.pipe.as_ref().map(|pipe| self.pipeline(pipe, dot)).transpose()?;
                self.line = call.pos.line;
                let body = self
                    .definitions
                    .get(call.name.as_str())
                    .ok_or_else(|| format!("no template {:?} is defined", call.name))?;
                self.run(body, &argument.unwrap_or_default())?;
            }
            Node::Define(_) => {}
            Node::Break(_) => return Ok(Flow::Break),
            Node::Continue(_) => return Ok(Flow::Continue),
        }
        Ok(Flow::Next)
    }

    fn branch(&mut self, node: &Node, branch: &'a BranchNode, dot: &Val) -> Outcome<Flow> {
        let value = self.pipeline(&branch.pipe, dot)?;
        match node {
            Node::If(_) if value.is_true() => return self.list(&branch.body, dot),
            Node::With(_) if value.is_true() => return self.list(&branch.body, &value),
            Node::Range(_) if self.range(branch, &value)? => return Ok(Flow::Next),
            _ => {}
        }
        branch.else_body.as_ref().map_or(Ok(Flow::Next), |body| self.list(body, dot))
    }

    /// Says whether there was anything to range over.
    fn range(&mut self, branch: &'a BranchNode, over: &Val) -> Outcome<bool> {
        let names = &branch.pipe.decl;
        let steps: Box<dyn Iterator<Item = (Val, Val)>> = match over {
            Val::Nil => return Ok(false),
            Val::List(items) => Box::new((0i64..).map(Val::from).zip(items.iter().cloned())),
            Val::Map(map) => {
                self.library.budget.spend(map.borrow().len())?;
                Box::new(map.borrow().clone().into_iter().map(|(key, entry)| (key.into(), entry)))
            }
            Val::Int(_) | Val::Param(_) if names.len() < 2 => Box::new((0..over.int()?).map(|n| (Val::Nil, n.into()))),
            _ => return Err(format!("range cannot iterate over this {}", over.kind())),
        };
        let mut has_run = false;
        for (key, element) in steps {
            has_run = true;
            self.library.budget.spend(1)?;
            for (name, value) in names.iter().rev().zip([&element, &key]) {
                *self.variable(name)? = value.clone();
            }
            if let Flow::Break = self.list(&branch.body, &element)? {
                break;
            }
        }
        Ok(has_run)
    }

    fn variable(&mut self, name: &str) -> Outcome<&mut Val> {
        self.library.budget.spend(self.variables.len() / 64)?;
        let found = self.variables.iter_mut().rev().find(|(known, _)| *known == name);
        found.map(|(_, value)| value).ok_or_else(|| format!("undefined variable {name}"))
    }

    fn pipeline(&mut self, pipe: &'a PipeNode, dot: &Val) -> Outcome {
        let value = pipe
            .commands
            .iter()
            .try_fold(None, |piped, command| self.command(command, dot, piped).map(Some))?
            .unwrap_or_default();
        for name in &pipe.decl {
            if pipe.is_assign {
                *self.variable(name)? = value.clone();
            } else {
                self.variables.push((name, value.clone()));
            }
        }
        Ok(value)
    }

    fn command(&mut self, command: &'a CommandNode, dot: &Val, piped: Option<Val>) -> Outcome {
        self.line = command.pos.line;
        match (command.args.as_slice(), &piped) {
            ([Expr::Identifier(_, name), arguments @ ..], _) => self.call(name, arguments, dot, piped),
            ([Expr::Nil(_)], None) => Err("nil is not a command".into()),
            ([only], None) => self.operand(only, dot),
            _ => Err("only a function can take arguments".into()),
        }
    }

    fn call(&mut self, name: &str, arguments: &'a [Expr], dot: &Val, piped: Option<Val>) -> Outcome {
        let mut values = Vec::with_capacity(arguments.len() + 1);
        for argument in arguments {
            let value = self.operand(argument, dot)?;
            if matches!((name, value.is_true()), ("and", false) | ("or", true)) {
                return Ok(value);
            }
            values.push(value);
        }
        values.extend(piped);
        self.library.call(name, &values)
    }

    fn operand(&mut self, expression: &'a Expr, dot: &Val) -> Outcome {
        self.library.budget.spend(1)?;
        let (base, fields) = match expression {
            Expr::Dot(_) => return Ok(dot.clone()),
            Expr::Identifier(_, name) => return self.call(name, &[], dot, None),
            Expr::String(_, text) => return self.library.budget.spend(text.len() / 16).map(|()| (**text).into()),
            Expr::Number(_, Number::Int(number)) => return Ok((*number).into()),
            Expr::Number(_, Number::Uint(number)) => return Err(format!("{number} overflows int")),
            Expr::Number(_, Number::Float(number)) => return Ok((*number).into()),
            Expr::Bool(_, flag) => return Ok((*flag).into()),
            Expr::Nil(_) => return Ok(Val::Nil),
            Expr::Pipe(_, pipe) => return self.pipeline(pipe, dot),
            Expr::Field(_, fields) => (dot.clone(), fields),
            Expr::Variable(_, name, fields) => (self.variable(name)?.clone(), fields),
            Expr::Chain(_, base, fields) => (self.operand(base, dot)?, fields),
        };
        fields.iter().try_fold(base, |value, field| match value {
            Val::Nil => Ok(Val::Nil),
            Val::Map(map) => Ok(map.borrow().get(field.as_str()).cloned().unwrap_or_default()),
            other => Err(format!("a {} has no field {field}", other.kind())),
        })
    }
}
