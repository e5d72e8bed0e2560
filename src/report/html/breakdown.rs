//! Parts the mean time of a pod into its request, its scheduling and its start.
//!
//! The three clocks of a pod start together, so the differences of their means are the means of the parts. That holds
//! only where all three have timed the same pods.

use super::markup;
use crate::{
    metrics::Summary,
    report::{schema::Data, text::latency},
};

const PARTS: [&str; 3] = ["request", "scheduling", "start"];
const MOST_ROWS: usize = 20;

/// Milliseconds, in the order of `PARTS`. A part that is not known is `None`.
type Parts = [Option<f64>; 3];

pub(super) fn of(run: &Data) -> String {
    let mut rows: Vec<(&str, Parts)> = Vec::new();
    for phase in &run.phases {
        if rows.len() <= MOST_ROWS && rows.iter().all(|(name, _)| *name != phase.name) {
            rows.extend(parts_in(run, &format!("{}/", phase.name)).map(|parts| (&*phase.name, parts)));
        }
    }
    let note = (rows.len() > MOST_ROWS).then(|| format!("<p>Only the first {MOST_ROWS} phases are shown.</p>\n"));
    rows.truncate(MOST_ROWS);

    let whole = parts_in(run, "").filter(|whole| rows.iter().all(|(_, parts)| parts != whole));
    rows.splice(..0, whole.map(|parts| ("the whole run", parts)));
    if rows.is_empty() {
        return String::new();
    }

    let longest = rows.iter().map(|(_, parts)| total(parts)).fold(1e-9, f64::max);
    let body: String = rows.iter().map(|(name, parts)| row(name, parts, longest)).collect();
    let titles: String =
        (0..).zip(PARTS).map(|(color, part)| format!("<th class=\"k c{color}\"><i></i>{part}</th>")).collect();
    format!("<table><tr><th></th>{titles}<th>in all</th><th></th></tr>\n{body}</table>\n") + &note.unwrap_or_default()
}

fn parts_in(run: &Data, phase: &str) -> Option<Parts> {
    let metric = |name: &str| run.metrics.get(&*format!("{phase}{name}"));
    let scheduled = metric("pod.scheduled")?;
    let mean_of_same_pods = |summary: &Summary| summary.mean_ms.filter(|_| summary.count == scheduled.count);

    // A pod's event can beat the answer to its create.
    let until_bound = scheduled.mean_ms?;
    let request = metric("api.create.pods").and_then(mean_of_same_pods).map(|request| request.min(until_bound));
    let start = metric("pod.ready").and_then(mean_of_same_pods).map(|ready| (ready - until_bound).max(0.0));
    Some([request, Some(until_bound - request.unwrap_or(0.0)), start])
}

fn total(parts: &Parts) -> f64 {
    parts.iter().flatten().sum()
}

fn row(name: &str, parts: &Parts, longest: f64) -> String {
    let cell = |part: &Option<f64>| format!("<td>{}</td>", part.map_or_else(|| "-".to_owned(), latency));
    let bar = |(color, part): (usize, &Option<f64>)| {
        format!("<b class=\"c{color}\" style=\"width:{:.1}%\"></b>", 100.0 * part.unwrap_or(0.0) / longest)
    };

    let cells: String = parts.iter().chain(&[Some(total(parts))]).map(cell).collect();
    let bars: String = parts.iter().enumerate().map(bar).collect();
    format!("<tr><td>{}</td>{cells}<td class=\"bar\">{bars}</td></tr>\n", markup(name))
}
