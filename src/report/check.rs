//! Judging a scenario's expectations.

use super::{schema::Check, text};
use crate::{
    input::suggest,
    metrics::{Condition, Summaries},
};

#[derive(Clone)]
pub(crate) struct Expectation {
    pub metric: String,
    pub condition: Condition,
}

impl Expectation {
    /// No data is never a pass.
    pub fn judge(&self, metrics: &Summaries) -> Check {
        let statistic = self.condition.statistic;
        let (value, found) = match metrics.get(self.metric.as_str()).map(|summary| (summary, statistic.of(summary))) {
            None if metrics.is_empty() => (None, "no samples: the run measured nothing".to_owned()),
            None => (
                None,
                format!(
                    "no samples: {}",
                    suggest::unknown("metric", &self.metric, metrics.keys().map(|name| name.as_str()))
                )
                .replace("\n  hint:", ";"),
            ),
            // With nothing finished, only a count of errors or unfinished objects says anything.
            Some((summary, Some(value))) if summary.count > 0 || value > 0.0 => {
                (Some(value), if statistic.is_latency { text::latency(value) } else { value.to_string() })
            }
            Some((summary, _)) if summary.count > 0 => {
                (None, format!("not known: {} of the objects are unfinished", summary.unfinished))
            }
            Some((summary, _)) => {
                (None, format!("no samples: {} errors, {} unfinished", summary.errors, summary.unfinished))
            }
        };
        let passed = value.is_some_and(|value| self.condition.holds_for(value));
        Check { metric: self.metric.clone(), condition: self.condition.to_string(), value, passed, found }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::Summary;

    #[test]
    fn missing_data_fails() {
        let metrics = Summaries::from([
            ("full".to_owned().into(), Summary { count: 9, p99_ms: Some(5.0), ..Summary::default() }),
            ("stuck".to_owned().into(), Summary { count: 9, unfinished: 1, ..Summary::default() }),
            ("refused".to_owned().into(), Summary { errors: 3, ..Summary::default() }),
            ("waiting".to_owned().into(), Summary { unfinished: 3, ..Summary::default() }),
        ]);
        let passes = |metric: &str, condition: &str| {
            Expectation { metric: metric.into(), condition: condition.parse().unwrap() }.judge(&metrics).passed
        };
        assert!(passes("full", "p99 < 1s") && passes("refused", "errors == 3") && passes("waiting", "unfinished == 3"));
        assert!(!passes("full", "p99 < 5ms") && !passes("stuck", "p99 < 1s"));
        assert!(!passes("refused", "p99 < 1s") && !passes("refused", "rate < 9"));
        assert!(!passes("typo", "errors == 0") && !passes("waiting", "errors == 0"));
    }
}
