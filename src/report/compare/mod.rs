//! Compares two sets of runs, base and new, and says whether the new ones regressed.
//!
//! `comparable` checks that the runs are alike, `gates` chooses the figures to judge, `values` takes one value from
//! each run, and `row` judges each gate with `statistics`. All of it is calculation on reports, without I/O.

mod comparable;
mod gates;
mod growth;
mod row;
pub(super) mod statistics;
mod values;

use gates::{Gate, SAMPLES_FOR_P99, has_samples_for_p99};
pub(super) use growth::COLUMNS as GROWTH_COLUMNS;
use growth::Growth;
pub(crate) use row::Verdict;
pub(super) use row::{COLUMNS, WORSE_BY_MS};
use row::{FEWEST_RUNS, Row};
use serde::Serialize;
use values::{value_in_base, value_in_new};

use super::{
    Threshold, Tone,
    schema::{Data, Status},
    table::table,
};
use crate::{error::Result, input::controls::escape_line, metrics::Figure};

/// The significance level of the whole comparison. Each gate gets an equal share of it (Bonferroni's correction).
const ALPHA: f64 = 0.05;
/// The most runs on one side. The exact test's time grows with the fourth power of their number.
pub(crate) const MOST_RUNS: usize = 100;

const DEFINITIONS_DIFFER: &str = "rate is defined differently in some of the runs, so no rate can be judged: \
    in reports of an earlier version it leaves out the time between calls, and percentiles leave out errors";

/// The result of a comparison. It serializes as `compare.json`.
#[derive(Serialize)]
pub(crate) struct Comparison {
    schema: u32,
    pub(super) scenario: String,
    pub verdict: Verdict,
    /// Whether every run on both sides is trusted.
    pub trusted: bool,
    /// What has regressed, in words and worst first.
    pub(super) findings: Vec<String>,
    pub(super) notes: Vec<String>,
    rows: Vec<Row>,
    grown_functions: Vec<Growth>,
}

/// Judges `new` against `base`. Each of `gates` is a `NAME:STAT`, and without any the usual gates apply.
pub(crate) fn compare(base: &[Data], new: &[Data], gates: &[String], threshold: Threshold) -> Result<Comparison> {
    let runs = Runs { base, new, threshold, all: base.iter().chain(new).collect() };
    comparable::check(&runs.all)?;

    let mut notes = comparable::notes(&runs.all, base.len());
    if runs.differ_in_definitions() {
        notes.push(DEFINITIONS_DIFFER.to_owned());
    }

    let gates = gates::choose(gates, &runs.all)?;
    let alpha = ALPHA / gates.len().max(1) as f64;
    let rows: Vec<Row> = gates.iter().map(|gate| runs.judge(gate, alpha, &mut notes)).collect();

    notes.extend(runs.note_on_too_few(&rows, alpha));
    notes.extend(runs.notes_on_failures());

    let mut comparison = Comparison {
        schema: 1,
        scenario: runs.all[0].scenario.name.clone(),
        verdict: overall_verdict(&rows, new),
        trusted: runs.all.iter().all(|run| run.health.trusted),
        findings: Vec::new(),
        notes,
        rows,
        grown_functions: growth::between(base, new),
    };
    comparison.findings = comparison.worst_first().into_iter().filter_map(Row::finding).collect();
    Ok(comparison)
}

/// The runs of both sides.
struct Runs<'a> {
    base: &'a [Data],
    new: &'a [Data],
    /// The base runs, followed by the new ones.
    all: Vec<&'a Data>,
    threshold: Threshold,
}

impl Runs<'_> {
    fn differ_in_definitions(&self) -> bool {
        self.all.iter().any(|run| run.definitions != self.all[0].definitions)
    }

    /// Tests one gate. Where the data cannot support the test's verdict, it overrules that and adds a note.
    fn judge(&self, gate: &Gate, alpha: f64, notes: &mut Vec<String>) -> Row {
        let Gate { metric, statistic, .. } = gate;
        let base_values = self.base.iter().filter_map(|run| value_in_base(run, gate)).collect();
        let new_values = self.new.iter().filter_map(|run| value_in_new(run, gate)).collect();

        let mut row = Row::judge(gate, base_values, new_values, alpha, self.threshold);
        if row.has_negative_values() {
            notes.push(format!("{gate} is negative in some runs, so its ratio counts from twice the lowest figure"));
        }
        let faultier_runs = row.new_runs_with_more_faults(self.threshold);

        if row.value_count() < self.all.len() {
            notes.push(format!("{gate} is missing from some runs, or they did not finish"));
            row.verdict = Verdict::Missing;
        } else if statistic.figure == Figure::Rate && self.differ_in_definitions() {
            // One note, `DEFINITIONS_DIFFER`, covers all such gates.
            row.verdict = Verdict::Inconclusive;
        } else if statistic.is_in_far_tail() && !has_samples_for_p99(&self.all, metric) {
            notes.push(format!("{gate} cannot be judged from under {SAMPLES_FOR_P99} samples a run"));
            row.verdict = Verdict::Inconclusive;
        } else if faultier_runs > 0 && row.verdict != Verdict::Regressed {
            notes.push(format!("{gate} is higher in {faultier_runs} of the new runs than in any of base"));
            row.verdict = Verdict::Inconclusive;
        }
        row
    }

    /// Says how many runs are needed, if a gate is inconclusive for want of them.
    fn note_on_too_few(&self, rows: &[Row], alpha: f64) -> Option<String> {
        if !rows.iter().any(Row::needs_more_runs) {
            return None;
        }

        let base = self.base.len();
        let new = self.new.len();
        let gates = if rows.len() == 1 { "1 gate needs".to_owned() } else { format!("{} gates need", rows.len()) };
        let needed = statistics::runs_needed(alpha).max(FEWEST_RUNS);
        Some(format!("too few runs to judge: {base} and {new}, where {gates} {needed} a side"))
    }

    fn notes_on_failures(&self) -> Vec<String> {
        let mut notes = Vec::new();

        let failed_base = count_failed(self.base);
        let failed_new = count_failed(self.new);
        if failed_base + failed_new > 0 {
            notes.push(format!("{failed_base} runs of base and {failed_new} of new failed their own expectations"));
        }

        let stopped = self.base.iter().filter(|run| run.was_stopped_by_its_objects()).count();
        if stopped > 0 {
            notes.push(format!(
                "{stopped} runs of base ended early, and each figure that they lack counts as the worst"
            ));
        }
        notes
    }
}

/// How many of the runs failed their own expectations.
fn count_failed(runs: &[Data]) -> usize {
    runs.iter().filter(|run| run.status == Status::Failed).count()
}

/// The worst verdict of any gate, and at best `Failed` if a new run failed. Without any gate, data is missing.
fn overall_verdict(rows: &[Row], new: &[Data]) -> Verdict {
    let worst = rows.iter().map(|row| row.verdict).max().unwrap_or(Verdict::Missing);
    if count_failed(new) > 0 {
        return worst.max(Verdict::Failed);
    }
    worst
}

impl Comparison {
    /// Each gate's cells, in the order of `COLUMNS`.
    pub(super) fn cells(&self) -> Vec<Vec<String>> {
        self.worst_first().into_iter().map(Row::cells).collect()
    }

    pub(super) fn growth_cells(&self) -> Vec<Vec<String>> {
        self.grown_functions.iter().map(Growth::cells).collect()
    }

    /// The largest regression comes first. Gates with any other verdict keep their order.
    pub(super) fn worst_first(&self) -> Vec<&Row> {
        let size = |row: &Row| if row.verdict == Verdict::Regressed { row.size_of_change() } else { 0.0 };
        let mut rows = Vec::from_iter(&self.rows);
        rows.sort_by(|a, b| b.verdict.cmp(&a.verdict).then(size(b).total_cmp(&size(a))));
        rows
    }

    pub fn tone(&self) -> Tone {
        match self.verdict {
            Verdict::Passed => Tone::Good,
            Verdict::Inconclusive => Tone::Doubtful,
            Verdict::Missing | Verdict::Failed | Verdict::Regressed => Tone::Bad,
        }
    }

    pub fn headline(&self) -> String {
        let verdict = match self.verdict {
            Verdict::Passed => "no regression",
            Verdict::Inconclusive => "cannot judge",
            Verdict::Missing => "failed, since data is missing",
            Verdict::Failed => "failed, since new runs fail their own expectations",
            Verdict::Regressed => "regressed",
        };
        format!("{}: {verdict}", self.scenario)
    }

    /// All that comes before the headline, for a terminal of this width if there is one.
    pub fn to_text(&self, width: Option<usize>) -> String {
        let mut text: String = self.findings.iter().map(|finding| escape_line(finding) + "\n").collect();
        if !text.is_empty() {
            text += "\n";
        }

        text += &(table(&COLUMNS, self.cells(), width) + "\n");
        if !self.grown_functions.is_empty() {
            text += &(table(&GROWTH_COLUMNS, self.growth_cells(), width) + "\n");
        }
        text.extend(self.notes.iter().map(|note| format!("note: {}\n", escape_line(note))));
        text
    }
}
