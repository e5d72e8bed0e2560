//! An in-memory Kubernetes API server. It knows nothing about scenarios or load.

mod binder;
mod binding;
mod delete;
mod http;
mod json;
mod patch;
mod registry;
mod rules;
mod schema;
mod selector;
mod status;
mod store;
mod view;
mod watch;
mod write;

use std::{sync::Arc, time::Duration};

pub(crate) use http::Listener;
use registry::Registry;
use serde_json::{Value, json};
use write::Write;

use crate::names::LEASE_NAMESPACE;

const HOUSEKEEPING_EVERY: Duration = Duration::from_secs(5);

pub(crate) struct ApiServer {
    registry: Registry,
    has_binder: bool,
}

impl ApiServer {
    /// Its background work runs on the current runtime, until that shuts down.
    pub fn start(has_binder: bool) -> Arc<Self> {
        let server = Arc::new(Self { registry: Registry::new(), has_binder });
        for name in ["default", "kube-system", "kube-public", LEASE_NAMESPACE] {
            server.seed("v1", "namespaces", json!({"metadata": {"name": name}}));
        }
        if has_binder {
            tokio::spawn(binder::Binder::run(server.clone()));
        }
        tokio::spawn(server.clone().keep_house());
        server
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
