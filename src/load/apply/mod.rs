//! The `apply` command, for one-off objects such as a CRD or a PriorityClass. Its requests are in no metric.

pub(crate) mod export;
mod name;
mod quota;
mod usable;

use std::sync::Arc;

use export::Owners;
use serde_json::Value;
use tokio::time::Instant;
use tracing::info;
use usable::{Usability, Wait};

use super::{
    cache::Cache,
    creations::Creations,
    namespaces::Namespaces,
    shared::{Shared, Surroundings},
    target::{Chosen, Target},
    writer::Writer,
};
use crate::{
    api::{Api, Call, Discovery, Key, Metadata, Patch, Resource, WithMetadata},
    context::Audit,
    error::{Error, Result},
    input::yaml::{Manifest, Manifests, Origin},
    metrics::Scope,
    state::{State, Tracker},
};

/// How many names are tried for a `generateName`, as in kube-apiserver.
const NAME_ATTEMPTS: usize = 8;

/// What other objects may need an object for.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Namespace,
    Definition,
    PriorityClass,
    Quota,
    Other,
}

impl Role {
    /// A custom resource may have one of these kinds too, so the group counts.
    fn of(object: &Value) -> Self {
        let group = text(object, "/apiVersion").split_once('/').map_or("", |(group, _version)| group);
        match (group, text(object, "/kind")) {
            ("", "Namespace") => Self::Namespace,
            ("", "ResourceQuota") => Self::Quota,
            ("apiextensions.k8s.io", "CustomResourceDefinition") => Self::Definition,
            ("scheduling.k8s.io", "PriorityClass") => Self::PriorityClass,
            _ => Self::Other,
        }
    }

    /// Objects are applied in the order of this number, and otherwise in the order in which they were given.
    fn turn(self) -> u8 {
        match self {
            Self::Namespace => 0,
            Self::Definition => 1,
            Self::PriorityClass | Self::Quota | Self::Other => 2,
        }
    }
}

/// An object that is ready to be sent.
struct Pending {
    /// Its position among the objects of the call.
    position: usize,
    origin: Origin,
    role: Role,
    object: Value,
    owners: Owners,
}

/// An object as the cluster has it after the apply.
struct Stored {
    metadata: Metadata,
    is_own: bool,
}

struct Applied {
    position: usize,
    key: Key,
    /// The selection of this one object.
    target: Target,
}

pub(crate) struct Applier {
    audit: Arc<Audit>,
    control: Api,
    tracker: Arc<Tracker>,
    discovery: Arc<Discovery>,
    cache: Arc<Cache>,
    writer: Arc<Writer>,
    creations: Arc<Creations>,
    namespaces: Arc<Namespaces>,
    usability: Usability,
}

impl Applier {
    pub(super) fn new(shared: &Shared, is_embedded: bool) -> Self {
        Self {
            audit: shared.context.audit.clone(),
            control: shared.control.clone(),
            tracker: shared.tracker.clone(),
            discovery: shared.discovery.clone(),
            cache: shared.cache.clone(),
            writer: shared.writer.clone(),
            creations: shared.creations.clone(),
            namespaces: shared.namespaces.clone(),
            usability: Usability::new(shared, is_embedded),
        }
    }

    /// Applies objects of kwok-sim's own making, which need no controller to become usable.
    pub async fn apply(&self, objects: Vec<Value>, scope: Scope) -> Result<Vec<Target>> {
        let mut manifests = Manifests::default();
        manifests.add_table(objects.into())?;
        self.apply_manifests(manifests.into_vec(), Surroundings::default(), scope).await
    }

    /// Returns once the objects are usable, with a target for each. One that the run did not make is left as it is.
    pub async fn apply_manifests(
        &self,
        manifests: Vec<Manifest>,
        surroundings: Surroundings,
        scope: Scope,
    ) -> Result<Vec<Target>> {
        let pending = manifests.into_iter().enumerate().map(|(position, manifest)| self.prepare(position, manifest));
        let mut pending: Vec<Pending> = pending.collect::<Result<_>>()?;
        pending.sort_by_key(|pending| pending.role.turn());

        let mut applied = Vec::new();
        for batch in pending.chunk_by(|a, b| a.role == b.role) {
            applied.extend(self.apply_batch(batch, surroundings, scope).await?);
        }

        applied.sort_by_key(|applied| applied.position);
        Ok(applied.into_iter().map(|applied| applied.target).collect())
    }

    fn prepare(&self, position: usize, manifest: Manifest) -> Result<Pending> {
        let Manifest { mut object, origin } = manifest;
        let owners = export::detach(&mut object);
        self.creations.stamp(&mut object).map_err(|error| origin.mark(error))?;
        Ok(Pending { position, origin, role: Role::of(&object), object, owners })
    }

    /// Sends objects of one role, and only then waits for them, so that they share the wait.
    async fn apply_batch(&self, batch: &[Pending], surroundings: Surroundings, scope: Scope) -> Result<Vec<Applied>> {
        let mut applied = Vec::new();
        for pending in batch {
            let outcome = self.apply_one(pending, scope).await;
            applied.push(outcome.map_err(|error| pending.origin.mark(error))?);
        }

        let wait = Wait { role: batch[0].role, start: Instant::now(), surroundings };
        for (pending, applied) in batch.iter().zip(&applied) {
            let outcome = self.usability.wait_until_usable(&applied.target, &applied.key, wait).await;
            outcome.map_err(|error| pending.origin.mark(error))?;
        }

        if wait.role == Role::Definition {
            self.usability.wait_out_new_definitions(batch.len()).await;
        }
        Ok(applied)
    }

    async fn apply_one(&self, pending: &Pending, scope: Scope) -> Result<Applied> {
        let object = &pending.object;
        let resource = self.discovery.resource(text(object, "/apiVersion"), text(object, "/kind")).await?;

        // A generated name differs in each run, so the target goes by the prefix, which keeps the plan's hash the same.
        let has_name = !text(object, "/metadata/name").is_empty();
        let name = text(object, if has_name { "/metadata/name" } else { "/metadata/generateName" });
        let given_key = self.key_of(object, &resource, name)?;
        let target = self.cache.track(&resource.kind.to_lowercase(), &[], resource.clone(), given_key.clone()).await?;
        info!("apply {target}");

        self.namespaces.prepare(given_key.namespace()).await?;
        let cause = self.writer.cause_now(scope);
        let stored = if has_name {
            self.store(&resource, &given_key, object).await?
        } else {
            self.create_with_new_name(&resource, &given_key, object).await?
        };

        let key = Key::new(given_key.namespace(), &stored.metadata.name);
        if stored.is_own && pending.owners == Owners::Dropped {
            self.audit.warn(format!("{} {key} is an export, so its ownerReferences are left out", resource.kind));
        }

        let chosen = self.once_shown(&target, &key, &stored.metadata).await?;
        self.tracker.edit(|state| state.own_pods_of(target.table, &key, stored.is_own.then_some(cause)));
        Ok(Applied { position: pending.position, key, target: target.selecting(vec![chosen]) })
    }

    fn key_of(&self, object: &Value, resource: &Resource, name: &str) -> Result<Key> {
        // Like kubectl, this passes over the namespace of a cluster-scoped object.
        let named = text(object, "/metadata/namespace");
        let named = (resource.namespaced && !named.is_empty()).then(|| named.to_owned());
        let namespace = self.namespaces.resolve(resource, named)?;

        if name.contains('/') || name == "." || name == ".." {
            return Err(Error::input(format!("{name:?} cannot name an object")));
        }
        Ok(Key::new(&namespace.unwrap_or_default(), name))
    }

    /// Creates an object, or deals with the one that has its name.
    async fn store(&self, resource: &Resource, key: &Key, object: &Value) -> Result<Stored> {
        // The server checks quotas and a Service's address before the name, so a create alone would not tell.
        match self.control.metadata(resource, key).await {
            Ok(Some(existing)) => return self.reapply(resource, key, object, existing).await,
            Ok(None) => {}
            // A user who may not read the object may still be allowed to create it.
            Err(failure) if failure.is(403) => {}
            Err(failure) => return Err(failure.into()),
        }

        if let Some(metadata) = self.creations.create(resource, key, object).await? {
            return Ok(Stored { metadata, is_own: true });
        }
        let existing = self.control.read::<WithMetadata>(&Call::read(resource, key)).await?;
        self.reapply(resource, key, object, existing.metadata).await
    }

    /// Creates an object whose name starts with that of `prefix`.
    async fn create_with_new_name(&self, resource: &Resource, prefix: &Key, object: &Value) -> Result<Stored> {
        let mut object = object.clone();
        for _ in 0..NAME_ATTEMPTS {
            let key = Key::new(prefix.namespace(), &name::generate(prefix.name()));
            object["metadata"]["name"] = key.name().into();

            if let Some(metadata) = self.creations.create(resource, &key, &object).await? {
                return Ok(Stored { metadata, is_own: true });
            }
        }
        Err(Error::cluster(format!("{NAME_ATTEMPTS} names that were generated from {prefix} were all taken")))
    }

    /// Patches an object that exists already, if it is the run's.
    async fn reapply(&self, resource: &Resource, key: &Key, object: &Value, existing: Metadata) -> Result<Stored> {
        let is_own =
            self.creations.is_own(resource, &existing) || self.is_account_of_own_namespace(resource, key).await?;

        if is_own {
            // The uid keeps the patch from reaching another object that has taken the name since.
            let mut patch = object.clone();
            patch["metadata"]["uid"] = existing.uid.as_str().into();
            self.control.send_with_retries(&Call::patch(resource, key, Patch::Merge, &patch)).await?;
        } else {
            self.audit.warn(format!("{} {key} was there before this run, and is used as it is", resource.kind));
        }
        Ok(Stored { metadata: existing, is_own })
    }

    /// Whether this is the `default` ServiceAccount of a namespace of the run's, which a controller may have made first.
    async fn is_account_of_own_namespace(&self, resource: &Resource, key: &Key) -> Result<bool> {
        if *resource != Resource::service_accounts() || key.name() != "default" {
            return Ok(false);
        }

        let namespaces = Resource::namespaces();
        match self.control.metadata(&namespaces, &Key::new("", key.namespace())).await {
            Ok(namespace) => Ok(namespace.is_some_and(|namespace| self.creations.is_own(&namespaces, &namespace))),
            Err(failure) if failure.is(403) => Ok(false),
            Err(failure) => Err(failure.into()),
        }
    }

    /// Waits for the watch to show the object, or to go past it if it was deleted at once.
    async fn once_shown(&self, target: &Target, key: &Key, stored: &Metadata) -> Result<Chosen> {
        let version: Option<u64> = stored.resource_version.parse().ok();
        let look = |state: &mut State| {
            let seen = state.object(target.table, key).filter(|seen| *seen.uid == stored.uid).map(Chosen::of);
            let has_gone_past = version.is_some_and(|version| state[target.table].newest_version() >= version);
            (seen.is_some() || has_gone_past).then_some(seen)
        };

        if let Some(chosen) = self.cache.caught_up(target, look).await? {
            return Ok(chosen);
        }
        self.audit.warn(format!("{} {key} was deleted as soon as it was applied", target.resource.kind));
        Ok(Chosen { key: key.clone(), uid: stored.uid.as_str().into(), was_terminating: false })
    }
}

/// The text at a JSON pointer, which is empty if there is none.
fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}
