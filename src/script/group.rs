//! A group as a script holds it.

use std::{rc::Rc, sync::Arc};

use mlua::{Lua, MetaMethod, Table, UserData, UserDataMethods, Value};
use serde_json::json;

use super::{
    Session, Values,
    branch::Branch,
    failure::Place,
    scale::{Recipe, pace, replicas_and_pace},
    value::{self, Fields},
};
use crate::{
    error::{Error, Result},
    input::suggest,
    load::{Load, Target},
    state::Outage,
    template::Edit,
};

/// The registry key of the table of methods.
const METHODS: &str = "group methods";

#[derive(Clone)]
pub(super) struct Group {
    /// Several only after an `apply` of several objects.
    pub targets: Vec<Target>,
    pub load: Arc<Load>,
    /// How to make more members. A selection has none.
    pub recipe: Option<Recipe>,
}

impl UserData for Group {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::Len, |_, group, ()| {
            Ok(group.targets.iter().map(|target| group.load.size(target)).sum::<usize>())
        });
        methods.add_meta_method(MetaMethod::ToString, |_, group, ()| Ok(group.to_string()));
        methods
            .add_meta_method(MetaMethod::Index, |lua, _, name: Value| method(lua, METHODS, "method of a group", &name));
    }
}

impl std::fmt::Display for Group {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.targets.iter().map(Target::title).collect::<Vec<_>>().join(", "))
    }
}

/// Looks a method up in the registry's table `methods`.
pub(super) fn method(lua: &Lua, methods: &str, what: &str, name: &Value) -> mlua::Result<Value> {
    let methods: Table = lua.named_registry_value(methods)?;
    match methods.raw_get(name)? {
        Value::Nil => {
            let mut known: Vec<String> = methods.pairs::<String, Value>().flatten().map(|(name, _)| name).collect();
            known.sort();
            Err(Place::here(lua).mark(suggest::unknown(what, &name.to_string()?, known)))
        }
        found => Ok(found),
    }
}

/// The object before the colon.
pub(super) fn receiver<T: UserData + Clone + 'static>(value: &Value, method: &str) -> Result<T> {
    let found = value.as_userdata().and_then(|data| Some(data.borrow::<T>().ok()?.clone()));
    found.ok_or_else(|| {
        Error::input(format!("{method} is a method of a group"))
            .hint(format!("call it with a colon: group:{method}(…)"))
    })
}

impl Group {
    pub fn selection(load: &Arc<Load>, targets: Vec<Target>) -> Self {
        Self { targets, load: load.clone(), recipe: None }
    }
}

impl Session {
    pub(super) fn add_group_methods(self: &Rc<Self>, lua: &Lua) -> mlua::Result<()> {
        let methods = [
            ("names", self.immediate(lua, Self::names)?),
            ("wait", self.waiting(lua, Self::wait)?),
            ("churn", self.waiting(lua, Self::churn)?),
            ("resize", self.waiting(lua, Self::resize)?),
            ("replicas", self.waiting(lua, Self::replicas)?),
            ("patch", self.waiting(lua, Self::patch)?),
            ("pick", self.waiting(lua, Self::pick)?),
            ("pods", self.waiting(lua, Self::pods)?),
            ("fail", self.waiting(lua, Self::fail)?),
            ("recover", self.waiting(lua, Self::recover)?),
        ];
        lua.set_named_registry_value(METHODS, lua.create_table_from(methods)?)
    }

    async fn wait(self: Rc<Self>, _: Lua, given: Values) -> Result<Value> {
        let [this, state, timeout] = given.at_most("wait")?;
        let (Group { targets, load, .. }, state) = (receiver(&this, "wait")?, value::text("a state", &state)?);
        let timeout = (!timeout.is_nil()).then(|| value::duration("a wait's timeout", &timeout)).transpose()?;
        futures_util::future::try_join_all(targets.iter().map(|target| load.wait(target, &state, timeout))).await?;
        Ok(this)
    }

    fn names(&self, _: &Lua, given: Values) -> Result<Vec<String>> {
        let [this] = given.at_most("names")?;
        let Group { targets, load, .. } = receiver(&this, "names")?;
        let mut names: Vec<String> = targets.iter().flat_map(|target| load.names(target)).collect();
        names.sort();
        Ok(names)
    }

    async fn resize(self: Rc<Self>, _: Lua, given: Values) -> Result<Value> {
        let [this, replicas] = given.at_most("resize")?;
        let (group, (replicas, pace)) = (receiver::<Group>(&this, "resize")?, replicas_and_pace(&replicas)?);
        self.note_call(&json!(["resize", group.to_string(), replicas, pace]));
        for target in &group.targets {
            group.load.resize(target, replicas as u64, pace, self.scope()).await?;
        }
        Ok(this)
    }

    async fn replicas(self: Rc<Self>, _: Lua, given: Values) -> Result<u64> {
        let [this] = given.at_most("replicas")?;
        let Group { targets, load, .. } = receiver(&this, "replicas")?;
        Ok(futures_util::future::try_join_all(targets.iter().map(|target| load.replicas(target))).await?.iter().sum())
    }

    async fn patch(self: Rc<Self>, _: Lua, given: Values) -> Result<Value> {
        let [this, change, speed] = given.at_most("patch")?;
        let (group, edit) = (receiver::<Group>(&this, "patch")?, self.edit("a patch", &change)?);
        let pace = if speed.is_nil() {
            Default::default()
        } else {
            pace(&Fields::of("a pace", &speed, &["over", "rate", "arrivals"])?)?
        };
        let described = match &edit {
            Edit::Merge(patch) => patch.clone(),
            Edit::Jq(_) => value::to_json("a patch", &change)?,
        };
        self.note_call(&json!(["patch", group.to_string(), described, pace]));
        for target in &group.targets {
            group.load.patch(target, &edit, pace, self.scope()).await?;
        }
        Ok(this)
    }

    async fn pick(self: Rc<Self>, _: Lua, given: Values) -> Result<Group> {
        let [this, amount] = given.at_most("pick")?;
        let Group { targets, load, .. } = receiver(&this, "pick")?;
        let percent =
            amount.as_string().and_then(|text| text.to_str().ok()?.strip_suffix('%')?.trim().parse::<f64>().ok());
        let mut random = Branch::current().draw(<rand_chacha::ChaCha8Rng as rand::SeedableRng>::from_rng);
        let choose = |size: usize| {
            let count = match percent {
                // A share of a small group is still some of it.
                Some(percent @ 0.0..=100.0) => {
                    (size as f64 * percent / 100.0).round().max(f64::from(percent > 0.0 && size > 0)) as usize
                }
                _ if amount.is_string() => {
                    return Err(value::wrong("what to pick", r#"a number, or a share from "0%" to "100%""#, &amount));
                }
                _ => value::count("what to pick", &amount, size)?,
            };
            let positions = rand::seq::index::sample(&mut random, size, count).into_vec();
            self.note_call(&json!(["pick", positions]));
            Ok(positions)
        };
        let [target] = targets.as_slice() else {
            return Err(Error::input("pick is for objects that one scale, find or pods gave"));
        };
        Ok(Group::selection(&load, vec![load.pick(target, choose).await?]))
    }

    async fn pods(self: Rc<Self>, _: Lua, given: Values) -> Result<Group> {
        let [this] = given.at_most("pods")?;
        let Group { targets, load, .. } = receiver(&this, "pods")?;
        Ok(Group::selection(
            &load,
            futures_util::future::try_join_all(targets.iter().map(|target| load.pods(target))).await?,
        ))
    }

    async fn fail(self: Rc<Self>, _: Lua, given: Values) -> Result<Value> {
        let [this, mode] = given.at_most("fail")?;
        let outage =
            value::choice("failure mode", &mode, &[("notready", Outage::NotReady), ("silent", Outage::Silent)])?;
        self.set_outage(this, "fail", Some(outage)).await
    }

    async fn recover(self: Rc<Self>, _: Lua, given: Values) -> Result<Value> {
        let [this] = given.at_most("recover")?;
        self.set_outage(this, "recover", None).await
    }

    async fn set_outage(&self, this: Value, method: &str, outage: Option<Outage>) -> Result<Value> {
        let group: Group = receiver(&this, method)?;
        self.note_call(&json!([method, group.to_string(), format!("{outage:?}")]));
        for target in &group.targets {
            group.load.set_outage(target, outage, self.scope()).await?;
        }
        Ok(this)
    }
}
