//! The flags that `scale` and `render` share with `kwokctl scale`.

use std::{path::PathBuf, sync::Arc};

use clap::Args;
use serde_json::Value;

use crate::{
    error::{Error, Result},
    run::read_resources,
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
    /// A file of KwokctlResource documents; repeatable, or a comma-separated list
    #[arg(short, long, value_name = "FILE", value_delimiter = ',')]
    config: Vec<PathBuf>,
    /// A cluster that kwokctl made, under $KWOK_WORKDIR or ~/.kwok
    #[arg(long = "name", value_name = "CLUSTER")]
    kwokctl_cluster: Option<String>,
}

pub(super) struct GroupRequest {
    pub kind: Arc<Kind>,
    pub name: GroupName,
    pub parameters: Arc<Value>,
}

fn kwok_folder() -> Option<PathBuf> {
    let given = std::env::var_os("KWOK_WORKDIR").filter(|folder| !folder.is_empty());
    given.map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".kwok")))
}

impl GroupFlags {
    fn cluster_folder(&self) -> Option<PathBuf> {
        Some(kwok_folder().unwrap_or_default().join("clusters").join(self.kwokctl_cluster.as_ref()?))
    }

    pub fn kwokctl_kubeconfig(&self) -> Option<PathBuf> {
        Some(self.cluster_folder()?.join("kubeconfig.yaml"))
    }

    pub fn request(&self) -> Result<GroupRequest> {
        let defaults =
            [kwok_folder(), self.cluster_folder()].into_iter().flatten().map(|folder| folder.join("kwok.yaml"));
        let mut catalog = Catalog::builtin();
        for file in defaults.filter(|file| file.exists()).chain(self.config.iter().cloned()) {
            catalog.add(read_resources(&file)?);
        }
        let kind = catalog.kind(&self.kind)?;
        let edits = self.param.iter().map(|code| Jq::compile(code).map(Edit::Jq)).collect::<Result<Vec<_>>>();
        let parameters = edits.and_then(|edits| kind.parameters(&edits)).map_err(|error: Error| error.at("--param"))?;
        let name = GroupName {
            serial_length: self.serial_length.into(),
            ..GroupName::parse(self.group.as_ref().unwrap_or(&self.kind))
        };
        name.check_size(self.replicas)?;
        Ok(GroupRequest { kind, name, parameters })
    }
}
