//! The in-memory API server, on threads of its own so that it never holds up the load.

use std::{io, net::SocketAddr, sync::Arc};

use http_body_util::BodyExt;
use tower::{BoxError, ServiceExt};

use crate::{
    api::Transport,
    apiserver::{ApiServer, Direct, Listener},
    context::Threads,
    credentials::Credentials,
    error::{Error, Result},
};

const MOST_WORKERS: usize = 8;

/// The running server. Dropping it stops its threads.
pub(super) struct Embedded {
    threads: Threads,
    pub server: Arc<ApiServer>,
    pub address: SocketAddr,
}

impl Embedded {
    pub fn start(credentials: &Credentials, has_binder: bool) -> Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);

        // The other cores are for the load and for what is under test. Each further worker also costs wake-ups.
        let threads = Threads::start_pool("apiserver", (cores / 2).clamp(1, MOST_WORKERS))?;

        Self::serve(threads, credentials, has_binder)
            .map_err(|error| Error::cluster("cannot start the embedded cluster").because(error))
    }

    pub fn direct_transport(&self) -> Transport {
        let direct = Direct::new(self.server.clone(), self.threads.handle.clone());
        let service = tower::service_fn(move |request| direct.clone().call(request)).map_err(BoxError::from);
        Transport::new(service.map_response(|response| response.map(|body| body.map_err(BoxError::from).boxed())))
    }

    fn serve(threads: Threads, credentials: &Credentials, has_binder: bool) -> io::Result<Self> {
        let runtime = threads.handle.clone();
        let _inside = runtime.enter();

        let listener = Listener::bind(credentials)?;
        let address = listener.address()?;
        let server = ApiServer::start(has_binder);
        listener.spawn(server.clone())?;

        Ok(Self { threads, server, address })
    }
}
