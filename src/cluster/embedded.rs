//! The in-memory API server, on threads of its own so that it never holds up the load.

use std::{io, path::PathBuf};

use tempfile::TempDir;

use crate::{
    apiserver::{ApiServer, Listener},
    context::Threads,
    credentials::Credentials,
    error::{Error, Result},
};

const MOST_WORKERS: usize = 8;

pub(super) struct Embedded {
    _threads: Threads,
    folder: TempDir,
}

impl Embedded {
    pub fn start(has_binder: bool) -> Result<Self> {
        let workers = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_WORKERS));
        let threads = Threads::start("apiserver", workers)?;
        Self::serve(threads, has_binder)
            .map_err(|error| Error::cluster(format!("cannot start the embedded cluster: {error}")))
    }

    fn serve(threads: Threads, has_binder: bool) -> io::Result<Self> {
        let runtime = threads.handle.clone();
        let _inside = runtime.enter();
        let (embedded, credentials) =
            (Self { _threads: threads, folder: TempDir::with_prefix("kwok-sim-")? }, Credentials::generate()?);
        let listener = Listener::bind(&credentials)?;
        credentials.write_kubeconfig(&embedded.kubeconfig(), listener.address()?)?;
        listener.spawn(ApiServer::start(has_binder))?;
        Ok(embedded)
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join("kubeconfig")
    }
}
