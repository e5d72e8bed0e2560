//! The in-memory API server, on threads of its own so that it never holds up the load.

use std::{io, net::SocketAddr, sync::Arc};

use crate::{
    apiserver::{ApiServer, Listener},
    context::Threads,
    credentials::Credentials,
    error::{Error, Result},
};

const MOST_WORKERS: usize = 8;

pub(super) struct Embedded {
    _threads: Threads,
    pub server: Arc<ApiServer>,
    pub address: SocketAddr,
}

impl Embedded {
    pub fn start(credentials: &Credentials, has_binder: bool) -> Result<Self> {
        let workers = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_WORKERS));
        let threads = Threads::start("apiserver", workers)?;
        let serve = || -> io::Result<_> {
            let _inside = threads.handle.enter();
            let (listener, server) = (Listener::bind(credentials)?, ApiServer::start(has_binder));
            let address = listener.address()?;
            listener.spawn(server.clone()).map(|()| (server, address))
        };
        let (server, address) =
            serve().map_err(|error| Error::cluster(format!("cannot start the embedded cluster: {error}")))?;
        Ok(Self { _threads: threads, server, address })
    }
}
