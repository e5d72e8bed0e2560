//! `scale`: its paces and its parameters.

use std::{rc::Rc, sync::Arc};

use mlua::{Function, Lua, Value};
use rand::RngExt;
use serde_json::json;

use super::{
    Session, Values,
    branch::Branch,
    group::{Group, receiver},
    value::{self, Contents, Fields},
};
use crate::{
    error::{Error, Result},
    load::{Parameters, Scaling},
    schedule::{Arrivals, Pace, Speed, check_rate},
    template::{Edit, GroupName, Kind, MAX_REPLICAS},
};

const MAX_REPLACEMENTS: f64 = 1e7;

/// The arguments of the `scale` call that gave a group.
#[derive(Clone)]
pub(super) struct Recipe {
    kind: Arc<Kind>,
    name: String,
    params: Value,
}

impl Session {
    pub(super) async fn scale(self: Rc<Self>, _: Lua, given: Values) -> Result<Group> {
        let [kind, name, replicas, params] = given.at_most("scale")?;
        let kind = self.catalog.borrow().kind(&value::text("a kind", &kind)?)?;
        let name = value::text("a group's name", &name)?;
        let (replicas, pace) = replicas_and_pace(&replicas)?;
        let mut parameters = ScriptParameters::new(&self, &kind, &name, &params)?;
        let load = self.load().await?;
        if !kind.is_builtin {
            self.transcript()
                .note_file(&format!("kind {}", kind.name), &json!([kind.source, kind.defaults]).to_string());
        }
        let constant = parameters.constant.as_deref();
        self.note_call(&json!(["scale", kind.name, kind.source, name, replicas, pace, constant]));
        let scaling =
            Scaling { kind: kind.clone(), group: GroupName::parse(&name), replicas, pace, scope: self.scope() };
        let targets = vec![load.scale(scaling, &mut parameters).await?];
        Ok(Group {
            targets,
            load: load.clone(),
            recipe: Some(Recipe { kind: kind.clone(), name: name.clone(), params: params.clone() }),
        })
    }

    pub(super) async fn churn(self: Rc<Self>, _: Lua, given: Values) -> Result<Value> {
        let [this, how] = given.at_most("churn")?;
        let Group { load, recipe, .. } = receiver(&this, "churn")?;
        let Recipe { kind, name, params } =
            recipe.ok_or_else(|| Error::input("churn is for a group that scale gave, not for a selection"))?;
        let fields = Fields::of("churn", &how, &["rate", "duration", "arrivals"])?;
        let rate = fields.required("rate", |what, it| check_rate(what, value::number(what, it)?))?;
        let replicas = (rate * fields.required("duration", value::duration)?.as_secs_f64()).round();
        if replicas > MAX_REPLACEMENTS {
            return Err(Error::input(format!("that is {replicas} replacements, and the limit is {MAX_REPLACEMENTS}")));
        }
        let (pace, mut parameters) = (
            Pace { speed: Speed::Rate(rate), arrivals: arrivals(&fields)? },
            ScriptParameters::new(&self, &kind, &name, &params)?,
        );
        self.note_call(&json!(["churn", kind.name, name, replicas, pace]));
        let scaling = Scaling {
            kind: kind.clone(),
            group: GroupName::parse(&name),
            replicas: replicas as usize,
            pace,
            scope: self.scope(),
        };
        load.churn(scaling, &mut parameters).await?;
        Ok(this)
    }
}

pub(super) fn replicas_and_pace(given: &Value) -> Result<(usize, Pace)> {
    if !given.is_table() {
        return Ok((value::count("replicas", given, MAX_REPLICAS)?, Pace::default()));
    }
    let fields = Fields::of("a pace", given, &["to", "over", "rate", "arrivals"])?;
    Ok((fields.required("to", |_, to| value::count("a pace's to", to, MAX_REPLICAS))?, pace(&fields)?))
}

pub(super) fn pace(fields: &Fields) -> Result<Pace> {
    let speed = match (fields.optional("over", value::duration)?, fields.optional("rate", speed)?) {
        (Some(_), Some(_)) => return Err(Error::input("a pace takes either over or rate, not both")),
        (Some(length), None) => Speed::Over(length),
        (None, speed) => speed.unwrap_or_default(),
    };
    Ok(Pace { speed, arrivals: arrivals(fields)? })
}

fn arrivals(fields: &Fields) -> Result<Arrivals> {
    Ok(
        match fields.optional("arrivals", |what, it| value::choice(what, it, &[("even", false), ("poisson", true)]))? {
            Some(true) => Arrivals::Poisson { seed: Branch::current().draw(|random| random.random()) },
            _ => Arrivals::Even,
        },
    )
}

fn speed(what: &str, given: &Value) -> Result<Speed> {
    let Value::Table(range) = given else {
        return match value::number(what, given)? {
            f64::INFINITY => Ok(Speed::Burst),
            rate => check_rate(what, rate).map(Speed::Rate),
        };
    };
    let [from, to] = value::pair(what, range)?;
    let (from, to) = (value::number(what, &from)?, value::number(what, &to)?);
    // One end of a ramp may stand still.
    check_rate(what, if from.min(to) == 0.0 { from.max(to) } else { from.min(to) })?;
    check_rate(what, from.max(to))?;
    Ok(Speed::Ramp { from, to })
}

enum Source {
    Edit(Edit),
    Function(Function),
}

pub(super) struct ScriptParameters<'a> {
    session: &'a Session,
    kind: &'a Kind,
    group: &'a str,
    sources: Vec<Source>,
    /// The result, if no source is a function.
    pub constant: Option<Arc<serde_json::Value>>,
    /// Serial 0's, which is also the sample. A function is called once for each member.
    first: Option<Arc<serde_json::Value>>,
}

impl<'a> ScriptParameters<'a> {
    pub fn new(session: &'a Session, kind: &'a Kind, group: &'a str, params: &Value) -> Result<Self> {
        let sources = items(params)?.into_iter().map(|item| match item {
            Value::Function(function) => Ok(Source::Function(function)),
            other => session.edit("params", &other).map(Source::Edit),
        });
        let mut parameters =
            Self { session, kind, group, sources: sources.collect::<Result<_>>()?, constant: None, first: None };
        if parameters.sources.iter().all(|source| matches!(source, Source::Edit(_))) {
            parameters.constant = Some(parameters.evaluate(0)?);
        }
        Ok(parameters)
    }

    fn evaluate(&self, serial: u64) -> Result<Arc<serde_json::Value>> {
        let mut edits = Vec::new();
        for source in &self.sources {
            match source {
                Source::Edit(edit) => edits.push(edit.clone()),
                Source::Function(function) => {
                    let what = format!("the params for index {serial}");
                    match self.session.without_waiting(|| function.call(serial))? {
                        Value::Nil => {
                            return Err(Error::input(format!("{what} are nil"))
                                .hint("the function must return a table or a jq string"));
                        }
                        result => items(&result)?
                            .iter()
                            .try_for_each(|item| self.session.edit(&what, item).map(|edit| edits.push(edit)))?,
                    }
                }
            }
        }
        self.kind.parameters(&edits)
    }
}

/// The parts of `params`, which may be one or a list.
fn items(params: &Value) -> Result<Vec<Value>> {
    Ok(match params {
        Value::Nil => Vec::new(),
        Value::Table(table) => match value::contents("params", table)? {
            Contents::List(items) => items,
            Contents::Map(_) => vec![params.clone()],
        },
        single => vec![single.clone()],
    })
}

impl Session {
    pub(super) fn edit(&self, what: &str, given: &Value) -> Result<Edit> {
        match given {
            Value::String(_) => self.jq(&value::text(what, given)?).map(Edit::Jq),
            Value::Table(_) => match value::to_json(what, given)? {
                map @ serde_json::Value::Object(_) => Ok(Edit::Merge(map)),
                _ => Err(Error::input(format!("{what} must have named fields, not be a list"))),
            },
            _ => Err(value::wrong(what, "a table or a jq string", given)),
        }
    }
}

impl Parameters for ScriptParameters<'_> {
    fn of(&mut self, serial: u64) -> Result<Arc<serde_json::Value>> {
        if let Some(constant) = &self.constant {
            return Ok(constant.clone());
        }
        let parameters = self.first.take_if(|_| serial == 0).map_or_else(|| self.evaluate(serial), Ok)?;
        self.session.note_plan(&json!([self.kind.name, self.group, serial, *parameters]));
        Ok(parameters)
    }

    fn sample(&mut self) -> Result<Arc<serde_json::Value>> {
        let sample = self.constant.clone().map_or_else(|| self.evaluate(0), Ok)?;
        Ok(self.first.insert(sample).clone())
    }
}
