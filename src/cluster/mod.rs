//! The clusters that load can go to.

mod embedded;

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use embedded::Embedded;

use crate::{api::Access, error::Result};

/// A cluster to run on. One that kwok-sim started stops when its last clone, and the last run on it, is dropped.
#[derive(Clone)]
pub struct Cluster(Arc<Inner>);

struct Inner {
    access: Access,
    kubeconfig: PathBuf,
    origin: Origin,
}

enum Origin {
    Embedded { _server: Embedded },
    Kubeconfig,
}

impl Cluster {
    /// Starts an in-memory API server on a loopback port, with a simple binder in place of a scheduler.
    pub fn embedded() -> Result<Self> {
        let server = Embedded::start(true)?;
        let kubeconfig = server.kubeconfig();
        let access = Access::load(Some(&kubeconfig), None)?.without_proxy();
        Ok(Self(Arc::new(Inner { access, kubeconfig, origin: Origin::Embedded { _server: server } })))
    }

    /// An existing cluster: the file's current context, or the named one. Nothing is contacted yet.
    pub fn from_kubeconfig(path: impl AsRef<Path>, context: Option<&str>) -> Result<Self> {
        Self::existing(Some(path.as_ref()), context)
    }

    /// Without a path, the kubeconfig is found as kubectl finds it.
    pub(crate) fn existing(path: Option<&Path>, context: Option<&str>) -> Result<Self> {
        let kubeconfig = path.map(Path::to_owned).unwrap_or_default();
        Ok(Self(Arc::new(Inner { access: Access::load(path, context)?, kubeconfig, origin: Origin::Kubeconfig })))
    }

    /// A kubeconfig with which another program reaches this cluster.
    pub fn kubeconfig_path(&self) -> &Path {
        &self.0.kubeconfig
    }

    pub(crate) fn access(&self) -> &Access {
        &self.0.access
    }

    /// As the report names it.
    pub(crate) fn kind(&self) -> &'static str {
        match self.0.origin {
            Origin::Embedded { .. } => "embedded",
            Origin::Kubeconfig => "kubeconfig",
        }
    }

    pub(crate) fn is_synthetic(&self) -> bool {
        matches!(self.0.origin, Origin::Embedded { .. })
    }
}

impl fmt::Display for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.origin {
            Origin::Kubeconfig => write!(f, "the cluster at {}", self.access().address()),
            _ => write!(f, "the {} cluster", self.kind()),
        }
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
