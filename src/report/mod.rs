//! A run's result: its stored form, and the ways to show and compare it.

mod chart;
mod check;
mod compare;
mod escape;
mod files;
mod formats;
mod html;
pub(crate) mod schema;
mod stored;
pub(crate) mod text;

use std::{fmt, path::Path};

pub(crate) use check::Expectation;
pub(crate) use compare::{Comparison, MOST_RUNS, Verdict, compare};
use files::write_atomically;
pub(crate) use files::{prepare_folder, remove_comparison, remove_earlier};
use schema::{Data, Status};
pub(crate) use stored::read_all;

use crate::{
    error::{Error, Result},
    metrics::Statistic,
};

/// What a run measured, and its verdict. It displays as the summary table.
#[derive(Clone, Debug)]
pub struct Report {
    pub(crate) data: Data,
    pub(crate) error: Option<Error>,
}

impl Report {
    /// Reads a stored `report.json`.
    pub fn from_file(file: impl AsRef<Path>) -> Result<Self> {
        stored::read(file.as_ref()).map(|data| Self { data, error: None })
    }

    /// The scenario ran to its end, and every expectation held.
    pub fn passed(&self) -> bool {
        self.data.status == Status::Passed
    }

    /// Nothing suggests that the figures describe the generator and not the cluster.
    pub fn trusted(&self) -> bool {
        self.data.health.trusted
    }

    /// What ended the run early, or spoiled its clean-up. A report that was read from a file has none.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }

    /// One figure, named as in `expect`: `report.figure("ramp/pod.ready", "p99")`. Latencies are in milliseconds.
    ///
    /// `None` if there is no such figure, or if it falls among errors and unfinished objects.
    pub fn figure(&self, metric: &str, statistic: &str) -> Option<f64> {
        statistic.parse::<Statistic>().ok()?.of(self.data.metrics.get(metric)?)
    }

    /// The content of `report.json`.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(&self.data).expect("a report has only strings for keys") + "\n"
    }

    /// Writes `report.json` and all that is rendered from it into `folder`, which is made if need be.
    pub fn write_to(&self, folder: impl AsRef<Path>) -> Result<()> {
        write_atomically(folder.as_ref(), "report.json", &self.to_json()).and_then(|()| self.render_to(folder.as_ref()))
    }

    pub(crate) fn render_to(&self, folder: &Path) -> Result<()> {
        let rendered =
            [Some(self.data.to_html()), Some(self.data.to_markdown()), Some(self.data.to_junit()), self.data.to_csv()];
        files::RENDERED
            .into_iter()
            .zip(rendered)
            .try_for_each(|(name, content)| content.map_or(Ok(()), |content| write_atomically(folder, name, &content)))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.data.to_text())
    }
}

impl Comparison {
    pub fn write_to(&self, folder: &Path, base: &[Data], new: &[Data]) -> Result<()> {
        let contents = [format!("{:#}\n", serde_json::json!(self)), self.to_markdown(), self.to_html(base, new)];
        files::COMPARED.into_iter().zip(contents).try_for_each(|(name, text)| write_atomically(folder, name, &text))
    }
}

#[cfg(test)]
mod tests {
    /// `UPDATE_SCHEMA=1 cargo test` writes the file anew.
    #[test]
    fn the_published_schema_is_that_of_the_report() {
        let (path, schema) =
            (concat!(env!("CARGO_MANIFEST_DIR"), "/docs/report.schema.json"), schemars::schema_for!(super::Data));
        let text = serde_json::to_string_pretty(&schema).unwrap() + "\n";
        if std::env::var_os("UPDATE_SCHEMA").is_some() {
            std::fs::write(path, &text).unwrap();
        }
        assert_eq!(std::fs::read_to_string(path).unwrap(), text);
    }
}
