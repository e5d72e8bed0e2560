//! The order of the pipeline's steps. A request with faults for two steps must get the earlier step's answer.

use super::{Part, Write};
use crate::apiserver::{
    json::{Lenient, Value, json},
    registry::Registry,
    status::{Outcome, Status},
};

const BAD_NAME: &str = "Not_A_Name";

fn create(registry: &Registry, plural: &str, namespace: &str, object: Value) -> Outcome<Value> {
    let resource = registry.builtin("v1", plural);
    let mut write = Write::new(registry, &resource, namespace, "");
    let decoded = write.decode(object)?;
    let stored = write.create(decoded)?;
    Ok(stored.value())
}

/// Updates the ConfigMap `team/settings` with a merge patch.
fn update(registry: &Registry, part: Part, patch: &Value) -> Outcome<Value> {
    let resource = registry.builtin("v1", "configmaps");
    let stored = Write::new(registry, &resource, "team", "settings").update(part, |_, old| {
        let mut new = old.clone();
        new.merge(patch);
        Ok(new)
    })?;
    Ok(stored.value())
}

fn named(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}

/// A registry with the namespace `team`, and the ConfigMap `settings` in it.
fn cluster() -> Registry {
    let registry = Registry::new();
    create(&registry, "namespaces", "", named("team")).unwrap();
    create(&registry, "configmaps", "team", named("settings")).unwrap();
    registry
}

fn start_deleting_the_namespace(registry: &Registry) {
    let namespaces = registry.builtin("v1", "namespaces");
    Write::new(registry, &namespaces, "", "team").delete(&Value::Null).unwrap();
}

#[track_caller]
fn assert_says(refusal: &Status, expected: &str) {
    let status = refusal.to_json();
    assert!(status["message"].as_str().unwrap().contains(expected), "{status}");
}

#[test]
fn decoding_comes_before_admission() {
    let refusal = create(&cluster(), "configmaps", "missing", json!({"data": 1})).unwrap_err();
    assert_says(&refusal, "cannot be handled as a ConfigMap");
}

#[test]
fn the_namespace_is_checked_before_the_priority() {
    let pod = json!({"metadata": {"name": "web"}, "spec": {"priorityClassName": "unknown"}});
    let refusal = create(&cluster(), "pods", "missing", pod).unwrap_err();
    assert_says(&refusal, r#"namespaces "missing" not found"#);
}

#[test]
fn admission_comes_before_validation() {
    let pod = json!({"metadata": {"name": BAD_NAME}, "spec": {"priorityClassName": "unknown"}});
    let refusal = create(&cluster(), "pods", "team", pod).unwrap_err();
    assert_says(&refusal, "no PriorityClass with name unknown");
}

#[test]
fn validation_comes_before_the_store() {
    let existing = json!({"metadata": {"name": "settings", "labels": {"bad key": ""}}});
    let refusal = create(&cluster(), "configmaps", "team", existing).unwrap_err();
    assert_says(&refusal, "is invalid: metadata.labels");
}

#[test]
fn the_store_refuses_a_name_that_is_taken() {
    let refusal = create(&cluster(), "configmaps", "team", named("settings")).unwrap_err();
    assert_says(&refusal, r#"configmaps "settings" already exists"#);
}

#[test]
fn a_stale_version_is_refused_before_validation() {
    let patch = json!({"metadata": {"resourceVersion": "1", "labels": {"bad key": ""}}});
    let refusal = update(&cluster(), Part::Main, &patch).unwrap_err();
    assert_says(&refusal, "the object has been modified");
}

#[test]
fn admission_names_an_object_by_its_generated_name() {
    let registry = cluster();
    start_deleting_the_namespace(&registry);

    let refusal = create(&registry, "configmaps", "team", json!({"metadata": {"generateName": "a-"}})).unwrap_err();
    assert_says(&refusal, "because it is being terminated");
    assert_says(&refusal, r#"configmaps "a-"#);
}

#[test]
fn a_terminating_namespace_still_admits_updates() {
    let registry = cluster();
    start_deleting_the_namespace(&registry);

    let updated = update(&registry, Part::Main, &json!({"data": {"a": "b"}})).unwrap();
    assert_eq!(updated["data"]["a"], "b");
}

#[test]
fn only_the_servers_own_update_skips_validation() {
    let patch = json!({"metadata": {"labels": {"bad key": ""}}});
    assert_eq!(update(&cluster(), Part::Main, &patch).unwrap_err().code, 422);
    assert!(update(&cluster(), Part::Internal, &patch).is_ok());
}

#[test]
fn an_update_that_changes_nothing_keeps_the_version() {
    let registry = cluster();
    let patch = json!({"data": {"a": "b"}});

    let first = update(&registry, Part::Main, &patch).unwrap();
    let second = update(&registry, Part::Main, &patch).unwrap();
    assert_eq!(first["metadata"]["resourceVersion"], second["metadata"]["resourceVersion"]);
}

#[test]
fn an_update_that_loses_a_race_starts_again() {
    let registry = cluster();
    let resource = registry.builtin("v1", "configmaps");

    let stored = Write::new(&registry, &resource, "team", "settings").update(Part::Main, |_, old| {
        update(&registry, Part::Main, &json!({"data": {"theirs": "1"}}))?;
        let mut new = old.clone();
        new["data"]["ours"] = "2".into();
        Ok(new)
    });

    let stored = stored.unwrap().value();
    assert_eq!(stored["data"], json!({"theirs": "1", "ours": "2"}));
}

#[test]
fn a_dry_run_stores_nothing() {
    let registry = cluster();
    let resource = registry.builtin("v1", "configmaps");
    let mut write = Write::new(&registry, &resource, "team", "trial");
    write.is_dry_run = true;

    let decoded = write.decode(named("trial")).unwrap();
    write.create(decoded).unwrap();
    assert!(write.current().is_err());
}

#[test]
fn a_uid_is_a_random_uuid() {
    let created = create(&cluster(), "configmaps", "team", named("other")).unwrap();
    let uid = created["metadata"]["uid"].as_str().unwrap();

    assert_eq!(uid.len(), 36, "{uid}");
    assert_eq!(uuid::Uuid::parse_str(uid).unwrap().get_version_num(), 4);
}

#[test]
fn a_selector_sees_the_phase_of_a_namespace_that_is_being_deleted() {
    let registry = cluster();
    start_deleting_the_namespace(&registry);

    let namespace = registry.builtin("v1", "namespaces").collection.get("/team").unwrap();
    assert_eq!(namespace.field("status.phase"), "Terminating");
}
