//! A run's result: its stored form, and the ways to show it and to compare it with others.
//!
//! This module works on finished figures. It imports `metrics`, `input` and `error`, takes no lock and never talks to a
//! cluster. Only `files` writes to disk, and only `stored` reads reports from it.

mod chart;
mod check;
mod compare;
mod escape;
mod export;
mod figures;
mod files;
mod formats;
mod html;
mod judging;
pub(crate) mod schema;
mod settings;
mod stored;
mod table;
pub(crate) mod text;
mod threshold;
mod trend;
mod values;

use std::{collections::BTreeMap, fmt, path::Path};

use bytes::Bytes;
pub(crate) use check::Expectation;
pub(crate) use compare::MOST_RUNS;
use compare::Verdict;
use files::write_atomically;
pub(crate) use files::{PROFILES_FOLDER, prepare_folder, remove_comparison, remove_report};
pub use judging::{Compare, Comparison};
use schema::{Data, Status};
pub(crate) use stored::read_all;
pub(crate) use table::table;
pub(crate) use threshold::Threshold;
pub use trend::Trend;

use crate::{
    error::{Error, Result},
    input::controls::{escape_json, escape_line},
    metrics::Statistic,
};

/// How a verdict is to be shown.
#[derive(Clone, Copy)]
pub(crate) enum Tone {
    Good,
    Doubtful,
    Bad,
}

/// What a run measured, and its verdict. It displays as the summary table.
#[derive(Clone, Debug)]
pub struct Report {
    pub(crate) data: Data,
    pub(crate) error: Option<Error>,
    /// The pprof files, by their paths. A report that was read from a file has none.
    pub(crate) profiles: BTreeMap<String, Bytes>,
}

impl Report {
    /// Reads a stored `report.json`.
    pub fn from_file(file: impl AsRef<Path>) -> Result<Self> {
        let data = stored::read(file.as_ref())?;
        Ok(Self { data, error: None, profiles: BTreeMap::new() })
    }

    /// Whether the scenario ran to its end and every expectation held.
    pub fn passed(&self) -> bool {
        self.data.status == Status::Passed
    }

    /// Whether the figures describe the cluster. They do not if the generator or its host was the limit.
    pub fn trusted(&self) -> bool {
        self.data.health.trusted
    }

    /// What ended the run early, or spoiled its clean-up. A report that was read from a file has none.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }

    /// One figure, named as in `expect`: `report.figure("ramp/pod.ready", "p99")`. Latencies are in milliseconds.
    /// A value that the script recorded is read in the same way, and has no unit.
    ///
    /// `None` if there is no such figure, or if it falls among errors and unfinished objects.
    pub fn figure(&self, metric: &str, statistic: &str) -> Option<f64> {
        self.data.figure(metric, &statistic.parse().ok()?)
    }

    /// The content of `report.json`.
    pub fn to_json(&self) -> String {
        let json = serde_json::to_string_pretty(&self.data).expect("a report has only strings for keys");
        escape_json(&json) + "\n"
    }

    /// Writes `report.json`, the profiles and all that is rendered from it into `folder`, which is made if need be.
    pub fn write_to(&self, folder: impl AsRef<Path>) -> Result<()> {
        let folder = folder.as_ref();
        write_atomically(folder, files::REPORT_JSON, self.to_json())?;
        for (path, profile) in &self.profiles {
            write_atomically(folder, path, profile)?;
        }
        self.render_to(folder)
    }

    /// Writes every file of the report but `report.json` itself.
    pub(crate) fn render_to(&self, folder: &Path) -> Result<()> {
        write_atomically(folder, files::REPORT_HTML, self.data.to_html())?;
        write_atomically(folder, files::REPORT_MARKDOWN, self.data.to_markdown())?;
        write_atomically(folder, files::JUNIT, self.data.to_junit())?;

        if let Some(timings) = self.data.to_csv() {
            write_atomically(folder, files::TIMINGS, &timings)?;
        }
        Ok(())
    }
}

impl Data {
    /// One figure of a metric, or of a recorded value.
    fn figure(&self, name: &str, statistic: &Statistic) -> Option<f64> {
        match self.values.get(name) {
            Some(value) => value.figure(statistic),
            None => statistic.of(self.metrics.get(name)?),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}{}", self.data.to_text(text::Layout::default()), escape_line(&self.data.verdict()))
    }
}

#[cfg(test)]
mod tests {
    /// `UPDATE_SCHEMA=1 cargo test` writes the file anew.
    #[test]
    fn the_published_schema_is_that_of_the_report() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/report.schema.json");
        let schema = schemars::schema_for!(super::Data);
        let text = serde_json::to_string_pretty(&schema).unwrap() + "\n";

        if std::env::var_os("UPDATE_SCHEMA").is_some() {
            std::fs::write(path, &text).unwrap();
        }
        assert_eq!(std::fs::read_to_string(path).unwrap(), text);
    }
}
