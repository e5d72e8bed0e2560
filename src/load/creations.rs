//! Remembers in which resources the run has created objects, and makes the creates that are in no metric.

use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::task::TaskTracker;

use super::cleanup::Sweeper;
use crate::{
    api::{Api, Call, Key, Metadata, Resource, WithMetadata},
    context::{Context, joined},
    error::Result,
    names::RUN_LABEL,
    state::Shape,
    template::Stamp,
};

/// Clean-up waits at least this long for an object to go, since the namespace controller alone idles for 5 s first.
const LEAST_CLEANUP_PATIENCE: Duration = Duration::from_secs(20);
const MOST_CLEANUP_PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Creations {
    context: Context,
    control: Api,
    stamp: Stamp,
    cleanup_patience: Duration,
    /// The resources that clean-up must look in.
    resources: Mutex<Vec<Resource>>,
    /// These creates must be over before clean-up looks for their objects.
    in_flight: TaskTracker,
}

impl Creations {
    pub(super) fn new(context: Context, control: Api, stamp: Stamp, wait_timeout: Duration) -> Self {
        let cleanup_patience = wait_timeout.clamp(LEAST_CLEANUP_PATIENCE, MOST_CLEANUP_PATIENCE);
        Self { context, control, stamp, cleanup_patience, resources: Mutex::default(), in_flight: TaskTracker::new() }
    }

    /// Notes a resource for clean-up. This must come before anything is created in it.
    pub fn note_resource(&self, resource: &Resource) {
        let dependents = dependents_of(resource);

        let mut resources = self.resources.lock();
        for resource in [resource].into_iter().chain(&dependents) {
            if !resources.contains(resource) {
                resources.push(resource.clone());
            }
        }
    }

    /// Gives an object the run's labels.
    pub fn stamp(&self, object: &mut Value) -> Result<()> {
        if let Some(object) = object.as_object_mut() {
            self.stamp.apply(object)?;
        }
        Ok(())
    }

    pub(super) fn is_own(&self, object: &Metadata) -> bool {
        object.labels.get(RUN_LABEL) == self.stamp.run_id.as_ref()
    }

    /// Creates an object that is stamped already. `None` means that the name is taken.
    pub async fn create(&self, resource: &Resource, key: &Key, object: &Value) -> Result<Option<Metadata>> {
        self.note_resource(resource);

        // The create has a task of its own, so that an interrupt cannot hide it from clean-up.
        let control = self.control.clone();
        let call = Call::create(resource, key, object.to_string());
        let creating = self.context.halt.on_panic(async move { control.read::<WithMetadata>(&call).await });
        let answer = joined(self.in_flight.spawn_on(creating, &self.context.background)).await?;

        match answer {
            Ok(created) => Ok(Some(created.metadata)),
            // The name may have been taken by an earlier attempt of this very create.
            Err(failure) if failure.is_name_taken() && failure.follows_lost_answer => {
                let found = self.control.metadata(resource, key).await?;
                Ok(found.filter(|found| self.is_own(found)))
            }
            Err(failure) if failure.is_name_taken() => Ok(None),
            Err(failure) => Err(failure.into()),
        }
    }

    /// Returns once every create has its answer.
    pub(super) async fn finish(&self) {
        self.in_flight.close();
        self.in_flight.wait().await;
    }

    /// The sweeper of the run's objects. A command without a run id has none.
    pub(super) fn sweeper(&self) -> Option<Sweeper> {
        let run_id = self.stamp.run_id.as_ref()?;
        let resources = self.resources.lock().clone();
        Some(Sweeper::new(&self.control, &self.context, run_id, resources, self.cleanup_patience))
    }
}

/// The resources in which objects with the run's label appear because of this one's, and may outlive them.
///
/// The kubelet labels its leases, and controllers copy the labels of a pod template to what they make.
fn dependents_of(resource: &Resource) -> Vec<Resource> {
    match Shape::of(resource) {
        Shape::Node => vec![Resource::leases()],
        Shape::Workload if matches!(&*resource.kind, "StatefulSet" | "DaemonSet") => {
            vec![Resource::pods(), Resource::apps("ControllerRevision")]
        }
        Shape::Workload => [resource.owners_of_its_pods(), vec![Resource::pods()]].concat(),
        Shape::Other if resource.is_custom() => vec![Resource::pods()],
        Shape::Other | Shape::Pod => Vec::new(),
    }
}
