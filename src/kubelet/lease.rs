//! A node's heartbeat. Without one, the controller-manager gives up on the node after about 50 s.

use std::{sync::Arc, time::Duration};

use serde_json::json;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;

use super::Setup;
use crate::{
    api::{Api, Call, Failure, Key, Patch, Resource},
    context::Context,
    error::Error,
    names::RUN_LABEL,
};

const LEASE_SECONDS: u64 = 40;
const RENEW_EVERY: Duration = Duration::from_secs(10);
const CONCURRENCY: usize = 32;

pub(super) struct Leases {
    api: Api,
    context: Context,
    run_id: Option<String>,
    resource: Resource,
    slots: Semaphore,
}

impl Leases {
    pub fn new(setup: &Setup) -> Self {
        Self {
            api: setup.lease_api.clone(),
            context: setup.context.clone(),
            run_id: setup.run_id.clone(),
            resource: Resource::leases(),
            slots: Semaphore::new(CONCURRENCY),
        }
    }

    /// Renews the node's lease while `is_beating`, until the kubelet stops, or the node is gone and its lease with it.
    pub async fn keep(
        self: Arc<Self>,
        node: Key,
        uid: Arc<str>,
        is_beating: watch::Receiver<bool>,
        stop: CancellationToken,
    ) {
        if let Err(failure) = self.renew_until(&node, &uid, is_beating, &stop).await {
            self.context.halt.raise(Error::from(failure).at("the fake kubelet"));
        }
    }

    async fn renew_until(
        &self,
        node: &Key,
        uid: &str,
        mut is_beating: watch::Receiver<bool>,
        stop: &CancellationToken,
    ) -> Result<(), Failure> {
        let (key, clock) = (Key::lease_of(node), self.context.clock);
        let (mut due, mut written) = (clock.now(), None);
        loop {
            let beats = *is_beating.borrow_and_update();
            let turn = async {
                clock.sleep_until(due).await;
                self.slots.acquire().await
            };
            let _slot = tokio::select! {
                biased;
                () = stop.cancelled() => return Ok(()),
                change = is_beating.changed() => match change {
                    Ok(()) => { due = clock.now(); continue }
                    Err(_) => break,
                },
                slot = turn, if beats => slot,
            };
            if clock.now() > due + 2 * RENEW_EVERY {
                self.context
                    .audit
                    .doubt("node leases were renewed over 20 s late, so nodes may have been taken for dead");
            }
            // The first renewal comes at any time, so that nodes made together do not renew together.
            let jitter = if written.is_none() { 0.1..1.0 } else { 0.9..1.0 };
            written = Some(self.write(&key, uid, written.is_some()).await?);
            due = clock.now() + RENEW_EVERY.mul_f64(rand::random_range(jitter));
        }
        // Without a controller-manager, nothing collects the lease of a deleted node.
        let Some(written) = written else { return Ok(()) };
        let _slot = self.slots.acquire().await;
        match self.api.send_with_retries(&Call::delete(&self.resource, &key, &written, false)).await {
            Err(failure) if !failure.is_gone() => Err(failure),
            _ => Ok(()),
        }
    }

    /// Returns the lease's uid.
    async fn write(&self, key: &Key, node_uid: &str, mut exists: bool) -> Result<String, Failure> {
        let mut lease = json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {
                "name": key.name(),
                "ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": key.name(), "uid": node_uid}],
            },
            "spec": {
                "holderIdentity": key.name(),
                "leaseDurationSeconds": LEASE_SECONDS,
                // The server takes exactly six decimals.
                "renewTime": format!("{:.6}", jiff::Timestamp::now()),
            },
        });
        if let Some(run_id) = &self.run_id {
            lease["metadata"]["labels"] = json!({RUN_LABEL: run_id});
        }
        let mut switches = 0..3;
        loop {
            let call = match exists {
                true => Call::patch(&self.resource, key, Patch::Merge, &lease),
                false => Call::create(&self.resource, key, lease.to_string()),
            };
            match self.api.read::<crate::api::WithMetadata>(&call).await {
                Err(failure) if (failure.is(404) || failure.is_name_taken()) && switches.next().is_some() => {
                    exists = !exists
                }
                written => return Ok(written?.metadata.uid),
            }
        }
    }
}
