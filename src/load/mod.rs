//! Turns commands on groups into requests.

mod apply;
mod borrowed;
mod churn;
mod cleanup;
mod collector;
mod edit;
mod namespace;
mod operation;
mod scale;
mod select;
mod target;
mod update;
mod wait;

use std::{collections::HashSet, sync::Arc, time::Duration};

pub(crate) use borrowed::Undo;
pub(crate) use cleanup::Sweeper;
pub(crate) use namespace::Placement;
use parking_lot::Mutex;
pub(crate) use scale::{Parameters, Scaling};
pub(crate) use select::Search;
pub(crate) use target::{Chosen, Target};
use tokio_util::task::TaskTracker;

use crate::{
    api::{Api, Discovery, Resource},
    context::Context,
    request::{Limits, Requests},
    state::{Shape, Tracker},
    template::{Addresses, Stamp},
    watch::Watches,
};

/// The namespace controller alone takes 5 s before it starts on a namespace.
const CLEANUP_PATIENCE: (Duration, Duration) = (Duration::from_secs(20), Duration::from_secs(60));

/// What acts on the run's objects. A cluster that someone else runs is taken to have both programs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Surroundings {
    pub has_scheduler: bool,
    pub has_controllers: bool,
    pub has_kubelet: bool,
}

pub(crate) struct Setup {
    pub context: Context,
    /// For measured requests alone.
    pub api: Api,
    pub control: Api,
    pub tracker: Arc<Tracker>,
    pub watches: Arc<Watches>,
    pub limits: Limits,
    pub stamp: Stamp,
    pub placement: Placement,
    pub surroundings: Surroundings,
    /// The server is kwok-sim's own, in this process or another.
    pub is_embedded: bool,
}

pub(crate) struct Load {
    pub context: Context,
    pub requests: Arc<Requests>,
    pub control: Api,
    pub tracker: Arc<Tracker>,
    pub watches: Arc<Watches>,
    pub limits: Limits,
    pub stamp: Stamp,
    placement: Placement,
    surroundings: Surroundings,
    is_embedded: bool,
    borrowed: Mutex<borrowed::Borrowed>,
    pub discovery: Arc<Discovery>,
    pub addresses: Addresses,
    prepared_namespaces: tokio::sync::Mutex<HashSet<String>>,
    touched: Mutex<Vec<Resource>>,
    /// Creates outside the request layer, which must be over before clean-up looks for their objects.
    unmeasured_creates: TaskTracker,
}

impl Load {
    pub fn new(
        Setup { context, api, control, tracker, watches, limits, stamp, placement, surroundings, is_embedded }: Setup,
    ) -> Arc<Self> {
        Arc::new(Self {
            discovery: Arc::new(Discovery::new(control.clone())),
            requests: Requests::new(context.clone(), api, tracker.clone(), limits.clone()),
            addresses: Addresses::default(),
            prepared_namespaces: Default::default(),
            surroundings,
            is_embedded,
            borrowed: Default::default(),
            touched: Mutex::default(),
            unmeasured_creates: TaskTracker::new(),
            context,
            control,
            tracker,
            watches,
            limits,
            stamp,
            placement,
        })
    }

    /// A run watches its objects. A single `scale` command only lists them.
    fn is_timing_states(&self) -> bool {
        self.stamp.run_id.is_some()
    }

    /// Notes a resource for clean-up, before anything is created in it.
    pub fn touch(&self, resource: &Resource) {
        // What controllers make of a pod template has the run's label too, and may outlive its owner.
        let dependents = match Shape::of(resource) {
            Shape::Node => vec![Resource::leases()],
            Shape::Workload if matches!(&*resource.kind, "StatefulSet" | "DaemonSet") => {
                vec![Resource::pods(), Resource::apps("ControllerRevision")]
            }
            Shape::Workload => [resource.owners_of_its_pods(), vec![Resource::pods()]].concat(),
            _ => resource.is_custom().then(Resource::pods).into_iter().collect(),
        };
        let mut touched = self.touched.lock();
        for resource in [resource].into_iter().chain(&dependents) {
            if !touched.contains(resource) {
                touched.push(resource.clone());
            }
        }
    }

    /// Sends nothing more, and returns once every request in flight has its answer.
    pub async fn finish(&self) {
        self.requests.finish().await;
        self.unmeasured_creates.close();
        self.unmeasured_creates.wait().await;
    }

    /// What removes the run's objects. A command without a run id has none.
    pub fn sweeper(&self) -> Option<Sweeper> {
        let patience = self.limits.wait_timeout.clamp(CLEANUP_PATIENCE.0, CLEANUP_PATIENCE.1);
        Some(Sweeper::new(
            &self.control,
            &self.context,
            self.stamp.run_id.as_ref()?,
            self.touched.lock().clone(),
            patience,
        ))
    }
}

#[cfg(test)]
mod tests;
