//! The shape of objects: one form for built-in types and custom resources alike.

mod builtin;
mod decode;

use std::{collections::BTreeMap, sync::Arc};

pub(super) use builtin::builtin;
pub(super) use decode::decode;
use serde_json::Value;

use super::json::Lenient;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Type {
    #[default]
    Any,
    Object,
    Array,
    String,
    Integer,
    Number,
    Boolean,
    IntOrString,
}

impl Type {
    pub fn admits(self, value: &Value) -> bool {
        match self {
            Self::Any => true,
            Self::Object => value.is_object(),
            Self::Array => value.is_array(),
            Self::String => value.is_string(),
            Self::Integer => value.is_i64(),
            Self::Number => value.is_number(),
            Self::Boolean => value.is_boolean(),
            Self::IntOrString => value.is_i64() || value.is_string(),
        }
    }
}

/// How the items of a list are owned.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum ListType {
    #[default]
    Atomic,
    Set,
    /// Told apart by these fields.
    Map(Vec<String>),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Schema {
    pub of: Type,
    pub format: String,
    pub properties: Arc<BTreeMap<String, Schema>>,
    /// Of a list's items, or a map's values.
    pub element: Option<Arc<Schema>>,
    pub default: Option<Value>,
    /// The properties that have a default, so that an object need not look at the others.
    pub defaulted: Vec<String>,
    pub choices: Vec<Value>,
    pub keeps_unknown: bool,
    pub is_nullable: bool,
    pub is_embedded_resource: bool,
    pub list_type: ListType,
    /// A map that is owned as a whole.
    pub is_atomic: bool,
    /// Go leaves the field out when it is empty, false or 0.
    pub omits_zero: bool,
    /// Go writes the field even if nobody has set it.
    pub is_always_written: bool,
    /// A strategic patch merges this list: by a key, or by value if that is empty.
    pub merge_key: Option<String>,
}

/// The shape of whatever a schema does not describe.
pub(super) static UNKNOWN: std::sync::LazyLock<Schema> =
    std::sync::LazyLock::new(|| Schema { keeps_unknown: true, ..Schema::default() });

impl Schema {
    /// Reads an OpenAPI schema. `resolve` gives the schema that a `$ref` names.
    pub fn parse(source: &Value, resolve: &mut dyn FnMut(&str) -> Self) -> Self {
        let mut schema = match source["$ref"].as_str() {
            Some(name) => resolve(name),
            None => Self::parse_own(source, resolve),
        };
        schema.is_atomic |= source["x-kubernetes-map-type"] == "atomic";
        schema.is_always_written = source["always-written"] == true;
        schema.default = source.get("default").cloned();
        if source["x-kubernetes-patch-strategy"].text().contains("merge") {
            schema.merge_key = Some(source["x-kubernetes-patch-merge-key"].text().to_owned());
        }
        schema
    }

    fn parse_own(source: &Value, resolve: &mut dyn FnMut(&str) -> Self) -> Self {
        let properties: BTreeMap<_, _> =
            source["properties"].entries().map(|(name, field)| (name.clone(), Self::parse(field, resolve))).collect();
        let element = source.get("items").or(source.get("additionalProperties").filter(|schema| schema.is_object()));
        Self {
            of: match source["type"].text() {
                _ if source["x-kubernetes-int-or-string"] == true => Type::IntOrString,
                "object" => Type::Object,
                "array" => Type::Array,
                "string" => Type::String,
                "integer" => Type::Integer,
                "number" => Type::Number,
                "boolean" => Type::Boolean,
                _ => Type::Any,
            },
            format: source["format"].text().to_owned(),
            defaulted: properties
                .iter()
                .filter(|(_, field)| field.default.is_some())
                .map(|(name, _)| name.clone())
                .collect(),
            properties: Arc::new(properties),
            element: element.map(|element| Arc::new(Self::parse(element, resolve))),
            choices: source["enum"].items().to_vec(),
            keeps_unknown: source["x-kubernetes-preserve-unknown-fields"] == true
                || source["additionalProperties"] == true,
            is_nullable: source["nullable"] == true,
            is_embedded_resource: source["x-kubernetes-embedded-resource"] == true,
            list_type: match source["x-kubernetes-list-type"].text() {
                "set" => ListType::Set,
                "map" => ListType::Map(
                    source["x-kubernetes-list-map-keys"].items().iter().map(|key| key.text().to_owned()).collect(),
                ),
                _ => ListType::Atomic,
            },
            omits_zero: source["omits-zero"] == true,
            ..Self::default()
        }
    }

    /// Of a field or map entry. `None` if the object may not have it.
    pub fn child(&self, key: &str) -> Option<&Self> {
        self.properties.get(key).or(self.element.as_deref()).or(self.keeps_unknown.then_some(&UNKNOWN))
    }

    pub fn item(&self) -> &Self {
        self.element.as_deref().unwrap_or(&UNKNOWN)
    }
}
