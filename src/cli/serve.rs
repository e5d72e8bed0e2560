//! `kwok-sim serve`.

use std::{
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use clap::Args;

use super::{
    Exit, Switch,
    cluster::{Choice, ClusterFlags},
    console::Console,
    parse_duration,
    signals::Signals,
};
use crate::{
    credentials::CONTEXT_NAME,
    error::{Error, Result},
    kubelet::Behaviour,
    request::Limits,
    run::{Connection, Stage, watch_over},
    schedule::Delay,
};

#[derive(Args)]
pub(super) struct Flags {
    /// Where to put a kubeconfig once the cluster is ready. It is removed at the end
    #[arg(long, value_name = "FILE")]
    write_kubeconfig: Option<PathBuf>,
    /// The API server alone: no kubelet, binder or other program
    #[arg(long, conflicts_with_all = ["with", "kubelet_start"])]
    bare: bool,
    /// With off, the cluster has no fake kubelet [default: on]
    #[arg(long, value_name = "on|off", hide_possible_values = true)]
    kubelet: Option<Switch>,
    /// How long the fake kubelet takes to start a pod [default: 0s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    kubelet_start: Option<Duration>,
    #[command(flatten)]
    cluster: ClusterFlags,
}

/// The kubeconfig that was asked for. It goes with the cluster.
struct Published<'a>(&'a Path);

impl<'a> Published<'a> {
    /// A file from an earlier `serve` goes now, so that nobody takes it for the sign of readiness.
    fn reserve(path: &'a Path) -> Result<Self> {
        let is_ours = |bytes: &[u8]| {
            let config: serde_json::Value = serde_json::from_slice(bytes).unwrap_or_default();
            bytes.is_empty() || config["current-context"] == CONTEXT_NAME && config["contexts"][1].is_null()
        };
        if path.exists()
            && !(path.is_file()
                && std::fs::read(path).is_ok_and(|bytes| is_ours(&bytes))
                && std::fs::remove_file(path).is_ok())
        {
            return Err(Error::input(format!(
                "{} exists, and is not a kubeconfig that kwok-sim wrote",
                path.display()
            )));
        }
        Ok(Self(path))
    }

    /// A temporary file has mode 0600 from the start.
    fn write(&self, content: &str) -> Result<()> {
        let write = || {
            let folder = self.0.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
            let mut file = std::fs::create_dir_all(folder).and_then(|()| tempfile::NamedTempFile::new_in(folder))?;
            file.write_all(content.as_bytes())?;
            file.persist(self.0).map(drop).map_err(std::io::Error::from)
        };
        write().map_err(|error| Error::input(format!("cannot write {}: {error}", self.0.display())))
    }
}

impl Drop for Published<'_> {
    fn drop(&mut self) {
        _ = std::fs::remove_file(self.0);
    }
}

pub(super) fn run(flags: &Flags, console: &Console) -> Result<Exit> {
    let published = flags.write_kubeconfig.as_deref().map(Published::reserve).transpose()?;
    let signals = Signals::install(console)?;
    let cluster = flags.cluster.open(Choice::Embedded, flags.bare, &signals)?;
    let stage = Stage::new(console.warnings())?;
    let context = &stage.context;
    let serve = async {
        let connection =
            Connection::open(&cluster, context, Limits::default(), None, flags.cluster.allow_real_nodes).await?;
        let behaviour =
            Behaviour { start: Delay::exactly(flags.kubelet_start.unwrap_or_default()), ..Behaviour::default() };
        let has_kubelet = !flags.bare && flags.kubelet != Some(Switch::Off);
        let _kubelet = if has_kubelet { Some(connection.kubelet(behaviour).await?) } else { None };
        if let Some(published) = &published {
            published.write(&cluster.access().to_kubeconfig()?)?;
        }
        console.log(&format!(
            "serving {cluster}{}, until interrupted",
            if has_kubelet { ", with the fake kubelet" } else { "" }
        ));
        let kubeconfig = flags.write_kubeconfig.as_deref().unwrap_or(cluster.kubeconfig_path());
        if let Ok(path) = std::path::absolute(kubeconfig) {
            console.result(&format!("export KUBECONFIG='{}'\n", path.display().to_string().replace('\'', r"'\''")));
        }
        Err(watch_over(&cluster, &[], context).await)
    };
    signals.attend_to(&stage, context.halt.guard(serve))
}
