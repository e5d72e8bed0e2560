//! Reading reports back.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{
    chart,
    schema::{Data, SCHEMA},
};
use crate::error::{Error, Result};

const DEEPEST_FOLDER: usize = 16;

pub(super) fn read(file: &Path) -> Result<Data> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        schema: u32,
    }
    let bytes = fs::read(file).map_err(|error| Error::input(format!("cannot read {}: {error}", file.display())))?;
    let json = bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&bytes);
    let damaged = |cause: &dyn std::fmt::Display| {
        Error::input(format!("{} is damaged, or not a report: {cause}", file.display()))
    };
    let Versioned { schema } = serde_json::from_slice(json).map_err(|error| damaged(&error))?;
    if schema != SCHEMA {
        let error =
            Error::input(format!("{} has schema {schema}, and this kwok-sim reads schema {SCHEMA}", file.display()));
        return Err(error.hint("if a newer kwok-sim wrote it, use that"));
    }
    let data: Data = serde_json::from_slice(json).map_err(|error| damaged(&error))?;
    match data.metrics.iter().find(|(_, summary)| chart::percentile_curve(summary).is_none()) {
        Some((name, _)) => Err(damaged(&format!("the histogram of {name} cannot be decoded"))),
        None => Ok(data),
    }
}

/// Every `report.json` below a folder, or the one file.
pub(crate) fn read_all(path: &Path) -> Result<Vec<Data>> {
    let mut files = Vec::new();
    find(path, DEEPEST_FOLDER, &mut files)
        .map_err(|error| Error::input(format!("cannot read {}: {error}", path.display())))?;
    files.extend(path.is_file().then(|| path.to_owned()));
    files.sort();
    match files.len() {
        0 => Err(Error::input(format!("there is no report.json below {}", path.display()))),
        count if count > super::MOST_RUNS => {
            Err(Error::input(format!("{} has {count} reports, and the limit is {}", path.display(), super::MOST_RUNS)))
        }
        _ => {
            let mut runs: Vec<Data> = files.iter().map(|file| read(file)).collect::<Result<_>>()?;
            // A copy of a run is no further evidence.
            let mut seen = std::collections::HashSet::new();
            runs.retain(|run| seen.insert(run.run_id.clone()));
            Ok(runs)
        }
    }
}

fn find(folder: &Path, depth: usize, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    for entry in (depth > 0 && !folder.is_file()).then(|| fs::read_dir(folder)).transpose()?.into_iter().flatten() {
        match entry?.path() {
            path if path.is_dir() => find(&path, depth - 1, files)?,
            path => files.extend(path.ends_with("report.json").then_some(path)),
        }
    }
    Ok(())
}
