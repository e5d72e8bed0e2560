//! A report in the formats of other tools.

mod benchmark;
mod openmetrics;
mod perfdash;

use super::Report;

impl Report {
    /// The figures in Prometheus' text format, which is valid OpenMetrics too.
    pub fn to_openmetrics(&self) -> String {
        openmetrics::of(&self.data)
    }

    /// The figures as github-action-benchmark's `customSmallerIsBetter` takes them.
    pub fn to_benchmark(&self) -> String {
        json_text(&benchmark::of(&self.data))
    }

    /// The figures as Kubernetes' perfdash takes them.
    pub fn to_perfdash(&self) -> String {
        json_text(&perfdash::of(&self.data))
    }
}

fn json_text(value: &serde_json::Value) -> String {
    crate::input::controls::escape_json(&format!("{value:#}\n"))
}
