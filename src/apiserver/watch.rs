//! One watch: a cursor into a collection's history, which gives the lines of the answer.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::time::Instant;

use super::{
    convert,
    json::{Lenient, json},
    registry::ResourceType,
    selector::Selector,
    status::{Outcome, Status},
    store::{Changes, Event, Listing, Stored, Subscription},
    view::{CHUNK_BYTES, View},
};

const EVENTS_PER_READ: usize = 64;
/// What a line has beside its object.
const LINE_OVERHEAD_BYTES: usize = r#"{"type":"MODIFIED","object":}\n"#.len();
const BOOKMARK_EVERY: Duration = Duration::from_secs(60);
/// kube-apiserver sends a last bookmark this long before a watch ends, so that the next starts from a fresh version.
const LAST_BOOKMARK_BEFORE_END: Duration = Duration::from_secs(2);

pub(super) struct Options {
    /// The version after which events are sent. Without one, the watch starts with every object as it is now.
    pub from: Option<u64>,
    pub timeout: Duration,
    pub bookmarks: bool,
    /// Whether a bookmark follows the objects that the watch starts with.
    pub marks_initial_events: bool,
}

pub(super) struct Watch {
    resource: Arc<ResourceType>,
    selector: Selector,
    /// Without one, every change to the collection wakes the watch.
    subscription: Option<Arc<Subscription>>,
    view: View,
    /// The events up to `version` that are not yet sent. At first, these are the objects that the watch starts with.
    unsent: VecDeque<Unsent>,
    owes_initial_bookmark: bool,
    /// The history is read up to this version.
    version: u64,
    next_bookmark: Option<Instant>,
    end: Instant,
    is_cut_off: bool,
}

struct Unsent {
    kind: &'static str,
    stored: Stored,
}

#[derive(PartialEq)]
enum Bookmark {
    Periodic,
    EndOfInitialEvents,
}

impl Watch {
    pub fn new(resource: Arc<ResourceType>, selector: Selector, view: View, options: &Options) -> Self {
        let start = match options.from {
            Some(version) => Listing { objects: Vec::new(), version },
            None => resource.collection.select(&selector.prefix, |object| selector.matches(object)),
        };

        let added = start.objects.iter().map(|object| Unsent { kind: "ADDED", stored: object.json.clone() });

        let subscription = selector.required_field().map(|(path, value)| resource.collection.subscribe(path, value));

        let mut watch = Self {
            subscription,
            resource,
            selector,
            view,
            unsent: added.collect(),
            owes_initial_bookmark: options.marks_initial_events,
            version: start.version,
            next_bookmark: None,
            end: Instant::now() + options.timeout,
            is_cut_off: false,
        };
        if options.bookmarks {
            watch.plan_bookmark();
        }
        watch
    }

    /// The next lines of the stream, or `None` at its end.
    pub async fn next(&mut self) -> Option<Bytes> {
        let mut lines = Vec::new();
        while lines.is_empty() {
            if self.has_ended() {
                return None;
            }

            if let Err(status) = self.advance(&mut lines).await {
                write_line(&mut lines, "ERROR", status.to_json().to_string().as_bytes());
                self.is_cut_off = true;
            }
        }
        Some(lines.into())
    }

    fn has_ended(&self) -> bool {
        let owes_nothing = self.unsent.is_empty() && !self.owes_initial_bookmark;
        self.is_cut_off || (owes_nothing && Instant::now() >= self.end)
    }

    /// Writes what is due. If nothing is, it reads the history, or waits for a change to it.
    async fn advance(&mut self, lines: &mut Vec<u8>) -> Outcome<()> {
        if !self.unsent.is_empty() {
            return self.write_unsent(lines);
        }
        if self.owes_initial_bookmark {
            self.owes_initial_bookmark = false;
            self.write_bookmark(lines, Bookmark::EndOfInitialEvents);
            return Ok(());
        }

        // Listening starts before the history is read, so that a change between the two is not missed.
        let collection = self.resource.collection.clone();
        let changed = collection.changed();
        let changes = collection.events_for(self.subscription.as_deref(), self.version, EVENTS_PER_READ);
        let Ok(Changes { events, reached }) = changes else {
            return Err(Status::expired(format!("too old resource version: {}", self.version)));
        };

        // An old schema would prune new fields from the events. The client watches again, with the new one.
        if self.resource.is_outdated() {
            self.is_cut_off = true;
            return Ok(());
        }

        self.version = reached;
        for event in &events {
            self.unsent.extend(self.as_selected(event));
        }
        self.write_unsent(lines)?;

        // A bookmark says that every event up to its version has been sent.
        if self.unsent.is_empty() && self.next_bookmark.is_some_and(|due| due <= Instant::now()) {
            self.write_bookmark(lines, Bookmark::Periodic);
            self.plan_bookmark();
        }

        if events.is_empty() && lines.is_empty() {
            let wake_at = self.next_bookmark.unwrap_or(self.end);
            match &self.subscription {
                Some(subscription) => _ = tokio::time::timeout_at(wake_at, subscription.news()).await,
                None => _ = tokio::time::timeout_at(wake_at, changed).await,
            }
        }
        Ok(())
    }

    fn plan_bookmark(&mut self) {
        let now = Instant::now();
        let until_end = self.end.saturating_duration_since(now);
        let until_last = until_end.saturating_sub(LAST_BOOKMARK_BEFORE_END);

        self.next_bookmark = if until_last.is_zero() { None } else { Some(now + until_last.min(BOOKMARK_EVERY)) };
    }

    /// Writes one chunk of the unsent events.
    fn write_unsent(&mut self, lines: &mut Vec<u8>) -> Outcome<()> {
        let mut kinds = Vec::new();
        let mut objects = Vec::new();
        let mut bytes = 0;
        while bytes < CHUNK_BYTES {
            let Some(Unsent { kind, stored }) = self.unsent.pop_front() else { break };
            bytes += stored.len();
            kinds.push(kind);
            objects.push(stored);
        }

        // The objects that a watch starts with may be many, and their queue would stay as large.
        if self.unsent.is_empty() {
            self.unsent.shrink_to(EVENTS_PER_READ);
        }

        lines.reserve(bytes + kinds.len() * LINE_OVERHEAD_BYTES);
        let objects = convert::served_list(self.resource.clone(), objects)?;
        for (kind, served) in kinds.into_iter().zip(objects) {
            write_line(lines, kind, &self.view.one_served(&self.resource, served));
        }
        Ok(())
    }

    /// An event as the selector sees it: an object that enters or leaves the selection is added or deleted.
    fn as_selected(&self, event: &Event) -> Option<Unsent> {
        let whole = |kind| Some(Unsent { kind, stored: event.object.json.clone() });
        let selected_before = event.previous.as_ref().filter(|previous| self.selector.matches(previous));
        let is_selected = !event.is_deletion && self.selector.matches(&event.object);

        match selected_before {
            None if is_selected => whole("ADDED"),
            None => None,
            Some(_) if is_selected => whole("MODIFIED"),
            Some(_) if event.is_deletion => whole("DELETED"),
            Some(before) => {
                // The watcher gets the last state that it selected, with the version of the change.
                let mut last = before.value();
                last.child("metadata").set("resourceVersion", event.object.version.to_string());
                Some(Unsent { kind: "DELETED", stored: Stored::of(&last) })
            }
        }
    }

    fn write_bookmark(&self, lines: &mut Vec<u8>, bookmark: Bookmark) {
        let mut object = json!({
            "apiVersion": self.view.api_version(&self.resource),
            "kind": self.view.kind(&self.resource),
            "metadata": {"resourceVersion": self.version.to_string()},
        });
        if bookmark == Bookmark::EndOfInitialEvents {
            object["metadata"]["annotations"] = json!({"k8s.io/initial-events-end": "true"});
        }

        write_line(lines, "BOOKMARK", object.to_string().as_bytes());
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some(subscription) = &self.subscription {
            self.resource.collection.unsubscribe(subscription);
        }
    }
}

fn write_line(lines: &mut Vec<u8>, kind: &str, object: &[u8]) {
    for part in [br#"{"type":""#, kind.as_bytes(), br#"","object":"#, object, b"}\n"] {
        lines.extend_from_slice(part);
    }
}
