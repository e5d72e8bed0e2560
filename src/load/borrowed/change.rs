//! What a write did to an object, and how to take that back without touching what others have done since.
//!
//! An absent field counts as null throughout, as it does in a merge patch.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

/// The fields that one write changed.
#[derive(Clone, Debug)]
pub(super) struct Change {
    original: Value,
    written: Value,
}

/// An object with a change taken back.
pub(super) struct Reverted {
    pub object: Value,
    /// The paths of the fields that stay, because they hold neither the original nor what was written.
    pub contested: Vec<String>,
}

impl Change {
    /// Keeps only the fields that differ, so that a small change to a large object takes little memory.
    pub fn between(original: &Value, written: &Value) -> Self {
        if !original.is_object() || !written.is_object() {
            return Self { original: original.clone(), written: written.clone() };
        }

        let mut change = Self { original: Map::new().into(), written: Map::new().into() };
        for name in field_names(original, written) {
            if original[name] != written[name] {
                let field = Self::between(&original[name], &written[name]);
                set(&mut change.original, name, field.original);
                set(&mut change.written, name, field.written);
            }
        }
        change
    }

    /// What the field at a JSON pointer held before, if the write changed it.
    pub fn original(&self, pointer: &str) -> Option<&Value> {
        self.original.pointer(pointer)
    }

    pub fn revert(&self, current: &Value) -> Reverted {
        let mut contested = Vec::new();
        let field = Field { original: &self.original, written: &self.written, current, path: String::new() };
        let object = field.revert(&mut contested);
        Reverted { object, contested }
    }
}

/// One field, as it was before the write, just after it, and now.
struct Field<'a> {
    original: &'a Value,
    written: &'a Value,
    current: &'a Value,
    path: String,
}

impl Field<'_> {
    fn revert(&self, contested: &mut Vec<String>) -> Value {
        if self.original == self.written || self.current == self.original {
            return self.current.clone();
        }
        if self.current == self.written {
            return self.original.clone();
        }

        if self.all(|value| value.is_object() || value.is_null()) {
            return self.revert_map(contested);
        }
        if self.all(has_named_items) {
            return self.revert_named_items(contested);
        }
        if self.all(|value| value.is_array() || value.is_null()) && self.only_added_items() {
            return self.remove_added_items();
        }
        self.leave(contested)
    }

    fn all(&self, holds: impl Fn(&Value) -> bool) -> bool {
        holds(self.original) && holds(self.written) && holds(self.current)
    }

    fn leave(&self, contested: &mut Vec<String>) -> Value {
        contested.push(self.path.clone());
        self.current.clone()
    }

    fn revert_map(&self, contested: &mut Vec<String>) -> Value {
        let mut map = self.current.clone();
        for name in field_names(self.original, self.written) {
            let field = Field {
                original: &self.original[name],
                written: &self.written[name],
                current: &self.current[name],
                path: format!("{}.{name}", self.path),
            };
            set(&mut map, name, field.revert(contested));
        }
        map
    }

    /// Containers, variables, volumes and the like are told apart by their names.
    fn revert_named_items(&self, contested: &mut Vec<String>) -> Value {
        let mut list = Vec::new();
        for item in items(self.current) {
            list.push(self.revert_item(&item["name"], contested));
        }
        list.retain(|item| !item.is_null());

        for (position, item) in items(self.original).iter().enumerate() {
            let is_missing = named(self.current, &item["name"]).is_null();
            if !is_missing {
                continue;
            }

            let restored = self.revert_item(&item["name"], contested);
            if !restored.is_null() {
                list.insert(position.min(list.len()), restored);
            }
        }
        self.list_or_absent(list)
    }

    fn revert_item(&self, name: &Value, contested: &mut Vec<String>) -> Value {
        let item = Field {
            original: named(self.original, name),
            written: named(self.written, name),
            current: named(self.current, name),
            path: format!("{}[{name}]", self.path),
        };

        // An item is added or removed as a whole, since a part of one would not be valid.
        let always_existed = item.all(Value::is_object);
        let is_untouched = item.original == item.written;
        let is_agreed = item.current == item.written || item.current == item.original;
        if always_existed || is_untouched || is_agreed { item.revert(contested) } else { item.leave(contested) }
    }

    fn only_added_items(&self) -> bool {
        let written = items(self.written);
        let original = items(self.original);
        written.len() > original.len() && original.iter().all(|item| written.contains(item))
    }

    /// A taint or finalizer of the run's goes even if others have added theirs beside it.
    fn remove_added_items(&self) -> Value {
        let was_added = |item: &Value| items(self.written).contains(item) && !items(self.original).contains(item);
        let list = items(self.current).iter().filter(|item| !was_added(item)).cloned().collect();
        self.list_or_absent(list)
    }

    fn list_or_absent(&self, list: Vec<Value>) -> Value {
        if list.is_empty() && self.current.is_null() { Value::Null } else { list.into() }
    }
}

fn field_names<'a>(one: &'a Value, other: &'a Value) -> BTreeSet<&'a str> {
    let maps = [one, other].into_iter().filter_map(Value::as_object);
    maps.flat_map(Map::keys).map(String::as_str).collect()
}

fn set(map: &mut Value, name: &str, value: Value) {
    if !value.is_null() {
        map[name] = value;
    } else if let Some(fields) = map.as_object_mut() {
        fields.remove(name);
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn named<'a>(list: &'a Value, name: &Value) -> &'a Value {
    items(list).iter().find(|item| item["name"] == *name).unwrap_or(&Value::Null)
}

/// Whether a value is a list, possibly absent, in which each item has a name of its own.
fn has_named_items(list: &Value) -> bool {
    let names: BTreeSet<&str> = items(list).iter().filter_map(|item| item["name"].as_str()).collect();
    (list.is_array() || list.is_null()) && names.len() == items(list).len()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Gives the object and the contested paths after the change from `original` to `written` is taken back.
    fn revert(original: Value, written: Value, current: Value) -> Value {
        let reverted = Change::between(&original, &written).revert(&current);
        json!([reverted.object, reverted.contested])
    }

    #[test]
    fn changed_added_and_removed_fields_go_back() {
        let original = json!({"same": 1, "changed": 1, "removed": {"a": 1}});
        let written = json!({"same": 1, "changed": 2, "added": {"b": {}}});
        assert_eq!(revert(original.clone(), written.clone(), written), json!([original, []]));
    }

    #[test]
    fn a_field_that_the_write_left_alone_keeps_its_new_value() {
        let reverted = revert(json!({"size": 2}), json!({"size": 2, "seen": "yes"}), json!({"size": 9, "seen": "yes"}));
        assert_eq!(reverted, json!([{"size": 9}, []]));
    }

    #[test]
    fn a_field_that_someone_else_has_written_since_stays() {
        let reverted = revert(json!({"spec": {"size": 2}}), json!({"spec": {"size": 3}}), json!({"spec": {"size": 9}}));
        assert_eq!(reverted, json!([{"spec": {"size": 9}}, [".spec.size"]]));
    }

    #[test]
    fn a_map_that_someone_else_has_removed_stays_away() {
        let reverted = revert(json!({"labels": {"a": "1"}}), json!({"labels": {"a": "2"}}), json!({"other": 1}));
        assert_eq!(reverted, json!([{"other": 1}, [".labels.a"]]));
    }

    #[test]
    fn a_map_that_the_write_added_keeps_the_entries_of_others() {
        let reverted = revert(json!({}), json!({"labels": {"ours": "1"}}), json!({"labels": {"ours": "1", "b": "2"}}));
        assert_eq!(reverted, json!([{"labels": {"b": "2"}}, []]));
    }

    #[test]
    fn an_added_item_goes_and_those_of_others_stay() {
        let reverted = revert(json!(["a"]), json!(["a", "ours"]), json!(["a", "ours", "theirs"]));
        assert_eq!(reverted, json!([["a", "theirs"], []]));
    }

    #[test]
    fn a_replaced_item_without_a_name_is_not_put_beside_that_of_someone_else() {
        let reverted = revert(json!({"args": ["-v=1"]}), json!({"args": ["-v=2"]}), json!({"args": ["-v=3"]}));
        assert_eq!(reverted, json!([{"args": ["-v=3"]}, [".args"]]));
    }

    #[test]
    fn named_items_go_back_field_by_field() {
        let original = json!([{"name": "removed"}, {"name": "app", "image": "1"}]);
        let written = json!([{"name": "app", "image": "2"}, {"name": "added"}]);
        let current = json!([{"name": "app", "image": "2", "tty": true}, {"name": "added"}, {"name": "theirs"}]);

        let expected = json!([{"name": "removed"}, {"name": "app", "image": "1", "tty": true}, {"name": "theirs"}]);
        assert_eq!(revert(original, written, current), json!([expected, []]));
    }

    #[test]
    fn an_added_item_that_someone_else_has_changed_stays_whole() {
        let current = json!([{"name": "app", "image": "3"}]);
        let reverted = revert(json!([]), json!([{"name": "app", "image": "2"}]), current.clone());
        assert_eq!(reverted, json!([current, [r#"["app"]"#]]));
    }

    #[test]
    fn an_item_that_someone_else_has_removed_stays_away() {
        let reverted = revert(json!([{"name": "a", "v": 1}]), json!([{"name": "a", "v": 2}]), json!([]));
        assert_eq!(reverted, json!([[], [r#"["a"]"#]]));
    }
}
