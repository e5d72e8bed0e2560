//! `scale` and `churn`: the two calls that make a group's members.

use std::rc::Rc;

use mlua::{Lua, Value};
use serde_json::json;

use super::{
    Session,
    binding::Values,
    group::{Group, Recipe, receiver},
    pace::{self, Resizing},
    params::ScriptParameters,
    value::{self, Fields},
};
use crate::{
    error::{Error, Result},
    load::Scaling,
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
        let Resizing { replicas, pace } = pace::resizing(&replicas)?;
        let mut parameters = ScriptParameters::new(&self, &kind, &name, &params)?;
        let load = self.load().await?;

        if !kind.is_builtin {
            let definition = json!([kind.source, kind.defaults]).to_string();
            self.transcript().note_file(&format!("kind {}", kind.name), &definition);
        }
        let constant = parameters.constant.as_deref();
        self.note_call(&json!(["scale", kind.name, kind.source, name, replicas, pace, constant]));

        let group = GroupName::parse(&name);
        let scaling = Scaling { kind: kind.clone(), group, replicas, pace, scope: self.scope() };
        let target = load.scaler.scale(scaling, &mut parameters).await?;

        let recipe = Recipe { kind, name, params };
        Ok(Group { targets: vec![target], load: load.clone(), recipe: Some(recipe) })
    }

    pub(super) async fn churn(self: Rc<Self>, _: Lua, given: Values) -> Result<Value> {
        let [this, how] = given.at_most("churn")?;
        let Group { load, recipe, .. } = receiver(&this, "churn")?;
        let Some(Recipe { kind, name, params }) = recipe else {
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
        let mut parameters = ScriptParameters::new(&self, &kind, &name, &params)?;
        self.note_call(&json!(["churn", kind.name, name, replacements, pace]));

        let group = GroupName::parse(&name);
        let scaling = Scaling { kind: kind.clone(), group, replicas: replacements as usize, pace, scope: self.scope() };
        load.scaler.churn(scaling, &mut parameters).await?;
        Ok(this)
    }
}
