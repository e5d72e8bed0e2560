//! Waiting until a program that was just started is ready to work.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::child::Child;
use crate::{
    api::{Access, Api, Call, Connector, Key, Patience, Resource},
    context::Context,
    error::{Error, Result},
};

const START_TIMEOUT: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(50);

/// Waits for the last of `children`, and gives up if any of them dies.
pub(super) struct Waiter<'a> {
    pub children: &'a [Child],
    pub interrupted: &'a CancellationToken,
}

impl Waiter<'_> {
    /// The server must also have made the namespace for the nodes' leases.
    pub async fn until_api_server_is_ready(&self, api: &Api) -> Result<()> {
        let is_ready =
            async || is_served(api, "/readyz").await && is_served(api, "/api/v1/namespaces/kube-node-lease").await;
        self.until(is_ready).await?;

        info!("the API server is ready");
        Ok(())
    }

    pub async fn until_scheduler_is_ready(&self, scheduler: &Api) -> Result<()> {
        let is_ready = async || match scheduler.send(&Call::get("/readyz".into())).await {
            // A scheduler before 1.31 has only the older endpoint.
            Err(failure) if failure.is(404) || failure.is(403) => is_served(scheduler, "/healthz").await,
            answer => answer.is_ok(),
        };
        self.until(is_ready).await?;

        info!("the scheduler is ready");
        Ok(())
    }

    /// The controller-manager calls itself healthy before its caches are full. They are known to be full once it
    /// has observed an empty Deployment, and has garbage-collected that Deployment's ReplicaSet.
    pub async fn until_controllers_work(&self, api: &Api) -> Result<()> {
        let deployments = Resource::apps("Deployment");
        let key = Key::new("kube-system", "kwok-sim-probe");
        let probe = empty_deployment(key.name());
        let created: Value = api.read(&Call::create(&deployments, &key, probe.to_string())).await?;

        let read_probe = Call::read(&deployments, &key);
        let is_observed = async || {
            let probe = api.read::<Value>(&read_probe).await;
            probe.is_ok_and(|probe| probe["status"]["observedGeneration"].is_number())
        };
        self.until(is_observed).await?;

        let uid = created["metadata"]["uid"].as_str().unwrap_or_default();
        api.send(&Call::delete(&deployments, &key, uid, false)).await?;

        let list_replica_sets = Call::get("/apis/apps/v1/namespaces/kube-system/replicasets".into());
        let is_collected = async || {
            let list = api.read::<Value>(&list_replica_sets).await;
            list.is_ok_and(|list| list["items"] == json!([]))
        };
        self.until(is_collected).await?;

        info!("the controllers are ready");
        Ok(())
    }

    async fn until(&self, is_ready: impl AsyncFn() -> bool) -> Result<()> {
        let deadline = Instant::now() + START_TIMEOUT;
        while !is_ready().await {
            self.children.iter().try_for_each(Child::check)?;
            if Instant::now() > deadline
                && let Some(awaited) = self.children.last()
            {
                return Err(awaited.explain("was not ready within 2m"));
            }

            let pause = self.interrupted.run_until_cancelled(tokio::time::sleep(POLL));
            pause.await.ok_or_else(Error::interrupted)?;
        }
        Ok(())
    }
}

/// A client that does not retry, since the waits poll.
pub(super) async fn client(access: &Access) -> Result<Api> {
    let patience = Patience { request_timeout: Duration::from_secs(10), retry_for: Duration::ZERO };
    let context = Context::on_this_runtime();
    let connector = Connector::new(access).await?;
    Ok(connector.api(1, patience, &context.io, &context))
}

async fn is_served(api: &Api, path: &str) -> bool {
    api.send(&Call::get(path.into())).await.is_ok()
}

fn empty_deployment(name: &str) -> Value {
    let labels = json!({"app": name});
    let template = json!({
        "metadata": {"labels": labels},
        "spec": {"containers": [{"name": "none", "image": "none"}]},
    });
    json!({
        "metadata": {"name": name},
        "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template},
    })
}
