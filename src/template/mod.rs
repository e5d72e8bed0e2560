//! Kinds, their parameters, and the objects that their templates make. No I/O.

mod address;
mod blueprint;
mod builtin;
mod go;
mod jinja;
mod jq;
mod output;
mod parameters;
mod resource_file;
mod stamp;

use std::{collections::BTreeMap, sync::Arc};

pub(crate) use address::{Addresses, add_to_ip};
pub(crate) use blueprint::{Blueprint, GroupName, MAX_REPLICAS, Rendered};
pub(crate) use jq::Jq;
pub(crate) use parameters::Edit;
use serde_json::{Value, json};
pub(crate) use stamp::Stamp;

use crate::{error::Result, input::suggest};

/// What a template is told about the object that it makes.
struct Member<'a> {
    name: &'a str,
    namespace: &'a str,
    index: u64,
    seed: u64,
    parameters: &'a Value,
    addresses: &'a Addresses,
}

/// What a template made for one member.
struct Rendering {
    value: Value,
    /// Another member with the same parameters might get something else.
    may_vary: bool,
}

enum Engine {
    Jinja(Box<jinja::Template>),
    Go(go::Template),
}

/// A name that `scale` takes: a template with its default parameters.
pub(crate) struct Kind {
    pub name: String,
    pub source: String,
    pub defaults: Value,
    pub is_builtin: bool,
    /// From `define`: each state's name, and when an object is in it.
    pub states: Vec<(String, Jq)>,
    template: Engine,
}

impl Kind {
    /// `place` names the template in errors.
    pub fn from_jinja(name: &str, place: &str, source: &str) -> Result<Self> {
        let template = Engine::Jinja(Box::new(jinja::Template::new(place, source)?));
        Ok(Self {
            name: name.to_owned(),
            source: source.to_owned(),
            defaults: json!({}),
            template,
            is_builtin: false,
            states: Vec::new(),
        })
    }

    /// The defaults with `edits` applied in order.
    pub fn parameters(&self, edits: &[Edit]) -> Result<Arc<Value>> {
        let parameters = edits.iter().try_fold(self.defaults.clone(), |so_far, edit| edit.apply(so_far))?;
        if self.is_builtin {
            return builtin::check(&self.name, &self.defaults, parameters).map(Arc::new);
        }
        Ok(Arc::new(parameters))
    }

    fn render(&self, member: &Member<'_>) -> Result<Rendering> {
        match &self.template {
            Engine::Jinja(template) => template.render(member),
            Engine::Go(template) => Ok(Rendering { value: template.render(member)?, may_vary: true }),
        }
    }
}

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

    /// Each replaces an earlier kind of its name.
    pub fn add(&mut self, kinds: impl IntoIterator<Item = Kind>) {
        self.kinds.extend(kinds.into_iter().map(|kind| (kind.name.clone(), Arc::new(kind))));
    }

    pub fn kind(&self, name: &str) -> Result<Arc<Kind>> {
        self.kinds.get(name).cloned().ok_or_else(|| suggest::unknown("kind", name, self.kinds.keys()))
    }
}
