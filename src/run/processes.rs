//! The programs that a run depends on: the cluster's, and the user's own.

use std::{collections::BTreeMap, path::PathBuf, process::Command, time::Duration};

use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::host;
use crate::{
    cluster::{Child, Cluster},
    context::Context,
    credentials::write_private,
    error::{Error, Result},
    report::schema::{Process, Usage},
};

const CHECK_EVERY: Duration = Duration::from_millis(50);
const STOP_GRACE: Duration = Duration::from_secs(2);

/// A shell command to run beside the scenario.
#[derive(Clone)]
pub(super) struct Exec {
    pub command: String,
    pub log: PathBuf,
}

impl Exec {
    /// Its program and a hash, since a command line may hold a credential.
    pub fn describe(&self) -> String {
        let is_plain = |word: &&str| word.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c));
        let program = self.command.split_whitespace().next().filter(is_plain).unwrap_or("sh");
        format!(
            "{} #{}",
            program.rsplit('/').next().unwrap_or(program),
            &crate::input::hex(&Sha256::digest(&self.command))[..8]
        )
    }
}

/// The user's programs. Dropping this stops each one's whole process group.
#[derive(Default)]
pub(super) struct Guests {
    pub children: Vec<Child>,
    _folder: Option<TempDir>,
}

impl Guests {
    pub fn start(execs: &[Exec], cluster: &Cluster) -> Result<Self> {
        if execs.is_empty() {
            return Ok(Self::default());
        }
        let failed = |error| Error::cluster(format!("cannot write a kubeconfig for --exec: {error}"));
        let folder = TempDir::with_prefix("kwok-sim-").map_err(failed)?;
        let kubeconfig = folder.path().join("kubeconfig");
        write_private(&kubeconfig, &cluster.access().to_kubeconfig()?).map_err(failed)?;
        let children = (1..).zip(execs).map(|(number, exec)| {
            Child::spawn(
                &format!("exec-{number}"),
                Command::new("/bin/sh").args(["-c", &exec.command]).env("KUBECONFIG", &kubeconfig),
                cluster.log_at(&exec.log),
            )
        });
        Ok(Self { children: children.collect::<Result<_>>()?, _folder: Some(folder) })
    }
}

impl Drop for Guests {
    fn drop(&mut self) {
        self.children.iter().for_each(|child| child.terminate(STOP_GRACE));
    }
}

/// Returns when a program of the cluster, or one of `others`, has died.
pub(crate) async fn first_death(cluster: &Cluster, others: &[Child], context: &Context) -> Error {
    loop {
        if let Err(death) = cluster.check(&context.audit).and_then(|()| others.iter().try_for_each(Child::check)) {
            return death;
        }
        tokio::time::sleep(CHECK_EVERY).await;
    }
}

/// The CPU and memory of this process and of each child's group, from the first sample on.
#[derive(Default)]
pub(super) struct Meter {
    pub processes: BTreeMap<String, Process>,
    cpu_before: BTreeMap<String, f64>,
}

impl Meter {
    pub fn sample<'a>(&mut self, seconds: f64, children: impl Iterator<Item = &'a Child>) {
        let children: Vec<&Child> = children.collect();
        let groups = host::process_groups(&children.iter().map(|child| child.group_id()).collect::<Vec<_>>());
        let readings = children.iter().zip(groups).filter_map(|(child, reading)| Some((child.name.as_str(), reading?)));
        for (name, reading) in readings.chain([("kwok-sim", host::this_process())]) {
            let cpu = reading.cpu_seconds - *self.cpu_before.entry(name.to_owned()).or_insert(reading.cpu_seconds);
            let process = self.processes.entry(name.to_owned()).or_default();
            // A process that has ended takes its time with it.
            process.cpu_seconds = process.cpu_seconds.max((cpu * 1e3).round() / 1e3);
            process.peak_rss_mb = process.peak_rss_mb.into_iter().chain(reading.peak_rss_mb).reduce(f64::max);
            process.series.push(Usage { seconds, cpu_seconds: process.cpu_seconds, rss_mb: reading.rss_mb });
        }
    }
}
