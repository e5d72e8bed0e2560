//! The forms in which a client can ask for objects: whole, only their metadata, or as a table.
//!
//! Answers are joined from the stored bytes, so that the usual case never parses an object.

use std::{iter, sync::Arc};

use bytes::Bytes;
use serde_json::value::RawValue;

use super::{
    convert,
    json::{Lenient, Map, Value, json},
    registry::ResourceType,
    status::{Outcome, Status},
    store::{Object, Stored},
    table,
};

const META: &str = "meta.k8s.io/v1";
/// A chunk of a list or a watch ends with the object that reaches this size. A client that does not read holds few.
pub(super) const CHUNK_BYTES: usize = 256 << 10;
/// What closes the list that [`View::list_start`] opens.
const LIST_END: &[u8] = b"]}";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum View {
    Whole,
    Metadata,
    Table { has_whole_objects: bool },
}

impl View {
    /// The first JSON form in an Accept header. `include_object` is the request's `includeObject` parameter.
    pub fn accepted(header: &str, include_object: &str) -> Outcome<Self> {
        let found = header.split(',').find_map(|range| Self::of_media_range(range, include_object));
        found.ok_or_else(|| {
            let why = "the embedded cluster answers only in JSON: add application/json to the Accept header";
            Status::new(406, "NotAcceptable", why)
        })
    }

    fn of_media_range(range: &str, include_object: &str) -> Option<Self> {
        let mut parts = range.split(';').map(str::trim);
        let media_type = parts.next()?;
        if !matches!(media_type, "" | "*/*" | "application/*" | "application/json") {
            return None;
        }

        match parts.find_map(|parameter| parameter.strip_prefix("as=")) {
            None => Some(Self::Whole),
            Some("PartialObjectMetadata" | "PartialObjectMetadataList") => Some(Self::Metadata),
            Some("Table") => Some(Self::Table { has_whole_objects: include_object == "Object" }),
            Some(_) => None,
        }
    }

    pub fn api_version(self, resource: &ResourceType) -> &str {
        match self {
            Self::Whole => &resource.api_version,
            Self::Metadata | Self::Table { .. } => META,
        }
    }

    pub fn kind(self, resource: &ResourceType) -> &str {
        match self {
            Self::Whole => &resource.kind,
            Self::Metadata => "PartialObjectMetadata",
            Self::Table { .. } => "Table",
        }
    }

    /// One stored object in this form.
    pub fn one(self, resource: &ResourceType, stored: Stored) -> Outcome<Bytes> {
        let served = convert::served_json(resource, stored)?;
        Ok(self.one_served(resource, served))
    }

    /// One object that is in the resource's version already. As a table, it is one with a single row.
    pub fn one_served(self, resource: &ResourceType, served: Bytes) -> Bytes {
        let item = self.item(resource, served);
        let Self::Table { .. } = self else { return item };

        let row: Value = serde_json::from_slice(&item).unwrap_or_default();
        let metadata = json!({"resourceVersion": row["object"]["metadata"]["resourceVersion"]});
        let start = self.list_start(resource, &metadata);
        [start.as_bytes(), &item, LIST_END].concat().into()
    }

    pub fn scale(self, scale: &Value) -> String {
        match self {
            Self::Whole => scale.to_string(),
            Self::Metadata => partial_object_metadata(scale.to_string().as_bytes()),
            Self::Table { has_whole_objects } => table::of_scale(scale, has_whole_objects).to_string(),
        }
    }

    /// A list in chunks, so that a long one is never in memory twice.
    pub fn list(
        self,
        resource: Arc<ResourceType>,
        objects: &[Arc<Object>],
        metadata: &Value,
    ) -> Outcome<impl Iterator<Item = Bytes> + use<>> {
        let start = Bytes::from(self.list_start(&resource, metadata));
        let stored = objects.iter().map(|object| object.json.clone()).collect();

        let mut objects = convert::served_list(resource.clone(), stored)?.enumerate();
        let chunks = iter::from_fn(move || {
            let mut chunk = Vec::new();
            while chunk.len() < CHUNK_BYTES {
                let Some((index, served)) = objects.next() else { break };
                if index > 0 {
                    chunk.push(b',');
                }
                if self == Self::Whole && resource.custom.is_none() {
                    append_without_type(&mut chunk, served);
                } else {
                    chunk.extend_from_slice(&self.item(&resource, served));
                }
            }
            (!chunk.is_empty()).then(|| chunk.into())
        });

        Ok(iter::once(start).chain(chunks).chain([Bytes::from_static(LIST_END)]))
    }

    /// An object as an item of a list.
    fn item(self, resource: &ResourceType, served: Bytes) -> Bytes {
        match self {
            Self::Whole => served,
            Self::Metadata => partial_object_metadata(&served).into(),
            Self::Table { has_whole_objects } => {
                let object = serde_json::from_slice(&served).unwrap_or_default();
                table::row(resource, &object, has_whole_objects).to_string().into()
            }
        }
    }

    /// The text of a list up to its first item.
    fn list_start(self, resource: &ResourceType, metadata: &Value) -> String {
        let api_version = json!(self.api_version(resource));
        let kind = match (self, &resource.custom) {
            (Self::Table { .. }, _) => json!("Table"),
            (Self::Whole, Some(custom)) => json!(custom.list_kind),
            _ => json!(format!("{}List", self.kind(resource))),
        };
        let fields = format!(r#""apiVersion":{api_version},"kind":{kind},"metadata":{metadata}"#);

        match self {
            Self::Table { .. } => format!(r#"{{{fields},"columnDefinitions":{},"rows":["#, table::columns(resource)),
            Self::Whole | Self::Metadata => format!(r#"{{{fields},"items":["#),
        }
    }
}

/// The items of a built-in list have no `apiVersion` and `kind`, which Go programs that read them must cope with.
fn append_without_type(chunk: &mut Vec<u8>, served: Bytes) {
    let mut object = Value::from(Map::from_stored(served));
    object.remove("apiVersion");
    object.remove("kind");
    object.write(chunk);
}

fn partial_object_metadata(stored: &[u8]) -> String {
    #[derive(serde::Deserialize)]
    struct Partial<'a> {
        #[serde(borrow)]
        metadata: &'a RawValue,
    }

    let partial = serde_json::from_slice::<Partial<'_>>(stored);
    let metadata = partial.map_or("{}", |partial| partial.metadata.get());
    format!(r#"{{"apiVersion":"{META}","kind":"PartialObjectMetadata","metadata":{metadata}}}"#)
}
