//! A run's result: its stored form, and the ways to show it.

mod check;
mod files;
pub(crate) mod schema;
pub(crate) mod text;

use std::{fmt, path::Path};

pub(crate) use check::Expectation;
pub(crate) use files::prepare_folder;
use schema::{Data, Status};

use crate::error::{Error, Result};

/// What a run measured, and its verdict. It displays as the summary table.
#[derive(Clone, Debug)]
pub struct Report {
    pub(crate) data: Data,
    pub(crate) error: Option<Error>,
}

impl Report {
    /// The scenario ran to its end, and every expectation held.
    pub fn passed(&self) -> bool {
        self.data.status == Status::Passed
    }

    /// Nothing suggests that the figures describe the generator and not the cluster.
    pub fn trusted(&self) -> bool {
        self.data.health.trusted
    }

    /// What ended the run early, or spoiled its clean-up.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }

    /// The content of `report.json`.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(&self.data).expect("a report has only strings for keys") + "\n"
    }

    /// Writes the report's files into `folder`, which is made if need be.
    pub fn write_to(&self, folder: impl AsRef<Path>) -> Result<()> {
        files::write_atomically(folder.as_ref(), "report.json", &self.to_json())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.data.to_text())
    }
}
