//! The files that a run writes, and the gate that compares them. One test needs Chromium.

mod ab;
mod compare;
mod formats;
mod stored;

use crate::support::repository;

/// The path of a report of schema 1, which every later version must read.
fn stored_report() -> String {
    repository("tests/cases/report-schema-1.json")
}
