//! The shape of objects: one form for built-in types and custom resources alike.
//!
//! It imports only `json` and `input`. Schemas never change once they are parsed, so nothing here locks or does I/O.

mod builtin;
mod decode;

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

pub(super) use builtin::{builtin, recorded, type_name};
pub(super) use decode::{Decoding, decode};

use super::json::{Lenient, Text, Value};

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
    fn parse(source: &Value) -> Self {
        if source["x-kubernetes-int-or-string"] == true {
            return Self::IntOrString;
        }
        match source["type"].text() {
            "object" => Self::Object,
            "array" => Self::Array,
            "string" => Self::String,
            "integer" => Self::Integer,
            "number" => Self::Number,
            "boolean" => Self::Boolean,
            _ => Self::Any,
        }
    }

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
    /// The list has one owner as a whole.
    #[default]
    Atomic,
    /// Each item has its own owners, and is identified by its value.
    Set,
    /// Each item has its own owners, and is identified by these fields.
    Map(Vec<String>),
}

impl ListType {
    fn parse(source: &Value) -> Self {
        match source["x-kubernetes-list-type"].text() {
            "set" => Self::Set,
            "map" => {
                let keys = source["x-kubernetes-list-map-keys"].items();
                Self::Map(keys.iter().map(|key| key.text().to_owned()).collect())
            }
            _ => Self::Atomic,
        }
    }
}

/// The shape of one value, with the rules by which it is defaulted, merged and owned.
#[derive(Clone, Debug, Default)]
pub(super) struct Schema {
    pub of: Type,
    pub format: String,
    pub properties: Arc<BTreeMap<Text, Schema>>,
    /// The schema of a list's items, or of a map's values.
    pub element: Option<Arc<Schema>>,
    pub default: Option<Value>,
    /// The names of the properties that have a default, so that defaulting need not look at the others.
    pub defaulted: Vec<Text>,
    /// The allowed values (OpenAPI's `enum`). With none, any value is allowed.
    pub choices: Vec<Value>,
    /// Fields that the schema does not name are kept, not pruned.
    pub keeps_unknown: bool,
    pub is_nullable: bool,
    /// The value is a whole object, which may have `apiVersion`, `kind` and `metadata`.
    pub is_embedded_resource: bool,
    pub list_type: ListType,
    /// The value is a map that is owned as a whole.
    pub is_atomic: bool,
    /// Go leaves the field out when it is empty, false or 0.
    pub omits_zero: bool,
    /// Go writes the field even if nobody has set it.
    pub is_always_written: bool,
    /// A strategic patch merges the list by this key, or by value if the key is empty. `None` makes it replace.
    pub merge_key: Option<String>,
}

/// The shape of whatever a schema does not describe.
pub(super) static UNKNOWN: LazyLock<Schema> = LazyLock::new(|| Schema { keeps_unknown: true, ..Schema::default() });

impl Schema {
    /// Reads an OpenAPI schema. `resolve` gives the schema that a `$ref` names.
    pub fn parse(source: &Value, resolve: &mut dyn FnMut(&str) -> Self) -> Self {
        let mut schema = match source["$ref"].as_str() {
            Some(name) => resolve(name),
            None => Self::parse_inline(source, resolve),
        };

        // These belong to the field, so they apply on top of a type that `$ref` names.
        schema.is_atomic |= source["x-kubernetes-map-type"] == "atomic";
        schema.is_always_written = source["always-written"] == true;
        schema.default = source.get("default").cloned();
        if source["x-kubernetes-patch-strategy"].text().contains("merge") {
            schema.merge_key = Some(source["x-kubernetes-patch-merge-key"].text().to_owned());
        }
        schema
    }

    /// Reads a schema that spells out its type and has no `$ref`.
    fn parse_inline(source: &Value, resolve: &mut dyn FnMut(&str) -> Self) -> Self {
        let mut properties = BTreeMap::new();
        let mut defaulted = Vec::new();
        for (name, field) in source["properties"].entries() {
            let field = Self::parse(field, resolve);
            if field.default.is_some() {
                defaulted.push(name.clone());
            }
            properties.insert(name.clone(), field);
        }

        // `additionalProperties` is either the schema of a map's values, or a flag.
        let additional = &source["additionalProperties"];
        let element = source.get("items").or(additional.is_object().then_some(additional));

        Self {
            of: Type::parse(source),
            format: source["format"].text().to_owned(),
            properties: Arc::new(properties),
            defaulted,
            element: element.map(|element| Arc::new(Self::parse(element, resolve))),
            choices: source["enum"].items().to_vec(),
            keeps_unknown: source["x-kubernetes-preserve-unknown-fields"] == true || *additional == true,
            is_nullable: source["nullable"] == true,
            is_embedded_resource: source["x-kubernetes-embedded-resource"] == true,
            list_type: ListType::parse(source),
            omits_zero: source["omits-zero"] == true,
            ..Self::default()
        }
    }

    /// The schema of a field or map entry, or `None` if the object may not have it.
    pub fn child(&self, key: &str) -> Option<&Self> {
        self.properties.get(key).or(self.element.as_deref()).or(self.keeps_unknown.then_some(&UNKNOWN))
    }

    /// The schema of a field or map entry, or [`UNKNOWN`] if the object may not have it.
    pub fn child_or_unknown(&self, key: &str) -> &Self {
        self.child(key).unwrap_or(&UNKNOWN)
    }

    /// The schema of a list's items.
    pub fn item(&self) -> &Self {
        self.element.as_deref().unwrap_or(&UNKNOWN)
    }
}
