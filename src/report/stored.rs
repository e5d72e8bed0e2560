//! Finds stored reports, reads them back, and refuses those that are damaged.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use super::{
    chart,
    compare::MOST_RUNS,
    files::REPORT_JSON,
    schema::{Data, SCHEMA},
};
use crate::error::{Error, Result};

/// The search for reports goes this many folders deep, which also ends a loop of symbolic links.
const DEEPEST_FOLDER: usize = 16;

/// The one field that a report of any schema has.
#[derive(Deserialize)]
struct Versioned {
    schema: u32,
}

pub(super) fn read(file: &Path) -> Result<Data> {
    let bytes = fs::read(file).map_err(|error| unreadable(file, error))?;
    let damaged = || format!("{} is damaged, or not a report", file.display());

    let (json, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err(Error::input(format!("{}: it is not {}", damaged(), encoding.name())));
    }

    // The version is read first, so that a report of a later schema is not called damaged.
    let Versioned { schema } = serde_json::from_str(&json).map_err(|error| Error::input(damaged()).because(error))?;
    if schema != SCHEMA {
        let message = format!("{} has schema {schema}, and this kwok-sim reads schema {SCHEMA}", file.display());
        return Err(Error::input(message).hint("if a newer kwok-sim wrote it, use that"));
    }

    let data: Data = serde_json::from_str(&json).map_err(|error| Error::input(damaged()).because(error))?;
    for (name, summary) in &data.metrics {
        if chart::percentile_curve(summary).is_none() {
            return Err(Error::input(format!("{}: the histogram of {name} cannot be decoded", damaged())));
        }
    }
    Ok(data)
}

/// Reads every `report.json` below a folder. If `path` is a file, it reads that one.
pub(crate) fn read_all(path: &Path) -> Result<Vec<Data>> {
    let files = report_files(path).map_err(|error| unreadable(path, error))?;
    let count = files.len();
    if count == 0 {
        return Err(Error::input(format!("there is no report.json below {}", path.display())));
    }
    if count > MOST_RUNS {
        return Err(Error::input(format!("{} has {count} reports, and the limit is {MOST_RUNS}", path.display())));
    }

    let mut runs = Vec::new();
    let mut run_ids = HashSet::new();
    for file in &files {
        let run = read(file)?;

        // A copy of a report is no further evidence, so each run counts once.
        let is_new = run_ids.insert(run.run_id.clone());
        if is_new {
            runs.push(run);
        }
    }
    Ok(runs)
}

fn unreadable(path: &Path, error: io::Error) -> Error {
    Error::input(format!("cannot read {}", path.display())).because(error)
}

/// The paths of the reports that `path` stands for, sorted.
fn report_files(path: &Path) -> io::Result<Vec<PathBuf>> {
    if path.is_file() {
        return Ok(vec![path.to_owned()]);
    }

    let mut files = Vec::new();
    collect_report_files(path, DEEPEST_FOLDER, &mut files)?;
    files.sort();
    Ok(files)
}

fn collect_report_files(folder: &Path, levels_left: usize, files: &mut Vec<PathBuf>) -> io::Result<()> {
    if levels_left == 0 {
        return Ok(());
    }

    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            collect_report_files(&path, levels_left - 1, files)?;
        } else if path.ends_with(REPORT_JSON) {
            files.push(path);
        }
    }
    Ok(())
}
