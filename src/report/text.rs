//! The summary for a terminal, and the words and table rows that the other formats share with it.

use std::{collections::HashSet, time::Duration};

use super::{
    Tone,
    schema::{Check, Data, Status},
    table::table,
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

const CLOSED_LOOP: &str =
    "closed loop: a burst waits for answers, so its latencies leave out the time that requests queued";

/// How a summary suits the place where it is shown. The default is for a file.
#[derive(Clone, Copy, Default)]
pub(crate) struct Layout {
    /// The columns of the terminal.
    pub width: Option<usize>,
    /// The reader has seen each warning as it arose.
    pub follows_warnings: bool,
}

/// Shows a latency in the unit that suits its size.
pub(crate) fn latency(milliseconds: f64) -> String {
    match Duration::try_from_secs_f64(milliseconds / 1e3) {
        Ok(length) => duration::show(length),
        Err(_) => NO_VALUE.into(),
    }
}

/// A metric's cells, in the order of `COLUMNS`.
pub(crate) fn row(name: &MetricName, summary: &Summary) -> Vec<String> {
    let latency_cell = |milliseconds| percentile_cell(milliseconds, summary);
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

pub(super) fn percentile_cell(milliseconds: Option<f64>, summary: &Summary) -> String {
    match (milliseconds, summary.at_least_ms) {
        (Some(bound), _) if summary.is_of_server() => format!("≤{}", latency(bound)),
        (Some(known), _) => latency(known),
        (None, Some(slowest)) => format!("at least {}", latency(slowest)),
        (None, None) => NO_VALUE.into(),
    }
}

/// A slow rate keeps all its digits, so that it does not read as 0.
pub(super) fn rate(per_second: Option<f64>) -> String {
    match per_second {
        Some(rate) if rate < 1.0 => rate.to_string(),
        Some(rate) => format!("{rate:.1}"),
        None => NO_VALUE.into(),
    }
}

impl Data {
    /// The summary up to its verdict: the headline metrics, the caveats and the expectations, each with a blank line.
    pub fn to_text(&self, layout: Layout) -> String {
        let has_metrics = !self.metrics.is_empty();

        let mut blocks = Vec::new();
        if has_metrics {
            blocks.push(table(&COLUMNS, self.headline_rows(), layout.width));
        }
        if !self.values.is_empty() {
            blocks.push(table(&values::COLUMNS, self.headline_value_rows(), layout.width));
        }
        if has_metrics || self.status == Status::Passed {
            let caveats = if layout.follows_warnings { self.notes_after_warnings() } else { self.caveats() };
            blocks.push(caveats.iter().map(|caveat| escape_message(caveat) + "\n").collect());
        }
        blocks.push(self.checks.iter().map(check_line).collect());

        blocks.retain(|block| !block.is_empty());
        blocks.into_iter().map(|block| block + "\n").collect()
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

        chosen.sort_by_cached_key(|(name, _)| name.phase().map(|phase| self.position_of(phase)));
        chosen
    }

    /// The place of a phase's first run among all.
    pub(super) fn position_of(&self, phase: &str) -> Option<usize> {
        self.phases.iter().position(|known| known.name == phase)
    }

    pub(super) fn headline_rows(&self) -> impl Iterator<Item = Vec<String>> {
        self.headline_metrics().into_iter().map(|(name, summary)| row(name, summary))
    }

    fn notes(&self) -> Vec<String> {
        let closed_loop = self.health.closed_loop.then_some(CLOSED_LOOP);
        self.cluster.note.as_deref().into_iter().chain(closed_loop).map(|note| format!("note: {note}")).collect()
    }

    /// The notes and warnings that a reader must know before believing the figures.
    fn caveats(&self) -> Vec<String> {
        let warnings = self.health.warnings.iter().map(|warning| format!("warning: {warning}"));
        self.notes().into_iter().chain(warnings).collect()
    }

    fn notes_after_warnings(&self) -> Vec<String> {
        let reminder = match self.health.warnings.len() {
            0 => None,
            1 => Some("note: there is a warning above".to_owned()),
            count => Some(format!("note: there are {count} warnings above")),
        };
        self.notes().into_iter().chain(reminder).collect()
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

    pub fn tone(&self) -> Tone {
        match self.status {
            Status::Passed if self.health.trusted => Tone::Good,
            Status::Passed | Status::Interrupted => Tone::Doubtful,
            Status::Failed | Status::Error => Tone::Bad,
        }
    }

    /// One sentence that says how the run ended.
    pub fn verdict(&self) -> String {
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
