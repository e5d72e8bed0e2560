//! One watch: a cursor into a collection's history.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use serde_json::json;
use tokio::time::Instant;

use super::{
    json::Lenient,
    registry::ResourceType,
    selector::Selector,
    status::Status,
    store::{Event, Expired, Object},
    view::View,
};

const EVENTS_A_CHUNK: usize = 64;
const BOOKMARK_EVERY: Duration = Duration::from_secs(60);
/// As kube-apiserver does, so that the next watch starts from a fresh version.
const LAST_BOOKMARK_BEFORE_END: Duration = Duration::from_secs(2);

pub(super) struct Options {
    /// Without one, the watch starts with every object as it is now.
    pub from: Option<u64>,
    pub timeout: Duration,
    pub bookmarks: bool,
    /// A bookmark is to follow the objects that the watch starts with.
    pub marks_initial_events: bool,
}

pub(super) struct Watch {
    resource: Arc<ResourceType>,
    selector: Selector,
    view: View,
    initial: std::vec::IntoIter<Arc<Object>>,
    owes_initial_mark: bool,
    version: u64,
    next_bookmark: Option<Instant>,
    end: Instant,
}

impl Watch {
    pub fn new(resource: Arc<ResourceType>, selector: Selector, view: View, options: &Options) -> Self {
        let (initial, version) = match options.from {
            Some(version) => (Vec::new(), version),
            None => resource.collection.all(&selector.prefix, |object| selector.matches(object)),
        };
        let (initial, end, owes_initial_mark) =
            (initial.into_iter(), Instant::now() + options.timeout, options.marks_initial_events);
        let mut watch =
            Self { resource, selector, view, initial, owes_initial_mark, version, next_bookmark: None, end };
        if options.bookmarks {
            watch.plan_bookmark();
        }
        watch
    }

    fn plan_bookmark(&mut self) {
        let now = Instant::now();
        let before_last = self.end.saturating_duration_since(now).saturating_sub(LAST_BOOKMARK_BEFORE_END);
        self.next_bookmark = (!before_last.is_zero()).then(|| now + before_last.min(BOOKMARK_EVERY));
    }

    /// The next lines of the stream, or `None` at its end.
    pub async fn next(&mut self) -> Option<Bytes> {
        let (collection, mut lines) = (self.resource.collection.clone(), Vec::new());
        for object in self.initial.by_ref().take(EVENTS_A_CHUNK) {
            write_line(&mut lines, "ADDED", &self.view.one(&self.resource, object.json.clone()));
        }
        if lines.is_empty() && std::mem::take(&mut self.owes_initial_mark) {
            self.write_bookmark(&mut lines, true);
        }
        while lines.is_empty() {
            if Instant::now() >= self.end {
                return None;
            }
            let changed = collection.changed();
            let Ok((events, reached)) = collection.events_after(self.version, EVENTS_A_CHUNK).map_err(|Expired| ())
            else {
                let status = Status::expired(format!("too old resource version: {}", self.version));
                write_line(&mut lines, "ERROR", status.to_json().to_string().as_bytes());
                self.end = Instant::now();
                break;
            };
            self.version = reached;
            events.iter().for_each(|event| self.write_event(&mut lines, event));
            if self.next_bookmark.is_some_and(|due| due <= Instant::now()) {
                self.write_bookmark(&mut lines, false);
                self.plan_bookmark();
            }
            if events.is_empty() && lines.is_empty() {
                _ = tokio::time::timeout_at(self.next_bookmark.unwrap_or(self.end), changed).await;
            }
        }
        Some(lines.into())
    }

    fn write_event(&self, lines: &mut Vec<u8>, event: &Event) {
        let before = event.previous.as_ref().filter(|previous| self.selector.matches(previous));
        let (kind, json) = match (before, event.is_deletion, self.selector.matches(&event.object)) {
            (None, false, true) => ("ADDED", event.object.json.clone()),
            (Some(_), false, true) => ("MODIFIED", event.object.json.clone()),
            (Some(_), true, _) => ("DELETED", event.object.json.clone()),
            // It has left the selection: the watcher gets the last state that it may see.
            (Some(before), false, false) => {
                let mut last = before.value();
                last.child("metadata").set("resourceVersion", event.object.version.to_string());
                ("DELETED", last.to_string().into())
            }
            (None, ..) => return,
        };
        write_line(lines, kind, &self.view.one(&self.resource, json));
    }

    fn write_bookmark(&self, lines: &mut Vec<u8>, ends_initial_events: bool) {
        let (api_version, kind) = self.view.type_of(&self.resource);
        let mut mark =
            json!({"apiVersion": api_version, "kind": kind, "metadata": {"resourceVersion": self.version.to_string()}});
        if ends_initial_events {
            mark["metadata"]["annotations"] = json!({"k8s.io/initial-events-end": "true"});
        }
        write_line(lines, "BOOKMARK", mark.to_string().as_bytes());
    }
}

fn write_line(lines: &mut Vec<u8>, kind: &str, object: &[u8]) {
    for part in [br#"{"type":""#, kind.as_bytes(), br#"","object":"#, object, b"}\n"] {
        lines.extend_from_slice(part);
    }
}
