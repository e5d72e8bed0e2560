//! Starting a cluster's parts in order, each once the one before it is ready.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
};

use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::{
    Inner, Origin, Port,
    arguments::Part,
    child::Child,
    embedded::Embedded,
    programs::{self, API_SERVER, ETCD, Launcher, Programs},
    readiness::{self, Waiter},
    workspace::Workspace,
};
use crate::{
    api::Access,
    context::{Threads, spawn_thread},
    error::{Error, Result},
};

/// The API server of a new cluster.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Server {
    /// The in-memory one. It has a binder unless a scheduler is attached.
    Embedded,
    /// The in-memory one, without a binder.
    BareEmbedded,
    /// etcd and kube-apiserver.
    Local,
}

/// What a new cluster has besides its API server.
#[derive(Clone, Debug, Default)]
pub(super) struct Launch {
    pub programs: Programs,
    /// Where the programs' logs outlast the cluster.
    pub log_folder: Option<PathBuf>,
    pub interrupted: CancellationToken,
}

impl Launch {
    /// Blocks until every part is ready to work.
    pub fn start(self, server: Server) -> Result<Inner> {
        // The work is on a thread of its own, since the caller may be inside a runtime.
        let thread = spawn_thread("launch", move || {
            let threads = Threads::start("launch")?;
            threads.handle.block_on(self.start_parts(server))
        })?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    async fn start_parts(self, server: Server) -> Result<Inner> {
        self.check_programs(server)?;
        let config_file = self.programs.scheduler_config.as_deref();
        let scheduler_config = config_file.map(programs::read_scheduler_config).transpose()?;

        info!(?server, "starting a cluster");
        let workspace = Workspace::create(self.log_folder.as_deref())?;
        let launcher = Launcher {
            workspace: &workspace,
            is_embedded: server != Server::Local,
            arguments: &self.programs.arguments,
        };
        // After a failure these are dropped in reverse, so that the programs stop before their server.
        let origin;
        let mut children = Vec::new();
        let mut ports = Vec::new();

        let address: SocketAddr;
        if server == Server::Local {
            let (etcd, socket) = launcher.start_etcd()?;
            children.push(etcd);
            address = programs::free_address()?;
            children.push(launcher.start_api_server(&socket, address)?);
            ports.push((Part::Etcd, Port::Socket(socket)));
            origin = Origin::Local;
        } else {
            let has_binder = server == Server::Embedded && self.programs.scheduler.is_none();
            let embedded = Embedded::start(workspace.credentials(), has_binder)?;
            address = embedded.address;
            origin = Origin::Embedded(embedded);
        }

        let access = workspace.admin_access(address)?;
        let api = readiness::client(&access).await?;
        if server == Server::Local {
            self.waiter(&children).until_api_server_is_ready(&api).await?;
        }
        if let Some(program) = &self.programs.scheduler {
            let access = self.start_scheduler(&launcher, program, scheduler_config.as_ref(), &mut children).await?;
            ports.push((Part::Scheduler, Port::Network(Box::new(access))));
        }
        if let Some(program) = &self.programs.controllers {
            let address = programs::free_address()?;
            children.push(launcher.start_controllers(program, address)?);
            ports.push((Part::Controllers, Port::Network(Box::new(workspace.observer_access(address)?))));
            self.waiter(&children).until_controllers_work(&api).await?;
        }
        info!(%address, "the cluster is ready");

        let kubeconfig = workspace.kubeconfig();
        let other_profiles = scheduler_config.as_ref().map(programs::profiles_without_default).unwrap_or_default();
        Ok(Inner {
            children,
            origin,
            access,
            kubeconfig,
            programs: self.programs,
            ports,
            other_profiles,
            workspace: Some(workspace),
        })
    }

    /// Finds a missing program before any other is started.
    fn check_programs(&self, server: Server) -> Result<()> {
        let Programs { scheduler, scheduler_config, controllers, arguments } = &self.programs;
        if scheduler_config.is_some() && scheduler.is_none() {
            return Err(Error::input("a scheduler configuration needs a scheduler")
                .hint("call scheduler(\"kube-scheduler\") on the builder too"));
        }

        let is_started = |part| match part {
            Part::Etcd | Part::ApiServer => server == Server::Local,
            Part::Scheduler => scheduler.is_some(),
            Part::Controllers => controllers.is_some(),
        };
        arguments.check(is_started).map_err(|error| error.at("--arg"))?;

        if server == Server::Local {
            programs::locate(ETCD.as_ref())?;
            programs::locate(API_SERVER.as_ref())?;
        }
        for program in [scheduler, controllers].into_iter().flatten() {
            programs::locate(program)?;
        }
        Ok(())
    }

    async fn start_scheduler(
        &self,
        launcher: &Launcher<'_>,
        program: &Path,
        config: Option<&Value>,
        children: &mut Vec<Child>,
    ) -> Result<Access> {
        let address = programs::free_address()?;
        children.push(launcher.start_scheduler(program, config, address)?);

        let access = launcher.workspace.observer_access(address)?;
        let scheduler = readiness::client(&access).await?;
        self.waiter(children).until_scheduler_is_ready(&scheduler).await?;
        Ok(access)
    }

    fn waiter<'a>(&'a self, children: &'a [Child]) -> Waiter<'a> {
        Waiter { children, interrupted: &self.interrupted }
    }
}
