//! The flags that choose a cluster, and opening the one that they name.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use super::signals::Signals;
use crate::{
    cluster::{CONTROLLERS, Cluster, ClusterBuilder, SCHEDULER, Server},
    error::{Error, Result},
    input::suggest,
};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Choice {
    /// In memory, in this process
    Embedded,
    /// Real etcd, kube-apiserver, scheduler and controller-manager, as child processes
    Local,
    /// An existing one, found as kubectl finds it
    Kubeconfig,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Cluster")]
pub(super) struct ClusterFlags {
    /// Which cluster to use
    #[arg(long, value_name = "KIND")]
    cluster: Option<Choice>,
    /// Use the cluster of this kubeconfig
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Use this context of the kubeconfig
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The real programs to attach: scheduler[=PATH], controllers[=PATH], or none [default: both on local]
    #[arg(long, value_name = "PROGRAMS", value_delimiter = ',')]
    with: Vec<String>,
    /// A KubeSchedulerConfiguration for the attached scheduler
    #[arg(long, value_name = "FILE")]
    scheduler_config: Option<PathBuf>,
    /// A flag for etcd, apiserver, scheduler or controllers, such as scheduler=--v=4; repeatable
    #[arg(long, value_name = "PROGRAM=FLAG")]
    arg: Vec<String>,
    /// Go on even if the cluster has real nodes; fake nodes are then tainted and pods held to them
    #[arg(long)]
    pub allow_real_nodes: bool,
}

/// What a command asks of its cluster, apart from the flags.
#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    /// The cluster to use if no flag names one.
    pub default: Choice,
    /// Only the API server is to be started.
    pub is_bare: bool,
    /// Where the logs of the cluster's programs are kept.
    pub log_folder: Option<&'a Path>,
}

impl Wanted<'_> {
    pub const EMBEDDED: Self = Self { default: Choice::Embedded, is_bare: false, log_folder: None };
    pub const EXISTING: Self = Self { default: Choice::Kubeconfig, is_bare: false, log_folder: None };
}

impl ClusterFlags {
    /// These flags with the kubeconfig of a cluster that kwokctl made, if one is named.
    pub fn or_kubeconfig(&self, of_kwokctl: Option<PathBuf>) -> Result<Self> {
        if self.kubeconfig.is_some() && of_kwokctl.is_some() {
            return Err(Error::input("--name and --kubeconfig both name a cluster"));
        }
        Ok(Self { kubeconfig: self.kubeconfig.clone().or(of_kwokctl), ..self.clone() })
    }

    /// Starts the cluster, or reads the kubeconfig of an existing one.
    pub fn open(&self, wanted: Wanted<'_>, signals: &Signals) -> Result<Cluster> {
        let names_existing = self.kubeconfig.is_some() || self.context.is_some();
        let default = if names_existing { Choice::Kubeconfig } else { wanted.default };
        let server = match self.cluster.unwrap_or(default) {
            Choice::Kubeconfig => return self.open_existing(wanted),
            Choice::Local => Server::Local,
            Choice::Embedded if wanted.is_bare => Server::BareEmbedded,
            Choice::Embedded => Server::Embedded,
        };
        if names_existing {
            let fault = "--kubeconfig and --context name an existing cluster, but --cluster asks for a new one";
            return Err(Error::input(fault));
        }

        let has_both_by_default = server == Server::Local && !wanted.is_bare;
        let mut builder = self.attach_programs(has_both_by_default)?;
        if let Some(folder) = wanted.log_folder {
            builder = builder.log_folder(folder);
        }
        builder.interrupted_by(signals.interrupted.clone()).start(server)
    }

    fn open_existing(&self, wanted: Wanted<'_>) -> Result<Cluster> {
        if !self.with.is_empty() || self.scheduler_config.is_some() || wanted.is_bare {
            return Err(Error::input("--with, --scheduler-config and --bare are for a cluster that kwok-sim starts"));
        }
        if !self.arg.is_empty() {
            return Err(Error::input("--arg is for a cluster that kwok-sim starts"));
        }
        Cluster::existing(self.kubeconfig.as_deref(), self.context.as_deref())
    }

    /// A builder with what `--with`, `--arg` and `--scheduler-config` ask for.
    fn attach_programs(&self, has_both_by_default: bool) -> Result<ClusterBuilder> {
        let mut builder = Cluster::builder();
        if has_both_by_default && self.with.is_empty() {
            builder = builder.scheduler(SCHEDULER).controllers(CONTROLLERS);
        }

        for given in &self.with {
            let (role, path) = match given.split_once('=') {
                Some((role, path)) => (role, Some(path)),
                None => (given.as_str(), None),
            };
            builder = match role {
                "scheduler" => builder.scheduler(path.unwrap_or(SCHEDULER)),
                "controllers" => builder.controllers(path.unwrap_or(CONTROLLERS)),
                "none" => builder,
                _ => return Err(suggest::unknown("program", role, ["scheduler", "controllers", "none"]).at("--with")),
            };
        }

        for given in &self.arg {
            let parts = given.split_once('=').filter(|(program, _)| !program.starts_with('-'));
            let (program, flag) =
                parts.ok_or_else(|| Error::input("--arg must be PROGRAM=FLAG, as in etcd=--debug"))?;
            builder = builder.arg(program, flag);
        }

        match &self.scheduler_config {
            None => Ok(builder),
            Some(file) if builder.has_scheduler() => Ok(builder.scheduler_config(file)),
            Some(_) => Err(Error::input("--scheduler-config needs a scheduler").hint("add --with scheduler")),
        }
    }
}
