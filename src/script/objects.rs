//! `apply`, `find` and `needs`: what a scenario takes from its surroundings.

use std::rc::Rc;

use mlua::{Lua, Value};
use serde_json::json;

use super::{
    Session, Values,
    group::Group,
    value::{self, Fields},
};
use crate::{
    error::{Error, Result},
    input::yaml,
    load::Search,
    template::GroupName,
};

impl Session {
    pub(super) async fn apply(self: Rc<Self>, _: Lua, given: Values) -> Result<Group> {
        let [source] = given.at_most("apply")?;
        let objects = match &source {
            Value::Table(_) => vec![value::to_json("the object", &source)?],
            _ => {
                let file = value::text("what apply takes, unless it is a table,", &source)?;
                let documents = yaml::documents(&self.read_file(&file)?)
                    .map_err(|error| Error::input(error.message).at(format!("{file}:{}", error.line)))?;
                documents.into_iter().map(|document| document.value).collect()
            }
        };
        let unwrap = |object: serde_json::Value| {
            object
                .as_array()
                .or(object["items"].as_array().filter(|_| object["kind"] == "List"))
                .cloned()
                .unwrap_or_else(|| vec![object])
        };
        let objects: Vec<_> = objects.into_iter().flat_map(unwrap).collect();
        if objects.is_empty() {
            return Err(Error::input("there is nothing to apply"));
        }
        let load = self.load().await?;
        self.note_call(&json!(["apply", objects]));
        let targets = load.apply(objects, self.scope()).await?;
        Ok(Group { targets, load: load.clone(), recipe: None })
    }

    pub(super) async fn find(self: Rc<Self>, _: Lua, given: Values) -> Result<Group> {
        let [kind, which] = given.at_most("find")?;
        let name = value::text("a kind", &kind)?;
        let search = match &which {
            Value::Table(_) => {
                let fields = Fields::of("a search", &which, &["labels", "namespace"])?;
                Search {
                    namespace: fields.optional("namespace", value::text)?,
                    name: None,
                    labels: fields.optional("labels", selector)?.unwrap_or_default(),
                }
            }
            _ => {
                let GroupName { name, namespace, .. } = GroupName::parse(&value::text("what to find", &which)?);
                Search { namespace, name: Some(name), labels: String::new() }
            }
        };
        let known = self.catalog.borrow().kind(&name).ok();
        let known = known.map(|kind| kind.parameters(&[]).map(|parameters| (kind, parameters))).transpose()?;
        let load = self.load().await?;
        self.note_call(&json!(["find", name, search.namespace, search.name, search.labels]));
        Ok(Group::selection(load, vec![load.find(&name, known, search).await?]))
    }

    /// A cluster that someone else runs is taken to have everything.
    pub(super) fn needs(&self, _: &Lua, given: Values) -> Result<()> {
        let surroundings = self.setup.surroundings;
        let parts = [
            ("scheduler", ("scheduler", surroundings.has_scheduler)),
            ("controllers", ("controllers", surroundings.has_controllers)),
        ];
        let wanted = given.0.iter().map(|part| value::choice("program", part, &parts)).collect::<Result<Vec<_>>>()?;
        if wanted.iter().all(|(_, is_there)| *is_there) {
            return Ok(());
        }
        let names: Vec<&str> = wanted.iter().map(|(name, _)| *name).collect();
        Err(Error::input(format!("this scenario needs the real {}", names.join(" and ")))
            .hint(format!("add --with {}, or use --cluster local", names.join(","))))
    }
}

fn selector(what: &str, given: &Value) -> Result<String> {
    match value::to_json(what, given)? {
        serde_json::Value::String(selector) => Ok(selector),
        serde_json::Value::Object(labels) => {
            let pairs = labels.iter().map(|(key, label)| match label.as_str() {
                Some(text) if crate::names::is_qualified_name(key) && crate::names::is_label_value(text) => {
                    Ok(format!("{key}={text}"))
                }
                _ => Err(Error::input(format!("{key} = {label} is not a label"))),
            });
            Ok(pairs.collect::<Result<Vec<_>>>()?.join(","))
        }
        _ => Err(value::wrong(what, "a table of labels or a selector", given)),
    }
}
