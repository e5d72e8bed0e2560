//! One version of one object, with what selectors need to know of it.

use std::sync::Arc;

use bytes::Bytes;

use super::Stored;
use crate::apiserver::json::{Lenient, Value};

const USUAL_OBJECT_BYTES: usize = 8 << 10;
const USUAL_INDEX_BYTES: usize = 512;

/// One version of one object. It never changes.
pub(in crate::apiserver) struct Object {
    /// `namespace/name`, with an empty namespace for a cluster-scoped object. Lists are in this order.
    pub key: Arc<str>,
    pub version: u64,
    pub generation: i64,
    pub json: Stored,
    pub is_terminating: bool,
    /// `key=value` lines that spare selectors the parsing of the JSON: the labels, an empty line, then the fields.
    pub(super) index: Arc<str>,
}

pub(in crate::apiserver) fn key_of(namespace: &str, name: &str) -> String {
    [namespace, "/", name].concat()
}

impl Object {
    /// Writes `version` into `value`, and freezes that.
    pub(super) fn new(
        key: Arc<str>,
        version: u64,
        value: &mut Value,
        index: Arc<str>,
        fits_generation: Option<i64>,
    ) -> Self {
        value.child("metadata").set("resourceVersion", version.to_string());

        // The buffer rarely has to grow, and the copy that is kept has no spare capacity.
        let mut json = Vec::with_capacity(USUAL_OBJECT_BYTES);
        value.write(&mut json);

        Self {
            key,
            version,
            generation: value["metadata"]["generation"].as_i64().unwrap_or(0),
            json: Stored::new(Bytes::copy_from_slice(&json), fits_generation),
            is_terminating: value["metadata"]["deletionTimestamp"].is_string(),
            index,
        }
    }

    /// The same version, with its JSON in another form.
    pub(super) fn with_json(&self, json: Stored) -> Self {
        Self { key: self.key.clone(), index: self.index.clone(), json, ..*self }
    }

    pub fn value(&self) -> Value {
        self.json.value()
    }

    pub fn namespace(&self) -> &str {
        let (namespace, _) = self.key.split_once('/').unwrap_or_default();
        namespace
    }

    pub fn name(&self) -> &str {
        let (_, name) = self.key.split_once('/').unwrap_or_default();
        name
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        let labels = self.index.split('\n').take_while(|line| !line.is_empty());
        look_up(labels, key)
    }

    /// The value of a selectable field as text, which is empty if the object does not have the field.
    pub fn field(&self, path: &str) -> &str {
        match path {
            "metadata.namespace" => self.namespace(),
            "metadata.name" => self.name(),
            _ => {
                let fields = self.index.split('\n').skip_while(|line| !line.is_empty());
                look_up(fields, path).unwrap_or_default()
            }
        }
    }
}

/// `fields` are the dotted paths that a selector may name.
pub(super) fn index_of(object: &Value, fields: &[String]) -> String {
    let mut index = String::with_capacity(USUAL_INDEX_BYTES);
    for (key, value) in object["metadata"]["labels"].entries() {
        index.extend([key, "=", value.text(), "\n"]);
    }

    for field in fields {
        match object.at(field) {
            Value::Null => {}
            Value::String(text) if !text.contains('\n') => index.extend(["\n", field, "=", text]),
            Value::String(text) => index.extend(["\n", field, "=", &text.replace('\n', " ")]),
            other => index.extend(["\n", field, "=", &other.to_string()]),
        }
    }
    index
}

fn look_up<'a>(mut lines: impl Iterator<Item = &'a str>, key: &str) -> Option<&'a str> {
    lines.find_map(|line| line.strip_prefix(key)?.strip_prefix('='))
}
