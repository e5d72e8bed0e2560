//! Reading a report that an earlier version stored.

use std::fs;

use kwok_sim::Report;
use serde_json::Value;

use super::stored_report;
use crate::support::{Finished, Folder, read_json};

#[test]
fn the_report_command_opens_schema_1() {
    Folder::new().kwok_sim(&["report", &stored_report(), "--out", "out"]).exits(0).prints("ramp passed");
}

#[test]
fn the_library_reads_the_figures_of_schema_1() {
    let report = Report::from_file(stored_report()).unwrap();
    assert_eq!(report.figure("ramp/pod.ready", "count"), Some(200.0));
}

#[test]
fn the_library_writes_schema_1_back_unchanged() {
    let report = Report::from_file(stored_report()).unwrap();
    let written: Value = serde_json::from_str(&report.to_json()).unwrap();

    assert_eq!(written, read_json(stored_report().as_ref()));
}

#[test]
fn a_report_that_was_saved_with_a_byte_order_mark_reads_the_same() {
    let expected = Report::from_file(stored_report()).unwrap().to_json();
    let marked = format!("\u{FEFF}{}", fs::read_to_string(stored_report()).unwrap());
    let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();

    let folder = Folder::new();
    for (name, bytes) in [("utf-8.json", marked.as_bytes()), ("utf-16.json", &utf16)] {
        let report = Report::from_file(folder.write(name, bytes)).unwrap();
        assert_eq!(report.to_json(), expected, "{name}");
    }
}

/// Opens a copy of the stored report whose text went through `edit`.
fn open_edited(edit: impl Fn(&str) -> String) -> Finished {
    let text = fs::read_to_string(stored_report()).unwrap();
    let folder = Folder::new();
    let path = folder.write("bad.json", edit(&text));

    folder.kwok_sim(&["report", &path])
}

#[test]
fn a_truncated_report_is_refused() {
    open_edited(|text| text[..999].to_owned()).exits(2).says("is damaged");
}

#[test]
fn a_newer_schema_is_refused() {
    open_edited(|text| text.replace("\"schema\": 1", "\"schema\": 2")).exits(2).says("has schema 2");
}

#[test]
fn absurd_numbers_in_a_report_are_still_drawn() {
    for number in ["1e308", "-1e308"] {
        let edit = |text: &str| {
            let mut report: Value = serde_json::from_str(text).unwrap();
            report["phases"][0]["start_seconds"] = serde_json::from_str(number).unwrap();
            report["series"]["pod.ready"][0]["p50_ms"] = serde_json::from_str(number).unwrap();
            report.to_string()
        };
        open_edited(edit).in_case(number).exits(0);
    }
}

#[test]
fn a_damaged_histogram_is_refused() {
    open_edited(|text| text.replace("HIST", "AAAA")).exits(2).says("cannot be decoded");
}
