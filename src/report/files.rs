//! Writing report files so that a reader never sees half of one.

use std::{fs, io::Write, os::unix::fs::PermissionsExt, path::Path};

use crate::error::{Error, Result};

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
