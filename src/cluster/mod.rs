//! The clusters that load can go to.

mod child;
mod embedded;
mod launch;
mod programs;

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

pub(crate) use child::Child;
use embedded::Embedded;
pub(crate) use launch::Launch;
pub(crate) use programs::Programs;

use crate::{
    api::Access,
    apiserver::NO_PROTOBUF,
    context::{Audit, Threads, spawn_thread},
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
    kubeconfig: PathBuf,
    programs: Programs,
    _folder: Option<tempfile::TempDir>,
}

enum Origin {
    Embedded(Embedded),
    Local,
    Kubeconfig { context: Option<String> },
}

impl Cluster {
    /// Starts an in-memory API server on a loopback port, with a simple binder in place of a scheduler.
    pub fn embedded() -> Result<Self> {
        Self::launch(Launch::default())
    }

    /// Starts etcd, kube-apiserver, kube-scheduler and kube-controller-manager on loopback ports, from
    /// `KUBEBUILDER_ASSETS` or `PATH`. Returns once they are ready to work.
    pub fn local() -> Result<Self> {
        Self::launch(Launch { is_local: true, programs: Programs::both(), ..Launch::default() })
    }

    /// An existing cluster: the file's current context, or the named one. Nothing is contacted yet.
    pub fn from_kubeconfig(path: impl AsRef<Path>, context: Option<&str>) -> Result<Self> {
        Self::existing(Some(path.as_ref()), context)
    }

    pub(crate) fn launch(launch: Launch) -> Result<Self> {
        // On a thread of its own, since the caller may be inside a runtime.
        let thread = spawn_thread("launch", || Threads::start("launch", 1)?.handle.block_on(launch.start()))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map(|inner| Self(Arc::new(inner)))
    }

    /// Without a path, the kubeconfig is found as kubectl finds it.
    pub(crate) fn existing(path: Option<&Path>, context: Option<&str>) -> Result<Self> {
        let (access, kubeconfig) = (Access::load(path, context)?, path.map(Path::to_owned).unwrap_or_default());
        let (children, origin, programs) =
            (Vec::new(), Origin::Kubeconfig { context: context.map(str::to_owned) }, Programs::default());
        Ok(Self(Arc::new(Inner { children, origin, access, kubeconfig, programs, _folder: None })))
    }

    /// A kubeconfig with which another program reaches this cluster. For an existing one, the file that was given.
    pub fn kubeconfig_path(&self) -> &Path {
        &self.0.kubeconfig
    }

    pub(crate) fn access(&self) -> &Access {
        &self.0.access
    }

    /// As the report names it.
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

    /// The real programs that are attached. `None` for a cluster that someone else runs.
    pub(crate) fn programs(&self) -> Option<&Programs> {
        (!matches!(self.0.origin, Origin::Kubeconfig { .. })).then_some(&self.0.programs)
    }

    /// What to type to remove a run's objects. `None` for a cluster that goes with the process.
    pub(crate) fn clean_hint(&self, run_id: &str) -> Option<String> {
        let Origin::Kubeconfig { context } = &self.0.origin else { return None };
        let given = [("kubeconfig", self.0.kubeconfig.to_str()), ("context", context.as_deref())];
        let flags = given.into_iter().filter_map(|(flag, value)| {
            Some(format!(" --{flag} {}", shlex::try_quote(value.filter(|value| !value.is_empty())?).ok()?))
        });
        Some(format!("this removes what is left: kwok-sim clean --run {run_id}{}", flags.collect::<String>()))
    }

    pub(crate) fn children(&self) -> &[Child] {
        &self.0.children
    }

    /// Fails if one of its programs has died, or the embedded server has panicked.
    pub(crate) fn check(&self, audit: &Audit) -> Result<()> {
        if let Origin::Embedded(Embedded { server, .. }) = &self.0.origin {
            if server.has_refused_protobuf() {
                audit.warn(format!("a client's request was refused, since {NO_PROTOBUF}"));
            }
            if let Some(panic) = server.first_panic() {
                return Err(panic);
            }
        }
        self.children().iter().try_for_each(Child::check)
    }
}

impl fmt::Display for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(programs) = self.programs() else { return write!(f, "the cluster at {}", self.access().address()) };
        write!(f, "the {} cluster", self.kind())?;
        let attached = [&programs.scheduler, &programs.controllers].into_iter().flatten();
        ["with", "and"]
            .into_iter()
            .zip(attached)
            .try_for_each(|(word, program)| write!(f, " {word} {}", program.display()))
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
