//! Bounds what is kept for a script outside Lua's own memory, where Lua's limit does not reach.

use std::cell::Cell;

use serde_json::Value;

use crate::{
    error::{Error, Result},
    template::Edit,
};

const MAX_BYTES: usize = 256 << 20;
/// A template is compiled, and a name is copied into metrics and reports, so each of their bytes takes about this many.
const BYTES_PER_TEXT_BYTE: usize = 32;
/// What a compiled template or jq expression takes at least.
const BYTES_PER_PROGRAM: usize = 16 << 10;
/// What the first node of a map takes.
const BYTES_PER_MAP: usize = 640;

/// A running estimate of memory, in bytes. Nothing is ever given back.
pub(super) struct Allowance {
    /// What it is spent on, for the error.
    what: &'static str,
    spent: Cell<usize>,
}

impl Allowance {
    pub fn new(what: &'static str) -> Self {
        Self { what, spent: Cell::new(0) }
    }

    pub fn spend_on_text(&self, text: &str) -> Result<()> {
        self.spend(text.len() * BYTES_PER_TEXT_BYTE)
    }

    /// Counts a template or a jq expression.
    pub fn spend_on_program(&self, source: &str) -> Result<()> {
        self.spend(BYTES_PER_PROGRAM)?;
        self.spend_on_text(source)
    }

    pub fn spend_on_value(&self, value: &Value) -> Result<()> {
        self.spend(weight(value))
    }

    pub fn spend_on_edit(&self, edit: &Edit) -> Result<()> {
        match edit {
            Edit::Merge(value) => self.spend_on_value(value),
            Edit::Jq(jq) => self.spend_on_program(jq.source()),
        }
    }

    fn spend(&self, bytes: usize) -> Result<()> {
        self.spent.update(|spent| spent.saturating_add(bytes));
        if self.spent.get() > MAX_BYTES {
            let message = format!("{} need more memory than the limit of {} MiB", self.what, MAX_BYTES >> 20);
            return Err(Error::input(message));
        }
        Ok(())
    }
}

fn weight(value: &Value) -> usize {
    let contents = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(fields) => {
            let entries: usize = fields.iter().map(|(name, field)| name.len() + weight(field)).sum();
            BYTES_PER_MAP + entries
        }
        _ => 0,
    };
    size_of::<Value>() + contents
}
