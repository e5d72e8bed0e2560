//! The forms in which a client can ask for objects.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Value, json, value::RawValue};

use super::{
    convert,
    registry::ResourceType,
    status::{Outcome, Status},
    store::Object,
    table,
};

const META: &str = "meta.k8s.io/v1";
const OBJECTS_A_CHUNK: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum View {
    Whole,
    Metadata,
    Table { has_whole_objects: bool },
}

impl View {
    /// The first JSON form in an Accept header.
    pub fn accepted(header: &str, include_object: &str) -> Outcome<Self> {
        let found = header.split(',').find_map(|range| {
            let mut parts = range.split(';').map(str::trim);
            parts.next().filter(|media| matches!(*media, "" | "*/*" | "application/*" | "application/json"))?;
            match parts.find_map(|parameter| parameter.strip_prefix("as=")) {
                None => Some(Self::Whole),
                Some("PartialObjectMetadata" | "PartialObjectMetadataList") => Some(Self::Metadata),
                Some("Table") => Some(Self::Table { has_whole_objects: include_object == "Object" }),
                Some(_) => None,
            }
        });
        found.ok_or_else(|| {
            Status::new(406, "NotAcceptable", "only the following media types are accepted: application/json")
        })
    }

    pub fn type_of(self, resource: &ResourceType) -> (&str, &str) {
        match self {
            Self::Whole => (&resource.api_version, &resource.kind),
            Self::Metadata => (META, "PartialObjectMetadata"),
            Self::Table { .. } => (META, "Table"),
        }
    }

    pub fn one(self, resource: &ResourceType, stored: Bytes) -> Bytes {
        let item = self.item(resource, stored);
        let Self::Table { .. } = self else { return item };
        let row: Value = serde_json::from_slice(&item).unwrap_or_default();
        let head = self.head(resource, &json!({"resourceVersion": row["object"]["metadata"]["resourceVersion"]}));
        [head.as_bytes(), &item, b"]}"].concat().into()
    }

    fn item(self, resource: &ResourceType, stored: Bytes) -> Bytes {
        #[derive(serde::Deserialize)]
        struct Partial<'a> {
            #[serde(borrow)]
            metadata: &'a RawValue,
        }
        match self {
            Self::Whole if convert::is_served_as_stored(resource) => stored,
            Self::Whole => convert::served(resource, &stored).to_string().into(),
            Self::Metadata => {
                let metadata =
                    serde_json::from_slice(&stored).map_or("{}", |partial: Partial<'_>| partial.metadata.get());
                format!(r#"{{"apiVersion":"{META}","kind":"PartialObjectMetadata","metadata":{metadata}}}"#).into()
            }
            Self::Table { has_whole_objects } => {
                table::row(resource, &convert::served(resource, &stored), has_whole_objects).to_string().into()
            }
        }
    }

    /// A list up to its first item.
    fn head(self, resource: &ResourceType, metadata: &Value) -> String {
        let (api_version, kind) = self.type_of(resource);
        let (kind, items) = match (self, &resource.custom) {
            (Self::Table { .. }, _) => {
                (kind.to_owned(), format!(r#""columnDefinitions":{},"rows""#, table::columns(resource)))
            }
            (Self::Whole, Some(custom)) => (custom.list_kind.clone(), r#""items""#.into()),
            _ => (format!("{kind}List"), r#""items""#.into()),
        };
        format!(r#"{{"apiVersion":{},"kind":{},"metadata":{metadata},{items}:["#, json!(api_version), json!(kind))
    }

    /// A list in chunks, so that a long one is never in memory twice.
    pub fn list(
        self,
        resource: Arc<ResourceType>,
        objects: Vec<Arc<Object>>,
        metadata: &Value,
    ) -> impl Iterator<Item = Bytes> + use<> {
        let head = self.head(&resource, metadata);
        let mut objects = objects.into_iter().enumerate();
        let items = std::iter::from_fn(move || {
            let mut chunk = Vec::new();
            for (index, object) in objects.by_ref().take(OBJECTS_A_CHUNK) {
                chunk.extend((index > 0).then_some(b','));
                chunk.extend_from_slice(&self.item(&resource, object.json.clone()));
            }
            (!chunk.is_empty()).then(|| chunk.into())
        });
        std::iter::once(head.into()).chain(items).chain([Bytes::from_static(b"]}")])
    }
}
