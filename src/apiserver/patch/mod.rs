//! The three kinds of patch: JSON patch, merge patch and strategic merge patch. Server-side apply is in `ownership`.
//!
//! This module only computes: it makes one JSON value of another, and touches neither the registry nor the store.

mod operations;
mod strategic;

use super::{
    json::{Lenient, Value},
    schema::Schema,
    status::{Outcome, Status},
};

pub(super) enum Patch {
    Json(Vec<operations::Operation>),
    Merge(Value),
    Strategic(Value),
}

pub(super) const JSON_PATCH: &str = "application/json-patch+json";

impl Patch {
    pub fn parse(content_type: &str, body: &[u8]) -> Outcome<Self> {
        let parse_map = || serde_json::from_slice(body).map(Value::Object);
        let parsed = match content_type {
            JSON_PATCH => serde_json::from_slice(body).map(Self::Json),
            "application/merge-patch+json" => parse_map().map(Self::Merge),
            "application/strategic-merge-patch+json" => parse_map().map(Self::Strategic),
            _ => return Err(Status::unsupported_media(format!("{content_type:?} is no media type of a patch"))),
        };

        parsed.map_err(|error| Status::bad_request(format!("error decoding patch: {error}")))
    }

    pub fn apply(&self, schema: &Schema, mut object: Value) -> Outcome<Value> {
        match self {
            Self::Json(list) => operations::apply(&mut object, list)?,
            Self::Merge(patch) => object.merge(patch),
            Self::Strategic(patch) => strategic::merge(schema, &mut object, patch).map_err(Status::bad_request)?,
        }
        Ok(object)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apiserver::{json::json, schema};

    const JSON: &str = JSON_PATCH;
    const MERGE: &str = "application/merge-patch+json";
    const STRATEGIC: &str = "application/strategic-merge-patch+json";

    /// Patches a pod with the containers `a` and `b`.
    fn patched(content_type: &str, patch: &Value) -> Outcome<Value> {
        let pod = json!({"spec": {"containers": [{"name": "a"}, {"name": "b"}]}});
        let patch = Patch::parse(content_type, patch.to_string().as_bytes())?;
        patch.apply(&schema::builtin("core.v1.Pod"), pod)
    }

    #[test]
    fn a_json_patch_applies_its_operations_in_order() {
        let patch = json!([
            {"op": "remove", "path": "/spec/containers/0"},
            {"op": "add", "path": "/spec/containers/0/image", "value": "x"},
        ]);
        assert_eq!(patched(JSON, &patch).unwrap()["spec"]["containers"], json!([{"name": "b", "image": "x"}]));
    }

    #[test]
    fn a_merge_patch_replaces_a_list() {
        let patch = json!({"spec": {"containers": [{"name": "b", "image": "x"}]}});
        assert_eq!(patched(MERGE, &patch).unwrap(), patch);
    }

    #[test]
    fn a_strategic_patch_merges_a_list_by_its_key() {
        let patch = json!({"spec": {"containers": [{"name": "b", "image": "x"}]}});
        let expected = json!([{"name": "a"}, {"name": "b", "image": "x"}]);
        assert_eq!(patched(STRATEGIC, &patch).unwrap()["spec"]["containers"], expected);
    }

    #[test]
    fn another_media_type_is_unsupported() {
        assert_eq!(patched("application/json", &json!({})).unwrap_err().code, 415);
    }

    #[test]
    fn a_body_of_the_wrong_shape_is_a_bad_request() {
        for content_type in [JSON, MERGE, STRATEGIC] {
            assert_eq!(patched(content_type, &json!("text")).unwrap_err().code, 400, "{content_type}");
        }
    }

    #[test]
    fn a_failed_test_operation_is_invalid() {
        let patch = json!([{"op": "test", "path": "/spec/containers/0/name", "value": "b"}]);
        assert_eq!(patched(JSON, &patch).unwrap_err().code, 422);
    }

    #[test]
    fn the_number_of_operations_is_bounded() {
        let operations = vec![json!({"op": "add", "path": "/a", "value": 1}); operations::MAX_OPERATIONS + 1];
        assert_eq!(patched(JSON, &operations.into()).unwrap_err().code, 413);
    }

    #[test]
    fn copies_cannot_double_an_object_without_end() {
        let doublings = (0..30).map(|index| json!({"op": "copy", "from": "/spec", "path": format!("/spec/{index}")}));
        assert_eq!(patched(JSON, &doublings.collect()).unwrap_err().code, 413);
    }
}
