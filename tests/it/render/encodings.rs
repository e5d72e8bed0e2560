//! Resource files and scripts give the same result however an editor saved them.

use serde_json::{Value, json};

use super::rendered;
use crate::support::{Folder, config_map_resource};

#[derive(Debug, PartialEq)]
struct Outcome {
    objects: Value,
    scenario_hash: Value,
    plan_hash: Value,
}

/// Saves a resource file and a script through `encode`, and then runs the one and renders the other.
fn outcome_of(encode: impl Fn(&str) -> Vec<u8>) -> Outcome {
    let resource = config_map_resource("data:\n  text: |\n    é\n    two\n  k: v");
    let folder = Folder::new();
    folder.write("r.yaml", encode(&format!("---\n# nothing\n---\n{resource}---\n")));
    folder.write("s.lua", encode("define('c', { file = 'r.yaml' })\nscale('c', 'c', 1)\nprint([[é\ntwo]])\n"));

    let done = folder.kwok_sim(&["run", "s.lua", "--out", "out"]).exits(0).prints("é\ntwo\n");
    Outcome {
        objects: rendered(&folder, &["thing", "-c", "r.yaml"]),
        scenario_hash: done.report["scenario"]["sha256"].clone(),
        plan_hash: done.report["plan_sha256"].clone(),
    }
}

fn plain_utf8(text: &str) -> Vec<u8> {
    text.into()
}

/// Adds a byte-order mark, and ends each line with CRLF.
fn as_on_windows(text: &str) -> String {
    format!("\u{FEFF}{}", text.replace('\n', "\r\n"))
}

#[test]
fn plain_utf8_keeps_its_text() {
    let outcome = outcome_of(plain_utf8);
    assert_eq!(outcome.objects[0]["data"], json!({"text": "é\ntwo\n", "k": "v"}));
}

#[test]
fn utf8_with_a_byte_order_mark_and_crlf_equals_plain_utf8() {
    let outcome = outcome_of(|text| as_on_windows(text).into_bytes());
    assert_eq!(outcome, outcome_of(plain_utf8));
}

#[test]
fn little_endian_utf16_equals_plain_utf8() {
    let outcome = outcome_of(|text| as_on_windows(text).encode_utf16().flat_map(u16::to_le_bytes).collect());
    assert_eq!(outcome, outcome_of(plain_utf8));
}

#[test]
fn big_endian_utf16_equals_plain_utf8() {
    let outcome = outcome_of(|text| as_on_windows(text).encode_utf16().flat_map(u16::to_be_bytes).collect());
    assert_eq!(outcome, outcome_of(plain_utf8));
}
