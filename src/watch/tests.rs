//! Objects of unusual forms, which anyone who shares the cluster may have made.

use std::sync::Arc;

use serde_json::{Value, json};

use super::decode::{Decoder, Interest};
use crate::{
    api::Resource,
    context::Context,
    state::{Observed, States},
    template::Jq,
};

fn metadata() -> Value {
    json!({
        "name": "a", "namespace": "n", "uid": "u", "resourceVersion": "7", "generation": 1,
        "creationTimestamp": "2026-01-01T00:00:00Z", "deletionGracePeriodSeconds": 3, "finalizers": ["f"],
        "labels": {"kwok.x-k8s.io/kwokctl-scale": "g", "kwok-sim/run": "r"}, "annotations": {"kwok.x-k8s.io/node": "fake"},
        "ownerReferences": [{"kind": "Job", "uid": "o", "controller": true}],
    })
}

/// An object with every field that is read of a pod, a node or a workload.
fn ready_object() -> Value {
    json!({
        "metadata": metadata(),
        "spec": {
            "nodeName": "n", "restartPolicy": "Never", "hostNetwork": false, "containers": [{"name": "c", "image": "i"}],
            "initContainers": [{"name": "c", "restartPolicy": "Always"}], "readinessGates": [{"conditionType": "x"}],
            "podCIDRs": ["192.0.2.0/24"], "taints": [{"key": "k"}],
            "replicas": 1, "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 0}},
        },
        "status": {
            "phase": "Running", "podIP": "192.0.2.1", "addresses": [{"address": "192.0.2.1"}],
            "conditions": [{"type": "Ready", "status": "True", "reason": "r", "message": "m"}],
            "observedGeneration": 1, "replicas": 1, "readyReplicas": 1, "updatedReplicas": 1, "updateRevision": "r",
        },
    })
}

/// The JSON pointer of every part of `value`.
fn pointers(value: &Value) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(name, field)| (name.replace('/', "~1"), field)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        _ => Vec::new(),
    };

    let mut found = Vec::new();
    for (step, child) in children {
        found.push(format!("/{step}"));
        found.extend(pointers(child).iter().map(|rest| format!("/{step}{rest}")));
    }
    found
}

fn resources() -> [Resource; 4] {
    let stateful_sets = Resource::apps("StatefulSet");
    [Resource::pods(), Resource::nodes(), stateful_sets, Resource::namespaces()]
}

struct Decoded {
    object: Observed,
    warnings: Vec<String>,
    is_in_doubt: bool,
}

fn decode_text(resource: &Resource, interest: Arc<Interest>, json: &str) -> Decoded {
    let context = Context::on_this_runtime();
    let mut decoder = Decoder::new(resource.clone(), interest).in_run(context.clone());
    let object = decoder.object(json).unwrap_or_else(|error| panic!("{error} in {json}"));

    let evidence = context.audit.evidence();
    Decoded { object, warnings: evidence.warnings.clone(), is_in_doubt: evidence.is_in_doubt }
}

fn decode_with(resource: &Resource, pointer: &str, part: Value) -> Decoded {
    let mut object = ready_object();
    *object.pointer_mut(pointer).unwrap() = part;
    decode_text(resource, Arc::default(), &object.to_string())
}

#[tokio::test]
async fn any_text_may_have_an_escape() {
    let object = ready_object();
    for resource in resources() {
        for pointer in pointers(&object).iter().filter(|pointer| object.pointer(pointer).unwrap().is_string()) {
            let decoded = decode_with(&resource, pointer, json!("\"odd\"\n"));
            assert_eq!(decoded.warnings, [""; 0], "{pointer}");
        }
    }
}

#[tokio::test]
async fn any_field_may_have_any_type() {
    let parts = [json!(null), json!("x"), json!(i64::MIN), json!(1e300), json!(true), json!([7]), json!({"a": 1})];
    let mut pointers = pointers(&ready_object());
    pointers.retain(|pointer| !["/metadata", "/metadata/name"].contains(&pointer.as_str()));

    for resource in resources() {
        for pointer in &pointers {
            for part in &parts {
                assert_eq!(decode_with(&resource, pointer, part.clone()).object.key.name(), "a", "{pointer} {part}");
            }
        }
    }
}

#[tokio::test]
async fn null_is_read_as_a_field_that_is_left_out() {
    let decoded = decode_with(&Resource::pods(), "/spec/containers", json!(null));
    assert!(decoded.object.holds.has(States::READY));
    assert_eq!(decoded.warnings, [""; 0]);
}

#[tokio::test]
async fn a_runs_object_that_cannot_be_understood_is_in_no_state_and_raises_a_doubt() {
    let decoded = decode_with(&Resource::pods(), "/status/phase", json!(3));
    assert_eq!(decoded.object.holds, States::NONE);
    assert_eq!(decoded.object.run.as_deref(), Some("r"));
    assert!(decoded.is_in_doubt);
}

#[tokio::test]
async fn someone_elses_object_that_is_too_deep_for_a_predicate_gets_a_warning() {
    let interest = Arc::new(Interest::default());
    interest.predicates.write().add(&Jq::compile(".spec").unwrap());
    let json = format!(r#"{{"metadata": {{"name": "a"}}, "spec": {}{}}}"#, "[".repeat(5000), "]".repeat(5000));

    let decoded = decode_text(&Resource::namespaces(), interest, &json);
    assert!(decoded.warnings[0].starts_with("some namespaces cannot be understood"), "{:?}", decoded.warnings);
    assert!(!decoded.is_in_doubt);
}

#[test]
fn an_answer_without_a_name_is_no_object() {
    let mut decoder = Decoder::new(Resource::pods(), Arc::default());
    assert!(decoder.object(r#"{"metadata": {"name": 3}}"#).is_err());
    assert!(decoder.object(r#""text""#).is_err());
}
