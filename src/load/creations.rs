//! Remembers in which resources the run has created objects, and makes the creates that are in no metric.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::task::TaskTracker;

use super::{
    adoption::Adopter,
    cleanup::{Places, Sweeper},
};
use crate::{
    api::{Api, Call, Failure, Key, Metadata, Resource, Retryable, WithMetadata, retry},
    context::{Audit, Context, joined},
    error::Result,
    names::RUN_LABEL,
    state::{Creation, LostAttempts, Tracker},
    template::Stamp,
};

/// Clean-up waits at least this long for an object to go, since the namespace controller alone idles for 5 s first.
const LEAST_CLEANUP_PATIENCE: Duration = Duration::from_secs(20);
const MOST_CLEANUP_PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Creations {
    context: Context,
    control: Api,
    tracker: Arc<Tracker>,
    stamp: Stamp,
    cleanup_patience: Duration,
    /// The resources that clean-up must look in.
    places: Mutex<Places>,
    /// These creates must be over before clean-up looks for their objects.
    in_flight: TaskTracker,
}

impl Creations {
    pub(super) fn new(
        context: Context,
        control: Api,
        tracker: Arc<Tracker>,
        stamp: Stamp,
        wait_timeout: Duration,
    ) -> Self {
        let cleanup_patience = wait_timeout.clamp(LEAST_CLEANUP_PATIENCE, MOST_CLEANUP_PATIENCE);
        Self {
            context,
            control,
            tracker,
            stamp,
            cleanup_patience,
            places: Mutex::default(),
            in_flight: TaskTracker::new(),
        }
    }

    /// Notes a resource for clean-up. This must come before anything is created in it.
    pub fn note_resource(&self, resource: &Resource) {
        self.places.lock().add(resource);
    }

    /// Gives an object the run's labels.
    pub fn stamp(&self, object: &mut Value) -> Result<()> {
        if let Some(object) = object.as_object_mut() {
            self.stamp.apply(object)?;
        }
        Ok(())
    }

    /// Whether the run has created this object. The label alone does not tell, since a copy has it too.
    pub fn is_own(&self, resource: &Resource, object: &Metadata) -> bool {
        let label = object.labels.get(RUN_LABEL);
        if self.stamp.run_id.is_none() {
            return label.is_none();
        }

        let key = object.key();
        let has_label = label == self.stamp.run_id.as_ref();
        self.tracker
            .read(|state| state.has_made(&key, &object.uid) || (has_label && state.may_have_made(&resource.kind, &key)))
    }

    /// Fails if a new workload with this selector would take over objects of others.
    pub(super) async fn refuse_adoption(&self, resource: &Resource, key: &Key, selector: &Value) -> Result<()> {
        let Some(run_id) = &self.stamp.run_id else { return Ok(()) };
        Adopter { resource, key, selector }.refuse_if_harmful(&self.control, run_id).await
    }

    /// Creates an object that is stamped already. `None` means that the name is taken.
    pub async fn create(&self, resource: &Resource, key: &Key, object: &Value) -> Result<Option<Metadata>> {
        self.refuse_adoption(resource, key, &object["spec"]["selector"]).await?;
        self.note_resource(resource);

        let create = Create {
            control: self.control.clone(),
            audit: self.context.audit.clone(),
            tracker: self.tracker.clone(),
            run_id: self.stamp.run_id.clone(),
            resource: resource.clone(),
            key: key.clone(),
            call: Call::create(resource, key, object.to_string()),
            lost: LostAttempts::default(),
        };

        // The create has a task of its own, so that an interrupt cannot hide it from clean-up.
        let creating = self.context.halt.on_panic(create.run());
        let answer = joined(self.in_flight.spawn_on(creating, &self.context.background)).await?;
        Ok(answer?)
    }

    /// Returns once every create has its answer.
    pub(super) async fn finish(&self) {
        self.in_flight.close();
        self.in_flight.wait().await;
    }

    /// The sweeper of the run's objects. A command without a run id has none.
    pub(super) fn sweeper(&self) -> Option<Sweeper> {
        let run_id = self.stamp.run_id.as_ref()?;
        let places = self.places.lock().clone();
        let sweeper = Sweeper::new(&self.control, &self.context, run_id, places, self.cleanup_patience);
        Some(sweeper.knowing(self.tracker.clone()))
    }
}

/// One create, from its first attempt until the state knows what it has made.
struct Create {
    control: Api,
    audit: Arc<Audit>,
    tracker: Arc<Tracker>,
    run_id: Option<String>,
    resource: Resource,
    key: Key,
    call: Call,
    lost: LostAttempts,
}

impl Create {
    async fn run(mut self) -> Result<Option<Metadata>, Failure> {
        let retry_for = self.control.patience.retry_for;
        let answer = retry(&mut self, retry_for).await;
        let mut creation = Creation { uid: None, lost: self.lost };

        let outcome = match answer {
            Ok(created) => {
                creation.uid = Some(created.uid.as_str().into());
                Ok(Some(created))
            }
            Err(failure) if failure.is_name_taken() && failure.follows_lost_answer => {
                self.find_earlier_attempt(&mut creation).await
            }
            Err(failure) if failure.is_name_taken() => Ok(None),
            Err(failure) => Err(failure),
        };

        self.tracker.edit(|state| state.note_creation(&self.resource.kind, &self.key, creation));
        outcome
    }

    /// The name may have been taken by an earlier attempt of this very create.
    async fn find_earlier_attempt(&self, creation: &mut Creation) -> Result<Option<Metadata>, Failure> {
        let holder = self.control.metadata(&self.resource, &self.key).await?;
        let own = holder.filter(|holder| holder.labels.get(RUN_LABEL) == self.run_id.as_ref());
        if let Some(own) = &own {
            creation.found(&own.uid);
        }
        Ok(own)
    }
}

impl Retryable for Create {
    type Output = Metadata;

    async fn attempt(&mut self, _follows_lost_answer: bool) -> Result<Metadata, Failure> {
        let decoded = self.control.send(&self.call).await.and_then(|answer| {
            let object = serde_json::from_slice::<WithMetadata>(&answer.body);
            object.map_err(|error| Failure::unreadable_because(&self.call, error))
        });
        if let Err(failure) = &decoded {
            self.lost.note(failure);
        }
        Ok(decoded?.metadata)
    }

    async fn wait_to_retry(&mut self, pause: Duration) -> bool {
        tokio::time::sleep(pause).await;
        self.audit.evidence().unmeasured_retries += 1;
        true
    }
}
