//! The `PerfData` of Kubernetes' perfdash, as ClusterLoader2 writes it.

use serde_json::{Map, Value, json};

use crate::{metrics::without_phase, report::schema::Data};

pub(super) fn of(run: &Data) -> Value {
    let mut items = Vec::new();
    let mut add = |name: &str, phase: Option<&str>, figure: &str, unit: &str, data: &[(&str, Option<f64>)]| {
        let known = data.iter().filter_map(|(name, value)| Some(((*name).to_owned(), json!((*value)?))));
        let data = Map::from_iter(known);

        let labels =
            json!({"Metric": without_phase(name, phase), "Phase": phase.unwrap_or_default(), "Figure": figure});
        items.extend((!data.is_empty()).then(|| json!({"data": data, "unit": unit, "labels": labels})));
    };

    for (name, summary) in &run.metrics {
        let mut add = |figure, unit, data: &[_]| add(name.as_str(), name.phase(), figure, unit, data);
        let latency = if summary.is_of_server() { "latency upper bound" } else { "latency" };
        add(latency, "ms", &[("Perc50", summary.p50_ms), ("Perc90", summary.p90_ms), ("Perc99", summary.p99_ms)]);
        add("rate", "1/s", &[("Average", summary.known_rate())]);

        let own = |count: u64| (!summary.is_of_server()).then_some(count as f64);
        let finished = Some(summary.count as f64);
        add(
            "count",
            "",
            &[("Finished", finished), ("Errors", own(summary.errors)), ("Unfinished", own(summary.unfinished))],
        );
    }

    for (name, value) in &run.values {
        let figure = |wanted| value.known_figures().find(|(name, _)| *name == wanted).map(|(_, figure)| figure);
        let data = [("Average", "mean"), ("Perc50", "p50"), ("Perc90", "p90"), ("Perc99", "p99")];
        add(name, value.phase.as_deref(), "value", "", &data.map(|(key, wanted)| (key, figure(wanted))));
    }

    let mut labels = Map::from_iter(run.tags.iter().map(|(name, value)| (format!("tag_{name}"), json!(value))));
    labels.insert("scenario".into(), json!(run.scenario.name));
    labels.insert("status".into(), json!(run.status));
    json!({"version": "v1", "dataItems": items, "labels": labels})
}
