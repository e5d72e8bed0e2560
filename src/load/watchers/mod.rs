//! The `watchers` command: many watches as load, which time how long the run's writes take to reach them.
//!
//! Each `watcher` is a task on the `reading` thread, and never takes the state's lock. `deliveries` pairs events with
//! writes, `audience` says who must get which, and the `fleet` hands the clocks to the state from `background`.

mod audience;
mod deliveries;
mod fleet;
mod selection;
mod watcher;

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use audience::Audience;
use deliveries::Deliveries;
use fleet::Fleet;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use selection::Selection;
use serde_json::Value;
use tokio::task::JoinSet;
use tracing::info;
use watcher::Watcher;

use super::shared::Shared;
use crate::{
    api::{Api, Failure, Key, Query, Resource, STREAMS_PER_CONNECTION},
    error::{Error, Result},
    metrics::MetricKey,
    state::Tracker,
};

const OPENED_AT_ONCE: usize = 32;
const HAND_IN_EVERY: Duration = Duration::from_millis(50);
const LOOK_EVERY: Duration = Duration::from_millis(10);

/// What the watchers of one call watch.
pub(crate) struct Watching {
    pub resource: Resource,
    /// `*` stands for all.
    pub namespace: Option<String>,
    pub labels: String,
    /// The field selector of each watcher.
    pub fields: Vec<String>,
}

/// Watchers that are open. Dropping this closes them, and the events that they still lack count as unfinished.
pub(crate) struct Watchers {
    fleet: Arc<Fleet>,
    tracker: Arc<Tracker>,
    /// How long the last events are waited for.
    patience: Duration,
    tasks: JoinSet<Result<Result<Infallible, Failure>>>,
}

impl Watchers {
    /// Returns once the server has accepted every watch.
    pub async fn open(shared: &Shared, watching: Watching) -> Result<Self> {
        let Watching { resource, namespace, labels, fields } = watching;
        let context = &shared.context;
        let label = format!("open watchers of {}", resource.plural);
        info!(watchers = fields.len(), "{label}");
        let activity = context.board.begin(label, fields.len());

        let namespace = shared.namespaces.resolve_or_all(&resource, namespace)?;
        let (selectors, classes) = classes_of(&fields);
        let audience = Audience::new(&labels, &selectors);

        // The answer to every write of a pod shows the pod.
        let is_selective = !labels.is_empty() || selectors.iter().any(|selector| !selector.is_empty());
        let (version, selection) = if is_selective && &*resource.plural != "pods" {
            let query = Query { resource: &resource, namespace: &namespace, labels: &labels, fields: "" };
            let (version, selection) = list_selection(&shared.control, query, &audience).await?;
            (version, Some(selection))
        } else {
            (shared.control.present_version(&resource, &namespace).await?, None)
        };

        let fleet = Arc::new(Fleet {
            context: context.clone(),
            metric: shared
                .tracker
                .edit(|state| state.metrics.metric(MetricKey::Watch { resource: resource.plural.clone() })),
            audience,
            deliveries: Mutex::new(Deliveries::new(classes, version.parse().unwrap_or_default(), selection)),
            has_clocks: false.into(),
            is_closing: false.into(),
            resource,
            namespace,
            labels,
        });

        let mut apis: Vec<Api> = Vec::new();
        for _ in fields.chunks(STREAMS_PER_CONNECTION) {
            apis.push(shared.connect_for_reading(STREAMS_PER_CONNECTION).await?);
        }
        let open = async |(index, fields): (usize, String)| {
            let api = apis[index / STREAMS_PER_CONNECTION].clone();
            let watcher = Watcher { fleet: fleet.clone(), index, api, fields, version: version.clone() };
            watcher.open().await.map(|body| watcher.follow(body))
        };

        let mut tasks = JoinSet::new();
        let mut opening = stream::iter(fields.into_iter().enumerate()).map(open).buffer_unordered(OPENED_AT_ONCE);
        while let Some(following) = opening.next().await {
            tasks.spawn_on(context.halt.on_panic(following?), &context.reading);
            activity.advance();
        }
        drop(opening);

        // A write before this moment would be timed together with the wait for the watches to open.
        shared.writer.witnesses().add(Arc::downgrade(&fleet) as _);
        let handing_in = keep_handing_in(fleet.clone(), shared.tracker.clone());
        tasks.spawn_on(context.halt.on_panic(handing_in), &context.background);
        Ok(Self { fleet, tracker: shared.tracker.clone(), patience: shared.control.patience.request_timeout, tasks })
    }

    /// Keeps the watchers open until `end`, and then until they have their last events. Fails if one cannot go on.
    pub async fn keep_until(mut self, end: impl Future<Output = ()>) -> Result<()> {
        let fleet = &self.fleet;
        let draining = async {
            while !fleet.deliveries.lock().is_complete() {
                tokio::time::sleep(LOOK_EVERY).await;
            }
        };
        let lasting = async {
            end.await;
            fleet.is_closing.store(true, Ordering::Relaxed);
            _ = tokio::time::timeout(self.patience, draining).await;
        };

        tokio::select! {
            Some(Ok(Ok(Err(failure)))) = self.tasks.join_next() => return Err(Error::from(failure).at("a watcher")),
            () = lasting => {}
        }

        self.tasks.shutdown().await;
        fleet.hand_in(&self.tracker, true);
        if !fleet.has_clocks.load(Ordering::Relaxed) {
            let plural = &fleet.resource.plural;
            fleet
                .context
                .audit
                .warn(format!("some watchers of {plural} timed nothing: no write of the script reached them"));
        }
        Ok(())
    }
}

impl Drop for Watchers {
    fn drop(&mut self) {
        self.fleet.hand_in(&self.tracker, true);
    }
}

/// Gives the present version, and which classes select each object in it.
async fn list_selection(api: &Api, query: Query<'_>, audience: &Audience) -> Result<(String, Selection)> {
    let place = |text: &str| {
        let object: Value = serde_json::from_str(text)?;
        let field = |name: &str| object["metadata"][name].as_str().unwrap_or_default();
        Ok((Key::new(field("namespace"), field("name")), audience.of(Some(&object))))
    };
    let listed = api.list(query, place).await?;

    let mut selection = Selection::default();
    for (key, classes) in listed.items {
        selection.set(&key, 0, classes);
    }
    Ok((listed.version, selection))
}

async fn keep_handing_in(fleet: Arc<Fleet>, tracker: Arc<Tracker>) -> Result<Infallible, Failure> {
    loop {
        tokio::time::sleep(HAND_IN_EVERY).await;
        fleet.hand_in(&tracker, false);
    }
}

/// The different selectors, and for each watcher the position of its own among them.
fn classes_of(fields: &[String]) -> (Vec<&str>, Vec<usize>) {
    let mut selectors = Vec::new();
    let mut positions = HashMap::new();

    let class_of = |selector| {
        *positions.entry(selector).or_insert_with(|| {
            selectors.push(selector);
            selectors.len() - 1
        })
    };
    let classes = fields.iter().map(String::as_str).map(class_of).collect();
    (selectors, classes)
}
