//! Strategic merge patch: a merge patch in which the schema says which lists merge, and by what key.

use crate::apiserver::{
    json::{Lenient, Map, Value},
    schema::Schema,
};

/// In a map or a list's item, the value `replace` or `delete` overrides merging.
const DIRECTIVE: &str = "$patch";
/// Lists the keys that a map keeps. The others are removed before the merge.
const RETAIN_KEYS: &str = "$retainKeys";
/// Followed by a list's name, gives values to remove from that list.
const DELETE_FROM: &str = "$deleteFromPrimitiveList/";
/// Followed by a list's name, gives the order of that list's items.
const SET_ORDER: &str = "$setElementOrder/";

/// Applies `patch` to `target`. After an error, `target` may be half changed.
pub(super) fn merge(schema: &Schema, target: &mut Value, patch: &Value) -> Result<(), String> {
    match (patch, &schema.merge_key) {
        (Value::Object(patch), _) => merge_map(schema, target, patch),
        (Value::Array(changes), Some(merge_key)) => {
            let list = MergedList { item_schema: schema.item(), merge_key };
            list.merge(target, changes, changes)
        }
        _ => {
            *target = patch.clone();
            Ok(())
        }
    }
}

fn merge_map(schema: &Schema, target: &mut Value, patch: &Map) -> Result<(), String> {
    let directive = patch.get(DIRECTIVE).map(Lenient::text);
    if directive.is_some() || !target.is_object() {
        *target = Map::new().into();
    }
    match directive {
        None | Some("replace") => {}
        Some("delete") => return Ok(()),
        Some(other) => return Err(format!("unknown patch type: {other}")),
    }

    if let Some(retained) = patch.get(RETAIN_KEYS)
        && let Some(map) = target.as_object_mut()
    {
        map.retain(|key, _| retained.items().iter().any(|name| name == key.as_str()));
    }

    for (key, value) in patch {
        if key == DIRECTIVE || key == RETAIN_KEYS {
            continue;
        }

        if let Some(name) = key.strip_prefix(DELETE_FROM) {
            delete_from_list(target, name, value.items());
        } else if let Some(name) = key.strip_prefix(SET_ORDER) {
            merge_ordered_list(schema.child_or_unknown(name), target, name, patch, value.items())?;
        } else {
            merge_field(schema.child_or_unknown(key), target, key, patch)?;
        }
    }
    Ok(())
}

fn delete_from_list(parent: &mut Value, name: &str, unwanted: &[Value]) {
    if let Some(Value::Array(items)) = parent.get_mut(name) {
        items.retain(|item| !unwanted.contains(item));
    }
}

/// Merges the patch's changes to the list `name`, if it has any, and puts the items in `order`.
fn merge_ordered_list(
    field: &Schema,
    parent: &mut Value,
    name: &str,
    patch: &Map,
    order: &[Value],
) -> Result<(), String> {
    let Some(merge_key) = &field.merge_key else { return Ok(()) };

    let changes = patch.get(name).map(Lenient::items).unwrap_or_default();
    let list = MergedList { item_schema: field.item(), merge_key };
    list.merge(&mut parent[name], changes, order)
}

fn merge_field(field: &Schema, parent: &mut Value, name: &str, patch: &Map) -> Result<(), String> {
    let value = &patch[name];
    if value.is_null() {
        parent.remove(name);
        return Ok(());
    }

    // A list that comes with an order is left to `merge_ordered_list`.
    let is_merged_list = field.merge_key.is_some() && value.is_array();
    if is_merged_list && patch.contains_key(format!("{SET_ORDER}{name}").as_str()) {
        return Ok(());
    }

    merge(field, &mut parent[name], value)
}

/// The rules of a list that a patch merges item by item.
struct MergedList<'a> {
    item_schema: &'a Schema,
    /// The field that identifies an item. If it is empty, the item's whole value does.
    merge_key: &'a str,
}

impl MergedList<'_> {
    fn identity<'v>(&self, item: &'v Value) -> &'v Value {
        if self.merge_key.is_empty() { item } else { &item[self.merge_key] }
    }

    /// Where `list` has an item with the identity of `item`.
    fn position(&self, list: &[Value], item: &Value) -> Option<usize> {
        list.iter().position(|other| self.identity(other) == self.identity(item))
    }

    fn merge(&self, target: &mut Value, changes: &[Value], order: &[Value]) -> Result<(), String> {
        let is_replace_marker = |change: &Value| change[DIRECTIVE] == "replace";
        let mut items = match target.take() {
            Value::Array(items) if !changes.iter().any(is_replace_marker) => items,
            _ => Vec::new(),
        };
        let old_identities: Vec<Value> = items.iter().map(|item| self.identity(item).clone()).collect();

        for change in changes {
            if !is_replace_marker(change) {
                self.merge_item(&mut items, change)?;
            }
        }

        *target = self.sort(items, order, &old_identities).into();
        Ok(())
    }

    fn merge_item(&self, items: &mut Vec<Value>, change: &Value) -> Result<(), String> {
        let identity = self.identity(change);
        if identity.is_null() {
            return Err(format!("map: {change} does not contain declared merge key: {}", self.merge_key));
        }

        if change[DIRECTIVE] == "delete" {
            items.retain(|item| self.identity(item) != identity);
            return Ok(());
        }

        let position = self.position(items, change).unwrap_or(items.len());
        if position == items.len() {
            items.push(Value::Null);
        }
        merge(self.item_schema, &mut items[position], change)
    }

    /// Puts the items that `order` names in its order. Any other item stays ahead of those that it was ahead of.
    fn sort(&self, items: Vec<Value>, order: &[Value], old_identities: &[Value]) -> Vec<Value> {
        let old_position = |item: &Value| old_identities.iter().position(|old| old == self.identity(item));

        let (mut named, unnamed): (Vec<_>, Vec<_>) =
            items.into_iter().partition(|item| self.position(order, item).is_some());
        named.sort_by_cached_key(|item| self.position(order, item));

        let mut unnamed = unnamed.into_iter().peekable();
        let mut sorted = Vec::new();
        for item in named {
            let was_at = old_position(&item);
            let was_ahead = |other: &Value| was_at.is_some() && old_position(other) < was_at;
            while let Some(other) = unnamed.next_if(was_ahead) {
                sorted.push(other);
            }
            sorted.push(item);
        }

        sorted.extend(unnamed);
        sorted
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apiserver::{json::json, schema::builtin};

    fn patched(type_name: &str, mut target: Value, patch: Value) -> Result<Value, String> {
        merge(&builtin(type_name), &mut target, &patch)?;
        Ok(target)
    }

    fn patched_spec(spec: Value, patch: Value) -> Value {
        patched("core.v1.PodSpec", spec, patch).unwrap()
    }

    /// One item for each letter, with that letter as its name.
    fn named(letters: &str) -> Value {
        letters.chars().map(|name| json!({"name": name})).collect()
    }

    #[test]
    fn maps_merge_and_null_removes_a_key() {
        let spec =
            patched_spec(json!({"nodeSelector": {"a": "1", "b": "2"}}), json!({"nodeSelector": {"a": null, "c": "3"}}));
        assert_eq!(spec, json!({"nodeSelector": {"b": "2", "c": "3"}}));
    }

    #[test]
    fn items_with_the_same_merge_key_are_merged() {
        let old = json!({"containers": [{"name": "a"}, {"name": "b", "image": "old", "tty": true}]});
        let spec = patched_spec(old, json!({"containers": [{"name": "b", "image": "new"}]}));
        assert_eq!(spec["containers"], json!([{"name": "a"}, {"name": "b", "image": "new", "tty": true}]));
    }

    #[test]
    fn a_list_without_a_merge_key_is_replaced() {
        let patch = json!({"tolerations": [{"key": "b"}]});
        assert_eq!(patched_spec(json!({"tolerations": [{"key": "a"}]}), patch.clone()), patch);
    }

    #[test]
    fn a_new_item_goes_before_those_that_the_patch_does_not_name() {
        let spec = patched_spec(json!({"containers": named("ab")}), json!({"containers": named("c")}));
        assert_eq!(spec["containers"], named("cab"));
    }

    #[test]
    fn set_element_order_sorts_old_and_new_items() {
        let patch = json!({"$setElementOrder/containers": named("cdb"), "containers": named("d")});
        assert_eq!(patched_spec(json!({"containers": named("abc")}), patch), json!({"containers": named("acdb")}));
    }

    #[test]
    fn the_delete_directive_removes_an_item() {
        let patch = json!({"containers": [{"name": "a", "$patch": "delete"}]});
        assert_eq!(patched_spec(json!({"containers": named("ab")}), patch)["containers"], named("b"));
    }

    #[test]
    fn the_replace_directive_drops_a_lists_old_items() {
        let patch = json!({"containers": [{"$patch": "replace"}, {"name": "c"}]});
        assert_eq!(patched_spec(json!({"containers": named("ab")}), patch)["containers"], named("c"));
    }

    #[test]
    fn the_replace_directive_drops_a_maps_old_keys() {
        let patch = json!({"nodeSelector": {"$patch": "replace", "b": "2"}});
        assert_eq!(patched_spec(json!({"nodeSelector": {"a": "1"}}), patch)["nodeSelector"], json!({"b": "2"}));
    }

    #[test]
    fn retain_keys_removes_the_other_keys() {
        let old = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1}});
        let patch = json!({"$retainKeys": ["type"], "type": "Recreate"});
        assert_eq!(patched("apps.v1.DeploymentStrategy", old, patch), Ok(json!({"type": "Recreate"})));
    }

    #[test]
    fn a_list_of_scalars_merges_by_value() {
        let metadata =
            patched("meta.v1.ObjectMeta", json!({"finalizers": ["a", "b"]}), json!({"finalizers": ["b", "c"]}));
        assert_eq!(metadata, Ok(json!({"finalizers": ["a", "b", "c"]})));
    }

    #[test]
    fn delete_from_primitive_list_removes_values() {
        let patch = json!({"$deleteFromPrimitiveList/finalizers": ["a"]});
        let metadata = patched("meta.v1.ObjectMeta", json!({"finalizers": ["a", "b"]}), patch);
        assert_eq!(metadata, Ok(json!({"finalizers": ["b"]})));
    }

    #[test]
    fn an_item_without_its_merge_key_is_refused() {
        let error = patched("core.v1.PodSpec", json!({}), json!({"containers": [{"image": "x"}]})).unwrap_err();
        assert_eq!(error, r#"map: {"image":"x"} does not contain declared merge key: name"#);
    }

    #[test]
    fn an_unknown_directive_is_refused() {
        let error = patched("core.v1.PodSpec", json!({}), json!({"$patch": "swap"})).unwrap_err();
        assert_eq!(error, "unknown patch type: swap");
    }
}

#[cfg(test)]
mod properties {
    use std::collections::BTreeMap;

    use proptest::{prelude::*, sample::select, test_runner::RngSeed};

    use super::*;
    use crate::apiserver::{json::json, schema::builtin};

    const KEYS: [&str; 9] = [
        "containers",
        "env",
        "name",
        "nodeSelector",
        DIRECTIVE,
        RETAIN_KEYS,
        "$setElementOrder/containers",
        "$setElementOrder/env",
        "$deleteFromPrimitiveList/containers",
    ];

    /// Any mix of a pod's fields and directives, with values of the wrong types too.
    fn any_shape() -> impl Strategy<Value = Value> {
        let scalar = select(vec![json!(null), json!(1), json!("a"), json!("replace"), json!("delete")]);
        scalar.prop_recursive(4, 24, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::btree_map(select(KEYS.as_slice()), inner, 0..4).prop_map(|map| json!(map)),
            ]
        })
    }

    fn images_by_name(spec: &Value) -> BTreeMap<String, String> {
        let containers = spec["containers"].items().iter();
        containers.map(|container| (container["name"].text().into(), container["image"].text().into())).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn containers_merge_like_a_map_from_their_names(
            old in prop::collection::btree_map("[a-e]", "[xy]", 0..5),
            changes in prop::collection::btree_map("[a-e]", prop::option::of("[yz]"), 0..5),
        ) {
            let containers: Value = old.iter().map(|(name, image)| json!({"name": name, "image": image})).collect();
            let mut expected = old;
            let mut patch = Vec::new();
            for (name, image) in changes {
                if let Some(image) = image {
                    patch.push(json!({"name": name, "image": image}));
                    expected.insert(name, image);
                } else {
                    patch.push(json!({"name": name, "$patch": "delete"}));
                    expected.remove(&name);
                }
            }

            let mut spec = json!({"containers": containers});
            merge(&builtin("core.v1.PodSpec"), &mut spec, &json!({"containers": patch})).unwrap();
            prop_assert_eq!(spec["containers"].items().len(), expected.len());
            prop_assert_eq!(images_by_name(&spec), expected);
        }

        #[test]
        fn any_patch_is_refused_or_leaves_no_directive_in_its_map(patch in any_shape(), containers in any_shape()) {
            let mut spec = json!({"containers": containers});
            if merge(&builtin("core.v1.PodSpec"), &mut spec, &patch).is_ok() {
                prop_assert!(spec.entries().all(|(key, _)| !key.starts_with('$')), "{}", spec);
            }
        }
    }
}
