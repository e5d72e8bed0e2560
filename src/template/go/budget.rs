//! Bounds on the work and memory of one rendering.

use super::value::{Outcome, Val};
use crate::{
    input::{MAX_DEPTH, MAX_OBJECT_BYTES},
    template::meter,
};

/// A step is about one value, or this many bytes of text.
const BYTES_PER_STEP: usize = 16;
const MAX_STEPS: usize = 3_000_000;
/// A line that is indented for this many levels takes a step's worth of spaces.
const LEVELS_PER_STEP: usize = 8;
/// The meter is checked each time this many steps have been spent.
const STEPS_PER_CHECK: usize = 64;

/// Fails if a text of `bytes` would be larger than an object may be. A function calls this before it builds the text.
pub(super) fn check_size(bytes: usize) -> Outcome<()> {
    if bytes > MAX_OBJECT_BYTES {
        return Err("the result would be larger than the limit of 3 MiB".into());
    }
    Ok(())
}

/// The work that a rendering may still do.
pub(super) struct Budget {
    steps_left: usize,
}

impl Budget {
    pub fn new() -> Self {
        Self { steps_left: MAX_STEPS }
    }

    pub fn spend(&mut self, steps: usize) -> Outcome<()> {
        let steps_left = self.steps_left.checked_sub(steps);
        let steps_left = steps_left.ok_or("the template takes more steps than the limit allows")?;
        if steps_left / STEPS_PER_CHECK != self.steps_left / STEPS_PER_CHECK {
            meter::check()?;
        }

        self.steps_left = steps_left;
        Ok(())
    }

    pub fn spend_on_text(&mut self, text: &str) -> Outcome<()> {
        self.spend(text.len() / BYTES_PER_STEP)
    }

    /// Charges for a value as if none of its parts were shared. A value that passes is safe to walk recursively.
    pub fn weigh(&mut self, value: &Val) -> Outcome<()> {
        self.weigh_at_depth(value, 0)
    }

    fn weigh_at_depth(&mut self, value: &Val, depth: usize) -> Outcome<()> {
        if depth > MAX_DEPTH {
            return Err(format!("a value holds itself, or nests deeper than the limit of {MAX_DEPTH}"));
        }
        self.spend(1 + depth / LEVELS_PER_STEP)?;

        match value {
            Val::Str(text) => {
                check_size(text.len())?;
                // As YAML, each line of a text is indented.
                self.spend(memchr::memchr_iter(b'\n', text.as_bytes()).count() * depth / LEVELS_PER_STEP)?;
                self.spend_on_text(text)
            }
            Val::List(items) => items.iter().try_for_each(|item| self.weigh_at_depth(item, depth + 1)),
            Val::Map(map) => map.borrow().iter().try_for_each(|(key, entry)| {
                self.spend_on_text(key)?;
                self.weigh_at_depth(entry, depth + 1)
            }),
            _ => Ok(()),
        }
    }
}
