//! The public way to compare stored runs.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use super::{
    Verdict, compare,
    files::{self, write_atomically},
    read_all,
    schema::Data,
    threshold::{Threshold, USUAL_PERCENT},
};
use crate::{
    error::Result,
    input::controls::{escape_json, escape_line},
};

/// Two folders of reports that are yet to be compared, as `kwok-sim compare` does.
///
/// ```no_run
/// let comparison = kwok_sim::Compare::new("before", "after").metric("pod.ready:p50").threshold(5.0).judge()?;
/// comparison.write_to("comparison")?;
/// assert!(comparison.passed(), "{comparison}");
/// # Ok::<(), kwok_sim::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Compare {
    base: PathBuf,
    new: PathBuf,
    gates: Vec<String>,
    percent: f64,
}

impl Compare {
    /// Takes every `report.json` below each folder.
    pub fn new(base: impl AsRef<Path>, new: impl AsRef<Path>) -> Self {
        Self { base: base.as_ref().to_owned(), new: new.as_ref().to_owned(), gates: Vec::new(), percent: USUAL_PERCENT }
    }

    /// Adds a gate, written as `NAME:STAT`. Without any, the metrics of the summary are gated.
    pub fn metric(mut self, gate: &str) -> Self {
        self.gates.push(gate.to_owned());
        self
    }

    /// By how many percent a figure must be worse to matter. The default is 10.
    pub fn threshold(mut self, percent: f64) -> Self {
        self.percent = percent;
        self
    }

    /// Reads the reports, and judges the new ones against those of base.
    pub fn judge(self) -> Result<Comparison> {
        let threshold = Threshold::new(self.percent)?;
        let base = read_all(&self.base)?;
        let new = read_all(&self.new)?;

        tracing::info!(base = base.len(), new = new.len(), "comparing reports");
        Ok(Comparison { result: compare::compare(&base, &new, &self.gates, threshold)?, base, new })
    }
}

/// The result of a [`Compare`]. It displays as the table of gates.
pub struct Comparison {
    pub(crate) result: compare::Comparison,
    base: Vec<Data>,
    new: Vec<Data>,
}

impl Comparison {
    /// Whether nothing has regressed, no figure is missing, and no new run has failed.
    pub fn passed(&self) -> bool {
        self.result.verdict <= Verdict::Inconclusive
    }

    /// Whether every gate could be judged, and every run is trusted. `--strict` asks for this too.
    pub fn is_conclusive(&self) -> bool {
        self.result.verdict != Verdict::Inconclusive && self.result.trusted
    }

    /// Writes `compare.json`, `compare.md` and `compare.html` into `folder`, which is made if need be.
    pub fn write_to(&self, folder: impl AsRef<Path>) -> Result<()> {
        let folder = folder.as_ref();
        let json = escape_json(&format!("{:#}\n", serde_json::json!(self.result)));

        write_atomically(folder, files::COMPARISON_JSON, json)?;
        write_atomically(folder, files::COMPARISON_MARKDOWN, self.result.to_markdown())?;
        write_atomically(folder, files::COMPARISON_HTML, self.result.to_html(&self.base, &self.new))
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}{}", self.result.to_text(None), escape_line(&self.result.headline()))
    }
}
