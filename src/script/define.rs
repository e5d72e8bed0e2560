//! `define`: a kind of the user's own, or more states for one that exists.

use mlua::{Lua, Value};

use super::{
    Session,
    binding::Values,
    json,
    value::{self, Fields},
};
use crate::{
    error::{Error, Result},
    input::{suggest, yaml},
    load::export,
    stage::StageFiles,
    template::{Kind, StateDefinition},
};

impl Session {
    pub(super) fn define(&self, _: &Lua, given: Values) -> Result<()> {
        let [name, definition] = given.at_most("define")?;
        let name = value::text("a kind's name", &name)?;
        if name.is_empty() || name.contains(|c: char| c == '/' || c.is_whitespace()) {
            return Err(Error::input(format!("{name:?} cannot name a kind: it becomes part of a metric's name")));
        }

        let fields = Fields::of("a definition", &definition, &["file", "template", "object", "parameters", "states"])?;
        let mut kind = self.kind_to_start_from(&name, &fields)?;

        if let Some(edit) = fields.optional("parameters", |what, given| self.edit(what, given))? {
            let defaults = kind.parameters(&[edit])?;
            kind.defaults = serde_json::Value::clone(&defaults);
        }
        for state in fields.optional("states", |what, given| self.states(what, given))?.unwrap_or_default() {
            kind.states.retain(|earlier| earlier.name != state.name);
            kind.states.push(state);
        }
        kind.name = name;

        self.declared.spend_on_text(&kind.name)?;
        self.declared.spend_on_program(&kind.source)?;
        self.declared.spend_on_value(&kind.defaults)?;
        self.catalog.borrow_mut().add([kind]);
        Ok(())
    }

    fn kind_to_start_from(&self, name: &str, fields: &Fields) -> Result<Kind> {
        let file = fields.optional("file", value::text)?;
        let template = fields.optional("template", value::text)?;
        let object = fields.optional("object", json::from_lua)?;

        let needs_one = || Error::input("a definition needs either file or template or object");
        match (file, template, object) {
            (Some(file), None, None) => self.kind_from_file(name, &file),
            (None, Some(template), None) => Kind::from_jinja(name, "template", &template),
            (None, None, Some(object)) => self.kind_from_object(name, "object", object),
            (None, None, None) => self
                .catalog
                .borrow()
                .get(name)
                .map(|known| Kind::clone(known))
                .ok_or_else(|| needs_one().hint(format!("there is no kind {name:?} to change"))),
            _ => Err(needs_one()),
        }
    }

    fn kind_from_object(&self, name: &str, place: &str, mut object: serde_json::Value) -> Result<Kind> {
        if !object["apiVersion"].is_string() || !object["kind"].is_string() {
            return Err(Error::input(format!("{place} must be an object with an apiVersion and a kind")));
        }
        if object["items"].is_array() {
            return Err(Error::input(format!("{place} is a list of objects, and a kind is made from one")));
        }

        if export::detach(&mut object) == export::Owners::Dropped {
            self.setup.context.audit.warn(format!("{place} is an export, so its ownerReferences are left out"));
        }
        Ok(Kind::from_object(name, object))
    }

    fn states(&self, what: &str, given: &Value) -> Result<Vec<StateDefinition>> {
        let serde_json::Value::Object(states) = json::from_lua(what, given)? else {
            return Err(value::wrong(what, "a table from names to jq predicates", given));
        };

        let mut definitions = Vec::new();
        for (name, code) in states {
            let is_reserved = matches!(name.as_str(), "gone" | "terminating");
            if is_reserved || name.contains(['/', '.']) {
                return Err(Error::input(format!("{name:?} cannot name a state")));
            }
            let Some(code) = code.as_str() else {
                return Err(Error::input(format!("the state {name:?} must be a jq predicate, as a string")));
            };

            self.declared.spend_on_text(&name)?;
            self.declared.spend_on_program(code)?;
            definitions.push(StateDefinition { name, predicate: self.jq(code)? });
        }
        Ok(definitions)
    }

    /// Reads a minijinja template, a plain manifest, or the file's only KwokctlResource or its last one called `name`.
    fn kind_from_file(&self, name: &str, file: &str) -> Result<Kind> {
        let text = self.read_file(file)?;
        if file.ends_with(".j2") {
            return Kind::from_jinja(name, file, &text);
        }

        let documents = yaml::documents(&text).map_err(|error| {
            let hint = "if it is a minijinja template, its name must end in .j2";
            Error::input(&error.message).at(format!("{file}:{}", error.line)).hint(hint)
        })?;
        if let [only] = documents.as_slice()
            && !only.value["apiVersion"].as_str().is_some_and(|version| version.starts_with("config.kwok.x-k8s.io/"))
            && only.value["kind"] != "KwokctlResource"
        {
            return self.kind_from_object(name, file, only.value.clone());
        }

        let resources = documents.iter().filter(|document| Kind::is_defined_by(document));
        let mut kinds: Vec<Kind> =
            resources.map(|document| Kind::from_resource(file, document)).collect::<Result<_>>()?;
        if documents.iter().any(|document| StageFiles::takes(&document.value)) {
            self.setup.context.audit.warn(format!("define does not play the Stages in {file}: give that file to -c"));
        }
        if kinds.is_empty() {
            let error = Error::input(format!("{file} has no KwokctlResource"));
            return Err(error.hint("a plain manifest must hold exactly one object"));
        }

        match kinds.iter().rposition(|kind| kind.name == name || kinds.len() == 1) {
            Some(position) => Ok(kinds.swap_remove(position)),
            None => Err(suggest::unknown("resource", name, kinds.iter().map(|kind| &kind.name)).at(file)),
        }
    }
}
