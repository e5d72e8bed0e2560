//! Finds stored reports, reads them back, and refuses those that are damaged.

use std::{
    collections::{HashSet, VecDeque},
    fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, de::DeserializeOwned};

use super::{
    compare::MOST_RUNS,
    files::REPORT_JSON,
    schema::{Data, SCHEMA},
};
use crate::{
    error::{Error, Result},
    input::text,
    metrics::decode_histogram,
};

/// A report grows with each second of its run, so this leaves room for a run of days.
const MAX_REPORT_BYTES: u64 = 1 << 30;
/// The search for reports goes this many folders deep.
const DEEPEST_FOLDER: usize = 16;
/// The search ends after this many files and folders, since a link may lead it to a whole disk.
const MAX_ENTRIES: usize = 200_000;

/// The one field that a report of any schema has.
#[derive(Deserialize)]
struct Versioned {
    schema: u32,
}

pub(super) fn read(file: &Path) -> Result<Data> {
    let data: Data = read_as(file)?;
    for (name, summary) in &data.metrics {
        if decode_histogram(&summary.histogram).is_none() {
            return Err(Error::input(format!("{}: the histogram of {name} cannot be decoded", damaged(file))));
        }
    }
    Ok(data)
}

fn damaged(file: &Path) -> String {
    format!("{} is damaged, or not a report", file.display())
}

/// Reads a report, or as much of it as `T` has.
pub(super) fn read_as<T: DeserializeOwned>(file: &Path) -> Result<T> {
    let bytes = text::read_bytes(file, MAX_REPORT_BYTES).map_err(|error| unreadable(file, error))?;
    let damaged = || damaged(file);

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

    serde_json::from_str(&json).map_err(|error| Error::input(damaged()).because(error))
}

/// Reads every `report.json` below a folder. If `path` is a file or a pipe, it reads that one.
pub(crate) fn read_all(path: &Path) -> Result<Vec<Data>> {
    let files = report_files(path)?;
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

/// A folder that the search has found.
struct Folder {
    path: PathBuf,
    depth: usize,
}

/// The paths of the reports that `path` stands for, sorted. Each folder is read once, however many links lead to it.
pub(super) fn report_files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }

    let mut files = Vec::new();
    let mut folders = VecDeque::from([Folder { path: path.to_owned(), depth: 1 }]);
    let mut visited = HashSet::new();
    let mut entry_count = 0;

    while let Some(folder) = folders.pop_front() {
        let cannot_read = |error| unreadable(&folder.path, error);
        let is_new = visited.insert(folder.path.canonicalize().map_err(cannot_read)?);
        if !is_new || folder.depth > DEEPEST_FOLDER {
            continue;
        }

        for entry in fs::read_dir(&folder.path).map_err(cannot_read)? {
            entry_count += 1;
            if entry_count > MAX_ENTRIES {
                let message = format!("{} holds more than the limit of {MAX_ENTRIES} files", path.display());
                return Err(Error::input(message));
            }

            let entry = entry.map_err(cannot_read)?.path();
            if entry.is_dir() {
                folders.push_back(Folder { path: entry, depth: folder.depth + 1 });
            } else if entry.ends_with(REPORT_JSON) {
                check_is_plain_file(&entry)?;
                files.push(entry);
            }
        }
    }

    files.sort();
    Ok(files)
}

/// A pipe that nobody named may have no writer, and opening it would then wait for ever.
fn check_is_plain_file(path: &Path) -> Result<()> {
    let metadata = path.metadata().map_err(|error| unreadable(path, error))?;
    if !metadata.is_file() {
        return Err(Error::input(format!("{} is not a plain file", path.display())));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn loops_of_links_give_each_report_once() {
        let folder = tempfile::tempdir().unwrap();
        let report = folder.path().join(REPORT_JSON);
        fs::write(&report, "").unwrap();
        for link in ["a", "b", "c"] {
            symlink(".", folder.path().join(link)).unwrap();
        }
        symlink("itself", folder.path().join("itself")).unwrap();

        assert_eq!(report_files(folder.path()).unwrap(), [report]);
    }

    #[test]
    fn a_device_in_a_folder_of_reports_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        symlink("/dev/zero", folder.path().join(REPORT_JSON)).unwrap();

        let error = report_files(folder.path()).unwrap_err().to_string();
        assert!(error.ends_with("report.json is not a plain file"), "{error}");
    }

    #[test]
    fn an_endless_report_is_refused() {
        let error = read(Path::new("/dev/zero")).unwrap_err().to_string();
        assert_eq!(error, "cannot read /dev/zero: the file is larger than the limit of 64 MiB");
    }
}
