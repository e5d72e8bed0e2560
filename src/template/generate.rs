//! What the property tests of the three languages share.

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::Value;

pub(super) fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

/// Text that means something to YAML, to a template, or to the markers of printed values.
pub(super) fn awkward_text() -> impl Strategy<Value = String> {
    r#"(yes|0644|null|1e3|: |- |\n|#|"|'|\\|\{\{|\}\}|\[|\*|&|é| |a|0|\x{E000}|\x{E001}){0,5}"#
}

/// A small JSON value. Its maps have few distinct keys, so that a random path often finds one.
pub(super) fn json() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        (-9..9).prop_map(Value::from),
        awkward_text().prop_map(Value::from),
    ];
    scalar.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec(("[abc]", inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}
