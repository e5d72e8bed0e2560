//! What a program left when it ended, and the assertions on it.
//!
//! Each failed assertion shows the arguments, the script and the output, so it names its case in a table of cases.

use std::{
    fmt::{self, Debug, Display},
    ops::RangeBounds,
};

use serde_json::Value;

#[derive(Clone)]
pub struct Finished {
    /// This is `None` if a signal killed the program.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// The content of `out/report.json`, or null.
    pub report: Value,
    pub(super) invocation: String,
}

impl Finished {
    /// Names the case in later failures, for cases that differ in neither their arguments nor their script.
    pub fn in_case(mut self, case: impl Debug) -> Self {
        self.invocation = format!("case: {case:?}\n{}", self.invocation);
        self
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "the exit code is wrong\n{self}");
        self
    }

    /// Asserts that stderr has `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "stderr lacks {text:?}\n{self}");
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.stderr.contains(text), "stderr must not have {text:?}\n{self}");
        self
    }

    /// Asserts that stdout has `text`.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "stdout lacks {text:?}\n{self}");
        self
    }

    /// What the script printed, without the summary.
    pub fn printed(&self) -> &str {
        self.stdout.split("\n\n").next().unwrap()
    }

    #[track_caller]
    pub fn figure(&self, metric: &str, field: &str) -> f64 {
        let Some(figure) = self.report["metrics"][metric][field].as_f64() else {
            panic!("the report has no {metric} {field}\n{self}");
        };
        figure
    }

    #[track_caller]
    pub fn count(&self, metric: &str) -> usize {
        self.figure(metric, "count") as usize
    }

    /// Whether each expectation passed, in the script's order.
    pub fn verdicts(&self) -> Vec<bool> {
        let checks = self.report["checks"].as_array().unwrap();
        checks.iter().map(|check| check["passed"].as_bool().unwrap()).collect()
    }

    #[track_caller]
    pub fn assert_figure(&self, metric: &str, field: &str, expected: f64) {
        assert_eq!(self.figure(metric, field), expected, "{metric} {field} is wrong\n{self}");
    }

    #[track_caller]
    pub fn assert_figure_in(&self, metric: &str, field: &str, range: impl RangeBounds<f64> + Debug) {
        let figure = self.figure(metric, field);
        assert!(range.contains(&figure), "{metric} {field} is {figure}, outside {range:?}\n{self}");
    }

    #[track_caller]
    pub fn assert_count(&self, metric: &str, count: usize) {
        self.assert_figure(metric, "count", count as f64);
    }

    /// Asserts that the metric has `count` samples, and that nothing failed or is unfinished.
    #[track_caller]
    pub fn assert_complete(&self, metric: &str, count: usize) {
        self.assert_count(metric, count);
        self.assert_figure(metric, "errors", 0.0);
        self.assert_figure(metric, "unfinished", 0.0);
    }

    #[track_caller]
    pub fn assert_no_metric(&self, metric: &str) {
        assert!(self.report["metrics"].get(metric).is_none(), "the report must not have {metric}\n{self}");
    }
}

impl Display for Finished {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}\n--- stdout\n{}\n--- stderr\n{}", self.invocation, self.stdout, self.stderr)
    }
}
