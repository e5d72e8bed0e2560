//! The fields of each protobuf message, as `tools/record-schemas` recorded them.

use std::{
    collections::{BTreeMap, HashMap},
    sync::LazyLock,
};

use serde::Deserialize;

use crate::apiserver::json::Text;

/// A message's fields, by their numbers.
pub(super) type Message = BTreeMap<u32, Field>;

#[derive(Deserialize)]
pub(super) struct Field {
    /// The name in JSON. It is empty for a message whose fields JSON shows as those of its parent.
    pub name: Text,
    pub count: Count,
    pub of: Type,
    /// Protobuf has the field even when it is zero, but JSON does not.
    pub omits_zero: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Count {
    One,
    List,
    Map,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Type {
    String,
    Bytes,
    Bool,
    Int32,
    Int64,
    Double,
    // These are messages that JSON shows as something other than a map of their fields.
    Time,
    MicroTime,
    Quantity,
    IntOrString,
    Json,
    Strings,
    SchemaOrBool,
    SchemaOrSchemas,
    SchemaOrStrings,
    /// Any other message, by its name.
    #[serde(untagged)]
    Message(String),
}

static MESSAGES: LazyLock<HashMap<String, Message>> =
    LazyLock::new(|| serde_json::from_str(include_str!("messages.json")).expect("messages.json is a table of fields"));

/// The message of a Go type, by a short name such as `apps.v1.Deployment`.
pub(super) fn message(name: &str) -> Option<&'static Message> {
    MESSAGES.get(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_message_that_a_field_names_is_in_the_table() {
        for field in MESSAGES.values().flat_map(Message::values) {
            if let Type::Message(name) = &field.of {
                assert!(message(name).is_some(), "{name} is missing");
            }
        }
    }
}
