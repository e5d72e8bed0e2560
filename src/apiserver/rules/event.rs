//! Events, which two API groups serve under different field names.

use super::{PLAIN, Rules};
use crate::apiserver::json::{Lenient, Value};

/// A field whose name differs between the two groups.
struct Renamed {
    /// The name in `v1`, in which events are stored.
    stored: &'static str,
    /// The name in `events.k8s.io/v1`.
    newer: &'static str,
}

const RENAMED: [Renamed; 7] = [
    Renamed { stored: "involvedObject", newer: "regarding" },
    Renamed { stored: "message", newer: "note" },
    Renamed { stored: "reportingComponent", newer: "reportingController" },
    Renamed { stored: "source", newer: "deprecatedSource" },
    Renamed { stored: "count", newer: "deprecatedCount" },
    Renamed { stored: "firstTimestamp", newer: "deprecatedFirstTimestamp" },
    Renamed { stored: "lastTimestamp", newer: "deprecatedLastTimestamp" },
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

/// Translates a dotted path in the newer group to the path under which the field is stored.
pub(in crate::apiserver) fn stored_event_field(path: &str) -> String {
    let (head, rest) = path.split_at(path.find('.').unwrap_or(path.len()));
    match RENAMED.iter().find(|field| field.newer == head) {
        Some(field) => [field.stored, rest].concat(),
        None => path.to_owned(),
    }
}

/// Renames an event's fields from the newer group's names to the stored ones, or back.
pub(in crate::apiserver) fn convert_event(event: &mut Value, to_stored: bool) {
    for Renamed { stored, newer } in RENAMED {
        if to_stored {
            rename(event, newer, stored);
        } else {
            rename(event, stored, newer);
        }
    }
}

fn rename(event: &mut Value, from: &str, to: &str) {
    let value = event.remove(from);
    event.set(to, value);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apiserver::json::json;

    #[test]
    fn an_event_converts_both_ways() {
        let newer = json!({"regarding": {"name": "a"}, "note": "n", "reason": "r"});
        let mut event = newer.clone();

        convert_event(&mut event, true);
        assert_eq!(event, json!({"involvedObject": {"name": "a"}, "message": "n", "reason": "r"}));

        convert_event(&mut event, false);
        assert_eq!(event, newer);
    }

    #[test]
    fn only_the_head_of_a_path_is_renamed() {
        assert_eq!(stored_event_field("regarding.name"), "involvedObject.name");
        assert_eq!(stored_event_field("related.note"), "related.note");
    }
}
