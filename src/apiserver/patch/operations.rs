//! JSON patch, as kube-apiserver's library applies it.
//!
//! That library is laxer than RFC 6902, and clients rely on it: Go leaves out every 0 and false, so a `replace` must
//! work on a key that is absent. An absent key also reads as null, and a negative index counts from the end.

use crate::apiserver::{
    json::{Map, Value, measure},
    status::{Outcome, Status},
};

pub(super) const MAX_OPERATIONS: usize = 10_000;
/// The most that one patch may copy and move in all. Without a limit, each `copy` could double the object.
const MAX_COPIED_BYTES: usize = 3 << 20;
/// The most steps in a path, and the deepest nesting of a value that is copied or moved.
const MAX_DEPTH: usize = 128;

pub(super) type Operation = Map;

pub(super) fn apply(object: &mut Value, operations: &[Operation]) -> Outcome<()> {
    if operations.len() > MAX_OPERATIONS {
        return Err(Status::too_large(format!("the JSON patch has more than {MAX_OPERATIONS} operations")));
    }

    // A failed patch need not be undone, since the caller drops the object.
    let mut document = Document { root: object, copied_bytes: 0 };
    operations.iter().try_for_each(|operation| document.apply(operation))
}

struct Document<'a> {
    root: &'a mut Value,
    copied_bytes: usize,
}

impl Document<'_> {
    fn apply(&mut self, operation: &Operation) -> Outcome<()> {
        let text = |field: &str| {
            let found = operation.get(field).and_then(Value::as_str);
            found.ok_or_else(|| Status::new(422, "Invalid", format!("an operation of the JSON patch has no {field}")))
        };
        let path = text("path")?;
        let value = || operation.get("value").cloned().unwrap_or_default();

        match text("op")? {
            "add" => self.place(path)?.add(value()),
            "remove" => self.place(path)?.remove().map(drop),
            "replace" if path.is_empty() => {
                *self.root = value();
                Ok(())
            }
            "replace" => self.place(path)?.replace(value()),
            "test" => self.test(path, &value()),
            "copy" => {
                let copy = self.place(text("from")?)?.get()?.clone();
                self.add_copy(path, &copy)
            }
            "move" => {
                let moved = self.place(text("from")?)?.remove()?;
                self.add_copy(path, &moved)
            }
            other => Err(misfit(path, &format!("{other:?} is no operation"))),
        }
    }

    fn test(&mut self, path: &str, expected: &Value) -> Outcome<()> {
        let is_equal = if path.is_empty() { self.root == expected } else { self.place(path)?.get()? == expected };
        if is_equal { Ok(()) } else { Err(misfit(path, "the test failed")) }
    }

    /// A move can nest the object deeper, and so is measured like a copy.
    fn add_copy(&mut self, path: &str, value: &Value) -> Outcome<()> {
        // The value has yet to be decoded in its new place.
        let value = value.rebuilt();

        let bytes = measure(&value, MAX_DEPTH).unwrap_or(usize::MAX);
        self.copied_bytes = self.copied_bytes.saturating_add(bytes);
        if self.copied_bytes > MAX_COPIED_BYTES {
            return Err(Status::too_large("the JSON patch copies too much"));
        }

        self.place(path)?.add(value)
    }

    fn place<'a>(&'a mut self, path: &'a str) -> Outcome<Place<'a>> {
        let steps = path.split('/').skip(1).take(MAX_DEPTH + 1);
        let mut keys: Vec<String> = steps.map(|step| step.replace("~1", "/").replace("~0", "~")).collect();
        if keys.len() > MAX_DEPTH {
            return Err(Status::too_large(format!("a path of the JSON patch has more than {MAX_DEPTH} steps")));
        }
        let key = keys.pop().ok_or_else(|| missing(path))?;

        let mut parent = &mut *self.root;
        for key in &keys {
            let child = match parent {
                Value::Object(map) => map.get_mut(key.as_str()),
                Value::Array(items) => index(key, items.len()).map(|index| &mut items[index]),
                _ => None,
            };
            parent = child.ok_or_else(|| missing(path))?;
        }
        Ok(Place { parent, key, path })
    }
}

/// A key in a map or an index in a list, at which there need be nothing.
struct Place<'a> {
    parent: &'a mut Value,
    key: String,
    path: &'a str,
}

impl<'a> Place<'a> {
    fn get(self) -> Outcome<&'a Value> {
        let found = match &*self.parent {
            map @ Value::Object(_) => Some(&map[&self.key]),
            Value::Array(items) => index(&self.key, items.len()).map(|index| &items[index]),
            _ => None,
        };
        found.ok_or_else(|| missing(self.path))
    }

    fn add(self, value: Value) -> Outcome<()> {
        match self.parent {
            Value::Object(map) => drop(map.insert(self.key.into(), value)),
            Value::Array(items) if self.key == "-" => items.push(value),
            Value::Array(items) => {
                let index = index(&self.key, items.len() + 1).ok_or_else(|| missing(self.path))?;
                items.insert(index, value);
            }
            _ => return Err(missing(self.path)),
        }
        Ok(())
    }

    fn replace(self, value: Value) -> Outcome<()> {
        let Value::Array(items) = self.parent else { return self.add(value) };

        let index = index(&self.key, items.len()).ok_or_else(|| missing(self.path))?;
        items[index] = value;
        Ok(())
    }

    fn remove(self) -> Outcome<Value> {
        let removed = match self.parent {
            Value::Object(map) => map.remove(self.key.as_str()),
            Value::Array(items) => index(&self.key, items.len()).map(|index| items.remove(index)),
            _ => None,
        };
        removed.ok_or_else(|| missing(self.path))
    }
}

/// The position that `key` names among `length` items.
fn index(key: &str, length: usize) -> Option<usize> {
    let given: isize = key.parse().ok()?;
    let position = if given < 0 { length.checked_add_signed(given)? } else { given.cast_unsigned() };
    (position < length).then_some(position)
}

fn missing(path: &str) -> Status {
    misfit(path, "the object has no such path")
}

fn misfit(path: &str, why: &str) -> Status {
    Status::new(422, "Invalid", format!("the JSON patch does not apply at {path}: {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apiserver::json::json;

    /// Applies one operation to `{"list": [1, 2], "a/b": 1}`.
    fn applied(operation: &Value) -> Outcome<Value> {
        let mut object = json!({"list": [1, 2], "a/b": 1});
        apply(&mut object, &[operation.as_object().unwrap().clone()])?;
        Ok(object)
    }

    #[test]
    fn an_absent_key_can_be_replaced_tested_and_copied() {
        assert_eq!(applied(&json!({"op": "replace", "path": "/new", "value": 2})).unwrap()["new"], 2);
        assert!(applied(&json!({"op": "test", "path": "/new", "value": null})).is_ok());

        let copied = applied(&json!({"op": "copy", "from": "/new", "path": "/a~1b"})).unwrap();
        assert_eq!(copied["a/b"], Value::Null);
    }

    #[test]
    fn a_negative_index_counts_from_the_end() {
        for (op, expected) in [("add", json!([1, 2, 9])), ("replace", json!([1, 9])), ("remove", json!([1]))] {
            assert_eq!(applied(&json!({"op": op, "path": "/list/-1", "value": 9})).unwrap()["list"], expected);
        }
    }

    #[test]
    fn an_operation_that_does_not_fit_is_invalid() {
        for operation in [
            json!({"op": "remove", "path": "/new"}),
            json!({"op": "replace", "path": "/new/inner", "value": 1}),
            json!({"op": "replace", "path": "/list/2", "value": 1}),
            json!({"op": "add", "path": "/list/-4", "value": 1}),
            json!({"op": "move", "from": "/new", "path": "/other"}),
            json!({"op": "merge", "path": "/list"}),
            json!({"op": "add"}),
        ] {
            assert_eq!(applied(&operation).unwrap_err().code, 422, "{operation}");
        }
    }
}
