//! Writing report files so that a reader never sees half of one.

use std::{fs, io::Write, os::unix::fs::PermissionsExt, path::Path};

use crate::error::{Error, Result};

pub(super) const RENDERED: [&str; 4] = ["report.html", "report.md", "junit.xml", "timings.csv"];
pub(super) const COMPARED: [&str; 3] = ["compare.json", "compare.md", "compare.html"];

fn temporary_in(folder: &Path) -> std::io::Result<tempfile::NamedTempFile> {
    fs::create_dir_all(folder)?;
    // The umask applies, as to any new file.
    tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)
}

/// Makes the folder and tries it, so that no run ends with nowhere to put its result.
pub(crate) fn prepare_folder(folder: &Path) -> Result<()> {
    temporary_in(folder)
        .map(drop)
        .map_err(|error| Error::input(format!("cannot write reports to {}: {}", folder.display(), error.kind())))
}

/// Removes the reports of an earlier command from the folder, so that none passes for this one's.
pub(crate) fn remove_earlier(folder: &Path) -> Result<()> {
    let is_numbered = |path: &std::path::PathBuf| {
        path.file_name().and_then(|name| name.to_str()?.strip_prefix("run-")?.parse::<u32>().ok()).is_some()
    };
    let runs = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).filter(is_numbered);
    runs.chain([folder.to_owned()]).try_for_each(|run| remove_beside(&run, "report.json", &RENDERED))
}

pub(crate) fn remove_comparison(folder: &Path) -> Result<()> {
    remove_beside(folder, COMPARED[0], &COMPARED[1..])
}

/// Only beside `proof` are files of these names known to be ours.
fn remove_beside(folder: &Path, proof: &str, names: &[&str]) -> Result<()> {
    let files = names.iter().chain([&proof]).map(|name| folder.join(name));
    for file in files.filter(|file| file.is_file() && folder.join(proof).is_file()) {
        fs::remove_file(&file).map_err(|error| Error::input(format!("cannot replace {}: {error}", file.display())))?;
    }
    Ok(())
}

pub(crate) fn write_atomically(folder: &Path, name: &str, content: &str) -> Result<()> {
    let path = folder.join(name);
    let write = || {
        let mut file = temporary_in(folder)?;
        file.write_all(content.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(&path).map(drop).map_err(std::io::Error::from)
    };
    write().map_err(|error| Error::input(format!("cannot write {}: {error}", path.display())))
}
