//! A group as a script holds it, and the methods that wait for its members, select from them or fail them.

use std::{fmt, rc::Rc, sync::Arc};

use futures_util::future::try_join_all;
use mlua::{Lua, MetaMethod, Table, UserData, UserDataMethods, Value};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use super::{Session, binding::Values, branch::Branch, failure::Place, value};
use crate::{
    error::{Error, Result},
    input::suggest,
    load::{Load, Target},
    state::Outage,
    template::Kind,
};

/// The key of the table of methods in Lua's registry.
pub(super) const METHODS: &str = "group methods";

#[derive(Clone)]
pub(super) struct Group {
    /// There are several only after an `apply` of several objects.
    pub targets: Vec<Target>,
    pub load: Arc<Load>,
    /// How to make more members. Only a group that `scale` gave has one.
    pub recipe: Option<Recipe>,
}

/// The arguments of the `scale` call that gave a group.
#[derive(Clone)]
pub(super) struct Recipe {
    pub kind: Arc<Kind>,
    pub name: String,
    pub namespaces: Option<Arc<[String]>>,
    pub params: Value,
}

impl Group {
    /// A group that cannot make more members.
    pub fn selection(load: &Arc<Load>, targets: Vec<Target>) -> Self {
        Self { targets, load: load.clone(), recipe: None }
    }

    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<String> = self.targets.iter().flat_map(|target| self.load.finder.names(target)).collect();
        names.sort();
        names
    }

    fn size(&self) -> usize {
        self.targets.iter().map(|target| self.load.finder.size(target)).sum()
    }
}

impl UserData for Group {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::Len, |_, group, ()| Ok(group.size()));
        methods.add_meta_method(MetaMethod::ToString, |_, group, ()| Ok(group.to_string()));
        methods.add_meta_method(MetaMethod::Index, |lua, _, name: Value| {
            find_method(lua, METHODS, "method of a group", &name)
        });
    }
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let titles: Vec<_> = self.targets.iter().map(Target::title).collect();
        f.write_str(&titles.join(", "))
    }
}

/// Looks a method up in the table that Lua's registry has under `registry_key`.
pub(super) fn find_method(lua: &Lua, registry_key: &str, what: &str, name: &Value) -> mlua::Result<Value> {
    let methods: Table = lua.named_registry_value(registry_key)?;
    let method: Value = methods.raw_get(name)?;
    if !method.is_nil() {
        return Ok(method);
    }

    let mut known: Vec<String> = methods.pairs::<String, Value>().flatten().map(|(name, _)| name).collect();
    known.sort();
    let error = suggest::unknown(what, &name.to_string()?, known);
    Err(Place::here(lua).mark(error))
}

/// Reads a method's first argument, which is the object before the colon.
pub(super) fn receiver<T: UserData + Clone + 'static>(value: &Value, method: &str) -> Result<T> {
    if let Value::UserData(data) = value
        && let Ok(object) = data.borrow::<T>()
    {
        return Ok(object.clone());
    }

    let error = Error::input(format!("{method} is a method of a group"));
    Err(error.hint(format!("call it with a colon: group:{method}(…)")))
}

impl Session {
    pub(super) async fn wait(self: Rc<Self>, _: Lua, given: Values) -> Result<Value> {
        let [this, state, timeout] = given.at_most("wait")?;
        let Group { targets, load, .. } = receiver(&this, "wait")?;
        let state = value::text("a state", &state)?;
        let timeout = value::optional("a wait's timeout", &timeout, value::duration)?;

        try_join_all(targets.iter().map(|target| load.waiter.wait(target, &state, timeout))).await?;
        Ok(this)
    }

    pub(super) fn names(&self, _: &Lua, given: Values) -> Result<Vec<String>> {
        let [this] = given.at_most("names")?;
        Ok(receiver::<Group>(&this, "names")?.names())
    }

    pub(super) async fn replicas(self: Rc<Self>, _: Lua, given: Values) -> Result<u64> {
        let [this] = given.at_most("replicas")?;
        let Group { targets, load, .. } = receiver(&this, "replicas")?;

        let counts = try_join_all(targets.iter().map(|target| load.updater.replicas(target))).await?;
        Ok(counts.iter().sum())
    }

    pub(super) async fn pick(self: Rc<Self>, _: Lua, given: Values) -> Result<Group> {
        let [this, amount] = given.at_most("pick")?;
        let Group { targets, load, .. } = receiver(&this, "pick")?;
        let mut random = Branch::current().draw(ChaCha8Rng::from_rng);
        let [target] = targets.as_slice() else {
            return Err(Error::input("pick is for objects that one scale, find or pods gave"));
        };

        let choose_positions = |size: usize| {
            let count = count_to_pick(&amount, size)?;
            let positions = rand::seq::index::sample(&mut random, size, count).into_vec();
            self.note_call(&json!(["pick", positions]));
            Ok(positions)
        };
        let picked = load.finder.pick(target, choose_positions).await?;
        Ok(Group::selection(&load, vec![picked]))
    }

    pub(super) async fn pods(self: Rc<Self>, _: Lua, given: Values) -> Result<Group> {
        let [this] = given.at_most("pods")?;
        let Group { targets, load, .. } = receiver(&this, "pods")?;

        let pods = try_join_all(targets.iter().map(|target| load.finder.pods(target))).await?;
        Ok(Group::selection(&load, pods))
    }

    pub(super) async fn fail(self: Rc<Self>, _: Lua, given: Values) -> Result<Value> {
        let [this, mode] = given.at_most("fail")?;
        let modes = [("notready", Outage::NotReady), ("silent", Outage::Silent), ("crash", Outage::Crash)];
        let outage = value::choice("failure mode", &mode, &modes)?;

        self.set_outage(this, "fail", Some(outage)).await
    }

    pub(super) async fn recover(self: Rc<Self>, _: Lua, given: Values) -> Result<Value> {
        let [this] = given.at_most("recover")?;
        self.set_outage(this, "recover", None).await
    }

    async fn set_outage(&self, this: Value, method: &str, outage: Option<Outage>) -> Result<Value> {
        let group: Group = receiver(&this, method)?;

        self.note_call(&json!([method, group.to_string(), format!("{outage:?}")]));
        for target in &group.targets {
            group.load.outages.set(target, outage, self.scope()).await?;
        }
        Ok(this)
    }
}

/// How many of `size` members `amount` stands for. It is a number, or a share such as `"10%"`.
fn count_to_pick(amount: &Value, size: usize) -> Result<usize> {
    let Value::String(text) = amount else {
        return value::count("what to pick", amount, size);
    };
    let Some(percent @ 0.0..=100.0) = parse_percent(&text.to_string_lossy()) else {
        return Err(value::wrong("what to pick", r#"a number, or a share from "0%" to "100%""#, amount));
    };

    // A share above 0% picks at least one member, however small the group is.
    let least = usize::from(percent > 0.0 && size > 0);
    let rounded = (size as f64 * percent / 100.0).round() as usize;
    Ok(rounded.max(least))
}

fn parse_percent(text: &str) -> Option<f64> {
    let number = text.strip_suffix('%')?;
    number.trim().parse().ok()
}
