//! Renders a report as Markdown, JUnit XML and CSV, and a comparison as Markdown.

use super::{
    compare::{self, Comparison},
    escape::{csv, markdown_cell, markdown_line, markup},
    schema::{Check, Data, Status},
    text, values,
};
use crate::metrics::Timing;

const CSV_HEADER: &str = "object,metric,phase,start_seconds,latency_ms,outcome\r\n";

impl Comparison {
    pub(super) fn to_markdown(&self) -> String {
        let gates = markdown_table(&compare::COLUMNS, self.cells());
        let grown = markdown_table(&compare::GROWTH_COLUMNS, self.growth_cells());
        markdown_page(&self.headline(), &[&self.findings[..], &self.notes].concat(), &[gates, grown])
    }
}

impl Data {
    pub(super) fn to_markdown(&self) -> String {
        let checks = markdown_table(&text::CHECK_COLUMNS, self.check_rows());
        let metrics = markdown_table(&text::COLUMNS, self.headline_rows());
        let values = markdown_table(&values::COLUMNS, self.headline_value_rows());
        markdown_page(&self.verdict(), &self.error_and_caveats(), &[checks, metrics, values])
    }

    /// Each expectation is a test case. An error is one too, so that CI shows it even if no expectation was reached.
    ///
    /// Jenkins takes a file without cases for a failure, so a run with neither still gets one.
    pub(super) fn to_junit(&self) -> String {
        let suite = markup(&self.scenario.name);
        let failures = self.failed_check_count();

        // A stored report may lack the message, and its status must still show.
        let is_unexplained = self.status != Status::Passed && failures == 0;
        let error = self.error.clone().or_else(|| is_unexplained.then(|| self.verdict()));

        let mut cases: Vec<String> = self.checks.iter().map(|check| junit_check(&suite, check)).collect();
        if error.is_some() || cases.is_empty() {
            let fault = error.as_ref().map(|error| junit_fault("error", error)).unwrap_or_default();
            cases.push(junit_case(&suite, "runs to its end", &fault));
        }

        let tests = cases.len();
        let errors = usize::from(error.is_some());
        let counts = format!(r#"tests="{tests}" failures="{failures}" errors="{errors}" time="{:.3}""#, self.seconds);

        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  \
             <testsuite name=\"{suite}\" {counts}>\n{}  </testsuite>\n</testsuites>\n",
            cases.concat()
        )
    }

    /// Returns `None` unless the run recorded each object's timings.
    pub(super) fn to_csv(&self) -> Option<String> {
        let timings = self.timings.as_ref()?;

        let mut text = CSV_HEADER.to_owned();
        text.extend(timings.iter().map(csv_row));
        Some(text)
    }
}

fn markdown_page(title: &str, notes: &[String], tables: &[String]) -> String {
    let notes: String = notes.iter().map(|note| format!("- {}\n", markdown_line(note))).collect();
    format!("### {}\n\n{notes}{}", markdown_line(title), tables.concat())
}

/// Aligns the first column to the left and the others to the right. A table without rows is left out.
fn markdown_table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let body: String = rows.into_iter().map(|cells| markdown_row(&cells)).collect();
    if body.is_empty() {
        return String::new();
    }

    let titles = header.join(" | ");
    let right_aligned = "--:|".repeat(header.len() - 1);
    format!("\n| {titles} |\n|---|{right_aligned}\n{body}")
}

fn markdown_row(cells: &[String]) -> String {
    let escaped: Vec<String> = cells.iter().map(|cell| markdown_cell(cell)).collect();
    format!("| {} |\n", escaped.join(" | "))
}

fn junit_check(suite: &str, check: &Check) -> String {
    let name = format!("{}: {}", check.metric, check.condition);
    let fault = if check.passed { String::new() } else { junit_fault("failure", &check.found) };
    junit_case(suite, &name, &fault)
}

/// `suite` and `fault` are XML already, and `name` is escaped here.
fn junit_case(suite: &str, name: &str, fault: &str) -> String {
    format!("    <testcase classname=\"{suite}\" name=\"{}\">{fault}</testcase>\n", markup(name))
}

fn junit_fault(tag: &str, message: &str) -> String {
    format!("<{tag} message=\"{}\"/>", markup(message))
}

fn csv_row(timing: &Timing) -> String {
    let object = csv(&timing.object);
    let metric = csv(&timing.metric);
    let phase = csv(&timing.phase);
    let start = timing.start_seconds;
    let latency = timing.latency_ms.map(|latency| latency.to_string()).unwrap_or_default();
    let outcome = csv(&timing.outcome);

    format!("{object},{metric},{phase},{start},{latency},{outcome}\r\n")
}
