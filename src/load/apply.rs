//! One-off objects that a scenario needs, such as a CRD or a PriorityClass. Their requests are in no metric.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Load, Target, target::Chosen};
use crate::{
    api::{Call, Key, Patch, Resource, WithMetadata},
    error::{Error, Result},
    input::duration,
    metrics::{Cause, Scope},
    names::RUN_LABEL,
};

const POLL: Duration = Duration::from_millis(20);
/// For this long after a CRD is established, kube-apiserver holds each create of its kind back by 2 s.
const NEW_DEFINITION_GRACE: Duration = Duration::from_secs(5);

impl Load {
    /// Returns once the objects are usable. One that the run did not make is left as it is.
    pub async fn apply(&self, objects: Vec<Value>, scope: Scope) -> Result<Vec<Target>> {
        let mut targets = Vec::new();
        for object in objects {
            targets.push(self.apply_one(object, scope).await?);
        }
        let definitions = targets.iter().filter(|target| &*target.resource.kind == "CustomResourceDefinition").count();
        if definitions > 0 && !self.is_embedded {
            let activity = self.context.board.begin("wait for CRDs to be served at full speed".into(), definitions);
            tokio::time::sleep(NEW_DEFINITION_GRACE).await;
            activity.set(definitions, definitions);
        }
        Ok(targets)
    }

    async fn apply_one(&self, mut object: Value, scope: Scope) -> Result<Target> {
        let text = |pointer: &str| {
            object.pointer(pointer).and_then(Value::as_str).filter(|text| !text.is_empty()).map(str::to_owned)
        };
        let needed = |pointer: &str| {
            text(pointer)
                .ok_or_else(|| Error::input(format!("an object to apply needs {}", pointer[1..].replace('/', "."))))
        };
        let (name, resource) =
            (needed("/metadata/name")?, self.discovery.resource(&needed("/apiVersion")?, &needed("/kind")?).await?);
        let namespace = self
            .namespace_for(&resource, text("/metadata/namespace").filter(|_| resource.namespaced))?
            .unwrap_or_default();
        if name.contains('/') {
            return Err(Error::input(format!("{name:?} cannot name an object")));
        }
        let key = Key::new(&namespace, &name);
        object.as_object_mut().map(|object| self.stamp.apply(object)).transpose()?;
        let target = self.track(&resource.kind.to_lowercase(), &[], resource.clone(), key.clone()).await?;
        self.prepare_namespace(&namespace).await?;
        let cause = Cause { scope, start: self.context.clock.now(), ..Cause::default() };
        let uid = match self.create_unmeasured(&resource, &key, &object).await? {
            Some(made) => made.uid,
            None => self.reapply(&resource, &key, &object).await?,
        };
        let seen = |state: &mut crate::state::State| {
            state.object(target.table, &key).filter(|it| *it.uid == uid).map(Chosen::of)
        };
        let chosen = self.caught_up(&target, seen).await?;
        self.tracker.edit(|state| state.own_pods_of(target.table, &key, Some(cause)));
        let usable = async {
            while !self.is_usable(&resource, &key).await? {
                tokio::time::sleep(POLL).await;
            }
            Ok(target.selecting(vec![chosen]))
        };
        let timeout = self.limits.wait_timeout;
        tokio::time::timeout(timeout, usable).await.unwrap_or_else(|_| {
            Err(Error::cluster(format!("{target} was not usable after {}", duration::show(timeout))))
        })
    }

    async fn reapply(&self, resource: &Resource, key: &Key, object: &Value) -> Result<String> {
        let existing = self.control.read::<WithMetadata>(&Call::read(resource, key)).await?.metadata;
        if existing.labels.get(RUN_LABEL) == self.stamp.run_id.as_ref() {
            self.control.send_with_retries(&Call::patch(resource, key, Patch::Merge, object)).await?;
        } else {
            self.context.audit.warn(format!("{} {key} was there before this run, and is used as it is", resource.kind));
        }
        Ok(existing.uid)
    }

    async fn is_usable(&self, resource: &Resource, key: &Key) -> Result<bool> {
        match &*resource.kind {
            "Namespace" => self.prepare_namespace(key.name()).await.map(|()| true),
            "CustomResourceDefinition" => {
                let definition: Value = self.control.read(&Call::read(resource, key)).await?;
                let (spec, conditions) = (&definition["spec"], definition["status"]["conditions"].as_array());
                if let Some(refusal) =
                    conditions.into_iter().flatten().find(|it| it["type"] == "NamesAccepted" && it["status"] == "False")
                {
                    return Err(Error::cluster(format!("the names of {key} were not accepted: {}", refusal["reason"])));
                }
                let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
                let Some(version) =
                    spec["versions"].as_array().into_iter().flatten().find(|version| version["served"] == true)
                else {
                    return Ok(true);
                };
                Ok(self
                    .discovery
                    .resource(
                        &format!("{}/{}", text(&spec["group"]), text(&version["name"])),
                        &text(&spec["names"]["kind"]),
                    )
                    .await
                    .is_ok())
            }
            // Admission has a cache of its own, and only a pod can ask it.
            "PriorityClass" => {
                let namespace = self.namespace_for(&Resource::pods(), None)?.unwrap_or_default();
                self.prepare_namespace(&namespace).await?;
                let pod = json!({
                    "metadata": {"generateName": "probe-"},
                    "spec": {"priorityClassName": key.name(), "containers": [{"name": "c", "image": "c"}]},
                });
                let answer = self
                    .control
                    .send(&Call::create(&Resource::pods(), &Key::new(&namespace, "probe"), pod.to_string()).dry_run())
                    .await;
                Ok(!answer.is_err_and(|failure| failure.message.contains("no PriorityClass")))
            }
            _ => Ok(true),
        }
    }
}
