//! Removes what a run made. Labels in the cluster are the only ledger, so this also works after the run was killed.
//!
//! It deletes only objects that carry the run's label, each by its uid.

mod finalize;
mod in_use;
mod order;

use std::{collections::HashSet, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use order::Stage;
use parking_lot::Mutex;
use tracing::info;

use crate::{
    api::{Api, Call, Discovery, Failure, Metadata, Query, Resource},
    context::{Activity, Context},
    error::{Error, Result},
    input::duration,
    names::RUN_LABEL,
};

const CONCURRENCY: usize = 64;
/// The pause between two lists grows by this much each round, up to `LONGEST_POLL`.
const POLL_STEP: Duration = Duration::from_millis(100);
const LONGEST_POLL: Duration = Duration::from_secs(1);
/// The controller-manager puts this ConfigMap into every namespace, which shows that one is running.
const ROOT_CA: &str = "kube-root-ca.crt";

pub(crate) struct Sweeper {
    api: Api,
    discovery: Discovery,
    context: Context,
    pub run_id: String,
    resources: Vec<Resource>,
    patience: Duration,
    /// The uids of what has been deleted so far. What those objects own is the run's too.
    deleted: Mutex<HashSet<String>>,
    /// The kind and name of each object that stays for the sake of others.
    spared: Mutex<Vec<String>>,
}

impl Sweeper {
    /// `resources` are all in which the run may have objects.
    /// `patience` is how long the objects of a resource may linger while none of them goes.
    pub fn new(api: &Api, context: &Context, run_id: &str, resources: Vec<Resource>, patience: Duration) -> Self {
        let api = api.without_warnings();
        Self {
            discovery: Discovery::new(api.clone()),
            api,
            context: context.clone(),
            run_id: run_id.to_owned(),
            resources,
            patience,
            deleted: Mutex::default(),
            spared: Mutex::default(),
        }
    }

    /// Removes everything, and returns what had to stay for the sake of others.
    ///
    /// `before_nodes` runs once the pods are gone, which is when the kubelet can stop.
    pub async fn sweep(mut self, before_nodes: impl Future<Output = ()>) -> Result<Vec<String>> {
        self.resources.sort_by_key(Stage::of);
        let first_late = self.resources.partition_point(|resource| Stage::of(resource) < Stage::Nodes);
        let (early, late) = self.resources.split_at(first_late);

        let early_faults = self.remove_each(early, "").await;
        before_nodes.await;
        let early_faults = early_faults?;
        let late_faults = self.remove_each(late, "").await?;

        let mut faults = early_faults.into_iter().chain(late_faults);
        match faults.next() {
            Some(first) => Err(faults.fold(first, Error::detail)),
            None => Ok(self.spared.into_inner()),
        }
    }

    /// Goes on after a resource that is stuck or forbidden, and returns those faults. Fails if the cluster is away.
    async fn remove_each(&self, resources: &[Resource], namespace: &str) -> Result<Vec<Error>> {
        let mut faults = Vec::new();
        for resource in resources {
            match self.remove_all(resource, namespace).await {
                Ok(stuck) => faults.extend(stuck),
                // The resource's CRD is gone, and its objects with it.
                Err(failure) if failure.is(404) => {}
                Err(failure) if failure.is_transient() || failure.is(401) => return Err(failure.into()),
                Err(failure) => faults.push(failure.into()),
            }
        }
        Ok(faults)
    }

    /// Deletes and lists in rounds until the run has no object of the resource. Gives an error if some are stuck.
    async fn remove_all(&self, resource: &Resource, namespace: &str) -> Result<Option<Error>, Failure> {
        let labels = format!("{RUN_LABEL}={}", self.run_id);
        let list = || self.api.list_metadata(Query { resource, namespace, labels: &labels });

        let mut left = list().await?;
        let spared = self.spare_those_in_use(resource, &left).await?;
        let activity = self.context.board.begin(format!("clean up {}", resource.plural), left.len());
        info!(objects = left.len(), "clean up {}", resource.plural);

        let mut fewest = usize::MAX;
        let mut last_progress = self.context.clock.now();
        for round in 0u32.. {
            left.retain(|object| !spared.contains(&object.name));
            let Some(example) = left.first() else { break };

            let now = self.context.clock.now();
            if left.len() < fewest {
                fewest = left.len();
                last_progress = now;
            } else if now > last_progress + self.patience {
                return Ok(Some(stuck(resource, left.len(), example, self.patience)));
            }

            self.delete_round(resource, &left, round == 0, &activity).await?;

            tokio::time::sleep(LONGEST_POLL.min(POLL_STEP * round)).await;
            left = list().await?;
        }
        Ok(None)
    }

    async fn delete_round(
        &self,
        resource: &Resource,
        objects: &[Metadata],
        is_first_round: bool,
        activity: &Activity,
    ) -> Result<(), Failure> {
        // A pod may be terminating with its grace period still to run and no kubelet to end it, so it is deleted again.
        let is_pods = Stage::of(resource) == Stage::Pods;
        let needs_delete = |object: &&Metadata| object.deletion_timestamp.is_none() || (is_pods && is_first_round);

        let delete = async |object: &Metadata| {
            let call = Call::delete(resource, &object.key(), &object.uid, is_pods);
            let answer = self.api.send_with_retries(&call).await;
            activity.advance();
            match answer {
                Err(failure) if !failure.is_gone() => Err(failure),
                _ => Ok(()),
            }
        };
        stream::iter(objects.iter().filter(needs_delete)).map(Ok).try_for_each_concurrent(CONCURRENCY, delete).await?;
        self.deleted.lock().extend(objects.iter().map(|object| object.uid.clone()));

        if is_first_round && Stage::of(resource) == Stage::Namespaces {
            self.finalize_unattended(objects.iter().map(Metadata::key).collect()).await?;
        }
        Ok(())
    }
}

fn stuck(resource: &Resource, count: usize, example: &Metadata, waited: Duration) -> Error {
    let holder = match example.finalizers.as_slice() {
        [] => String::new(),
        finalizers => format!(", held by the finalizer {}", finalizers.join(", ")),
    };

    Error::cluster(format!(
        "{count} {} were still there after {}, such as {}{holder}",
        resource.plural,
        duration::show(waited),
        example.key()
    ))
}
