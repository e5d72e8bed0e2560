//! The folders that `run` and `ab` write to: their names, and removing what an earlier command left in them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{
    cluster::{API_SERVER, CONTROLLERS, ETCD, SCHEDULER},
    error::{Error, Result},
    report,
};

/// The folder, beside a report, with the logs of the cluster's programs.
///
/// A run replaces what is in it, so it has a name that no folder of the user's own would have.
const LOGS: &str = "kwok-sim-logs";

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

/// The log of the `--exec` command with this number, from 1.
pub(super) fn exec_log(report_folder: &Path, number: usize) -> PathBuf {
    report_folder.join(format!("exec-{number}.log"))
}

/// Removes the reports and logs of an earlier command, single or a series, so that none passes for this one's.
pub(super) fn remove_earlier(folder: &Path) -> Result<()> {
    let mut runs: Vec<PathBuf> = entries(folder).filter(|run| is_numbered(run)).collect();
    runs.push(folder.to_owned());

    // Reports go first, so that a log which cannot be removed leaves no old report behind.
    for run in &runs {
        report::remove_report(run)?;
    }
    for run in &runs {
        remove_logs(run)?;
    }
    Ok(())
}

/// Removes the logs of one run's cluster.
pub(super) fn remove_logs(report_folder: &Path) -> Result<()> {
    let folder = logs(report_folder);
    for log in entries(&folder).filter(|file| is_program_log(file)) {
        fs::remove_file(&log)
            .map_err(|error| Error::input(format!("cannot replace {}", log.display())).because(error))?;
    }

    // This fails, as it should, if the folder holds anything else.
    _ = fs::remove_dir(folder);
    Ok(())
}

fn is_program_log(file: &Path) -> bool {
    [ETCD, API_SERVER, SCHEDULER, CONTROLLERS].iter().any(|role| file.ends_with(format!("{role}.log")))
}

/// Whether the path has a name that [`numbered`] gives.
fn is_numbered(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.strip_prefix("run-").is_some_and(|number| number.parse::<u32>().is_ok())
}

/// A folder that cannot be read has none.
fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let listing = fs::read_dir(folder).into_iter().flatten();
    listing.flatten().map(|entry| entry.path())
}
