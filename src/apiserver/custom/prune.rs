//! Pruning and defaulting of a custom resource. Wrong types are left for validation.

use crate::apiserver::{
    json::{Map, Path, Value, json},
    schema::{self, Decoding, Schema},
};

/// Fills in defaults, and drops the fields that the schema does not name.
pub(in crate::apiserver) fn decode(
    schema: &Schema,
    object: &mut Value,
    path: Path<'_>,
    decoding: &mut Decoding,
) -> Result<(), String> {
    let Some(fields) = object.as_object_mut() else { return Err("it is not a map".into()) };

    // Metadata has a Go type even in a custom resource, so it is decoded as that of a built-in object.
    let mut metadata = match fields.remove("metadata") {
        None | Some(Value::Null) => json!({}),
        Some(metadata) => metadata,
    };
    schema::decode(&schema.properties["metadata"], &mut metadata, path.field("metadata"), decoding)?;

    prune(schema, object, path, decoding);
    object["metadata"] = metadata;
    Ok(())
}

fn prune(schema: &Schema, value: &mut Value, path: Path<'_>, decoding: &mut Decoding) {
    match value {
        // A stored map was pruned in this same place when it was written.
        Value::Object(map) if map.stored_text().is_some() => {}
        Value::Object(map) => prune_map(schema, map, path, decoding),
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                prune(schema.item(), item, path.index(index), decoding);
            }
        }
        _ => {}
    }
}

fn prune_map(schema: &Schema, map: &mut Map, path: Path<'_>, decoding: &mut Decoding) {
    map.retain(|key, entry| match field_schema(schema, key) {
        Some(field) => !entry.is_null() || field.is_nullable || (decoding.keeps_nulls && field.default.is_none()),
        None if schema.keeps_unknown || is_embedded_header(schema, key) => true,
        None => {
            decoding.unknown.push(path.field(key).to_string());
            false
        }
    });

    decoding.add_defaults(schema, map);

    for (key, entry) in map {
        if let Some(field) = field_schema(schema, key) {
            prune(field, entry, path.field(key), decoding);
        }
    }
}

/// The schema by which the entry `key` is pruned, if there is one.
fn field_schema<'a>(parent: &'a Schema, key: &str) -> Option<&'a Schema> {
    if is_embedded_header(parent, key) {
        return None;
    }
    parent.properties.get(key).or(parent.element.as_deref())
}

/// An embedded resource keeps its type and metadata, whatever its schema says.
fn is_embedded_header(parent: &Schema, key: &str) -> bool {
    parent.is_embedded_resource && matches!(key, "apiVersion" | "kind" | "metadata")
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Decoded {
        object: Value,
        unknown: Vec<String>,
    }

    fn decoded(spec_schema: Value, mut object: Value) -> Result<Decoded, String> {
        let source = json!({"properties": {"metadata": {"$ref": "meta.v1.ObjectMeta"}, "spec": spec_schema}});
        let schema = Schema::parse(&source, &mut |name| Schema::clone(&schema::builtin(name)));

        let mut decoding = Decoding::default();
        decode(&schema, &mut object, Path::Root(""), &mut decoding)?;
        Ok(Decoded { object, unknown: decoding.unknown })
    }

    fn pruned(spec_schema: Value, spec: Value) -> Value {
        decoded(spec_schema, json!({"spec": spec})).unwrap().object["spec"].take()
    }

    #[test]
    fn unknown_fields_are_dropped_and_listed() {
        let schema = json!({"items": {"properties": {"a": {}}}});
        let Decoded { object, unknown } = decoded(schema, json!({"spec": [{"a": 1, "b": 2}], "c": 3})).unwrap();

        assert_eq!(object, json!({"metadata": {}, "spec": [{"a": 1}]}));
        assert_eq!(unknown, ["c", "spec[0].b"]);
    }

    #[test]
    fn preserving_unknown_fields_stops_at_a_field_with_a_schema() {
        let schema = json!({"x-kubernetes-preserve-unknown-fields": true, "properties": {"known": {}}});
        let spec = pruned(schema, json!({"known": {"a": 1}, "other": {"a": 1}}));
        assert_eq!(spec, json!({"known": {}, "other": {"a": 1}}));
    }

    #[test]
    fn null_stays_only_in_a_nullable_field() {
        let schema = json!({"properties": {"a": {"nullable": true, "default": 1}, "b": {}, "c": {"default": 3}}});
        assert_eq!(pruned(schema, json!({"a": null, "b": null, "c": null})), json!({"a": null, "c": 3}));
    }

    #[test]
    fn a_default_gets_the_defaults_of_its_own_fields() {
        let schema = json!({"properties": {"a": {"default": {}, "properties": {"b": {"default": 1}}}}});
        assert_eq!(pruned(schema, json!({})), json!({"a": {"b": 1}}));
    }

    #[test]
    fn an_embedded_resource_keeps_its_type_and_metadata() {
        let schema = json!({"x-kubernetes-embedded-resource": true, "properties": {"metadata": {}}});
        let spec = pruned(schema, json!({"kind": "Pod", "metadata": {"name": "a"}, "other": 1}));
        assert_eq!(spec, json!({"kind": "Pod", "metadata": {"name": "a"}}));
    }

    #[test]
    fn a_wrong_type_is_left_for_validation() {
        assert_eq!(pruned(json!({"type": "integer"}), json!("text")), "text");
    }

    #[test]
    fn a_wrong_type_in_metadata_is_refused() {
        let error = decoded(json!({}), json!({"metadata": {"name": 1}})).err();
        assert_eq!(error.as_deref(), Some("metadata.name must be of type string, not a number"));
    }
}
