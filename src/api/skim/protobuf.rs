//! The start of an answer in protobuf, which has its kind, its length and a list's metadata.
//!
//! The field numbers are those of `Unknown`, `TypeMeta` and `ListMeta` in k8s.io/apimachinery.

use prost::{
    Message,
    encoding::{WireType, decode_key, decode_varint},
};

use super::{Outline, Skimmer};

const MAGIC: &[u8] = b"k8s\0";
const KEPT_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Envelope {
    start: Vec<u8>,
    length: usize,
}

#[derive(Message)]
struct TypeMeta {
    #[prost(string, tag = "2")]
    kind: String,
}

#[derive(Message)]
struct ListMeta {
    #[prost(string, tag = "3")]
    next_page: String,
}

impl Skimmer for Envelope {
    fn take(&mut self, piece: &[u8]) -> Result<(), &'static str> {
        let room = KEPT_BYTES - self.start.len();
        self.start.extend_from_slice(&piece[..piece.len().min(room)]);
        self.length += piece.len();
        Ok(())
    }

    fn finish(&self) -> Result<Outline, &'static str> {
        self.outline().ok_or("the answer is not a whole object in Kubernetes' protobuf")
    }
}

impl Envelope {
    fn outline(&self) -> Option<Outline> {
        let mut rest = self.start.strip_prefix(MAGIC)?;
        let TypeMeta { kind } = next_message(&mut rest)?;

        let content_length = enter_field(&mut rest, 2)?;
        let content_start = self.start.len() - rest.len();
        if self.length - content_start < content_length {
            return None;
        }

        let metadata = if kind.ends_with("List") { next_message(&mut rest)? } else { ListMeta::default() };
        Some(Outline { kind, next_page: metadata.next_page })
    }
}

/// Reads the key and the length of the next field, which must have this number.
fn enter_field(rest: &mut &[u8], number: u32) -> Option<usize> {
    let is_expected = decode_key(rest).ok()? == (number, WireType::LengthDelimited);
    let length = decode_varint(rest).ok()?.try_into().ok()?;
    is_expected.then_some(length)
}

/// Reads a message that is the first field of its parent.
fn next_message<M: Message + Default>(rest: &mut &[u8]) -> Option<M> {
    let length = enter_field(rest, 1)?;
    M::decode(rest.split_off(..length)?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A `PodList` with the token `t` and one empty item.
    const PAGE: &[u8] = b"k8s\0\x0a\x0d\x0a\x02v1\x12\x07PodList\x12\x07\x0a\x03\x1a\x01t\x12\x00";

    fn skimmed(bytes: &[u8]) -> Result<Outline, &'static str> {
        let mut envelope = Envelope::default();
        bytes.chunks(3).try_for_each(|piece| envelope.take(piece))?;
        envelope.finish()
    }

    #[test]
    fn a_page_gives_its_kind_and_its_token() {
        assert_eq!(skimmed(PAGE), Ok(Outline { kind: "PodList".into(), next_page: "t".into() }));
    }

    #[test]
    fn a_page_that_is_cut_short_is_no_answer() {
        for length in 0..PAGE.len() {
            assert!(skimmed(&PAGE[..length]).is_err(), "cut at {length}");
        }
    }
}
