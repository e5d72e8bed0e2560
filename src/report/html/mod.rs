//! Lays a report, a comparison or a trend out as one HTML file that needs no network and no script.
//!
//! This file has what the pages share. Whatever takes a text escapes it, unless its comment says that it takes HTML.

mod breakdown;
mod comparison;
mod profile;
mod run;
mod trend;

use super::{
    chart::{self, Chart},
    escape::markup,
};

/// The empty icon keeps a browser from asking for one.
const HEAD: &str =
    r#"<meta charset="utf-8"><meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">"#;
const STYLE: &str = include_str!("report.css");

/// A table row is highlighted if its last cell is one of these.
const BAD_RESULTS: [&str; 4] = ["FAIL", "regressed", "missing", "worse"];

/// `body` is HTML.
fn page(title: &str, title_class: &str, body: &str) -> String {
    let title = markup(title);
    let legends = chart::style_of_legends();
    format!(
        "<!doctype html>\n<html lang=\"en\">{HEAD}<title>{title}</title>\n<style>{STYLE}{legends}</style>\n\
         <h1 class=\"{title_class}\">{title}</h1>\n{body}</html>\n"
    )
}

/// Puts each text into an element of its own.
fn elements(tag: &str, texts: &[impl AsRef<str>]) -> String {
    texts.iter().map(|text| format!("<{tag}>{}</{tag}>", markup(text.as_ref()))).collect()
}

fn list(items: &[String]) -> String {
    if items.is_empty() { String::new() } else { format!("<ul>{}</ul>\n", elements("li", items)) }
}

fn aside(text: &str) -> String {
    format!("<p class=\"aside\">{}</p>\n", markup(text))
}

/// `body` is HTML. Without one, the heading is left out too.
fn section(heading: &str, body: &str) -> String {
    if body.is_empty() { String::new() } else { format!("<h2>{}</h2>\n{body}", markup(heading)) }
}

/// `body` is HTML, which the reader can fold and unfold.
fn folded(summary: &str, is_open: bool, body: &str) -> String {
    if body.is_empty() {
        return String::new();
    }
    let open = if is_open { " open" } else { "" };
    format!("<details{open}><summary>{}</summary>\n{body}</details>\n", markup(summary))
}

/// A table without rows is left out.
fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let body: String = rows.into_iter().map(|cells| table_row(&cells)).collect();
    if body.is_empty() {
        return String::new();
    }
    format!("<table><tr>{}</tr>\n{body}</table>\n", elements("th", header))
}

/// A table whose cells are all words, and so start on the left.
fn table_of_words(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    table(header, rows).replacen("<table>", "<table class=\"words\">", 1)
}

fn table_row(cells: &[String]) -> String {
    let is_bad = cells.last().is_some_and(|result| BAD_RESULTS.contains(&result.as_str()));
    let class = if is_bad { " class=\"bad\"" } else { "" };
    format!("<tr{class}>{}</tr>\n", elements("td", cells))
}

fn charts<'a>(charts: impl IntoIterator<Item = Chart<'a>>) -> String {
    let figures: String = charts.into_iter().filter_map(Chart::into_html).collect();
    if figures.is_empty() { figures } else { format!("<div class=\"charts\">{figures}</div>\n") }
}
