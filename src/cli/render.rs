//! `kwok-sim render`.

use clap::{Args, ValueEnum};
use serde_json::Value;

use super::{Exit, console::Console, group::GroupFlags};
use crate::{
    error::{Error, Result},
    input::yaml::to_yaml,
    template::{Blueprint, Stamp},
};

/// Offline there is no discovery to say so.
const CLUSTER_SCOPED: [&str; 9] = [
    "Node",
    "Namespace",
    "PersistentVolume",
    "PriorityClass",
    "StorageClass",
    "RuntimeClass",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
];

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Yaml,
    Json,
}

#[derive(Args)]
pub(super) struct Flags {
    #[command(flatten)]
    group: GroupFlags,
    /// YAML documents, or one JSON array
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
    /// Show the objects as they would be made beside real nodes
    #[arg(long)]
    allow_real_nodes: bool,
    #[command(flatten)]
    _without_effect: ScaleOnly,
}

/// Accepted so that `scale` can be swapped for `render` in any command.
#[derive(Args)]
struct ScaleOnly {
    #[arg(long, hide = true)]
    dry_run: bool,
    #[arg(long, hide = true)]
    qps: Option<f64>,
    #[arg(long, hide = true)]
    concurrency: Option<usize>,
    #[arg(long, hide = true)]
    kubeconfig: Option<String>,
    #[arg(long, hide = true)]
    context: Option<String>,
}

pub(super) fn run(flags: &Flags, console: &Console) -> Result<Exit> {
    let mut request = flags.group.request()?;
    request.name.namespace = request.name.namespace.or(flags.group.namespace.clone());
    let mut blueprint = Blueprint::new(request.kind, request.name, &request.parameters)?;
    blueprint.group.namespace.take_if(|_| CLUSTER_SCOPED.contains(&blueprint.object_kind.as_str()));
    blueprint.stamp = Stamp { run_id: None, seed: 1, real_nodes: flags.allow_real_nodes.then(Default::default) };
    let serials = 0..flags.group.replicas as u64;
    blueprint.rehearse(serials.clone(), &request.parameters)?;
    if let Some(warning) = &blueprint.warning {
        console.warnings()(warning);
    }

    for serial in serials.take_while(|_| console.is_open()) {
        let object: Value = serde_json::from_slice(&blueprint.render(serial, &request.parameters)?)
            .map_err(|error| Error::input(error.to_string()))?;
        console.result(&match (flags.output, serial) {
            (Format::Yaml, 0) => to_yaml(&object),
            (Format::Yaml, _) => format!("---\n{}", to_yaml(&object)),
            (Format::Json, _) => format!("{}\n{object:#}", if serial == 0 { "[" } else { "," }).replace('\n', "\n  "),
        });
    }
    if flags.output == Format::Json {
        console.result(if flags.group.replicas == 0 { "[]\n" } else { "\n]\n" });
    }
    Ok(Exit::Passed)
}
