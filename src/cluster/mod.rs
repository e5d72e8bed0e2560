//! The clusters that load can go to: the embedded one, a local one of real programs, or an existing one.
//!
//! This module owns every child process, and the private folder with a new cluster's credentials and data. It
//! imports `api`, `context`, `apiserver` and the bottom row, and knows nothing of load. Its only lock guards one
//! child's exit status.

mod arguments;
mod builder;
mod child;
mod embedded;
mod launch;
mod log;
mod programs;
mod readiness;
mod workspace;

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

pub(crate) use arguments::Part;
pub use builder::ClusterBuilder;
pub(crate) use child::Child;
use embedded::Embedded;
pub(crate) use launch::Server;
pub(crate) use log::Log;
pub(crate) use programs::{API_SERVER, CONTROLLERS, ETCD, Programs, SCHEDULER};
use workspace::Workspace;

use crate::{
    api::{Access, Transport},
    context::Audit,
    error::Result,
};

/// A cluster to run on. One that kwok-sim started stops when its last clone, and the last run on it, is dropped.
#[derive(Clone)]
pub struct Cluster(Arc<Inner>);

/// Fields are dropped in this order: programs before their server, and both before their folder.
struct Inner {
    children: Vec<Child>,
    origin: Origin,
    access: Access,
    /// It is empty for an existing cluster whose kubeconfig was found as kubectl finds it.
    kubeconfig: PathBuf,
    programs: Programs,
    ports: Vec<(Part, Port)>,
    other_profiles: Vec<String>,
    /// An existing cluster has none.
    workspace: Option<Workspace>,
}

/// Where one of the cluster's programs serves its metrics and profiles.
#[derive(Clone)]
pub(crate) enum Port {
    /// The API server's own, with the cluster's credentials.
    ApiServer,
    Network(Box<Access>),
    Socket(PathBuf),
}

enum Origin {
    Embedded(Embedded),
    Local,
    Kubeconfig { context: Option<String> },
}

impl Cluster {
    /// Starts an in-memory API server on a loopback port, with a simple binder in place of a scheduler.
    pub fn embedded() -> Result<Self> {
        Self::builder().start_embedded()
    }

    /// Starts etcd, kube-apiserver, kube-scheduler and kube-controller-manager on loopback ports, from
    /// `KUBEBUILDER_ASSETS` or `PATH`. Returns once they are ready to work.
    pub fn local() -> Result<Self> {
        Self::builder().scheduler(SCHEDULER).controllers(CONTROLLERS).start_local()
    }

    /// Describes an embedded or local cluster with programs of your choice, such as a real scheduler.
    pub fn builder() -> ClusterBuilder {
        ClusterBuilder::new()
    }

    /// An existing cluster: the file's current context, or the named one. Nothing is contacted yet.
    pub fn from_kubeconfig(path: impl AsRef<Path>, context: Option<&str>) -> Result<Self> {
        Self::existing(Some(path.as_ref()), context)
    }

    /// Without a path, the kubeconfig is found as kubectl finds it.
    pub(crate) fn existing(path: Option<&Path>, context: Option<&str>) -> Result<Self> {
        Ok(Self::new(Inner {
            children: Vec::new(),
            origin: Origin::Kubeconfig { context: context.map(str::to_owned) },
            access: Access::load(path, context)?,
            kubeconfig: path.map(Path::to_owned).unwrap_or_default(),
            programs: Programs::default(),
            ports: Vec::new(),
            other_profiles: Vec::new(),
            workspace: None,
        }))
    }

    fn new(inner: Inner) -> Self {
        Self(Arc::new(inner))
    }

    /// A kubeconfig with which another program reaches this cluster. For an existing one, the file that was given.
    pub fn kubeconfig_path(&self) -> &Path {
        &self.0.kubeconfig
    }

    pub(crate) fn access(&self) -> &Access {
        &self.0.access
    }

    /// A way to the embedded server that needs no connection. Other clusters have none.
    pub(crate) fn direct_transport(&self) -> Option<Transport> {
        let Origin::Embedded(embedded) = &self.0.origin else { return None };
        Some(embedded.direct_transport())
    }

    /// The cluster's kind, as the report names it.
    pub(crate) fn kind(&self) -> &'static str {
        match self.0.origin {
            Origin::Embedded(_) => "embedded",
            Origin::Local => "local",
            Origin::Kubeconfig { .. } => "kubeconfig",
        }
    }

    pub(crate) fn is_synthetic(&self) -> bool {
        matches!(self.0.origin, Origin::Embedded(_))
    }

    /// Whether someone else runs the cluster.
    pub(crate) fn is_shared(&self) -> bool {
        matches!(self.0.origin, Origin::Kubeconfig { .. })
    }

    /// The real programs that are attached. `None` for a cluster that someone else runs.
    pub(crate) fn programs(&self) -> Option<&Programs> {
        if self.is_shared() { None } else { Some(&self.0.programs) }
    }

    /// `None` if kwok-sim has not started the program.
    pub(crate) fn port_of(&self, part: Part) -> Option<Port> {
        if part == Part::ApiServer {
            return matches!(self.0.origin, Origin::Local).then_some(Port::ApiServer);
        }
        self.0.ports.iter().find(|(known, _)| *known == part).map(|(_, port)| port.clone())
    }

    /// The attached scheduler's profiles, if it has no `default-scheduler` among them.
    pub(crate) fn other_profiles(&self) -> &[String] {
        &self.0.other_profiles
    }

    /// The log of a further program that gets this cluster's kubeconfig, and so might print its token.
    pub(crate) fn log_at(&self, path: &Path) -> Log {
        let secrets = self.0.workspace.as_ref().map(Workspace::secrets);
        Log::new(path.to_owned(), secrets.unwrap_or_default())
    }

    /// What to type to remove a run's objects. `None` for a cluster that ends with this process.
    pub(crate) fn clean_hint(&self, run_id: &str) -> Option<String> {
        let Origin::Kubeconfig { context } = &self.0.origin else { return None };

        let kubeconfig = quoted_flag("kubeconfig", self.0.kubeconfig.to_str()).unwrap_or_default();
        let context = quoted_flag("context", context.as_deref()).unwrap_or_default();
        Some(format!("this removes what is left: kwok-sim clean --run {run_id}{kubeconfig}{context}"))
    }

    pub(crate) fn children(&self) -> &[Child] {
        &self.0.children
    }

    /// Passes on the embedded server's notices. Fails if that server has panicked, or one of the programs has died.
    pub(crate) fn check(&self, audit: &Audit) -> Result<()> {
        if let Origin::Embedded(Embedded { server, .. }) = &self.0.origin {
            // The run's own client words a Warning header alike, so a notice that it caused is listed once.
            for notice in server.notices() {
                audit.warn(format!("the server warns: {notice}"));
            }
            if let Some(panic) = server.first_panic() {
                return Err(panic);
            }
        }

        self.children().iter().try_for_each(Child::check)
    }
}

/// A flag for a shell, after a space. `None` if there is no value, or none that a shell could take.
fn quoted_flag(flag: &str, value: Option<&str>) -> Option<String> {
    let value = value.filter(|value| !value.is_empty())?;
    let quoted = shlex::try_quote(value).ok()?;
    Some(format!(" --{flag} {quoted}"))
}

impl fmt::Display for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(programs) = self.programs() else { return write!(f, "the cluster at {}", self.access().address()) };
        write!(f, "the {} cluster", self.kind())?;

        let attached = [&programs.scheduler, &programs.controllers].into_iter().flatten();
        for (word, program) in ["with", "and"].into_iter().zip(attached) {
            write!(f, " {word} {}", program.display())?;
        }
        Ok(())
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
