//! One row of a comparison: the test of one gate, its verdict, and its cells in a table.

use serde::Serialize;

use super::{
    gates::{FAULTS, Gate, Subject},
    statistics,
};
use crate::report::{
    Threshold,
    text::{self, NO_VALUE},
    values,
};

/// A latency must also be worse by more than this many milliseconds.
pub(in crate::report) const WORSE_BY_MS: f64 = 1.0;
/// With fewer runs than this on either side, a gate is inconclusive.
pub(super) const FEWEST_RUNS: usize = 5;

pub(in crate::report) const COLUMNS: [&str; 7] = ["metric", "base", "new", "ratio", "interval", "p", "verdict"];

/// The result of a gate or of a whole comparison. The variants are ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    Passed,
    Inconclusive,
    /// A run lacks the figure, or did not reach its end.
    Missing,
    /// A new run has failed its own expectations.
    Failed,
    Regressed,
}

#[derive(Serialize)]
pub(in crate::report) struct Row {
    pub metric: String,
    statistic: String,
    #[serde(skip)]
    is_latency: bool,
    #[serde(skip)]
    subject: Subject,
    /// One value for each base run that has the figure.
    base: Vec<f64>,
    /// One value for each new run that has the figure.
    new: Vec<f64>,
    /// The estimate of new divided by base.
    ratio: Option<f64>,
    /// The ratio's confidence interval. `None` if there are too few runs for one.
    interval: Option<[f64; 2]>,
    /// The one-sided p-value for the new runs being worse.
    p: Option<f64>,
    pub verdict: Verdict,
}

impl Row {
    /// Tests whether the new values are worse than the base values, at the significance level `alpha`.
    pub(super) fn judge(gate: &Gate, base: Vec<f64>, new: Vec<f64>, alpha: f64, threshold: Threshold) -> Self {
        let statistic = &gate.statistic;
        let mut row = Self {
            metric: gate.metric.clone(),
            statistic: statistic.to_string(),
            is_latency: gate.is_latency(),
            subject: gate.subject,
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

        let p = if gate.is_less_worse() {
            statistics::p_greater(&row.new, &row.base)
        } else {
            statistics::p_greater(&row.base, &row.new)
        };
        let ratio = statistics::ratio(&row.above_zero(&row.base), &row.above_zero(&row.new), alpha);
        let has_enough_runs = row.base.len().min(row.new.len()) >= FEWEST_RUNS;

        row.p = Some(p);
        row.ratio = Some(ratio.estimate);
        row.interval = ratio.interval.filter(|_| has_enough_runs);

        let base_median = statistics::median(&row.base);
        let matters = |ratio: f64| is_much_worse(gate, base_median, ratio, threshold);
        row.verdict = match row.interval {
            Some(_) if p <= alpha && matters(ratio.estimate) => Verdict::Regressed,
            Some([low, high]) if !matters(low) && !matters(high) => Verdict::Passed,
            _ => Verdict::Inconclusive,
        };
        row
    }

    pub(super) fn has_negative_values(&self) -> bool {
        self.lowest() < 0.0
    }

    fn lowest(&self) -> f64 {
        self.base.iter().chain(&self.new).copied().fold(0.0, f64::min)
    }

    /// A ratio means nothing across 0, so if any figure is negative, all are raised by the same amount.
    fn above_zero(&self, figures: &[f64]) -> Vec<f64> {
        let raise = -2.0 * self.lowest();
        figures.iter().map(|figure| figure + raise).collect()
    }

    /// How many runs of both sides have the figure.
    pub(super) fn value_count(&self) -> usize {
        self.base.len() + self.new.len()
    }

    pub(super) fn needs_more_runs(&self) -> bool {
        self.verdict == Verdict::Inconclusive && self.interval.is_none()
    }

    /// For a gate on errors or unfinished objects, how many new runs have clearly more than the worst base run.
    ///
    /// A rank test sees only what most runs do, but a fault in a few runs must not pass either.
    pub(super) fn new_runs_with_more_faults(&self, threshold: Threshold) -> usize {
        if !FAULTS.contains(&self.statistic.as_str()) {
            return 0;
        }

        let most_in_base = self.base.iter().copied().fold(0.0, f64::max);
        let tolerated = most_in_base * (1.0 + threshold.share());
        self.new.iter().filter(|faults| **faults > tolerated).count()
    }

    /// The row's cells, in the order of `COLUMNS`.
    pub(super) fn cells(&self) -> Vec<String> {
        let or_no_value = |cell: Option<String>| cell.unwrap_or_else(|| NO_VALUE.into());
        let interval = self.interval.map(|[low, high]| format!("{} to {}", show_ratio(low), show_ratio(high)));

        vec![
            format!("{}:{}", self.metric, self.statistic),
            self.show_median(&self.base),
            self.show_median(&self.new),
            or_no_value(self.ratio.map(show_ratio)),
            or_no_value(interval),
            or_no_value(self.p.map(|p| format!("{p:.4}"))),
            format!("{:?}", self.verdict).to_lowercase(),
        ]
    }

    /// Says what has regressed, if this gate has.
    pub(super) fn finding(&self) -> Option<String> {
        let ratio = self.ratio.filter(|_| self.verdict == Verdict::Regressed)?;
        let change = match ratio {
            ..1.0 => format!("fell by {:.0}%", 100.0 * (1.0 - ratio)),
            ..2.0 => format!("rose by {:.0}%", 100.0 * (ratio - 1.0)),
            ..1e6 => format!("rose to {ratio:.1} times as much"),
            _ => "rose".to_owned(),
        };

        let [base, new] = [&self.base, &self.new].map(|figures| self.show_median(figures));
        Some(format!("{}: its {} {change}, from {base} to {new}", self.metric, self.statistic))
    }

    /// How far the ratio is from 1, in either direction.
    pub(super) fn size_of_change(&self) -> f64 {
        self.ratio.map_or(0.0, |ratio| ratio.ln().abs())
    }

    fn show_median(&self, figures: &[f64]) -> String {
        if figures.is_empty() {
            return NO_VALUE.into();
        }

        let median = statistics::median(figures);
        match self.subject {
            Subject::Value { .. } => values::show(median),
            Subject::Metric if self.is_latency => text::latency(median),
            Subject::Metric => format!("{median:.1}"),
        }
    }
}

/// Whether a change of the base's median by `ratio` is bad enough to matter.
fn is_much_worse(gate: &Gate, base_median: f64, ratio: f64, threshold: Threshold) -> bool {
    if gate.is_less_worse() {
        return ratio < 1.0 - threshold.share();
    }

    let is_worse_by_share = ratio > 1.0 + threshold.share();
    if !gate.is_latency() {
        return is_worse_by_share;
    }

    let increase_ms = base_median * (ratio - 1.0);
    is_worse_by_share && increase_ms > WORSE_BY_MS
}

/// A huge ratio comes from a base of 0, so its size means nothing and it is shown as infinite.
fn show_ratio(ratio: f64) -> String {
    if ratio > 1e6 { "inf".into() } else { format!("{ratio:.2}") }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::{super::ALPHA, *};

    /// The values of 10 runs, with 5% noise from run to run.
    fn noisy_runs(random: &mut ChaCha8Rng, mean: f64) -> Vec<f64> {
        let mut values = Vec::new();
        for _ in 0..10 {
            // The sum of 12 uniform numbers, less 6, is close to a standard normal number.
            let noise = (0..12).map(|_| random.random::<f64>()).sum::<f64>() - 6.0;
            values.push(mean * (1.0 + 0.05 * noise));
        }
        values
    }

    /// How many of 1,000 comparisons end in this verdict, if the new runs' mean is `change` times the base's.
    fn count_in_a_thousand(statistic: &str, base_mean: f64, change: f64, verdict: Verdict) -> usize {
        let gate = Gate { metric: String::new(), statistic: statistic.parse().unwrap(), subject: Subject::Metric };
        let mut random = ChaCha8Rng::seed_from_u64(1);

        let mut count = 0;
        for _ in 0..1000 {
            let base = noisy_runs(&mut random, base_mean);
            let new = noisy_runs(&mut random, base_mean * change);
            if Row::judge(&gate, base, new, ALPHA, Threshold::default()).verdict == verdict {
                count += 1;
            }
        }
        count
    }

    #[test]
    fn false_alarms_are_rare() {
        assert!(count_in_a_thousand("p50", 100.0, 1.0, Verdict::Regressed) < 10);
    }

    #[test]
    fn a_latency_that_is_a_fifth_higher_is_caught() {
        assert!(count_in_a_thousand("p50", 100.0, 1.2, Verdict::Regressed) >= 950);
    }

    #[test]
    fn a_rate_that_is_a_fifth_lower_is_caught() {
        assert!(count_in_a_thousand("rate", 100.0, 0.8, Verdict::Regressed) >= 950);
    }

    #[test]
    fn a_latency_that_is_under_a_millisecond_higher_passes() {
        assert_eq!(count_in_a_thousand("p50", 1.0, 1.3, Verdict::Passed), 1000);
    }
}
