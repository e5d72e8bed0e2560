use super::*;
use crate::apiserver::json::json;

/// Each fault that `find` adds, as `field: message`.
fn listed(find: impl FnOnce(&mut Faults)) -> Vec<String> {
    let mut faults = Faults::default();
    find(&mut faults);

    let Err(status) = faults.verdict("", "", "") else { return Vec::new() };
    let line = |cause: &Value| format!("{}: {}", cause["field"].text(), cause["message"].text());
    status.to_json()["details"]["causes"].items().iter().map(line).collect()
}

fn faults_of(schema: &Value, value: &Value, old: Option<&Value>) -> Vec<String> {
    listed(|faults| check(schema, value, old, Path::Root("spec"), faults))
}

#[test]
fn each_keyword_accepts_and_refuses() {
    let cases = json!([
        {"schema": {"type": "integer"}, "good": 2.0, "bad": 2.5},
        {"schema": {"type": "string"}, "good": "", "bad": null},
        {"schema": {"type": "string", "nullable": true}, "good": null, "bad": 1},
        {"schema": {"x-kubernetes-int-or-string": true}, "good": "5%", "bad": true},
        {"schema": {"enum": ["a"]}, "good": "a", "bad": "b"},
        {"schema": {"minimum": 1}, "good": 1, "bad": 0},
        {"schema": {"minimum": 1, "exclusiveMinimum": true}, "good": 2, "bad": 1},
        {"schema": {"maximum": 1}, "good": 1, "bad": 2},
        {"schema": {"maximum": 1, "exclusiveMaximum": true}, "good": 0, "bad": 1},
        {"schema": {"maxLength": 1}, "good": "é", "bad": "ab"},
        {"schema": {"minItems": 1}, "good": [1], "bad": []},
        {"schema": {"maxProperties": 0}, "good": {}, "bad": {"a": 1}},
        {"schema": {"multipleOf": 0.1}, "good": 0.3, "bad": 0.35},
        {"schema": {"pattern": "^a+$"}, "good": "aa", "bad": "ab"},
        {"schema": {"format": "ipv4"}, "good": "10.0.0.1", "bad": "10.0.0"},
        {"schema": {"format": "email"}, "good": "a@b.io", "bad": "a"},
        {"schema": {"required": ["a"]}, "good": {"a": 1}, "bad": {}},
        {"schema": {"additionalProperties": {"type": "string"}}, "good": {"a": ""}, "bad": {"a": 1}},
        {"schema": {"allOf": [{"minimum": 1}, {"maximum": 2}]}, "good": 2, "bad": 3},
        {"schema": {"anyOf": [{"maximum": 1}, {"minimum": 3}]}, "good": 3, "bad": 2},
        {"schema": {"oneOf": [{"minimum": 1}, {"minimum": 3}]}, "good": 2, "bad": 3},
        {"schema": {"not": {"minimum": 1}}, "good": 0, "bad": 1},
        {"schema": {"x-kubernetes-list-type": "set"}, "good": [1, 2], "bad": [1, 1]},
        {
            "schema": {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["k"]},
            "good": [{"k": 1}, {"k": 2}], "bad": [{"k": 1, "v": 1}, {"k": 1, "v": 2}],
        },
    ]);

    for case in cases.items() {
        assert_eq!(faults_of(&case["schema"], &case["good"], None).len(), 0, "the good value of {case}");
        assert_eq!(faults_of(&case["schema"], &case["bad"], None).len(), 1, "the bad value of {case}");
    }
}

#[test]
fn a_fault_names_the_path_and_the_limit() {
    let schema = json!({"properties": {"sizes": {"items": {"maximum": 3}}}});
    let faults = faults_of(&schema, &json!({"sizes": [3, 4]}), None);
    assert_eq!(faults, ["spec.sizes[1]: Invalid value: 4: spec.sizes[1] in body should be less than or equal to 3"]);
}

#[test]
fn an_update_is_judged_only_on_what_it_changes() {
    let schema = json!({"additionalProperties": {"maximum": 3}});
    let faults = faults_of(&schema, &json!({"kept": 9, "changed": 9}), Some(&json!({"kept": 9, "changed": 1})));
    assert_eq!(faults, ["spec.changed: Invalid value: 9: spec.changed in body should be less than or equal to 3"]);
}

#[test]
fn replicas_are_absent_or_a_32_bit_count() {
    let cases = [(json!(null), 0), (json!(0), 0), (json!(-1), 1), (json!("1"), 1), (json!(1u64 << 31), 1)];
    for (replicas, expected) in cases {
        let faults = listed(|faults| check_replicas(&json!({"replicas": replicas}), ".replicas", faults));
        assert_eq!(faults.len(), expected, "{replicas}");
    }
}
