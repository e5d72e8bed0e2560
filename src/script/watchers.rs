//! `watchers`: watches as load, which last as long as their phase.

use std::{cell::Cell, rc::Rc};

use mlua::Value;
use serde_json::json;

use super::{
    Session,
    allowance::Allowance,
    binding::Values,
    branch::Branch,
    failure::Place,
    objects,
    value::{self, Fields},
};
use crate::{
    error::{Error, Result},
    load::{Watchers, Watching},
};

const MAX_WATCHERS: usize = 50_000;

/// Counts watchers as open for as long as it is held.
struct Counted {
    open: Rc<Cell<usize>>,
    count: usize,
}

impl Counted {
    fn add(open: &Rc<Cell<usize>>, count: usize) -> Result<Self> {
        if open.get() + count > MAX_WATCHERS {
            return Err(Error::input(format!("at most {MAX_WATCHERS} watchers may be open at a time")));
        }
        open.set(open.get() + count);
        Ok(Self { open: open.clone(), count })
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.open.set(self.open.get() - self.count);
    }
}

impl Session {
    pub(super) async fn watchers(self: Rc<Self>, place: Place, given: Values) -> Result<()> {
        let [kind, count, what] = given.at_most("watchers")?;
        let kind = value::text("a kind", &kind)?;
        let count = value::count("the number of watchers", &count, MAX_WATCHERS)?;
        let known = ["namespace", "labels", "fields"];
        let what = value::optional("what to watch", &what, |name, what| Fields::of(name, what, &known))?;
        let what = what.unwrap_or_default();

        let namespace = what.optional("namespace", value::text)?;
        let labels = what.optional("labels", objects::selector)?.unwrap_or_default();
        let fields = self.field_selectors(what.get("fields"), count)?;
        let counted = Counted::add(&self.open_watchers, count)?;

        let load = self.load().await?;
        let resource = load.finder.resource_of(&kind, self.known_kind(&kind)?.as_ref()).await?;
        self.note_call(&json!(["watchers", kind, namespace, labels, fields]));
        if count == 0 {
            return Ok(());
        }
        let watchers = Watchers::open(&load.shared, Watching { resource, namespace, labels, fields }).await?;

        let tickers = Branch::current().tickers;
        tickers.clone().add(async move {
            let _counted = counted;
            let outcome = watchers.keep_until(tickers.body_ended()).await;
            outcome.map_err(|error| place.mark(error).into())
        });
        Ok(())
    }

    /// Each watcher's field selector. A function gets the watcher's index, from 0.
    fn field_selectors(&self, given: &Value, count: usize) -> Result<Vec<String>> {
        let allowance = Allowance::new("the selectors of these watchers");
        let mut selectors = Vec::new();
        for index in 0..count {
            let own = match given {
                Value::Function(function) => self.without_waiting(|| function.call(index))?,
                constant => constant.clone(),
            };

            let selector = match (&own, given) {
                (Value::Nil, Value::Nil) => String::new(),
                _ => objects::field_selector("fields", &own)?,
            };
            allowance.spend_on_text(&selector)?;
            selectors.push(selector);
        }
        Ok(selectors)
    }
}
