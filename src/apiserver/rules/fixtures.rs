//! What the tests of every kind's rules share.

use super::*;
use crate::apiserver::{json::Lenient, registry::Registry};

/// The field of each fault that `validate` finds.
pub fn faulty_fields(validate: impl FnOnce(&mut Faults)) -> Vec<String> {
    let mut faults = Faults::default();
    validate(&mut faults);

    let Err(status) = faults.verdict("", "", "") else { return Vec::new() };
    let status = status.to_json();
    status["details"]["causes"].items().iter().map(|cause| cause["field"].text().to_owned()).collect()
}

/// `object` with a JSON merge patch applied.
pub fn patched(object: &Value, patch: &Value) -> Value {
    let mut object = object.clone();
    object.merge(patch);
    object
}

/// Checks a list of cases. Each has a merge `patch` for `valid`, and the field of the one `fault` that it causes.
/// A case without a `fault` must pass.
#[track_caller]
pub fn assert_cases(valid: &Value, cases: Value, validate: impl Fn(&Value, &mut Faults)) {
    for case in cases.items() {
        let object = patched(valid, &case["patch"]);
        let expected: Vec<&str> = case["fault"].as_str().into_iter().collect();
        assert_eq!(faulty_fields(|faults| validate(&object, faults)), expected, "{}", case["patch"]);
    }
}

/// Runs [`assert_cases`] on new objects.
#[track_caller]
pub fn assert_creates(rules: &Rules, valid: &Value, cases: Value) {
    assert_cases(valid, cases, |object, faults| (rules.validate)(object, None, faults));
}

/// Runs [`assert_cases`] on updates of `old`.
#[track_caller]
pub fn assert_updates(rules: &Rules, old: &Value, cases: Value) {
    assert_cases(old, cases, |object, faults| (rules.validate)(object, Some(old), faults));
}

pub fn defaulted(rules: &Rules, mut object: Value) -> Value {
    (rules.default)(&mut object);
    object
}

/// `object` as it is created in an empty cluster.
pub fn created(rules: &Rules, object: Value) -> Value {
    let mut object = defaulted(rules, object);
    let registry = Registry::new();
    (rules.admit)(&mut object, None, &registry).unwrap();
    (rules.on_create)(&mut object, &registry).unwrap();
    object
}

/// `object` as an update of `old` leaves it in an empty cluster.
pub fn updated(rules: &Rules, old: &Value, object: Value) -> Value {
    let mut object = defaulted(rules, object);
    let registry = Registry::new();
    (rules.admit)(&mut object, Some(old), &registry).unwrap();
    (rules.on_update)(&mut object, old, &registry).unwrap();
    object
}
