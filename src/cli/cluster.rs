//! The flags that choose a cluster.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::signals::Signals;
use crate::{
    cluster::{Cluster, Launch, Programs},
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
    /// Go on even if the cluster has real nodes; fake nodes are then tainted and pods held to them
    #[arg(long)]
    pub allow_real_nodes: bool,
}

impl ClusterFlags {
    /// With the kubeconfig of a cluster that kwokctl made, if one is named.
    pub fn or_kubeconfig(&self, of_kwokctl: Option<PathBuf>) -> Result<Self> {
        if self.kubeconfig.is_some() && of_kwokctl.is_some() {
            return Err(Error::input("--name and --kubeconfig both name a cluster"));
        }
        Ok(Self { kubeconfig: self.kubeconfig.clone().or(of_kwokctl), ..self.clone() })
    }

    /// `is_bare` asks for the API server alone.
    pub fn open(&self, default: Choice, is_bare: bool, signals: &Signals) -> Result<Cluster> {
        let names_one = self.kubeconfig.is_some() || self.context.is_some();
        let choice = self.cluster.unwrap_or(if names_one { Choice::Kubeconfig } else { default });
        let fault = match choice {
            Choice::Kubeconfig if self.with.is_empty() && self.scheduler_config.is_none() && !is_bare => {
                return Cluster::existing(self.kubeconfig.as_deref(), self.context.as_deref());
            }
            Choice::Kubeconfig => "--with, --scheduler-config and --bare are for a cluster that kwok-sim starts",
            _ if names_one => "--kubeconfig and --context name an existing cluster, but --cluster asks for a new one",
            _ => {
                let is_local = choice == Choice::Local;
                let programs = self.programs(is_local && !is_bare)?;
                return Cluster::launch(Launch {
                    is_local,
                    programs,
                    is_bare,
                    interrupted: signals.interrupted.clone(),
                });
            }
        };
        Err(Error::input(fault))
    }

    fn programs(&self, has_both_by_default: bool) -> Result<Programs> {
        let standard = Programs::both();
        let mut programs =
            if has_both_by_default && self.with.is_empty() { standard.clone() } else { Programs::default() };
        for given in &self.with {
            let (name, path) =
                given.split_once('=').map_or((given.as_str(), None), |(name, path)| (name, Some(path.into())));
            match name {
                "scheduler" => programs.scheduler = path.or(standard.scheduler.clone()),
                "controllers" => programs.controllers = path.or(standard.controllers.clone()),
                "none" => {}
                _ => return Err(suggest::unknown("program", name, ["scheduler", "controllers", "none"]).at("--with")),
            }
        }
        if self.scheduler_config.is_some() && programs.scheduler.is_none() {
            return Err(Error::input("--scheduler-config needs a scheduler").hint("add --with scheduler"));
        }
        Ok(Programs { scheduler_config: self.scheduler_config.clone(), ..programs })
    }
}
