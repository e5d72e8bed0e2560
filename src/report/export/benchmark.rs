//! The custom JSON of github-action-benchmark. All of one file must be better in the same direction.

use serde_json::{Value, json};

use crate::report::schema::Data;

pub(super) fn of(run: &Data) -> Value {
    let tags = run.tags.iter().map(|(name, value)| format!("{name}={value}"));
    let extra = Vec::from_iter([run.verdict()].into_iter().chain(tags)).join("\n");

    let mut entries = Vec::new();
    let mut add = |name: &str, statistic: &str, unit: &str, value: Option<f64>| {
        let name = format!("{}: {name} {statistic}", run.scenario.name);
        entries.extend(value.map(|value| json!({"name": name, "unit": unit, "value": value, "extra": extra})));
    };

    for (name, summary) in run.headline_metrics() {
        let name = name.as_str();
        if summary.is_of_server() {
            add(name, "mean", "ms", summary.mean_ms);
            continue;
        }

        // A percentile that falls among failures is left out, and the action passes over what is missing. The count
        // of those failures is always there, so that it shows them.
        add(name, "p50", "ms", summary.p50_ms);
        add(name, "p99", "ms", summary.p99_ms);
        add(name, "errors and unfinished", "objects", Some((summary.total() - summary.count) as f64));

        let rate_of_burst = summary.known_rate().filter(|_| summary.offered_rate.is_none());
        add(name, "1/rate", "ms", rate_of_burst.map(|rate| 1e3 / rate));
    }

    for (name, value) in run.values.iter().filter(|(name, value)| !run.repeats_whole_run(name, value)) {
        if !value.higher_is_better {
            add(name, "mean", "value", Some(value.mean));
            continue;
        }

        // A mean that has fallen to 0 has no inverse, and must not go unnoticed for that.
        let inverse = Some(1.0 / value.mean).filter(|inverse| inverse.is_finite() && *inverse > 0.0);
        add(name, "1/mean", "1/value", inverse);
        add(name, "mean at or below 0", "runs", Some(f64::from(inverse.is_none())));
    }
    entries.into()
}
