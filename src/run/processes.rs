//! The programs that a run depends on: starting the user's own, noticing a death, and metering CPU and memory.

use std::{collections::BTreeMap, env, path::PathBuf, process::Command, sync::OnceLock, time::Duration};

use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::host::{self, Reading};
use crate::{
    api::Access,
    cluster::{Child, Cluster},
    context::Context,
    credentials::write_private,
    error::{Error, Result},
    input::hex,
    report::schema::{Process, Usage},
};

const CHECK_EVERY: Duration = Duration::from_millis(50);
/// How long a user's program has between SIGTERM and SIGKILL.
const STOP_GRACE: Duration = Duration::from_secs(2);

/// A shell command to run beside the scenario.
#[derive(Clone)]
pub(super) struct Exec {
    pub command: String,
    pub log: PathBuf,
}

impl Exec {
    /// The program's name and a hash of the command. The command itself may hold a credential.
    pub fn describe(&self) -> String {
        let is_plain = |word: &str| word.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c));
        let path = match self.command.split_whitespace().next() {
            Some(first_word) if is_plain(first_word) => first_word,
            _ => "sh",
        };

        let program = path.rsplit('/').next().unwrap_or(path);
        let hash = hex(&Sha256::digest(&self.command));
        format!("{program} #{}", &hash[..8])
    }
}

/// The user's programs, which start at most once. Dropping this stops each one's whole process group.
pub(super) struct ExecPrograms {
    execs: Vec<Exec>,
    cluster: Cluster,
    running: OnceLock<Running>,
}

struct Running {
    children: Vec<Child>,
    /// When they were started, on the run's clock.
    since: Duration,
    /// It holds their kubeconfig.
    _folder: TempDir,
}

impl ExecPrograms {
    pub fn new(execs: &[Exec], cluster: &Cluster) -> Self {
        Self { execs: execs.to_vec(), cluster: cluster.clone(), running: OnceLock::new() }
    }

    pub fn children(&self) -> &[Child] {
        self.running.get().map_or(&[], |running| &running.children)
    }

    /// `None` if no program has been started.
    pub fn running_since(&self) -> Option<Duration> {
        Some(self.running.get()?.since)
    }

    pub fn start(&self, now: Duration) -> Result<()> {
        let Self { execs, cluster, running } = self;
        if execs.is_empty() || running.get().is_some() {
            return Ok(());
        }

        let failed = |error| Error::cluster("cannot write a kubeconfig for --exec").because(error);
        let folder = TempDir::with_prefix("kwok-sim-").map_err(failed)?;
        let kubeconfig = folder.path().join("kubeconfig");
        write_private(&kubeconfig, &cluster.access().to_kubeconfig()?).map_err(failed)?;

        let mut children = Vec::new();
        for (number, exec) in (1..).zip(execs) {
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", &exec.command]).env("KUBECONFIG", &kubeconfig);
            close_other_routes(&mut shell, cluster.access());
            children.push(Child::spawn(&format!("exec-{number}"), &mut shell, cluster.log_at(&exec.log))?);
        }
        running.get_or_init(|| Running { children, since: now, _folder: folder });
        Ok(())
    }
}

/// Changes the variables that could lead a program elsewhere than its kubeconfig does.
fn close_other_routes(program: &mut Command, access: &Access) {
    // Many controllers try a pod's own cluster before they look at `KUBECONFIG`.
    if !access.is_in_cluster() {
        program.env_remove("KUBERNETES_SERVICE_HOST").env_remove("KUBERNETES_SERVICE_PORT");
    }

    // Go never sends loopback through a proxy, but curl, Python and Rust do.
    if access.is_on_this_machine() {
        let list = |name: &str| env::var(name).ok().filter(|list| !list.is_empty());
        for (name, other_name) in [("NO_PROXY", "no_proxy"), ("no_proxy", "NO_PROXY")] {
            let exceptions = list(name).or_else(|| list(other_name)).unwrap_or_default();
            program.env(name, with_exception(&exceptions, access.host()));
        }
    }
}

/// Adds `host` to a value of `NO_PROXY`. Some programs know `*` only if it stands alone, or fail on an empty item.
fn with_exception(exceptions: &str, host: &str) -> String {
    let mut items: Vec<&str> = exceptions.split(',').map(str::trim).filter(|item| !item.is_empty()).collect();
    if items != ["*"] && !items.contains(&host) {
        items.push(host);
    }
    items.join(",")
}

impl Drop for ExecPrograms {
    fn drop(&mut self) {
        for child in self.children() {
            child.terminate(STOP_GRACE);
        }
    }
}

/// Fails if a program of the cluster, or one of `others`, has died.
pub(super) fn check_programs(cluster: &Cluster, others: &[Child], context: &Context) -> Result<()> {
    cluster.check(&context.audit)?;
    others.iter().try_for_each(Child::check)
}

/// Waits until a program of the cluster, or one of those that `others` gives at the time, has died.
pub(crate) async fn first_death<'a>(cluster: &Cluster, others: impl Fn() -> &'a [Child], context: &Context) -> Error {
    loop {
        if let Err(death) = check_programs(cluster, others(), context) {
            return death;
        }
        tokio::time::sleep(CHECK_EVERY).await;
    }
}

/// The CPU and memory of this process and of each child's process group, from the first sample on.
#[derive(Default)]
pub(super) struct Meter {
    pub processes: BTreeMap<String, Process>,
    /// The CPU seconds that each had used by its first sample.
    cpu_before: BTreeMap<String, f64>,
}

impl Meter {
    pub fn sample<'a>(&mut self, seconds: f64, children: impl Iterator<Item = &'a Child>) {
        let children: Vec<&Child> = children.collect();
        let group_ids: Vec<u32> = children.iter().map(|child| child.group_id()).collect();
        let readings = host::process_groups(&group_ids);

        for (child, reading) in children.iter().zip(readings) {
            if let Some(reading) = reading {
                self.record(&child.name, seconds, reading);
            }
        }
        self.record("kwok-sim", seconds, host::this_process());
    }

    /// The sum over all processes.
    pub fn cpu_seconds(&self) -> f64 {
        self.processes.values().map(|process| process.cpu_seconds).sum()
    }

    fn record(&mut self, name: &str, seconds: f64, reading: Reading) {
        let cpu_before = *self.cpu_before.entry(name.to_owned()).or_insert(reading.cpu_seconds);
        let cpu_seconds = ((reading.cpu_seconds - cpu_before) * 1e3).round() / 1e3;

        // A group's reading falls when one of its processes ends, so the highest is kept.
        let process = self.processes.entry(name.to_owned()).or_default();
        process.cpu_seconds = process.cpu_seconds.max(cpu_seconds);
        if let Some(peak) = reading.peak_rss_mb {
            process.peak_rss_mb = Some(peak.max(process.peak_rss_mb.unwrap_or(peak)));
        }

        process.series.push(Usage { seconds, cpu_seconds: process.cpu_seconds, rss_mb: reading.rss_mb });
    }
}
