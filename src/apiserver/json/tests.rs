//! The tree is held to `serde_json`, on random objects.

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::Value as Plain;

use super::*;

/// Its texts are made of the characters that could mislead the scanner.
fn any_object() -> impl Strategy<Value = Plain> {
    let text = r#"["\\{}\[\],:aé\n😀]{0,30}"#;
    let scalar = prop_oneof![
        Just(Plain::Null),
        any::<bool>().prop_map(Plain::from),
        any::<i64>().prop_map(Plain::from),
        any::<u64>().prop_map(Plain::from),
        any::<i16>().prop_map(|quarters| Plain::from(f64::from(quarters) / 4.0)),
        text.prop_map(Plain::from),
    ];
    let map_of = move |entry| prop::collection::vec((text, entry), 0..5).prop_map(Plain::from_iter);
    let value = scalar.prop_recursive(4, 40, 5, move |inner| {
        prop_oneof![prop::collection::vec(inner.clone(), 0..4).prop_map(Plain::from), map_of(inner)]
    });
    map_of(value.boxed())
}

fn stored(object: &Plain) -> Value {
    Map::from_stored(object.to_string().into()).into()
}

/// Adds a key to the map that `turns` lead to.
fn change(value: &mut Value, plain: &mut Plain, turns: &[usize]) {
    let maps: Vec<_> = value.entries().filter(|(_, entry)| entry.is_object()).map(|(key, _)| key.clone()).collect();
    if let [turn, rest @ ..] = turns
        && !maps.is_empty()
    {
        let key = maps[turn % maps.len()].as_str();
        return change(&mut value[key], &mut plain[key], rest);
    }

    value.set("new", 1);
    plain["new"] = 1.into();
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_stored_object_reads_and_writes_as_a_parsed_one(object in any_object()) {
        let parsed: Value = serde_json::from_str(&object.to_string()).unwrap();

        prop_assert_eq!(parsed.to_string(), object.to_string());
        prop_assert_eq!(&stored(&object).to_serde(), &object);
        prop_assert_eq!(stored(&object), parsed);
    }

    #[test]
    fn a_change_shows_in_the_copy_and_not_in_the_original(
        object in any_object(),
        turns in prop::collection::vec(0_usize..9, 0..4),
    ) {
        let original = stored(&object);
        let mut copy = original.clone();
        let mut expected = object.clone();
        change(&mut copy, &mut expected, &turns);

        prop_assert_eq!(copy.to_string(), expected.to_string());
        prop_assert_eq!(original.to_serde(), object);
        prop_assert_ne!(copy, original);
    }
}

#[test]
fn only_the_maps_around_a_change_stop_being_stored() {
    let mut pod = stored(&serde_json::json!({"spec": {"a": 1}, "status": {"b": {"c": 1}, "d": 1}}));
    pod.child("status").set("d", 2);
    pod.child("spec").remove("missing");

    assert!(!pod.is_stored() && !pod["status"].is_stored());
    assert!(pod["spec"].is_stored() && pod["status"]["b"].is_stored());
    assert!(!pod.rebuilt()["spec"].is_stored());
}

#[test]
fn a_value_deeper_than_the_limit_has_no_measure() {
    let value = json!({"key": ["text"]});
    assert_eq!(measure(&value, 2), Some(13));
    assert_eq!(measure(&value, 1), None);
}
