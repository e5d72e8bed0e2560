//! What a load is built from, and the parts that its commands and node groups share.

use std::{
    sync::{Arc, Once},
    time::Duration,
};

use super::{
    borrowed::Borrowed,
    cache::Cache,
    creations::Creations,
    guard::Guard,
    namespaces::{Namespaces, Placement},
    strain,
    writer::Writer,
};
use crate::{
    api::{Api, Discovery},
    context::Context,
    error::Result,
    request::{Limits, Requests},
    state::Tracker,
    template::Stamp,
    watch::Watches,
};

/// Which programs act on the run's objects. A cluster that someone else runs is taken to have the first two.
#[derive(Clone, Copy, Default)]
pub(crate) struct Surroundings {
    pub has_scheduler: bool,
    pub has_controllers: bool,
    pub has_kubelet: bool,
    /// Stage documents have taken pods over from the kubelet.
    pub has_pod_stages: bool,
}

/// Makes a client for so many requests at once, whose connections the `reading` thread drives.
pub(crate) type Dial = Arc<dyn Fn(usize) -> Api + Send + Sync>;

pub(crate) struct Setup {
    pub context: Context,
    /// The connection for measured requests alone.
    pub api: Api,
    /// The connection for requests that are in no metric.
    pub control: Api,
    pub dial: Dial,
    pub tracker: Arc<Tracker>,
    pub watches: Arc<Watches>,
    pub limits: Limits,
    pub stamp: Stamp,
    pub placement: Placement,
    pub surroundings: Surroundings,
    /// The server is kwok-sim's own, in this process or another.
    pub is_embedded: bool,
}

/// Handles only. Each command copies those that it needs, so its fields show what it may touch.
pub(crate) struct Shared {
    pub context: Context,
    pub control: Api,
    dial: Dial,
    first_dial: Once,
    pub tracker: Arc<Tracker>,
    pub discovery: Arc<Discovery>,
    pub stamp: Stamp,
    pub wait_timeout: Duration,

    pub cache: Arc<Cache>,
    pub writer: Arc<Writer>,
    pub creations: Arc<Creations>,
    pub namespaces: Arc<Namespaces>,
    pub borrowed: Arc<Borrowed>,
    pub guard: Arc<Guard>,
}

impl Shared {
    pub(super) fn new(setup: &Setup) -> Self {
        let Setup { context, api, control, tracker, watches, limits, stamp, placement, .. } = setup;

        let patience = limits.wait_timeout.max(limits.request_timeout);
        let cache = Cache::new(watches.clone(), tracker.clone(), control.clone(), patience);

        let requests = Requests::new(context.clone(), api.clone(), tracker.clone(), limits.clone());
        let writer = Writer::new(requests, tracker.clone(), control.clone(), context.clock, stamp.run_id.clone());

        let creations = Arc::new(Creations::new(
            context.clone(),
            control.clone(),
            tracker.clone(),
            stamp.clone(),
            limits.wait_timeout,
        ));
        let namespaces = Namespaces::new(placement.clone(), control.clone(), creations.clone());
        let borrowed = Arc::new(Borrowed::new(control.clone(), context.audit.clone()));
        let discovery = Arc::new(Discovery::new(control.clone()));
        let guard = Guard::new(
            context.audit.clone(),
            control.clone(),
            discovery.clone(),
            tracker.clone(),
            borrowed.clone(),
            stamp.clone(),
        );

        Self {
            context: context.clone(),
            control: control.clone(),
            dial: setup.dial.clone(),
            first_dial: Once::new(),
            tracker: tracker.clone(),
            discovery,
            stamp: stamp.clone(),
            wait_timeout: limits.wait_timeout,
            cache: Arc::new(cache),
            writer: Arc::new(writer),
            creations,
            namespaces: Arc::new(namespaces),
            borrowed,
            guard: Arc::new(guard),
        }
    }

    /// Opens connections for reads or watchers, so that none of them pays for a handshake.
    pub(super) async fn connect_for_reading(&self, concurrency: usize) -> Result<Api> {
        let Context { reading, halt, .. } = &self.context;
        self.first_dial.call_once(|| drop(reading.spawn(halt.on_panic(strain::keep_measuring(self.context.clone())))));

        let api = (self.dial)(concurrency);
        api.warm_up().await?;
        Ok(api)
    }
}
