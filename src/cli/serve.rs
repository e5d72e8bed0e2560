//! `kwok-sim serve`: keeps a cluster and the fake kubelet running, and hands out a kubeconfig.

use std::{
    convert::Infallible,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use clap::Args;
use tracing::info;

use super::{
    Exit, Switch,
    cluster::{ClusterFlags, Wanted},
    console::Console,
    parse_duration,
    signals::Signals,
};
use crate::{
    credentials::CONTEXT_NAME,
    error::{Error, Result},
    input::text,
    kubelet::Behaviour,
    load::Surroundings,
    request::Limits,
    run::{Config, Connection, Runtimes, Uses, first_death},
    schedule::Delay,
};

const RETURN_MEMORY_EVERY: Duration = Duration::from_secs(5);

#[derive(Args)]
pub(super) struct Flags {
    /// Where to put a kubeconfig once the cluster is ready. It is removed at the end
    #[arg(long, value_name = "FILE")]
    write_kubeconfig: Option<PathBuf>,
    /// The API server alone: no kubelet, binder or other program
    #[arg(long, conflicts_with_all = ["with", "kubelet_start", "kubelet_run"])]
    bare: bool,
    /// With off, the cluster has no fake kubelet [default: on]
    #[arg(long, value_name = "on|off", hide_possible_values = true)]
    kubelet: Option<Switch>,
    /// How long the fake kubelet takes to start a pod [default: 0s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    kubelet_start: Option<Duration>,
    /// How long a pod that does not restart runs [default: a Job's pod ends at once, and others never]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    kubelet_run: Option<Duration>,
    /// A file or folder of kwok's Stage documents, to play; repeatable
    #[arg(short, long, value_name = "FILE", value_delimiter = ',')]
    config: Vec<PathBuf>,
    #[command(flatten)]
    cluster: ClusterFlags,
}

impl Flags {
    /// How the fake kubelet behaves, if there is one.
    fn kubelet(&self) -> Option<Behaviour> {
        if self.bare || self.kubelet == Some(Switch::Off) {
            return None;
        }

        let start = Delay::exactly(self.kubelet_start.unwrap_or_default());
        Some(Behaviour { start, run: self.kubelet_run.map(Delay::exactly), ..Behaviour::default() })
    }
}

pub(super) fn run(flags: &Flags, console: &Console) -> Result<Exit> {
    let mut config = Config::new(Uses { resources: false, stages: true });
    for path in &flags.config {
        config.read(path)?;
    }

    let published = flags.write_kubeconfig.as_deref().map(PublishedKubeconfig::reserve).transpose()?;
    let signals = Signals::install(console)?;
    let cluster = flags.cluster.open(Wanted { is_bare: flags.bare, ..Wanted::EMBEDDED }, &signals)?;
    let runtimes = Runtimes::new(console.warnings())?;
    let context = &runtimes.context;

    for warning in config.warnings() {
        context.audit.warn(warning);
    }

    let serve = async {
        let allow_real_nodes = flags.cluster.allow_real_nodes;
        let connection = Connection::open(&cluster, context, Limits::default(), None, allow_real_nodes).await?;
        let _stages = if config.stages.is_empty() {
            None
        } else {
            let load = connection.load(None, Surroundings::default()).await?;
            Some(connection.stages(&load, &config.stages, flags.kubelet().is_some()).await?)
        };
        let kubelet = match flags.kubelet() {
            Some(behaviour) => Some(connection.kubelet(behaviour, &config.stages).await?),
            None => None,
        };
        if let Some(published) = &published {
            published.write(&cluster.access().to_kubeconfig()?)?;
        }

        let with_kubelet = if kubelet.is_some() { ", with the fake kubelet" } else { "" };
        console.message(&format!("serving {cluster}{with_kubelet}, until interrupted"));
        print_export(flags.write_kubeconfig.as_deref().unwrap_or(cluster.kubeconfig_path()), console);

        tokio::select! {
            death = first_death(&cluster, || &[], context) => Err(death),
            never = return_free_memory() => match never {},
        }
    };
    signals.attend_to(&runtimes, context.halt.guard(serve))
}

/// The allocator hands freed memory back to the system only as it allocates, which an idle server never does.
async fn return_free_memory() -> Infallible {
    loop {
        tokio::time::sleep(RETURN_MEMORY_EVERY).await;
        mimalloc::collect(true);
    }
}

/// Prints the shell command that points kubectl at the cluster.
fn print_export(kubeconfig: &Path, console: &Console) {
    let Ok(path) = std::path::absolute(kubeconfig) else { return };
    let quoted = path.display().to_string().replace('\'', r"'\''");
    console.result(&format!("export KUBECONFIG='{quoted}'\n"));
}

/// The file that `--write-kubeconfig` names. It is removed when this is dropped.
struct PublishedKubeconfig<'a>(&'a Path);

impl<'a> PublishedKubeconfig<'a> {
    /// Removes the file of an earlier `serve`, since scripts take its presence to mean that the cluster is ready.
    fn reserve(path: &'a Path) -> Result<Self> {
        if !path.exists() {
            return Ok(Self(path));
        }

        let refusal = Error::input(format!("{} exists, and is not a kubeconfig that kwok-sim wrote", path.display()));
        if !is_replaceable(path) {
            return Err(refusal);
        }
        fs::remove_file(path).map_err(|error| refusal.with_source(error))?;
        Ok(Self(path))
    }

    fn write(&self, content: &str) -> Result<()> {
        let path = self.0;
        write_atomically(path, content)
            .map_err(|error| Error::input(format!("cannot write {}", path.display())).because(error))?;

        info!(?path, "wrote the kubeconfig");
        Ok(())
    }
}

impl Drop for PublishedKubeconfig<'_> {
    fn drop(&mut self) {
        _ = fs::remove_file(self.0);
    }
}

/// Whether this is an empty file, or a kubeconfig whose only context is kwok-sim's.
fn is_replaceable(path: &Path) -> bool {
    if !path.is_file() {
        return false;
    }
    let Ok(bytes) = text::read_bytes(path, text::MAX_FILE_BYTES) else { return false };

    let config: serde_json::Value = serde_json::from_slice(&bytes).unwrap_or_default();
    let is_ours = config["current-context"] == CONTEXT_NAME && config["contexts"][1].is_null();
    bytes.is_empty() || is_ours
}

/// The file has mode 0600 from the start, as every temporary file has.
fn write_atomically(path: &Path, content: &str) -> io::Result<()> {
    let folder = match path.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    };
    fs::create_dir_all(folder)?;

    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(content.as_bytes())?;
    file.persist(path)?;
    Ok(())
}
