//! `scale` and `churn`: the two calls that make a group's members.

use std::{collections::HashSet, rc::Rc, sync::Arc};

use mlua::{Lua, Value};
use serde_json::json;

use super::{
    Session,
    binding::Values,
    group::{Group, Recipe, receiver},
    pace::{self, Growth},
    params::ScriptParameters,
    value::{self, Contents, Fields},
};
use crate::{
    api::Resource,
    error::{Error, Result},
    load::Scaling,
    names::is_dns_label,
    schedule::{Pace, Speed, check_rate},
    template::GroupName,
};

const MAX_REPLACEMENTS: f64 = 1e7;

impl Session {
    pub(super) async fn scale(self: Rc<Self>, _: Lua, given: Values) -> Result<Group> {
        let [kind, name, replicas, params] = given.at_most("scale")?;
        let kind_name = value::text("a kind", &kind)?;
        let kind = self.catalog.borrow().kind(&kind_name)?;
        let name = value::text("a group's name", &name)?;
        let Growth { replicas, pace, per } = pace::growth(&replicas)?;
        let namespaces = value::optional("per", &per, namespaces)?;

        let recipe = Recipe { kind, name, namespaces, params };
        let Recipe { kind, name, namespaces, .. } = &recipe;
        let mut parameters = ScriptParameters::new(&self, &recipe)?;
        let load = self.load().await?;

        if !kind.is_builtin {
            let definition = json!([kind.source, kind.defaults]).to_string();
            self.transcript().note_file(&format!("kind {}", kind.name), &definition);
        }
        let constant = parameters.constant.as_deref();
        let size = namespaces.as_ref().map_or(json!(replicas), |namespaces| json!([replicas, namespaces]));
        self.note_call(&json!(["scale", kind.name, kind.source, name, size, pace, constant]));

        let target = load.scaler.scale(self.scaling(&recipe, replicas, pace), &mut parameters).await?;
        Ok(Group { targets: vec![target], load: load.clone(), recipe: Some(recipe) })
    }

    fn scaling(&self, recipe: &Recipe, replicas: usize, pace: Pace) -> Scaling {
        let Recipe { kind, name, namespaces, .. } = recipe.clone();
        Scaling { kind, group: GroupName::parse(&name), namespaces, replicas, pace, scope: self.scope() }
    }

    pub(super) async fn churn(self: Rc<Self>, _: Lua, given: Values) -> Result<Value> {
        let [this, how] = given.at_most("churn")?;
        let Group { load, recipe, .. } = receiver(&this, "churn")?;
        let Some(recipe) = recipe else {
            return Err(Error::input("churn is for a group that scale gave, not for a selection"));
        };

        let fields = Fields::of("churn", &how, &["rate", "duration", "arrivals"])?;
        let rate = fields.required("rate", value::number)?;
        let rate = check_rate("rate", rate)?;
        let duration = fields.required("duration", value::duration)?;
        let replacements = (rate * duration.as_secs_f64()).round();
        if replacements > MAX_REPLACEMENTS {
            let message = format!("that is {replacements} replacements, and the limit is {MAX_REPLACEMENTS}");
            return Err(Error::input(message));
        }

        let pace = Pace { speed: Speed::Rate(rate), arrivals: pace::arrivals(&fields)? };
        let mut parameters = ScriptParameters::new(&self, &recipe)?;
        self.note_call(&json!(["churn", recipe.kind.name, recipe.name, replacements, pace]));

        load.scaler.churn(self.scaling(&recipe, replacements as usize, pace), &mut parameters).await?;
        Ok(this)
    }
}

/// Reads a group of namespaces, or a list of their names.
fn namespaces(what: &str, given: &Value) -> Result<Arc<[String]>> {
    let wrong = || value::wrong(what, "a group of namespaces, or a list of their names", given);

    let names: Vec<String> = match given {
        Value::Table(table) => match value::contents(what, table)? {
            Contents::List(items) => {
                items.iter().map(|item| value::text("a namespace", item)).collect::<Result<_>>()?
            }
            Contents::Map(entries) if entries.is_empty() => Vec::new(),
            Contents::Map(_) => return Err(wrong()),
        },
        _ => {
            let group: Group = receiver(given, what).map_err(|_| wrong())?;
            if group.targets.iter().any(|target| target.resource != Resource::namespaces()) {
                return Err(Error::input(format!("{what} must be a group of namespaces, not {group}")));
            }
            group.names()
        }
    };

    let mut seen = HashSet::new();
    for name in &names {
        if !is_dns_label(name) {
            return Err(Error::input(format!("{} cannot name a namespace", value::quoted(name))));
        }
        if !seen.insert(name) {
            return Err(Error::input(format!("{what} has the namespace {name:?} twice")));
        }
    }
    if names.is_empty() {
        return Err(Error::input(format!("{what} has no namespaces, so there is nowhere to put the members")));
    }
    Ok(names.into())
}
