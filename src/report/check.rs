//! Judges a scenario's expectations against the run's metrics.

use super::{schema::Check, text};
use crate::{
    input::suggest,
    metrics::{Candidate, Condition, Figure, Summaries, Summary, matching},
};

#[derive(Clone)]
pub(crate) struct Expectation {
    /// The metric's name, which may have wildcards.
    pub metric: String,
    pub condition: Condition,
}

impl Expectation {
    /// Makes one check for each metric that the name matches. A check without data always fails.
    pub fn judge(&self, metrics: &Summaries) -> Vec<Check> {
        let names = matching(&self.metric, metrics.keys().map(Candidate::from));
        if names.is_empty() {
            return vec![self.check(&self.metric, Err(self.explain_no_match(metrics)))];
        }

        names.into_iter().map(|name| self.check(name, self.figure(&metrics[name]))).collect()
    }

    /// The figure that the condition is about, or why there is none.
    fn figure(&self, summary: &Summary) -> Result<f64, String> {
        let statistic = &self.condition.statistic;
        let Summary { count, errors, unfinished, .. } = *summary;

        match statistic.of(summary) {
            // With nothing finished, only a count of errors or unfinished objects says anything.
            Some(value) if count > 0 || value > 0.0 => Ok(value),
            _ if count == 0 => Err(format!("no samples: {errors} errors, {unfinished} unfinished")),
            _ if statistic.figure == Figure::Rate => Err("not known: one sample has no rate".to_owned()),
            _ if errors == 0 => Err(format!("not known: {unfinished} of the objects are unfinished")),
            _ if unfinished == 0 => Err(format!("not known: {errors} of the objects failed")),
            _ => Err(format!("not known: {errors} of the objects failed, and {unfinished} are unfinished")),
        }
    }

    fn explain_no_match(&self, metrics: &Summaries) -> String {
        if metrics.is_empty() {
            return "no samples: the run measured nothing".to_owned();
        }
        let unknown = suggest::unknown("metric", &self.metric, metrics.keys().map(|name| name.as_str()));

        // A check's result is one line, so the hint joins the message.
        format!("no samples: {unknown}").replace("\n  hint:", ";")
    }

    fn check(&self, metric: &str, figure: Result<f64, String>) -> Check {
        let value = figure.as_ref().ok().copied();
        let found = match figure {
            Ok(value) if self.condition.statistic.is_latency() => text::latency(value),
            Ok(value) => value.to_string(),
            Err(why_not) => why_not,
        };

        let passed = value.is_some_and(|value| self.condition.holds_for(value));
        Check { metric: metric.to_owned(), condition: self.condition.to_string(), value, passed, found }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(metric: &str, condition: &str) -> Vec<Check> {
        let metrics = [
            ("pod.full", Summary { count: 9, rate: 3.0, p99_ms: Some(5.0), ..Summary::default() }),
            ("pod.stuck", Summary { count: 9, unfinished: 1, ..Summary::default() }),
            ("job.refused", Summary { errors: 3, ..Summary::default() }),
            ("job.waiting", Summary { unfinished: 3, ..Summary::default() }),
            ("job.single", Summary { count: 1, ..Summary::default() }),
        ];
        let metrics = metrics.map(|(name, summary)| (name.to_owned().into(), summary)).into();
        Expectation { metric: metric.into(), condition: condition.parse().unwrap() }.judge(&metrics)
    }

    fn passes(metric: &str, condition: &str) -> bool {
        judge(metric, condition).iter().all(|check| check.passed)
    }

    #[test]
    fn a_known_figure_is_held_to_its_condition() {
        assert!(passes("pod.full", "p99 < 1s"));
        assert!(!passes("pod.full", "p99 < 5ms"));
    }

    #[test]
    fn errors_and_unfinished_objects_can_be_counted_without_samples() {
        assert!(passes("job.refused", "errors == 3"));
        assert!(passes("job.waiting", "unfinished == 3"));
    }

    #[test]
    fn a_percentile_among_unfinished_objects_fails() {
        assert!(!passes("pod.stuck", "p99 < 1s"));
    }

    #[test]
    fn a_metric_without_samples_fails() {
        assert!(!passes("job.refused", "p99 < 1s"));
        assert!(!passes("job.refused", "rate < 9"));
        assert!(!passes("job.waiting", "errors == 0"));
    }

    #[test]
    fn the_rate_of_a_single_sample_fails() {
        assert!(!passes("job.single", "rate < 9"));
        assert!(!passes("job.single", "rate >= 0"));
    }

    #[test]
    fn a_name_that_matches_no_metric_fails() {
        assert!(!passes("typo", "errors == 0"));
        assert!(!passes("node.*", "errors == 0"));
    }

    #[test]
    fn a_wildcard_checks_every_match() {
        let checks = judge("pod.*", "unfinished == 0");

        let results: Vec<_> = checks.iter().map(|check| (check.metric.as_str(), check.passed)).collect();
        assert_eq!(results, [("pod.full", true), ("pod.stuck", false)]);
    }
}
