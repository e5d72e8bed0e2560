//! Bounds on the work and memory of one rendering.

use super::value::{Outcome, Val};
use crate::input::{MAX_DEPTH, MAX_OBJECT_BYTES};

/// A step is about one value, or this many bytes of text.
const BYTES_A_STEP: usize = 16;
const STEPS: usize = 3_000_000;

pub(super) struct Budget {
    steps_left: usize,
}

/// For a function to call before it builds a text or list of this length.
pub(super) fn room_for(length: usize) -> Outcome<()> {
    if length > MAX_OBJECT_BYTES { Err("the result would be larger than the limit of 3 MiB".into()) } else { Ok(()) }
}

impl Budget {
    pub fn new() -> Self {
        Self { steps_left: STEPS }
    }

    pub fn spend(&mut self, steps: usize) -> Outcome<()> {
        self.steps_left =
            self.steps_left.checked_sub(steps).ok_or("the template takes more steps than the limit allows")?;
        Ok(())
    }

    /// Charges for a value as if none of its parts were shared. One that passes is safe to walk.
    pub fn weigh(&mut self, value: &Val) -> Outcome<()> {
        self.visit(value, 0)
    }

    fn visit(&mut self, value: &Val, depth: usize) -> Outcome<()> {
        if depth > MAX_DEPTH {
            return Err(format!("a value holds itself, or nests deeper than the limit of {MAX_DEPTH}"));
        }
        self.spend(1)?;
        match value {
            Val::Str(text) => room_for(text.len()).and_then(|()| self.spend(text.len() / BYTES_A_STEP)),
            Val::List(items) => items.iter().try_for_each(|item| self.visit(item, depth + 1)),
            Val::Map(map) => map.borrow().iter().try_for_each(|(key, entry)| {
                self.spend(key.len() / BYTES_A_STEP)?;
                self.visit(entry, depth + 1)
            }),
            _ => Ok(()),
        }
    }
}
