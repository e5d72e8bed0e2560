//! `scrape`: one more figure from a program's own metrics.

use std::collections::BTreeMap;

use mlua::{Lua, Value};

use super::{
    Session,
    binding::Values,
    value::{self, Contents, Fields},
};
use crate::{
    error::{Error, Result},
    scrape::Definition,
};

const MAX_FIGURES: usize = 200;

impl Session {
    pub(super) fn scrape(&self, _: &Lua, given: Values) -> Result<()> {
        let [name, what] = given.at_most("scrape")?;
        let name = value::text("a figure's name", &name)?;
        self.check_value_name(&name)?;
        if name.contains(['/', '{']) {
            return Err(Error::input(format!("{} cannot name a figure: it has a / or a {{", value::quoted(&name))));
        }

        let what = Fields::of("what to scrape", &what, &["from", "metric", "labels"])?;
        let program = what.required("from", value::text)?;
        let metric = what.required("metric", metric_name)?;
        let labels = what.optional("labels", labels)?.unwrap_or_default();

        self.scrape_count.update(|count| count + 1);
        if self.scrape_count.get() > MAX_FIGURES {
            return Err(Error::input(format!("a run may call scrape at most {MAX_FIGURES} times")));
        }
        for text in labels.iter().flat_map(|(name, value)| [name, value]).chain([&metric]) {
            self.declared.spend_on_text(text)?;
        }

        let Some(servers) = &self.setup.servers else { return Ok(()) };
        servers.define(&program, Definition { name, metric, labels })
    }
}

fn metric_name(what: &str, given: &Value) -> Result<String> {
    let name = value::text(what, given)?;
    let is_plain = |character: char| character.is_ascii_alphanumeric() || matches!(character, '_' | ':');
    if name.is_empty() || !name.chars().all(is_plain) {
        return Err(value::wrong(what, "the name of a Prometheus metric, without labels", given));
    }
    Ok(name)
}

fn labels(what: &str, given: &Value) -> Result<BTreeMap<String, String>> {
    let Contents::Map(labels) = value::contents(what, value::table(what, given)?)? else {
        return Err(value::wrong(what, "a table from names to values", given));
    };

    let text = |(name, given): (String, Value)| match given {
        Value::Integer(number) => Ok((name, number.to_string())),
        other => value::text(&format!("the label {name}"), &other).map(|text| (name, text)),
    };
    labels.into_iter().map(text).collect()
}
