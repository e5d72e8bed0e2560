//! A run's sign that it drives its own nodes, so that the kubelet of `serve` leaves them alone meanwhile.
//!
//! The sign is a Lease, which expires if the run is killed.

use std::time::Duration;

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::{
    api::{Api, Call, Key, Patch, Resource, WithMetadata},
    context::Context,
    names::{LEASE_NAMESPACE, RUN_LABEL},
};

const VALID_FOR: Duration = Duration::from_secs(20);
const RENEW_EVERY: Duration = Duration::from_secs(5);
const CHECK_EVERY: Duration = Duration::from_millis(200);

fn key_of(run_id: &str) -> Key {
    Key::new(LEASE_NAMESPACE, &format!("kwok-sim-run-{run_id}"))
}

fn lease(run_id: &str) -> Value {
    json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": key_of(run_id).name(), "labels": {RUN_LABEL: run_id}},
        "spec": {
            "holderIdentity": run_id,
            "leaseDurationSeconds": VALID_FOR.as_secs(),
            // The server takes exactly six decimals.
            "renewTime": format!("{:.6}", jiff::Timestamp::now()),
        },
    })
}

pub(super) struct Presence {
    api: Api,
    run_id: String,
    uid: String,
}

impl Presence {
    /// `None` if the Lease is refused. A run without nodes needs no right to leases, and one whose pods another
    /// kubelet starts finds that out by itself.
    pub async fn announce(api: &Api, run_id: &str) -> Option<Self> {
        let api = api.without_warnings();
        let key = key_of(run_id);

        let made =
            match api.read::<WithMetadata>(&Call::create(&Resource::leases(), &key, lease(run_id).to_string())).await {
                Err(failure) if failure.is_name_taken() => api.metadata(&Resource::leases(), &key).await.ok()??,
                made => made.ok()?.metadata,
            };
        Some(Self { api, run_id: run_id.to_owned(), uid: made.uid })
    }

    /// Renews the Lease until `stop`, and then deletes it.
    pub async fn keep(self, context: Context, stop: CancellationToken) {
        let key = key_of(&self.run_id);
        let renewing = async {
            loop {
                tokio::time::sleep(RENEW_EVERY).await;
                let renewal = Call::patch(&Resource::leases(), &key, Patch::Merge, &lease(&self.run_id));
                if let Err(failure) = self.api.send_with_retries(&renewal).await {
                    return context
                        .audit
                        .warn(format!("a `serve` on this cluster may take over the run's nodes: {failure}"));
                }
            }
        };
        stop.run_until_cancelled(renewing).await;
        stop.cancelled().await;

        // One attempt, since the cluster may be away, and the Lease expires anyway.
        if let Err(failure) = self.api.send(&Call::delete(&Resource::leases(), &key, &self.uid, false)).await
            && !failure.is_gone()
        {
            context.audit.warn(format!("the run's Lease stays: {failure}"));
        }
    }
}

/// Returns once that run does not drive its nodes: it has ended, has died, or has its kubelet off.
pub(super) async fn absence_of(run_id: &str, api: &Api, context: &Context) {
    let mut version = String::new();
    let mut renewed = context.clock.now();

    while context.clock.now() < renewed + VALID_FOR {
        match api.metadata(&Resource::leases(), &key_of(run_id)).await {
            Ok(None) => return,
            Ok(Some(lease)) if lease.resource_version == version => {}
            Ok(Some(lease)) => {
                version = lease.resource_version;
                renewed = context.clock.now();
            }
            Err(failure) => {
                return context
                    .audit
                    .warn(format!("cannot tell whether the run {run_id} drives its own nodes: {failure}"));
            }
        }
        tokio::time::sleep(CHECK_EVERY).await;
    }
}
