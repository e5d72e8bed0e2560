//! Seeded properties of the reader, the writer and the splitter.

use proptest::{collection, prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};

use super::{Manifests, documents, json::documents_of_json_or_yaml, read::weight_of, to_yaml};
use crate::input::{MAX_DEPTH, MAX_OBJECT_BYTES, json_number};

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "\n", "\n  ", " ", "\t", "---\n", "...\n", "- ", "? ", ": ", ",", "[", "]", "{", "}", "{}", "\"", "'", "\\", "#",
    "|", ">-", "|+2", "&a ", "*a ", "<<: ", "!!int ", "!x ", "%YAML 1.1\n", "null", "-0x", "1e999", "7", "é", "\u{FEFF}",
    "\"a\":", "items: ", "kind: List", "kind: PodList", "apiVersion: v1", "metadata: ", "name: a",
];

fn any_value() -> impl Strategy<Value = Value> {
    let text = || prop_oneof![any::<String>(), "[-?:#&*!|>'\" \n\t.01exy~]{0,5}"];
    let scalar = prop_oneof![
        any::<Option<bool>>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        any::<i32>().prop_filter_map("finite", |eighths| json_number(f64::from(eighths) / 8.0)),
        text().prop_map(Value::from),
    ];
    scalar.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            collection::btree_map(text(), inner, 0..4).prop_map(Value::from_iter),
        ]
    })
}

fn any_objects() -> impl Strategy<Value = Vec<Value>> {
    let object = |spec| json!({"apiVersion": "a.io/v1", "kind": "Widget", "metadata": {"name": "a"}, "spec": spec});
    collection::vec(any_value().prop_map(object), 0..4)
}

/// The same objects in each form that a file may have.
fn forms_of(objects: &[Value]) -> Vec<String> {
    let without_type = |object: &Value| json!({"metadata": object["metadata"], "spec": object["spec"]});
    let typed = json!({
        "apiVersion": "a.io/v1",
        "kind": "WidgetList",
        "items": objects.iter().map(without_type).collect::<Vec<_>>(),
    });
    let nested = json!({"kind": "List", "items": [{"kind": "List", "items": objects}]});

    vec![
        objects.iter().map(|object| format!("---\n{}---\n# none\n", to_yaml(object))).collect(),
        objects.iter().map(Value::to_string).collect(),
        objects.iter().map(|object| format!("{object:#}\n")).collect(),
        to_yaml(&typed),
        nested.to_string(),
    ]
}

fn depth_of(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth_of).max().unwrap_or(0),
        Value::Object(map) => 1 + map.values().map(depth_of).max().unwrap_or(0),
        _ => 0,
    }
}

/// A list of anchors, each of which holds `copies` aliases of the one before, inside `depth` lists.
fn chain_of_aliases(links: usize, copies: usize, depth: usize) -> String {
    let mut text = "- &a0 x\n".to_owned();
    for link in 1..=links {
        let aliases = format!("*a{}, ", link - 1).repeat(copies);
        text += &format!("- &a{link} {}{aliases}{}\n", "[".repeat(depth), "]".repeat(depth));
    }
    text
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn any_value_reads_back_as_itself(value in any_value()) {
        let value = json!([value]);
        prop_assert_eq!(&documents(&to_yaml(&value)).unwrap()[0].value, &value);
    }

    #[test]
    fn every_form_of_a_file_gives_the_same_objects(objects in any_objects()) {
        for text in forms_of(&objects) {
            let mut manifests = Manifests::default();
            manifests.add_file("a.yaml", &text).unwrap();

            let found: Vec<Value> = manifests.into_vec().into_iter().map(|manifest| manifest.object).collect();
            prop_assert_eq!(&found, &objects, "{}", text);
        }
    }
}

proptest! {
    #![proptest_config(seeded(5000))]

    #[test]
    fn any_text_is_read_or_refused_with_its_place(pieces in collection::vec(select(PIECES), 0..12)) {
        let text = pieces.concat();
        if let Err(error) = documents_of_json_or_yaml(&text) {
            prop_assert!((1..=text.lines().count() + 1).contains(&error.line), "{}", error);
        }
        if let Err(error) = Manifests::default().add_file("a.yaml", &text) {
            prop_assert!(error.to_string().starts_with("a.yaml:"), "{}", error);
        }
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn aliases_stay_within_the_limits(links in 1..24_usize, copies in 1..4_usize, depth in 1..16_usize) {
        match documents(&chain_of_aliases(links, copies, depth)) {
            Ok(read) => {
                prop_assert!(depth_of(&read[0].value) <= MAX_DEPTH);
                prop_assert!(weight_of(&read[0].value) <= 5 * MAX_OBJECT_BYTES);
            }
            Err(error) => prop_assert!(error.message.contains("limit"), "{}", error),
        }
    }
}
