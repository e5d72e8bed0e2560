//! An in-memory Kubernetes API server. It knows nothing about scenarios or load.
//!
//! A file imports only from rows below its own, or from its own row without making a circle.
//!
//! | Files | Job |
//! |---|---|
//! | `http` | TLS, the token, routing, and reading a request's options |
//! | `binder`, `crd_controller` | The server's own controllers |
//! | `delete`, `eviction`, `binding`, `scale`, `reviews` | The verbs and subresources that build on the pipeline |
//! | `watch`, `view`, `table` | Reading objects, in the form that a client asks for |
//! | `write` | The pipeline of a create or update: decode, admit, default, validate, store |
//! | `admission`, `tokens` | Admission webhooks; whom a token stands for |
//! | `kinds`, `convert` | The table of built-in kinds; conversion between versions |
//! | `rules`, `custom` | What is special to a built-in kind; custom resources |
//! | `patch`, `ownership`, `selector`, `protobuf`, `cel` | Patches; managed fields; selectors; protobuf bodies; CEL |
//! | `status`, `notices`, `registry` | Refusals; warnings for the report; the served types |
//! | `store`, `schema`, `callout` | Objects and their history; their shapes; calls to webhooks |
//! | `json`, `re2`, `compiled` | The JSON tree; Go's regular expressions; a cache of compiled texts |
//!
//! Of the crate, it uses only `credentials`, `error`, `input` and `names`. All of its I/O is on loopback.
//! Each collection has a lock, which is never held across an `await` or while another collection's is taken.

mod admission;
mod binder;
mod binding;
mod callout;
mod cel;
mod compiled;
mod convert;
mod crd_controller;
mod custom;
mod delete;
mod eviction;
mod http;
mod json;
mod kinds;
mod notices;
mod ownership;
mod patch;
mod protobuf;
mod re2;
mod registry;
mod reviews;
mod rules;
mod scale;
mod schema;
mod selector;
mod status;
mod store;
mod table;
mod tokens;
mod view;
mod watch;
mod write;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use admission::Webhooks;
pub(crate) use cel::{StageExpression, StageValue};
pub(crate) use http::{Direct, Listener};
use json::{Lenient, Value, json};
use notices::Notices;
use registry::Registry;
pub(crate) use selector::JsonSelector;
use tokens::Tokens;
use tokio::runtime::Handle;
use write::Write;

use crate::{
    error::{Error, catch_panic},
    names::LEASE_NAMESPACE,
};

const TRIM_HISTORIES_EVERY: Duration = Duration::from_secs(5);

pub(crate) struct ApiServer {
    registry: Registry,
    has_binder: bool,
    tokens: Tokens,
    webhooks: Webhooks,
    notices: Notices,
    first_panic: OnceLock<Error>,
}

impl ApiServer {
    /// Starts a server whose background work runs on the current runtime, until that shuts down.
    pub fn start(has_binder: bool) -> Arc<Self> {
        let server = Arc::new(Self {
            registry: Registry::new(),
            has_binder,
            tokens: Tokens::new(),
            webhooks: Webhooks::default(),
            notices: Notices::default(),
            first_panic: OnceLock::new(),
        });
        server.create_system_objects();

        if has_binder {
            server.spawn(binder::Binder::run(server.clone()));
        }
        server.spawn(server.clone().trim_histories());
        server
    }

    /// The first panic in a task of the server. After one, a write or the binder may be lost, so no measurement holds.
    pub fn first_panic(&self) -> Option<Error> {
        self.first_panic.get().cloned()
    }

    /// What clients have asked for so far that a real cluster does, and this one does not.
    pub fn notices(&self) -> Vec<String> {
        self.notices.all()
    }

    /// Runs a task of the server, and keeps its panic for [`Self::first_panic`].
    fn spawn(self: &Arc<Self>, task: impl Future + Send + 'static) {
        self.spawn_on(&Handle::current(), task);
    }

    fn spawn_on(self: &Arc<Self>, runtime: &Handle, task: impl Future + Send + 'static) {
        let server = self.clone();
        runtime.spawn(async move {
            if let Err(panic) = catch_panic(task).await {
                server.first_panic.get_or_init(|| panic.at("the embedded cluster"));
            }
        });
    }

    /// Creates the namespaces, priority classes and Service that every cluster starts with.
    fn create_system_objects(&self) {
        for name in ["default", "kube-system", "kube-public", LEASE_NAMESPACE] {
            self.create("v1", "namespaces", json!({"metadata": {"name": name}}));
        }

        for (name, value) in [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)] {
            let class = json!({"metadata": {"name": name}, "value": value});
            self.create("scheduling.k8s.io/v1", "priorityclasses", class);
        }

        let labels = json!({"component": "apiserver", "provider": "kubernetes"});
        let metadata = json!({"namespace": "default", "name": "kubernetes", "labels": labels});
        let ports = json!([{"name": "https", "port": 443, "targetPort": 6443}]);
        self.create("v1", "services", json!({"metadata": metadata, "spec": {"ports": ports}}));
    }

    fn create(&self, api_version: &str, plural: &str, object: Value) {
        let resource = self.registry.builtin(api_version, plural);
        let namespace = object["metadata"]["namespace"].text().to_owned();
        let mut write = Write::new(&self.registry, &resource, &namespace, "");

        let object = write.decode(object).expect("the server's own objects fit their schemas");
        write.create(object).expect("the server's own objects are valid");
    }

    async fn trim_histories(self: Arc<Self>) {
        loop {
            tokio::time::sleep(TRIM_HISTORIES_EVERY).await;
            for resource in self.registry.all() {
                resource.collection.forget_old_events();
            }
        }
    }
}
