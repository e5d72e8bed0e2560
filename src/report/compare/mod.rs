//! Two sets of runs against each other.

mod gates;
mod statistics;
mod values;

use std::collections::BTreeSet;

use gates::{SAMPLES_FOR_P99, has_samples_for_p99};
use serde::Serialize;
use serde_json::{Value, json};
use values::{is_less_worse, value_in_base, value_in_whole_run};

use super::{
    schema::{Data, Status},
    text,
};
use crate::{
    error::{Error, Result},
    metrics::{Figure, Statistic},
};

const ALPHA: f64 = 0.05;
const WORSE_BY: f64 = 0.10;
const WORSE_BY_MS: f64 = 1.0;
const FEWEST_RUNS: usize = 5;
/// The exact test takes time with the fourth power of this.
pub(crate) const MOST_RUNS: usize = 100;

const DEFINITIONS_DIFFER: &str = "rate is defined differently in some of the runs, so no rate can be judged: \
    in reports of an earlier version it leaves out the time between calls, and percentiles leave out errors";

pub(super) const COLUMNS: [&str; 7] = ["metric", "base", "new", "ratio", "interval", "p", "verdict"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    Passed,
    Inconclusive,
    Missing,
    /// A new run has failed its own expectations.
    Failed,
    Regressed,
}

#[derive(Serialize)]
pub(super) struct Row {
    pub metric: String,
    statistic: String,
    #[serde(skip)]
    is_latency: bool,
    /// One value a run.
    base: Vec<f64>,
    new: Vec<f64>,
    ratio: Option<f64>,
    interval: Option<[f64; 2]>,
    p: Option<f64>,
    verdict: Verdict,
}

#[derive(Serialize)]
pub(crate) struct Comparison {
    schema: u32,
    pub(super) scenario: String,
    pub verdict: Verdict,
    pub trusted: bool,
    pub(super) notes: Vec<String>,
    pub(super) rows: Vec<Row>,
}

/// `gates` are `NAME:STAT`.
pub(crate) fn compare(base: &[Data], new: &[Data], gates: &[String]) -> Result<Comparison> {
    let all: Vec<&Data> = base.iter().chain(new).collect();
    let mut notes = check_comparable(&all, base.len())?;
    let gates = gates::choose(gates, &all)?;
    let alpha = ALPHA / gates.len().max(1) as f64;

    let differ_in_definitions = all.iter().any(|run| run.definitions != all[0].definitions);
    if differ_in_definitions {
        notes.push(DEFINITIONS_DIFFER.to_owned());
    }

    let mut rows = Vec::new();
    for (metric, statistic) in gates {
        let base_values = base.iter().filter_map(|run| value_in_base(run, &metric, &statistic)).collect();
        let new_values = new.iter().filter_map(|run| value_in_whole_run(run, &metric, &statistic)).collect();
        let mut row = judge(metric.clone(), &statistic, base_values, new_values, alpha);

        if row.base.len() + row.new.len() < all.len() {
            notes.push(format!("{metric}:{statistic} is missing from some runs, or they did not finish"));
            row.verdict = Verdict::Missing;
        } else if statistic.figure == Figure::Rate && differ_in_definitions {
            row.verdict = Verdict::Inconclusive;
        } else if statistic.is_in_far_tail() && !has_samples_for_p99(&all, &metric) {
            notes.push(format!("{metric}:{statistic} cannot be judged from under {SAMPLES_FOR_P99} samples a run"));
            row.verdict = Verdict::Inconclusive;
        } else if let Some(count) = row.runs_with_more_faults().filter(|_| row.verdict != Verdict::Regressed) {
            notes.push(format!("{metric}:{statistic} is higher in {count} of the new runs than in any of base"));
            row.verdict = Verdict::Inconclusive;
        }
        rows.push(row);
    }
    let needed = statistics::runs_needed(alpha).max(FEWEST_RUNS);
    if rows.iter().any(|row| row.verdict == Verdict::Inconclusive && row.interval.is_none()) {
        let (base, new, gates) = (base.len(), new.len(), rows.len());
        notes.push(format!("too few runs to judge: {base} and {new}, where {gates} gates need {needed} a side"));
    }
    let [failed_base, failed_new] =
        [base, new].map(|side| side.iter().filter(|run| run.status == Status::Failed).count());
    if failed_base + failed_new > 0 {
        notes.push(format!("{failed_base} runs of base and {failed_new} of new failed their own expectations"));
    }
    let stopped = base.iter().filter(|run| run.was_stopped_by_its_objects()).count();
    if stopped > 0 {
        notes.push(format!("{stopped} runs of base ended early, and each figure that they lack counts as the worst"));
    }

    let at_best = if failed_new > 0 { Verdict::Failed } else { Verdict::Passed };
    let verdict = rows.iter().map(|row| row.verdict).max().unwrap_or(Verdict::Missing).max(at_best);
    Ok(Comparison {
        schema: 1,
        scenario: all[0].scenario.name.clone(),
        verdict,
        trusted: all.iter().all(|run| run.health.trusted),
        notes,
        rows,
    })
}

/// Refuses runs of different things, and lists the differences that are allowed.
fn check_comparable(all: &[&Data], in_base: usize) -> Result<Vec<String>> {
    type Part<'a> = &'a dyn Fn(&Data) -> Value;
    let distinct = |runs: &[&Data], part: Part<'_>| {
        runs.iter().map(|run| part(run).to_string()).collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>()
    };
    let must_agree: [(&str, Part<'_>); 3] = [
        ("scenarios", &|run| json!(run.scenario.sha256)),
        ("arguments", &|run| json!(run.scenario.args)),
        ("kinds of cluster", &|run| json!(run.cluster.kind)),
    ];
    if let Some((what, found)) =
        must_agree.into_iter().map(|(what, part)| (what, distinct(all, part))).find(|(_, found)| found.len() > 1)
    {
        return Err(Error::input(format!("the runs have different {what}: {}", found.join(" and "))));
    }
    let setting = |run: &Data| {
        let mut all = json!(run.limits);
        json_patch::merge(
            &mut all,
            &json!({
                "programs": run.cluster.programs, "version": run.cluster.version, "seed": run.scenario.seed,
                "kwok-sim": run.tool_version,
            }),
        );
        all
    };
    let names: BTreeSet<String> = all
        .iter()
        .flat_map(|run| setting(run).as_object().map(|map| map.keys().cloned().collect::<Vec<_>>()).unwrap_or_default())
        .collect();
    let differences = names.iter().filter_map(|name| {
        let [base, new] = [&all[..in_base], &all[in_base..]]
            .map(|side| distinct(side, &|run| setting(run)[name].clone()).join(" or "));
        (base != new).then(|| format!("{name} differs: {base} in base, {new} in new"))
    });
    let untrusted = all.iter().filter(|run| !run.health.trusted).count();
    let warnings = [
        (distinct(all, &|run| json!(run.host)).len() > 1)
            .then(|| "the runs are from different hosts, which makes false alarms likely".to_owned()),
        (untrusted > 0).then(|| format!("{untrusted} of the runs are not trusted")),
        all[0].cluster.note.clone(),
    ];
    Ok(differences.chain(warnings.into_iter().flatten()).collect())
}

fn judge(metric: String, statistic: &Statistic, base: Vec<f64>, new: Vec<f64>, alpha: f64) -> Row {
    let is_latency = statistic.is_latency();
    let mut row = Row {
        metric,
        statistic: statistic.to_string(),
        is_latency,
        base,
        new,
        ratio: None,
        interval: None,
        p: None,
        verdict: Verdict::Missing,
    };
    if row.base.is_empty() || row.new.is_empty() {
        return row;
    }
    let (less_is_worse, typical) = (is_less_worse(statistic), statistics::median(&row.base));
    let is_much_worse = |ratio: f64| match less_is_worse {
        true => ratio < 1.0 - WORSE_BY,
        false => ratio > 1.0 + WORSE_BY && (!is_latency || typical * (ratio - 1.0) > WORSE_BY_MS),
    };
    let p = if less_is_worse {
        statistics::p_greater(&row.new, &row.base)
    } else {
        statistics::p_greater(&row.base, &row.new)
    };
    let (ratio, interval) = statistics::ratio(&row.base, &row.new, alpha);
    (row.ratio, row.p, row.interval) =
        (Some(ratio), Some(p), interval.filter(|_| row.base.len().min(row.new.len()) >= FEWEST_RUNS));
    row.verdict = match row.interval {
        Some(_) if p <= alpha && is_much_worse(ratio) => Verdict::Regressed,
        Some(interval) if !interval.into_iter().any(is_much_worse) => Verdict::Passed,
        _ => Verdict::Inconclusive,
    };
    row
}

impl Row {
    /// Ranks see only what most runs do, and a fault in a few must not pass.
    fn runs_with_more_faults(&self) -> Option<usize> {
        let usual = self.base.iter().copied().fold(0.0, f64::max) * (1.0 + WORSE_BY);
        let count = self.new.iter().filter(|faults| **faults > usual).count();
        (count > 0 && gates::FAULTS.contains(&self.statistic.as_str())).then_some(count)
    }
}

impl Comparison {
    pub(super) fn cells(&self) -> Vec<Vec<String>> {
        // Against a base of 0, the size of a ratio means nothing.
        let factor = |ratio: f64| if ratio > 1e6 { "inf".into() } else { format!("{ratio:.2}") };
        let cells = |row: &Row| {
            let typical = |values: &[f64]| {
                (!values.is_empty())
                    .then(|| statistics::median(values))
                    .map(|it| if row.is_latency { text::latency(it) } else { format!("{it:.1}") })
            };
            let interval = row.interval.map(|[low, high]| format!("{} to {}", factor(low), factor(high)));
            let optional = [
                typical(&row.base),
                typical(&row.new),
                row.ratio.map(factor),
                interval,
                row.p.map(|it| format!("{it:.4}")),
            ];
            let (name, verdict) =
                (format!("{}:{}", row.metric, row.statistic), format!("{:?}", row.verdict).to_lowercase());
            [name].into_iter().chain(optional.map(|cell| cell.unwrap_or("-".into()))).chain([verdict]).collect()
        };
        self.rows.iter().map(cells).collect()
    }

    pub(super) fn headline(&self) -> String {
        let verdict = match self.verdict {
            Verdict::Passed => "no regression",
            Verdict::Inconclusive => "cannot judge",
            Verdict::Missing => "failed, since data is missing",
            Verdict::Failed => "failed, since new runs fail their own expectations",
            Verdict::Regressed => "regressed",
        };
        format!("{}: {verdict}", self.scenario)
    }

    pub fn to_text(&self) -> String {
        let notes: String = self.notes.iter().map(|note| format!("note: {note}\n")).collect();
        format!("{}\n{notes}{}\n", text::table(&COLUMNS, self.cells()), self.headline())
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// How many of 1,000 comparisons of 10 runs a side, with 5% noise from run to run, end in this verdict.
    fn share(statistic: &str, typical: f64, change: f64, verdict: Verdict) -> usize {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let mut side = |mean: f64| -> Vec<f64> {
            (0..10)
                .map(|_| mean * (1.0 + 0.05 * ((0..12).map(|_| random.random::<f64>()).sum::<f64>() - 6.0)))
                .collect()
        };
        (0..1000)
            .filter(|_| {
                judge(String::new(), &statistic.parse().unwrap(), side(typical), side(typical * change), ALPHA).verdict
                    == verdict
            })
            .count()
    }

    #[test]
    fn false_alarms_are_rare_and_regressions_are_caught() {
        assert!(share("p50", 100.0, 1.0, Verdict::Regressed) < 10);
        assert!(share("p50", 100.0, 1.2, Verdict::Regressed) >= 950);
        assert!(share("rate", 100.0, 0.8, Verdict::Regressed) >= 950);
        assert_eq!(share("p50", 1.0, 1.3, Verdict::Passed), 1000, "under 1 ms worse");
    }
}
