//! A node's heartbeat, which is a Lease. Without one, the controller-manager gives up on the node after about 50 s.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta, OwnerReference},
    jiff::Timestamp,
};
use serde_json::json;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tracing::debug;

use super::Setup;
use crate::{
    api::{Api, Call, Failure, Key, Patch, Resource, WithMetadata},
    context::Context,
    error::Error,
    names::RUN_LABEL,
};

const VALID_FOR: Duration = Duration::from_secs(40);
const RENEW_EVERY: Duration = Duration::from_secs(10);
/// How many writes of leases may be in flight.
const CONCURRENCY: usize = 32;
/// How many times one write may switch between a create and a patch, while others delete and create the lease.
const MAX_SWITCHES: u32 = 3;

/// A Lease that `holder` has just renewed. With `run_id`, it has the label by which that run's clean-up finds it.
pub(super) fn renewed(key: &Key, holder: &str, valid_for: Duration, run_id: Option<&str>) -> Lease {
    let labels = run_id.map(|run_id| BTreeMap::from([(RUN_LABEL.to_owned(), run_id.to_owned())]));
    let metadata = ObjectMeta { name: Some(key.name().to_owned()), labels, ..Default::default() };

    let spec = LeaseSpec {
        holder_identity: Some(holder.to_owned()),
        lease_duration_seconds: Some(valid_for.as_secs() as i32),
        renew_time: Some(MicroTime(Timestamp::now())),
        ..Default::default()
    };
    Lease { metadata, spec: Some(spec) }
}

pub(super) fn create(resource: &Resource, key: &Key, lease: &Lease) -> Call {
    Call::create(resource, key, json!(lease).to_string())
}

/// What the task that keeps one node's lease is given.
pub(super) struct Heartbeat {
    pub node: Key,
    pub node_uid: Arc<str>,
    /// Whether the lease is to be renewed. The channel closes when the node is gone.
    pub is_beating: watch::Receiver<bool>,
    pub stop: CancellationToken,
}

/// What the tasks that keep the leases share.
pub(super) struct Leases {
    api: Api,
    context: Context,
    run_id: Option<String>,
    resource: Resource,
    /// A permit is held for one write with its retries.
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

    /// Renews a node's lease until the kubelet stops, or deletes it when the node is gone. A failure halts the run.
    pub async fn keep(self: Arc<Self>, heartbeat: Heartbeat) {
        if let Err(failure) = self.renew_until_end(heartbeat).await {
            self.context.halt.raise(Error::from(failure).at("the fake kubelet"));
        }
    }

    async fn renew_until_end(&self, mut heartbeat: Heartbeat) -> Result<(), Failure> {
        let key = Key::lease_of(&heartbeat.node);
        let clock = self.context.clock;
        let mut due = clock.now();
        let mut lease_uid = None;

        loop {
            let is_beating = *heartbeat.is_beating.borrow_and_update();
            let turn = async {
                clock.sleep_until(due).await;
                self.slots.acquire().await
            };
            let _slot = tokio::select! {
                biased;
                () = heartbeat.stop.cancelled() => return Ok(()),
                change = heartbeat.is_beating.changed() => {
                    let is_node_gone = change.is_err();
                    if is_node_gone {
                        break;
                    }
                    due = clock.now();
                    continue;
                }
                slot = turn, if is_beating => slot,
            };

            if clock.now() > due + 2 * RENEW_EVERY {
                let warning = "node leases were renewed over 20 s late, so nodes may have been taken for dead";
                self.context.audit.doubt(warning);
            }

            let exists = lease_uid.is_some();
            lease_uid = Some(self.write(&key, &heartbeat.node_uid, exists).await?);

            // The first renewal comes at any time, so that nodes made together do not renew together.
            let jitter = if exists { 0.9..1.0 } else { 0.1..1.0 };
            due = clock.now() + RENEW_EVERY.mul_f64(rand::random_range(jitter));
        }

        // Without a controller-manager, nothing collects the lease of a deleted node.
        match lease_uid {
            Some(uid) => self.delete(&key, &uid).await,
            None => Ok(()),
        }
    }

    /// Patches the lease if it is thought to exist, and else creates it. Returns its uid.
    async fn write(&self, key: &Key, node_uid: &str, mut exists: bool) -> Result<String, Failure> {
        let lease = node_lease(key, node_uid, self.run_id.as_deref());
        let mut switches = 0;

        loop {
            let call = if exists {
                Call::patch(&self.resource, key, Patch::Merge, &lease)
            } else {
                create(&self.resource, key, &lease)
            };
            let failure = match self.api.read::<WithMetadata>(&call).await {
                Ok(written) => return Ok(written.metadata.uid),
                Err(failure) => failure,
            };

            let was_wrong_verb = failure.is(404) || failure.is_name_taken();
            if !was_wrong_verb || switches == MAX_SWITCHES {
                return Err(failure);
            }
            debug!("{call} failed ({}): switching between create and patch", failure.class());
            switches += 1;
            exists = !exists;
        }
    }

    async fn delete(&self, key: &Key, uid: &str) -> Result<(), Failure> {
        let _slot = self.slots.acquire().await;
        let call = Call::delete(&self.resource, key, uid, false);

        match self.api.send_with_retries(&call).await {
            Ok(_) => Ok(()),
            Err(failure) if failure.is_gone() => {
                debug!("{call} failed ({}): the lease is already gone", failure.class());
                Ok(())
            }
            Err(failure) => Err(failure),
        }
    }
}

/// A node's lease has the node's name, and the node as its holder and its owner.
fn node_lease(key: &Key, node_uid: &str, run_id: Option<&str>) -> Lease {
    let owner = OwnerReference {
        api_version: "v1".to_owned(),
        kind: "Node".to_owned(),
        name: key.name().to_owned(),
        uid: node_uid.to_owned(),
        ..Default::default()
    };

    let mut lease = renewed(key, key.name(), VALID_FOR, run_id);
    lease.metadata.owner_references = Some(vec![owner]);
    lease
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In a merge patch, a null for an unset field would erase that field.
    #[test]
    fn a_node_lease_has_only_the_fields_that_are_set() {
        let lease = json!(node_lease(&Key::new("ns", "n"), "u", Some("r")));
        let expected = json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {
                "name": "n",
                "labels": {RUN_LABEL: "r"},
                "ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": "n", "uid": "u"}],
            },
            "spec": {"holderIdentity": "n", "leaseDurationSeconds": 40, "renewTime": lease["spec"]["renewTime"]},
        });
        assert_eq!(lease, expected);
    }
}
