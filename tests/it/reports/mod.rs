//! The files that a run writes, and the gate that compares them. A few tests need Chromium or Python.

mod ab;
mod compare;
mod exports;
mod formats;
mod stored;
mod terminal;
mod trend;

use crate::support::repository;

/// The path of a report of schema 1, which every later version must read.
fn stored_report() -> String {
    repository("tests/cases/report-schema-1.json")
}
