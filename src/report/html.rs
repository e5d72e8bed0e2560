//! Reports and comparisons as one HTML file that needs no network and no script.

use std::fmt::Write;

use super::{
    chart::{self, Axis, Line},
    compare::{self, Comparison, Verdict},
    escape::markup,
    schema::{Data, Status},
    text,
};
use crate::metrics::{MetricKey, Second};

/// More would only make the shading grey.
const MOST_BANDS: usize = 24;

fn page(title: &str, tone: &str, notes: &[String], body: &str) -> String {
    let (title, notes) =
        (markup(title), notes.iter().map(|note| format!("<li>{}</li>", markup(note))).collect::<String>());
    let head =
        r#"<meta charset="utf-8"><meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">"#;
    let style = include_str!("report.css");
    format!(
        "<!doctype html>\n<html lang=\"en\">{head}<title>{title}</title>\n<style>{style}</style>\n\
         <h1 class=\"{tone}\">{title}</h1>\n<ul>{notes}</ul>\n{body}</html>\n"
    )
}

fn table(heading: &str, header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let line = |tag: &str, cells: Vec<String>| {
        cells.iter().map(|cell| format!("<{tag}>{}</{tag}>", markup(cell))).collect::<String>()
    };
    let row = |cells: Vec<String>| {
        let is_bad = cells.last().is_some_and(|verdict| matches!(&**verdict, "FAIL" | "regressed" | "missing"));
        format!("<tr{}>{}</tr>\n", if is_bad { " class=\"bad\"" } else { "" }, line("td", cells))
    };
    let body: String = rows.into_iter().map(row).collect();
    let header = line("th", header.iter().map(|title| (*title).to_owned()).collect());
    if body.is_empty() { body } else { format!("<h2>{heading}</h2>\n<table><tr>{header}</tr>\n{body}</table>\n") }
}

/// Each named series is a line, and may have a faint companion in the same colour.
fn figure<'a>(
    title: &str,
    axis: Axis,
    unit: &'static str,
    bands: &[(f64, f64)],
    series: impl IntoIterator<Item = (&'a str, Vec<Vec<(f64, f64)>>, Vec<(f64, f64)>)>,
) -> String {
    let (mut lines, mut legend) = (Vec::new(), String::new());
    for (color, (name, strong, faint)) in series.into_iter().enumerate() {
        lines.push(Line { color, is_faint: true, points: faint });
        lines.extend(strong.into_iter().map(|points| Line { color, is_faint: false, points }));
        _ = write!(legend, r#"<span><i style="background:{}"></i>{}</span> "#, chart::css_color(color), markup(name));
    }
    let svg = chart::draw(&lines, axis, unit, bands);
    svg.map(|svg| format!("<figure><h3>{}</h3>{svg}<figcaption>{legend}</figcaption></figure>\n", markup(title)))
        .unwrap_or_default()
}

/// A second without an entry had none.
fn per_second(seconds: &[Second], count: fn(&Second) -> u64) -> Vec<(f64, f64)> {
    let mut points: Vec<(f64, f64)> = Vec::new();
    for second in seconds {
        let at = second.second as f64 + 0.5;
        if let Some(&(last, _)) = points.last().filter(|(last, _)| at - last > 1.5) {
            points.extend([(last + 1.0, 0.0), (at - 1.0, 0.0)]);
        }
        points.push((at, count(second) as f64));
    }
    points
}

impl Data {
    pub(super) fn to_html(&self) -> String {
        let phases = &self.phases[..self.phases.len().min(MOST_BANDS)];
        let bands: Vec<_> = phases.iter().map(|phase| (phase.start_seconds, phase.end_seconds)).collect();
        let whole = self
            .headline_metrics()
            .into_iter()
            .filter_map(|(name, summary)| Some((name, summary, self.series.get(name.as_str())?)));
        let (requests, states): (Vec<_>, Vec<_>) =
            whole.partition(|(name, ..)| matches!(name.key(), MetricKey::Api { .. }));
        let objects = self.objects.iter().filter(|(_, counts)| counts.iter().any(|(_, count)| *count > 0));
        let objects = objects.map(|(name, counts)| {
            (&**name, vec![counts.iter().map(|(at, count)| (*at, *count as f64)).collect()], Vec::new())
        });
        let mut charts = figure("Objects", Axis::Seconds, "", &bands, objects);
        let rates = requests.iter().map(|(name, _, seconds)| {
            (name.as_str(), vec![per_second(seconds, |it| it.count)], per_second(seconds, |it| it.started))
        });
        charts += &figure("Requests: achieved, and offered (faint)", Axis::Seconds, "/s", &bands, rates);
        for (what, metrics) in [("Request", &requests), ("State", &states)] {
            let latencies = |seconds: &[Second], of: fn(&Second) -> Option<f64>| {
                seconds.iter().filter_map(|it| Some((it.second as f64 + 0.5, of(it)?))).collect()
            };
            let over_time = metrics.iter().map(|(name, _, seconds)| {
                (name.as_str(), vec![latencies(seconds, |it| it.p99_ms)], latencies(seconds, |it| it.p50_ms))
            });
            charts +=
                &figure(&format!("{what} latency: p99, and p50 (faint)"), Axis::Seconds, " ms", &bands, over_time);
            let curves = metrics.iter().map(|(name, summary, _)| {
                (name.as_str(), Vec::from_iter(chart::percentile_curve(summary)), Vec::new())
            });
            charts += &figure(&format!("{what} latency by percentile"), Axis::Percentile, " ms", &[], curves);
        }
        let cpu = self.processes.iter().map(|(name, process)| {
            // The kernel counts CPU in hundredths of a second, too coarse for a short step.
            let steps = process.series.windows(2).filter(|pair| pair[1].seconds - pair[0].seconds > 0.2);
            (
                &**name,
                vec![
                    steps
                        .map(|pair| {
                            (
                                pair[1].seconds,
                                (pair[1].cpu_seconds - pair[0].cpu_seconds) / (pair[1].seconds - pair[0].seconds),
                            )
                        })
                        .collect(),
                ],
                Vec::new(),
            )
        });
        charts += &figure("CPU, in cores", Axis::Seconds, "", &bands, cpu);
        let memory = self.processes.iter().map(|(name, process)| {
            (&**name, vec![process.series.iter().filter_map(|it| Some((it.seconds, it.rss_mb?))).collect()], Vec::new())
        });
        charts += &figure("Memory", Axis::Seconds, " MiB", &bands, memory);
        let key: Vec<String> =
            (1..).zip(phases).map(|(number, phase)| format!("{number} {}", markup(&phase.name))).collect();
        let mut metrics = Vec::from_iter(&self.metrics);
        metrics.sort_by_key(|(name, _)| name.phase());
        let body = [
            table("Expectations", &text::CHECK_COLUMNS, self.check_rows()),
            format!(
                "<h2>Charts</h2><p>{}{}</p>\n<div>{charts}</div>\n",
                if key.is_empty() { "" } else { "Shaded phases: " },
                key.join(", ")
            ),
            table("Metrics", &text::COLUMNS, metrics.into_iter().map(|(name, summary)| text::row(name, summary))),
            table("To repeat this run", &["", ""], self.facts()),
        ];
        let tone = match self.status {
            Status::Passed if self.health.trusted => "good",
            Status::Passed | Status::Interrupted => "doubt",
            Status::Failed | Status::Error => "bad",
        };
        page(&self.verdict(), tone, &self.error_and_caveats(), &body.concat())
    }
}

impl Comparison {
    /// Each run's percentile curve, one side over the other.
    pub(super) fn to_html(&self, base: &[Data], new: &[Data]) -> String {
        let overlay = |metric: &str| {
            let curves = |runs: &[Data]| {
                runs.iter().filter_map(|run| chart::percentile_curve(run.metrics.get(metric)?)).collect()
            };
            figure(
                metric,
                Axis::Percentile,
                " ms",
                &[],
                [("base", curves(base), Vec::new()), ("new", curves(new), Vec::new())],
            )
        };
        let metrics: std::collections::BTreeSet<&str> = self.rows.iter().map(|row| &*row.metric).collect();
        let body = format!(
            "{}<h2>Latency by percentile, a line a run</h2><div>{}</div>",
            table("Metrics", &compare::COLUMNS, self.cells()),
            metrics.into_iter().map(overlay).collect::<String>()
        );
        let tone = match self.verdict {
            Verdict::Passed => "good",
            Verdict::Inconclusive => "doubt",
            Verdict::Missing | Verdict::Failed | Verdict::Regressed => "bad",
        };
        page(&self.headline(), tone, &self.notes, &body)
    }
}
