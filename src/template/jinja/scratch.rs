//! `scratch(...)`, the one value that a template can change.
//!
//! minijinja's own namespace cannot be emptied from outside. One that holds itself would never be freed, and freeing a
//! long chain of them would overflow the stack.

use std::{collections::BTreeMap, sync::Arc};

use minijinja::{
    Error, State, Value,
    value::{Enumerator, Object, ValueKind, ValueOrKwargs},
};
use parking_lot::Mutex;

use super::convert::{entries, invalid};

#[derive(Debug)]
struct Scratch(Mutex<BTreeMap<Arc<str>, Value>>);

impl Object for Scratch {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.0.lock().get(key.as_str()?).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.0.lock().keys().cloned().map(Value::from).collect())
    }
}

/// The scratches that one rendering has changed. They are kept in minijinja's state, and emptied when that ends.
#[derive(Default)]
struct Changed(Vec<Arc<Scratch>>);

impl Drop for Changed {
    fn drop(&mut self) {
        for scratch in &self.0 {
            scratch.0.lock().clear();
        }
    }
}

/// `scratch(name=value, ...)` or `scratch(map)`
pub(super) fn new(fields: Option<ValueOrKwargs>) -> Result<Value, Error> {
    let mut values = BTreeMap::new();

    if let Some(fields) = fields {
        if fields.kind() != ValueKind::Map {
            return Err(invalid(format!("expected a map or keyword arguments, got {}", fields.kind())));
        }
        values.extend(entries(&fields).filter_map(|(key, value)| Some((key.as_str()?.into(), value))));
    }
    Ok(Value::from_object(Scratch(values.into())))
}

/// `{% set target.field = value %}`
pub(super) fn assign(state: &mut State, target: &Value, field: &str, value: &Value) -> Result<(), Error> {
    let Some(scratch) = target.downcast_object::<Scratch>() else {
        return Err(invalid(format!("can only assign to a field of a scratch(), not of {}", target.kind())));
    };
    scratch.0.lock().insert(field.into(), value.clone());

    if value.as_object().is_some() {
        state.get_or_insert_extension_with(Changed::default).0.push(scratch);
    }
    Ok(())
}
