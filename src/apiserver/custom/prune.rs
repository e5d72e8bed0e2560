//! Pruning and defaulting of a custom resource. Wrong types are left for validation.

use serde_json::Value;

use crate::apiserver::{
    json::Path,
    schema::{self, Schema},
};

pub(in crate::apiserver) fn decode(
    schema: &Schema,
    object: &mut Value,
    path: Path<'_>,
    unknown: &mut Vec<String>,
) -> Result<(), String> {
    let Some(fields) = object.as_object_mut() else { return Err("it is not a map".into()) };
    let mut metadata =
        fields.remove("metadata").filter(|metadata| !metadata.is_null()).unwrap_or_else(|| serde_json::json!({}));
    schema::decode(&schema.properties["metadata"], &mut metadata, path.field("metadata"), unknown)?;
    prune(schema, object, path, unknown);
    object["metadata"] = metadata;
    Ok(())
}

fn prune(schema: &Schema, value: &mut Value, path: Path<'_>, unknown: &mut Vec<String>) {
    match value {
        Value::Object(map) => {
            let is_embedded =
                |key: &str| schema.is_embedded_resource && matches!(key, "apiVersion" | "kind" | "metadata");
            let own =
                |key: &str| schema.properties.get(key).or(schema.element.as_deref()).filter(|_| !is_embedded(key));
            map.retain(|key, entry| match own(key) {
                Some(field) => !entry.is_null() || field.is_nullable,
                None if schema.keeps_unknown || is_embedded(key) => true,
                None => {
                    unknown.push(path.field(key).to_string());
                    false
                }
            });
            for name in &schema.defaulted {
                map.entry(name).or_insert_with(|| schema.properties[name].default.clone().unwrap_or_default());
            }
            for (key, entry) in map {
                own(key).into_iter().for_each(|field| prune(field, entry, path.field(key), unknown));
            }
        }
        Value::Array(items) => items
            .iter_mut()
            .enumerate()
            .for_each(|(index, item)| prune(schema.item(), item, path.index(index), unknown)),
        _ => {}
    }
}
