//! Removing what a run made. Labels in the cluster are the ledger, so this needs nothing from memory.

mod in_use;

use std::{collections::HashSet, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    api::{Api, Call, Discovery, Failure, Key, Metadata, Query, Resource},
    context::Context,
    error::{Error, Result},
    input::duration,
    names::RUN_LABEL,
};

const CONCURRENCY: usize = 64;
const POLL: Duration = Duration::from_millis(100);
/// The controller-manager puts this into every namespace, which shows that one is running.
const ROOT_CA: &str = "kube-root-ca.crt";

/// The order of removal. Owners go before what they would make again.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Owners,
    Others,
    Pods,
    Nodes,
    Leases,
    Accounts,
    Namespaces,
    Definitions,
}

fn stage(resource: &Resource) -> Stage {
    match (&*resource.api_version, &*resource.plural) {
        ("v1", "pods") => Stage::Pods,
        ("v1", "nodes") => Stage::Nodes,
        ("v1", "serviceaccounts") => Stage::Accounts,
        ("v1", "namespaces") => Stage::Namespaces,
        ("coordination.k8s.io/v1", _) => Stage::Leases,
        ("apiextensions.k8s.io/v1", _) => Stage::Definitions,
        ("v1", _) | ("apps/v1", "replicasets" | "controllerrevisions") => Stage::Others,
        _ => Stage::Owners,
    }
}

pub(crate) struct Sweeper {
    api: Api,
    discovery: Discovery,
    context: Context,
    pub run_id: String,
    resources: Vec<Resource>,
    patience: Duration,
    /// The uids of what has been deleted so far. What they own is the run's too.
    deleted: Mutex<HashSet<String>>,
    spared: Mutex<Vec<String>>,
}

impl Sweeper {
    /// `resources` are all in which the run may have objects. `patience` is how long objects may linger with none going.
    pub fn new(api: &Api, context: &Context, run_id: &str, resources: Vec<Resource>, patience: Duration) -> Self {
        let (api, (deleted, spared)) = (api.without_warnings(), Default::default());
        let (discovery, context) = (Discovery::new(api.clone()), context.clone());
        Self { api, discovery, context, run_id: run_id.to_owned(), resources, patience, deleted, spared }
    }

    fn selector(&self) -> String {
        format!("{RUN_LABEL}={}", self.run_id)
    }

    /// Removes everything, and returns what had to stay for the sake of others.
    /// `before_nodes` runs once the pods are gone: the kubelet can stop then.
    pub async fn sweep(mut self, before_nodes: impl Future<Output = ()>) -> Result<Vec<String>> {
        self.resources.sort_by_key(stage);
        let (early, late) =
            self.resources.split_at(self.resources.partition_point(|resource| stage(resource) < Stage::Nodes));
        let early = self.remove_each(early, "").await;
        before_nodes.await;
        let late = match &early {
            Ok(_) => self.remove_each(late, "").await,
            Err(_) => Ok(Vec::new()),
        };
        let mut faults = early?.into_iter().chain(late?);
        faults.next().map_or(Ok(self.spared.into_inner()), |first| Err(faults.fold(first, Error::detail)))
    }

    /// Goes on after a resource that is stuck or forbidden, and returns those faults. Stops if the cluster is away.
    async fn remove_each(&self, resources: &[Resource], namespace: &str) -> Result<Vec<Error>> {
        let mut faults = Vec::new();
        for resource in resources {
            match self.remove_all(resource, namespace).await {
                Ok(stuck) => faults.extend(stuck),
                Err(failure) if failure.is(404) => {}
                Err(failure) if failure.is_transient() || failure.is(401) => return Err(failure.into()),
                Err(failure) => faults.push(failure.into()),
            }
        }
        Ok(faults)
    }

    async fn remove_all(&self, resource: &Resource, namespace: &str) -> Result<Option<Error>, Failure> {
        let (labels, is_namespaces) = (self.selector(), *resource == Resource::namespaces());
        let list = || self.api.list_metadata(Query { resource, namespace, labels: &labels });
        let mut left = list().await?;
        let spared = self.in_use(resource, &left).await?;
        let activity = self.context.board.begin(format!("clean up {}", resource.plural), left.len());
        let (mut fewest, mut last_progress) = (usize::MAX, self.context.clock.now());
        for round in 0u32.. {
            left.retain(|object| !spared.contains(&object.name));
            let Some(example) = left.first() else { break };
            if left.len() < fewest {
                (fewest, last_progress) = (left.len(), self.context.clock.now());
            } else if self.context.clock.now() > last_progress + self.patience {
                return Ok(Some(stuck(resource, left.len(), example, self.patience)));
            }
            // A pod may be terminating with its grace period still to run, and no kubelet to end it.
            let is_pods = stage(resource) == Stage::Pods;
            let to_delete = left.iter().filter(|object| object.deletion_timestamp.is_none() || is_pods && round == 0);
            let deletes = stream::iter(to_delete).map(Ok).try_for_each_concurrent(CONCURRENCY, async |object| {
                let answer =
                    self.api.send_with_retries(&Call::delete(resource, &object.key(), &object.uid, is_pods)).await;
                activity.advance();
                answer.map(drop).or_else(|failure| if failure.is_gone() { Ok(()) } else { Err(failure) })
            });
            deletes.await?;
            self.deleted.lock().extend(left.iter().map(|object| object.uid.clone()));
            if is_namespaces && round == 0 {
                self.finalize_unattended(left.iter().map(Metadata::key).collect()).await?;
            }
            tokio::time::sleep(POLL * round.min(10)).await;
            left = list().await?;
        }
        Ok(None)
    }

    /// Empties and finalizes deleted namespaces of the run, where no controller will.
    pub(super) async fn release_namespaces(mut self, namespaces: &[Key]) -> Result<()> {
        self.resources.retain(|resource| resource.namespaced);
        self.resources.sort_by_key(stage);
        let releases = stream::iter(namespaces).map(Ok).try_for_each_concurrent(CONCURRENCY / 4, async |namespace| {
            if self.is_attended(namespace).await? {
                return Ok(());
            }
            if let Some(fault) = self.remove_each(&self.resources, namespace.name()).await?.pop() {
                return Err(fault);
            }
            Ok(self.finalize(namespace).await?)
        });
        releases.await
    }

    async fn finalize_unattended(&self, namespaces: Vec<Key>) -> Result<(), Failure> {
        let finalize = async |namespace: Key| {
            if self.is_attended(&namespace).await? { Ok(()) } else { self.finalize(&namespace).await }
        };
        stream::iter(namespaces).map(Ok).try_for_each_concurrent(CONCURRENCY, finalize).await
    }

    async fn is_attended(&self, namespace: &Key) -> Result<bool, Failure> {
        for witness in [namespace.name(), "default"] {
            match self.api.metadata(&Resource::config_maps(), &Key::new(witness, ROOT_CA)).await {
                Ok(None) => {}
                Err(failure) if !failure.is(403) => return Err(failure),
                _ => return Ok(true),
            }
        }
        Ok(false)
    }

    /// Without a controller-manager nothing else lets a namespace go.
    async fn finalize(&self, namespace: &Key) -> Result<(), Failure> {
        let resource = Resource::namespaces();
        let attempt = async {
            let mut object: serde_json::Value = self.api.read(&Call::read(&resource, namespace)).await?;
            let is_ours = object["metadata"]["labels"][RUN_LABEL] == *self.run_id
                && object["metadata"]["deletionTimestamp"].is_string();
            if is_ours {
                let others =
                    object["spec"]["finalizers"].as_array().into_iter().flatten().filter(|name| *name != "kubernetes");
                object["spec"] = json!({"finalizers": others.collect::<Vec<_>>()});
                self.api
                    .send_with_retries(&Call::replace(&resource, namespace, &object).subresource("finalize"))
                    .await?;
            }
            Ok(())
        };
        // After a lost race, someone else is at work on the namespace, and the wait for it shows whether that ends.
        let is_settled = |failure: &Failure| failure.is_gone() || failure.is_lost_race();
        attempt.await.or_else(|failure: Failure| if is_settled(&failure) { Ok(()) } else { Err(failure) })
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
