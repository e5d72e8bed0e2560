//! The summary for a terminal.

use std::time::Duration;

use super::schema::{Data, Status};
use crate::{
    input::duration,
    metrics::{MetricKey, MetricName, Summary},
};

pub(crate) const COLUMNS: [&str; 9] = ["metric", "count", "errors", "unfinished", "rate/s", "p50", "p90", "p99", "max"];

pub(super) const CHECK_COLUMNS: [&str; 4] = ["metric", "condition", "found", "result"];

pub(crate) fn latency(milliseconds: f64) -> String {
    Duration::try_from_secs_f64(milliseconds / 1e3).map_or_else(|_| "-".into(), duration::show)
}

pub(crate) fn row(name: &MetricName, summary: &Summary) -> Vec<String> {
    let cell = |value: Option<f64>| match (value, summary.at_least_ms) {
        (Some(known), _) => latency(known),
        (None, Some(slowest)) => format!("at least {}", latency(slowest)),
        (None, None) => "-".into(),
    };
    let counts = [summary.count, summary.errors, summary.unfinished].map(|count| count.to_string());
    let latencies = [summary.p50_ms, summary.p90_ms, summary.p99_ms, summary.max_ms].map(cell);
    [&[name.to_string()][..], &counts, &[rate(summary.known_rate())], &latencies].concat()
}

/// A slow rate keeps all its digits, so that it does not read as 0.
fn rate(per_second: Option<f64>) -> String {
    match per_second {
        Some(rate) if rate < 1.0 => rate.to_string(),
        Some(rate) => format!("{rate:.1}"),
        None => "-".into(),
    }
}

/// The first column to the left and the others to the right.
pub(crate) fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let header = header.iter().map(|title| (*title).to_owned()).collect();
    let rows: Vec<Vec<String>> = std::iter::once(header).chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows[0].len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).enumerate();
        // `format!` panics on a width over 65,535.
        let pad = |(column, (cell, width)): (usize, (&String, &usize))| {
            let space = " ".repeat(width - cell.chars().count());
            if column == 0 { format!("{cell}{space}") } else { format!("  {space}{cell}") }
        };
        cells.map(pad).collect::<String>() + "\n"
    };
    rows.iter().map(line).collect()
}

impl Data {
    /// The metrics worth a reader's time: no per-attempt ones, and no phase that repeats the whole.
    pub(super) fn headline_metrics(&self) -> Vec<(&MetricName, &Summary)> {
        let is_headline = |(name, summary): &(&MetricName, &Summary)| {
            let is_detail = matches!(name.key(), MetricKey::Service { .. }) || name.key().is_state("terminating");
            let repeats_the_whole = name.phase().is_some() && self.metrics.get(&name.bare()) == Some(summary);
            (!is_detail || summary.errors > 0) && !repeats_the_whole
        };
        let mut chosen: Vec<_> = self.metrics.iter().filter(is_headline).collect();

        let position = |phase: &str| self.phases.iter().position(|known| known.name == phase);
        chosen.sort_by_key(|(name, _)| name.phase().map(position));
        chosen
    }

    /// What a reader must know before believing the figures.
    pub(super) fn caveats(&self) -> Vec<String> {
        let closed_loop =
            "closed loop: a burst waits for answers, so its latencies leave out the time that requests queued";
        let notes = self.cluster.note.iter().cloned().chain(self.health.closed_loop.then(|| closed_loop.to_owned()));
        notes
            .map(|note| format!("note: {note}"))
            .chain(self.health.warnings.iter().map(|warning| format!("warning: {warning}")))
            .collect()
    }

    pub(super) fn error_and_caveats(&self) -> Vec<String> {
        self.error
            .iter()
            .filter(|_| self.status == Status::Error)
            .map(|error| format!("error: {error}"))
            .chain(self.caveats())
            .collect()
    }

    pub(super) fn check_rows(&self) -> impl Iterator<Item = Vec<String>> {
        self.checks.iter().map(|it| {
            vec![
                it.metric.clone(),
                it.condition.clone(),
                it.found.clone(),
                if it.passed { "ok" } else { "FAIL" }.into(),
            ]
        })
    }

    pub(super) fn facts(&self) -> impl Iterator<Item = Vec<String>> {
        use serde_json::json;
        let facts = [
            ("kwok-sim", json!(self.tool_version)),
            ("started", json!(self.started_at)),
            ("scenario", json!(self.scenario.sha256)),
            ("args", json!(self.scenario.args)),
            ("seed", json!(self.scenario.seed)),
            ("plan", json!(self.plan_sha256)),
            ("cluster", json!([self.cluster.kind, self.cluster.version, self.cluster.programs])),
            ("limits", json!(self.limits)),
            ("host", json!(self.host)),
        ];
        facts
            .into_iter()
            .map(|(name, value)| vec![name.to_owned(), value.to_string().trim_matches('"').replace(',', ", ")])
    }

    pub(super) fn verdict(&self) -> String {
        let failed = self.checks.iter().filter(|check| !check.passed).count();
        let verdict = match self.status {
            Status::Passed => "passed".to_owned(),
            Status::Failed => format!("failed {failed} of {} expectations", self.checks.len()),
            Status::Error => "ended with an error".to_owned(),
            Status::Interrupted => "was interrupted".to_owned(),
        };
        let doubt = if self.health.trusted { "" } else { ", and its figures are not trusted" };
        format!("{} {verdict} after {}{doubt}", self.scenario.name, latency(self.seconds * 1e3))
    }

    pub(super) fn to_text(&self) -> String {
        let mut blocks = Vec::new();
        if !self.metrics.is_empty() {
            blocks.push(table(&COLUMNS, self.headline_metrics().into_iter().map(|(name, summary)| row(name, summary))));
        }
        if !self.metrics.is_empty() || self.status == Status::Passed {
            blocks.push(self.caveats().into_iter().map(|caveat| caveat + "\n").collect());
        }
        let checks = self.checks.iter().map(|check| {
            format!(
                "{}  {}: {} ({})\n",
                if check.passed { "ok  " } else { "FAIL" },
                check.metric,
                check.condition,
                check.found
            )
        });
        blocks.extend([checks.collect(), self.verdict() + "\n"]);
        blocks.retain(|block| !block.is_empty());
        blocks.join("\n")
    }
}
