//! An object's JSON as the store keeps it: as the bytes that clients get, or packed.
//!
//! The objects of a large collection are nearly alike. Packed against one of them, a pod takes a seventh of the room.

use std::sync::Arc;

use bytes::Bytes;
use lz4_flex::block::{compress_with_dict, decompress_with_dict};

use crate::apiserver::json::{Map, Value};

/// LZ4 looks back by 64 KiB, which must cover an object and its model.
const MAX_PACKED_BYTES: usize = 32 << 10;

#[derive(Clone, Debug)]
pub(in crate::apiserver) struct Stored {
    form: Form,
    /// For a custom resource: the generation of its definition under which reading it would add and drop nothing.
    pub fits_generation: Option<i64>,
}

#[derive(Clone, Debug)]
enum Form {
    Plain(Bytes),
    Packed { bytes: Arc<[u8]>, model: Arc<Bytes>, plain_length: u16 },
}

impl Stored {
    pub(super) fn new(bytes: Bytes, fits_generation: Option<i64>) -> Self {
        Self { form: Form::Plain(bytes), fits_generation }
    }

    /// The JSON of an object that is only shown, and never stored.
    pub fn of(object: &Value) -> Self {
        Self::new(object.to_string().into(), None)
    }

    pub fn bytes(&self) -> Bytes {
        match &self.form {
            Form::Plain(bytes) => bytes.clone(),
            Form::Packed { bytes, model, .. } => {
                decompress_with_dict(bytes, self.len(), model).expect("the store packed these bytes").into()
            }
        }
    }

    /// The length of the JSON, whether it is packed or not.
    pub fn len(&self) -> usize {
        match &self.form {
            Form::Plain(bytes) => bytes.len(),
            Form::Packed { plain_length, .. } => usize::from(*plain_length),
        }
    }

    /// The object as a tree, whose maps are parsed as they are needed.
    pub fn value(&self) -> Value {
        Map::from_stored(self.bytes()).into()
    }
}

/// Packs the objects of one collection against a recent one, the model.
#[derive(Default)]
pub(super) struct Packer {
    model: Arc<Bytes>,
}

impl Packer {
    /// `None` means that the object is better left as it is.
    pub fn pack(&mut self, stored: &Stored) -> Option<Stored> {
        let Form::Plain(plain) = &stored.form else { return None };
        if plain.len() > MAX_PACKED_BYTES {
            return None;
        }

        // An object that is unlike the model becomes the next one, since more of its sort are likely to follow.
        let packed = compress_with_dict(plain, &self.model);
        if packed.len() > plain.len() / 3 {
            self.model = Arc::new(plain.clone());
            return None;
        }

        let form = Form::Packed { bytes: packed.into(), model: self.model.clone(), plain_length: plain.len() as u16 };
        Some(Stored { form, ..*stored })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apiserver::json::{json, random_uid};

    #[test]
    fn an_object_is_packed_only_against_one_like_it_and_reads_as_before() {
        let shared = Vec::from_iter((0..20).map(|_| random_uid()));
        let object = |name: &str| Stored::of(&json!({"name": name, "shared": shared}));
        let mut packer = Packer::default();
        assert!(packer.pack(&object("a")).is_none());

        let packed = packer.pack(&object("b")).unwrap();
        assert!(packer.pack(&Stored::of(&json!({"other": random_uid()}))).is_none());
        assert_eq!(packed.bytes(), object("b").bytes());
    }
}
