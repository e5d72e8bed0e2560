//! One watch: a cursor into a collection's history, which gives the lines of the answer.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use serde_json::json;
use tokio::time::Instant;

use super::{
    json::Lenient,
    registry::ResourceType,
    selector::Selector,
    status::Status,
    store::{Changes, Event, Listing, Object},
    view::View,
};

const EVENTS_PER_CHUNK: usize = 64;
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
    view: View,
    /// The objects that the watch starts with, and that are not yet sent.
    initial: std::vec::IntoIter<Arc<Object>>,
    owes_initial_bookmark: bool,
    /// The history is read up to this version.
    version: u64,
    next_bookmark: Option<Instant>,
    end: Instant,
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

        let mut watch = Self {
            resource,
            selector,
            view,
            initial: start.objects.into_iter(),
            owes_initial_bookmark: options.marks_initial_events,
            version: start.version,
            next_bookmark: None,
            end: Instant::now() + options.timeout,
        };
        if options.bookmarks {
            watch.plan_bookmark();
        }
        watch
    }

    /// The next lines of the stream, or `None` at its end.
    pub async fn next(&mut self) -> Option<Bytes> {
        let mut lines = Vec::new();
        self.write_initial_events(&mut lines);

        let collection = self.resource.collection.clone();
        while lines.is_empty() {
            if Instant::now() >= self.end {
                return None;
            }

            // Listening starts before the history is read, so that a change between the two is not missed.
            let changed = collection.changed();
            let Ok(Changes { events, reached }) = collection.events_after(self.version, EVENTS_PER_CHUNK) else {
                self.end_as_expired(&mut lines);
                break;
            };

            self.version = reached;
            for event in &events {
                self.write_event(&mut lines, event);
            }
            if self.next_bookmark.is_some_and(|due| due <= Instant::now()) {
                self.write_bookmark(&mut lines, Bookmark::Periodic);
                self.plan_bookmark();
            }

            if events.is_empty() && lines.is_empty() {
                let wake_at = self.next_bookmark.unwrap_or(self.end);
                _ = tokio::time::timeout_at(wake_at, changed).await;
            }
        }
        Some(lines.into())
    }

    fn plan_bookmark(&mut self) {
        let now = Instant::now();
        let until_end = self.end.saturating_duration_since(now);
        let until_last = until_end.saturating_sub(LAST_BOOKMARK_BEFORE_END);

        self.next_bookmark = if until_last.is_zero() { None } else { Some(now + until_last.min(BOOKMARK_EVERY)) };
    }

    /// Writes the next chunk of the objects that the watch starts with, or else the bookmark that follows them.
    fn write_initial_events(&mut self, lines: &mut Vec<u8>) {
        for object in self.initial.by_ref().take(EVENTS_PER_CHUNK) {
            write_line(lines, "ADDED", &self.view.one(&self.resource, object.json.clone()));
        }

        if lines.is_empty() && self.owes_initial_bookmark {
            self.owes_initial_bookmark = false;
            self.write_bookmark(lines, Bookmark::EndOfInitialEvents);
        }
    }

    fn end_as_expired(&mut self, lines: &mut Vec<u8>) {
        let status = Status::expired(format!("too old resource version: {}", self.version));
        write_line(lines, "ERROR", status.to_json().to_string().as_bytes());
        self.end = Instant::now();
    }

    /// Writes an event as the selector sees it: an object that enters or leaves the selection is added or deleted.
    fn write_event(&self, lines: &mut Vec<u8>, event: &Event) {
        let mut write = |kind: &str, json: Bytes| write_line(lines, kind, &self.view.one(&self.resource, json));
        let selected_before = event.previous.as_ref().filter(|previous| self.selector.matches(previous));
        let is_selected = !event.is_deletion && self.selector.matches(&event.object);

        match selected_before {
            None if is_selected => write("ADDED", event.object.json.clone()),
            None => {}
            Some(_) if is_selected => write("MODIFIED", event.object.json.clone()),
            Some(_) if event.is_deletion => write("DELETED", event.object.json.clone()),
            Some(before) => {
                // The watcher gets the last state that it selected, with the version of the change.
                let mut last = before.value();
                last.child("metadata").set("resourceVersion", event.object.version.to_string());
                write("DELETED", last.to_string().into());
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

fn write_line(lines: &mut Vec<u8>, kind: &str, object: &[u8]) {
    for part in [br#"{"type":""#, kind.as_bytes(), br#"","object":"#, object, b"}\n"] {
        lines.extend_from_slice(part);
    }
}
