//! The folders that `run` and `ab` write to: their names, and removing what an earlier command left in them.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use crate::{
    cluster::{API_SERVER, CONTROLLERS, ETCD, SCHEDULER, prepare_log},
    credentials::write_private,
    error::{Error, Result},
    report,
};

/// The folder, beside a report, with the logs of the programs that the run started.
const LOGS: &str = "logs";

/// A new folder under `reports`. It is made here, so that two runs in the same second get one each.
///
/// If it cannot be made, the caller finds that out when it tries the folder.
pub(super) fn fresh(scenario: &str) -> PathBuf {
    let stem = format!("reports/{scenario}-{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"));
    _ = fs::create_dir_all("reports");

    let mut folder = PathBuf::from(&stem);
    for number in 2.. {
        let is_made = fs::create_dir(&folder).is_ok();
        if is_made || !folder.exists() {
            break;
        }
        folder = format!("{stem}-{number}").into();
    }
    folder
}

/// The folder of one run of a series.
pub(super) fn numbered(series: &Path, run: usize) -> PathBuf {
    series.join(format!("run-{run:03}"))
}

pub(super) fn logs(report_folder: &Path) -> PathBuf {
    report_folder.join(LOGS)
}

/// Makes the empty log of an `--exec` command, and returns its path. A link to it stands beside the report.
pub(super) fn prepare_exec_log(report_folder: &Path, number: usize) -> Result<PathBuf> {
    let file_name = format!("exec-{number}.log");
    let log = prepare_log(&logs(report_folder), &file_name)?;
    write_private(&log, "").map_err(|error| Error::input(format!("cannot write {}", log.display())).because(error))?;

    // The link is a convenience, and some file systems have none.
    let link = report_folder.join(&file_name);
    _ = fs::remove_file(&link);
    _ = symlink(Path::new(LOGS).join(&file_name), &link);
    Ok(log)
}

/// Removes the reports and logs of an earlier command, single or a series, so that none passes for this one's.
pub(super) fn remove_earlier(folder: &Path) -> Result<()> {
    report::remove_earlier(folder)?;

    for run in entries(folder) {
        if has_number(&run, "run-", "") {
            remove_logs(&run)?;
        }
    }
    remove_logs(folder)
}

/// Removes one run's logs. A file counts as one of them only if it has both a name and the mode that a run gives.
pub(super) fn remove_logs(report_folder: &Path) -> Result<()> {
    let folder = logs(report_folder);
    let earlier_logs: Vec<PathBuf> = entries(&folder).filter(|file| is_program_log(file)).collect();

    for log in &earlier_logs {
        fs::remove_file(log)
            .map_err(|error| Error::input(format!("cannot replace {}", log.display())).because(error))?;

        let name = log.file_name().unwrap_or_default();
        let link = report_folder.join(name);
        if fs::read_link(&link).is_ok_and(|target| target == Path::new(LOGS).join(name)) {
            _ = fs::remove_file(link);
        }
    }

    // This fails, as it should, if the folder holds anything else.
    if !earlier_logs.is_empty() {
        _ = fs::remove_dir(folder);
    }
    Ok(())
}

fn is_program_log(file: &Path) -> bool {
    let is_of_role = |role: &&str| file.ends_with(format!("{role}.log"));
    let is_of_cluster = [ETCD, API_SERVER, SCHEDULER, CONTROLLERS].iter().any(is_of_role);
    if !is_of_cluster && !has_number(file, "exec-", ".log") {
        return false;
    }

    let Ok(metadata) = file.symlink_metadata() else { return false };
    metadata.is_file() && metadata.permissions().mode() & 0o777 == 0o600
}

/// Whether the file's name is `prefix`, a number and `suffix`.
fn has_number(path: &Path, prefix: &str, suffix: &str) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let middle = name.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix));
    middle.is_some_and(|number| number.parse::<u32>().is_ok())
}

/// A folder that cannot be read has none.
fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let listing = fs::read_dir(folder).into_iter().flatten();
    listing.flatten().map(|entry| entry.path())
}
