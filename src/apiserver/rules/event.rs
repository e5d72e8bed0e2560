//! Events, which two API groups serve under different field names.

use serde_json::Value;

use super::{PLAIN, Rules};
use crate::apiserver::json::Lenient;

/// Each field's name in `v1`, and in `events.k8s.io/v1`.
const RENAMED: [(&str, &str); 7] = [
    ("involvedObject", "regarding"),
    ("message", "note"),
    ("reportingComponent", "reportingController"),
    ("source", "deprecatedSource"),
    ("count", "deprecatedCount"),
    ("firstTimestamp", "deprecatedFirstTimestamp"),
    ("lastTimestamp", "deprecatedLastTimestamp"),
];

pub(in crate::apiserver) const EVENT: Rules = Rules {
    is_valid_name: |name| !name.contains(['/', '%']),
    fields: &[
        "involvedObject.kind",
        "involvedObject.namespace",
        "involvedObject.name",
        "involvedObject.uid",
        "involvedObject.apiVersion",
        "involvedObject.resourceVersion",
        "involvedObject.fieldPath",
        "reason",
        "reportingComponent",
        "type",
    ],
    is_created_by_put: true,
    ..PLAIN
};

/// The name in `v1`, in which events are stored, of a field path in the newer group.
pub(in crate::apiserver) fn stored_event_field(path: &str) -> String {
    let (head, rest) = path.split_at(path.find('.').unwrap_or(path.len()));
    [RENAMED.iter().find(|(_, newer)| *newer == head).map_or(head, |(stored, _)| stored), rest].concat()
}

pub(in crate::apiserver) fn convert_event(event: &mut Value, to_stored: bool) {
    for (stored, newer) in RENAMED {
        let (from, to) = if to_stored { (newer, stored) } else { (stored, newer) };
        let value = event.remove(from);
        event.set(to, value);
    }
}
