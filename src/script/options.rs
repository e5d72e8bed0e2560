//! `options { … }`, and the flags that win over it.

use std::{sync::Arc, time::Duration};

use mlua::{Lua, Value};

use super::{
    Session,
    binding::Values,
    value::{self, Fields},
};
use crate::{
    error::{Error, Result},
    kubelet::Behaviour,
    names::is_qualified_name,
    request::Limits,
    schedule::Delay,
};

const NAMES: [&str; 9] = [
    "qps",
    "concurrency",
    "catch_up",
    "request_timeout",
    "wait_timeout",
    "retry_for",
    "on_error",
    "kubelet",
    "split_by",
];

const MAX_CONCURRENCY: usize = 1_000_000;

/// The settings that a script or the flags gave. A field is `None` where they are silent.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub qps: Option<f64>,
    pub concurrency: Option<usize>,
    pub catch_up: Option<f64>,
    pub request_timeout: Option<Duration>,
    pub wait_timeout: Option<Duration>,
    pub retry_for: Option<Duration>,
    pub continue_on_error: Option<bool>,
    pub has_kubelet: Option<bool>,
    pub kubelet_start: Option<Delay>,
    pub kubelet_run: Option<Delay>,
    pub kubelet_failures: Option<f64>,
    pub split_by: Option<Arc<str>>,
    /// The script has called `setup`, for which the user's programs wait.
    pub has_setup: bool,
}

impl Options {
    /// Fills the fields that are unset here from `other`.
    pub fn or(&self, other: &Self) -> Self {
        Self {
            qps: self.qps.or(other.qps),
            concurrency: self.concurrency.or(other.concurrency),
            catch_up: self.catch_up.or(other.catch_up),
            request_timeout: self.request_timeout.or(other.request_timeout),
            wait_timeout: self.wait_timeout.or(other.wait_timeout),
            retry_for: self.retry_for.or(other.retry_for),
            continue_on_error: self.continue_on_error.or(other.continue_on_error),
            has_kubelet: self.has_kubelet.or(other.has_kubelet),
            kubelet_start: self.kubelet_start.or(other.kubelet_start),
            kubelet_run: self.kubelet_run.or(other.kubelet_run),
            kubelet_failures: self.kubelet_failures.or(other.kubelet_failures),
            split_by: self.split_by.clone().or_else(|| other.split_by.clone()),
            has_setup: self.has_setup || other.has_setup,
        }
    }

    pub fn limits(&self) -> Limits {
        let default = Limits::default();
        Limits {
            qps: self.qps,
            concurrency: self.concurrency.unwrap_or(default.concurrency),
            catch_up: self.catch_up.unwrap_or(default.catch_up),
            request_timeout: self.request_timeout.unwrap_or(default.request_timeout),
            wait_timeout: self.wait_timeout.unwrap_or(default.wait_timeout),
            retry_for: self.retry_for.unwrap_or(default.retry_for),
            continue_on_error: self.continue_on_error.unwrap_or(default.continue_on_error),
        }
    }

    /// How the fake kubelet behaves, or `None` if it is turned off.
    pub fn kubelet(&self) -> Option<Behaviour> {
        if self.has_kubelet == Some(false) {
            return None;
        }

        Some(Behaviour {
            start: self.kubelet_start.unwrap_or_default(),
            run: self.kubelet_run,
            failures: self.kubelet_failures.unwrap_or_default(),
        })
    }

    fn from_lua(table: &Value) -> Result<Self> {
        let fields = Fields::of("options", table, &NAMES)?;
        let options = Self {
            qps: fields.optional("qps", value::number)?,
            concurrency: fields.optional("concurrency", |what, given| value::count(what, given, MAX_CONCURRENCY))?,
            catch_up: fields.optional("catch_up", value::number)?,
            request_timeout: fields.optional("request_timeout", value::duration)?,
            wait_timeout: fields.optional("wait_timeout", value::duration)?,
            retry_for: fields.optional("retry_for", value::duration)?,
            continue_on_error: fields.optional("on_error", continues_on_error)?,
            split_by: fields.optional("split_by", label_name)?,
            ..fields.optional("kubelet", kubelet_options)?.unwrap_or_default()
        };

        options.limits().check()?;
        Ok(options)
    }
}

impl Session {
    pub(super) fn options(&self, _: &Lua, given: Values) -> Result<()> {
        let [table] = given.at_most("options")?;
        let options = Options::from_lua(&table)?;
        if self.connected.initialized() {
            return Err(Error::input("options must come before the first phase, scale or sleep"));
        }

        let mut transcript = self.transcript();
        transcript.options = options.or(&transcript.options);
        Ok(())
    }
}

fn label_name(what: &str, given: &Value) -> Result<Arc<str>> {
    let name = value::text(what, given)?;
    if !is_qualified_name(&name) {
        return Err(value::wrong(what, "the name of one label", given));
    }
    Ok(name.into())
}

fn continues_on_error(what: &str, given: &Value) -> Result<bool> {
    value::choice(what, given, &[("stop", false), ("continue", true)])
}

/// Reads the option `kubelet`, which is a switch or a table. Only the kubelet's fields are set in the result.
fn kubelet_options(what: &str, given: &Value) -> Result<Options> {
    if let Value::Boolean(is_on) = given {
        return Ok(Options { has_kubelet: Some(*is_on), ..Options::default() });
    }

    let fields = Fields::of(what, given, &["start", "run", "failures"])?;
    Ok(Options {
        kubelet_start: fields.optional("start", delay)?,
        kubelet_run: fields.optional("run", delay)?,
        kubelet_failures: fields.optional("failures", fraction)?,
        ..Options::default()
    })
}

fn fraction(what: &str, given: &Value) -> Result<f64> {
    let number = value::number(what, given)?;
    if !(0.0..=1.0).contains(&number) {
        return Err(value::wrong(what, "a fraction from 0 to 1", given));
    }
    Ok(number)
}

/// Reads a duration, or a range of two to draw from.
pub(super) fn delay(what: &str, given: &Value) -> Result<Delay> {
    let Value::Table(range) = given else {
        return value::duration(what, given).map(Delay::exactly);
    };

    let [least, most] = value::pair(what, range)?;
    let least = value::duration(what, &least)?;
    let most = value::duration(what, &most)?;
    if least > most {
        return Err(Error::input(format!("{what}: a range must start with its shorter end")));
    }
    Ok(Delay { least, most })
}
