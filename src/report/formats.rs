//! Markdown, JUnit XML and CSV.

use super::{
    compare::{self, Comparison},
    escape::{csv, markdown, markup},
    schema::Data,
    text,
};

fn markdown_table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let line = |row: Vec<String>| {
        format!("| {} |\n", row.iter().map(|cell| markdown(cell, true)).collect::<Vec<_>>().join(" | "))
    };
    let body: String = rows.into_iter().map(line).collect();
    if body.is_empty() {
        body
    } else {
        format!("\n| {} |\n|---|{}\n{body}", header.join(" | "), "--:|".repeat(header.len() - 1))
    }
}

fn markdown_page(title: &str, notes: &[String], tables: &[String]) -> String {
    let notes: String = notes.iter().map(|note| format!("- {}\n", markdown(note, false))).collect();
    format!("### {}\n\n{notes}{}", markdown(title, false), tables.concat())
}

impl Comparison {
    pub(super) fn to_markdown(&self) -> String {
        markdown_page(&self.headline(), &self.notes, &[markdown_table(&compare::COLUMNS, self.cells())])
    }
}

impl Data {
    pub(super) fn to_markdown(&self) -> String {
        let metrics = self.headline_metrics().into_iter().map(|(name, summary)| text::row(name, summary));
        let tables = [markdown_table(&text::CHECK_COLUMNS, self.check_rows()), markdown_table(&text::COLUMNS, metrics)];
        markdown_page(&self.verdict(), &self.error_and_caveats(), &tables)
    }

    /// A case for each expectation, and one for an error, which must show though no expectation was reached.
    pub(super) fn to_junit(&self) -> String {
        let suite = markup(&self.scenario.name);
        let case = |name: &str, fault: Option<(&str, &str)>| {
            let fault =
                fault.map(|(tag, message)| format!("<{tag} message=\"{}\"/>", markup(message))).unwrap_or_default();
            format!("    <testcase classname=\"{suite}\" name=\"{}\">{fault}</testcase>\n", markup(name))
        };
        let checks = self.checks.iter().map(|it| {
            case(&format!("{}: {}", it.metric, it.condition), (!it.passed).then_some(("failure", &*it.found)))
        });
        let cases: Vec<String> =
            checks.chain(self.error.iter().map(|error| case("runs to its end", Some(("error", error))))).collect();
        let (failures, errors) = (self.checks.iter().filter(|check| !check.passed).count(), self.error.iter().count());
        let counts = format!(
            "tests=\"{}\" failures=\"{failures}\" errors=\"{errors}\" time=\"{:.3}\"",
            cases.len(),
            self.seconds
        );
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  \
             <testsuite name=\"{suite}\" {counts}>\n{}  </testsuite>\n</testsuites>\n",
            cases.concat()
        )
    }

    pub(super) fn to_csv(&self) -> Option<String> {
        let rows = self.timings.as_ref()?.iter().map(|it| {
            let latency = it.latency_ms.map(|latency| latency.to_string()).unwrap_or_default();
            format!(
                "{},{},{},{},{latency},{}\r\n",
                csv(&it.object),
                csv(&it.metric),
                csv(&it.phase),
                it.start_seconds,
                csv(&it.outcome)
            )
        });
        Some(["object,metric,phase,start_seconds,latency_ms,outcome\r\n".to_owned()].into_iter().chain(rows).collect())
    }
}
