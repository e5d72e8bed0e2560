//! Tests of updates and applies by several managers, on plain JSON.

use std::sync::LazyLock;

use super::{
    apply::LAST_APPLIED,
    manager::{Manager, entries_of, fields_of},
    set,
};
use crate::apiserver::{
    json::{Lenient, Value, json},
    schema::Schema,
    status::Outcome,
};

/// In the spec, `ports` is a keyed list, `tags` a set and `selector` an atomic map. Any other field is allowed.
static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    let spec = json!({"properties": {
        "ports": {
            "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["port"],
            "items": {"properties": {"port": {"default": 80}}},
        },
        "tags": {"x-kubernetes-list-type": "set"},
        "selector": {"x-kubernetes-map-type": "atomic"},
    }});
    Schema::parse(&json!({"properties": {"spec": spec}}), &mut |_| Schema::default())
});

fn manager(name: &str) -> Manager<'_> {
    Manager { name, subresource: "", api_version: "v1", schema: &SCHEMA, has_status: true }
}

fn try_apply(name: &str, old: &Value, spec: Value) -> Outcome<Value> {
    manager(name).apply(old, &json!({"spec": spec}), false, Ok)
}

fn apply(name: &str, old: &Value, spec: Value) -> Value {
    try_apply(name, old, spec).unwrap()
}

fn update(name: &str, old: &Value, spec: Value) -> Value {
    let mut new = old.clone();
    new.set("spec", spec);
    manager(name).record_update(old, &mut new);
    new
}

/// Every owned field, as `manager path`, sorted.
fn owners(object: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    for mut entry in entries_of(object) {
        for path in set::paths(fields_of(&mut entry), "") {
            lines.push(format!("{} {path}", entry["manager"].text()));
        }
    }
    lines.sort();
    lines
}

fn conflict(outcome: Outcome<Value>) -> String {
    let status = outcome.unwrap_err().to_json();
    assert_eq!(status["code"], 409, "{status}");
    status["message"].text().to_owned()
}

#[test]
fn a_create_owns_its_fields_and_their_containers() {
    let object = update("a", &Value::Null, json!({"x": 1, "tags": [1]}));
    assert_eq!(owners(&object), ["a .spec", "a .spec.tags", "a .spec.tags[=1]", "a .spec.x"]);
}

#[test]
fn nobody_owns_the_type_or_the_identity() {
    let mut object = json!({"apiVersion": "v1", "kind": "Thing", "metadata": {"name": "n", "uid": "u"}});
    manager("a").record_update(&Value::Null, &mut object);
    assert_eq!(object["metadata"].get("managedFields"), None);
}

#[test]
fn status_is_owned_only_through_its_subresource() {
    for (subresource, expected) in [("", "a .spec.x"), ("status", "a .status.x")] {
        let mut new = json!({"spec": {"x": 1}, "status": {"x": 1}});
        Manager { subresource, ..manager("a") }.record_update(&json!({"spec": {}, "status": {}}), &mut new);
        assert_eq!(owners(&new), [expected], "subresource {subresource:?}");
    }
}

#[test]
fn an_update_takes_over_only_what_it_changes() {
    let old = apply("a", &Value::Null, json!({"x": 1, "y": 1}));
    assert_eq!(owners(&update("b", &old, json!({"x": 1, "y": 2}))), ["a .spec.x", "b .spec.y"]);
}

#[test]
fn a_field_that_an_update_removes_has_no_owner() {
    let old = apply("a", &Value::Null, json!({"x": 1, "y": 1}));
    assert_eq!(owners(&update("b", &old, json!({"x": 1}))), ["a .spec.x"]);
}

#[test]
fn an_update_without_entries_keeps_the_stored_ones() {
    let mut new = json!({"spec": {"x": 1}});
    manager("b").record_update(&apply("a", &Value::Null, json!({"x": 1})), &mut new);
    assert_eq!(owners(&new), ["a .spec.x"]);
}

#[test]
fn one_empty_entry_clears_all_owners() {
    let mut new = json!({"metadata": {"managedFields": [{}]}, "spec": {"x": 1}});
    manager("b").record_update(&apply("a", &Value::Null, json!({"x": 1})), &mut new);
    assert_eq!(new["metadata"].get("managedFields"), None);
}

#[test]
fn an_apply_owns_items_and_leaves_but_not_containers() {
    let object = apply("a", &Value::Null, json!({"ports": [{"port": 1}], "selector": {"k": "v"}}));
    assert_eq!(owners(&object), ["a .spec.ports[port=1]", "a .spec.ports[port=1].port", "a .spec.selector"]);
}

#[test]
fn an_apply_removes_what_it_no_longer_names() {
    let old = apply("a", &Value::Null, json!({"x": 1, "y": 1, "tags": [1], "ports": [{"port": 1}]}));
    assert_eq!(apply("a", &old, json!({"x": 1}))["spec"], json!({"x": 1}));
}

#[test]
fn applying_the_same_value_shares_a_field() {
    let old = apply("a", &Value::Null, json!({"x": 1}));
    assert_eq!(owners(&apply("b", &old, json!({"x": 1}))), ["a .spec.x", "b .spec.x"]);
}

#[test]
fn a_shared_field_stays_when_one_owner_gives_it_up() {
    let shared = apply("b", &apply("a", &Value::Null, json!({"x": 1})), json!({"x": 1}));
    assert_eq!(apply("a", &shared, json!({"y": 1}))["spec"], json!({"x": 1, "y": 1}));
}

#[test]
fn an_item_goes_with_its_owner_even_if_another_updated_a_field_in_it() {
    let created = apply("a", &Value::Null, json!({"x": 1, "ports": [{"port": 1}, {"port": 2}]}));
    let updated = update("b", &created, json!({"x": 1, "ports": [{"port": 1}, {"port": 2, "name": "n"}]}));
    assert_eq!(apply("a", &updated, json!({"ports": [{"port": 1}]}))["spec"], json!({"ports": [{"port": 1}]}));
}

#[test]
fn an_item_without_its_key_is_matched_by_the_default() {
    let old = apply("a", &Value::Null, json!({"ports": [{"port": 80}]}));
    let new = apply("b", &old, json!({"ports": [{"name": "n"}]}));
    assert_eq!(new["spec"]["ports"], json!([{"port": 80, "name": "n"}]));
}

#[test]
fn applied_items_are_reordered_around_those_of_others() {
    let old = apply("a", &Value::Null, json!({"tags": [1, 2, 3]}));
    assert_eq!(apply("b", &old, json!({"tags": [4, 3, 1, 5]}))["spec"]["tags"], json!([4, 3, 2, 1, 5]));
}

#[test]
fn a_conflict_with_an_apply_names_the_owner_and_the_field() {
    let old = apply("a", &Value::Null, json!({"x": 1}));
    let message = conflict(try_apply("b", &old, json!({"x": 2})));
    assert_eq!(message, r#"Apply failed with 1 conflict: conflict with "a": .spec.x"#);
}

#[test]
fn conflicts_with_an_update_also_name_its_version() {
    let old = update("a", &Value::Null, json!({"x": 1, "y": 1}));
    let expected = "Apply failed with 2 conflicts: \
        conflict with \"a\" using v1: .spec.x\nconflict with \"a\" using v1: .spec.y";
    assert_eq!(conflict(try_apply("b", &old, json!({"x": 2, "y": 2}))), expected);
}

#[test]
fn an_atomic_map_conflicts_as_a_whole() {
    let old = apply("a", &Value::Null, json!({"selector": {"k": "v"}}));
    let message = conflict(try_apply("b", &old, json!({"selector": {"other": "v"}})));
    assert!(message.ends_with(": .spec.selector"), "{message}");
}

#[test]
fn a_forced_apply_takes_the_field() {
    let old = apply("a", &Value::Null, json!({"x": 1, "y": 1}));
    let new = manager("b").apply(&old, &json!({"spec": {"x": 2}}), true, Ok).unwrap();

    assert_eq!(new["spec"], json!({"x": 2, "y": 1}));
    assert_eq!(owners(&new), ["a .spec.y", "b .spec.x"]);
}

#[test]
fn an_apply_that_changes_nothing_keeps_its_time() {
    let mut old = apply("a", &Value::Null, json!({"x": 1}));
    old["metadata"].items_mut("managedFields")[0]["time"] = "2020-01-01T00:00:00Z".into();
    assert_eq!(apply("a", &old, json!({"x": 1})), old);
}

fn applied_on_the_client_side() -> Value {
    let annotated = json!({"metadata": {"annotations": {LAST_APPLIED: r#"{"spec":{"x":1}}"#}}});
    update("kubectl-client-side-apply", &annotated, json!({"x": 1}))
}

#[test]
fn kubectl_takes_over_from_its_client_side_apply() {
    let new = apply("kubectl", &applied_on_the_client_side(), json!({"x": 2}));
    assert_eq!(new["metadata"]["annotations"][LAST_APPLIED], "{\"spec\":{\"x\":2}}\n");
}

#[test]
fn another_manager_conflicts_with_a_client_side_apply() {
    let message = conflict(try_apply("b", &applied_on_the_client_side(), json!({"x": 2})));
    assert!(message.contains("kubectl-client-side-apply"), "{message}");
}

#[test]
fn kubectl_conflicts_with_a_change_since_its_client_side_apply() {
    let edited = update("editor", &applied_on_the_client_side(), json!({"x": 5}));
    let message = conflict(try_apply("kubectl", &edited, json!({"x": 2})));
    assert!(message.contains("editor"), "{message}");
}
