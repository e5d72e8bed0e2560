//! Lays out a report or a comparison as one HTML file that needs no network and no script.

use std::collections::BTreeSet;

use super::{
    chart::{self, Line},
    compare::{self, Comparison, Verdict},
    escape::markup,
    figures::{self, Figure},
    schema::{Data, Status},
    text, values,
};

/// The empty icon keeps a browser from asking for one.
const HEAD: &str =
    r#"<meta charset="utf-8"><meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">"#;
const STYLE: &str = include_str!("report.css");

/// A table row is highlighted if its last cell is one of these.
const BAD_RESULTS: [&str; 3] = ["FAIL", "regressed", "missing"];

impl Data {
    pub(super) fn to_html(&self) -> String {
        let mut metrics = Vec::from_iter(&self.metrics);
        metrics.sort_by_key(|(name, _)| name.phase());
        let metric_rows = metrics.into_iter().map(|(name, summary)| text::row(name, summary));

        let sections = [
            table("Expectations", &text::CHECK_COLUMNS, self.check_rows()),
            self.charts(),
            table("Metrics", &text::COLUMNS, metric_rows),
            table("Recorded values", &values::COLUMNS, self.value_rows()),
            table("To repeat this run", &["", ""], self.facts()),
        ];
        let title_class = match self.status {
            Status::Passed if self.health.trusted => "good",
            Status::Passed | Status::Interrupted => "doubt",
            Status::Failed | Status::Error => "bad",
        };
        page(&self.verdict(), title_class, &self.error_and_caveats(), &sections.concat())
    }

    /// The section with all charts, below the key to their numbered phases.
    fn charts(&self) -> String {
        let numbered = (1..).zip(figures::shaded_phases(self));
        let phases: Vec<String> = numbered.map(|(number, phase)| format!("{number} {}", markup(&phase.name))).collect();
        let key = if phases.is_empty() { String::new() } else { format!("Shaded phases: {}", phases.join(", ")) };

        let charts: String = figures::of_run(self).into_iter().filter_map(figure).collect();
        format!("<h2>Charts</h2><p>{key}</p>\n<div>{charts}</div>\n")
    }
}

impl Comparison {
    /// The table of gates, and a chart of each gated metric with a percentile curve for each run.
    pub(super) fn to_html(&self, base: &[Data], new: &[Data]) -> String {
        let gates = table("Metrics", &compare::COLUMNS, self.cells());

        let metrics: BTreeSet<&str> = self.rows.iter().map(|row| row.metric.as_str()).collect();
        let figures = metrics.into_iter().map(|metric| figures::of_comparison(metric, base, new));
        let charts: String = figures.filter_map(figure).collect();

        let body = format!("{gates}<h2>By percentile, a line a run</h2><div>{charts}</div>");
        let title_class = match self.verdict {
            Verdict::Passed => "good",
            Verdict::Inconclusive => "doubt",
            Verdict::Missing | Verdict::Failed | Verdict::Regressed => "bad",
        };
        page(&self.headline(), title_class, &self.notes, &body)
    }
}

/// The title and the notes are escaped here. `body` is HTML already.
fn page(title: &str, title_class: &str, notes: &[String], body: &str) -> String {
    let title = markup(title);
    let notes = elements("li", notes);
    format!(
        "<!doctype html>\n<html lang=\"en\">{HEAD}<title>{title}</title>\n<style>{STYLE}</style>\n\
         <h1 class=\"{title_class}\">{title}</h1>\n<ul>{notes}</ul>\n{body}</html>\n"
    )
}

/// Escapes each text, and puts it into an element of its own.
fn elements(tag: &str, texts: &[impl AsRef<str>]) -> String {
    texts.iter().map(|text| format!("<{tag}>{}</{tag}>", markup(text.as_ref()))).collect()
}

/// A table without rows is left out, along with its heading.
fn table(heading: &str, header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let body: String = rows.into_iter().map(|cells| table_row(&cells)).collect();
    if body.is_empty() {
        return String::new();
    }

    let header = elements("th", header);
    format!("<h2>{heading}</h2>\n<table><tr>{header}</tr>\n{body}</table>\n")
}

fn table_row(cells: &[String]) -> String {
    let is_bad = cells.last().is_some_and(|result| BAD_RESULTS.contains(&result.as_str()));
    let class = if is_bad { " class=\"bad\"" } else { "" };
    format!("<tr{class}>{}</tr>\n", elements("td", cells))
}

/// Returns `None` for a figure that has nothing to draw.
fn figure(figure: Figure<'_>) -> Option<String> {
    let mut lines = Vec::new();
    let mut legend = String::new();
    for (color, series) in figure.series.into_iter().enumerate() {
        // The faint line comes first, so that the strong ones are drawn over it.
        lines.push(Line { color, is_faint: true, points: series.faint_line });
        for points in series.strong_lines {
            lines.push(Line { color, is_faint: false, points });
        }
        legend += &legend_entry(series.name, color);
    }

    let svg = chart::draw(&lines, figure.axis, figure.unit, &figure.bands)?;
    let title = markup(&figure.title);
    Some(format!("<figure><h3>{title}</h3>{svg}<figcaption>{legend}</figcaption></figure>\n"))
}

fn legend_entry(name: &str, color: usize) -> String {
    format!(r#"<span><i style="background:{}"></i>{}</span> "#, chart::css_color(color), markup(name))
}
