//! `kwok-sim render`: prints what `scale` would create, without a cluster.

use std::collections::HashSet;

use clap::{Args, ValueEnum};
use serde_json::Value;

use super::{
    Exit,
    console::Console,
    group::{GroupFlags, GroupRequest},
};
use crate::{
    context::Audit,
    error::{Error, Result},
    input::{controls::escape_json, yaml::to_yaml},
    template::{Blueprint, Stamp},
};

/// The kinds that have no namespace. Offline there is no discovery to ask.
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

// These are accepted so that `scale` can be swapped for `render` in most commands.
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
    let GroupRequest { kind, mut name, parameters } = flags.group.request(flags.allow_real_nodes, console)?;
    name.namespace = name.namespace.or(flags.group.namespace.clone());

    let mut blueprint = Blueprint::new(kind, name, &parameters)?;
    if CLUSTER_SCOPED.contains(&blueprint.object_kind.as_str()) {
        blueprint.group.namespace = None;
    }
    blueprint.stamp = Stamp { seed: 1, ..Stamp::default() };
    if flags.allow_real_nodes {
        // The audit shows each warning once, however many members raise it.
        let audit = Audit::new(console.warnings());
        blueprint.stamp.keep_apart_from(HashSet::new(), move |warning| audit.warn(warning));
    }

    let serials = 0..flags.group.replicas as u64;
    blueprint.rehearse(serials.clone(), &parameters)?;
    if let Some(warning) = &blueprint.warning {
        console.warn(warning);
    }

    for serial in serials {
        if !console.is_open() {
            break;
        }

        let json = blueprint.render(serial, &parameters)?;
        let object: Value =
            serde_json::from_slice(&json).map_err(|error| Error::input(error.to_string()).with_source(error))?;
        console.exact(&flags.output.item(&object, serial == 0));
    }

    console.exact(flags.output.ending(flags.group.replicas));
    Ok(Exit::Passed)
}

impl Format {
    /// One object, after whatever opens the output or parts it from the object before.
    fn item(self, object: &Value, is_first: bool) -> String {
        match self {
            Self::Yaml if is_first => to_yaml(object),
            Self::Yaml => format!("---\n{}", to_yaml(object)),
            Self::Json => {
                let before = if is_first { "[" } else { "," };
                escape_json(&format!("{before}\n{object:#}")).replace('\n', "\n  ")
            }
        }
    }

    fn ending(self, objects: usize) -> &'static str {
        match self {
            Self::Yaml => "",
            Self::Json if objects == 0 => "[]\n",
            Self::Json => "\n]\n",
        }
    }
}
