//! The `apply` command, for one-off objects such as a CRD or a PriorityClass. Its requests are in no metric.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use tracing::info;

use super::{
    cache::Cache,
    creations::Creations,
    namespaces::Namespaces,
    shared::Shared,
    target::{Chosen, Target},
    writer::Writer,
};
use crate::{
    api::{Api, Call, Discovery, Key, Patch, Resource, WithMetadata},
    context::Context,
    error::{Error, Result},
    input::duration,
    metrics::Scope,
    state::{State, Tracker},
};

const POLL: Duration = Duration::from_millis(20);
/// For this long after a CRD is established, kube-apiserver holds each create of its kind back by 2 s.
const NEW_DEFINITION_GRACE: Duration = Duration::from_secs(5);

pub(crate) struct Applier {
    context: Context,
    control: Api,
    tracker: Arc<Tracker>,
    discovery: Arc<Discovery>,
    cache: Arc<Cache>,
    writer: Arc<Writer>,
    creations: Arc<Creations>,
    namespaces: Arc<Namespaces>,
    wait_timeout: Duration,
    /// The embedded server serves a new CRD at full speed at once.
    is_embedded: bool,
}

impl Applier {
    pub(super) fn new(shared: &Shared, is_embedded: bool) -> Self {
        Self {
            context: shared.context.clone(),
            control: shared.control.clone(),
            tracker: shared.tracker.clone(),
            discovery: shared.discovery.clone(),
            cache: shared.cache.clone(),
            writer: shared.writer.clone(),
            creations: shared.creations.clone(),
            namespaces: shared.namespaces.clone(),
            wait_timeout: shared.wait_timeout,
            is_embedded,
        }
    }

    /// Returns once the objects are usable. One that the run did not make is left as it is.
    pub async fn apply(&self, objects: Vec<Value>, scope: Scope) -> Result<Vec<Target>> {
        let mut targets = Vec::new();
        for object in objects {
            targets.push(self.apply_one(object, scope).await?);
        }

        let definitions = targets.iter().filter(|target| &*target.resource.kind == "CustomResourceDefinition").count();
        if definitions > 0 && !self.is_embedded {
            info!("wait for CRDs to be served at full speed");
            let activity = self.context.board.begin("wait for CRDs to be served at full speed".into(), definitions);
            tokio::time::sleep(NEW_DEFINITION_GRACE).await;
            activity.set(definitions, definitions);
        }
        Ok(targets)
    }

    async fn apply_one(&self, mut object: Value, scope: Scope) -> Result<Target> {
        let name = required_text(&object, "/metadata/name")?;
        let api_version = required_text(&object, "/apiVersion")?;
        let kind = required_text(&object, "/kind")?;
        let resource = self.discovery.resource(api_version, kind).await?;

        let key = self.key_of(&object, &resource, name)?;
        self.creations.stamp(&mut object)?;
        let target = self.cache.track(&resource.kind.to_lowercase(), &[], resource.clone(), key.clone()).await?;
        info!("apply {target}");

        self.namespaces.prepare(key.namespace()).await?;
        let cause = self.writer.cause_now(scope);
        let uid = match self.creations.create(&resource, &key, &object).await? {
            Some(created) => created.uid,
            None => self.reapply(&resource, &key, &object).await?,
        };

        let shown = |state: &mut State| {
            let seen = state.object(target.table, &key)?;
            (*seen.uid == uid).then(|| Chosen::of(seen))
        };
        let chosen = self.cache.caught_up(&target, shown).await?;
        self.tracker.edit(|state| state.own_pods_of(target.table, &key, Some(cause)));

        self.wait_until_usable(&target, &key).await?;
        Ok(target.selecting(vec![chosen]))
    }

    fn key_of(&self, object: &Value, resource: &Resource, name: &str) -> Result<Key> {
        // Like kubectl, this passes over the namespace of a cluster-scoped object.
        let named = if resource.namespaced { text(object, "/metadata/namespace") } else { None };
        let namespace = self.namespaces.resolve(resource, named.map(str::to_owned))?;

        if name.contains('/') {
            return Err(Error::input(format!("{name:?} cannot name an object")));
        }
        Ok(Key::new(&namespace.unwrap_or_default(), name))
    }

    /// Patches an object that exists already, if the run made it. Gives its uid.
    async fn reapply(&self, resource: &Resource, key: &Key, object: &Value) -> Result<String> {
        let existing = self.control.read::<WithMetadata>(&Call::read(resource, key)).await?.metadata;

        if self.creations.is_own(&existing) {
            self.control.send_with_retries(&Call::patch(resource, key, Patch::Merge, object)).await?;
        } else {
            self.context.audit.warn(format!("{} {key} was there before this run, and is used as it is", resource.kind));
        }
        Ok(existing.uid)
    }

    async fn wait_until_usable(&self, target: &Target, key: &Key) -> Result<()> {
        let polling = async {
            while !self.is_usable(&target.resource, key).await? {
                tokio::time::sleep(POLL).await;
            }
            Ok(())
        };

        let Ok(outcome) = tokio::time::timeout(self.wait_timeout, polling).await else {
            let waited = duration::show(self.wait_timeout);
            return Err(Error::cluster(format!("{target} was not usable after {waited}")));
        };
        outcome
    }

    async fn is_usable(&self, resource: &Resource, key: &Key) -> Result<bool> {
        match &*resource.kind {
            "Namespace" => {
                self.namespaces.prepare(key.name()).await?;
                Ok(true)
            }
            "CustomResourceDefinition" => self.is_served(resource, key).await,
            "PriorityClass" => self.is_known_to_admission(key.name()).await,
            _ => Ok(true),
        }
    }

    /// Whether discovery lists the kind of a CRD.
    async fn is_served(&self, definitions: &Resource, key: &Key) -> Result<bool> {
        let definition: Value = self.control.read(&Call::read(definitions, key)).await?;

        for condition in definition["status"]["conditions"].as_array().into_iter().flatten() {
            if condition["type"] == "NamesAccepted" && condition["status"] == "False" {
                return Err(Error::cluster(format!("the names of {key} were not accepted: {}", condition["reason"])));
            }
        }

        let mut versions = definition["spec"]["versions"].as_array().into_iter().flatten();
        let Some(served) = versions.find(|version| version["served"] == true) else { return Ok(true) };

        let group = text(&definition, "/spec/group").unwrap_or_default();
        let version = text(served, "/name").unwrap_or_default();
        let kind = text(&definition, "/spec/names/kind").unwrap_or_default();
        let found = self.discovery.resource(&format!("{group}/{version}"), kind).await;
        Ok(found.is_ok())
    }

    /// Admission has its own cache of priority classes, and only the dry run of a pod can ask it.
    async fn is_known_to_admission(&self, priority_class: &str) -> Result<bool> {
        let pods = Resource::pods();
        let namespace = self.namespaces.resolve(&pods, None)?.unwrap_or_default();
        self.namespaces.prepare(&namespace).await?;

        let pod = json!({
            "metadata": {"generateName": "probe-"},
            "spec": {"priorityClassName": priority_class, "containers": [{"name": "c", "image": "c"}]},
        });
        let probe = Call::create(&pods, &Key::new(&namespace, "probe"), pod.to_string()).dry_run();

        let answer = self.control.send(&probe).await;
        let is_unknown = answer.is_err_and(|failure| failure.message.contains("no PriorityClass"));
        Ok(!is_unknown)
    }
}

/// The text at a JSON pointer, unless it is missing or empty.
fn text<'a>(object: &'a Value, pointer: &str) -> Option<&'a str> {
    let text = object.pointer(pointer)?.as_str()?;
    (!text.is_empty()).then_some(text)
}

fn required_text<'a>(object: &'a Value, pointer: &str) -> Result<&'a str> {
    text(object, pointer).ok_or_else(|| {
        let field = pointer[1..].replace('/', ".");
        Error::input(format!("an object to apply needs {field}"))
    })
}
