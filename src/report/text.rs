//! The summary for a terminal, and the words and table rows that the other formats share with it.

use std::{collections::HashSet, time::Duration};

use serde_json::{Value, json};

use super::{
    schema::{Check, Data, Status},
    values,
};
use crate::{
    input::{
        controls::{escape_line, escape_message},
        duration,
    },
    metrics::{MetricKey, MetricName, Summaries, Summary},
};

pub(crate) const COLUMNS: [&str; 9] = ["metric", "count", "errors", "unfinished", "rate/s", "p50", "p90", "p99", "max"];

pub(super) const CHECK_COLUMNS: [&str; 4] = ["metric", "condition", "found", "result"];

/// What a cell shows when it has no value.
pub(super) const NO_VALUE: &str = "-";

/// One long name makes its column no wider than this, and overhangs instead.
const WIDEST_COLUMN: usize = 200;

const CLOSED_LOOP: &str =
    "closed loop: a burst waits for answers, so its latencies leave out the time that requests queued";

/// Shows a latency in the unit that suits its size.
pub(crate) fn latency(milliseconds: f64) -> String {
    match Duration::try_from_secs_f64(milliseconds / 1e3) {
        Ok(length) => duration::show(length),
        Err(_) => NO_VALUE.into(),
    }
}

/// A metric's cells, in the order of `COLUMNS`.
pub(crate) fn row(name: &MetricName, summary: &Summary) -> Vec<String> {
    let latency_cell = |milliseconds: Option<f64>| match (milliseconds, summary.at_least_ms) {
        (Some(bound), _) if summary.is_of_server() => format!("≤{}", latency(bound)),
        (Some(known), _) => latency(known),
        (None, Some(slowest)) => format!("at least {}", latency(slowest)),
        (None, None) => NO_VALUE.into(),
    };

    let fault_cell = |count: u64| if summary.is_of_server() { NO_VALUE.into() } else { count.to_string() };

    vec![
        name.to_string(),
        summary.count.to_string(),
        fault_cell(summary.errors),
        fault_cell(summary.unfinished),
        rate(summary.known_rate()),
        latency_cell(summary.p50_ms),
        latency_cell(summary.p90_ms),
        latency_cell(summary.p99_ms),
        latency_cell(summary.max_ms),
    ]
}

/// A slow rate keeps all its digits, so that it does not read as 0.
fn rate(per_second: Option<f64>) -> String {
    match per_second {
        Some(rate) if rate < 1.0 => rate.to_string(),
        Some(rate) => format!("{rate:.1}"),
        None => NO_VALUE.into(),
    }
}

/// Lays out a table, with the first column aligned to the left and the others to the right.
pub(crate) fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let titles: Vec<String> = header.iter().map(|title| (*title).to_owned()).collect();
    let mut lines = vec![titles];
    lines.extend(rows.into_iter().map(|cells| cells.iter().map(|cell| escape_line(cell)).collect()));

    let width_of = |column: usize| lines.iter().map(|cells| cells[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..header.len()).map(|column| width_of(column).min(WIDEST_COLUMN)).collect();

    lines.iter().map(|cells| table_line(cells, &widths)).collect()
}

fn table_line(cells: &[String], widths: &[usize]) -> String {
    let mut line = String::new();
    for (column, (cell, width)) in cells.iter().zip(widths).enumerate() {
        let padding = " ".repeat(width.saturating_sub(cell.chars().count()));
        if column == 0 {
            line += &format!("{cell}{padding}");
        } else {
            line += &format!("  {padding}{cell}");
        }
    }
    line + "\n"
}

impl Data {
    /// The summary: the headline metrics, the caveats, the expectations and the verdict, with blank lines between.
    pub(super) fn to_text(&self) -> String {
        let has_metrics = !self.metrics.is_empty();

        let mut blocks = Vec::new();
        if has_metrics {
            blocks.push(table(&COLUMNS, self.headline_rows()));
        }
        if !self.values.is_empty() {
            blocks.push(table(&values::COLUMNS, self.headline_value_rows()));
        }
        if has_metrics || self.status == Status::Passed {
            blocks.push(self.caveats().iter().map(|caveat| escape_message(caveat) + "\n").collect());
        }
        blocks.push(self.checks.iter().map(check_line).collect());
        blocks.push(escape_line(&self.verdict()) + "\n");

        blocks.retain(|block| !block.is_empty());
        blocks.join("\n")
    }

    /// The metrics of the summary by name: first those of the whole run, then those of each phase in the run's order.
    pub(super) fn headline_metrics(&self) -> Vec<(&MetricName, &Summary)> {
        let mut chosen = Vec::from_iter(&self.metrics);
        let gated: HashSet<&str> = self.checks.iter().map(|check| check.metric.as_str()).collect();
        let is_defined = |name: &str| self.servers.values().any(|server| server.names.iter().any(|own| own == name));

        // Servers have hundreds of metrics, so only those that the script names are in the summary.
        chosen.retain(|(name, summary)| match summary.is_of_server() {
            true => gated.contains(name.as_str()) || is_defined(name.as_str()),
            false => is_headline(name, summary, &self.metrics),
        });

        let position = |phase: &str| self.phases.iter().position(|known| known.name == phase);
        chosen.sort_by_key(|(name, _)| name.phase().map(position));
        chosen
    }

    pub(super) fn headline_rows(&self) -> impl Iterator<Item = Vec<String>> {
        self.headline_metrics().into_iter().map(|(name, summary)| row(name, summary))
    }

    /// The notes and warnings that a reader must know before believing the figures.
    fn caveats(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        if let Some(note) = &self.cluster.note {
            caveats.push(format!("note: {note}"));
        }
        if self.health.closed_loop {
            caveats.push(format!("note: {CLOSED_LOOP}"));
        }
        for warning in &self.health.warnings {
            caveats.push(format!("warning: {warning}"));
        }
        caveats
    }

    /// The caveats, after the error if one ended the run. An interrupt is left to the verdict.
    pub(super) fn error_and_caveats(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if self.status == Status::Error
            && let Some(error) = &self.error
        {
            lines.push(format!("error: {error}"));
        }
        lines.extend(self.caveats());
        lines
    }

    /// Each expectation's cells, in the order of `CHECK_COLUMNS`.
    pub(super) fn check_rows(&self) -> impl Iterator<Item = Vec<String>> {
        self.checks.iter().map(|check| {
            let result = if check.passed { "ok" } else { "FAIL" };
            vec![check.metric.clone(), check.condition.clone(), check.found.clone(), result.to_owned()]
        })
    }

    pub(super) fn failed_check_count(&self) -> usize {
        self.checks.iter().filter(|check| !check.passed).count()
    }

    /// What someone needs to know to repeat the run, as rows of a name and a value.
    pub(super) fn facts(&self) -> Vec<Vec<String>> {
        vec![
            fact_row("kwok-sim", &json!(self.tool_version)),
            fact_row("started", &json!(self.started_at)),
            fact_row("scenario", &json!(self.scenario.sha256)),
            fact_row("args", &json!(self.scenario.args)),
            fact_row("seed", &json!(self.scenario.seed)),
            fact_row("plan", &json!(self.plan_sha256)),
            fact_row("cluster", &json!([self.cluster.kind, self.cluster.version, self.cluster.programs])),
            fact_row("limits", &json!(self.limits)),
            fact_row("host", &json!(self.host)),
        ]
    }

    /// One sentence that says how the run ended.
    pub(super) fn verdict(&self) -> String {
        let outcome = match self.status {
            Status::Passed => "passed".to_owned(),
            Status::Failed => format!("failed {} of {} expectations", self.failed_check_count(), self.checks.len()),
            Status::Error => "ended with an error".to_owned(),
            Status::Interrupted => "was interrupted".to_owned(),
        };
        let length = latency(self.seconds * 1e3);
        let doubt = if self.health.trusted { "" } else { ", and its figures are not trusted" };

        format!("{} {outcome} after {length}{doubt}", self.scenario.name)
    }
}

/// The summary leaves out a phase's metric that equals the whole run's, and details that have no errors.
fn is_headline(name: &MetricName, summary: &Summary, all: &Summaries) -> bool {
    let repeats_whole_run = name.phase().is_some() && all.get(&name.bare()) == Some(summary);
    if repeats_whole_run {
        return false;
    }

    let is_detail = matches!(name.key(), MetricKey::Service { .. }) || name.key().whole().is_state("terminating");
    !is_detail || summary.errors > 0
}

fn check_line(check: &Check) -> String {
    let result = if check.passed { "ok  " } else { "FAIL" };
    escape_line(&format!("{result}  {}: {} ({})", check.metric, check.condition, check.found)) + "\n"
}

/// Shows the value as JSON without a string's quotes. A space after each comma lets a long value wrap.
fn fact_row(name: &str, value: &Value) -> Vec<String> {
    let shown = value.to_string().trim_matches('"').replace(',', ", ");
    vec![name.to_owned(), shown]
}
