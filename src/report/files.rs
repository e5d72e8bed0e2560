//! The files in a report's folder: their names, writing them atomically, and removing those of an earlier command.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use tempfile::NamedTempFile;

use crate::error::{Error, Result};

pub(super) const REPORT_JSON: &str = "report.json";
pub(super) const REPORT_HTML: &str = "report.html";
pub(super) const REPORT_MARKDOWN: &str = "report.md";
pub(super) const JUNIT: &str = "junit.xml";
/// A run replaces what is in it, so it has a name that no folder of the user's own would have.
pub(crate) const PROFILES_FOLDER: &str = "kwok-sim-profiles";
pub(super) const TIMINGS: &str = "timings.csv";

pub(super) const TREND_HTML: &str = "trend.html";

pub(super) const COMPARISON_JSON: &str = "compare.json";
pub(super) const COMPARISON_MARKDOWN: &str = "compare.md";
pub(super) const COMPARISON_HTML: &str = "compare.html";

/// Makes the folder and checks that it can be written to, so that no run ends with nowhere to put its result.
pub(crate) fn prepare_folder(folder: &Path) -> Result<()> {
    if let Err(error) = temporary_file_in(folder) {
        let message = format!("cannot write reports to {}: {}", folder.display(), error.kind());
        return Err(Error::input(message).with_source(error));
    }
    Ok(())
}

/// Removes the files of one run's report.
pub(crate) fn remove_report(folder: &Path) -> Result<()> {
    let profiles = folder.join(PROFILES_FOLDER);
    for entry in fs::read_dir(&profiles).into_iter().flatten().flatten() {
        if entry.path().extension().is_some_and(|extension| extension == "pprof") {
            remove_if_file(&entry.path())?;
        }
    }
    // This fails, as it should, if the folder holds anything else.
    _ = fs::remove_dir(profiles);

    remove_with_rendered(folder, REPORT_JSON, &[REPORT_HTML, REPORT_MARKDOWN, JUNIT, TIMINGS])
}

pub(crate) fn remove_comparison(folder: &Path) -> Result<()> {
    remove_with_rendered(folder, COMPARISON_JSON, &[COMPARISON_MARKDOWN, COMPARISON_HTML])
}

/// Removes a JSON file and the files that were rendered from it.
///
/// Without the JSON file, a file such as `junit.xml` may be someone else's and is kept. The JSON file goes last, so
/// that a removal that fails halfway can be repeated.
fn remove_with_rendered(folder: &Path, json: &str, rendered: &[&str]) -> Result<()> {
    let json = folder.join(json);
    if !json.is_file() {
        return Ok(());
    }

    for name in rendered {
        remove_if_file(&folder.join(name))?;
    }
    remove_if_file(&json)
}

fn remove_if_file(path: &Path) -> Result<()> {
    if !path.is_file() {
        return Ok(());
    }
    fs::remove_file(path).map_err(|error| Error::input(format!("cannot replace {}", path.display())).because(error))
}

/// Writes a file so that a reader never sees half of it.
pub(super) fn write_atomically(folder: &Path, name: &str, content: impl AsRef<[u8]>) -> Result<()> {
    let path = folder.join(name);
    write_and_rename(path.parent().unwrap_or(folder), &path, content.as_ref())
        .map_err(|error| Error::input(format!("cannot write {}", path.display())).because(error))
}

fn write_and_rename(folder: &Path, path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = temporary_file_in(folder)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;

    file.persist(path)?;
    Ok(())
}

fn temporary_file_in(folder: &Path) -> io::Result<NamedTempFile> {
    fs::create_dir_all(folder)?;

    // A temporary file is private by default. With this mode the umask decides, as for any new file.
    let permissions = fs::Permissions::from_mode(0o666);
    tempfile::Builder::new().permissions(permissions).tempfile_in(folder)
}
