//! An in-memory Kubernetes API server. It knows nothing about scenarios or load.

mod binder;
mod binding;
mod custom;
mod delete;
mod eviction;
mod http;
mod json;
mod ownership;
mod patch;
mod registry;
mod rules;
mod scale;
mod schema;
mod selector;
mod status;
mod store;
mod table;
mod view;
mod watch;
mod write;

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

pub(crate) use http::Listener;
use registry::Registry;
use serde_json::{Value, json};
use write::Write;

use crate::{
    error::{Error, catch_panic},
    names::LEASE_NAMESPACE,
};

pub(crate) const NO_PROTOBUF: &str = "the embedded cluster takes no protobuf: \
    set the client's content type to application/json, or use --cluster local";
const HOUSEKEEPING_EVERY: Duration = Duration::from_secs(5);

pub(crate) struct ApiServer {
    registry: Registry,
    has_binder: bool,
    has_refused_protobuf: AtomicBool,
    first_panic: OnceLock<Error>,
}

impl ApiServer {
    /// Its background work runs on the current runtime, until that shuts down.
    pub fn start(has_binder: bool) -> Arc<Self> {
        let server = Arc::new(Self {
            registry: Registry::new(),
            has_binder,
            has_refused_protobuf: false.into(),
            first_panic: OnceLock::new(),
        });
        for name in ["default", "kube-system", "kube-public", LEASE_NAMESPACE] {
            server.seed("v1", "namespaces", json!({"metadata": {"name": name}}));
        }
        for (name, value) in [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)] {
            server.seed("scheduling.k8s.io/v1", "priorityclasses", json!({"metadata": {"name": name}, "value": value}));
        }
        if has_binder {
            server.spawn(binder::Binder::run(server.clone()));
        }
        server.spawn(server.clone().keep_house());
        server
    }

    /// Runs a task of the server, and keeps its panic for [`Self::first_panic`].
    fn spawn(self: &Arc<Self>, task: impl Future + Send + 'static) {
        let server = self.clone();
        tokio::spawn(async move {
            if let Err(panic) = catch_panic(task).await {
                server.first_panic.get_or_init(|| panic.at("the embedded cluster"));
            }
        });
    }

    /// After a panic the server may have lost a write or its binder, so nothing measured on it holds.
    pub fn first_panic(&self) -> Option<Error> {
        self.first_panic.get().cloned()
    }

    /// Whether a client has sent protobuf since this was last asked.
    pub fn has_refused_protobuf(&self) -> bool {
        self.has_refused_protobuf.swap(false, Ordering::Relaxed)
    }

    fn seed(&self, api_version: &str, plural: &str, object: Value) {
        let resource = self.registry.builtin(api_version, plural);
        let mut write = Write::new(&self.registry, &resource, "", "");
        write.decode(object).and_then(|object| write.create(object)).expect("the server's own objects are valid");
    }

    async fn keep_house(self: Arc<Self>) {
        loop {
            tokio::time::sleep(HOUSEKEEPING_EVERY).await;
            self.registry.all().iter().for_each(|resource| resource.collection.forget_old_events());
        }
    }
}
