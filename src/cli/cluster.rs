//! The flags that choose a cluster.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use crate::{
    cluster::Cluster,
    error::{Error, Result},
};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Choice {
    /// In memory, in this process
    Embedded,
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

    pub fn open(&self, default: Choice) -> Result<Cluster> {
        let names_one = self.kubeconfig.is_some() || self.context.is_some();
        match self.cluster.unwrap_or(if names_one { Choice::Kubeconfig } else { default }) {
            Choice::Kubeconfig => Cluster::existing(self.kubeconfig.as_deref(), self.context.as_deref()),
            _ if names_one => Err(Error::input(
                "--kubeconfig and --context name an existing cluster, but --cluster asks for a new one",
            )),
            Choice::Embedded => Cluster::embedded(),
        }
    }
}
