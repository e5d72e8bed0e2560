use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use super::*;
use crate::apiserver::json::json;

fn value() -> impl Strategy<Value = Value> {
    let scalar = select(vec![json!(true), json!(0), json!(2), json!(-1.5), json!(1e308), json!(""), json!("éa")]);
    scalar.prop_recursive(2, 8, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::btree_map("[ab]", inner, 0..3).prop_map(|map| json!(map)),
        ]
    })
}

fn schema() -> impl Strategy<Value = Value> {
    let keywords = json!([
        {"type": "integer"}, {"type": "string"}, {"type": "object"}, {"minimum": 1}, {"maxLength": 1},
        {"minItems": 1}, {"multipleOf": 0}, {"pattern": "^a"}, {"pattern": "("}, {"enum": [0, ""]},
        {"required": ["a"]}, {"format": "date"}, {"x-kubernetes-list-type": "set"},
        {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["a"]},
    ]);
    select(keywords.items().to_vec()).prop_recursive(3, 8, 2, |inner| {
        (0..4, inner.clone(), inner).prop_map(|(form, first, second)| match form {
            0 => json!({"properties": {"a": first}, "additionalProperties": second}),
            1 => json!({"items": first}),
            2 => json!({"allOf": [first], "not": second}),
            _ => json!({"oneOf": [first, second]}),
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn schemas_combine_as_in_logic(first in schema(), second in schema(), value in value()) {
        let meets_first = passes(&first, &value);
        let meets_second = passes(&second, &value);

        prop_assert_eq!(passes(&json!({"not": first}), &value), !meets_first);
        prop_assert_eq!(passes(&json!({"allOf": [first, second]}), &value), meets_first && meets_second);
        prop_assert_eq!(passes(&json!({"anyOf": [first, second]}), &value), meets_first || meets_second);
        prop_assert_eq!(passes(&json!({"oneOf": [first, second]}), &value), meets_first != meets_second);
    }

    #[test]
    fn a_list_passes_if_each_item_does(schema in schema(), items in prop::collection::vec(value(), 0..4)) {
        let expected = items.iter().all(|item| passes(&schema, item));
        prop_assert_eq!(passes(&json!({"items": schema}), &items.into()), expected);
    }
}
