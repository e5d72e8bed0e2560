//! A run's sign that it drives its own nodes, so that the kubelet of `serve` leaves them alone meanwhile.
//!
//! The sign is a Lease, which expires if the run is killed.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use tokio_util::sync::CancellationToken;
use tracing::debug;

use super::lease;
use crate::{
    api::{Api, Call, Failure, Key, Patch, Resource, WithMetadata},
    context::Context,
    names::LEASE_NAMESPACE,
};

const VALID_FOR: Duration = Duration::from_secs(20);
const RENEW_EVERY: Duration = Duration::from_secs(5);
const CHECK_EVERY: Duration = Duration::from_millis(200);

fn key_of(run_id: &str) -> Key {
    Key::new(LEASE_NAMESPACE, &format!("kwok-sim-run-{run_id}"))
}

fn lease_of(run_id: &str) -> Lease {
    lease::renewed(&key_of(run_id), run_id, VALID_FOR, Some(run_id))
}

pub(super) struct Presence {
    api: Api,
    run_id: String,
    lease_uid: String,
}

impl Presence {
    /// Creates the run's Lease. Returns `None` if that is refused, which is no error.
    ///
    /// A run without nodes needs no right to leases, and one whose pods another kubelet starts finds that out by
    /// itself.
    pub async fn announce(api: &Api, run_id: &str) -> Option<Self> {
        let api = api.without_warnings();
        match create_lease(&api, run_id).await {
            Ok(uid) => Some(Self { api, run_id: run_id.to_owned(), lease_uid: uid? }),
            Err(failure) => {
                debug!("{} failed ({}): going on without the run's Lease", failure.call(), failure.class());
                None
            }
        }
    }

    /// Renews the Lease until `stop`, and then deletes it.
    pub async fn keep(self, context: Context, stop: CancellationToken) {
        if let Some(failure) = stop.run_until_cancelled(self.renew_until_failure()).await {
            debug!("{} failed ({}): the run's Lease will expire", failure.call(), failure.class());
            context.audit.warn(format!("a `serve` on this cluster may take over the run's nodes: {failure}"));
            stop.cancelled().await;
        }

        // One attempt is enough, since the cluster may be away, and the Lease expires anyway.
        let call = Call::delete(&Resource::leases(), &key_of(&self.run_id), &self.lease_uid, false);
        if let Err(failure) = self.api.send(&call).await {
            debug!("{call} failed ({}): not trying again", failure.class());
            if !failure.is_gone() {
                context.audit.warn(format!("the run's Lease may stay: {failure}"));
            }
        }
    }

    async fn renew_until_failure(&self) -> Failure {
        let key = key_of(&self.run_id);
        loop {
            tokio::time::sleep(RENEW_EVERY).await;

            let renewal = Call::patch(&Resource::leases(), &key, Patch::Merge, &lease_of(&self.run_id));
            if let Err(failure) = self.api.send_with_retries(&renewal).await {
                return failure;
            }
        }
    }
}

/// Returns the uid of the run's Lease, which may have existed already. Returns `None` if it then vanished.
async fn create_lease(api: &Api, run_id: &str) -> Result<Option<String>, Failure> {
    let leases = Resource::leases();
    let key = key_of(run_id);

    let call = lease::create(&leases, &key, &lease_of(run_id));
    let metadata = match api.read::<WithMetadata>(&call).await {
        Ok(created) => Some(created.metadata),
        Err(failure) if failure.is_name_taken() => api.metadata(&leases, &key).await?,
        Err(failure) => return Err(failure),
    };
    Ok(metadata.map(|metadata| metadata.uid))
}

/// Returns once that run does not drive its nodes: it has ended, has died, or has its kubelet off.
///
/// A renewal is told by a change of the Lease's version, so the two machines' clocks need not agree.
pub(super) async fn absence_of(run_id: &str, api: &Api, context: &Context) {
    let mut version = String::new();
    let mut renewed_at = context.clock.now();

    while context.clock.now() < renewed_at + VALID_FOR {
        let lease = match api.metadata(&Resource::leases(), &key_of(run_id)).await {
            Ok(Some(lease)) => lease,
            Ok(None) => return,
            Err(failure) => {
                debug!("{} failed ({}): taking that run to be absent", failure.call(), failure.class());
                context.audit.warn(format!("cannot tell whether the run {run_id} drives its own nodes: {failure}"));
                return;
            }
        };

        if lease.resource_version != version {
            version = lease.resource_version;
            renewed_at = context.clock.now();
        }
        tokio::time::sleep(CHECK_EVERY).await;
    }
}
