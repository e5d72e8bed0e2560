//! Starting a cluster, and waiting until each of its parts is ready to work.

use std::{net::SocketAddr, path::Path, time::Duration};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::{
    Inner, Origin,
    child::Child,
    embedded::Embedded,
    programs::{self, Launcher, Programs},
};
use crate::{
    api::{Access, Api, Call, Connector, Key, Patience, Resource},
    context::Context,
    credentials::Credentials,
    error::{Error, Result},
};

const START_TIMEOUT: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(50);

/// A cluster that is yet to be started.
#[derive(Clone, Default)]
pub(crate) struct Launch {
    pub is_local: bool,
    pub programs: Programs,
    /// The embedded cluster gets no binder.
    pub is_bare: bool,
    pub interrupted: CancellationToken,
}

impl Launch {
    pub(super) async fn start(self) -> Result<Inner> {
        let Programs { scheduler, scheduler_config, controllers } = &self.programs;
        let servers = ["etcd", "kube-apiserver"].map(Path::new).into_iter().filter(|_| self.is_local);
        servers
            .chain(scheduler.as_deref())
            .chain(controllers.as_deref())
            .try_for_each(|program| programs::locate(program).map(drop))?;
        let config = scheduler_config.as_deref().map(programs::read_scheduler_config).transpose()?;
        let failed = |error| Error::cluster(format!("cannot prepare the cluster: {error}"));
        let (folder, credentials) =
            (TempDir::with_prefix("kwok-sim-").map_err(failed)?, Credentials::generate().map_err(failed)?);
        let launcher = Launcher::new(folder.path(), &credentials, !self.is_local)?;
        let (mut children, origin, address) = if self.is_local {
            launcher.api_server().map(|(children, address)| (Vec::from(children), Origin::Local, address))?
        } else {
            let embedded = Embedded::start(&credentials, scheduler.is_none() && !self.is_bare)?;
            let address = embedded.address;
            (Vec::new(), Origin::Embedded(embedded), address)
        };
        let access_to = |name: &str, address: SocketAddr| {
            credentials.write_kubeconfig(&folder.path().join(name), address).map_err(failed)?;
            Access::load(Some(&folder.path().join(name)), None).map(Access::without_proxy)
        };
        let access = access_to("kubeconfig", address)?;
        let api = client(&access).await?;
        if self.is_local {
            let is_up = async || {
                is_served(&api, "/readyz").await && is_served(&api, "/api/v1/namespaces/kube-node-lease").await
            };
            self.until(&children, is_up).await?;
        }
        if let Some(program) = scheduler {
            let [address] = programs::free_addresses()?;
            children.push(launcher.scheduler(program, config.as_ref(), address)?);
            let scheduler = client(&access_to("scheduler-health", address)?.anonymous()).await?;
            self.until(&children, async || is_served(&scheduler, "/readyz").await).await?;
        }
        if let Some(program) = controllers {
            children.push(launcher.controllers(program)?);
            self.until_controllers_work(&children, &api).await?;
        }
        let kubeconfig = folder.path().join("kubeconfig");
        Ok(Inner { children, origin, access, kubeconfig, programs: self.programs, _folder: Some(folder) })
    }

    /// Waits for the last of `children`.
    async fn until(&self, children: &[Child], is_ready: impl AsyncFn() -> bool) -> Result<()> {
        let deadline = tokio::time::Instant::now() + START_TIMEOUT;
        while !is_ready().await {
            children.iter().try_for_each(Child::check)?;
            if let Some(last) = children.last().filter(|_| tokio::time::Instant::now() > deadline) {
                return Err(last.explain("was not ready within 2m"));
            }
            self.interrupted.run_until_cancelled(tokio::time::sleep(POLL)).await.ok_or_else(Error::interrupted)?;
        }
        Ok(())
    }

    /// The controller-manager calls itself healthy before its caches are full. An empty Deployment that is
    /// first noticed and then collected shows that they are.
    async fn until_controllers_work(&self, children: &[Child], api: &Api) -> Result<()> {
        let (resource, key) = (Resource::apps("Deployment"), Key::new("kube-system", "kwok-sim-probe"));
        let labels = json!({"app": key.name()});
        let template =
            json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "none", "image": "none"}]}});
        let probe = json!({
            "metadata": {"name": key.name()},
            "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template},
        });
        let made: Value = api.read(&Call::create(&resource, &key, probe.to_string())).await?;
        let read = Call::read(&resource, &key);
        self.until(children, async || {
            api.read::<Value>(&read).await.is_ok_and(|it| it["status"]["observedGeneration"].is_number())
        })
        .await?;
        api.send(&Call::delete(&resource, &key, made["metadata"]["uid"].as_str().unwrap_or_default(), false)).await?;
        let left = Call::get("/apis/apps/v1/namespaces/kube-system/replicasets".into());
        self.until(children, async || api.read::<Value>(&left).await.is_ok_and(|list| list["items"] == json!([]))).await
    }
}

async fn client(access: &Access) -> Result<Api> {
    let patience = Patience { request_timeout: Duration::from_secs(10), retry_for: Duration::ZERO };
    let context = Context::on_this_runtime();
    Ok(Connector::new(access).await?.api(1, patience, &context.io, &context))
}

async fn is_served(api: &Api, path: &str) -> bool {
    api.send(&Call::get(path.into())).await.is_ok()
}
