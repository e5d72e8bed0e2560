//! The flags that `scale` and `render` share with `kwokctl scale`.

use std::{path::PathBuf, sync::Arc};

use clap::Args;
use serde_json::Value;

use super::console::Console;
use crate::{
    error::Result,
    run::{Config, Uses},
    template::{Catalog, Edit, GroupName, Jq, Kind},
};

#[derive(Args)]
pub(super) struct GroupFlags {
    /// A built-in kind, or a resource from --config
    kind: String,
    /// The group's name [default: KIND]
    #[arg(value_name = "NAME")]
    group: Option<String>,
    /// How many objects there are to be
    #[arg(long, value_name = "N", default_value_t = 1, allow_negative_numbers = true)]
    pub replicas: usize,
    /// A jq expression that changes the kind's parameters; repeatable
    #[arg(long, value_name = "JQ", allow_hyphen_values = true)]
    param: Vec<String>,
    /// Digits in a member's name; with 0, the one member has the group's name
    #[arg(long, value_name = "N", default_value_t = 6, value_parser = clap::value_parser!(u8).range(..=63))]
    serial_length: u8,
    /// Wins over the template's own
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// A file or folder of KwokctlResource documents; repeatable, or a comma-separated list
    #[arg(short, long, value_name = "FILE", value_delimiter = ',')]
    config: Vec<PathBuf>,
    /// A cluster that kwokctl made, under $KWOK_WORKDIR or ~/.kwok
    #[arg(long = "name", value_name = "CLUSTER")]
    kwokctl_cluster: Option<String>,
}

/// The group that the flags describe.
pub(super) struct GroupRequest {
    pub kind: Arc<Kind>,
    pub name: GroupName,
    pub parameters: Arc<Value>,
}

/// The folder in which kwokctl keeps its configuration and its clusters.
fn kwok_folder() -> Option<PathBuf> {
    match std::env::var_os("KWOK_WORKDIR") {
        Some(folder) if !folder.is_empty() => Some(folder.into()),
        _ => Some(std::env::home_dir()?.join(".kwok")),
    }
}

impl GroupFlags {
    pub fn request(&self, allow_real_nodes: bool, console: &Console) -> Result<GroupRequest> {
        let mut catalog = self.catalog(console)?;
        if allow_real_nodes {
            catalog.adapt_to_real_nodes();
        }

        let kind = catalog.kind(&self.kind)?;
        let parameters = self.parameters(&kind).map_err(|error| error.at("--param"))?;

        let mut name = GroupName::parse(self.group.as_ref().unwrap_or(&self.kind));
        name.serial_length = self.serial_length.into();
        name.check_size(self.replicas)?;

        Ok(GroupRequest { kind, name, parameters })
    }

    /// The kubeconfig of the cluster that `--name` names.
    pub fn kwokctl_kubeconfig(&self) -> Option<PathBuf> {
        Some(self.cluster_folder()?.join("kubeconfig.yaml"))
    }

    fn cluster_folder(&self) -> Option<PathBuf> {
        let cluster = self.kwokctl_cluster.as_ref()?;
        Some(kwok_folder().unwrap_or_default().join("clusters").join(cluster))
    }

    /// The built-in kinds, those in kwokctl's own files, and those of `--config`. Later ones win.
    fn catalog(&self, console: &Console) -> Result<Catalog> {
        // kwokctl's own files hold its whole configuration, so their other documents draw no warning.
        let mut of_kwokctl = Config::new(Uses { resources: true, stages: false });
        let mut given = of_kwokctl.clone();

        for folder in [kwok_folder(), self.cluster_folder()].into_iter().flatten() {
            let file = folder.join("kwok.yaml");
            if file.exists() {
                of_kwokctl.read(&file)?;
            }
        }
        for path in &self.config {
            given.read(path)?;
        }
        for warning in given.warnings() {
            console.warnings()(&warning);
        }

        let mut catalog = Catalog::builtin();
        catalog.add(of_kwokctl.kinds.into_iter().chain(given.kinds));
        Ok(catalog)
    }

    fn parameters(&self, kind: &Kind) -> Result<Arc<Value>> {
        let mut edits = Vec::new();
        for code in &self.param {
            edits.push(Edit::Jq(Jq::compile(code)?));
        }
        kind.parameters(&edits)
    }
}
