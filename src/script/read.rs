//! `read`: gets and lists as load.

use std::rc::Rc;

use mlua::{Lua, Value};
use serde_json::json;

use super::{
    Session,
    binding::Values,
    group::{Group, receiver},
    objects, pace,
    value::{self, Fields},
};
use crate::{
    api::ReadOptions,
    error::{Error, Result},
    load::{Reading, Search},
    metrics::Verb,
};

const WHAT: &str = "what to read";
const MAX_PAGE_SIZE: usize = 1_000_000_000;

impl Session {
    pub(super) async fn read(self: Rc<Self>, _: Lua, given: Values) -> Result<()> {
        let [kind, what, how] = given.at_most("read")?;
        let kind = value::text("a kind", &kind)?;
        let known = ["verb", "namespace", "name", "labels", "fields", "limit", "cached", "accept"];
        let what = Fields::of(WHAT, &what, &known)?;

        let verb = verb(&what)?;
        let search = Search { name: what.optional("name", object_name)?, ..objects::filters(&what)? };
        let limit = what.optional("limit", |what, given| value::count(what, given, MAX_PAGE_SIZE))?.unwrap_or(0);
        let reading = self.reading(&how, options(&what)?, None)?;

        let load = self.load().await?;
        let resource = load.finder.resource_of(&kind, self.known_kind(&kind)?.as_ref()).await?;
        let Search { namespace, name, labels, fields } = &search;
        let Reading { count, pace, options, .. } = &reading;
        self.note_call(&json!([
            "read",
            kind,
            verb.name(),
            namespace,
            name,
            labels,
            fields,
            limit,
            options,
            count,
            pace
        ]));

        if verb == Verb::Get {
            return load.read_load.get(resource, search, reading).await;
        }
        if limit > 0 && options.is_cached {
            let warning = "a list with cached = true may come whole, since kube-apiserver then ignores its limit";
            self.setup.context.audit.warn(warning);
        }
        load.read_load.list(resource, search, limit, reading).await
    }

    pub(super) async fn read_members(self: Rc<Self>, _: Lua, given: Values) -> Result<Value> {
        let [this, how, what] = given.at_most("read")?;
        let group: Group = receiver(&this, "read")?;
        let [target] = group.targets.as_slice() else {
            return Err(Error::input("read is for objects that one scale, find or pods gave"));
        };

        let what = value::optional(WHAT, &what, |name, what| Fields::of(name, what, &["cached", "accept"]))?;
        let options = what.as_ref().map(options).transpose()?.unwrap_or_default();
        let size = group.load.finder.size(target);
        let reading = self.reading(&how, options, Some(size.max(1)))?;

        self.note_call(&json!(["read", group.to_string(), options, reading.count, reading.pace]));
        group.load.read_load.get_members(target, reading).await?;
        Ok(this)
    }

    fn reading(&self, how: &Value, options: ReadOptions, default_count: Option<usize>) -> Result<Reading> {
        let (count, pace) = pace::of_reads(how, default_count)?;
        Ok(Reading { count, pace, options, scope: self.scope() })
    }
}

/// Reads the verb, and refuses the fields that it has no use for.
fn verb(what: &Fields) -> Result<Verb> {
    let has = |name: &&str| !what.get(name).is_nil();
    let choices = [("get", Verb::Get), ("list", Verb::List)];
    let usual = if has(&"name") { Verb::Get } else { Verb::List };
    let verb = what.optional("verb", |what, given| value::choice(what, given, &choices))?.unwrap_or(usual);

    let (read, useless): (&str, &[&str]) = match verb {
        Verb::Get if has(&"name") => ("a get by name", &["limit", "labels", "fields"]),
        Verb::Get => ("a get", &["limit"]),
        _ => ("a list", &["name"]),
    };
    match useless.iter().copied().find(has) {
        Some(name) => Err(Error::input(format!("{read} has no use for {name}"))),
        None => Ok(verb),
    }
}

fn object_name(what: &str, given: &Value) -> Result<String> {
    let name = value::text(what, given)?;
    if matches!(&*name, "" | "." | "..") || name.contains('/') {
        return Err(value::wrong(what, "an object's name, without its namespace", given));
    }
    Ok(name)
}

fn options(what: &Fields) -> Result<ReadOptions> {
    let encodings = [("json", false), ("protobuf", true)];
    let wants_protobuf = what.optional("accept", |what, given| value::choice(what, given, &encodings))?;
    let is_cached = what.optional("cached", value::flag)?;
    Ok(ReadOptions { is_cached: is_cached.unwrap_or(false), wants_protobuf: wants_protobuf.unwrap_or(false) })
}
