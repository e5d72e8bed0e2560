//! Measures a value before minijinja walks it. Its walks are recursive, and its fuel pays only for the top level.

use minijinja::{
    Error, Value,
    value::{DynObject, ObjectRepr},
};

use super::convert::invalid;
use crate::input::MAX_DEPTH;

pub(super) const MAX_VALUE_BYTES: usize = 16 << 20;
/// What each value counts for, apart from its text.
pub(super) const BYTES_PER_VALUE: usize = 16;
const BYTES_PER_MAP: usize = 64;

/// The size of a value, as if none of its parts were shared.
#[derive(Default)]
pub(super) struct Size {
    pub bytes: usize,
    /// The sum of the depths of all its parts, which is how often the value is indented when it is printed.
    pub indents: usize,
}

pub(super) fn too_large() -> Error {
    invalid("a value is larger than the limit of 16 MiB")
}

/// Fails unless the values together are small and shallow enough to be walked.
pub(super) fn measure<'a>(values: impl IntoIterator<Item = &'a Value>) -> Result<Size, Error> {
    let mut size = Size::default();
    for value in values {
        size.add(value, 0)?;
    }
    Ok(size)
}

/// Measures values that are about to be put inside another.
pub(super) fn measure_as_items(values: &[Value]) -> Result<Size, Error> {
    let mut size = Size::default();
    for value in values {
        size.add(value, 1)?;
    }
    Ok(size)
}

impl Size {
    fn add(&mut self, value: &Value, depth: usize) -> Result<(), Error> {
        if depth > MAX_DEPTH {
            return Err(invalid(format!("a value holds itself, or nests deeper than the limit of {MAX_DEPTH}")));
        }

        // `pprint` passes each indent through all the levels around it.
        self.bytes += BYTES_PER_VALUE + value.as_str().map_or(0, str::len) + depth * depth / 16;
        self.indents += depth;
        if self.bytes > MAX_VALUE_BYTES {
            return Err(too_large());
        }

        let Some(object) = value.as_object() else { return Ok(()) };
        if depth > 0 {
            refuse_loop(object)?;
        }

        if object.repr() != ObjectRepr::Map {
            let Some(mut items) = object.try_iter() else { return Ok(()) };
            return items.try_for_each(|item| self.add(&item, depth + 1));
        }

        self.bytes += BYTES_PER_MAP;
        let Some(entries) = object.try_iter_pairs() else { return Ok(()) };
        for (key, entry) in entries {
            self.add(&key, depth)?;
            self.add(&entry, depth + 1)?;
        }
        Ok(())
    }
}

/// A loop hides the list that it runs over, so loops inside lists could nest without being measured.
pub(super) fn refuse_loop(object: &DynObject) -> Result<(), Error> {
    if object.type_name().ends_with("::Loop") {
        return Err(invalid("`loop` itself cannot be kept in another value, though a field such as `loop.index` can"));
    }
    Ok(())
}
