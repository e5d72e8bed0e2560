//! The steps that make or change other objects than the one that a rule fits.

use std::sync::atomic::Ordering;

use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{
    agenda::LONGEST_STREAK,
    play::Play,
    rule::{Event, Rendered, finalizers_of},
};
use crate::{
    api::{Call, Key, Metadata, Patch, Resource},
    error::{Error, Result},
    input::{hex, type_of},
    template::Edit,
};

/// A streak grows by this much at a create, since objects that each create more multiply quickly.
const STREAK_OF_A_CREATE: u32 = LONGEST_STREAK / 10;
/// Objects that each create many multiply faster still, so few may come of the fourth generation or a later one.
const LATE_GENERATION: u32 = 3 * STREAK_OF_A_CREATE;
const MOST_OF_LATE_GENERATIONS: u32 = 2000;
/// A generated name has up to 63 characters, of which the last ten are the hex digits of these random bytes.
const SUFFIX_BYTES: usize = 5;
const LONGEST_PREFIX: usize = 63 - 2 * SUFFIX_BYTES;

/// An object that a step has made up, with the run's stamp.
struct Draft {
    resource: Resource,
    key: Key,
    object: Value,
}

impl Play<'_> {
    pub(super) async fn create(&self, source: &Edit) -> Result<()> {
        let made = match source {
            Edit::Merge(object) => object.clone(),
            Edit::Jq(expression) => expression.project(self.object)?,
        };
        let objects = match made {
            Value::Null => Vec::new(),
            Value::Array(objects) => objects,
            only => vec![only],
        };

        for object in objects {
            self.count_birth()?;
            let draft = self.draft(object).await.map_err(|error| error.at("create"))?;
            self.player.shared.namespaces.prepare(draft.key.namespace()).await?;
            if !self.try_to_create(&draft).await? {
                self.own_namesake(&draft).await?;
            }
        }
        Ok(())
    }

    fn count_birth(&self) -> Result<()> {
        let is_late = self.streak >= LATE_GENERATION;
        if is_late && self.player.late_births.fetch_add(1, Ordering::Relaxed) >= MOST_OF_LATE_GENERATIONS {
            return Err(Error::input("it fires without end, since the objects that it creates make more in turn"));
        }
        Ok(())
    }

    pub(super) async fn apply(&self, rendered: &Rendered) -> Result<()> {
        let object = self.render(rendered)?;
        if object.is_null() {
            return Ok(());
        }

        let draft = self.draft(object).await.map_err(|error| error.at("apply"))?;
        if rendered.subresource.is_none() && self.try_to_create(&draft).await? {
            return Ok(());
        }
        let Some(existing) = self.own_namesake(&draft).await? else {
            let topic = format!("{} could not apply an object that does not exist", self.rule);
            self.player.shared.context.audit.warn_once(&topic, || format!("{} {}", draft.resource.kind, draft.key));
            return Ok(());
        };

        let mut body = draft.object;
        body["metadata"]["uid"] = existing.uid.into();
        let mut call = Call::patch(&draft.resource, &draft.key, rendered.patch, &body);
        call = rendered.subresource.iter().fold(call, |call, name| call.subresource(name.to_string()));
        if matches!(rendered.patch, Patch::Apply) {
            call = call.forced_as("kwok");
        }

        match self.player.api.send_with_retries(&call).await {
            Err(failure) if !failure.is_gone() => Err(failure.into()),
            _ => Ok(()),
        }
    }

    /// An Event that cannot be written draws a warning and no more, as it does from any controller.
    pub(super) async fn record(&self, event: &Event) {
        if let Err(error) = self.write_event(event).await {
            let topic = format!("{} could not record its event", self.rule);
            self.player.shared.context.audit.warn_once(&topic, || error.to_string());
        }
    }

    /// An event that an object has had before raises the count of that Event.
    async fn write_event(&self, Event { r#type, reason, message }: &Event) -> Result<()> {
        let resource = &self.kind.resource;
        let now = format!("{:.0}", Timestamp::now());
        let prefix: String = self.key.name().chars().take(200).collect();
        let digest = hex(&Sha256::digest(format!("{} {type} {reason} {message}", self.uid()))[..8]);
        let namespace = if resource.namespaced { self.key.namespace() } else { "default" };

        let object = json!({
            "apiVersion": "v1", "kind": "Event",
            "metadata": {"name": format!("{}.{digest}", prefix.trim_end_matches(['.', '-'])), "namespace": namespace},
            "involvedObject": {
                "apiVersion": &*resource.api_version, "kind": &*resource.kind,
                "namespace": self.key.namespace(), "name": self.key.name(), "uid": self.uid(),
            },
            "type": r#type, "reason": reason, "message": message,
            "source": {"component": "kwok_controller"}, "count": 1, "firstTimestamp": now, "lastTimestamp": now,
        });
        let draft = self.draft(object).await?;
        if self.try_to_create(&draft).await? {
            return Ok(());
        }

        let earlier: Value = self.player.api.read(&Call::read(&draft.resource, &draft.key)).await?;
        let patch = json!({"count": earlier["count"].as_i64().unwrap_or(1) + 1, "lastTimestamp": now});
        self.player.api.send_with_retries(&Call::patch(&draft.resource, &draft.key, Patch::Merge, &patch)).await?;
        Ok(())
    }

    /// Gives an object its name, its namespace and the run's stamp.
    async fn draft(&self, mut object: Value) -> Result<Draft> {
        let shared = &self.player.shared;
        let (Some(api_version), Some(kind)) = (object["apiVersion"].as_str(), object["kind"].as_str()) else {
            let found = if object.is_object() { "a map without them" } else { type_of(&object) };
            return Err(Error::input(format!("it must give an object with an apiVersion and a kind, not {found}")));
        };
        let resource = shared.discovery.resource(api_version, kind).await?;

        let name = self.name_for(&object["metadata"])?;
        let named = object["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty());
        let inherited = Some(self.key.namespace()).filter(|namespace| !namespace.is_empty());
        let namespace = named.or(inherited).filter(|_| resource.namespaced).map(str::to_owned);
        let namespace = shared.namespaces.resolve(&resource, namespace)?;

        let key = Key::new(namespace.as_deref().unwrap_or_default(), &name);
        json_patch::merge(&mut object, &json!({"metadata": {"name": name, "namespace": namespace}}));
        shared.creations.stamp(&mut object)?;
        self.player.note_finalizers(&resource, finalizers_of(&object));
        Ok(Draft { resource, key, object })
    }

    /// A `generateName` is completed here, so that a create whose answer is lost can be sent again.
    fn name_for(&self, metadata: &Value) -> Result<String> {
        if let Some(name) = metadata["name"].as_str().filter(|name| !name.is_empty()) {
            return Ok(name.to_owned());
        }
        let Some(prefix) = metadata["generateName"].as_str() else {
            return Err(Error::input("the object needs a metadata.name or a metadata.generateName"));
        };

        let prefix: String = prefix.chars().take(LONGEST_PREFIX).collect();
        Ok(format!("{prefix}{}", hex(&rand::random::<[u8; SUFFIX_BYTES]>())))
    }

    /// Says whether the object was created. If not, its name is taken.
    async fn try_to_create(&self, draft: &Draft) -> Result<bool> {
        let shared = &self.player.shared;
        let table = shared.tracker.read(|state| state.find_table(&draft.resource));
        let note_birth = |streak: Option<u32>| {
            let mut births = self.player.births.lock();
            let Some(of_table) = table.and_then(|table| births.get_mut(&table)) else { return };
            match streak {
                Some(streak) => of_table.insert(draft.key.clone(), streak),
                None => of_table.remove(&draft.key),
            };
        };

        // This comes first, since the watch may show the object before the answer comes.
        note_birth(Some(self.streak + STREAK_OF_A_CREATE));
        let created = shared.creations.create(&draft.resource, &draft.key, &draft.object).await;
        if !matches!(created, Ok(Some(_))) {
            note_birth(None);
        }
        Ok(created?.is_some())
    }

    /// The object that has the draft's name, if there is one. It is an error if that is not the run's.
    async fn own_namesake(&self, draft: &Draft) -> Result<Option<Metadata>> {
        let Some(existing) = self.player.api.metadata(&draft.resource, &draft.key).await? else { return Ok(None) };
        if !self.player.lineage.is_own(&existing).await? {
            let message = format!("{} {} is not the run's, so it is left alone", draft.resource.kind, draft.key);
            return Err(Error::cluster(message));
        }
        Ok(Some(existing))
    }
}
