//! Kinds, their parameters, and the objects that their templates make.
//!
//! A [`Kind`] is a Jinja or Go template with default parameters. A [`Blueprint`] renders it once for each member of a
//! group, and a [`Stamp`] adds what the run needs on every object. [`Jq`] expressions edit parameters and test objects.
//!
//! This module imports only `input`, `names` and `error`. It sends no request, and callers pass in the text of
//! templates. Its one shared lock is inside [`Addresses`], and random functions follow the run's seed. Only these parts
//! reach outside:
//!
//! - `meter` reads the thread's CPU time and the process's memory while a slow template or expression runs.
//! - The template functions `Now` and `StartTime`, and jq's `now`, read the wall clock.
//! - jq's `localtime` and `strflocaltime` read the system's time zone. `strptime` may read the time zone database.

mod address;
mod blueprint;
mod builtin;
#[cfg(test)]
mod generate;
mod go;
mod group_name;
mod jinja;
mod jq;
mod meter;
mod object;
mod output;
mod parameters;
mod pattern;
mod resource_file;
mod stage;
mod stamp;

use std::{collections::BTreeMap, sync::Arc};

pub(crate) use address::{Addresses, Network, add_to_ip};
pub(crate) use blueprint::{Blueprint, Rendered};
pub(crate) use group_name::{GroupName, MAX_REPLICAS};
pub(crate) use jq::{Fields, Jq, JqInput};
pub(crate) use meter::give_way_when;
pub(crate) use parameters::Edit;
use serde_json::{Value, json};
pub(crate) use stage::StageTemplate;
pub(crate) use stamp::Stamp;

use crate::{error::Result, input::suggest};

/// What a template is told about the object that it makes.
struct Member<'a> {
    name: &'a str,
    /// Empty if the group has no namespace.
    namespace: &'a str,
    index: u64,
    /// The run's seed, which a template's random functions follow.
    seed: u64,
    parameters: &'a Value,
    addresses: &'a Addresses,
}

/// What a template made for one member.
struct Rendering<T = Value> {
    value: T,
    /// Whether another member with the same parameters might get a different value.
    may_vary: bool,
}

/// A parsed template, in one of the two languages, or the lack of one.
enum Engine {
    /// The parameters are the object.
    Plain,
    Jinja(Box<jinja::Template>),
    Go(go::Template),
}

/// A name that `scale` takes: a template with its default parameters.
#[derive(Clone)]
pub(crate) struct Kind {
    pub name: String,
    /// The template's text.
    pub source: String,
    pub defaults: Value,
    pub is_builtin: bool,
    pub states: Vec<StateDefinition>,
    template: Arc<Engine>,
}

/// A state that a script has given to a kind with `define`.
#[derive(Clone)]
pub(crate) struct StateDefinition {
    pub name: String,
    /// The expression that holds for an object in this state.
    pub predicate: Jq,
}

impl Kind {
    fn new(name: &str, source: &str, template: Engine) -> Self {
        Self {
            name: name.to_owned(),
            source: source.to_owned(),
            defaults: json!({}),
            is_builtin: false,
            states: Vec::new(),
            template: Arc::new(template),
        }
    }

    /// Parses a Jinja template. `place` names the template in errors.
    pub fn from_jinja(name: &str, place: &str, source: &str) -> Result<Self> {
        let template = jinja::Template::new(place, source)?;
        Ok(Self::new(name, source, Engine::Jinja(Box::new(template))))
    }

    /// A kind whose members are copies of one object. Their parameters edit that object.
    pub fn from_object(name: &str, mut object: Value) -> Self {
        if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
            metadata.retain(|field, _| !matches!(field.as_str(), "name" | "generateName"));
        }
        Self { defaults: object, ..Self::new(name, "", Engine::Plain) }
    }

    /// The defaults with `edits` applied in order. Only a built-in kind checks the result.
    pub fn parameters(&self, edits: &[Edit]) -> Result<Arc<Value>> {
        let mut parameters = self.defaults.clone();
        for edit in edits {
            parameters = edit.apply(parameters)?;
        }

        if self.is_builtin {
            parameters = builtin::check(&self.name, &self.defaults, parameters)?;
        }
        Ok(Arc::new(parameters))
    }

    fn render(&self, member: &Member<'_>) -> Result<Rendering> {
        match &*self.template {
            Engine::Plain => Ok(Rendering { value: member.parameters.clone(), may_vary: false }),
            Engine::Jinja(template) => template.render(member),
            // The Go evaluator does not track what a template reads, so its result is never reused.
            Engine::Go(template) => Ok(Rendering { value: template.render(member)?, may_vary: true }),
        }
    }
}

/// The kinds that a run knows, by name.
#[derive(Clone)]
pub(crate) struct Catalog {
    kinds: BTreeMap<String, Arc<Kind>>,
}

impl Catalog {
    pub fn builtin() -> Self {
        let mut catalog = Self { kinds: BTreeMap::new() };
        catalog.add(builtin::kinds());
        catalog
    }

    /// Adds kinds. Each replaces an earlier kind of the same name.
    pub fn add(&mut self, kinds: impl IntoIterator<Item = Kind>) {
        for kind in kinds {
            self.kinds.insert(kind.name.clone(), Arc::new(kind));
        }
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Kind>> {
        self.kinds.get(name)
    }

    pub fn kind(&self, name: &str) -> Result<Arc<Kind>> {
        self.kinds.get(name).cloned().ok_or_else(|| suggest::unknown("kind", name, self.kinds.keys()))
    }
}
