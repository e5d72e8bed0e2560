//! The public way to choose what a new cluster runs.

use std::path::Path;

use tokio_util::sync::CancellationToken;

use super::{
    Cluster,
    launch::{Launch, Server},
};
use crate::error::Result;

/// A cluster that is yet to be started, from [`Cluster::builder`]. It attaches no program unless it is told to.
///
/// ```no_run
/// # use kwok_sim::Cluster;
/// let cluster = Cluster::builder()
///     .scheduler("kube-scheduler")
///     .scheduler_config("scheduler.yaml")
///     .log_folder("target/logs")
///     .start_embedded()?;
/// # Ok::<(), kwok_sim::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ClusterBuilder {
    launch: Launch,
}

impl ClusterBuilder {
    pub(super) fn new() -> Self {
        Self { launch: Launch::default() }
    }

    /// Attaches a scheduler, as `--with scheduler=PROGRAM` does. On the embedded cluster it replaces the binder.
    ///
    /// A bare name, such as `"kube-scheduler"`, is looked up in `KUBEBUILDER_ASSETS`, on `PATH` and in the
    /// current folder. The program must take kube-scheduler's flags.
    pub fn scheduler(mut self, program: impl AsRef<Path>) -> Self {
        self.launch.programs.scheduler = Some(program.as_ref().to_owned());
        self
    }

    /// Gives the scheduler a file with one KubeSchedulerConfiguration, as `--scheduler-config` does.
    ///
    /// Its kubeconfig and leader election are overridden. Without a [`scheduler`](Self::scheduler), the start fails.
    pub fn scheduler_config(mut self, file: impl AsRef<Path>) -> Self {
        self.launch.programs.scheduler_config = Some(file.as_ref().to_owned());
        self
    }

    /// Attaches a controller manager, as `--with controllers=PROGRAM` does.
    ///
    /// A bare name, such as `"kube-controller-manager"`, is looked up as for [`scheduler`](Self::scheduler).
    pub fn controllers(mut self, program: impl AsRef<Path>) -> Self {
        self.launch.programs.controllers = Some(program.as_ref().to_owned());
        self
    }

    /// Gives one more flag to `"etcd"`, `"apiserver"`, `"scheduler"` or `"controllers"`, as `--arg` does.
    ///
    /// It comes after kwok-sim's own flags. The start fails if the cluster does not have the program.
    pub fn arg(mut self, program: &str, flag: &str) -> Self {
        self.launch.programs.arguments.add(program, flag);
        self
    }

    /// Keeps the output of each of the cluster's programs in this folder, also if the start fails.
    /// Without it, the logs are removed with the cluster.
    ///
    /// The folder is made when the first program starts. Each log is named after the program's role, such as
    /// `kube-scheduler.log`, has mode 0600 and replaces a file of that name, so give each cluster its own folder.
    /// Should a program print the cluster's token or key, that is masked when the program stops.
    pub fn log_folder(mut self, folder: impl AsRef<Path>) -> Self {
        self.launch.log_folder = Some(folder.as_ref().to_owned());
        self
    }

    /// Starts the in-memory API server and the attached programs. Returns once they are ready to work.
    pub fn start_embedded(self) -> Result<Cluster> {
        self.start(Server::Embedded)
    }

    /// Starts etcd, kube-apiserver and the attached programs. Returns once they are ready to work.
    ///
    /// Unlike [`Cluster::local`], this attaches only the programs that were named.
    pub fn start_local(self) -> Result<Cluster> {
        self.start(Server::Local)
    }

    pub(crate) fn has_scheduler(&self) -> bool {
        self.launch.programs.scheduler.is_some()
    }

    /// Lets `interrupted` cancel the wait for the programs.
    pub(crate) fn interrupted_by(mut self, interrupted: CancellationToken) -> Self {
        self.launch.interrupted = interrupted;
        self
    }

    pub(crate) fn start(self, server: Server) -> Result<Cluster> {
        self.launch.start(server).map(Cluster::new)
    }
}
