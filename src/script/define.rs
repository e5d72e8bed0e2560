//! `define`: a kind of the user's own.

use mlua::Lua;

use super::{
    Session, Values,
    value::{self, Fields},
};
use crate::{
    error::{Error, Result},
    input::suggest,
    template::{Jq, Kind},
};

impl Session {
    pub(super) fn define(&self, _: &Lua, given: Values) -> Result<()> {
        let [name, definition] = given.at_most("define")?;
        let name = value::text("a kind's name", &name)?;
        if name.is_empty() || name.contains(|c: char| c == '/' || c.is_whitespace()) {
            return Err(Error::input(format!("{name:?} cannot name a kind: it becomes part of a metric's name")));
        }
        let fields = Fields::of("a definition", &definition, &["file", "template", "parameters", "states"])?;
        let mut kind = match (fields.optional("file", value::text)?, fields.optional("template", value::text)?) {
            (Some(file), None) => self.kind_from_file(&name, &file)?,
            (None, Some(source)) => Kind::from_jinja(&name, "template", &source)?,
            _ => return Err(Error::input("a definition needs either file or template")),
        };
        if let Some(edit) = fields.optional("parameters", |what, it| self.edit(what, it))? {
            kind.defaults = serde_json::Value::clone(&*kind.parameters(&[edit])?);
        }
        kind.states = fields.optional("states", |what, it| self.states(what, it))?.unwrap_or_default();
        kind.name = name;
        self.catalog.borrow_mut().add([kind]);
        Ok(())
    }

    fn states(&self, what: &str, given: &mlua::Value) -> Result<Vec<(String, Jq)>> {
        let serde_json::Value::Object(states) = value::to_json(what, given)? else {
            return Err(value::wrong(what, "a table from names to jq predicates", given));
        };
        let states = states.into_iter().map(|(name, code)| match code.as_str() {
            _ if matches!(name.as_str(), "gone" | "terminating") || name.contains(['/', '.']) => {
                Err(Error::input(format!("{name:?} cannot name a state")))
            }
            Some(code) => Ok((name, self.jq(code)?)),
            None => Err(Error::input(format!("the state {name:?} must be a jq predicate, as a string"))),
        });
        states.collect()
    }

    /// The file's resource of this name, or its only one.
    fn kind_from_file(&self, name: &str, file: &str) -> Result<Kind> {
        let text = self.read_file(file)?;
        if file.ends_with(".j2") {
            return Kind::from_jinja(name, file, &text);
        }
        let mut kinds = Kind::from_resource_file(file, &text)?;
        match kinds.iter().rposition(|kind| kind.name == name || kinds.len() == 1) {
            Some(position) => Ok(kinds.swap_remove(position)),
            None if kinds.is_empty() => Err(Error::input(format!("{file} has no KwokctlResource"))
                .hint("a minijinja template's name must end in .j2")),
            None => Err(suggest::unknown("resource", name, kinds.iter().map(|kind| &kind.name)).at(file)),
        }
    }

    /// Relative to the scenario, and part of its hash.
    pub(super) fn read_file(&self, file: &str) -> Result<String> {
        let text = self.setup.scenario.read(file)?;
        self.transcript().note_file(file, &text);
        Ok(text)
    }
}
