//! Kinds, their parameters, and the objects that their templates make. No I/O.

mod address;
mod blueprint;
mod builtin;
mod jinja;
mod jq;
mod parameters;
mod stamp;

use std::{collections::BTreeMap, sync::Arc};

pub(crate) use address::{Addresses, add_to_ip};
pub(crate) use blueprint::{Blueprint, GroupName, MAX_REPLICAS};
pub(crate) use jq::Jq;
pub(crate) use parameters::Edit;
use serde_json::Value;
pub(crate) use stamp::Stamp;

use crate::{
    error::{Error, Result},
    input::{excerpt, suggest, yaml},
};

/// What a template is told about the object that it makes.
struct Member<'a> {
    name: &'a str,
    namespace: &'a str,
    index: u64,
    parameters: &'a Value,
    addresses: &'a Addresses,
}

/// A name that `scale` takes: a template with its default parameters.
pub(crate) struct Kind {
    pub name: String,
    pub source: String,
    defaults: Value,
    template: jinja::Template,
    is_builtin: bool,
}

impl Kind {
    /// The defaults with `edits` applied in order.
    pub fn parameters(&self, edits: &[Edit]) -> Result<Arc<Value>> {
        let parameters = edits.iter().try_fold(self.defaults.clone(), |so_far, edit| edit.apply(so_far))?;
        if self.is_builtin {
            return builtin::check(&self.name, &self.defaults, parameters).map(Arc::new);
        }
        Ok(Arc::new(parameters))
    }

    fn render(&self, member: &Member<'_>) -> Result<Value> {
        self.template.render(member)
    }
}

#[derive(Clone)]
pub(crate) struct Catalog {
    kinds: BTreeMap<String, Arc<Kind>>,
}

impl Catalog {
    pub fn builtin() -> Self {
        Self { kinds: builtin::kinds().map(|kind| (kind.name.clone(), Arc::new(kind))).collect() }
    }

    pub fn kind(&self, name: &str) -> Result<Arc<Kind>> {
        self.kinds.get(name).cloned().ok_or_else(|| suggest::unknown("kind", name, self.kinds.keys()))
    }
}

/// The one object in a template's output. `readable` turns a line of it into what the user should see.
fn parse_output(text: &str, readable: impl Fn(&str) -> String) -> Result<Value> {
    let near = |error: Error, line: usize| {
        let lines = (1usize..).zip(text.lines()).skip(line.saturating_sub(3)).take(5);
        lines.fold(error, |error, (number, content)| {
            let mark = if number == line { '>' } else { ' ' };
            error.detail(format!("{mark} {number:3} | {}", excerpt(&readable(content), 160)))
        })
    };
    let mut documents = yaml::documents(text)
        .map_err(|error| near(Error::input(format!("the output is not valid YAML: {error}")), error.line))?;
    match documents.as_mut_slice() {
        [] => Err(Error::input("the output is empty")),
        [only] => Ok(only.value.take()),
        [_, second, ..] => {
            let error = Error::input(format!("the output has a second YAML document at line {}", second.line));
            Err(near(error, second.line).hint("a kind makes one object: give the other a kind of its own"))
        }
    }
}
