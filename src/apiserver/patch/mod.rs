//! The kinds of patch.

mod strategic;

use serde_json::Value;

use super::{
    schema::Schema,
    status::{Outcome, Status},
};

const MAX_OPERATIONS: usize = 10_000;
/// Each `copy` can double the object.
const MAX_COPIED_BYTES: usize = 3 << 20;

pub(super) enum Patch {
    Json(json_patch::Patch),
    Merge(Value),
    Strategic(Value),
}

impl Patch {
    pub fn parse(content_type: &str, body: &[u8]) -> Outcome<Self> {
        let malformed = |error| Status::bad_request(format!("error decoding patch: {error}"));
        let map = || serde_json::from_slice(body).map(Value::Object).map_err(malformed);
        match content_type {
            "application/json-patch+json" => serde_json::from_slice(body).map(Self::Json).map_err(malformed),
            "application/merge-patch+json" => map().map(Self::Merge),
            "application/strategic-merge-patch+json" => map().map(Self::Strategic),
            _ => Err(Status::unsupported_media(format!("{content_type:?} is no media type of a patch"))),
        }
    }

    pub fn apply(&self, schema: &Schema, mut object: Value) -> Outcome<Value> {
        match self {
            Self::Json(operations) => apply_operations(&mut object, operations)?,
            Self::Merge(patch) => json_patch::merge(&mut object, patch),
            Self::Strategic(patch) => strategic::merge(schema, &mut object, patch).map_err(Status::bad_request)?,
        }
        Ok(object)
    }
}

fn apply_operations(object: &mut Value, operations: &[json_patch::PatchOperation]) -> Outcome<()> {
    let too_large = |what: &str| Status::too_large(format!("the JSON patch {what}"));
    if operations.len() > MAX_OPERATIONS {
        return Err(too_large("has more than 10000 operations"));
    }
    let mut copied = 0;
    for operation in operations {
        // A move can nest the object deeper, and so is measured too.
        if let json_patch::PatchOperation::Copy(json_patch::CopyOperation { from, .. })
        | json_patch::PatchOperation::Move(json_patch::MoveOperation { from, .. }) = operation
        {
            let size = object.pointer(from.as_str()).map_or(Some(0), |source| super::json::measure(source, 128));
            copied = size
                .map(|size| copied + size)
                .filter(|sum| *sum <= MAX_COPIED_BYTES)
                .ok_or_else(|| too_large("copies too much"))?;
        }
        json_patch::patch_unsafe(object, std::slice::from_ref(operation)).map_err(|error| {
            Status::new(422, "Invalid", format!("the JSON patch does not apply at {}: {}", error.path, error.kind))
        })?;
    }
    Ok(())
}
